package main

import (
	"cmp"

	"davit.dev/coredns/internal/corefile"
	"davit.dev/sdk/davit"
)

// Upgrade migrates the live Corefile to the release that is about to run, or refuses to run that release.
func (v Values) Upgrade(cx davit.Context, previous davit.Previous) (davit.Plan, error) {
	config := previous.Live.Find("ConfigMap", name)
	if config == nil {
		return davit.Plan{}, nil
	}
	current := config.Text(corefilePointer)
	// The value only goes into a new Corefile, so a change of it alone would have no effect.
	oldDomain := cmp.Or(previous.Values.Text("/clusterDomain"), defaults.ClusterDomain)
	if v.ClusterDomain != oldDomain && !corefile.ServesCluster(current, v.ClusterDomain) {
		return davit.Plan{}, davit.InvalidValue("clusterDomain", "the Corefile exists and is yours to edit; first give its kubernetes plugin this zone, in ConfigMap %s/%s", cx.TargetNamespace(), name)
	}
	to, err := v.release(cx)
	if err != nil || !v.MigrateCorefile {
		return davit.Plan{}, err
	}
	refuse := func(cause any) (davit.Plan, error) {
		return davit.Plan{}, davit.Errorf("CorefileNotMigratable",
			"the Corefile in ConfigMap %s/%s cannot be migrated to CoreDNS %s: %v; correct that, or check the Corefile yourself and set the value migrateCorefile to false",
			cx.TargetNamespace(), name, to, cause)
	}

	deployment := previous.Live.Find("Deployment", name)
	if deployment == nil {
		// An earlier installation has left the Corefile, and nothing tells for which release.
		if err := corefile.Check(current, to); err != nil {
			return refuse(err)
		}
		return davit.Plan{}, nil
	}
	from := runningRelease(cx, deployment)
	if from == "" {
		return refuse("the image of Deployment " + name + " does not tell which release runs")
	}
	migrated, err := corefile.Migrate(current, from, to)
	if err != nil {
		return refuse(err)
	}
	if migrated == current {
		return davit.Plan{}, nil
	}
	step := davit.JSONPatch(config.Ref(),
		// The step runs some time after this call. If the user has edited the Corefile by then, the step fails.
		davit.Object{"op": "test", "path": corefilePointer, "value": current},
		davit.Object{"op": "add", "path": corefilePointer + "-before-" + to, "value": current},
		davit.Object{"op": "replace", "path": corefilePointer, "value": migrated},
	)
	// A rollback leaves the Corefile as it is, except for one to what was adopted.
	if !cx.Adopting() && corefile.Check(migrated, from) != nil {
		step = step.Irreversible()
	}
	return davit.Plan{Before: []davit.Step{step}}, nil
}
