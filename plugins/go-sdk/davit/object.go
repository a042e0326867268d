package davit

import (
	"strconv"
	"strings"
)

// Object is a Kubernetes object, or any other JSON object. Its fields may hold whatever encoding/json can write.
// A nil Object stands for one that does not exist, and reads as empty.
//
// The methods that set an option change the object, and return it so that calls can be chained.
type Object map[string]any

// Objects is a list that can be searched.
type Objects []Object

// Find gives the first object of that kind and name, or nil.
func (objects Objects) Find(kind, name string) Object {
	for _, object := range objects {
		if object.Kind() == kind && object.Name() == name {
			return object
		}
	}
	return nil
}

// Ref names one object.
type Ref struct {
	APIVersion, Kind string
	// Namespace is empty for the target namespace. It is ignored for a cluster-scoped kind.
	Namespace string
	Name      string
}

// Kind is such as Deployment.
func (o Object) Kind() string { return o.Text("/kind") }

// Name is metadata.name.
func (o Object) Name() string { return o.Text("/metadata/name") }

// Ref says where to find the object.
func (o Object) Ref() Ref {
	return Ref{APIVersion: o.Text("/apiVersion"), Kind: o.Kind(), Namespace: o.Text("/metadata/namespace"), Name: o.Name()}
}

// Label is the value of one label; empty if there is none.
func (o Object) Label(key string) string { return o.Text("/metadata/labels/" + escape(key)) }

// Annotation is the value of one annotation; empty if there is none.
func (o Object) Annotation(key string) string { return o.Text("/metadata/annotations/" + escape(key)) }

// Labeled sets one label.
func (o Object) Labeled(key, value string) Object {
	return o.Set("/metadata/labels/"+escape(key), value)
}

// Annotated sets one annotation.
func (o Object) Annotated(key, value string) Object {
	return o.Set("/metadata/annotations/"+escape(key), value)
}

// Wave has the object applied once all lower waves are healthy. The default wave is 0.
func (o Object) Wave(wave int) Object { return o.Annotated("davit.dev/wave", strconv.Itoa(wave)) }

// Hook says when a hook runs.
type Hook string

// The moments at which a hook can run.
const (
	PreInstall   Hook = "pre-install"
	PostInstall  Hook = "post-install"
	PreUpgrade   Hook = "pre-upgrade"
	PostUpgrade  Hook = "post-upgrade"
	PreRollback  Hook = "pre-rollback"
	PostRollback Hook = "post-rollback"
	PreDelete    Hook = "pre-delete"
	PostDelete   Hook = "post-delete"
)

// Hook makes the object a hook: it runs at these moments, once per attempt, and its drift is never repaired.
func (o Object) Hook(moments ...Hook) Object {
	names := make([]string, len(moments))
	for i, moment := range moments {
		names[i] = string(moment)
	}
	return o.Annotated("davit.dev/hook", strings.Join(names, ","))
}

// DeleteAfterSuccess has this hook deleted once all hooks of its moment have succeeded.
func (o Object) DeleteAfterSuccess() Object { return o.Annotated("davit.dev/hook-cleanup", "true") }

// NeverPrune leaves the object in the cluster when it is no longer wanted.
func (o Object) NeverPrune() Object { return o.Annotated("davit.dev/prune", "false") }

// AlwaysPrune has the object deleted when it is no longer wanted, even if its kind is kept by default.
func (o Object) AlwaysPrune() Object { return o.Annotated("davit.dev/prune", "true") }

// CreateOnly has the object created if it is absent, and never updated.
func (o Object) CreateOnly() Object { return o.Annotated("davit.dev/update", "create-only") }

// RecreateIfImmutable has the object deleted and created again when an immutable field changes.
func (o Object) RecreateIfImmutable() Object { return o.Annotated("davit.dev/update", "recreate") }

// Shared lets other Addons install the object too, as they may the CRDs of a chart.
func (o Object) Shared() Object { return o.Annotated("davit.dev/shared", "true") }

// CreatedByWorkload names an object that the addon's pods create. It is never applied, only removed with the addon.
func CreatedByWorkload(target Ref) Object {
	metadata := Object{"name": target.Name}
	if target.Namespace != "" {
		metadata["namespace"] = target.Namespace
	}
	object := Object{"apiVersion": target.APIVersion, "kind": target.Kind, "metadata": metadata}
	return object.Annotated("davit.dev/created-by-workload", "true")
}
