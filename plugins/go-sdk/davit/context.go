package davit

import (
	"encoding/base32"
	"fmt"
	"strings"
	"unicode/utf8"

	"davit.dev/sdk/internal/contract"
)

// Context is the Addon and its cluster, as one call sees them. A result may depend only on it and on the values.
type Context struct{ host contract.Context }

// NewContext is for package davittest. A plugin is given its context.
func NewContext(host contract.Context) Context { return Context{host} }

// InstanceName is the name of this installation of the addon.
func (c Context) InstanceName() string { return c.host.InstanceName() }

// TargetNamespace is where objects that name no namespace go.
func (c Context) TargetNamespace() string { return c.host.TargetNamespace() }

// Version is the addon version to render: one of those that the description offers.
func (c Context) Version() string { return c.host.Version() }

// IsUpgrade reports whether the revision replaces an earlier one. A change of this alone causes no new render.
func (c Context) IsUpgrade() bool { return c.host.IsUpgrade() }

// Revision is the number of the revision, from 1.
func (c Context) Revision() int { return c.host.Revision() }

// Adopting reports whether this call of Upgrade is for a first install that takes over existing objects. Such a call
// is made only if the description has UpgradeOnAdoption.
func (c Context) Adopting() bool { return c.host.Adopting() }

// ClusterName is the TargetCluster's name; empty for the host's own cluster.
func (c Context) ClusterName() string { return c.host.ClusterName() }

// ClusterLabels are the TargetCluster's labels.
func (c Context) ClusterLabels() map[string]string { return c.host.ClusterLabels() }

// KubernetesVersion is the API server's version, such as v1.34.3.
func (c Context) KubernetesVersion() string { return c.host.KubernetesVersion() }

// APIVersions is what the cluster serves, sorted: both apps/v1 and apps/v1/Deployment.
func (c Context) APIVersions() []string { return c.host.APIVersions() }

// Serves reports whether APIVersions has this one. It is far cheaper than the list.
func (c Context) Serves(api string) bool { return c.host.Serves(api) }

// Bundle is the one being rendered. It is nil unless the plugin acts as an [Engine].
func (c Context) Bundle() *Bundle {
	if files := c.host.Bundle(); files != nil {
		return &Bundle{files}
	}
	return nil
}

// Query selects objects of one kind.
type Query struct {
	APIVersion, Kind string
	// Namespace is empty for all namespaces.
	Namespace string
	// Labels must all be on an object.
	Labels map[string]string
}

// Get reads one object, and gives nil if it does not exist. The description's Reads must permit it. The host watches
// the object, and calls the plugin again when it is created, changed or deleted.
func (c Context) Get(target Ref) Object {
	return optionalFromHost(c.host.GetObject(contract.Ref(target)))
}

// List reads the objects that a query selects. As with Get, this needs permission, and the host watches the result.
func (c Context) List(query Query) Objects {
	return allFromHost(c.host.ListObjects(contract.Query(query)))
}

// GetMetadata is like Get, but the object has only apiVersion, kind and metadata, and only a change to those counts.
func (c Context) GetMetadata(target Ref) Object {
	return optionalFromHost(c.host.GetMetadata(contract.Ref(target)))
}

// ListMetadata is like List, with objects like those of GetMetadata. Prefer it for kinds that change often, as Nodes do.
func (c Context) ListMetadata(query Query) Objects {
	return allFromHost(c.host.ListMetadata(contract.Query(query)))
}

// RenderWrapped gives the objects that another plugin, such as a chart, renders at a version with these values. The
// description must list both in Wraps, and Health cannot call this.
//
// If that plugin fails, the host ends this call with its error. The error here is for values that JSON cannot hold.
func (c Context) RenderWrapped(plugin, version string, values Object) (Objects, error) {
	if values == nil {
		values = Object{}
	}
	text, err := toHost("the values for "+plugin, values)
	if err != nil {
		return nil, err
	}
	return allFromHost(c.host.RenderWrapped(plugin, version, text)), nil
}

// Kept is the value that this or an earlier render kept under the key.
func (c Context) Kept(key string) (value string, found bool) { return c.host.Kept(key) }

// Keep stores a value with the revision, so that it survives upgrades and rollbacks. Only Render can keep values.
// It panics unless the value is UTF-8, since the host would store other bytes changed.
func (c Context) Keep(key, value string) {
	if !utf8.ValidString(value) {
		panic(fmt.Sprintf("the value to keep under %q is not UTF-8; encode it, for example as base64", key))
	}
	c.host.Keep(key, value)
}

// KeptOr is the value kept under the key. If there is none, generate makes it, and it is kept.
func (c Context) KeptOr(key string, generate func() string) string {
	value, found := c.Kept(key)
	if !found {
		value = generate()
		c.Keep(key, value)
	}
	return value
}

// Password is 32 random letters and digits (160 bits), made once and then kept under the key.
func (c Context) Password(key string) string {
	return c.KeptOr(key, func() string {
		return strings.ToLower(base32.StdEncoding.EncodeToString(c.RandomBytes(key, 20)))
	})
}

// RandomBytes gives secret random bytes, at most 65,536. Within a revision, the same label gives the same bytes.
// For a value that lasts across revisions, encode them as text and use KeptOr.
func (c Context) RandomBytes(label string, length int) []byte {
	return c.host.RandomBytes(label, length)
}

// Bundle holds the files of a plugin with no code, which an [Engine] renders.
type Bundle struct{ files contract.Bundle }

// Paths lists every file, sorted. Paths are relative, with / between their parts.
func (b *Bundle) Paths() []string { return b.files.Paths() }

// Read gives the content of one file.
func (b *Bundle) Read(path string) (content []byte, found bool) { return b.files.Read(path) }

// Files gives the content of every file by its path.
func (b *Bundle) Files() map[string][]byte {
	files := map[string][]byte{}
	for _, path := range b.Paths() {
		files[path], _ = b.Read(path)
	}
	return files
}
