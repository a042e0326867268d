// Package objects reads a chart's YAML as objects, and translates Helm's annotations into Davit's.
package objects

import (
	"errors"
	"fmt"
	"strings"

	"davit.dev/helm/internal/fault"
	"davit.dev/helm/internal/yaml"
)

type table = map[string]any

// Object is a Kubernetes object that has an apiVersion, a kind and a name.
type Object = map[string]any

// Source is a file's YAML.
type Source struct {
	File      string
	Documents []yaml.Document
	// FileLine maps a line of the YAML to one of the file, which may be a template.
	FileLine func(int) int
	// IsTemplate is false in crds/, where Helm ignores hook annotations.
	IsTemplate bool
}

// Read returns a file's objects. Helm's test hooks are left out.
func Read(source Source, warn func(string)) ([]Object, error) {
	var objects []Object
	for _, document := range source.Documents {
		value, err := yaml.Read(document.Text, yaml.Exact)
		if err != nil {
			line, cause := yaml.Explain(err)
			return nil, fault.In(source.File, fault.InvalidManifest, "it gives bad YAML here or just above: %s", cause).
				At(source.FileLine(document.Line + line - 1))
		}
		found, err := source.flatten(value, warn)
		if err != nil {
			return nil, fault.In(source.File, fault.InvalidManifest, "%v", err).At(source.FileLine(document.Line))
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// flatten gives the objects in a document: none, one, or the items of a list.
func (s Source) flatten(value any, warn func(string)) ([]Object, error) {
	object, isTable := value.(table)
	if value == nil || (isTable && len(object) == 0) {
		return nil, nil
	}
	if !isTable {
		return nil, errors.New("it gives a document that is not an object")
	}
	if items, isList := itemsOf(object); isList {
		var objects []Object
		for _, item := range items {
			// The items of a typed list, such as a ConfigMapList, need not repeat their type.
			if inner, isTable := item.(table); isTable && len(inner) > 0 && inner["kind"] == nil && inner["apiVersion"] == nil {
				inner["apiVersion"], inner["kind"] = object["apiVersion"], strings.TrimSuffix(object["kind"].(string), "List")
			}
			found, err := s.flatten(item, warn)
			if err != nil {
				return nil, err
			}
			objects = append(objects, found...)
		}
		return objects, nil
	}
	metadata, _ := object["metadata"].(table)
	annotations, _ := metadata["annotations"].(table)
	warnOf := func(message string) {
		warn(fmt.Sprintf("%s: %v %v %s", s.File, object["kind"], metadata["name"], message))
	}
	if s.IsTemplate && !translate(annotations, object["kind"] == "Secret", warnOf) {
		return nil, nil
	}
	if !s.IsTemplate && metadata != nil {
		share(metadata)
	}
	return []Object{object}, checkIdentity(object, metadata)
}

func itemsOf(object table) (items []any, isList bool) {
	items, hasItems := object["items"].([]any)
	kind, _ := object["kind"].(string)
	// A loop over nothing leaves `items:` null.
	_, hasKey := object["items"]
	isEmpty := object["items"] == nil && (hasKey || object["metadata"] == nil)
	return items, kind == "List" || ((hasItems || isEmpty) && strings.HasSuffix(kind, "List"))
}

func checkIdentity(object, metadata table) error {
	if metadata["name"] == nil && metadata["generateName"] != nil {
		return errors.New("metadata.generateName is not supported; give the object a name")
	}
	fields := []string{"apiVersion", "kind", "metadata.name"}
	for i, value := range []any{object["apiVersion"], object["kind"], metadata["name"]} {
		if text, _ := value.(string); text == "" {
			return fmt.Errorf("it gives an object whose %s is missing, or is not text", fields[i])
		}
	}
	return nil
}

// APIsOf lists what the CRDs among the objects serve, both as example.com/v1 and as example.com/v1/Widget.
func APIsOf(all []Object) (apis []string) {
	for _, object := range all {
		spec, _ := object["spec"].(table)
		names, _ := spec["names"].(table)
		versions, _ := spec["versions"].([]any)
		for _, version := range versions {
			if version, _ := version.(table); object["kind"] == "CustomResourceDefinition" && version["served"] == true {
				api := fmt.Sprintf("%v/%v", spec["group"], version["name"])
				apis = append(apis, api, fmt.Sprintf("%s/%v", api, names["kind"]))
			}
		}
	}
	return apis
}
