package davit

// Previous is the revision that an upgrade replaces. For an adoption there is none: Version is empty, Values is nil,
// and Live holds those objects of the new render that exist.
type Previous struct {
	// Version is its addon version.
	Version string
	// Values include the defaults. They are untyped, since they may have been written for another release of the plugin.
	Values Object
	// Live holds those of its objects that exist, as they are in the cluster.
	Live Objects
}

// Plan holds the steps of an upgrade. They run in order, once each. The render is applied over what they change, so a
// field that a patch adds and the render lacks does not last. With the zero value, the new render is just applied.
type Plan struct {
	// Before runs before the new render is applied.
	Before []Step
	// After runs after it.
	After []Step
}

// Action says what a step does.
type Action string

// The values of Action. The function of the same name makes such a step.
const (
	ActionJSONPatch        Action = "JSONPatch"
	ActionMergePatch       Action = "MergePatch"
	ActionApply            Action = "Apply"
	ActionWaitUntilHealthy Action = "WaitUntilHealthy"
	ActionDelete           Action = "Delete"
	ActionRecreate         Action = "Recreate"
	ActionRunJob           Action = "RunJob"
)

// Step is one step of an upgrade. Make it with the functions below; its fields are there for tests to read.
type Step struct {
	Action Action
	Target Ref
	// Object is the object to apply, the Job to run, or the merge patch.
	Object Object
	// Operations are those of the JSON patch.
	Operations     []Object
	Retries        uint32
	IsIrreversible bool
}

// JSONPatch patches an object with the operations of RFC 6902.
func JSONPatch(target Ref, operations ...Object) Step {
	return Step{Action: ActionJSONPatch, Target: target, Operations: operations}
}

// MergePatch patches an object with an RFC 7386 merge patch.
func MergePatch(target Ref, patch Object) Step {
	return Step{Action: ActionMergePatch, Target: target, Object: patch}
}

// Apply applies an object. Unless the render has it too, it is pruned when the steps are done.
func Apply(object Object) Step {
	return Step{Action: ActionApply, Target: object.Ref(), Object: object}
}

// WaitUntilHealthy waits until an object is healthy by the Addon's healthChecks, or else by the built-in rules.
func WaitUntilHealthy(target Ref) Step { return Step{Action: ActionWaitUntilHealthy, Target: target} }

// Delete deletes an object of this addon, and waits until it is gone.
func Delete(target Ref) Step { return Step{Action: ActionDelete, Target: target} }

// Recreate deletes an object of the render, and creates it as rendered.
func Recreate(target Ref) Step { return Step{Action: ActionRecreate, Target: target} }

// RunJob creates a Job and waits until it has completed. One that fails is created again, up to that many times.
// The Job must not be in the render, and is pruned when the steps are done.
func RunJob(job Object, retries uint32) Step {
	return Step{Action: ActionRunJob, Target: job.Ref(), Object: job, Retries: retries}
}

// Irreversible marks the step: once it has begun, a failed upgrade is not rolled back.
func (s Step) Irreversible() Step {
	s.IsIrreversible = true
	return s
}
