package templates

import (
	"errors"

	"davit.dev/sdk/davit"
)

// lookup gives an object, or with no name a list. Finding nothing gives an empty map, but on a cluster an
// empty list is still a list.
func (r *renderer) lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	if apiVersion == "" || kind == "" {
		return nil, errors.New("it needs an API version and a kind")
	}
	// Templates get plain maps, since some of Sprig's functions take no other type.
	if name != "" {
		if object := r.Host.Get(davit.Ref{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}); object != nil {
			return object, nil
		}
		return map[string]any{}, nil
	}
	items := []any{}
	for _, object := range r.Host.List(davit.Query{APIVersion: apiVersion, Kind: kind, Namespace: namespace}) {
		items = append(items, map[string]any(object))
	}
	if len(items) == 0 && !(r.IsOnCluster && r.Capabilities.Cluster().Has(apiVersion+"/"+kind)) {
		return map[string]any{}, nil
	}
	return map[string]any{"apiVersion": apiVersion, "kind": kind + "List", "metadata": map[string]any{}, "items": items}, nil
}
