// Uses every function of the contract, so that each hand-written binding crosses a real sandbox.
package main

import (
	"fmt"
	"strings"
	"time"

	"davit.dev/sdk/davit"
)

//davit:engine probe

type probe struct {
	Frozen bool   `json:"frozen"`
	Mode   string `json:"mode,omitempty" enum:"panic,refuse,wrap"`
}

func init() { davit.Export(probe{}) }

func main() {}

func configMap(name string, data davit.Object) davit.Object {
	return davit.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": davit.Object{"name": name}, "data": data}
}

func named(name string) davit.Ref { return davit.Ref{APIVersion: "v1", Kind: "ConfigMap", Name: name} }

func names(objects davit.Objects) string {
	var found []string
	for _, object := range objects {
		found = append(found, object.Name()+object.Text("/data/suffix"))
	}
	return strings.Join(found, " ")
}

func (probe) Describe() davit.Description {
	return davit.Description{
		Name: "probe", PluginVersion: "1.0.0", Versions: []string{"v1", "v2", "job", "sick"}, DefaultVersion: "v1",
		Writes: []davit.Rule{davit.Kinds("ConfigMap", "Job.batch").In(davit.TargetNamespace)},
		Reads:  []davit.Rule{davit.Kinds("ConfigMap")},
		Wraps:  []davit.Wrapped{{Plugin: "tapp-controller", Version: "v1.1.1"}}, UpgradeOnAdoption: true,
	}
}

func (probe) DescribeBundle(bundle *davit.Bundle) (davit.Description, error) {
	name, _ := bundle.Read("name.txt")
	if _, found := bundle.Read("absent"); found {
		panic("it found an absent file")
	}
	return davit.Description{
		Name: strings.TrimSpace(string(name)), PluginVersion: "1.0.0", Versions: []string{"v1"},
		Writes: []davit.Rule{davit.Kinds("ConfigMap")},
	}, nil
}

func (p probe) Render(cx davit.Context) ([]davit.Object, error) {
	if bundle := cx.Bundle(); bundle != nil {
		text := string(bundle.Files()["text.txt"])
		if strings.TrimSpace(text) == "" {
			return nil, davit.Errorf("NoText", "write something").In("text.txt").At(1)
		}
		return []davit.Object{configMap("files", davit.Object{"paths": strings.Join(bundle.Paths(), " "), "text": text})}, nil
	}
	davit.Logf("rendering %s", cx.Version())
	peers := davit.Query{APIVersion: "v1", Kind: "ConfigMap", Namespace: cx.TargetNamespace(), Labels: map[string]string{"peer": "yes"}}
	facts := davit.Object{
		"addon":    fmt.Sprintf("%s/%s %s", cx.TargetNamespace(), cx.InstanceName(), cx.Version()),
		"revision": fmt.Sprint(cx.Revision(), cx.IsUpgrade()),
		"cluster":  fmt.Sprintf("%s %v %s", cx.ClusterName(), cx.ClusterLabels(), cx.KubernetesVersion()),
		"apis":     fmt.Sprint(cx.Serves("apps/v1"), cx.Serves("no/v1"), len(cx.APIVersions()) > 50),
		"peers":    names(cx.List(peers)),
		"metadata": names(append(cx.ListMetadata(peers), cx.GetMetadata(named("a")))),
		"one":      fmt.Sprintf("%s %t", names(davit.Objects{cx.Get(named("a"))}), cx.Get(named("absent")) == nil),
		"password": cx.Password("login"),
	}
	switch p.Mode {
	case "panic":
		cx.Get(named("absent")).Set("/a", 1)
	case "refuse":
		return nil, davit.InvalidValue("mode", "not \xff this")
	case "wrap":
		wrapped, err := cx.RenderWrapped("tapp-controller", "v1.1.1", davit.Object{"registry": "mirror.example"})
		if err != nil {
			return nil, err
		}
		facts["wrapped"] = wrapped.Find("Deployment", "tapp-controller").Text("/spec/template/spec/containers/0/image")
	}
	state := configMap("state", davit.Object{}).Wave(1)
	log := configMap("log", davit.Object{"last": "install"}).CreateOnly()
	return []davit.Object{configMap("facts", facts), state, log, configMap("hook", davit.Object{}).Hook(davit.PreInstall)}, nil
}

func (p probe) Health(cx davit.Context, objects davit.Observations) (davit.Report, error) {
	state, _ := objects.Find("ConfigMap", "state")
	report := davit.Report{
		Conditions: []davit.Condition{{
			Component: "Probe", Type: davit.ConditionUpgradeable, Status: davit.StatusOf(!p.Frozen),
			Reason: "Frozen", Message: "as asked", For: time.Minute,
		}},
		Versions:       []davit.OperandVersion{{Name: state.Target.Namespace + "/" + state.Live.Name(), Version: string(state.Verdict.Status)}},
		RelatedObjects: []davit.Ref{named("a")},
	}
	if cx.Version() == "sick" {
		report.Overrides = []davit.Override{{Target: state.Target, Verdict: davit.Verdict{Status: davit.Progressing, Message: "feeling sick"}}}
	}
	return report, nil
}

func (probe) Upgrade(cx davit.Context, previous davit.Previous) (plan davit.Plan, err error) {
	switch {
	case cx.Adopting():
		text := fmt.Sprintf("adopted %s from %q %t", names(previous.Live), previous.Version, previous.Values == nil)
		plan.After = []davit.Step{davit.MergePatch(named("log"), davit.Object{"data": davit.Object{"last": text}})}
	case cx.Version() == "v2":
		plan.Before = []davit.Step{davit.Apply(configMap("scratch", davit.Object{})), davit.WaitUntilHealthy(named("scratch"))}
		plan.After = []davit.Step{davit.Delete(named("scratch")), davit.Recreate(named("state"))}
	case cx.Version() == "job":
		pod := davit.Object{"restartPolicy": "Never", "containers": []davit.Object{{"name": "a", "image": "a"}}}
		job := davit.Object{"apiVersion": "batch/v1", "kind": "Job"}.Set("/metadata/name", "migrate").Set("/spec/template/spec", pod)
		text := fmt.Sprintf("from %s %v", previous.Version, previous.Values)
		plan.Before = []davit.Step{
			davit.RunJob(job, 2),
			davit.JSONPatch(named("log"), davit.Object{"op": "replace", "path": "/data/last", "value": text}),
		}
	case cx.Version() == "sick":
		plan.Before = []davit.Step{davit.Recreate(named("state")).Irreversible()}
	}
	return plan, nil
}
