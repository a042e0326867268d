package davittest

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"davit.dev/sdk/davit"
)

type image struct {
	Name string `json:"name"`
	Tag  string `json:"tag"`
}

type database struct {
	Image  image             `json:"image"`
	Labels map[string]string `json:"labels"`
	Extra  []image           `json:"extra"`
	Any    any               `json:"any"`
}

func (database) Describe() davit.Description {
	return davit.Description{Name: "db", Versions: []string{"v1", "v2"}}
}

func (database) Render(davit.Context) ([]davit.Object, error) { return nil, nil }

func TestPasswordsDifferByKeyAndStayUntilTheyAreDropped(t *testing.T) {
	host := New(database{})
	cx := host.Context()
	admin, reader := cx.Password("admin"), cx.Password("reader")
	host.Revision = 2
	delete(host.Kept, "reader")
	if len(admin) != 32 || admin == reader || cx.Password("admin") != admin || cx.Password("reader") == reader {
		t.Error(admin, reader, host.Kept)
	}
}

func TestBytesThatAreNotTextCannotBeKept(t *testing.T) {
	defer func() {
		if cause := fmt.Sprint(recover()); !strings.Contains(cause, `"key" is not UTF-8`) {
			t.Error(cause)
		}
	}()
	New(database{}).Context().KeptOr("key", func() string { return "\xff" })
}

func TestMetadataHasNoEmptyAnnotations(t *testing.T) {
	pod := davit.Object{"apiVersion": "v1", "kind": "Pod", "metadata": davit.Object{"name": "p"}}
	host := New(database{})
	host.Objects = []davit.Object{pod.Annotated("kubectl.kubernetes.io/last-applied-configuration", "{}")}
	if found := host.Context().GetMetadata(pod.Ref()); found.Name() != "p" || found.Get("/metadata/annotations") != nil {
		t.Error(found)
	}
}

func TestLookupsSelectByNamespaceAndLabelAndGiveCopies(t *testing.T) {
	pod := func(namespace, app string) davit.Object {
		metadata := davit.Object{"name": "p", "namespace": namespace, "generation": 1, "labels": davit.Object{"app": app}}
		return davit.Object{"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": "mine"}
	}
	host := New(database{})
	host.Objects = []davit.Object{pod("other", "b"), pod("default", "a")}
	cx, ref := host.Context(), davit.Ref{APIVersion: "v1", Kind: "Pod", Name: "p"}
	cx.Get(ref).Set("/spec", "changed")
	if found := cx.Get(ref); found.Label("app") != "a" || found["spec"] != "mine" {
		t.Error(found)
	}
	if found := cx.GetMetadata(ref); found.Label("app") != "a" || found["spec"] != nil || found.Get("/metadata/generation") != nil {
		t.Error(found)
	}
	if ref.Namespace = "third"; cx.Get(ref) != nil {
		t.Error("it found a pod of another namespace")
	}
	query := davit.Query{APIVersion: "v1", Kind: "Pod"}
	if found := cx.List(query); len(found) != 2 || found[0].Label("app") != "a" {
		t.Error(found)
	}
	query.Labels = map[string]string{"app": "b"}
	if found := cx.ListMetadata(query); len(found) != 1 || found[0].Ref().Namespace != "other" || found[0]["spec"] != nil {
		t.Error(found)
	}
}

func TestAWrappedPluginGetsItsVersionAndValues(t *testing.T) {
	host := New(database{})
	host.Wrapped["chart"] = func(version string, values davit.Object) []davit.Object {
		return []davit.Object{{"version": version, "replicas": values["replicas"]}}
	}
	cx := host.Context()
	found, err := cx.RenderWrapped("chart", cx.Version(), davit.Object{"replicas": 2})
	if err != nil || !reflect.DeepEqual(found, davit.Objects{{"version": "v2", "replicas": int64(2)}}) {
		t.Error(found, err)
	}
}

func TestDefaultsFillStructsButAGivenMapReplacesItsDefault(t *testing.T) {
	defaults := database{Image: image{"db", "v1"}, Labels: map[string]string{"a": "b"}}
	found, err := WithValues(defaults, davit.Object{"image": davit.Object{"tag": "v2"}, "labels": davit.Object{"c": "d"}})
	if err != nil || !reflect.DeepEqual(found, database{Image: image{"db", "v2"}, Labels: map[string]string{"c": "d"}}) {
		t.Error(found, err)
	}
	if found, err := WithValues(&defaults, nil); err != nil || !reflect.DeepEqual(*found, defaults) {
		t.Error(found, err)
	}
}

func TestANullTakesTheDefaultUnlessTheFieldTakesAnyType(t *testing.T) {
	found, err := WithValues(database{Image: image{Tag: "v1"}, Any: "a"}, davit.Object{"image": nil, "any": nil})
	if err != nil || found.Image.Tag != "v1" || found.Any != nil {
		t.Error(found, err)
	}
}

func TestAnUnknownOrMistypedValueIsRefusedByName(t *testing.T) {
	for expected, given := range map[string]davit.Object{
		"values.Image: there is no such value":        {"Image": davit.Object{}},
		"values.extra.0.tags: there is no such value": {"extra": []davit.Object{{"tags": "a"}}},
		"values.image.tag: expected string":           {"image": davit.Object{"tag": 1}},
	} {
		if _, err := WithValues(database{}, given); err == nil || err.Error() != expected {
			t.Errorf("want %s, got %v", expected, err)
		}
	}
}
