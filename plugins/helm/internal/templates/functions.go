package templates

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"text/template"

	"github.com/BurntSushi/toml"
	"github.com/Masterminds/sprig/v3"
	yamlv3 "go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"davit.dev/helm/internal/yaml"
)

// pureFunctions are Sprig's, with those changes and additions of Helm that need nothing but their arguments.
func pureFunctions() template.FuncMap {
	functions := sprig.TxtFuncMap()
	delete(functions, "env")
	delete(functions, "expandenv")
	maps.Copy(functions, template.FuncMap{
		"toYaml":        orEmpty(toYAML),
		"mustToYaml":    toYAML,
		"toYamlPretty":  orEmpty(toPrettyYAML),
		"toJson":        orEmpty(toJSON),
		"mustToJson":    toJSON,
		"toToml":        toTOMLOrError,
		"mustToToml":    toTOML,
		"fromYaml":      mapReader(readYAML),
		"fromYamlArray": listReader(readYAML),
		"fromJson":      mapReader(json.Unmarshal),
		"fromJsonArray": listReader(json.Unmarshal),
		"fromToml":      mapReader(toml.Unmarshal),
		"required":      required,
		// Sprig gives these in random order, which would change every render.
		"keys":   sortedKeys,
		"values": sortedValues,
	})
	return functions
}

func required(message string, value any) (any, error) {
	if value == nil || value == "" {
		return nil, errors.New(message)
	}
	return value, nil
}

func sortedKeys(tables ...map[string]any) []string {
	keys := []string{}
	for _, table := range tables {
		keys = append(keys, slices.Sorted(maps.Keys(table))...)
	}
	return keys
}

func sortedValues(table map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(table) {
		values = append(values, table[key])
	}
	return values
}

func orEmpty(write func(any) (string, error)) func(any) string {
	return func(value any) string {
		text, err := write(value)
		if err != nil {
			return ""
		}
		return text
	}
}

func toYAML(value any) (string, error) {
	if values, isValues := value.(Values); isValues {
		value = values.AsMap()
	}
	text, err := yaml.Write(value)
	return strings.TrimSuffix(text, "\n"), err
}

func toPrettyYAML(value any) (string, error) {
	var text strings.Builder
	encoder := yamlv3.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}

func toJSON(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}

func toTOML(value any) (string, error) {
	if capabilities, isCapabilities := value.(*Capabilities); isCapabilities {
		value = capabilities.printed()
	}
	text, err := toml.Marshal(value)
	return string(text), err
}

func toTOMLOrError(value any) string {
	text, err := toTOML(value)
	if err != nil {
		return err.Error()
	}
	return text
}

// readYAML parses a valid map itself. Anything else goes to the library that Helm uses, because templates can see the
// text of its errors.
func readYAML(text []byte, target any) error {
	if wanted, wantsMap := target.(*map[string]any); wantsMap {
		value, _ := yaml.Read(string(text), yaml.Floats)
		if table, isTable := value.(map[string]any); isTable {
			*wanted = table
			return nil
		}
	}
	return kubeyaml.Unmarshal(text, target)
}

// mapReader makes a function that reports bad text under the key Error.
func mapReader(read func([]byte, any) error) func(string) map[string]any {
	return func(text string) map[string]any {
		table := map[string]any{}
		if err := read([]byte(text), &table); err != nil {
			return map[string]any{"Error": err.Error()}
		}
		return table
	}
}

// listReader makes a function that reports bad text as the only item.
func listReader(read func([]byte, any) error) func(string) []any {
	return func(text string) []any {
		list := []any{}
		if err := read([]byte(text), &list); err != nil {
			return []any{err.Error()}
		}
		return list
	}
}
