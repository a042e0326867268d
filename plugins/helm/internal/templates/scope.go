package templates

import (
	"fmt"

	"davit.dev/helm/internal/chart"
	"davit.dev/helm/internal/yaml"
)

// Values is .Values, and the top scope. Its methods are those that Helm lets templates call.
type Values map[string]any

// AsMap gives the values as a plain map.
func (v Values) AsMap() map[string]any { return v }

// YAML gives the values as YAML.
func (v Values) YAML() (string, error) { return yaml.Write(v.AsMap()) }

// Table gives the map at a path of keys joined by dots.
func (v Values) Table(path string) (Values, error) {
	if table, isTable := chart.ValueAt(v, path).(map[string]any); isTable {
		return table, nil
	}
	return nil, fmt.Errorf("%q is not a table", path)
}

// PathValue gives what is at such a path, unless that is a map.
func (v Values) PathValue(path string) (any, error) {
	value := chart.ValueAt(v, path)
	if _, isTable := value.(map[string]any); isTable || value == nil {
		return nil, fmt.Errorf("%q is not a value", path)
	}
	return value, nil
}
