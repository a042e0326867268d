package chart

import (
	"fmt"
	"slices"
	"strings"
)

// copy returns a tree of charts that can be renamed and pruned. Files and defaults are shared.
func (c *Chart) copy() *Chart {
	copied := *c
	copied.Dependencies, copied.Subcharts = slices.Clone(c.Dependencies), nil
	for _, subchart := range c.Subcharts {
		copied.Subcharts = append(copied.Subcharts, subchart.copy())
	}
	return &copied
}

func (d Dependency) names(subchart *Chart) bool {
	return subchart.Name == d.Name && Satisfies(subchart.Version, d.Version)
}

// selectSubcharts makes one subchart of each dependency, and drops those that tags or conditions turn off. The given
// values are the root chart's, and prefix is the path of this chart's values within them.
func (c *Chart) selectSubcharts(given table, prefix string) error {
	if c.Dependencies == nil {
		return nil
	}
	present := c.Subcharts
	// A subchart that is not listed as a dependency is always enabled, under its own name.
	c.Subcharts = slices.DeleteFunc(slices.Clone(present), func(subchart *Chart) bool {
		return slices.ContainsFunc(c.Dependencies, func(d Dependency) bool { return d.names(subchart) })
	})
	for _, dependency := range c.Dependencies {
		if index := slices.IndexFunc(present, dependency.names); index >= 0 {
			subchart := present[index].copy()
			subchart.Name = dependency.usedName()
			c.Subcharts = append(c.Subcharts, subchart)
		}
	}

	values, err := c.withDefaults(given, applyNulls)
	if err != nil {
		return err
	}
	c.Dependencies = slices.DeleteFunc(c.Dependencies, func(d Dependency) bool {
		if d.isEnabled(values, prefix) {
			return false
		}
		c.Subcharts = slices.DeleteFunc(c.Subcharts, func(subchart *Chart) bool { return subchart.Name == d.usedName() })
		return true
	})
	for _, subchart := range c.Subcharts {
		if err := subchart.selectSubcharts(values, prefix+subchart.Name+"."); err != nil {
			return err
		}
	}
	return nil
}

// isEnabled uses the first condition whose value is a boolean. If there is none, the dependency is enabled unless it
// has a false tag and no true one.
func (d Dependency) isEnabled(values table, prefix string) bool {
	for condition := range strings.SplitSeq(strings.TrimSpace(d.Condition), ",") {
		if enabled, isBool := ValueAt(values, prefix+condition).(bool); isBool {
			return enabled
		}
	}
	anyTagIs := func(wanted bool) bool {
		return slices.ContainsFunc(d.Tags, func(tag string) bool { return asTable(values["tags"])[tag] == wanted })
	}
	return anyTagIs(true) || !anyTagIs(false)
}

// imports gives each entry of import-values in its long form, with a child's path and a parent's.
func (d Dependency) imports() []map[string]string {
	var imports []map[string]string
	for _, entry := range d.ImportValues {
		switch entry := entry.(type) {
		case string:
			imports = append(imports, map[string]string{"child": "exports." + entry, "parent": "."})
		case table:
			imports = append(imports, map[string]string{"child": fmt.Sprint(entry["child"]), "parent": fmt.Sprint(entry["parent"])})
		}
	}
	return imports
}

// importValues adds to each chart's defaults what it imports from its subcharts' defaults. A chart's own defaults win
// over imported ones.
func (c *Chart) importValues() error {
	for _, subchart := range c.Subcharts {
		if err := subchart.importValues(); err != nil {
			return err
		}
	}
	if len(c.Dependencies) == 0 {
		return nil
	}
	defaults, err := c.withDefaults(nil, keepNulls)
	if err != nil {
		return err
	}
	imported := table{}
	for _, dependency := range c.Dependencies {
		for _, paths := range dependency.imports() {
			if found := asTable(ValueAt(defaults, dependency.usedName()+"."+paths["child"])); found != nil {
				fill(imported, nestedAt(paths["parent"], copyTable(found)), keepNulls)
			}
		}
	}
	c.defaults = copyTable(defaults)
	fill(c.defaults, imported, keepNulls)
	return nil
}

func nestedAt(path string, values table) table {
	if path == "." {
		return values
	}
	for _, key := range slices.Backward(strings.Split(path, ".")) {
		values = table{key: values}
	}
	return values
}
