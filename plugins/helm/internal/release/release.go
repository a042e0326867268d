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
	"davit.dev/sdk/davit"
)

const engineVersion = "1.0.0"

// A chart does not say what it writes or looks up, so only the operator's policy narrows this.
func everything() []davit.Rule { return []davit.Rule{davit.Kinds("*")} }

// DescribeEngine returns the engine's own description.
func DescribeEngine() davit.Description {
	return davit.Description{Name: "helm", PluginVersion: engineVersion, Summary: "Renders Helm charts", Writes: everything(), Reads: everything()}
}

// Describe returns a chart's description. Its version is both the plugin's and the addon's.
func Describe(files chart.Files, warn func(string)) (davit.Description, error) {
	loaded, err := chart.Load(files)
	if err != nil {
		return davit.Description{}, err
	}
	version, err := semver.NewVersion(loaded.Version)
	if err != nil {
		return davit.Description{}, err
	}
	if loaded.Deprecated {
		once(warn)(fmt.Sprintf("the chart %s %s is deprecated", loaded.Name, loaded.Version))
	}
	return davit.Description{
		Name:          pluginName(loaded.Name),
		PluginVersion: version.String(),
		Summary:       loaded.Description,
		Versions:      []string{loaded.Version},
		Writes:        everything(),
		Reads:         everything(),
	}, nil
}

// pluginName makes a chart's name fit for the name of a Kubernetes object, which Helm does not ask of it.
func pluginName(chart string) string {
	return strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(chart))
}

// Request is what a render depends on, beside the chart.
type Request struct {
	Host   davit.Context
	Values map[string]any
	Now    time.Time
	Warn   func(string)
}

// options is what the host says about a render for a cluster. See "Render options" in docs/contract.md.
type options struct{ SpecChanged, Adopt, SkipCRDs bool }

const optionsKey = "davit.dev/render-options"

// Render returns a chart's objects: those of crds/, then those of its templates.
func Render(files chart.Files, request Request) ([]davit.Object, error) {
	request.Warn = once(request.Warn)
	release, err := prepare(files, request)
	if err != nil {
		return nil, err
	}
	result, err := release.render(templates.NewKept(request.Host))
	if err == nil && !request.Host.IsUpgrade() && release.inherit(result) {
		result, err = release.render(result.kept)
	}
	if err != nil {
		return nil, err
	}
	result = release.redraw(result)
	result.kept.Commit()

	var rendered []davit.Object
	for _, object := range slices.Concat(release.crds, result.objects) {
		rendered = append(rendered, object)
	}
	return rendered, nil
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
	host := request.Host
	if wanted := loaded.KubeVersion; wanted != "" && !chart.Satisfies(templates.ParseKubeVersion(host.KubernetesVersion()).String(), wanted) {
		return nil, fault.In("Chart.yaml", fault.UnsupportedCluster,
			"its kubeVersion is %s, but the cluster runs %s; choose another version of the chart", wanted, host.KubernetesVersion())
	}
	resolved, values, err := loaded.Resolve(request.Values, request.Warn)
	if err != nil {
		return nil, err
	}
	r := &release{Request: request, files: files, version: loaded.Version, values: values}
	text, _ := host.Kept(optionsKey)
	isOnCluster := json.Unmarshal([]byte(text), &r.options) == nil
	if !r.SkipCRDs {
		if r.crds, err = readCRDs(resolved, request.Warn); err != nil {
			return nil, err
		}
	}
	var ownAPIs []string
	if isOnCluster {
		// Helm creates these before it asks the cluster what it serves.
		ownAPIs = objects.APIsOf(r.crds)
	}
	r.templates, err = templates.Parse(resolved, templates.Environment{
		Release: map[string]any{
			"Name": host.InstanceName(), "Namespace": host.TargetNamespace(), "Revision": host.Revision(),
			"IsInstall": !host.IsUpgrade(), "IsUpgrade": host.IsUpgrade(),
			// Charts put this in pods' labels, so any other value would restart the pods of an adopted Helm release.
			"Service": "Helm",
		},
		Capabilities: templates.NewCapabilities(host, ownAPIs),
		Now:          request.Now, Host: host, IsOnCluster: isOnCluster, Warn: request.Warn,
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
