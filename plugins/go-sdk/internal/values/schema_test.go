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

func TestAMapHasNoSchemaAndABadTagIsNamed(t *testing.T) {
	if schema, err := Schema(map[string]any{}); schema != nil || err != nil {
		t.Error(schema, err)
	}
	_, err := Schema(struct {
		Count int `minimum:"one"`
	}{})
	if err == nil || !strings.Contains(err.Error(), `field Count: its tag minimum has "one"`) {
		t.Error(err)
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
