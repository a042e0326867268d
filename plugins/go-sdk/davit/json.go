package davit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"davit.dev/sdk/internal/plainjson"
)

// UnmarshalJSON replaces the object. Whole numbers become int64 and others float64, as in Kubernetes' own client.
func (o *Object) UnmarshalJSON(text []byte) (err error) {
	*o, err = decodeObject(bytes.NewReader(text))
	return err
}

// ObjectOf converts anything that encoding/json writes as an object, such as a struct of k8s.io/api.
func ObjectOf(value any) (Object, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return decodeObject(bytes.NewReader(text))
}

// Decode fills what target points to, such as a struct of k8s.io/api, from the object.
func (o Object) Decode(target any) error {
	text, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, target)
}

func decodeObject(text io.Reader) (Object, error) {
	var fields map[string]any
	decoder := json.NewDecoder(text)
	decoder.UseNumber()
	err := decoder.Decode(&fields)
	withIntegers(fields)
	return fields, err
}

func withIntegers(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			value[key] = withIntegers(item)
		}
	case []any:
		for i, item := range value {
			value[i] = withIntegers(item)
		}
	case json.Number:
		if whole, err := value.Int64(); err == nil {
			return whole
		}
		fraction, _ := value.Float64()
		return fraction
	}
	return value
}

// fromHost parses the host's JSON. An error panics, so that the plugin does not go on as if the object were absent.
func fromHost(text string) Object {
	object, err := decodeObject(strings.NewReader(text))
	if err != nil {
		panic(fmt.Errorf("cannot read the host's JSON: %w", err))
	}
	return object
}

func optionalFromHost(text string, found bool) Object {
	if !found {
		return nil
	}
	return fromHost(text)
}

func allFromHost(texts []string) Objects {
	objects := make(Objects, len(texts))
	for i, text := range texts {
		objects[i] = fromHost(text)
	}
	return objects
}

// toHost writes a value as JSON. The name is for the error.
func toHost(name string, value any) (string, error) {
	if object, isObject := value.(Object); isObject {
		value = map[string]any(object)
	}
	if text, isWritten := plainjson.Write(value); isWritten {
		return text, nil
	}
	text, err := json.Marshal(value)
	if err != nil {
		return "", Errorf(invalidPlugin, "%s cannot be written as JSON: %v", name, err)
	}
	return string(text), nil
}
