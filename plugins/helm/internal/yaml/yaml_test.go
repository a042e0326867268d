package yaml

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	kubeyaml "sigs.k8s.io/yaml"
)

const manifest = `---
kind: Pod # what it is
"quoted key": 'text'
spec:
  empty:
  flow: {a: [1, 2.5, 0644]}
  items:
  - name: a
    args:
      - --flag=on
      - - yes
    script: |
      one

        two
  -
    long: some words
      and more
  below:
    []
  size: 1000000
`

// fragments are what generated documents are made of: ordinary syntax, and edge cases that resemble it.
var fragments = []string{
	"a:", "b:", "c: ", "a: ", "b: ", "- ", "- ", "-", "- a: ", "'a': ", `"b":`, "on: ", "1: ", "<<: ", "? ", ": ", "a :",
	"x", "two words", "x:y", "x#y", " #c", "# c", "|", "|-", "|+", "|2", ">", ">-", "'", `"`, "''", `"a\n"`, `"q"`,
	"{}", "[]", "[", "]", "{a: 1}", ",", "&r ", "*r", "!!str ", "1", "-1", "01", "+1", "1.0", "1e3", "~", "null", "Yes",
	"true", "2001-01-01", "\t", " ", "  ", "---", "...", "%", "/p", "$v", "é", "\r", "\u0085", "\u2028",
}

func generated(random *rand.Rand) string {
	var text strings.Builder
	indent := 0
	for range 1 + random.IntN(6) {
		text.WriteString(strings.Repeat(" ", indent))
		if random.IntN(3) > 0 {
			text.WriteString(fragments[random.IntN(10)])
		}
		for range random.IntN(3) {
			text.WriteString(fragments[random.IntN(len(fragments))])
		}
		text.WriteByte('\n')
		indent = max(0, indent+[]int{0, 0, 0, 2, 2, -2, 1}[random.IntN(7)])
	}
	return text.String()
}

// agrees reports whether the fast parser read the text, and fails the test if the library reads it otherwise.
func agrees(t *testing.T, text string) bool {
	t.Helper()
	quick, isRead := readFast(text, Exact)
	if whole, err := readWithLibrary(text, Exact); isRead && (err != nil || !reflect.DeepEqual(quick, whole)) {
		t.Fatalf("%q\nfast parser: %#v\nlibrary: %#v, %v", text, quick, whole, err)
	}
	return isRead
}

func TestTheFastParserReadsWhatTheLibraryReads(t *testing.T) {
	if !agrees(t, manifest) {
		t.Fatal("it gave up on an ordinary manifest")
	}
	const documents = 100_000
	random, read := rand.New(rand.NewPCG(1, 2)), 0
	for range documents {
		if agrees(t, generated(random)) {
			read++
		}
	}
	if read < documents/20 {
		t.Fatalf("it read only %d documents, too few to show much", read)
	}
}

func FuzzFastParser(f *testing.F) {
	f.Add(manifest)
	f.Fuzz(func(t *testing.T, text string) { agrees(t, text) })
}

func TestValuesAreReadAndWrittenAsByHelmsLibrary(t *testing.T) {
	for _, text := range []string{
		manifest,
		"1: a\n1.5: b\nyes: c\nbig: 12345678901234567890\nlarge: 1e21\nhalf: 0.5\nwhole: 2.0\nday: 2001-01-01\n",
		"a10: ''\na2: '1'\nB: <&>\nnone: []\nnothing: {}\nlong: " + strings.Repeat("word ", 40) + "\n",
		"base: &base {a: 1}\nmerged: {<<: *base, b: 123456789012}\n",
	} {
		var expected any
		if err := kubeyaml.Unmarshal([]byte(text), &expected); err != nil {
			t.Fatal(err)
		}
		if value, err := Read(text, Floats); err != nil || !reflect.DeepEqual(value, expected) {
			t.Errorf("read %#v, %v; want %#v", value, err, expected)
		}
		wanted, _ := kubeyaml.Marshal(expected)
		if written, err := Write(expected); err != nil || written != string(wanted) {
			t.Errorf("wrote %q, %v; want %q", written, err, wanted)
		}
	}
}

func TestAMapThatHoldsItselfIsAnError(t *testing.T) {
	endless := map[string]any{}
	endless["self"] = endless
	if _, err := Write(endless); err == nil {
		t.Error("it was written")
	}
}

func TestOutputIsCutAtEverySeparatorThatStartsALine(t *testing.T) {
	documents := SplitOutput("\n---\na: 1\n  \n---b: |\n  ---\n---\n\n--- \n\nc: 3")
	expected := []Document{{"a: 1\n", 3}, {"b: |\n  ---\n", 5}, {"c: 3\n", 11}}
	if !reflect.DeepEqual(documents, expected) {
		t.Errorf("%#v", documents)
	}
}

func TestAnErrorQuotesNoContent(t *testing.T) {
	for _, text := range []string{"a: *hunter2\n", "a: {{hunter2}}\n", "a: !!int hunter2\n", "a: hunter2: b\n"} {
		_, err := Read(text, Exact)
		if _, cause := Explain(err); strings.Contains(cause, "hunter2") {
			t.Error(cause)
		}
	}
}
