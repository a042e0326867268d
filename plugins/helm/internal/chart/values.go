package chart

import (
	"maps"
	"slices"
	"strings"

	"davit.dev/sdk/davit"
)

type table = map[string]any

// nulls says what a null does when defaults are filled in.
type nulls bool

const (
	// applyNulls makes a null value remove the default for its key, and leaves out defaults that are null.
	applyNulls nulls = true
	// keepNulls leaves nulls in place, so that a later merge can apply them.
	keepNulls nulls = false
)

const globalKey = "global"

// Resolve returns the chart with only its enabled subcharts, under their aliases, and its final values.
// A subchart's values are those under its name.
func (c *Chart) Resolve(given map[string]any, warn func(string)) (*Chart, map[string]any, error) {
	if err := c.readDefaults(); err != nil {
		return nil, nil, err
	}
	resolved := c.copy()
	if err := resolved.selectSubcharts(given, ""); err != nil {
		return nil, nil, err
	}
	if err := resolved.importValues(); err != nil {
		return nil, nil, err
	}
	values, err := resolved.withDefaults(given, applyNulls)
	if err != nil {
		return nil, nil, err
	}
	return resolved, values, resolved.validate(values, nil, warn)
}

// withDefaults returns a copy of the values, completed from the chart and its subcharts.
func (c *Chart) withDefaults(given table, mode nulls) (table, error) {
	values := copyTable(given)
	return values, c.complete(values, mode, "")
}

func (c *Chart) complete(values table, mode nulls, prefix string) error {
	for key, fallback := range copyTable(c.defaults) {
		modeHere := mode
		given, isGiven := values[key]
		// Keep the user's nulls in a subchart's values, so that they also remove the subchart's own defaults.
		if isGiven && slices.ContainsFunc(c.Subcharts, func(sub *Chart) bool { return sub.Name == key }) {
			modeHere = keepNulls
		}
		if modeHere == applyNulls {
			dropNulls(fallback)
		}
		switch {
		case given == nil && mode == applyNulls && (isGiven || fallback == nil):
			delete(values, key)
		case !isGiven:
			values[key] = fallback
		default:
			fill(asTable(given), asTable(fallback), modeHere)
		}
	}
	for _, subchart := range c.Subcharts {
		if _, found := values[subchart.Name]; !found {
			values[subchart.Name] = table{}
		}
		own, isTable := values[subchart.Name].(table)
		if !isTable {
			message := "it must be a map, as it holds a subchart's values"
			return davit.InvalidValue(prefix+subchart.Name, "%s", message)
		}
		inheritGlobals(own, values)
		if err := subchart.complete(own, mode, prefix+subchart.Name+"."); err != nil {
			return err
		}
	}
	return nil
}

// fill adds to the values, at any depth, the defaults that they lack. It does nothing if values is nil.
func fill(values, defaults table, mode nulls) {
	if values == nil {
		return
	}
	for key, fallback := range defaults {
		switch given, isGiven := values[key]; {
		case !isGiven:
			values[key] = fallback
		case given == nil && fallback != nil && mode == applyNulls:
			delete(values, key)
		default:
			fill(asTable(given), asTable(fallback), mode)
		}
	}
}

// inheritGlobals puts the parent's globals over the child's, except where only one of the two is a map.
func inheritGlobals(child, parent table) {
	own, ownIsTable := globalsOf(child)
	inherited, inheritedIsTable := globalsOf(parent)
	if !ownIsTable || !inheritedIsTable {
		return
	}
	for key, value := range inherited {
		old, hasOld := own[key]
		switch inner := asTable(value); {
		case hasOld && (inner == nil) != (asTable(old) == nil):
		case inner != nil:
			// The copy is shallow, so the child's deeper defaults also appear in the parent's globals, as they do in
			// Helm.
			inner = maps.Clone(inner)
			fill(inner, asTable(old), keepNulls)
			own[key] = inner
		default:
			own[key] = value
		}
	}
	child[globalKey] = own
}

func globalsOf(values table) (globals table, isTable bool) {
	value, found := values[globalKey]
	if !found {
		return table{}, true
	}
	globals, isTable = value.(table)
	return globals, isTable
}

func dropNulls(value any) {
	values := asTable(value)
	for key, item := range values {
		if item == nil {
			delete(values, key)
		}
		dropNulls(item)
	}
}

// asTable is nil for anything but a map.
func asTable(value any) table {
	values, _ := value.(table)
	return values
}

// ValueAt follows keys joined by dots. It is nil if they lead nowhere.
func ValueAt(values map[string]any, path string) any {
	var value any = values
	for key := range strings.SplitSeq(path, ".") {
		value = asTable(value)[key]
	}
	return value
}

// CopyValues copies maps and lists at any depth.
func CopyValues(values map[string]any) map[string]any { return copyTable(values) }

func copyTable(values table) table {
	copied := make(table, len(values))
	for key, value := range values {
		copied[key] = copyValue(value)
	}
	return copied
}

func copyValue(value any) any {
	switch value := value.(type) {
	case table:
		return copyTable(value)
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = copyValue(item)
		}
		return copied
	}
	return value
}
