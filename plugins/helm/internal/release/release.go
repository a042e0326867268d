// Package release describes a chart, and renders it as a Helm release. It does not depend on WebAssembly.
package release

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/Masterminds/semver/v3"

	"davit.dev/helm/internal/chart"
	"davit.dev/helm/internal/fault"
	"davit.dev/helm/internal/objects"
	"davit.dev/helm/internal/templates"
	"davit.dev/helm/internal/yaml"
)

const engineVersion = "1.0.0"

// A chart does not say what it writes or looks up, so only the operator's policy narrows this.
const everything = `{"write": [{"kinds": ["*"]}], "read": [{"kinds": ["*"]}]}`

// DescribeEngine returns the engine's own description.
func DescribeEngine() string {
	return `{"name": "helm", "pluginVersion": "` + engineVersion + `", "summary": "Renders Helm charts", "permissions": ` + everything + `}`
}

// Describe returns a chart's description. Its version is both the plugin's and the addon's.
func Describe(files chart.Files, warn func(string)) (string, error) {
	loaded, err := chart.Load(files)
	if err != nil {
		return "", err
	}
	version, err := semver.NewVersion(loaded.Version)
	if err != nil {
		return "", err
	}
	if loaded.Deprecated {
		once(warn)(fmt.Sprintf("the chart %s %s is deprecated", loaded.Name, loaded.Version))
	}
	description, err := json.Marshal(map[string]any{
		"name":           loaded.Name,
		"pluginVersion":  version.String(),
		"summary":        loaded.Description,
		"versions":       []any{map[string]any{"version": loaded.Version}},
		"defaultVersion": loaded.Version,
		"permissions":    json.RawMessage(everything),
	})
	return string(description), err
}

// Request is the context of a render.
type Request struct {
	Name, Namespace string
	// Values is a JSON object.
	Values            string
	IsUpgrade         bool
	Revision          int
	Now               time.Time
	KubernetesVersion string
	APIVersions       []string
	Host              templates.Host
	Warn              func(string)
}

// Render returns a chart's objects as JSON: those of crds/, then those of its templates.
func Render(files chart.Files, request Request) ([]string, error) {
	host := &recorder{Host: request.Host, textToKey: map[string]string{}}
	request.Host, request.Warn = host, once(request.Warn)
	rendered, err := render(files, request)
	if err == nil && !request.IsUpgrade && host.preferLiveSecrets(rendered) {
		rendered, err = render(files, request)
	}
	if err != nil {
		return nil, err
	}
	texts := make([]string, len(rendered))
	for i, object := range rendered {
		text, err := json.Marshal(object)
		if err != nil {
			return nil, err
		}
		texts[i] = string(text)
	}
	return texts, nil
}

// once marks each message as a warning, and drops repeats.
func once(warn func(string)) func(string) {
	seen := map[string]bool{}
	return func(message string) {
		if !seen[message] {
			seen[message] = true
			warn("warning: " + message)
		}
	}
}

func render(files chart.Files, request Request) ([]objects.Object, error) {
	loaded, err := chart.Load(files)
	if err != nil {
		return nil, err
	}
	capabilities := templates.NewCapabilities(request.KubernetesVersion, request.APIVersions)
	if wanted := loaded.KubeVersion; wanted != "" && !chart.Satisfies(capabilities.KubeVersion.String(), wanted) {
		return nil, fault.In("Chart.yaml", fault.UnsupportedCluster,
			"its kubeVersion is %s, but the cluster runs %s; choose another version of the chart", wanted, request.KubernetesVersion)
	}
	var given map[string]any
	if err := json.Unmarshal([]byte(request.Values), &given); err != nil {
		return nil, &fault.Fault{Reason: fault.InvalidValues, Message: "the values must be a map"}
	}
	resolved, values, err := loaded.Resolve(given, request.Warn)
	if err != nil {
		return nil, err
	}
	outputs, err := templates.Render(resolved, values, templates.Environment{
		Release: map[string]any{
			"Name": request.Name, "Namespace": request.Namespace, "Revision": request.Revision,
			"IsInstall": !request.IsUpgrade, "IsUpgrade": request.IsUpgrade,
			// Charts put this in pods' labels, so any other value would restart the pods of an adopted Helm release.
			"Service": "Helm",
		},
		Capabilities: capabilities, Now: request.Now, Host: request.Host, Warn: request.Warn,
	})
	if err != nil {
		return nil, err
	}

	var sources []objects.Source
	for _, crds := range resolved.CRDs() {
		sameLine := func(line int) int { return line }
		sources = append(sources, objects.Source{File: crds.File, Documents: yaml.SplitFile(crds.Text), FileLine: sameLine})
	}
	for _, output := range outputs {
		documents := yaml.SplitOutput(output.Text())
		sources = append(sources, objects.Source{File: output.File(), Documents: documents, FileLine: output.SourceLine, IsTemplate: true})
	}
	var rendered []objects.Object
	for _, source := range sources {
		found, err := objects.Read(source, request.Warn)
		if err != nil {
			return nil, err
		}
		rendered = append(rendered, found...)
	}
	return rendered, nil
}
