// Package davit is the SDK for Davit plugins in Go. A plugin is a struct of the addon's values, with the methods
// Describe and Render:
//
//	type Values struct {
//		Text string `json:"text" doc:"What every login shows."`
//	}
//
//	func init() { davit.Export(Values{Text: "Ahoy"}) }
//
//	func main() {}
//
// Every method must be a pure function of its arguments. Each call runs in a fresh instance, with no network, files or
// environment. Package davittest stands in for the host under `go test`, and package manifest reads YAML.
package davit

import (
	"fmt"
	"reflect"

	"davit.dev/sdk/internal/contract"
	"davit.dev/sdk/internal/values"
)

// Plugin says what an addon is made of. It may also be a [HealthChecker], an [Upgrader] or an [Engine].
//
// The fields of the struct are the Addon's spec.values, named as encoding/json names them. The host checks values
// against the struct's schema before any call, and refuses keys that the struct lacks. These tags add to the schema:
//
//	doc:"How many pods serve."
//	required:"true"
//	enum:"aws,openstack"
//	pattern:"^[a-z]+$"
//	minimum:"1" maximum:"100"
//	minLength:"1" maxLength:"63"
//	minItems:"1" maxItems:"3"
//
// On a slice, the tags for strings and numbers apply to each item. A tag that does not fit its field's type is an error.
//
// A plugin that takes any values is a map type. No schema is derived from that, nor from a struct with a method
// UnmarshalJSON, so their checks and defaults belong in the description's ValuesSchema.
type Plugin interface {
	// Describe gives the plugin's name, versions, permissions and examples.
	Describe() Description
	// Render gives every object of the addon, including hooks.
	Render(cx Context) ([]Object, error)
}

// HealthChecker is a plugin that judges its addon's health. For any other, the host's built-in verdicts apply.
type HealthChecker interface {
	// Health gets each rendered object as it is in the cluster, and the context of the applied revision.
	Health(cx Context, objects Observations) (Report, error)
}

// Upgrader is a plugin that plans the way from one render to the next. For any other, the new render is just applied.
type Upgrader interface {
	// Upgrade is called for every changed render, and never for a rollback. An error refuses the upgrade, and nothing
	// is written.
	Upgrade(cx Context, previous Previous) (Plan, error)
}

// Engine is a plugin that renders bundles. Its own description offers no versions. A line `//davit:engine NAME` in its
// package main lets the host find it by name without compiling it.
type Engine interface {
	// DescribeBundle describes the bundle whose files Render then finds in [Context.Bundle].
	DescribeBundle(bundle *Bundle) (Description, error)
}

var exported Plugin

// Export makes a plugin the one that this program exports. Call it in an init function: main never runs.
//
// The argument's fields are the default values. A field that encoding/json leaves out or writes as null has no default.
func Export(defaults Plugin) { exported = defaults }

// Logf writes a line to the host's log, or to stderr in a native build. Keep secrets out.
func Logf(format string, arguments ...any) { contract.Log(fmt.Sprintf(format, arguments...)) }

// DescriptionOf is a plugin's description as the host receives it, with the schema of its values.
func DescriptionOf(defaults Plugin) (Description, error) {
	if err := checkOptionalMethods(zeroOf(defaults)); err != nil {
		return Description{}, err
	}
	description := defaults.Describe().withDefaultVersion()
	if description.ValuesSchema == nil {
		schema, err := values.Schema(defaults)
		if err != nil {
			return Description{}, Errorf(invalidPlugin, "its values have no schema: %v", err)
		}
		description.ValuesSchema = schema
	}
	return description, nil
}

// zeroOf points to a new value of the plugin's type. The pointer has the methods of both kinds of receiver.
func zeroOf(plugin Plugin) Plugin {
	valuesType := reflect.TypeOf(plugin)
	if valuesType.Kind() == reflect.Pointer {
		valuesType = valuesType.Elem()
	}
	return reflect.New(valuesType).Interface().(Plugin)
}

// checkOptionalMethods refuses a method with the wrong signature, which would compile and never be called.
//
// Each name is a constant in its call. Otherwise the linker would keep every exported method of the program.
func checkOptionalMethods(plugin Plugin) error {
	methods := reflect.TypeOf(plugin)
	if _, found := methods.MethodByName("Health"); found && !is[HealthChecker](plugin) {
		return Errorf(invalidPlugin, "its method Health must be func(davit.Context, davit.Observations) (davit.Report, error)")
	}
	if _, found := methods.MethodByName("Upgrade"); found && !is[Upgrader](plugin) {
		return Errorf(invalidPlugin, "its method Upgrade must be func(davit.Context, davit.Previous) (davit.Plan, error)")
	}
	if _, found := methods.MethodByName("DescribeBundle"); found && !is[Engine](plugin) {
		return Errorf(invalidPlugin, "its method DescribeBundle must be func(*davit.Bundle) (davit.Description, error)")
	}
	return nil
}

func is[Interface any](plugin Plugin) bool {
	_, implements := plugin.(Interface)
	return implements
}
