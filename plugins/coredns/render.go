package main

import (
	_ "embed"
	"net/netip"
	"strings"

	"davit.dev/sdk/davit"
	"davit.dev/sdk/manifest"
)

const (
	// name is that of the Deployment, its container and the ConfigMap.
	name            = "coredns"
	serviceName     = "kube-dns"
	image           = "registry.k8s.io/coredns/coredns"
	versionLabel    = "app.kubernetes.io/version"
	corefilePointer = "/data/Corefile"
)

// apiService has the first address of the cluster's Service range.
var apiService = davit.Ref{APIVersion: "v1", Kind: "Service", Namespace: "default", Name: "kubernetes"}

//go:embed manifests.yaml
var manifests []byte

// Render gives the objects of manifests.yaml, completed for this cluster.
func (v Values) Render(cx davit.Context) ([]davit.Object, error) {
	release, err := v.release(cx)
	if err != nil {
		return nil, err
	}
	address, err := v.clusterIP(cx)
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Parse("manifests.yaml", manifests)
	if err != nil {
		return nil, err
	}
	objects.Find("ClusterRoleBinding", "system:coredns").Set("/subjects/0/namespace", cx.TargetNamespace())
	objects.Find("Deployment", name).
		Labeled(versionLabel, release).
		Set("/spec/replicas", v.Replicas).
		Set("/spec/template/spec/containers/0/image", image+":v"+release)
	if address.IsValid() {
		objects.Find("Service", serviceName).Set("/spec/clusterIP", address.String())
	}
	// Once it exists, the Corefile is the user's. Only a migration changes it, and it outlives the Addon.
	config := objects.Find("ConfigMap", name).CreateOnly().NeverPrune()
	config.Set(corefilePointer, strings.Replace(config.Text(corefilePointer), "CLUSTER_DOMAIN", v.ClusterDomain, 1))
	return objects, nil
}

// clusterIP is the Service's address. It is the zero value where there is no cluster to ask, as in an offline render.
func (v Values) clusterIP(cx davit.Context) (netip.Addr, error) {
	existing := addressOf(cx.Get(davit.Ref{APIVersion: "v1", Kind: "Service", Name: serviceName}))
	if v.ClusterIP != "" {
		given, err := netip.ParseAddr(v.ClusterIP)
		if err != nil {
			return given, davit.InvalidValue("clusterIP", "it is not an IP address; give one such as 10.96.0.10")
		}
		if existing.IsValid() && existing != given {
			return given, davit.InvalidValue("clusterIP", "the Service %s has the address %s, which cannot be changed; remove this value", serviceName, existing)
		}
		return given, nil
	}
	if existing.IsValid() {
		return existing, nil
	}
	// Installers tell kubelets to use the tenth address of the range.
	address := addressOf(cx.Get(apiService))
	for range 9 {
		address = address.Next()
	}
	return address, nil
}

// addressOf is the zero value for a Service that is absent or headless.
func addressOf(service davit.Object) netip.Addr {
	address, _ := netip.ParseAddr(service.Text("/spec/clusterIP"))
	return address
}
