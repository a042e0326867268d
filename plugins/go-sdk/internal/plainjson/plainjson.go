// Package plainjson writes maps, lists and scalars as JSON. In WebAssembly encoding/json, which uses reflection and sorts
// keys, takes longer for a large object than the rest of a render.
package plainjson

import (
	"encoding/binary"
	"encoding/json"
	"strconv"
	"sync"
	"unicode/utf8"
	"unsafe"
)

// maxDepth ends the walk through a map that holds itself.
const maxDepth = 1000

type writer struct {
	text      []byte
	hasFailed bool
}

// writers are reused, so that only the finished text is allocated.
var writers = sync.Pool{New: func() any { return &writer{} }}

// Write gives text that decodes to the same as that of json.Marshal, with keys in any order. It gives up on text that
// is not UTF-8, and on whatever json.Marshal refuses.
func Write(value any) (text string, isWritten bool) {
	w := writers.Get().(*writer)
	defer writers.Put(w)
	*w = writer{text: w.text[:0]}
	w.value(value, 0)
	return string(w.text), !w.hasFailed && utf8.Valid(w.text)
}

func (w *writer) value(value any, depth int) {
	if w.hasFailed = w.hasFailed || depth > maxDepth; w.hasFailed {
		return
	}
	switch value := value.(type) {
	case string:
		w.quote(value)
		return
	case bool:
		w.text = strconv.AppendBool(w.text, value)
		return
	case int:
		w.text = strconv.AppendInt(w.text, int64(value), 10)
		return
	case map[string]any:
		if len(value) > 0 {
			separator := byte('{')
			for key, item := range value {
				w.text, separator = append(w.text, separator), ','
				w.quote(key)
				w.text = append(w.text, ':')
				w.value(item, depth+1)
			}
			w.text = append(w.text, '}')
			return
		}
	case []any:
		if len(value) > 0 {
			separator := byte('[')
			for _, item := range value {
				w.text, separator = append(w.text, separator), ','
				w.value(item, depth+1)
			}
			w.text = append(w.text, ']')
			return
		}
	}
	text, err := json.Marshal(value)
	w.text, w.hasFailed = append(w.text, text...), err != nil
}

func (w *writer) quote(text string) {
	const hex = "0123456789abcdef"
	out := append(w.text, '"')
	for {
		length := unescapedLength(text)
		out = append(out, text[:length]...)
		if length == len(text) {
			break
		}
		switch c := text[length]; c {
		case '"', '\\':
			out = append(out, '\\', c)
		case '\n':
			out = append(out, '\\', 'n')
		default:
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
		text = text[length+1:]
	}
	w.text = append(out, '"')
}

// unescapedLength finds the first quote, backslash or control character. It tests eight bytes at a time, because each
// turn of a loop is slow in Go's WebAssembly.
func unescapedLength(text string) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	bytes, length := unsafe.Slice(unsafe.StringData(text), len(text)), 0
	for ; length+8 <= len(bytes); length += 8 {
		word := binary.LittleEndian.Uint64(bytes[length:])
		if ((word-ones*' ')|((word^ones*'"')-ones)|((word^ones*'\\')-ones))&^word&highBits != 0 {
			break
		}
	}
	for length < len(bytes) && bytes[length] >= ' ' && bytes[length] != '"' && bytes[length] != '\\' {
		length++
	}
	return length
}
