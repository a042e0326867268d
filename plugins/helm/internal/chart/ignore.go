package chart

import (
	"path"
	"slices"
	"strings"

	"davit.dev/helm/internal/fault"
)

const ignoreFile = ".helmignore"

// rule is a line of .helmignore.
type rule struct {
	pattern string
	// A pattern without a slash is matched against the last part of a path.
	matchesWholePath bool
	onlyFolders      bool
	// In Helm, `!` ignores everything that does not match.
	negated bool
}

func (r rule) ignores(name string, isFolder bool) bool {
	if !r.matchesWholePath {
		name = path.Base(name)
	}
	matches, _ := path.Match(r.pattern, name)
	return (matches && (isFolder || !r.onlyFolders)) != r.negated
}

func readRules(text string) ([]rule, error) {
	rules := []rule{{pattern: "templates/.?*", matchesWholePath: true}}
	for index, line := range strings.Split(strings.TrimPrefix(text, "\uFEFF"), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if _, err := path.Match(line, ""); err != nil || strings.Contains(line, "**") {
			return nil, fault.In(ignoreFile, fault.InvalidChart, "Helm does not allow the pattern %s", line).At(index + 1)
		}
		line, negated := strings.CutPrefix(line, "!")
		line, onlyFolders := strings.CutSuffix(line, "/")
		rules = append(rules, rule{strings.TrimPrefix(line, "/"), strings.Contains(line, "/"), onlyFolders, negated})
	}
	return rules, nil
}

func withoutIgnored(files Files) (Files, error) {
	rules, err := readRules(string(files[ignoreFile]))
	if err != nil {
		return nil, err
	}
	// In a packaged chart, the rules must not apply to charts/: `helm package` applied them while the subcharts were
	// still archives, and unpacked those afterwards.
	sparesSubcharts := isPackaged(string(files[metadataFile]))
	remaining := Files{}
	for name, content := range files {
		if (sparesSubcharts && strings.HasPrefix(name, "charts/")) || !isIgnored(rules, name) {
			remaining[name] = content
		}
	}
	return remaining, nil
}

func isIgnored(rules []rule, file string) bool {
	for name := file; name != "." && name != "/"; name = path.Dir(name) {
		if slices.ContainsFunc(rules, func(r rule) bool { return r.ignores(name, name != file) }) {
			return true
		}
	}
	return false
}

// isPackaged reports whether a Chart.yaml is as `helm package` rewrites it: sorted, with no comments. The host gives
// the same files for a folder and for an archive, so there is no other way to tell them apart.
func isPackaged(metadata string) bool {
	var keys []string
	for line := range strings.Lines(metadata) {
		if strings.IndexAny(line, " -\n") != 0 {
			keys = append(keys, line)
		}
	}
	return slices.IsSorted(keys) && !strings.HasPrefix(metadata, "#")
}
