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
	"math/rand"
	"runtime"
	"time"
	_ "time/tzdata" // The sandbox has no files for dateInZone to read.

	"davit.dev/helm/internal/contract"
	"davit.dev/helm/internal/release"
)

// ballast is the size of an allocation that is never touched, and so takes no real memory. It raises the heap size at
// which garbage is collected, so most renders collect none.
const ballast = 32 << 20

//go:wasmexport davit:addon/describe@1.0.0#describe
func describe(hasBundle bool, bundle contract.Bundle) contract.Result {
	if !hasBundle {
		return contract.Text(release.DescribeEngine())
	}
	description, err := release.Describe(bundle.Files(), contract.Log)
	if err != nil {
		return contract.Failure(err)
	}
	return contract.Text(description)
}

//go:wasmexport davit:addon/render@1.0.0#render
func render(context contract.Context) contract.Result {
	defer context.Drop()
	defer runtime.KeepAlive(make([]byte, ballast))
	reseed()
	bundle, found := context.Bundle()
	if !found {
		return contract.Failure(errors.New("helm is an engine, with no addon of its own; name a chart instead"))
	}
	objects, err := release.Render(bundle.Files(), release.Request{
		Name:              context.InstanceName(),
		Namespace:         context.TargetNamespace(),
		Values:            context.Values(),
		IsUpgrade:         context.IsUpgrade(),
		Revision:          context.Revision(),
		Now:               time.Now(),
		KubernetesVersion: context.KubernetesVersion(),
		APIVersions:       context.APIVersions(),
		Host:              context,
		Warn:              contract.Log,
	})
	if err != nil {
		return contract.Failure(err)
	}
	return contract.Texts(objects)
}

// reseed gives Sprig's randInt and shuffle the revision's randomness, in place of the snapshot's.
func reseed() {
	var seed [8]byte
	secure.Read(seed[:])
	//lint:ignore SA1019 Sprig draws from the global source, and nothing else sets that.
	rand.Seed(int64(binary.LittleEndian.Uint64(seed[:])))
}

// Linters do not count an export as a use.
var _, _ = describe, render

func main() {}
