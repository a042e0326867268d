package release

import (
	"fmt"
	"hash/crc64"
	"maps"
	"reflect"
	"slices"
	"strings"

	"davit.dev/helm/internal/chart"
	"davit.dev/helm/internal/objects"
	"davit.dev/helm/internal/templates"
)

// maxTrials bounds the further renders, which must fit into the call's time limit.
const maxTrials = 5

// redraw draws again what a chart uses to force a restart or a fresh object, if the chart or its values have changed.
//
// Which draws those are is a guess. A trial render then shows what else would change with them, and they stay as they
// are if that is anything that matters. So a wrong guess never changes a credential.
func (r *release) redraw(kept *rendering) *rendering {
	if len(kept.draws) == 0 {
		return kept
	}
	if isEdited := r.recordChart(); !isEdited && !r.SpecChanged {
		return kept
	}
	groups := kept.drawsOfTriggers()
	for i := range groups {
		groups[i] = slices.DeleteFunc(groups[i], func(draw templates.Draw) bool { return draw.IsNew })
	}
	groups = slices.DeleteFunc(groups, func(group []templates.Draw) bool { return len(group) == 0 })
	if len(groups) > 1 {
		if all, isSafe := r.try(kept, slices.Concat(groups...)); isSafe {
			return all
		}
	}
	for _, group := range groups[:min(len(groups), maxTrials-1)] {
		if trial, isSafe := r.try(kept, group); isSafe {
			kept = trial
		}
	}
	return kept
}

// recordChart keeps a checksum of the chart, and reports whether it was edited with no change of its version. The host
// cannot tell that from a new build of this engine.
func (r *release) recordChart() (isEdited bool) {
	const key = "Chart.yaml:checksum"
	table := crc64.MakeTable(crc64.ECMA)
	hash := crc64.New(table)
	for _, name := range slices.Sorted(maps.Keys(r.files)) {
		fmt.Fprintf(hash, "%q %d ", name, len(r.files[name]))
		hash.Write(r.files[name])
	}
	// The host masks kept values in its messages, so the version is not kept as it is spelt.
	version := fmt.Sprintf("%016x", crc64.Checksum([]byte(r.version), table))
	current := fmt.Sprintf("%s%x", version, hash.Sum(nil))
	earlier, _ := r.Host.Kept(key)
	r.Host.Keep(key, current)
	return strings.HasPrefix(earlier, version) && earlier != current
}

// drawsOfTriggers returns, for each trigger that seems to be random, the draws that no earlier trigger has.
func (r *rendering) drawsOfTriggers() (groups [][]templates.Draw) {
	triggers := r.triggers()
	// The last group is of draws such as `rollme:` in a ConfigMap that is included for its checksum.
	groups = make([][]templates.Draw, len(triggers)+1)
	for _, draw := range r.draws {
		if i := slices.IndexFunc(triggers, func(t trigger) bool { return t.mayHold(draw) }); i >= 0 {
			groups[i] = append(groups[i], draw)
		} else if asksForRestart(draw.Field) {
			groups[len(triggers)] = append(groups[len(triggers)], draw)
		}
	}
	return slices.DeleteFunc(groups, func(group []templates.Draw) bool { return group == nil })
}

// try renders with new values for the draws, and reports whether that changes only what it should.
func (r *release) try(before *rendering, draws []templates.Draw) (after *rendering, isSafe bool) {
	after, err := r.render(before.kept.Without(draws))
	if err != nil || len(after.objects) != len(before.objects) {
		return nil, false
	}
	// A value's key has the name of its object, so a new name would lose a password in that object.
	expected := slices.Concat(after.drawsOfTriggers()...)
	for _, draw := range after.draws {
		if draw.IsNew && !slices.ContainsFunc(expected, func(other templates.Draw) bool { return other.Key == draw.Key }) {
			return nil, false
		}
	}
	var oldNames []string
	for i, old := range before.objects {
		// What refers to a hook that an upgrade does not run would refer to nothing.
		isCreated := !isHook(old) || strings.Contains(annotation(old, "davit.dev/hook"), "upgrade")
		if nameOf(old) != nameOf(after.objects[i]) && isCreated {
			oldNames = append(oldNames, nameOf(old))
		}
	}
	for i, old := range before.objects {
		if !reflect.DeepEqual(old, after.objects[i]) && !isHarmless(old, after.objects[i], oldNames) {
			return nil, false
		}
	}
	return after, true
}

// isHarmless reports whether nothing is lost by replacing old with fresh. Objects with the oldNames get new ones.
func isHarmless(old, fresh objects.Object, oldNames []string) bool {
	if isSecret(old) && !maps.Equal(encodedData(old), encodedData(fresh)) {
		return false
	}
	if nameOf(old) != nameOf(fresh) {
		holdsNoState := []string{"ConfigMap", "Secret", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"}
		return runsOnce(old) || slices.Contains(holdsNoState, textAt(old, "kind"))
	}
	// The API server refuses a new template for a Job, unless Davit creates that Job again.
	isImmutable := old["kind"] == "Job" && !isHook(old) && chart.ValueAt(old, "spec.ttlSecondsAfterFinished") == nil
	pathToText := map[string]string{}
	for each := range fieldsOf(fresh) {
		pathToText[strings.Join(each.path, "\n")] = each.text
	}
	for each := range fieldsOf(old) {
		if text, exists := pathToText[strings.Join(each.path, "\n")]; exists && text == each.text {
			continue
		}
		isReference := slices.ContainsFunc(oldNames, func(name string) bool { return strings.Contains(each.text, name) })
		isAllowed := each.isTrigger() || (isReference && !slices.Contains(each.path, "selector"))
		if each.path[0] != "metadata" && (isImmutable || !isAllowed) {
			return false
		}
	}
	return true
}
