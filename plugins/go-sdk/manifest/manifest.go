// Package manifest reads Kubernetes objects from YAML or JSON, such as the files that a plugin embeds:
//
//	//go:embed manifests
//	var files embed.FS
//
//	objects, err := manifest.Read(files, "manifests/*.yaml")
//
// Values mean what they mean to kubectl. Empty documents are skipped, and a List gives its items.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"sigs.k8s.io/yaml"

	"davit.dev/sdk/davit"
)

const reason = "InvalidManifest"

// Read gives the objects of the files that match a pattern of [fs.Glob], in the order of the files' names.
// It is an error if no file matches.
func Read(files fs.FS, pattern string) (davit.Objects, error) {
	names, err := fs.Glob(files, pattern)
	if err != nil || len(names) == 0 {
		return nil, davit.Errorf(reason, "no file matches %s; check the pattern and the go:embed line", pattern)
	}
	var objects davit.Objects
	for _, name := range names {
		content, err := fs.ReadFile(files, name)
		if err != nil {
			return nil, davit.Errorf(reason, "it cannot be read: %v", err).In(name)
		}
		found, err := Parse(name, content)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// Parse gives the objects of one file. The name is for errors.
func Parse(name string, content []byte) (objects davit.Objects, err error) {
	decoder := yamlv2.NewDecoder(bytes.NewReader(content))
	for number := 1; ; number++ {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, syntaxError(err).In(name)
		}
		found, err := objectsIn(document)
		if err != nil {
			return nil, davit.Errorf(reason, "document %d: %v", number, err).In(name)
		}
		objects = append(objects, found...)
	}
}

func syntaxError(err error) *davit.Error {
	line, cause := 0, strings.TrimPrefix(err.Error(), "yaml: ")
	if _, err := fmt.Sscanf(cause, "line %d:", &line); err == nil {
		_, cause, _ = strings.Cut(cause, ": ")
	}
	return davit.Errorf(reason, "it is not YAML: %s", cause).At(line)
}

func objectsIn(document any) (davit.Objects, error) {
	if document == nil {
		return nil, nil
	}
	// The converter that kubectl uses takes only text, and only one document.
	text, err := yamlv2.Marshal(map[string]any{"document": document})
	if err != nil {
		return nil, err
	}
	if text, err = yaml.YAMLToJSON(text); err != nil {
		return nil, err
	}
	var root davit.Object
	if err := root.UnmarshalJSON(text); err != nil {
		return nil, err
	}
	return flatten(root["document"])
}

// flatten gives the objects in a value that is one, an array of them or a List.
func flatten(value any) (objects davit.Objects, err error) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found, err := flatten(item)
			if err != nil {
				return nil, err
			}
			objects = append(objects, found...)
		}
		return objects, nil
	case map[string]any:
		object := davit.Object(value)
		if items, hasItems := object["items"]; hasItems && strings.HasSuffix(object.Kind(), "List") {
			if items == nil {
				return nil, nil
			}
			return flatten(items)
		}
		for _, field := range []string{"apiVersion", "kind", "metadata.name"} {
			if object.Text("/"+strings.ReplaceAll(field, ".", "/")) == "" {
				return nil, fmt.Errorf("an object has no %s, or it is not text", field)
			}
		}
		return davit.Objects{object}, nil
	}
	return nil, errors.New("it is not a Kubernetes object, which is a map with apiVersion, kind and metadata")
}
