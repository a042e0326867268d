package templates

import (
	"fmt"
	"regexp"
	"strconv"

	"davit.dev/helm/internal/fault"
)

// explain converts an error of text/template to one for the host. It has one position for each nested include; the
// result gets the innermost one that is in a file.
func (r *renderer) explain(err error, rendering *source) error {
	text := err.Error()
	positions := regexp.MustCompile(`template: ([^:\n]+):(\d+)(?::\d+)?: (?:executing "[^"]*" at <(?s:(.*?))>: )?`)
	explained := fault.In(rendering.file, fault.InvalidTemplate, "%s", text)
	var outermost, within string
	for _, match := range positions.FindAllStringSubmatchIndex(text, -1) {
		name, line := text[match[2]:match[3]], text[match[4]:match[5]]
		explained.Message = text[match[1]:]
		if match[6] >= 0 && text[match[6]] == '.' {
			explained.Message = text[match[6]:match[7]] + ": " + explained.Message
		}
		source, isFile := r.sources[name]
		if !isFile {
			within = fmt.Sprintf(", on line %s of the text given to tpl", line)
			continue
		}
		explained.File, within = source.file, ""
		explained.Line, _ = strconv.Atoi(line)
		if outermost == "" {
			outermost = source.file + ":" + line
		}
	}
	explained.Message = regexp.MustCompile(`^error calling (fail|required|`+apisFunction+`): `).ReplaceAllString(explained.Message, "") + within
	if outermost != "" && outermost != fmt.Sprintf("%s:%d", explained.File, explained.Line) {
		explained.Message += ", reached from " + outermost
	}
	return explained
}
