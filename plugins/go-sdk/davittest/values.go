package davittest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"davit.dev/sdk/davit"
	"davit.dev/sdk/internal/values"
)

// WithValues returns the plugin as an Addon with these values would have it: the defaults fill in what is not given.
// Unknown keys and wrong types are refused. The rest of the schema, such as required, is not checked, and the
// description's VersionSchemas are not used.
func WithValues[P davit.Plugin](defaults P, given davit.Object) (plugin P, err error) {
	description, err := davit.DescriptionOf(defaults)
	if err != nil {
		return plugin, err
	}
	// These copies hold only the types that JSON is decoded to.
	copies, err := davit.ObjectOf(davit.Object{"schema": description.ValuesSchema, "values": given})
	if err != nil {
		return plugin, err
	}
	filled := copies["values"]
	if filled == nil {
		filled = map[string]any{}
	}
	if err := fill(copies["schema"], filled, ""); err != nil {
		return plugin, err
	}
	text, err := json.Marshal(filled)
	if err != nil {
		return plugin, err
	}
	if problem := values.Decode(text, &plugin); problem != nil {
		return plugin, davit.InvalidValue(problem.Path, "%s", problem.Message)
	}
	return plugin, nil
}

// fill adds the schema's defaults to a value, as the host does, and refuses the keys that the schema forbids.
func fill(schema, value any, path string) error {
	keywords, _ := schema.(map[string]any)
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			if err := fill(keywords["items"], item, fmt.Sprintf("%s.%d", path, i)); err != nil {
				return err
			}
		}
	case map[string]any:
		properties, _ := keywords["properties"].(map[string]any)
		for key, property := range properties {
			property, _ := property.(map[string]any)
			// A null counts as unset only where the schema names a single type, which would reject it.
			_, hasOneType := property["type"].(string)
			given, isGiven := value[key]
			if isUnset := !isGiven || given == nil && hasOneType; isUnset && property["default"] != nil {
				value[key] = property["default"]
			}
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			property, isKnown := properties[key]
			if !isKnown {
				property = keywords["additionalProperties"]
			}
			if property == false {
				return davit.InvalidValue(strings.TrimPrefix(path+"."+key, "."), "there is no such value")
			}
			if err := fill(property, value[key], path+"."+key); err != nil {
				return err
			}
		}
	}
	return nil
}
