// A Davit plugin. `go doc -all davit.dev/sdk/davit` shows all that a plugin can do.
package main

import (
	"davit.dev/sdk/davit"
)

// Values are the Addon's spec.values. Their schema comes from this struct and its tags.
type Values struct {
	Replicas int `json:"replicas" doc:"How many pods serve." minimum:"1" maximum:"100"`
}

var defaults = Values{Replicas: 1}

func init() { davit.Export(defaults) }

// main never runs. The host calls the methods below.
func main() {}

// Describe gives the plugin's name, versions, permissions and examples.
func (Values) Describe() davit.Description {
	return davit.Description{
		Name:          "{{name}}",
		PluginVersion: "0.1.0",
		Summary:       "A web server",
		Versions:      []string{"1.28.0", "1.29.0"},
		Writes: []davit.Rule{
			davit.Kinds("Deployment.apps", "Service").In(davit.TargetNamespace),
		},
		Examples: []davit.Example{
			{Name: "defaults"},
			{Name: "scaled", Values: davit.Object{"replicas": 3}},
		},
	}
}

// Render gives every object of the addon.
func (v Values) Render(cx davit.Context) ([]davit.Object, error) {
	name := cx.InstanceName()
	labels := map[string]string{"app.kubernetes.io/instance": name}
	deployment := davit.Object{
		"apiVersion": "apps/v1",
		"kind":       "Deployment",
		"metadata":   davit.Object{"name": name},
		"spec": davit.Object{
			"replicas": v.Replicas,
			"selector": davit.Object{"matchLabels": labels},
			"template": davit.Object{
				"metadata": davit.Object{"labels": labels},
				"spec": davit.Object{
					"containers": []davit.Object{{
						"name":  "web",
						"image": "docker.io/library/nginx:" + cx.Version(),
					}},
				},
			},
		},
	}
	service := davit.Object{
		"apiVersion": "v1",
		"kind":       "Service",
		"metadata":   davit.Object{"name": name},
		"spec":       davit.Object{"selector": labels, "ports": []davit.Object{{"name": "http", "port": 80}}},
	}
	return []davit.Object{deployment, service}, nil
}
