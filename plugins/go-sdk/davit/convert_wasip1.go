package davit

import (
	"fmt"
	"math"
	"slices"
	"time"

	"davit.dev/sdk/internal/contract"
)

// The cases of the contract's enums, in its order.
var (
	healths           = []Health{Healthy, Progressing, Degraded, Suspended, Unknown}
	conditionTypes    = []ConditionType{ConditionAvailable, ConditionProgressing, ConditionDegraded, ConditionUpgradeable}
	conditionStatuses = []ConditionStatus{ConditionTrue, ConditionFalse, ConditionUnknown}
)

func caseOf[Enum ~string](value Enum, cases []Enum) int {
	index := slices.Index(cases, value)
	if index < 0 {
		panic(fmt.Sprintf("the report has the %T %q, which is none of %q", value, value, cases))
	}
	return index
}

func clamped(number int) uint32 { return uint32(min(max(number, 0), math.MaxUint32)) }

func (e *Error) words() contract.Words {
	words := contract.Words{}.Text(e.Reason).Text(e.Message)
	return words.OptionalText(e.File).OptionalNumber(clamped(e.Line)).OptionalText(e.ValuesPath)
}

func readObservations(list *contract.Reader) Observations {
	const wordsPerObservation = 15
	return contract.ReadList(list, wordsPerObservation, func(r *contract.Reader) Observation {
		return Observation{Ref(r.Ref()), optionalFromHost(r.OptionalText()), Verdict{healths[r.Enum()], r.Text()}}
	})
}

func (r Report) words() contract.Words {
	return slices.Concat(
		contract.List(r.Overrides, func(w contract.Words, o Override) contract.Words {
			return w.Ref(contract.Ref(o.Target)).Enums(caseOf(o.Verdict.Status, healths)).Text(o.Verdict.Message)
		}),
		contract.List(r.Conditions, func(w contract.Words, c Condition) contract.Words {
			w = w.Text(c.Component).Enums(caseOf(c.Type, conditionTypes), caseOf(c.Status, conditionStatuses))
			return w.Text(c.Reason).Text(c.Message).OptionalNumber(clamped(int(c.For / time.Second)))
		}),
		contract.List(r.Versions, func(w contract.Words, v OperandVersion) contract.Words {
			return w.Text(v.Name).Text(v.Version)
		}),
		contract.List(r.RelatedObjects, func(w contract.Words, ref Ref) contract.Words { return w.Ref(contract.Ref(ref)) }),
	)
}

func (p Plan) addTo(host contract.PlanHandle) error {
	for i, step := range slices.Concat(p.Before, p.After) {
		when := contract.BeforeApply
		if i >= len(p.Before) {
			when = contract.AfterApply
		}
		if err := step.addTo(host, when); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return nil
}

func (s Step) addTo(host contract.PlanHandle, when contract.Moment) error {
	var content any = s.Object
	if s.Action == ActionJSONPatch {
		content = append([]Object{}, s.Operations...)
	}
	text, err := toHost("it", content)
	if err != nil {
		return err
	}
	switch target := contract.Ref(s.Target); s.Action {
	case ActionJSONPatch:
		host.JSONPatch(when, target, text)
	case ActionMergePatch:
		host.MergePatch(when, target, text)
	case ActionApply:
		host.Apply(when, text)
	case ActionWaitUntilHealthy:
		host.WaitUntilHealthy(when, target)
	case ActionDelete:
		host.Delete(when, target)
	case ActionRecreate:
		host.Recreate(when, target)
	case ActionRunJob:
		host.RunJob(when, text, s.Retries)
	default:
		return Errorf(invalidPlugin, "it has the unknown action %q; make steps with functions such as davit.Apply", s.Action)
	}
	if s.IsIrreversible {
		host.MarkIrreversible()
	}
	return nil
}
