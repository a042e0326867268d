// Package chart loads a Helm chart, and works out which subcharts take part and what values each one sees.
package chart

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"

	kubeyaml "sigs.k8s.io/yaml"

	"davit.dev/helm/internal/fault"
	"davit.dev/helm/internal/yaml"
)

// Files maps paths, with / between their parts, to contents.
type Files = map[string][]byte

// Chart is a chart or a subchart.
type Chart struct {
	Metadata
	// Folder is the chart's path within the root chart, such as "charts/db-1.0.0.tgz/". It is empty for the root chart.
	Folder    string
	Templates Files
	// Files is what templates see as .Files.
	Files     Files
	Subcharts []*Chart

	valuesText, schema []byte
	defaults           table
}

const metadataFile, valuesFile, schemaFile = "Chart.yaml", "values.yaml", "values.schema.json"

// Load reads a chart that can be installed. It parses neither values nor templates.
func Load(files Files) (*Chart, error) {
	files, err := withoutIgnored(files)
	if err != nil {
		return nil, err
	}
	chart, err := load(files, "")
	if err != nil {
		return nil, err
	}
	if chart.IsLibrary() {
		return nil, fault.In(metadataFile, fault.InvalidChart,
			"a library chart cannot be installed; put it in the charts/ folder of a chart that uses it")
	}
	for _, dependency := range chart.Dependencies {
		if !slices.ContainsFunc(chart.Subcharts, func(sub *Chart) bool { return sub.Name == dependency.Name }) {
			return nil, fault.In(metadataFile, fault.InvalidChart,
				"the dependency %s is not in charts/, and is never downloaded; run `helm dependency build`", dependency.Name)
		}
	}
	return chart, nil
}

func load(files Files, folder string) (*Chart, error) {
	chart := &Chart{Folder: folder, Templates: Files{}, Files: Files{}}
	if err := chart.readMetadata(files); err != nil {
		return nil, err
	}
	nested := map[string]Files{}
	for name, content := range files {
		content = bytes.TrimPrefix(content, []byte("\uFEFF"))
		switch {
		case name == metadataFile || name == "Chart.lock":
		case (name == "requirements.yaml" || name == "requirements.lock") && chart.APIVersion != "v1":
		case name == valuesFile:
			chart.valuesText = content
		case name == schemaFile:
			chart.schema = content
		case strings.HasPrefix(name, "templates/"):
			chart.Templates[name] = content
		case strings.HasPrefix(name, "charts/") && path.Ext(name) != ".prov":
			entry, inner, _ := strings.Cut(strings.TrimPrefix(name, "charts/"), "/")
			if nested[entry] == nil {
				nested[entry] = Files{}
			}
			nested[entry][inner] = content
		default:
			chart.Files[name] = content
		}
	}
	for _, entry := range slices.Sorted(maps.Keys(nested)) {
		if strings.IndexAny(entry, "_.") == 0 {
			continue
		}
		subchart, err := loadSubchart(nested[entry], folder+"charts/"+entry)
		if err != nil {
			return nil, err
		}
		chart.Subcharts = append(chart.Subcharts, subchart)
	}
	return chart, nil
}

// loadSubchart reads one entry of charts/. If the entry is an archive, files holds it under the key "".
func loadSubchart(files Files, location string) (*Chart, error) {
	if archive, isFile := files[""]; isFile {
		var err error
		if files, err = unpack(archive); err != nil {
			return nil, fault.In(location, fault.InvalidChart,
				"it is not a chart's .tgz archive (%v); remove it, or run `helm dependency build`", err)
		}
	}
	return load(files, location+"/")
}

func (c *Chart) readMetadata(files Files) error {
	if _, found := files[metadataFile]; !found {
		return fault.In(c.Folder+metadataFile, fault.InvalidChart, "it is missing, and every chart needs one")
	}
	// Charts of apiVersion v1 list their dependencies in a file of their own.
	for _, name := range []string{metadataFile, "requirements.yaml"} {
		if err := kubeyaml.Unmarshal(files[name], &c.Metadata); err != nil {
			return fault.In(c.Folder+name, fault.InvalidChart, "%v", err)
		}
	}
	if err := c.normalize(); err != nil {
		return fault.In(c.Folder+metadataFile, fault.InvalidChart, "%v", err)
	}
	return nil
}

// readDefaults parses values.yaml, here and in every subchart. Later documents are merged over earlier ones.
func (c *Chart) readDefaults() error {
	c.defaults = table{}
	for _, document := range yaml.SplitFile(string(c.valuesText)) {
		value, err := yaml.Read(document.Text, yaml.Floats)
		if err != nil {
			line, cause := yaml.Explain(err)
			return fault.In(c.Folder+valuesFile, fault.InvalidChart, "%s", cause).At(document.Line + line - 1)
		}
		values, isTable := value.(table)
		if !isTable && value != nil {
			return fault.In(c.Folder+valuesFile, fault.InvalidChart, "it must hold a map").At(document.Line)
		}
		fill(values, c.defaults, keepNulls)
		if values != nil {
			c.defaults = values
		}
	}
	for _, subchart := range c.Subcharts {
		if err := subchart.readDefaults(); err != nil {
			return err
		}
	}
	return nil
}

// Manifest is a file's YAML.
type Manifest struct {
	// File is its path in the root chart.
	File, Text string
}

// CRDs returns the files in crds/, of the chart and of its subcharts.
func (c *Chart) CRDs() []Manifest {
	var manifests []Manifest
	for _, name := range slices.Sorted(maps.Keys(c.Files)) {
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
		if isManifest && strings.HasPrefix(name, "crds/") {
			manifests = append(manifests, Manifest{c.Folder + name, string(c.Files[name])})
		}
	}
	for _, subchart := range c.Subcharts {
		manifests = append(manifests, subchart.CRDs()...)
	}
	return manifests
}
