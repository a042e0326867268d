package templates

import (
	"strings"
	"testing"

	"davit.dev/helm/internal/chart"
	"davit.dev/sdk/davittest"
)

func TestTheListOfAPIsIsReadOnlyByATemplateThatUsesMoreThanHas(t *testing.T) {
	for _, c := range []struct {
		template, expected string
		readsList          bool
	}{
		{`{{ .Capabilities.APIVersions.Has "a/v1" }} {{ "b/v1" | $.Capabilities.APIVersions.Has }}`, "true false", false},
		{`{{ with .Capabilities }}{{ if and true (.APIVersions.Has "own/v1") }}yes{{ end }}{{ end }}`, "yes", false},
		{`{{ (deepCopy .).Capabilities.APIVersions.Has "a/v1" }} {{ (.Capabilities).APIVersions.Has "" }}`, "true false", false},
		{`{{ define "a" }}{{ .x.Capabilities.APIVersions.Has "a/v1" }}{{ end }}{{ include "a" (dict "x" $) }}`, "true", false},
		{`{{ tpl "{{ .Capabilities.APIVersions.Has \"a/v1\" }}" . }} {{ .Capabilities.KubeVersion }}`, "true v1.34.0", false},
		{`{{ (dict).APIVersions.Has "a/v1" }}`, "nil pointer evaluating interface {}.APIVersions", false},
		{`{{ define "a" }}{{ if not (.Capabilities.APIVersions.Has "a/v1") }}no{{ end }}{{ end }}{{ template "a" }}`, "no", false},
		{`{{ range .Capabilities.APIVersions }}{{ . }} {{ end }}`, "a/v1 own/v1 ", true},
		{`{{ has "a/v1" .Capabilities.APIVersions }}`, "true", true},
		{`{{ (dict "APIVersions" .Capabilities.APIVersions).APIVersions.Has "a/v1" }}`, "true", true},
		{`{{ toString .Capabilities }}`, "&{{v1.34.0 v1.34.0 1 34} [a/v1 own/v1] {v4", true},
		{`{{ .Capabilities }}`, "[a/v1 own/v1]", true},
		{`{{ toJson . }}`, `"APIVersions":["a/v1","own/v1"]`, true},
		{`{{ toYaml .Capabilities }}`, "APIVersions:\n- a/v1", true},
		{`{{ toYamlPretty .Capabilities }}`, "apiversions:\n  - a/v1", true},
		{`{{ toToml .Capabilities }}`, `APIVersions = ["a/v1", "own/v1"]`, true},
	} {
		host := davittest.Host{KubernetesVersion: "v1.34.0", APIVersions: []string{"a/v1"}}
		capabilities, hasRead := NewCapabilities(host.Context(), []string{"own/v1"}), false
		list := capabilities.Cluster().apis
		capabilities.Cluster().apis = func() VersionSet {
			hasRead = true
			return list()
		}
		if output := run(c.template, capabilities); !strings.Contains(output, c.expected) || hasRead != c.readsList {
			t.Errorf("%s gives %q; it reads the list: %v", c.template, output, hasRead)
		}
	}
}

// run gives the output, or the text of the error.
func run(text string, capabilities *Capabilities) string {
	root := &chart.Chart{Templates: chart.Files{"templates/a.yaml": []byte(text)}}
	set, err := Parse(root, Environment{Capabilities: capabilities})
	if err != nil {
		return err.Error()
	}
	outputs, _, err := set.Run(map[string]any{}, Kept{})
	if err != nil {
		return err.Error()
	}
	return outputs[0].Text()
}
