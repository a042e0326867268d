package chart

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/Masterminds/semver/v3"
)

// Metadata is a Chart.yaml.
type Metadata struct {
	APIVersion, Name, Version, AppVersion, KubeVersion string
	Type, Description, Home, Icon, Condition, Tags     string
	Sources, Keywords                                  []string
	Maintainers                                        []struct{ Name, Email, URL string }
	Dependencies                                       []Dependency
	Annotations                                        map[string]string
	Deprecated                                         bool
}

// Dependency says how a chart uses one of its subcharts.
type Dependency struct {
	Name, Version, Repository, Condition, Alias string
	Tags                                        []string
	ImportValues                                []any `json:"import-values"`
}

// IsLibrary reports whether the chart only defines templates for others.
func (m *Metadata) IsLibrary() bool { return m.Type == "library" }

// normalize fills in defaults, reduces each text field to one line, and validates the result.
func (m *Metadata) normalize() error {
	m.APIVersion = cmp.Or(m.APIVersion, "v1")
	for _, text := range []*string{&m.Name, &m.Description, &m.Home, &m.Icon, &m.AppVersion, &m.KubeVersion} {
		*text = oneLine(*text)
	}
	_, versionErr := semver.NewVersion(m.Version)
	switch {
	case m.APIVersion != "v1" && m.APIVersion != "v2":
		return fmt.Errorf("apiVersion %q is not supported; use v2", m.APIVersion)
	case strings.Trim(m.Name, ".") == "" || strings.Contains(m.Name, "/"):
		return errors.New("it needs a name, with no / in it")
	case versionErr != nil:
		return fmt.Errorf("version %q must be a semantic version, such as 1.2.0", m.Version)
	case m.Type != "" && m.Type != "application" && !m.IsLibrary():
		return fmt.Errorf("type %q must be application or library", m.Type)
	}
	seen := map[string]bool{}
	for _, dependency := range m.Dependencies {
		name := dependency.usedName()
		if seen[name] {
			return fmt.Errorf("two dependencies are named %q; give one an alias", name)
		}
		seen[name] = true
	}
	return nil
}

func oneLine(text string) string {
	return strings.Map(func(character rune) rune {
		switch {
		case unicode.IsSpace(character):
			return ' '
		case unicode.IsPrint(character):
			return character
		}
		return -1
	}, text)
}

func (d Dependency) usedName() string { return cmp.Or(d.Alias, d.Name) }

// Satisfies reports whether a version is in a range. It is false if either does not parse.
func Satisfies(version, constraint string) bool {
	parsed, versionErr := semver.NewVersion(version)
	allowed, rangeErr := semver.NewConstraint(constraint)
	return versionErr == nil && rangeErr == nil && allowed.Check(parsed)
}

// Fields is what templates see as .Chart.
func (m *Metadata) Fields(isRoot bool) map[string]any {
	maintainers, dependencies := []any{}, []any{}
	for _, person := range m.Maintainers {
		maintainers = append(maintainers, map[string]any{"Name": person.Name, "Email": person.Email, "URL": person.URL})
	}
	for _, d := range m.Dependencies {
		dependencies = append(dependencies, map[string]any{
			"Name": d.usedName(), "Version": d.Version, "Repository": d.Repository, "Condition": d.Condition,
			"Alias": d.Alias, "Tags": list(d.Tags), "ImportValues": list(d.imports()), "Enabled": true,
		})
	}
	return map[string]any{
		"APIVersion": m.APIVersion, "Name": m.Name, "Version": m.Version, "AppVersion": m.AppVersion,
		"KubeVersion": m.KubeVersion, "Type": m.Type, "Description": m.Description, "Home": m.Home, "Icon": m.Icon,
		"Condition": m.Condition, "Tags": m.Tags, "Sources": list(m.Sources), "Keywords": list(m.Keywords),
		"Maintainers": maintainers, "Dependencies": dependencies, "Annotations": m.Annotations,
		"Deprecated": m.Deprecated, "IsRoot": isRoot,
	}
}

func list[T any](items []T) []any {
	untyped := make([]any, len(items))
	for i, item := range items {
		untyped[i] = item
	}
	return untyped
}
