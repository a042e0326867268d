package davit

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"davit.dev/sdk/internal/contract"
	"davit.dev/sdk/internal/values"
)

//go:wasmexport davit:addon/describe@1.1.0#describe
func exportDescribe(hasBundle bool, handle contract.BundleHandle) uint32 {
	var bundle *Bundle
	if hasBundle {
		defer handle.Drop()
		bundle = &Bundle{handle}
	}
	return respond(func() (contract.Words, error) {
		description, err := describe(bundle)
		if err != nil {
			return nil, err
		}
		text, err := toHost("the description", description)
		return contract.Words{}.Text(text), err
	})
}

func describe(bundle *Bundle) (Description, error) {
	if bundle == nil {
		return DescriptionOf(exported)
	}
	if engine, isEngine := zeroOf(exported).(Engine); isEngine {
		return engine.DescribeBundle(bundle)
	}
	return Description{}, Errorf("NotAnEngine", "this plugin renders no bundles; name another engine in plugin.yaml")
}

//go:wasmexport davit:addon/render@1.1.0#render
func exportRender(context contract.ContextHandle) uint32 {
	return respondWith(context, func(plugin Plugin) (contract.Words, error) {
		objects, err := plugin.Render(Context{context})
		if err != nil {
			return nil, err
		}
		texts := make([]string, len(objects))
		for i, object := range objects {
			if texts[i], err = toHost(object.Kind()+" "+object.Name(), object); err != nil {
				return nil, err
			}
		}
		return contract.List(texts, contract.Words.Text), nil
	})
}

//go:wasmexport davit:addon/health@1.1.0#health
func exportHealth(context contract.ContextHandle, objects, objectCount uint32) uint32 {
	return respondWith(context, func(plugin Plugin) (_ contract.Words, err error) {
		var report Report
		if checker, isChecker := plugin.(HealthChecker); isChecker {
			report, err = checker.Health(Context{context}, readObservations(contract.ReaderOf(objects, objectCount)))
		}
		if err != nil {
			return nil, err
		}
		return report.words(), nil
	})
}

//go:wasmexport davit:addon/upgrade@1.1.0#upgrade
func exportUpgrade(context contract.ContextHandle, oldVersion, oldValues string, live, liveCount uint32, steps contract.PlanHandle) uint32 {
	defer steps.Drop()
	return respondWith(context, func(plugin Plugin) (contract.Words, error) {
		upgrader, isUpgrader := plugin.(Upgrader)
		if !isUpgrader {
			return nil, nil
		}
		previous := Previous{oldVersion, fromHost(oldValues), allFromHost(contract.ReaderOf(live, liveCount).Texts())}
		plan, err := upgrader.Upgrade(Context{context}, previous)
		if err != nil {
			return nil, err
		}
		return nil, plan.addTo(steps)
	})
}

// Linters do not count an export as a use.
var _, _, _, _ = exportDescribe, exportRender, exportHealth, exportUpgrade

// respondWith is like respond, for an export that has a context. It gives the plugin the Addon's values.
func respondWith(context contract.ContextHandle, export func(Plugin) (contract.Words, error)) uint32 {
	defer context.Drop()
	return respond(func() (contract.Words, error) {
		plugin := zeroOf(exported)
		if problem := values.Decode(context.Values(), plugin); problem != nil {
			return nil, InvalidValue(problem.Path, "%s", problem.Message)
		}
		return export(plugin)
	})
}

// respond runs an export, and returns the address of its result<T, error>.
func respond(export func() (contract.Words, error)) uint32 {
	const ok, failed = 0, 1
	defer exitOnPanic()
	if exported == nil {
		export = func() (contract.Words, error) {
			return nil, Errorf(invalidPlugin, "it exports no plugin; call davit.Export in an init function, since main never runs")
		}
	}
	result, err := export()
	if err != nil {
		return slices.Concat(contract.Words{failed}, AsError(err).words()).Address()
	}
	return slices.Concat(contract.Words{ok}, result).Address()
}

// exitOnPanic ends the call with a panic's message and place. The Addon's status shows only the end of what a plugin
// printed, and Go's own report ends in a long stack trace.
func exitOnPanic() {
	if cause := recover(); cause != nil {
		Logf("panic: %v%s", cause, placeOfPanic())
		os.Exit(2)
	}
}

// placeOfPanic names the innermost caller that is in neither the runtime nor this package.
func placeOfPanic() string {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		isLibrary := func(prefix string) bool { return strings.HasPrefix(frame.Function, prefix) }
		if !slices.ContainsFunc([]string{"runtime.", "internal/", "davit.dev/sdk/davit."}, isLibrary) {
			return fmt.Sprintf(", at %s:%d", frame.File, frame.Line)
		}
	}
	return ""
}
