// Snapshot runs the start-up code of a Go module for WASI, and writes a module that begins where that ended.
//
// Each call gets a fresh instance, and Go's runtime and packages take as long to start as a chart takes to render.
//
// Usage: snapshot INPUT OUTPUT
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
)

const startUp = "_initialize"

// clockOrigin is the first reading of the sandbox's monotonic clock, which start-up code must also see, or time would
// seem to go back.
const clockOrigin = 1_000_000_000

// state is everything that start-up code can change in a Go module.
type state struct {
	memory  []byte
	globals []api.Global
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: snapshot INPUT OUTPUT")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal("snapshot: ", err)
	}
}

func run(input, output string) error {
	module, err := os.ReadFile(input)
	if err != nil {
		return err
	}
	started, err := start(module)
	if err != nil {
		return err
	}
	return os.WriteFile(output, beginningAt(started, module), 0o644)
}

// start gives the same state on every run: wazero's clock and randomness are fixed unless asked otherwise.
func start(module []byte) (state, error) {
	ctx := context.Background()
	runtime := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigInterpreter())
	wasi_snapshot_preview1.MustInstantiate(ctx, runtime)
	compiled, err := runtime.CompileModule(ctx, module)
	if err != nil {
		return state{}, err
	}
	if err := refuseOtherImports(ctx, runtime, compiled); err != nil {
		return state{}, err
	}
	config := wazero.NewModuleConfig().WithStartFunctions(startUp).WithStderr(os.Stderr).
		WithNanotime(func() int64 { return clockOrigin }, 1)
	instance, err := runtime.InstantiateModule(ctx, compiled, config)
	if err != nil {
		return state{}, err
	}
	insides, isOpen := instance.(experimental.InternalModule)
	if !isOpen {
		return state{}, errors.New("this release of wazero does not show a module's globals")
	}
	var started state
	started.memory, _ = instance.Memory().Read(0, instance.Memory().Size())
	for index := range insides.NumGlobal() {
		started.globals = append(started.globals, insides.Global(index))
	}
	return started, nil
}

// refuseOtherImports links each import other than WASI to a function that traps, so that no data from the host can get
// into the snapshot.
func refuseOtherImports(ctx context.Context, runtime wazero.Runtime, compiled wazero.CompiledModule) error {
	builders := map[string]wazero.HostModuleBuilder{}
	for _, imported := range compiled.ImportedFunctions() {
		module, name, _ := imported.Import()
		if module == wasi_snapshot_preview1.ModuleName {
			continue
		}
		if builders[module] == nil {
			builders[module] = runtime.NewHostModuleBuilder(module)
		}
		trap := api.GoFunc(func(context.Context, []uint64) { panic(fmt.Errorf("start-up code called %s", name)) })
		builders[module].NewFunctionBuilder().WithGoFunction(trap, imported.ParamTypes(), imported.ResultTypes()).Export(name)
	}
	for _, builder := range builders {
		if _, err := builder.Instantiate(ctx); err != nil {
			return err
		}
	}
	return nil
}
