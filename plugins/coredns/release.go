package main

import (
	"fmt"
	"slices"
	"strings"

	"davit.dev/coredns/internal/corefile"
	"davit.dev/sdk/davit"
)

// kubeadmReleases has the CoreDNS that kubeadm installs, from each minor version of Kubernetes at which it changed.
// It is the constant CoreDNSVersion in kubeadm's source.
var kubeadmReleases = []struct {
	sinceMinor int
	release    string
}{
	{21, "1.8.0"},
	{22, "1.8.4"},
	{23, "1.8.6"},
	{25, "1.9.3"},
	{27, "1.10.1"},
	{29, "1.11.1"},
	{31, "1.11.3"},
	{33, "1.12.0"},
	{34, "1.12.1"},
	{35, "1.13.1"},
	{36, "1.14.2"},
	{37, "1.14.6"},
}

// release is the CoreDNS to run, such as 1.12.1. A cluster that is newer than the table gets its last entry.
func (v Values) release(cx davit.Context) (string, error) {
	oldest := kubeadmReleases[0]
	var minor int
	// The health check needs discovery.k8s.io/v1, which came with the table's first version.
	if _, err := fmt.Sscanf(cx.KubernetesVersion(), "v1.%d", &minor); err != nil || minor < oldest.sinceMinor {
		return "", davit.Errorf("UnsupportedCluster", "the cluster runs Kubernetes %s; this plugin needs v1.%d or later",
			cx.KubernetesVersion(), oldest.sinceMinor)
	}
	if v.CoreDNSVersion != "" {
		// The first Corefile and the image's name fit no release before the table's first.
		offered := corefile.Releases()
		offered = offered[slices.Index(offered, oldest.release):]
		if pinned := strings.TrimPrefix(v.CoreDNSVersion, "v"); slices.Contains(offered, pinned) {
			return pinned, nil
		}
		return "", davit.InvalidValue("corednsVersion", "this plugin knows no such release; choose one of %s", strings.Join(offered, ", "))
	}
	release := oldest.release
	for _, entry := range kubeadmReleases {
		if entry.sinceMinor <= minor {
			release = entry.release
		}
	}
	return release, nil
}

// runningRelease is the CoreDNS that a live Deployment runs. It is empty if nothing tells.
func runningRelease(cx davit.Context, deployment davit.Object) string {
	// The Addon's image rules may have changed the tag. Another installer's label may mean something else.
	if labeled := deployment.Label(versionLabel); labeled != "" && !cx.Adopting() {
		return labeled
	}
	containers := deployment.Items("/spec/template/spec/containers")
	for _, container := range containers {
		if container.Text("/name") == name || len(containers) == 1 {
			return corefile.ReleaseOfImage(container.Text("/image"))
		}
	}
	return ""
}
