// Package values derives the JSON Schema of a values struct, and fills such a struct from JSON.
//
// The schema libraries for Go would add more to each plugin's size and start-up time than the rest of the SDK does.
package values

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

type keywords = map[string]any

// Schema describes the values that fit the type of defaults, and refuses unknown keys. It is nil if the type is not
// a struct or decodes itself, and so takes any keys. Defaults reach a call only through the schema, so such a type can
// have none.
func Schema(defaults any) (map[string]any, error) {
	valuesType := pointee(reflect.TypeOf(defaults))
	if valuesType.Kind() != reflect.Struct || implements[json.Unmarshaler](valuesType) {
		if !isEmpty(reflect.Indirect(reflect.ValueOf(defaults))) {
			return nil, fmt.Errorf("%s is not a plain struct, so it cannot have defaults; export an empty one, and put the defaults in ValuesSchema", valuesType)
		}
		return nil, nil
	}
	text, err := json.Marshal(defaults)
	if err != nil {
		return nil, err
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	return schemaOf(valuesType, tree, nil)
}

// schemaOf takes the default as decoded JSON. Within are the types that enclose this one.
func schemaOf(t reflect.Type, defaults any, within []reflect.Type) (keywords, error) {
	t = pointee(t)
	isCustom := implements[json.Unmarshaler](t) || slices.Contains(within, t)
	switch kind, zero := t.Kind(), reflect.Zero(t); {
	case isCustom && kind == reflect.Map:
		return keywords{"type": "object"}, nil
	case isCustom || kind == reflect.Interface:
		return keywords{}, nil
	case kind == reflect.String || implements[encoding.TextUnmarshaler](t):
		return keywords{"type": "string"}, nil
	case kind == reflect.Bool:
		return keywords{"type": "boolean"}, nil
	case zero.CanFloat():
		return keywords{"type": "number"}, nil
	case zero.CanInt():
		return keywords{"type": "integer"}, nil
	case zero.CanUint():
		return keywords{"type": "integer", "minimum": 0}, nil
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return keywords{"type": "string", "contentEncoding": "base64"}, nil
	case kind == reflect.Slice || kind == reflect.Array:
		items, err := schemaOf(t.Elem(), nil, append(within, t))
		return keywords{"type": "array", "items": items}, err
	case kind == reflect.Map:
		entries, err := schemaOf(t.Elem(), nil, append(within, t))
		return keywords{"type": "object", "additionalProperties": entries}, err
	case kind == reflect.Struct:
		fieldDefaults, _ := defaults.(map[string]any)
		return structSchema(t, fieldDefaults, append(within, t))
	}
	return nil, fmt.Errorf("JSON cannot hold a %s", t)
}

func structSchema(t reflect.Type, defaults map[string]any, within []reflect.Type) (keywords, error) {
	properties, required := keywords{}, []string{}
	fields := jsonFields(t)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		field, fieldDefault := fields[name], defaults[name]
		property, err := schemaOf(field.Type, fieldDefault, within)
		if err == nil {
			err = addTags(property, field.Tag)
		}
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", field.Name, err)
		}
		switch {
		case field.Tag.Get("required") == "true":
			required = append(required, name)
		case fieldDefault != nil && property["properties"] != nil:
			// The host goes on to fill in the default of each field.
			property["default"] = keywords{}
		case fieldDefault != nil:
			property["default"] = fieldDefault
		default:
			allowNull(property)
		}
		properties[name] = property
	}
	schema := keywords{"type": "object", "properties": properties, "additionalProperties": false}
	if len(required) > 0 {
		schema["required"] = required
	}
	return schema, nil
}

// allowNull lets an optional value be a YAML key with nothing after it. Where there is a default, the host does that.
func allowNull(schema keywords) {
	if name, isTyped := schema["type"]; isTyped {
		schema["type"] = []any{name, "null"}
	}
	if choices, isEnum := schema["enum"].([]any); isEnum {
		schema["enum"] = append(choices, nil)
	}
}

// jsonFields gives a struct's fields by their names in JSON, with those of embedded structs.
func jsonFields(t reflect.Type) map[string]reflect.StructField {
	own, promoted := map[string]reflect.StructField{}, map[string]reflect.StructField{}
	for field := range t.Fields() {
		tag := field.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		if slices.Contains(strings.Split(options, ","), "string") {
			field.Type = reflect.TypeFor[string]()
		}
		if inner := pointee(field.Type); field.Anonymous && name == "" && inner.Kind() == reflect.Struct {
			maps.Copy(promoted, jsonFields(inner))
		} else if field.IsExported() && tag != "-" {
			own[cmp.Or(name, field.Name)] = field
		}
	}
	maps.Copy(promoted, own)
	return promoted
}

func isEmpty(value reflect.Value) bool {
	return !value.IsValid() || value.IsZero() || value.Kind() == reflect.Map && value.Len() == 0
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

func implements[Interface any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Interface]())
}
