// Package templates runs a chart's templates, with the scope and the functions that Helm gives them.
package templates

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"text/template"
	"time"

	"davit.dev/helm/internal/chart"
	"davit.dev/sdk/davit"
)

// Environment is what a render depends on, beyond the chart and its values.
type Environment struct {
	Release      map[string]any
	Capabilities *Capabilities
	Now          time.Time
	Host         davit.Context
	// IsOnCluster is false for a render that is to equal `helm template`.
	IsOnCluster bool
	Warn        func(string)
}

// source is one template file.
type source struct {
	// name is what templates know it by, such as app/charts/db/templates/secret.yaml.
	name string
	// file is its path in the root chart, such as charts/db-1.0.0.tgz/templates/secret.yaml.
	file     string
	text     string
	basePath string
	scope    Values
}

type renderer struct {
	Environment
	sources map[string]*source
	kept    Kept
	draws   []Draw
	// current is the file being rendered. calls is the stack of outputs being written for it, outermost first.
	current *source
	calls   []*Output
	// keyUses counts how many generated values have asked for each key.
	keyUses map[string]int
	// snippets counts the texts that tpl has parsed.
	snippets int
}

// maxIncludeDepth is well beyond what real charts need, and within the sandbox's stack.
const maxIncludeDepth = 200

// Set is a chart's parsed templates.
type Set struct {
	*renderer
	root   *chart.Chart
	parsed *template.Template
	// names are in Helm's order: the last definition of a name wins, and templates see what earlier ones did to the
	// values.
	names []string
}

// Parse reads the templates of a resolved chart.
func Parse(root *chart.Chart, environment Environment) (*Set, error) {
	r := &renderer{Environment: environment, sources: map[string]*source{}}
	r.collect(root, root.Name, nil)
	names := slices.SortedFunc(maps.Keys(r.sources), func(a, b string) int {
		return cmp.Or(strings.Count(b, "/")-strings.Count(a, "/"), strings.Compare(b, a))
	})
	parsed := r.bind(template.New("chart").Funcs(r.functions()))
	for _, name := range names {
		if _, err := parsed.New(name).Parse(r.sources[name].text); err != nil {
			return nil, r.explain(err, r.sources[name])
		}
	}
	for _, each := range parsed.Templates() {
		announceVariables(each.Root)
		askByName(each.Tree)
	}
	return &Set{r, root, parsed, names}, nil
}

// Run returns the outputs that hold objects, and what the random functions gave. It adds new values to kept.
func (s *Set) Run(values map[string]any, kept Kept) ([]*Output, []Draw, error) {
	s.kept, s.draws, s.keyUses = kept, nil, map[string]int{}
	// Templates may change the values, and there may be another run.
	s.collect(s.root, s.root.Name, chart.CopyValues(values))
	var outputs []*Output
	for _, name := range s.names {
		if isPartial(name) {
			continue
		}
		source := s.sources[name]
		s.current, source.scope["Template"] = source, Values{"Name": name, "BasePath": source.basePath}
		output, err := s.execute(s.parsed, name, source.scope)
		if err != nil {
			return nil, nil, s.explain(err, source)
		}
		// NOTES.txt is rendered and then discarded, because many charts validate their values there.
		if !strings.HasSuffix(name, "NOTES.txt") {
			output.source, output.tree = source, s.parsed.Lookup(name).Tree
			outputs = append(outputs, output)
		}
	}
	for i, draw := range s.draws {
		s.draws[i].IsInSeries = s.keyUses[draw.Name] > maxKeptSingly/2
	}
	return outputs, s.draws, nil
}

func isPartial(name string) bool { return strings.HasPrefix(path.Base(name), "_") }

// collect gathers the templates of a chart and its subcharts, and returns the chart's scope.
func (r *renderer) collect(c *chart.Chart, prefix string, values Values) map[string]any {
	subcharts := map[string]any{}
	for _, subchart := range c.Subcharts {
		own, _ := values[subchart.Name].(map[string]any)
		subcharts[subchart.Name] = r.collect(subchart, prefix+"/charts/"+subchart.Name, own)
	}
	scope := map[string]any{
		"Chart": c.Fields(c.Folder == ""), "Files": Files(c.Files), "Values": values, "Subcharts": subcharts,
		"Release": r.Release, "Capabilities": r.Capabilities,
	}
	for file, text := range c.Templates {
		if name := prefix + "/" + file; !c.IsLibrary() || isPartial(file) {
			r.sources[name] = &source{name, c.Folder + file, string(text), prefix + "/templates", scope}
		}
	}
	return scope
}

func (r *renderer) functions() template.FuncMap {
	functions := pureFunctions()
	r.keepGenerated(functions)
	functions["lookup"] = r.lookup
	functions[apisFunction] = apisOf
	functions["getHostByName"] = func(string) string {
		r.Warn(fmt.Sprintf("%s: getHostByName gives nothing, as in Helm without --enable-dns", r.current.file))
		return ""
	}
	return functions
}

// bind adds the functions that run other templates of the same set.
func (r *renderer) bind(set *template.Template) *template.Template {
	textToName := map[string]string{}
	return set.Option("missingkey=zero").Funcs(template.FuncMap{
		"include": func(name string, scope any) (string, error) {
			output, err := r.execute(set, name, scope)
			return string(output.text), err
		},
		"tpl": func(text string, scope any) (string, error) { return r.tpl(set, textToName, text, scope) },
	})
}

// tpl runs text as a template. Copying the set is slow, so only text that may define templates gets its own.
func (r *renderer) tpl(set *template.Template, textToName map[string]string, text string, scope any) (string, error) {
	if !strings.Contains(text, "{{") {
		return withoutNoValue(text), nil
	}
	name, isParsed := textToName[text]
	if !isParsed {
		r.snippets++
		name = fmt.Sprintf("tpl-%d", r.snippets)
		if mayDefine(text) {
			copied, err := set.Clone()
			if err != nil {
				return "", err
			}
			set = r.bind(copied)
		} else {
			textToName[text] = name
		}
		snippet, err := set.New(name).Parse(text)
		if err != nil {
			return "", err
		}
		askByName(snippet.Tree)
	}
	output, err := r.execute(set, name, scope)
	return output.Text(), err
}

func mayDefine(text string) bool {
	for action := range strings.SplitSeq(text, "{{") {
		if action = strings.TrimLeft(action, "- \t\r\n"); strings.HasPrefix(action, "define") || strings.HasPrefix(action, "block") {
			return true
		}
	}
	return false
}

func (r *renderer) execute(set *template.Template, name string, scope any) (*Output, error) {
	output := &Output{tracksPieces: len(r.calls) == 0, isFile: r.sources[name] != nil}
	if len(r.calls) == maxIncludeDepth {
		return output, fmt.Errorf("%q is included more than %d levels deep; end the recursion", name, maxIncludeDepth)
	}
	r.calls = append(r.calls, output)
	err := set.ExecuteTemplate(output, name, scope)
	r.calls = r.calls[:len(r.calls)-1]
	return output, err
}

// withoutNoValue removes what Go prints for a missing value.
func withoutNoValue(text string) string { return strings.ReplaceAll(text, "<no value>", "") }
