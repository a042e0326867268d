package davit

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Description gives a plugin's name, versions, permissions and examples.
type Description struct {
	// Name is a DNS name, which Addons give as spec.plugin.
	Name string `json:"name"`
	// PluginVersion is the semver of this release of the plugin.
	PluginVersion string `json:"pluginVersion"`
	// Summary is one line for people.
	Summary string `json:"summary"`
	// Versions are those of the addon, oldest first.
	Versions []string `json:"-"`
	// DefaultVersion is installed when an Addon names none. If empty, it is the last of Versions.
	DefaultVersion string `json:"defaultVersion"`
	// DefaultNamespace is used when an Addon names no target namespace. If empty, it is the Addon's own.
	DefaultNamespace string `json:"defaultNamespace,omitempty"`
	// ValuesSchema replaces the JSON Schema that is derived from the values struct, and its defaults.
	ValuesSchema Object `json:"valuesSchema,omitzero"`
	// VersionSchemas has a JSON Schema for each version whose values do not follow ValuesSchema.
	VersionSchemas map[string]Object `json:"-"`
	// Writes allows rendering such objects, and upgrade steps on them.
	Writes []Rule `json:"-"`
	// Reads allows looking such objects up.
	Reads []Rule `json:"-"`
	// Wraps lists the plugins that [Context.RenderWrapped] may render.
	Wraps []Wrapped `json:"wraps,omitempty"`
	// VersionWraps has a list in place of Wraps for each version that wraps something else.
	VersionWraps map[string][]Wrapped `json:"-"`
	// Examples are inputs for the checks that `davit plugin test` runs on every plugin.
	Examples []Example `json:"examples,omitempty"`
	// AlwaysManaged refuses the management states Unmanaged and Removed.
	AlwaysManaged bool `json:"alwaysManaged,omitempty"`
	// UpgradeOnAdoption has Upgrade called for a first install that takes over existing objects too.
	// See [Context.Adopting].
	UpgradeOnAdoption bool `json:"upgradeOnAdoption,omitempty"`
	// SkipHealth says that Health has nothing to report, so that the host need not call it.
	SkipHealth bool `json:"skipHealth,omitempty"`
}

// TargetNamespace stands for the Addon's target namespace in a [Rule].
const TargetNamespace = "$target"

// Rule covers some kinds in some namespaces.
type Rule struct {
	// Kinds are such as Service, Deployment.apps, *.apps or *.
	Kinds []string `json:"kinds"`
	// Namespaces narrows the rule. Only nil covers cluster-scoped objects, and lookups across all namespaces.
	Namespaces []string `json:"namespaces,omitzero"`
}

// Kinds is a rule for these kinds: cluster-scoped, or in any namespace.
func Kinds(kinds ...string) Rule { return Rule{Kinds: kinds} }

// In narrows the rule to a namespace, such as [TargetNamespace]. Call it again to add another.
func (r Rule) In(namespace string) Rule {
	r.Namespaces = append(slices.Clip(r.Namespaces), namespace)
	return r
}

// Wrapped names a chart, a bundle or another plugin that this one builds on.
type Wrapped struct {
	Plugin string `json:"plugin"`
	// Version is empty for the version that the Addon asks for.
	Version string `json:"version,omitempty"`
}

// Example is an input with which the plugin should work.
type Example struct {
	Name string `json:"name"`
	// Values are the Addon's. With none, all defaults apply.
	Values Object `json:"values,omitempty"`
	// Objects exist beforehand, for lookups to find.
	Objects []Object `json:"objects,omitempty"`
}

func (d Description) withDefaultVersion() Description {
	if d.DefaultVersion == "" && len(d.Versions) > 0 {
		d.DefaultVersion = d.Versions[len(d.Versions)-1]
	}
	return d
}

// MarshalJSON writes the description as the contract has it.
func (d Description) MarshalJSON() ([]byte, error) {
	type plainFields Description
	type version struct {
		Version      string    `json:"version"`
		ValuesSchema Object    `json:"valuesSchema,omitzero"`
		Wraps        []Wrapped `json:"wraps,omitzero"`
	}
	type permissions struct {
		Write []Rule `json:"write,omitempty"`
		Read  []Rule `json:"read,omitempty"`
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(d.VersionSchemas)), slices.Sorted(maps.Keys(d.VersionWraps))) {
		if !slices.Contains(d.Versions, name) {
			return nil, fmt.Errorf("VersionSchemas or VersionWraps has %s, which is not in Versions", name)
		}
	}
	versions := make([]version, len(d.Versions))
	for i, name := range d.Versions {
		versions[i] = version{name, d.VersionSchemas[name], d.VersionWraps[name]}
	}
	return json.Marshal(struct {
		plainFields
		Versions    []version   `json:"versions"`
		Permissions permissions `json:"permissions"`
	}{plainFields(d.withDefaultVersion()), versions, permissions{d.Writes, d.Reads}})
}
