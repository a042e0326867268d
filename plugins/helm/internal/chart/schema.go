package chart

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"davit.dev/helm/internal/fault"
)

const schemaURL = "file:///" + schemaFile

// validate checks values, which are at path in the root chart's values, against the chart's schema. It then does the
// same for each subchart.
func (c *Chart) validate(values table, path []string, warn func(string)) error {
	if c.schema != nil {
		schema, err := c.compileSchema(warn)
		if err != nil {
			return fault.In(c.Folder+schemaFile, fault.InvalidChart, "it is not a JSON Schema: %v", err)
		}
		if failure, failed := errors.AsType[*jsonschema.ValidationError](schema.Validate(values)); failed {
			return c.validationFault(failure, path)
		}
	}
	for _, subchart := range c.Subcharts {
		below := append(slices.Clone(path), subchart.Name)
		if err := subchart.validate(asTable(values[subchart.Name]), below, warn); err != nil {
			return err
		}
	}
	return nil
}

func (c *Chart) compileSchema(warn func(string)) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(c.schema))
	if err != nil {
		return nil, err
	}
	dropRemoteRefs(document, func(url string) {
		warn(fmt.Sprintf("%s%s: %s is not fetched, so any value passes there", c.Folder, schemaFile, url))
	}, map[string]bool{})
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return nil, err
	}
	return compiler.Compile(schemaURL)
}

// dropRemoteRefs removes each $ref to a remote document, so that any value is valid there. It reports each such
// document once.
func dropRemoteRefs(node any, report func(url string), seen map[string]bool) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			dropRemoteRefs(item, report, seen)
		}
	case table:
		if id, hasID := node["$id"].(string); hasID {
			seen[strings.TrimSuffix(id, "#")] = false
		}
		target, _ := node["$ref"].(string)
		url, _, _ := strings.Cut(target, "#")
		isRemote, isKnown := seen[url]
		if !isKnown && (strings.Contains(url, "://") || strings.HasPrefix(url, "urn:")) {
			isRemote, seen[url] = true, true
			report(url)
		}
		if isRemote {
			delete(node, "$ref")
		}
		for _, item := range node {
			dropRemoteRefs(item, report, seen)
		}
	}
}

func (c *Chart) validationFault(failure *jsonschema.ValidationError, path []string) error {
	const maxShown = 5
	var violations [][2]string
	var collect func(*jsonschema.ValidationError)
	collect = func(failure *jsonschema.ValidationError) {
		for _, cause := range failure.Causes {
			collect(cause)
		}
		if len(failure.Causes) == 0 {
			where := strings.Join(slices.Concat(path, failure.InstanceLocation), ".")
			violations = append(violations, [2]string{where, describeViolation(failure.ErrorKind)})
		}
	}
	collect(failure)
	slices.SortFunc(violations, func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	text := violations[0][1]
	for _, other := range violations[1:min(len(violations), maxShown)] {
		text += fmt.Sprintf("; %s: %s", strings.TrimSuffix("values."+other[0], "."), other[1])
	}
	invalid := fault.In(c.Folder+schemaFile, fault.InvalidValues, "%s", text)
	invalid.ValuesPath = violations[0][0]
	return invalid
}

// describeViolation words a schema violation. Unlike some of the library's messages, it never quotes the value, which
// may be a secret.
func describeViolation(failed jsonschema.ErrorKind) string {
	switch failed := failed.(type) {
	case *kind.Type, *kind.Required, *kind.AdditionalProperties, *kind.Enum, *kind.Const, *kind.FalseSchema,
		*kind.MinLength, *kind.MaxLength, *kind.MinItems, *kind.MaxItems:
		return failed.LocalizedString(message.NewPrinter(language.English))
	case *kind.Minimum:
		return "it must be at least " + decimal(failed.Want)
	case *kind.Maximum:
		return "it must be at most " + decimal(failed.Want)
	case *kind.Pattern:
		return "it must match " + failed.Want
	case *kind.Format:
		return "it must have the format " + failed.Want
	}
	return fmt.Sprintf("it breaks the schema's rule %q", strings.Join(failed.KeywordPath(), "/"))
}

func decimal(number *big.Rat) string {
	digits, _ := number.FloatPrec()
	return number.FloatString(digits)
}
