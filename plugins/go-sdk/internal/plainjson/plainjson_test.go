package plainjson

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzItDecodesToTheSameAsWithTheLibrary(f *testing.F) {
	for c := range 256 {
		f.Add(strings.Repeat("é", c%9) + string([]byte{byte(c)}) + "<after it>")
	}
	f.Fuzz(func(t *testing.T, text string) {
		others := []any{nil, true, -1, int64(2), 1.5, []any{}, []any(nil), map[string]any{}, map[string]any(nil), []int{1}}
		value := map[string]any{text: []any{text, others}, "other": 1}
		written, isWritten := Write(value)
		if isWritten != utf8.ValidString(text) {
			t.Fatalf("%q is written: %v", text, isWritten)
		}
		var actual, expected any
		reference, _ := json.Marshal(value)
		if isWritten && (json.Unmarshal([]byte(written), &actual) != nil ||
			json.Unmarshal(reference, &expected) != nil || !reflect.DeepEqual(actual, expected)) {
			t.Errorf("%s is not %s", written, reference)
		}
	})
}

func TestItGivesUpOnWhatIsNotJSON(t *testing.T) {
	cycle := map[string]any{}
	cycle["a"], cycle["b"] = cycle, cycle
	for _, value := range []any{cycle, []any{math.NaN(), nil}} {
		if _, isWritten := Write(value); isWritten {
			t.Errorf("a %T is written", value)
		}
	}
}
