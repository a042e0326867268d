// Package davittest stands in for the host, so that plain `go test` can call a plugin's methods:
//
//	host := davittest.New(Values{})
//	objects, err := Values{Replicas: 3}.Render(host.Context())
//
// Permissions, the schema's ranges and patterns, and the addon's lifecycle are checked by `davit plugin test`, which
// runs the built component.
package davittest

import (
	"cmp"
	"crypto/rand"
	"crypto/sha3"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"davit.dev/sdk/davit"
	"davit.dev/sdk/internal/contract"
)

// Host holds what a plugin's context answers. Set its fields at any time.
type Host struct {
	InstanceName, TargetNamespace, Version string
	// Revision 1 is an install, and any later one an upgrade.
	Revision int
	// Adopting is for a test that calls Upgrade with a Previous that has only Live. The real host makes that call only
	// if the description has UpgradeOnAdoption.
	Adopting          bool
	ClusterName       string
	ClusterLabels     map[string]string
	KubernetesVersion string
	APIVersions       []string
	// Objects are what lookups find. One without a namespace counts as cluster-scoped.
	Objects []davit.Object
	// Files are a bundle's, by path. With nil there is no bundle.
	Files map[string][]byte
	// Kept holds what renders have kept.
	Kept map[string]string
	// Wrapped stands in for the plugins that this one wraps, by name.
	Wrapped map[string]func(version string, values davit.Object) []davit.Object

	seed string
}

// New returns a host that is about to install the plugin's default version in its default namespace, or else in
// default, on Kubernetes v1.34.0. The instance has the plugin's name.
func New(plugin davit.Plugin) *Host {
	description := plugin.Describe()
	version := description.DefaultVersion
	if version == "" && len(description.Versions) > 0 {
		version = description.Versions[len(description.Versions)-1]
	}
	return &Host{
		InstanceName:      description.Name,
		TargetNamespace:   cmp.Or(description.DefaultNamespace, "default"),
		Version:           version,
		Revision:          1,
		ClusterLabels:     map[string]string{},
		KubernetesVersion: "v1.34.0",
		Kept:              map[string]string{},
		Wrapped:           map[string]func(string, davit.Object) []davit.Object{},
		seed:              rand.Text(),
	}
}

// Context is what a plugin's methods take. As with the real host, each lookup gives the plugin a copy.
func (h *Host) Context() davit.Context { return davit.NewContext(context{h}) }

// Observe is what Health gets for an object that exists and has this built-in verdict.
func Observe(live davit.Object, status davit.Health) davit.Observation {
	return davit.Observation{Target: live.Ref(), Live: live, Verdict: davit.Verdict{Status: status}}
}

type context struct{ host *Host }

func (c context) InstanceName() string             { return c.host.InstanceName }
func (c context) TargetNamespace() string          { return c.host.TargetNamespace }
func (c context) Version() string                  { return c.host.Version }
func (c context) IsUpgrade() bool                  { return c.host.Revision > 1 }
func (c context) Revision() int                    { return c.host.Revision }
func (c context) Adopting() bool                   { return c.host.Adopting }
func (c context) ClusterName() string              { return c.host.ClusterName }
func (c context) ClusterLabels() map[string]string { return maps.Clone(c.host.ClusterLabels) }
func (c context) KubernetesVersion() string        { return c.host.KubernetesVersion }
func (c context) APIVersions() []string            { return slices.Sorted(slices.Values(c.host.APIVersions)) }
func (c context) Serves(api string) bool           { return slices.Contains(c.host.APIVersions, api) }
func (c context) Keep(key, value string)           { c.host.Kept[key] = value }

func (c context) Kept(key string) (string, bool) {
	value, found := c.host.Kept[key]
	return value, found
}

func (c context) RandomBytes(label string, length int) []byte {
	return sha3.SumSHAKE256(fmt.Appendf(nil, "%s %d %s", c.host.seed, c.host.Revision, label), length)
}

