package main

import (
	"slices"
	"strings"
	"testing"

	"davit.dev/coredns/internal/corefile"
	"davit.dev/sdk/davit"
	"davit.dev/sdk/davittest"
)

func render(t *testing.T, plugin Values, host *davittest.Host) davit.Objects {
	t.Helper()
	objects, err := plugin.Render(host.Context())
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func with(t *testing.T, values davit.Object) Values {
	t.Helper()
	plugin, err := davittest.WithValues(defaults, values)
	if err != nil {
		t.Fatal(err)
	}
	return plugin
}

func hostAt(kubernetesVersion string) *davittest.Host {
	host := davittest.New(defaults)
	host.KubernetesVersion = kubernetesVersion
	return host
}

func service(namespace, name, address string) davit.Object {
	metadata := davit.Object{"namespace": namespace, "name": name}
	return davit.Object{"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": davit.Object{"clusterIP": address}}
}

const imagePointer = "/spec/template/spec/containers/0/image"

func TestTheReleaseFollowsTheCluster(t *testing.T) {
	for cluster, expected := range map[string]string{
		"v1.21.14": "1.8.0", "v1.24.0": "1.8.6", "v1.32.9-eks-113cf36": "1.11.3", "v1.34.1+k3s1": "1.12.1", "v1.99.0": "1.14.6",
	} {
		if found := render(t, defaults, hostAt(cluster)).Find("Deployment", name).Text(imagePointer); found != image+":v"+expected {
			t.Errorf("%s: %s", cluster, found)
		}
	}
}

func TestTheFirstCorefileFitsEveryReleaseOfTheTable(t *testing.T) {
	first := render(t, defaults, hostAt("v1.34.0")).Find("ConfigMap", name).Text(corefilePointer)
	for _, entry := range kubeadmReleases {
		if migrated, err := corefile.Migrate(first, "1.7.1", entry.release); err != nil || migrated != first {
			t.Errorf("%s: %v", entry.release, err)
		}
	}
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	for _, example := range []struct {
		cluster  string
		values   davit.Object
		expected string
	}{
		{"v1.20.15", nil, "needs v1.21 or later"},
		{"", nil, "needs v1.21 or later"},
		{"v1.34.0", davit.Object{"corednsVersion": "1.7.0"}, "values.corednsVersion: this plugin knows no such release; choose one of 1.8.0, "},
		{"v1.34.0", davit.Object{"clusterIP": "ten"}, "values.clusterIP: it is not an IP address"},
		{"v1.34.0", davit.Object{"clusterIP": "10.0.0.11"}, "has the address 10.0.0.10, which cannot be changed"},
	} {
		host := hostAt(example.cluster)
		host.Objects = []davit.Object{service("kube-system", serviceName, "10.0.0.10")}
		if _, err := with(t, example.values).Render(host.Context()); err == nil || !strings.Contains(err.Error(), example.expected) {
			t.Errorf("want %s, got %v", example.expected, err)
		}
	}
}

func TestTheServiceKeepsItsAddressOrTakesTheTenth(t *testing.T) {
	api := service("default", "kubernetes", "10.96.0.1")
	for expected, objects := range map[string][]davit.Object{
		"10.96.0.10": {api},
		"fd00::a":    {service("default", "kubernetes", "fd00::1")},
		"10.96.0.3":  {api, service("kube-system", serviceName, "10.96.0.3")},
		"":           nil,
	} {
		host := hostAt("v1.34.0")
		host.Objects = objects
		if found := render(t, defaults, host).Find("Service", serviceName).Text("/spec/clusterIP"); found != expected {
			t.Errorf("want %q, got %q", expected, found)
		}
	}
}

const (
	outdated = ".:53 {\n  health\n  ready\n  kubernetes cluster.local {\n    endpoint https://first https://second\n  }\n  forward . 10.0.0.53\n}\n"
	unknown  = ".:53 {\n  health\n  ready\n  k8s_gateway example.org\n}\n"
)

// installed is what runs on Kubernetes 1.33, with this Corefile.
func installed(t *testing.T, text string) davit.Previous {
	t.Helper()
	live := render(t, defaults, hostAt("v1.33.0"))
	live.Find("ConfigMap", name).Set(corefilePointer, text).Set("/metadata/namespace", "kube-system")
	live.Find("Deployment", name).Set("/metadata/namespace", "kube-system")
	return davit.Previous{Version: "auto", Values: davit.Object{"clusterDomain": "cluster.local"}, Live: live}
}

func withoutKind(previous davit.Previous, kind string) davit.Previous {
	previous.Live = slices.DeleteFunc(previous.Live, func(object davit.Object) bool { return object.Kind() == kind })
	return previous
}

func adopting() davit.Context {
	host := hostAt("v1.33.0")
	host.Adopting = true
	return host.Context()
}

func TestACorefileThatNeedsNoChangeIsNotWritten(t *testing.T) {
	previous := installed(t, "# Our own zone\ncorp.example {\n  health\n  ready\n  forward . 10.0.0.53\n}\n")
	if plan, err := defaults.Upgrade(hostAt("v1.34.0").Context(), previous); err != nil || plan.Before != nil {
		t.Error(plan, err)
	}
}

func TestACorefileMustFitThePortsBeforeItIsAdoptedOrAnotherReleaseRuns(t *testing.T) {
	const text = ".:1053 {\n  health\n  ready\n}\n"
	for name, example := range map[string]struct {
		cx        davit.Context
		previous  davit.Previous
		isRefused bool
	}{
		"adoption of the same release": {adopting(), installed(t, text), true},
		"a Corefile that was left":     {adopting(), withoutKind(installed(t, text), "Deployment"), true},
		"another release":              {hostAt("v1.34.0").Context(), installed(t, text), true},
		"any other upgrade":            {hostAt("v1.33.0").Context(), installed(t, text), false},
	} {
		_, err := defaults.Upgrade(example.cx, example.previous)
		if (err != nil) != example.isRefused || err != nil && !strings.Contains(err.Error(), "a server on port 53") {
			t.Errorf("%s: %v", name, err)
		}
		if _, err := with(t, davit.Object{"migrateCorefile": false}).Upgrade(example.cx, example.previous); err != nil {
			t.Errorf("%s, unchecked: %v", name, err)
		}
	}
}

func TestAnAdoptionThatWouldLosePodsIsRefused(t *testing.T) {
	for _, example := range []struct {
		pointer  string
		value    any
		expected string
	}{
		{"/spec/selector/matchLabels/k8s-app", "coredns", "selector"},
		{"/spec/selector/matchLabels/tier", "dns", "selector"},
		{"/spec/selector/matchExpressions", []davit.Object{{"key": "tier", "operator": "Exists"}}, "selector"},
		{"/spec/replicas", 3, "values.replicas: Deployment kube-system/coredns has 3 replicas"},
	} {
		// These checks do not depend on the Corefile.
		previous := withoutKind(installed(t, ""), "ConfigMap")
		previous.Live.Find("Deployment", name).Set(example.pointer, example.value)
		if _, err := defaults.Upgrade(adopting(), previous); err == nil || !strings.Contains(err.Error(), example.expected) {
			t.Errorf("%s: %v", example.pointer, err)
		}
	}
	if _, err := with(t, davit.Object{"replicas": 1}).Upgrade(hostAt("v1.33.0").Context(), installed(t, outdated)); err != nil {
		t.Error("an installed addon cannot be scaled down:", err)
	}
}

func TestAnotherNamespaceIsRefused(t *testing.T) {
	host := hostAt("v1.33.0")
	host.TargetNamespace = "dns"
	for _, absent := range []string{"ConfigMap", "Deployment"} {
		_, err := defaults.Upgrade(host.Context(), withoutKind(installed(t, outdated), absent))
		if err == nil || !strings.Contains(err.Error(), "set targetNamespace back to kube-system") {
			t.Errorf("with no %s: %v", absent, err)
		}
	}
}

func TestThePodsTolerateEachTaintThatKubeadmHasGivenTheControlPlane(t *testing.T) {
	tolerations := render(t, defaults, hostAt("v1.21.14")).Find("Deployment", name).Items("/spec/template/spec/tolerations")
	for _, key := range []string{"node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"} {
		if !slices.ContainsFunc(tolerations, func(toleration davit.Object) bool { return toleration["key"] == key }) {
			t.Error(key)
		}
	}
}

func TestAMigrationReplacesOnlyTheCorefileThatItHasRead(t *testing.T) {
	plan, err := defaults.Upgrade(hostAt("v1.34.0").Context(), installed(t, outdated))
	if err != nil || len(plan.Before) != 1 || plan.Before[0].IsIrreversible {
		t.Fatal(plan, err)
	}
	guard, backup, change := plan.Before[0].Operations[0], plan.Before[0].Operations[1], plan.Before[0].Operations[2]
	if guard["op"] != "test" || guard["value"] != outdated || backup["path"] != "/data/Corefile-before-1.12.1" || backup["value"] != outdated {
		t.Error(guard, backup)
	}
	if migrated := change.Text("/value"); strings.Contains(migrated, "second") || !strings.Contains(migrated, "10.0.0.53") {
		t.Error(migrated)
	}
}

func TestAnUnknownCorefileIsRefusedOnlyIfTheReleaseWouldChange(t *testing.T) {
	previous := installed(t, unknown)
	if _, err := defaults.Upgrade(hostAt("v1.34.0").Context(), previous); err == nil || davit.AsError(err).Reason != "CorefileNotMigratable" {
		t.Error(err)
	}
	// The tag is not what tells the release of an installed addon.
	previous.Live.Find("Deployment", name).Set(imagePointer, "mirror/coredns:ours")
	for _, values := range []davit.Object{{"corednsVersion": "v1.12.0"}, {"migrateCorefile": false}} {
		if plan, err := with(t, values).Upgrade(hostAt("v1.34.0").Context(), previous); err != nil || plan.Before != nil {
			t.Error(values, plan, err)
		}
	}
}

func TestAnAdoptionGoesByTheImage(t *testing.T) {
	previous := davit.Previous{Live: installed(t, outdated).Live}
	deployment := previous.Live.Find("Deployment", name).Set(imagePointer, "k8s.gcr.io/coredns:1.6.2")
	if plan, err := defaults.Upgrade(adopting(), previous); err != nil || len(plan.Before) != 1 || plan.Before[0].IsIrreversible {
		t.Error(plan, err)
	}
	deployment.Set(imagePointer, "coredns:latest")
	if _, err := defaults.Upgrade(adopting(), previous); err == nil || !strings.Contains(err.Error(), "which release runs") {
		t.Error(err)
	}
}

func TestAMigrationThatTheOldReleaseCannotReadIsNotRolledBack(t *testing.T) {
	previous := installed(t, outdated)
	previous.Live.Find("Deployment", name).Labeled(versionLabel, "1.6.2")
	if plan, err := defaults.Upgrade(hostAt("v1.34.0").Context(), previous); err != nil || !plan.Before[0].IsIrreversible {
		t.Error(plan, err)
	}
}

func TestACorefileWithNoDeploymentIsOnlyChecked(t *testing.T) {
	for text, isRefused := range map[string]bool{outdated: false, unknown: true} {
		previous := withoutKind(installed(t, text), "Deployment")
		if plan, err := defaults.Upgrade(hostAt("v1.34.0").Context(), previous); (err != nil) != isRefused || plan.Before != nil {
			t.Error(text, plan, err)
		}
	}
}

func TestAnotherDomainMustBeInTheCorefileFirst(t *testing.T) {
	plugin, cx := with(t, davit.Object{"clusterDomain": "k8s.example"}), hostAt("v1.33.0").Context()
	if _, err := plugin.Upgrade(cx, installed(t, outdated)); err == nil || davit.AsError(err).ValuesPath != "clusterDomain" {
		t.Error(err)
	}
	edited := render(t, plugin, hostAt("v1.33.0")).Find("ConfigMap", name).Text(corefilePointer)
	if _, err := plugin.Upgrade(cx, installed(t, edited)); err != nil {
		t.Error(err)
	}
}

func TestOnlyAReadyEndpointOfItsOwnServiceMakesItAvailable(t *testing.T) {
	const ready = "/endpoints/0/conditions/ready"
	for example, expected := range map[*davit.Object]bool{
		new(exampleEndpoints()):                                    true,
		new(exampleEndpoints().Remove(ready)):                      true,
		new(exampleEndpoints().Set(ready, false)):                  false,
		new(exampleEndpoints().Set("/endpoints", nil)):             false,
		new(exampleEndpoints().Labeled(serviceNameLabel, "other")): false,
	} {
		host := hostAt("v1.34.0")
		host.Objects = []davit.Object{*example}
		var objects davit.Observations
		for _, object := range render(t, defaults, host) {
			objects = append(objects, davittest.Observe(object, davit.Healthy))
		}
		report, err := defaults.Health(host.Context(), objects)
		if err != nil || report.Conditions[0].Status != davit.StatusOf(expected) || (report.Overrides == nil) != expected {
			t.Errorf("%v: %v, %v", *example, report, err)
		}
	}
}
