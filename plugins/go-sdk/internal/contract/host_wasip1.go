package contract

import (
	"maps"
	"slices"
)

// Log writes to the host's log.
func Log(message string) { log(valid(message)) }

// BundleHandle is a handle to the host's `bundle`.
type BundleHandle uint32

// Drop drops the handle. An export must drop each handle that it was lent before it returns.
func (b BundleHandle) Drop() { dropBundle(b) }

// Paths calls `paths`.
func (b BundleHandle) Paths() []string {
	paths(b, prepareReturnArea())
	return result().Texts()
}

// Read calls `read`.
func (b BundleHandle) Read(path string) ([]byte, bool) {
	read(b, valid(path), prepareReturnArea())
	if content := result(); content.Enum() != 0 {
		return content.Bytes(), true
	}
	return nil, false
}

// ContextHandle is a handle to the host's `context`.
type ContextHandle uint32

// Drop drops the handle.
func (c ContextHandle) Drop() { dropContext(c) }

// InstanceName calls `instance-name`.
func (c ContextHandle) InstanceName() string {
	instanceName(c, prepareReturnArea())
	return result().Text()
}

// TargetNamespace calls `target-namespace`.
func (c ContextHandle) TargetNamespace() string {
	targetNamespace(c, prepareReturnArea())
	return result().Text()
}

// Version calls `version`.
func (c ContextHandle) Version() string {
	version(c, prepareReturnArea())
	return result().Text()
}

// Values calls `values`.
func (c ContextHandle) Values() []byte {
	values(c, prepareReturnArea())
	return result().Bytes()
}

// IsUpgrade calls `operation`.
func (c ContextHandle) IsUpgrade() bool {
	const upgrade = 1
	return operation(c) == upgrade
}

// Revision calls `revision`.
func (c ContextHandle) Revision() int { return int(revision(c)) }

// ClusterName calls `cluster-name`.
func (c ContextHandle) ClusterName() string {
	clusterName(c, prepareReturnArea())
	return result().Text()
}

// ClusterLabels calls `cluster-labels`.
func (c ContextHandle) ClusterLabels() map[string]string {
	clusterLabels(c, prepareReturnArea())
	labels := map[string]string{}
	for _, pair := range ReadList(result(), 4, func(r *Reader) [2]string { return [2]string{r.Text(), r.Text()} }) {
		labels[pair[0]] = pair[1]
	}
	return labels
}

// KubernetesVersion calls `kubernetes-version`.
func (c ContextHandle) KubernetesVersion() string {
	kubernetesVersion(c, prepareReturnArea())
	return result().Text()
}

// APIVersions calls `api-versions`.
func (c ContextHandle) APIVersions() []string {
	apiVersions(c, prepareReturnArea())
	return result().Texts()
}

// Serves calls `serves`.
func (c ContextHandle) Serves(api string) bool { return serves(c, valid(api)) }

// Bundle calls `bundle`.
func (c ContextHandle) Bundle() Bundle {
	bundle(c, prepareReturnArea())
	if handle := result(); handle.Enum() != 0 {
		return BundleHandle(handle.word())
	}
	return nil
}

// GetObject calls `get-object`.
func (c ContextHandle) GetObject(target Ref) (string, bool) {
	apiVersion, kind, hasNamespace, namespace, name := target.flat()
	getObject(c, apiVersion, kind, hasNamespace, namespace, name, prepareReturnArea())
	return result().OptionalText()
}

// GetMetadata calls `get-metadata`.
func (c ContextHandle) GetMetadata(target Ref) (string, bool) {
	apiVersion, kind, hasNamespace, namespace, name := target.flat()
	getMetadata(c, apiVersion, kind, hasNamespace, namespace, name, prepareReturnArea())
	return result().OptionalText()
}

// ListObjects calls `list-objects`.
func (c ContextHandle) ListObjects(query Query) []string {
	apiVersion, kind, hasNamespace, namespace, labels := query.flat()
	listObjects(c, apiVersion, kind, hasNamespace, namespace, labels[0], labels[1], prepareReturnArea())
	return result().Texts()
}

// ListMetadata calls `list-metadata`.
func (c ContextHandle) ListMetadata(query Query) []string {
	apiVersion, kind, hasNamespace, namespace, labels := query.flat()
	listMetadata(c, apiVersion, kind, hasNamespace, namespace, labels[0], labels[1], prepareReturnArea())
	return result().Texts()
}

// Kept calls `kept`.
func (c ContextHandle) Kept(key string) (string, bool) {
	kept(c, valid(key), prepareReturnArea())
	return result().OptionalText()
}

// Keep calls `keep`.
func (c ContextHandle) Keep(key, value string) { keep(c, valid(key), valid(value)) }

// RandomBytes calls `random-bytes`.
func (c ContextHandle) RandomBytes(label string, length int) []byte {
	randomBytes(c, valid(label), uint32(length), prepareReturnArea())
	return result().Bytes()
}

// Adopting calls `adopting`.
func (c ContextHandle) Adopting() bool { return adopting(c) }

// RenderWrapped calls `render-wrapped`.
func (c ContextHandle) RenderWrapped(plugin, version, values string) []string {
	renderWrapped(c, valid(plugin), valid(version), valid(values), prepareReturnArea())
	return result().Texts()
}

func (r Ref) flat() (apiVersion, kind string, hasNamespace bool, namespace, name string) {
	return valid(r.APIVersion), valid(r.Kind), r.Namespace != "", valid(r.Namespace), valid(r.Name)
}

func (q Query) flat() (apiVersion, kind string, hasNamespace bool, namespace string, labels Words) {
	labels = List(slices.Sorted(maps.Keys(q.Labels)), func(w Words, key string) Words { return w.Text(key).Text(q.Labels[key]) })
	return valid(q.APIVersion), valid(q.Kind), q.Namespace != "", valid(q.Namespace), labels
}
