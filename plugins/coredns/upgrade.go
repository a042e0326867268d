package main

import (
	"cmp"
	"errors"
	"maps"

	"davit.dev/coredns/internal/corefile"
	"davit.dev/sdk/davit"
)

// Upgrade migrates the live Corefile to the release that is about to run. It refuses a change that would break DNS.
func (v Values) Upgrade(cx davit.Context, previous davit.Previous) (davit.Plan, error) {
	config, deployment := previous.Live.Find("ConfigMap", name), previous.Live.Find("Deployment", name)
	for _, live := range []davit.Object{config, deployment} {
		if namespace := live.Ref().Namespace; live != nil && namespace != cx.TargetNamespace() {
			return davit.Plan{}, davit.Errorf("NamespaceChanged",
				"CoreDNS cannot take its Corefile and its address to another namespace; set targetNamespace back to %s", namespace)
		}
	}
	if cx.Adopting() && deployment != nil {
		if err := v.checkAdoptable(deployment); err != nil {
			return davit.Plan{}, err
		}
	}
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
	from := runningRelease(cx, deployment)
	if from == to && !cx.Adopting() {
		return davit.Plan{}, nil
	}
	refuse := func(reason, problem string, cause error) (davit.Plan, error) {
		return davit.Plan{}, davit.Errorf(reason,
			"the Corefile in ConfigMap %s/%s %s: %v; correct that, or check the Corefile yourself and set the value migrateCorefile to false",
			cx.TargetNamespace(), name, problem, cause)
	}

	migrated := current
	switch {
	case deployment == nil:
		// An earlier installation has left the Corefile, and nothing tells for which release.
		err = corefile.Check(current, to)
	case from == "":
		err = errors.New("the image of Deployment " + name + " does not tell which release runs")
	default:
		migrated, err = corefile.Migrate(current, from, to)
	}
	if err != nil {
		return refuse("CorefileNotMigratable", "cannot be migrated to CoreDNS "+to, err)
	}
	if err := corefile.CheckPorts(migrated); err != nil {
		return refuse("CorefilePortMissing", "does not fit the Service and the pods' probes", err)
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
	// A rollback leaves the migrated Corefile in place, so the old release must be able to read it. An adoption differs:
	// revision 0 holds the ConfigMap as it was found, and a rollback to it overwrites the Corefile.
	if !cx.Adopting() && corefile.Check(migrated, from) != nil {
		step = step.Irreversible()
	}
	return davit.Plan{Before: []davit.Step{step}}, nil
}

// checkAdoptable refuses a Deployment whose adoption would leave the Service with fewer pods.
func (v Values) checkAdoptable(deployment davit.Object) error {
	var live struct {
		Spec struct {
			Replicas int
			Selector struct {
				MatchLabels      map[string]string
				MatchExpressions []any
			}
		}
	}
	if err := deployment.Decode(&live); err != nil {
		return err
	}
	namespace, selector := deployment.Ref().Namespace, live.Spec.Selector
	// The Service is applied first, and would select no pod by the time the API server refuses the new selector.
	if !maps.Equal(selector.MatchLabels, map[string]string{"k8s-app": serviceName}) || len(selector.MatchExpressions) > 0 {
		return davit.Errorf("SelectorMismatch",
			"the selector of Deployment %s/%s cannot be changed; replace the Deployment with one that selects only k8s-app=%s", namespace, name, serviceName)
	}
	if live.Spec.Replicas > v.Replicas {
		return davit.InvalidValue("replicas", "Deployment %s/%s has %d replicas; give at least as many until it is adopted", namespace, name, live.Spec.Replicas)
	}
	return nil
}
