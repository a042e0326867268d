// Package release describes a chart, and renders it as a Helm release. It does not depend on WebAssembly.
package release

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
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
		"name":           pluginName(loaded.Name),
		"pluginVersion":  version.String(),
		"summary":        loaded.Description,
		"versions":       []any{map[string]any{"version": loaded.Version}},
		"defaultVersion": loaded.Version,
		"permissions":    json.RawMessage(everything),
	})
	return string(description), err
}

// pluginName makes a chart's name fit for the name of a Kubernetes object, which Helm does not ask of it.
func pluginName(chart string) string {
	return strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(chart))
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

// options is what the host says about a render for a cluster. See "Render options" in docs/contract.md.
type options struct{ SpecChanged, Adopt, SkipCRDs bool }

const optionsKey = "davit.dev/render-options"

// Render returns a chart's objects as JSON: those of crds/, then those of its templates.
func Render(files chart.Files, request Request) ([]string, error) {
	request.Warn = once(request.Warn)
	release, err := prepare(files, request)
	if err != nil {
		return nil, err
	}
	result, err := release.render(templates.NewKept(request.Host))
	if err == nil && !request.IsUpgrade && release.inherit(result) {
		result, err = release.render(result.kept)
	}
	if err != nil {
		return nil, err
	}
	result = release.redraw(result)
	result.kept.Commit()

	rendered := slices.Concat(release.crds, result.objects)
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

// release is a chart with its values, ready to be rendered any number of times.
type release struct {
	Request
	options
	files     chart.Files
	version   string
	values    map[string]any
	crds      []objects.Object
	templates *templates.Set
}

// rendering is the result of one run of the templates.
type rendering struct {
	objects []objects.Object
	// objectFiles has the template that gave each object.
	objectFiles []string
	draws       []templates.Draw
	kept        templates.Kept
}

func prepare(files chart.Files, request Request) (*release, error) {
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
	r := &release{Request: request, files: files, version: loaded.Version, values: values}
	text, _ := request.Host.Kept(optionsKey)
	isOnCluster := json.Unmarshal([]byte(text), &r.options) == nil
	if !r.SkipCRDs {
		if r.crds, err = readCRDs(resolved, request.Warn); err != nil {
			return nil, err
		}
	}
	if isOnCluster {
		// Helm creates these before it asks the cluster what it serves.
		apis := slices.Concat(capabilities.APIVersions, objects.APIsOf(r.crds))
		slices.Sort(apis)
		capabilities.APIVersions = slices.Compact(apis)
	}
	r.templates, err = templates.Parse(resolved, templates.Environment{
		Release: map[string]any{
			"Name": request.Name, "Namespace": request.Namespace, "Revision": request.Revision,
			"IsInstall": !request.IsUpgrade, "IsUpgrade": request.IsUpgrade,
			// Charts put this in pods' labels, so any other value would restart the pods of an adopted Helm release.
			"Service": "Helm",
		},
		Capabilities: capabilities, Now: request.Now, Host: request.Host, IsOnCluster: isOnCluster, Warn: request.Warn,
	})
	return r, err
}

func readCRDs(resolved *chart.Chart, warn func(string)) (crds []objects.Object, err error) {
	for _, manifest := range resolved.CRDs() {
		sameLine := func(line int) int { return line }
		found, err := objects.Read(objects.Source{File: manifest.File, Documents: yaml.SplitFile(manifest.Text), FileLine: sameLine}, warn)
		if err != nil {
			return nil, err
		}
		crds = append(crds, found...)
	}
	return crds, nil
}

func (r *release) render(kept templates.Kept) (*rendering, error) {
	outputs, draws, err := r.templates.Run(r.values, kept)
	if err != nil {
		return nil, err
	}
	result := &rendering{draws: draws, kept: kept}
	for _, output := range outputs {
		documents := yaml.SplitOutput(output.Text())
		found, err := objects.Read(objects.Source{File: output.File(), Documents: documents, FileLine: output.SourceLine, IsTemplate: true}, r.Warn)
		if err != nil {
			return nil, err
		}
		result.objects = append(result.objects, found...)
		result.objectFiles = append(result.objectFiles, slices.Repeat([]string{output.File()}, len(found))...)
	}
	return result, nil
}
