package contract

// Moment is the contract's `moment`.
type Moment uint32

// The cases of Moment.
const (
	BeforeApply Moment = iota
	AfterApply
)

// PlanHandle is a handle to the host's `plan`.
type PlanHandle uint32

// Drop drops the handle.
func (p PlanHandle) Drop() { dropPlan(p) }

// JSONPatch calls `json-patch`.
func (p PlanHandle) JSONPatch(when Moment, target Ref, patch string) {
	apiVersion, kind, hasNamespace, namespace, name := target.flat()
	jsonPatch(p, when, apiVersion, kind, hasNamespace, namespace, name, valid(patch))
}

// MergePatch calls `merge-patch`.
func (p PlanHandle) MergePatch(when Moment, target Ref, patch string) {
	apiVersion, kind, hasNamespace, namespace, name := target.flat()
	mergePatch(p, when, apiVersion, kind, hasNamespace, namespace, name, valid(patch))
}

// Apply calls `apply`.
func (p PlanHandle) Apply(when Moment, object string) { apply(p, when, valid(object)) }

// WaitUntilHealthy calls `wait-until-healthy`.
func (p PlanHandle) WaitUntilHealthy(when Moment, target Ref) {
	apiVersion, kind, hasNamespace, namespace, name := target.flat()
	waitUntilHealthy(p, when, apiVersion, kind, hasNamespace, namespace, name)
}

// Delete calls `delete`.
func (p PlanHandle) Delete(when Moment, target Ref) {
	apiVersion, kind, hasNamespace, namespace, name := target.flat()
	deleteObject(p, when, apiVersion, kind, hasNamespace, namespace, name)
}

// Recreate calls `recreate`.
func (p PlanHandle) Recreate(when Moment, target Ref) {
	apiVersion, kind, hasNamespace, namespace, name := target.flat()
	recreate(p, when, apiVersion, kind, hasNamespace, namespace, name)
}

// RunJob calls `run-job`.
func (p PlanHandle) RunJob(when Moment, job string, retries uint32) {
	runJob(p, when, valid(job), retries)
}

// MarkIrreversible calls `mark-irreversible`.
func (p PlanHandle) MarkIrreversible() { markIrreversible(p) }
