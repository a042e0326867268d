package templates

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"davit.dev/sdk/davit"
)

// helmVersion is the version of Helm whose behaviour this engine follows.
const helmVersion = "v4.2.0"

// Capabilities is .Capabilities.
//
// The host renders a chart again when something that it has read changes. So where Helm has fields, this has methods,
// which ask the host only when a template uses them. Some charts print the whole and search the text, so each way to
// print it gives Helm's shape.
type Capabilities struct {
	// Cluster is exported, and is a function, so that deepCopy keeps it.
	Cluster     func() *cluster `toml:"-"`
	HelmVersion BuildInfo
}

type cluster struct {
	has     func(api string) bool
	apis    func() VersionSet
	version func() *KubeVersion
}

// printedCapabilities has the fields of Helm's type.
type printedCapabilities struct {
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

// NewCapabilities describes the host's cluster, as if it also served `more`.
func NewCapabilities(host davit.Context, more []string) *Capabilities {
	c := &cluster{
		has: func(api string) bool { return slices.Contains(more, api) || host.Serves(api) },
		apis: sync.OnceValue(func() VersionSet {
			return slices.Compact(slices.Sorted(slices.Values(slices.Concat(host.APIVersions(), more))))
		}),
		version: sync.OnceValue(func() *KubeVersion { return ParseKubeVersion(host.KubernetesVersion()) }),
	}
	return &Capabilities{func() *cluster { return c }, BuildInfo{Version: helmVersion}}
}

// KubeVersion gives the cluster's version.
func (c *Capabilities) KubeVersion() *KubeVersion { return c.Cluster().version() }

// APIVersions gives all that the cluster serves. A call of .APIVersions.Has does not come here: see askByName.
func (c *Capabilities) APIVersions() VersionSet { return c.Cluster().apis() }

func (c *Capabilities) printed() *printedCapabilities {
	return &printedCapabilities{*c.KubeVersion(), c.APIVersions(), c.HelmVersion}
}

// Format is for printf and toString.
func (c *Capabilities) Format(to fmt.State, verb rune) {
	fmt.Fprintf(to, fmt.FormatString(to, verb), c.printed())
}

// String makes text/template print the pointer, and so call Format.
func (c *Capabilities) String() string { return fmt.Sprint(c.printed()) }

// MarshalJSON is for toJson and toYaml.
func (c *Capabilities) MarshalJSON() ([]byte, error) { return json.Marshal(c.printed()) }

// MarshalYAML is for toYamlPretty.
func (c *Capabilities) MarshalYAML() (any, error) { return c.printed(), nil }

// Has is the answer to .APIVersions.Has.
func (c *cluster) Has(api string) bool { return c.has(api) }

// ParseKubeVersion reads a version such as v1.34.3-gke.1.
func ParseKubeVersion(version string) *KubeVersion {
	version = "v" + strings.TrimPrefix(version, "v")
	plain := version[:strings.IndexAny(version+"+", "-+")]
	numbers := append(strings.Split(plain[1:], "."), "0")
	return &KubeVersion{version, plain, numbers[0], numbers[1]}
}

func (k *KubeVersion) String() string { return k.plain }

// GitVersion is the older name of Version.
func (k *KubeVersion) GitVersion() string { return k.Version }

// Has reports whether the cluster serves an API such as apps/v1 or apps/v1/Deployment.
func (v VersionSet) Has(api string) bool { return slices.Contains(v, api) }
