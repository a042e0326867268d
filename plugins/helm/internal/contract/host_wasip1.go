package contract

import (
	"strings"
	"unsafe"
)

// Context is a handle to the host's `context`.
type Context uint32

// Bundle is a handle to the host's `bundle`.
type Bundle uint32

const operationUpgrade = 1

//go:wasmimport davit:addon/host@1.0.0 [method]bundle.paths
func paths(Bundle, *[3]uint32)

//go:wasmimport davit:addon/host@1.0.0 [method]bundle.read
func read(Bundle, string, *[3]uint32)

//go:wasmimport davit:addon/host@1.0.0 [resource-drop]bundle
func dropBundle(Bundle)

//go:wasmimport davit:addon/host@1.0.0 [method]context.instance-name
func instanceName(Context, *[3]uint32)

//go:wasmimport davit:addon/host@1.0.0 [method]context.target-namespace
func targetNamespace(Context, *[3]uint32)

//go:wasmimport davit:addon/host@1.0.0 [method]context.values
func values(Context, *[3]uint32)

//go:wasmimport davit:addon/host@1.0.0 [method]context.operation
func operation(Context) uint32

//go:wasmimport davit:addon/host@1.0.0 [method]context.revision
func revision(Context) uint64

//go:wasmimport davit:addon/host@1.0.0 [method]context.kubernetes-version
func kubernetesVersion(Context, *[3]uint32)

//go:wasmimport davit:addon/host@1.0.0 [method]context.api-versions
func apiVersions(Context, *[3]uint32)

//go:wasmimport davit:addon/host@1.0.0 [method]context.bundle
func bundle(Context, *[3]uint32)

//go:wasmimport davit:addon/host@1.0.0 [method]context.get-object
func getObject(c Context, apiVersion, kind string, hasNamespace bool, namespace, name string, result *[3]uint32)

//go:wasmimport davit:addon/host@1.0.0 [method]context.list-objects
func listObjects(c Context, apiVersion, kind string, hasNamespace bool, namespace string, labels, labelCount uint32, result *[3]uint32)

//go:wasmimport davit:addon/host@1.0.0 [method]context.kept
func kept(Context, string, *[3]uint32)

//go:wasmimport davit:addon/host@1.0.0 [method]context.keep
func keep(c Context, key, value string)

//go:wasmimport davit:addon/host@1.0.0 [resource-drop]context
func dropContext(Context)

//go:wasmimport davit:addon/host@1.0.0 log
func log(string)

// Log writes to the host's log.
func Log(message string) { log(valid(message)) }

// Files reads every file, and drops the handle.
func (b Bundle) Files() map[string][]byte {
	defer dropBundle(b)
	files := map[string][]byte{}
	paths(b, prepareReturnArea())
	for _, path := range returnedStrings() {
		read(b, path, prepareReturnArea())
		files[path] = bytesAt(returnArea[1], returnArea[2])
	}
	return files
}

// Drop drops the handle. An export must call it before it returns.
func (c Context) Drop() { dropContext(c) }

// InstanceName is the name of this installation.
func (c Context) InstanceName() string {
	instanceName(c, prepareReturnArea())
	return returnedString()
}

// TargetNamespace is where objects that name no namespace go.
func (c Context) TargetNamespace() string {
	targetNamespace(c, prepareReturnArea())
	return returnedString()
}

// Values are the user's, as JSON.
func (c Context) Values() string {
	values(c, prepareReturnArea())
	return returnedString()
}

// IsUpgrade reports whether the render replaces an earlier one.
func (c Context) IsUpgrade() bool { return operation(c) == operationUpgrade }

// Revision counts from 1.
func (c Context) Revision() int { return int(revision(c)) }

// KubernetesVersion is the API server's.
func (c Context) KubernetesVersion() string {
	kubernetesVersion(c, prepareReturnArea())
	return returnedString()
}

// APIVersions is what the cluster serves.
func (c Context) APIVersions() []string {
	apiVersions(c, prepareReturnArea())
	return returnedStrings()
}

// Bundle is the chart being rendered, if there is one.
func (c Context) Bundle() (Bundle, bool) {
	bundle(c, prepareReturnArea())
	return Bundle(returnArea[1]), returnArea[0] != 0
}

// Get reads one object as JSON.
func (c Context) Get(apiVersion, kind, namespace, name string) (string, bool) {
	getObject(c, valid(apiVersion), valid(kind), namespace != "", valid(namespace), valid(name), prepareReturnArea())
	return returnedOption()
}

// List reads the objects of a kind that have the labels. No namespace means all of them.
func (c Context) List(apiVersion, kind, namespace string, labels ...[2]string) []string {
	words := make([]uint32, 0, 4*len(labels))
	for _, label := range labels {
		for _, text := range label {
			words = append(words, pin(unsafe.Pointer(unsafe.StringData(text))), uint32(len(text)))
		}
	}
	address := pin(unsafe.Pointer(unsafe.SliceData(words)))
	listObjects(c, valid(apiVersion), valid(kind), namespace != "", valid(namespace), address, uint32(len(labels)), prepareReturnArea())
	return returnedStrings()
}

// Kept is what this or an earlier render kept under the key.
func (c Context) Kept(key string) (string, bool) {
	kept(c, valid(key), prepareReturnArea())
	return returnedOption()
}

// Keep stores a value with the revision.
func (c Context) Keep(key, value string) { keep(c, valid(key), valid(value)) }

// valid replaces invalid UTF-8. A Go string may hold any bytes, but the host traps on a string that is not UTF-8.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
