package contract

// The functions of the contract's interface `host`, with their arguments flattened as the canonical ABI has them.

//go:wasmimport davit:addon/host@1.1.0 log
func log(message string)

//go:wasmimport davit:addon/host@1.1.0 [method]bundle.paths
func paths(BundleHandle, *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]bundle.read
func read(b BundleHandle, path string, result *returned)

//go:wasmimport davit:addon/host@1.1.0 [resource-drop]bundle
func dropBundle(BundleHandle)

//go:wasmimport davit:addon/host@1.1.0 [method]context.instance-name
func instanceName(ContextHandle, *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.target-namespace
func targetNamespace(ContextHandle, *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.version
func version(ContextHandle, *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.values
func values(ContextHandle, *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.cluster-name
func clusterName(ContextHandle, *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.cluster-labels
func clusterLabels(ContextHandle, *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.kubernetes-version
func kubernetesVersion(ContextHandle, *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.api-versions
func apiVersions(ContextHandle, *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.bundle
func bundle(ContextHandle, *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.operation
func operation(ContextHandle) uint32

//go:wasmimport davit:addon/host@1.1.0 [method]context.revision
func revision(ContextHandle) uint64

//go:wasmimport davit:addon/host@1.1.0 [method]context.serves
func serves(c ContextHandle, api string) bool

//go:wasmimport davit:addon/host@1.1.0 [method]context.get-object
func getObject(c ContextHandle, apiVersion, kind string, hasNamespace bool, namespace, name string, result *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.list-objects
func listObjects(c ContextHandle, apiVersion, kind string, hasNamespace bool, namespace string, labels, labelCount uint32, result *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.get-metadata
func getMetadata(c ContextHandle, apiVersion, kind string, hasNamespace bool, namespace, name string, result *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.list-metadata
func listMetadata(c ContextHandle, apiVersion, kind string, hasNamespace bool, namespace string, labels, labelCount uint32, result *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.kept
func kept(c ContextHandle, key string, result *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.keep
func keep(c ContextHandle, key, value string)

//go:wasmimport davit:addon/host@1.1.0 [method]context.random-bytes
func randomBytes(c ContextHandle, label string, length uint32, result *returned)

//go:wasmimport davit:addon/host@1.1.0 [method]context.adopting
func adopting(ContextHandle) bool

//go:wasmimport davit:addon/host@1.1.0 [method]context.render-wrapped
func renderWrapped(c ContextHandle, plugin, version, values string, result *returned)

//go:wasmimport davit:addon/host@1.1.0 [resource-drop]context
func dropContext(ContextHandle)

//go:wasmimport davit:addon/host@1.1.0 [method]plan.json-patch
func jsonPatch(p PlanHandle, when Moment, apiVersion, kind string, hasNamespace bool, namespace, name, patch string)

//go:wasmimport davit:addon/host@1.1.0 [method]plan.merge-patch
func mergePatch(p PlanHandle, when Moment, apiVersion, kind string, hasNamespace bool, namespace, name, patch string)

//go:wasmimport davit:addon/host@1.1.0 [method]plan.apply
func apply(p PlanHandle, when Moment, object string)

//go:wasmimport davit:addon/host@1.1.0 [method]plan.wait-until-healthy
func waitUntilHealthy(p PlanHandle, when Moment, apiVersion, kind string, hasNamespace bool, namespace, name string)

//go:wasmimport davit:addon/host@1.1.0 [method]plan.delete
func deleteObject(p PlanHandle, when Moment, apiVersion, kind string, hasNamespace bool, namespace, name string)

//go:wasmimport davit:addon/host@1.1.0 [method]plan.recreate
func recreate(p PlanHandle, when Moment, apiVersion, kind string, hasNamespace bool, namespace, name string)

//go:wasmimport davit:addon/host@1.1.0 [method]plan.run-job
func runJob(p PlanHandle, when Moment, job string, retries uint32)

//go:wasmimport davit:addon/host@1.1.0 [method]plan.mark-irreversible
func markIrreversible(PlanHandle)

//go:wasmimport davit:addon/host@1.1.0 [resource-drop]plan
func dropPlan(PlanHandle)
