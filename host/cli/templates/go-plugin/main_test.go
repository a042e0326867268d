package main

import (
	"testing"

	"davit.dev/sdk/davit"
	"davit.dev/sdk/davittest"
)

func TestTheReplicasReachTheDeployment(t *testing.T) {
	plugin, err := davittest.WithValues(defaults, davit.Object{"replicas": 3})
	if err != nil {
		t.Fatal(err)
	}
	objects, err := plugin.Render(davittest.New(plugin).Context())
	if err != nil {
		t.Fatal(err)
	}
	if replicas := davit.Objects(objects).Find("Deployment", "{{name}}").Int("/spec/replicas"); replicas != 3 {
		t.Errorf("the Deployment has %d replicas", replicas)
	}
}
