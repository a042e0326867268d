package davit

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func assertJSON(t *testing.T, value any, expected string) {
	t.Helper()
	text, err := json.Marshal(value)
	if found := string(text); err != nil || found != strings.Join(strings.Fields(expected), "") {
		t.Errorf("want %s\ngot  %s, %v", expected, found, err)
	}
}

func TestPointersReadThroughMapsAndSlicesOfAnyType(t *testing.T) {
	object := Object{
		"metadata": map[string]any{"labels": map[string]string{"a.io/b~c": "d"}},
		"ports":    []Object{{"port": uint16(80)}, {"port": 443.0}},
	}
	if object.Label("a.io/b~c") != "d" || object.Int("/ports/0/port") != 80 || object.Items("/ports")[1].Int("/port") != 443 {
		t.Error(object)
	}
	for _, absent := range []string{"/a/b", "/ports/2", "/ports/-1", "/ports/x", "/ports/0/port/deeper"} {
		if object.Get(absent) != nil || Object(nil).Text(absent) != "" {
			t.Error(absent)
		}
	}
}

func TestSetAddsWhatIsMissingAndLeavesASharedTypedMapAlone(t *testing.T) {
	labels := map[string]string{"a": "b"}
	object := Object{"metadata": Object{"labels": labels}, "selector": labels, "args": []string{"x"}}
	object.Labeled("c", "d").Set("/args/-", "y").Set("/args/0", "z").Set("/spec/volumes/-/name", "v")
	assertJSON(t, object, `{"args": ["z", "y"], "metadata": {"labels": {"a": "b", "c": "d"}},
		"selector": {"a": "b"}, "spec": {"volumes": [{"name": "v"}]}}`)
	object.Remove("/args/0").Remove("/selector/a").Remove("/metadata").Remove("/spec/volumes/7").Remove("/no/such")
	assertJSON(t, object, `{"args": ["y"], "selector": {}, "spec": {"volumes": [{"name": "v"}]}}`)
}

func TestAPointerThatCannotBeSetSaysWhy(t *testing.T) {
	panicOf := func(object Object, pointer string) (cause string) {
		defer func() { cause = fmt.Sprint(recover()) }()
		object.Set(pointer, 1)
		return ""
	}
	for pointer, expected := range map[string]string{
		"spec.replicas": "is not a JSON pointer",
		"/list/1":       "of Pod : a list of 1 has no item 1",
		"/kind/a":       "a string has no field a",
	} {
		if cause := panicOf(Object{"kind": "Pod", "list": []any{0}}, pointer); !strings.Contains(cause, expected) {
			t.Errorf("%s: %s", pointer, cause)
		}
	}
	if cause := panicOf(Objects{}.Find("Pod", "a"), "/a"); !strings.Contains(cause, "does not exist") {
		t.Error(cause)
	}
}

func TestOptionsBecomeAnnotationsBesideThoseAlreadyThere(t *testing.T) {
	job := Object{"metadata": Object{"annotations": map[string]string{"a": "b"}}}
	job.Wave(-1).Hook(PreInstall, PostUpgrade).DeleteAfterSuccess().NeverPrune().CreateOnly().Shared()
	assertJSON(t, job.Get("/metadata/annotations"), `{
		"a": "b", "davit.dev/hook": "pre-install,post-upgrade", "davit.dev/hook-cleanup": "true", "davit.dev/prune": "false",
		"davit.dev/shared": "true", "davit.dev/update": "create-only", "davit.dev/wave": "-1"}`)
}

func TestALargeIntegerKeepsItsDigits(t *testing.T) {
	object, err := ObjectOf(struct{ Large, Half any }{int64(1<<53 + 1), 0.5})
	if err != nil || object["Large"] != int64(1<<53+1) || object["Half"] != 0.5 {
		t.Error(object, err)
	}
}
