package release

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode"

	"davit.dev/helm/internal/chart"
	"davit.dev/helm/internal/objects"
	"davit.dev/helm/internal/templates"
)

// field is one scalar in an object.
type field struct {
	object objects.Object
	// path names a list's item by its index.
	path []string
	text string
	// variable is set for the value of an environment variable.
	variable string
}

// fieldsOf goes through an object in a fixed order. A field's path holds only until the next field.
func fieldsOf(object objects.Object) iter.Seq[field] {
	return func(yield func(field) bool) {
		var visit func(value any, path []string, variable string) bool
		visit = func(value any, path []string, variable string) bool {
			switch value := value.(type) {
			case map[string]any:
				for _, key := range slices.Sorted(maps.Keys(value)) {
					variable = ""
					if key == "value" {
						variable, _ = value["name"].(string)
					}
					if !visit(value[key], append(path, key), variable) {
						return false
					}
				}
			case []any:
				for i, item := range value {
					if !visit(item, append(path, fmt.Sprint(i)), "") {
						return false
					}
				}
			case string:
				return yield(field{object, path, value, variable})
			default:
				return yield(field{object, path, fmt.Sprint(value), variable})
			}
			return true
		}
		visit(object, nil, "")
	}
}

func (f field) key() string { return f.path[len(f.path)-1] }

func (f field) isName() bool { return slices.Equal(f.path, []string{"metadata", "name"}) }

// isTrigger reports whether a chart that puts a random value here means to restart pods, or to get a fresh object.
func (f field) isTrigger() bool {
	switch {
	case f.isName():
		return runsOnce(f.object) || f.object["kind"] == "ConfigMap" || (isHook(f.object) && !isSecret(f.object))
	case isSecret(f.object) || slices.Contains(f.path, "volumeClaimTemplates"):
		return false
	case asksForRestart(f.key()) || asksForRestart(f.variable):
		return true
	case len(f.path) < 3:
		return false
	}
	switch holder := f.path[len(f.path)-3:]; holder[1] {
	case "annotations", "labels":
		return f.path[0] == "spec" && (holder[0] == "metadata" || holder[0] == "podMetadata")
	case "podAnnotations", "podLabels":
		return true
	}
	return false
}

// asksForRestart reports whether a name is such as rollme or FORCE_REDEPLOY, and not such as RELOAD_TOKEN.
func asksForRestart(name string) bool {
	name = strings.ToLower(name)
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	}
	isRoll := has("roll") && slices.Contains(strings.FieldsFunc(name, func(c rune) bool { return !unicode.IsLetter(c) }), "roll")
	return (isRoll || has("rollme", "rollout", "restart", "redeploy", "recreate", "reload")) && !has("pass", "secret", "token", "key")
}

// trigger is a field for which isTrigger holds.
type trigger struct {
	field
	file string
	// isTraceable reports whether a draw's text shows in what its template gave.
	isTraceable func(templates.Draw) bool
}

// triggers finds none in a render that has drawn nothing.
func (r *rendering) triggers() (triggers []trigger) {
	if len(r.draws) == 0 {
		return nil
	}
	fileToText := map[string]*strings.Builder{}
	for _, draw := range r.draws {
		fileToText[draw.File] = &strings.Builder{}
	}
	isTraceable := func(draw templates.Draw) bool { return trace(fileToText[draw.File].String(), draw) >= 0 }
	for i, object := range r.objects {
		if object["kind"] == "CustomResourceDefinition" {
			continue
		}
		for each := range fieldsOf(object) {
			if text := fileToText[r.objectFiles[i]]; text != nil {
				text.WriteString(strings.ToLower(each.text) + "\n")
			}
			if each.isTrigger() {
				each.path = slices.Clone(each.path)
				triggers = append(triggers, trigger{each, r.objectFiles[i], isTraceable})
			}
		}
	}
	return triggers
}

// mayHold guesses whether the field is made from a draw: it shows the draw's text, or else that text was disguised, as
// by sha256sum, and drawn while a field of this name was being written.
func (t trigger) mayHold(draw templates.Draw) bool {
	return trace(strings.ToLower(t.text), draw) >= 0 || (draw.File == t.file && draw.Field == t.key() && !t.isTraceable(draw))
}

// around returns the fixed text before and after a draw. Both are empty if the draw is disguised.
func (t trigger) around(draw templates.Draw) (before, after string) {
	text, drawn := strings.ToLower(t.text), strings.ToLower(draw.Text)
	start := trace(text, draw)
	if start < 0 || len(text) != len(t.text) {
		return "", ""
	}
	if len(text)-start > len(drawn) && strings.HasPrefix(text[start:], drawn) {
		after = t.text[start+len(drawn):]
	}
	return t.text[:start], after
}

// trace finds the start of a draw in lower-case text, since charts pass draws through lower and trunc. It is -1 if that
// is not there, or is so short that it could be there by chance.
func trace(text string, draw templates.Draw) int {
	const shortest, longest = 3, 5
	if len(draw.Text) < shortest || (len(draw.Text) < longest && draw.IsInSeries) {
		return -1
	}
	return strings.Index(text, strings.ToLower(draw.Text[:min(len(draw.Text), longest)]))
}

// runsOnce reports whether an object stands for one run of something, so that a new name runs it again.
func runsOnce(object objects.Object) bool {
	kind := textAt(object, "kind")
	return kind == "Job" || kind == "Pod" || kind == "Workflow" || strings.HasSuffix(kind, "Run")
}

func isSecret(object objects.Object) bool {
	return object["apiVersion"] == "v1" && object["kind"] == "Secret"
}

func isHook(object objects.Object) bool { return annotation(object, "davit.dev/hook") != "" }

func nameOf(object objects.Object) string { return textAt(object, "metadata.name") }

func annotation(object objects.Object, key string) string {
	annotations, _ := chart.ValueAt(object, "metadata.annotations").(map[string]any)
	text, _ := annotations[key].(string)
	return text
}

func textAt(object objects.Object, path string) string {
	text, _ := chart.ValueAt(object, path).(string)
	return text
}
