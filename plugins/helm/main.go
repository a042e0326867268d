// The engine plugin that renders Helm charts. See docs/helm.md.
//
// Start-up code runs when the engine is built, and not in each call: see ./snapshot.
//
//go:debug randseednop=0
package main

import (
	secure "crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"math/rand"
	"runtime"
	"text/template"
	"time"
	_ "time/tzdata" // The sandbox has no files for dateInZone to read.

	"davit.dev/helm/internal/fault"
	"davit.dev/helm/internal/release"
	"davit.dev/sdk/davit"
)

//davit:engine helm

func init() {
	davit.Export(engine{})
	warmUp()
}

// warmUp fills the caches that the runtime, encoding/json and text/template fill on first use. The snapshot has them
// then, and no call pays for them.
func warmUp() {
	_, describeErr := davit.DescriptionOf(engine{})
	_, jsonErr := davit.ObjectOf(davit.Object{"a": []any{map[string]any{"b": "c"}, 1, int64(1), 1.5, true}})
	templateErr := template.Must(template.New("").Parse(`{{ printf "%v" (eq .a 1) }}`)).Execute(io.Discard, map[string]any{"a": 1})
	if err := errors.Join(describeErr, jsonErr, templateErr); err != nil {
		panic(err)
	}
}

// engine holds the user's values. As in Helm, every number in them is a float64.
type engine map[string]any

// ballast is the size of an allocation that is never touched, and so takes no real memory. It raises the heap size at
// which garbage is collected, so most renders collect none.
const ballast = 32 << 20

func (engine) Describe() davit.Description { return release.DescribeEngine() }

func (engine) DescribeBundle(chart *davit.Bundle) (davit.Description, error) {
	description, err := release.Describe(chart.Files(), warn)
	return description, fault.OrInvalidChart(err)
}

func (values engine) Render(cx davit.Context) ([]davit.Object, error) {
	defer runtime.KeepAlive(make([]byte, ballast))
	reseed()
	chart := cx.Bundle()
	if chart == nil {
		return nil, davit.Errorf(fault.InvalidChart, "helm is an engine, with no addon of its own; name a chart instead")
	}
	objects, err := release.Render(chart.Files(), release.Request{Host: cx, Values: values, Now: time.Now(), Warn: warn})
	return objects, fault.OrInvalidChart(err)
}

func warn(message string) { davit.Logf("%s", message) }

// reseed gives Sprig's randInt and shuffle the revision's randomness, in place of the snapshot's.
func reseed() {
	var seed [8]byte
	secure.Read(seed[:])
	//lint:ignore SA1019 Sprig draws from the global source, and nothing else sets that.
	rand.Seed(int64(binary.LittleEndian.Uint64(seed[:])))
}

func main() {}
