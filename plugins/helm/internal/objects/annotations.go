package objects

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// translate adds Davit's annotations beside those of Helm's hooks, and reports whether the object is to be installed.
//
// The host reads the delete policies itself. To add an annotation here would change the render of every installed
// chart, and so upgrade it.
func translate(annotations table, isSecret bool, warn func(string)) bool {
	hook, isHook := annotations["helm.sh/hook"]
	if !isHook {
		return true
	}
	var moments []string
	for _, event := range words(hook) {
		when, occasion, _ := strings.Cut(event, "-")
		switch {
		case (when == "pre" || when == "post") && slices.Contains([]string{"install", "upgrade", "rollback", "delete"}, occasion):
			moments = append(moments, event)
		case when != "test":
			warn(fmt.Sprintf("is left out, as by Helm: it has the unknown hook %q", event))
			return false
		}
	}
	if moments == nil {
		return false
	}
	annotations["davit.dev/hook"] = strings.Join(moments, ",")

	// To Helm, a weight that is no number is 0.
	weight, _ := annotations["helm.sh/hook-weight"].(string)
	if wave, _ := strconv.ParseInt(weight, 10, 32); wave != 0 {
		annotations["davit.dev/wave"] = strconv.FormatInt(wave, 10)
	}
	policies := words(annotations["helm.sh/hook-delete-policy"])
	if slices.Contains(policies, "hook-succeeded") {
		annotations["davit.dev/hook-cleanup"] = "true"
	} else if isSecret {
		// Helm never prunes a hook. Charts rely on that: they render a password as a hook Secret once, and leave it out
		// of later renders.
		annotations["davit.dev/prune"] = "false"
	}
	if annotations["helm.sh/hook-output-log-policy"] != nil {
		warn("has helm.sh/hook-output-log-policy, which is ignored: read the hook's log with kubectl")
	}
	return true
}

// share marks an object of crds/, which other releases may bring too.
func share(metadata table) {
	if metadata["annotations"] == nil {
		metadata["annotations"] = table{}
	}
	// The host refuses annotations that are no map.
	if annotations, isTable := metadata["annotations"].(table); isTable {
		annotations["davit.dev/shared"] = "true"
	}
}

// words reads an annotation that lists words between commas.
func words(annotation any) []string {
	text, _ := annotation.(string)
	list := strings.Split(strings.ToLower(text), ",")
	for i, word := range list {
		list[i] = strings.TrimSpace(word)
	}
	return list
}
