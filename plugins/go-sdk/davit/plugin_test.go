package davit

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

type plain struct{}

func (plain) Describe() Description            { return Description{Name: "a", Versions: []string{"v1", "v2"}} }
func (plain) Render(Context) ([]Object, error) { return nil, nil }

type withWrongHealth struct{ plain }

func (*withWrongHealth) Health(Context, []Observation) (Report, error) { return Report{}, nil }

func TestAMethodThatWouldNeverBeCalledIsRefused(t *testing.T) {
	if _, err := DescriptionOf(withWrongHealth{}); err == nil || !strings.Contains(err.Error(), "Health must be") {
		t.Error(err)
	}
	if description, err := DescriptionOf(&plain{}); err != nil || description.DefaultVersion != "v2" {
		t.Error(description, err)
	}
}

func TestADescriptionIsWrittenAsTheContractSays(t *testing.T) {
	description := Description{
		Name: "a", PluginVersion: "1.2.3", Versions: []string{"v1", "v2"},
		VersionSchemas: map[string]Object{"v2": {"type": "object"}},
		Writes:         []Rule{Kinds("Secret").In(TargetNamespace).In("b"), {Kinds: []string{"Pod"}, Namespaces: []string{}}},
		Reads:          []Rule{Kinds("Node")},
		Examples:       []Example{{Name: "plain"}},
		Wraps:          []Wrapped{{Plugin: "c"}},
		VersionWraps:   map[string][]Wrapped{"v1": {{"d", "1.0"}}},
		AlwaysManaged:  true, UpgradeOnAdoption: true,
	}
	assertJSON(t, description, `{
		"name": "a", "pluginVersion": "1.2.3", "summary": "", "defaultVersion": "v2", "wraps": [{"plugin": "c"}],
		"examples": [{"name": "plain"}], "alwaysManaged": true, "upgradeOnAdoption": true,
		"versions": [{"version": "v1", "wraps": [{"plugin": "d", "version": "1.0"}]},
			{"version": "v2", "valuesSchema": {"type": "object"}}],
		"permissions": {
			"write": [{"kinds": ["Secret"], "namespaces": ["$target", "b"]}, {"kinds": ["Pod"], "namespaces": []}],
			"read": [{"kinds": ["Node"]}]}}`)
	description.Versions = []string{"v1"}
	if _, err := description.MarshalJSON(); err == nil {
		t.Error("a schema for a version that is not offered was ignored")
	}
}

func TestAWrappedErrorKeepsItsReasonAndLocation(t *testing.T) {
	wrapped := fmt.Errorf("reading: %w", Errorf("Bad", "no").In("a.yaml").At(3))
	if found := AsError(wrapped); *found != (Error{Reason: "Bad", Message: "reading: no", File: "a.yaml", Line: 3}) {
		t.Errorf("%#v", found)
	}
	if found := AsError(errors.New("no")); *found != (Error{Reason: "PluginError", Message: "no"}) {
		t.Errorf("%#v", found)
	}
}

func TestADeploymentStaysAvailableWhileAnOldPodServes(t *testing.T) {
	serving := Object{"status": Object{"availableReplicas": 1}}
	for _, example := range []struct {
		live     Object
		health   Health
		expected []ConditionStatus
	}{
		{serving, Healthy, []ConditionStatus{"True", "False", "False"}},
		{serving, Progressing, []ConditionStatus{"True", "True", "False"}},
		{serving, Degraded, []ConditionStatus{"True", "False", "True"}},
		{serving, Unknown, []ConditionStatus{"True", "Unknown", "Unknown"}},
		{nil, Progressing, []ConditionStatus{"False", "True", "False"}},
	} {
		conditions := DeploymentConditions("C", Observation{Live: example.live, Verdict: Verdict{Status: example.health}})
		if !slices.EqualFunc(conditions, example.expected, func(c Condition, s ConditionStatus) bool { return c.Status == s }) {
			t.Errorf("%v: %v", example, conditions)
		}
	}
}
