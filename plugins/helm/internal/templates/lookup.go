package templates

import (
	"encoding/json"
	"errors"
	"strings"
)

// Host is what templates can reach beyond the chart. Objects are JSON.
type Host interface {
	Get(apiVersion, kind, namespace, name string) (object string, found bool)
	// List finds the objects that have all the labels, each a key and a value.
	List(apiVersion, kind, namespace string, labels ...[2]string) []string
	Kept(key string) (value string, found bool)
	Keep(key, value string)
}

// lookup gives an object, or with no name a list. Finding nothing gives an empty map, but on a cluster an
// empty list is still a list.
func (r *renderer) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	if apiVersion == "" || kind == "" {
		return nil, errors.New("it needs an API version and a kind")
	}
	if name != "" {
		if object, found := r.Host.Get(apiVersion, kind, namespace, name); found {
			return readObject(object)
		}
		return map[string]any{}, nil
	}
	items := []any{}
	for _, text := range r.Host.List(apiVersion, kind, namespace) {
		object, err := readObject(text)
		if err != nil {
			return nil, err
		}
		items = append(items, object)
	}
	if len(items) == 0 && !(r.IsOnCluster && r.Capabilities.APIVersions.Has(apiVersion+"/"+kind)) {
		return map[string]any{}, nil
	}
	return map[string]any{"apiVersion": apiVersion, "kind": kind + "List", "metadata": map[string]any{}, "items": items}, nil
}

func readObject(text string) (object map[string]any, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&object)
	withIntegers(object)
	return object, err
}

// withIntegers makes whole numbers int64, as Kubernetes' own client does.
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
