package values

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// constraints are the tags that become the keyword of the same name, each with the JSON types that it applies to.
var constraints = []struct {
	name  string
	types []string
}{
	{"enum", []string{"string", "integer", "number"}},
	{"pattern", []string{"string"}},
	{"minLength", []string{"string"}},
	{"maxLength", []string{"string"}},
	{"minimum", []string{"integer", "number"}},
	{"maximum", []string{"integer", "number"}},
	{"minItems", []string{"array"}},
	{"maxItems", []string{"array"}},
}

// addTags adds a field's tags to its schema. It refuses a keyword for another type, which JSON Schema would ignore.
func addTags(schema keywords, tag reflect.StructTag) (err error) {
	if text, found := tag.Lookup("doc"); found {
		schema["description"] = text
	}
	if text, found := tag.Lookup("required"); found && text != "true" && text != "false" {
		return fmt.Errorf("its tag required has %q, which is neither true nor false", text)
	}
	for _, constraint := range constraints {
		text, found := tag.Lookup(constraint.name)
		if !found {
			continue
		}
		target := schema
		for target["type"] == "array" && !slices.Contains(constraint.types, "array") {
			target = target["items"].(keywords)
		}
		jsonType, isTyped := target["type"].(string)
		if isTyped && !slices.Contains(constraint.types, jsonType) {
			return fmt.Errorf("its tag %s does not apply to the JSON type %s", constraint.name, jsonType)
		}
		if target[constraint.name], err = keywordValue(constraint.name, text, jsonType); err != nil {
			return err
		}
	}
	return nil
}

func keywordValue(tag, text, jsonType string) (_ any, err error) {
	switch tag {
	case "pattern":
		return text, nil
	case "enum":
		var choices []any
		for text := range strings.SplitSeq(text, ",") {
			var choice any = strings.TrimSpace(text)
			if jsonType != "string" {
				if choice, err = number(tag, text); err != nil {
					return nil, err
				}
			}
			choices = append(choices, choice)
		}
		return choices, nil
	default:
		return number(tag, text)
	}
}

func number(tag, text string) (float64, error) {
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil {
		return 0, fmt.Errorf("its tag %s has %q, which is not a number", tag, text)
	}
	return value, nil
}
