package main

import (
	"time"

	"davit.dev/sdk/davit"
)

const (
	component        = "DNS"
	serviceNameLabel = "kubernetes.io/service-name"
	// endpointsGracePeriod is long enough for a first install to pull the image and start a pod.
	endpointsGracePeriod = 2 * time.Minute
)

// Health calls the addon healthy only while its Service has a ready endpoint. Ready pods alone answer no queries.
func (Values) Health(cx davit.Context, objects davit.Observations) (davit.Report, error) {
	var report davit.Report
	service, _ := objects.Find("Service", serviceName)
	isServing := service.Live != nil && hasReadyEndpoint(cx)

	available := davit.Condition{Component: component, Type: davit.ConditionAvailable, Status: davit.StatusOf(isServing)}
	degraded := davit.Condition{Component: component, Type: davit.ConditionDegraded, Status: davit.StatusOf(!isServing)}
	if !isServing {
		const reason, message = "NoReadyEndpoints", "Service " + serviceName + " has no ready endpoints"
		available.Reason, available.Message = reason, message
		degraded.Reason, degraded.Message, degraded.For = reason, message, endpointsGracePeriod
	}
	report.Conditions = []davit.Condition{available, degraded}
	if service.Live != nil && !isServing {
		// Not Degraded, since endpoints always lag a little behind their pods.
		verdict := davit.Verdict{Status: davit.Progressing, Message: "it has no ready endpoints"}
		report.Overrides = []davit.Override{{Target: service.Target, Verdict: verdict}}
	}
	deployment, _ := objects.Find("Deployment", name)
	if release := deployment.Live.Label(versionLabel); release != "" && deployment.Verdict.Status == davit.Healthy {
		report.Versions = []davit.OperandVersion{{Name: name, Version: release}}
	}
	return report, nil
}

func hasReadyEndpoint(cx davit.Context) bool {
	query := davit.Query{
		APIVersion: "discovery.k8s.io/v1", Kind: "EndpointSlice", Namespace: cx.TargetNamespace(),
		Labels: map[string]string{serviceNameLabel: serviceName},
	}
	for _, slice := range cx.List(query) {
		for _, endpoint := range slice.Items("/endpoints") {
			// The API says to take an absent condition as ready.
			if endpoint.Get("/conditions/ready") != false {
				return true
			}
		}
	}
	return false
}
