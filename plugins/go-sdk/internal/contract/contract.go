// Package contract is the host interface of davit:addon@1.1.0, and its binding by the component model's canonical ABI.
//
// A released function of the contract never changes, so neither does its binding.
package contract

// Context is the contract's resource `context`. The real host implements it, and so does davittest. Objects and
// values are JSON text.
type Context interface {
	InstanceName() string
	TargetNamespace() string
	Version() string
	IsUpgrade() bool
	Revision() int
	ClusterName() string
	ClusterLabels() map[string]string
	KubernetesVersion() string
	APIVersions() []string
	Serves(api string) bool
	// Bundle is nil if there is none.
	Bundle() Bundle
	GetObject(Ref) (string, bool)
	ListObjects(Query) []string
	GetMetadata(Ref) (string, bool)
	ListMetadata(Query) []string
	Kept(key string) (string, bool)
	Keep(key, value string)
	RandomBytes(label string, length int) []byte
	Adopting() bool
	RenderWrapped(plugin, version, values string) []string
}

// Bundle is the contract's resource `bundle`.
type Bundle interface {
	Paths() []string
	Read(path string) ([]byte, bool)
}

// Ref is the contract's `object-ref`. An empty namespace is an absent one.
type Ref struct{ APIVersion, Kind, Namespace, Name string }

// Query holds the arguments of `list-objects`. An empty namespace is an absent one.
type Query struct {
	APIVersion, Kind, Namespace string
	Labels                      map[string]string
}
