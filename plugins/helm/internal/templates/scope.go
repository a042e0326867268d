package templates

import (
	"fmt"
	"slices"
	"strings"

	"davit.dev/helm/internal/chart"
	"davit.dev/helm/internal/yaml"
)

// helmVersion is the version of Helm whose behaviour this engine follows.
const helmVersion = "v4.2.0"

// Values is .Values, and the top scope. Its methods are those that Helm lets templates call.
type Values map[string]any

// AsMap gives the values as a plain map.
func (v Values) AsMap() map[string]any { return v }

// YAML gives the values as YAML.
func (v Values) YAML() (string, error) { return yaml.Write(v.AsMap()) }

// Table gives the map at a path of keys joined by dots.
func (v Values) Table(path string) (Values, error) {
	if table, isTable := chart.ValueAt(v, path).(map[string]any); isTable {
		return table, nil
	}
	return nil, fmt.Errorf("%q is not a table", path)
}

// PathValue gives what is at such a path, unless that is a map.
func (v Values) PathValue(path string) (any, error) {
	value := chart.ValueAt(v, path)
	if _, isTable := value.(map[string]any); isTable || value == nil {
		return nil, fmt.Errorf("%q is not a value", path)
	}
	return value, nil
}

// Capabilities is .Capabilities. Some charts print it and search the text, so its shape is Helm's.
type Capabilities struct {
	KubeVersion KubeVersion
	APIVersions VersionSet
	HelmVersion BuildInfo
}

// KubeVersion is the cluster's version.
type KubeVersion struct {
	Version string
	// plain has no vendor's suffix, which a semver range would take for a pre-release.
	plain        string
	Major, Minor string
}

// VersionSet is what the cluster serves.
type VersionSet []string

// BuildInfo says which Helm this is.
type BuildInfo struct {
	Version           string `json:"version"`
	GitCommit         string `json:"git_commit,omitempty"`
	GitTreeState      string `json:"git_tree_state,omitempty"`
	GoVersion         string `json:"go_version,omitempty"`
	KubeClientVersion string `json:"kube_client_version"`
}

// NewCapabilities describes a cluster whose version is such as v1.34.3-gke.1.
func NewCapabilities(version string, apiVersions []string) *Capabilities {
	version = "v" + strings.TrimPrefix(version, "v")
	plain := version[:strings.IndexAny(version+"+", "-+")]
	numbers := append(strings.Split(plain[1:], "."), "0")
	return &Capabilities{KubeVersion{version, plain, numbers[0], numbers[1]}, apiVersions, BuildInfo{Version: helmVersion}}
}

func (k *KubeVersion) String() string { return k.plain }

// GitVersion is the older name of Version.
func (k *KubeVersion) GitVersion() string { return k.Version }

// Has reports whether the cluster serves an API such as apps/v1 or apps/v1/Deployment.
func (v VersionSet) Has(api string) bool { return slices.Contains(v, api) }
