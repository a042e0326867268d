package values

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"
	"testing"
)

type common struct {
	Debug bool `json:"debug"`
}

type node struct {
	Children []node `json:"children"`
}

type sample struct {
	common
	Replicas uint8  `json:"replicas" doc:"How many." maximum:"9"`
	Provider string `json:"provider,omitempty" enum:"a, b"`
	Token    string `json:"token" required:"true" pattern:"^t"`
	Image    struct {
		Tag string `json:"tag"`
	} `json:"image"`
	Zones   []string          `json:"zones" doc:"Where." minItems:"1" maxLength:"1" enum:"a,b"`
	Labels  map[string]string `json:"labels"`
	Address *netip.Addr       `json:"address"`
	Tree    *node             `json:"tree"`
	Any     any               `json:"any"`
	Skipped func()            `json:"-"`
}

func TestASchemaHasTagsAndDefaultsAndClosesStructsButNotMaps(t *testing.T) {
	defaults := sample{Replicas: 2}
	defaults.Image.Tag = "v1"
	schema, err := Schema(&defaults)
	text, _ := json.Marshal(schema)
	const expected = `{"type": "object", "additionalProperties": false, "required": ["token"], "properties": {
		"debug": {"type": "boolean", "default": false},
		"replicas": {"type": "integer", "description": "How many.", "minimum": 0, "maximum": 9, "default": 2},
		"provider": {"type": ["string", "null"], "enum": ["a", "b", null]},
		"token": {"type": "string", "pattern": "^t"},
		"image": {"type": "object", "additionalProperties": false, "default": {},
			"properties": {"tag": {"type": "string", "default": "v1"}}},
		"zones": {"type": ["array", "null"], "description": "Where.", "minItems": 1,
			"items": {"type": "string", "maxLength": 1, "enum": ["a", "b"]}},
		"labels": {"type": ["object", "null"], "additionalProperties": {"type": "string"}},
		"address": {"type": ["string", "null"]},
		"tree": {"type": ["object", "null"], "additionalProperties": false,
			"properties": {"children": {"type": ["array", "null"], "items": {}}}},
		"any": {}}}`
	var found, wanted any
	if err != nil || json.Unmarshal(text, &found) != nil || json.Unmarshal([]byte(expected), &wanted) != nil || !reflect.DeepEqual(found, wanted) {
		t.Errorf("%s, %v", text, err)
	}
}

type selfDecoding struct{ Count int }

func (*selfDecoding) UnmarshalJSON([]byte) error { return nil }

func TestATypeWithNoSchemaCanHaveNoDefaults(t *testing.T) {
	for _, empty := range []any{map[string]any{}, selfDecoding{}, &selfDecoding{}, (*selfDecoding)(nil)} {
		if schema, err := Schema(empty); schema != nil || err != nil {
			t.Error(empty, schema, err)
		}
	}
	for _, defaults := range []any{map[string]any{"count": 2}, selfDecoding{2}, &selfDecoding{2}} {
		if _, err := Schema(defaults); err == nil || !strings.Contains(err.Error(), "cannot have defaults") {
			t.Error(defaults, err)
		}
	}
}

func TestATagThatWouldHaveNoEffectIsRefusedByName(t *testing.T) {
	for _, example := range []struct {
		value    any
		tag      reflect.StructTag
		expected string
	}{
		{0, `minimum:"one"`, `minimum has "one", which is not a number`},
		{0, `required:"yes"`, `required has "yes", which is neither true nor false`},
		{"", `minimum:"1"`, "minimum does not apply to the JSON type string"},
		{[]int{}, `pattern:"a"`, "pattern does not apply to the JSON type integer"},
		{map[string]int{}, `minItems:"1"`, "minItems does not apply to the JSON type object"},
		{false, `enum:"1"`, "enum does not apply to the JSON type boolean"},
	} {
		holder := reflect.StructOf([]reflect.StructField{{Name: "A", Type: reflect.TypeOf(example.value), Tag: example.tag}})
		if _, err := Schema(reflect.Zero(holder).Interface()); err == nil || err.Error() != "field A: its tag "+example.expected {
			t.Errorf("%s: %v", example.tag, err)
		}
	}
}

func TestAProblemNamesThePathAndNotTheValue(t *testing.T) {
	for text, expected := range map[string]Problem{
		`{"image": {"tag": 1234}}`: {"image.tag", "expected string"},
		`{"replicas": 1234}`:       {"replicas", "expected uint8"},
		`[1234]`:                   {"", "expected a map"},
	} {
		if problem := Decode([]byte(text), new(sample)); problem == nil || *problem != expected {
			t.Errorf("%s: %v", text, problem)
		}
	}
}
