package davit

import "time"

// Health says how one object is doing.
type Health string

// The values of Health.
const (
	// Healthy means that the object does what its spec asks.
	Healthy Health = "Healthy"
	// Progressing means that it is still rolling out, or does not exist yet.
	Progressing Health = "Progressing"
	// Degraded means that it is broken.
	Degraded Health = "Degraded"
	// Suspended means that it was paused on purpose.
	Suspended Health = "Suspended"
	// Unknown means that its health cannot be determined.
	Unknown Health = "Unknown"
)

// Verdict is a status and the reason for it.
type Verdict struct {
	Status  Health
	Message string
}

// Observation is one rendered object as it is in the cluster.
type Observation struct {
	Target Ref
	// Live is nil if the object does not exist.
	Live Object
	// Verdict is what the host's built-in rules say.
	Verdict Verdict
}

// Observations is a list that can be searched.
type Observations []Observation

// Find gives the first observation of an object of that kind and name.
func (observations Observations) Find(kind, name string) (Observation, bool) {
	for _, observation := range observations {
		if observation.Target.Kind == kind && observation.Target.Name == name {
			return observation, true
		}
	}
	return Observation{}, false
}

// Report is what a [HealthChecker] found. With the zero value, the built-in verdicts apply.
type Report struct {
	// Overrides replace built-in verdicts.
	Overrides []Override
	// Conditions give the state of the addon's parts.
	Conditions []Condition
	// Versions are those at which the parts run. Report one once the part has rolled out.
	Versions []OperandVersion
	// RelatedObjects are worth a look when something is wrong, beyond the rendered ones.
	RelatedObjects []Ref
}

// Override replaces the built-in verdict on one object.
type Override struct {
	Target  Ref
	Verdict Verdict
}

// OperandVersion is the version at which one part of the addon runs.
type OperandVersion struct{ Name, Version string }

// ConditionType names the Addon's condition that a [Condition] is combined into.
type ConditionType string

// The values of ConditionType.
const (
	// ConditionAvailable says that the component can serve requests.
	ConditionAvailable ConditionType = "Available"
	// ConditionProgressing says that it is moving to a new state.
	ConditionProgressing ConditionType = "Progressing"
	// ConditionDegraded says that it needs attention.
	ConditionDegraded ConditionType = "Degraded"
	// ConditionUpgradeable, while False, keeps the host from starting an upgrade to another version.
	ConditionUpgradeable ConditionType = "Upgradeable"
)

// ConditionStatus says whether a condition holds.
type ConditionStatus string

// The values of ConditionStatus.
const (
	ConditionTrue    ConditionStatus = "True"
	ConditionFalse   ConditionStatus = "False"
	ConditionUnknown ConditionStatus = "Unknown"
)

// StatusOf is ConditionTrue or ConditionFalse.
func StatusOf(holds bool) ConditionStatus {
	if holds {
		return ConditionTrue
	}
	return ConditionFalse
}

// Condition is the state of one part of the addon.
type Condition struct {
	// Component is the part, in UpperCamelCase, such as Controller.
	Component string
	Type      ConditionType
	Status    ConditionStatus
	// Reason is one word in UpperCamelCase, or empty.
	Reason  string
	Message string
	// For is how long the status must stay the same before it counts. The host does the timing, in whole seconds.
	For time.Duration
}

// DeploymentConditions gives Available, Progressing and Degraded for a component that is one Deployment.
//
// The component is Available while any pod of any revision is, so it stays Available during a rolling update.
// Progressing and Degraded follow the verdict, whose message the host shows beside them.
func DeploymentConditions(component string, deployment Observation) []Condition {
	name := "Deployment " + deployment.Target.Name
	available := Condition{Component: component, Type: ConditionAvailable, Status: ConditionTrue}
	if deployment.Live.Int("/status/availableReplicas") == 0 {
		available.Status, available.Reason, available.Message = ConditionFalse, "NoPodAvailable", name+" has no available pod"
	}
	following := func(health Health, conditionType ConditionType, reason, message string) Condition {
		condition := Condition{Component: component, Type: conditionType, Status: ConditionFalse}
		switch deployment.Verdict.Status {
		case health:
			condition.Status, condition.Reason, condition.Message = ConditionTrue, reason, message
		case Unknown:
			condition.Status, condition.Reason, condition.Message = ConditionUnknown, "NoVerdict", deployment.Verdict.Message
		}
		return condition
	}
	return []Condition{
		available,
		following(Progressing, ConditionProgressing, "RollingOut", name+" is not rolled out yet"),
		following(Degraded, ConditionDegraded, "Failing", name+" is failing"),
	}
}
