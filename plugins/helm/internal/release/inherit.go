package release

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"unicode/utf8"

	"davit.dev/helm/internal/chart"
	"davit.dev/helm/internal/objects"
	"davit.dev/helm/internal/templates"
)

// recorder records the values that this render generates, as opposed to those kept by earlier renders.
type recorder struct {
	templates.Host
	textToKey map[string]string
}

func (r *recorder) Keep(key, text string) {
	r.textToKey[text] = key
	r.Host.Keep(key, text)
}

// preferLiveSecrets finds each newly generated password that would overwrite one in an existing Secret, and keeps the
// existing password instead. An adopted Helm release may have data that only the old password opens. It reports whether
// it found any.
func (r *recorder) preferLiveSecrets(rendered []objects.Object) (found bool) {
	for _, secret := range rendered {
		if secret["apiVersion"] != "v1" || secret["kind"] != "Secret" {
			continue
		}
		data := encodedData(secret)
		for _, field := range slices.Sorted(maps.Keys(data)) {
			key, layers, isNew := r.origin(data[field])
			if !isNew {
				continue
			}
			old := r.liveData(secret)[field]
			for range layers {
				old = decoded(old)
			}
			if old != "" && utf8.ValidString(old) {
				r.Host.Keep(key, old)
				found = true
			}
		}
	}
	return found
}

// origin returns the key of the generated value that text encodes, and how many layers of base64 are around it.
func (r *recorder) origin(text string) (key string, layers int, isNew bool) {
	for ; text != ""; text, layers = decoded(text), layers+1 {
		if key, isNew = r.textToKey[text]; isNew {
			break
		}
	}
	return key, layers, isNew
}

func (r *recorder) liveData(secret objects.Object) map[string]string {
	namespace, _ := chart.ValueAt(secret, "metadata.namespace").(string)
	name, _ := chart.ValueAt(secret, "metadata.name").(string)
	var live objects.Object
	if text, exists := r.Get("v1", "Secret", namespace, name); !exists || json.Unmarshal([]byte(text), &live) != nil {
		return nil
	}
	return encodedData(live)
}

// encodedData is a Secret's data as the API server would store it.
func encodedData(secret objects.Object) map[string]string {
	encoded := map[string]string{}
	data, _ := secret["data"].(map[string]any)
	for field, value := range data {
		encoded[field], _ = value.(string)
	}
	plain, _ := secret["stringData"].(map[string]any)
	for field, value := range plain {
		text, _ := value.(string)
		encoded[field] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	return encoded
}

// decoded is empty for what is not base64.
func decoded(text string) string {
	plain, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return ""
	}
	return string(plain)
}