func (c context) Bundle() contract.Bundle {
	if c.host.Files == nil {
		return nil
	}
	return bundle(c.host.Files)
}

func (c context) GetObject(target contract.Ref) (string, bool) { return first(encode(c.named(target))) }

func (c context) ListObjects(query contract.Query) []string { return encode(c.selected(query)) }

func (c context) GetMetadata(target contract.Ref) (string, bool) {
	return first(encode(metadataOf(c.named(target))))
}

func (c context) ListMetadata(query contract.Query) []string {
	return encode(metadataOf(c.selected(query)))
}

func (c context) RenderWrapped(plugin, version, text string) []string {
	render, found := c.host.Wrapped[plugin]
	if !found {
		panic(fmt.Sprintf("the plugin renders %s; give Host.Wrapped a function of that name", plugin))
	}
	var values davit.Object
	if err := values.UnmarshalJSON([]byte(text)); err != nil {
		panic(err)
	}
	return encode(render(version, values))
}

func (c context) named(target contract.Ref) []davit.Object {
	query := contract.Query{APIVersion: target.APIVersion, Kind: target.Kind, Namespace: cmp.Or(target.Namespace, c.host.TargetNamespace)}
	return slices.DeleteFunc(c.selected(query), func(object davit.Object) bool { return object.Name() != target.Name })
}

func (c context) selected(query contract.Query) []davit.Object {
	objects := slices.DeleteFunc(slices.Clone(c.host.Objects), func(object davit.Object) bool { return !selects(query, object) })
	slices.SortStableFunc(objects, func(a, b davit.Object) int {
		return cmp.Or(cmp.Compare(a.Ref().Namespace, b.Ref().Namespace), cmp.Compare(a.Name(), b.Name()))
	})
	return objects
}

func selects(query contract.Query, object davit.Object) bool {
	var labeled struct {
		Metadata struct{ Labels map[string]string }
	}
	if err := object.Decode(&labeled); err != nil {
		panic(fmt.Sprintf("%s %s is not a valid object: %v", object.Kind(), object.Name(), err))
	}
	for key, wanted := range query.Labels {
		if value, found := labeled.Metadata.Labels[key]; !found || value != wanted {
			return false
		}
	}
	ref := object.Ref()
	isInNamespace := query.Namespace == "" || ref.Namespace == "" || ref.Namespace == query.Namespace
	return ref.APIVersion == query.APIVersion && ref.Kind == query.Kind && isInNamespace
}

func metadataOf(objects []davit.Object) (partial []davit.Object) {
	for _, object := range objects {
		copied, err := davit.ObjectOf(davit.Object{"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": object["metadata"]})
		if err != nil {
			panic(err)
		}
		// The host leaves out what changes with the rest of the object.
		for _, field := range []string{"resourceVersion", "generation", "managedFields", "annotations/kubectl.kubernetes.io~1last-applied-configuration"} {
			copied.Remove("/metadata/" + field)
		}
		if annotations, _ := copied.Get("/metadata/annotations").(map[string]any); len(annotations) == 0 {
			copied.Remove("/metadata/annotations")
		}
		partial = append(partial, copied)
	}
	return partial
}

func encode(objects []davit.Object) (texts []string) {
	for _, object := range objects {
		text, err := json.Marshal(object)
		if err != nil {
			panic(fmt.Sprintf("%s %s cannot be written as JSON: %v", object.Kind(), object.Name(), err))
		}
		texts = append(texts, string(text))
	}
	return texts
}

func first(texts []string) (string, bool) {
	if len(texts) == 0 {
		return "", false
	}
	return texts[0], true
}

type bundle map[string][]byte

func (b bundle) Paths() []string { return slices.Sorted(maps.Keys(b)) }

func (b bundle) Read(path string) ([]byte, bool) {
	content, found := b[path]
	return slices.Clone(content), found
}
