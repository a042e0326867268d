// The plugin that installs CoreDNS as a cluster's DNS. See docs/coredns.md.
package main

import "davit.dev/sdk/davit"

// Values are the Addon's spec.values.
type Values struct {
	Replicas        int    `json:"replicas" minimum:"1" maximum:"1000" doc:"How many pods serve."`
	CoreDNSVersion  string `json:"corednsVersion,omitempty" doc:"A release such as 1.12.1, in place of the one that goes with the cluster's version."`
	ClusterIP       string `json:"clusterIP,omitempty" doc:"The address that kubelets give to pods. By default the Service's own, or else the tenth of the Service range."`
	ClusterDomain   string `json:"clusterDomain" pattern:"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$" doc:"The zone of the first Corefile."`
	MigrateCorefile bool   `json:"migrateCorefile" doc:"If false, the Corefile is neither checked nor changed when the release changes."`
}

var defaults = Values{Replicas: 2, ClusterDomain: "cluster.local", MigrateCorefile: true}

func init() { davit.Export(defaults) }

func main() {}

// Describe gives the plugin's description.
func (Values) Describe() davit.Description {
	return davit.Description{
		Name:          "coredns",
		PluginVersion: "0.1.0",
		Summary:       "CoreDNS as the cluster's DNS, at the release that goes with the cluster's version",
		// An addon version is the user's choice, and this one is the cluster's.
		Versions:          []string{"auto"},
		DefaultNamespace:  "kube-system",
		UpgradeOnAdoption: true,
		Writes: []davit.Rule{
			davit.Kinds("ServiceAccount", "ConfigMap", "Deployment.apps", "Service").In(davit.TargetNamespace),
			davit.Kinds("ClusterRole.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io"),
		},
		Reads: []davit.Rule{
			davit.Kinds("Service", "EndpointSlice.discovery.k8s.io").In(davit.TargetNamespace),
			davit.Kinds("Service").In(apiService.Namespace),
		},
		Examples: []davit.Example{{Name: "defaults", Objects: []davit.Object{exampleEndpoints()}}},
	}
}

// exampleEndpoints stands in for the work of the EndpointSlice controller, which a simulated cluster lacks.
func exampleEndpoints() davit.Object {
	return davit.Object{
		"apiVersion":  "discovery.k8s.io/v1",
		"kind":        "EndpointSlice",
		"metadata":    davit.Object{"name": "kube-dns-1", "namespace": "kube-system"},
		"addressType": "IPv4",
		"endpoints":   []davit.Object{{"addresses": []string{"10.244.0.2"}, "conditions": davit.Object{"ready": true}}},
	}.Labeled(serviceNameLabel, serviceName)
}
