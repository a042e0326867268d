// Package yaml reads and writes YAML with Helm's results. Helm goes through JSON text each way; this does not,
// because in WebAssembly that would be most of a render's time.
package yaml

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	yamlv2 "go.yaml.in/yaml/v2"
	kubeyaml "sigs.k8s.io/yaml"
)

// Document is one part of a stream.
type Document struct {
	Text string
	// Line is where it starts in the stream, from 1.
	Line int
}

// SplitOutput cuts a template's output as Helm does: at each `---` that starts a line, whatever follows. Blank parts are left out.
func SplitOutput(stream string) []Document {
	var documents []Document
	line, more := 1, true
	for isFirst := true; more; isFirst = false {
		var part string
		part, stream, more = strings.Cut(stream, "\n---")
		text := strings.TrimLeftFunc(part, unicode.IsSpace)
		if isFirst {
			text = strings.TrimLeftFunc(strings.TrimPrefix(text, "---"), unicode.IsSpace)
		}
		start := line + strings.Count(part[:len(part)-len(text)], "\n")
		if more {
			text = strings.TrimRight(text, " \t\r\n")
			line += strings.Count(part, "\n") + 1
		}
		if text != "" {
			documents = append(documents, Document{text + "\n", start})
		}
	}
	return documents
}

// SplitFile cuts a stream that no template wrote, and changes nothing in its parts.
func SplitFile(stream string) []Document {
	var documents []Document
	for line := 1; stream != ""; {
		length := len(stream)
		if cut := strings.Index(stream, "\n---"); cut >= 0 {
			length = cut + 1
		}
		text := strings.TrimSuffix(stream[:length], "\n") + "\n"
		documents = append(documents, Document{text, line})
		line, stream = line+strings.Count(text, "\n"), stream[length:]
	}
	return documents
}

// Numbers says what whole numbers are read as.
type Numbers bool

const (
	// Floats is what templates see: in Helm's values every number is a float64.
	Floats Numbers = true
	// Exact is for objects, where a large number must keep its digits.
	Exact Numbers = false
)

// Read gives one document as maps with string keys, lists and scalars.
func Read(text string, numbers Numbers) (any, error) {
	if value, isRead := readFast(text, numbers); isRead {
		return value, nil
	}
	return readWithLibrary(text, numbers)
}

func readWithLibrary(text string, numbers Numbers) (any, error) {
	var value any
	if err := yamlv2.Unmarshal([]byte(text), &value); err != nil {
		return nil, err
	}
	return asJSON(value, numbers)
}

func asJSON(value any, numbers Numbers) (converted any, err error) {
	switch value := value.(type) {
	case map[any]any:
		table := make(map[string]any, len(value))
		for key, item := range value {
			name, err := keyText(key)
			if err != nil {
				return nil, err
			}
			if table[name], err = asJSON(item, numbers); err != nil {
				return nil, err
			}
		}
		return table, nil
	case []any:
		for i, item := range value {
			if value[i], err = asJSON(item, numbers); err != nil {
				return nil, err
			}
		}
	case int:
		if numbers == Floats {
			return float64(value), nil
		}
	case uint64:
		if numbers == Floats {
			return float64(value), nil
		}
	case float64:
		if math.IsInf(value, 0) || math.IsNaN(value) {
			return nil, errors.New("JSON has no .inf or .nan; put it in quotes")
		}
	}
	return value, nil
}

func keyText(key any) (string, error) {
	switch key := key.(type) {
	case string:
		return key, nil
	case float64:
		return strconv.FormatFloat(key, 'g', -1, 32), nil
	case nil:
		return "", errors.New("a key is null; put it in quotes")
	}
	return fmt.Sprint(key), nil
}

// Explain splits an error of Read into a line number (1 if it has none) and a cause that quotes no content.
func Explain(err error) (line int, cause string) {
	cause = strings.TrimPrefix(err.Error(), "yaml: ")
	if _, scanErr := fmt.Sscanf(cause, "line %d:", &line); scanErr == nil {
		_, cause, _ = strings.Cut(cause, ": ")
	}
	for start, plain := range map[string]string{
		"invalid map key": "a key is a list or a map",
		"unknown anchor":  "a value starts with * and names no anchor",
		"cannot decode":   "a value does not fit its ! tag",
	} {
		if strings.HasPrefix(cause, start) {
			cause = plain
		}
	}
	return max(line, 1), cause
}

// Write gives a value as YAML, with a final newline.
func Write(value any) (string, error) {
	marshal := kubeyaml.Marshal
	if plain, isPlain := asRoundTripped(value, 0); isPlain {
		value, marshal = plain, yamlv2.Marshal
	}
	text, err := marshal(value)
	return string(text), err
}

// asRoundTripped returns what a value would be after encoding to JSON and decoding, if that is simple to predict.
func asRoundTripped(value any, depth int) (converted any, isPlain bool) {
	// A template can make a map that holds itself.
	const maxDepth = 100
	switch value := value.(type) {
	case nil, bool, int, int64:
		return value, true
	case string:
		return value, utf8.ValidString(value)
	case float64:
		return int64(value), value == math.Trunc(value) && math.Abs(value) < 1<<53
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			if list[i], isPlain = asRoundTripped(item, depth+1); !isPlain {
				return nil, false
			}
		}
		return list, value != nil
	case map[string]any:
		if depth > maxDepth {
			return nil, false
		}
		table := make(map[string]any, len(value))
		for key, item := range value {
			if table[key], isPlain = asRoundTripped(item, depth+1); !isPlain {
				return nil, false
			}
		}
		return table, value != nil
	}
	return nil, false
}
