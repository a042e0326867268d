package manifest

import (
	"encoding/binary"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"

	"davit.dev/sdk/davit"
)

const stream = `# A comment
---
apiVersion: v1
kind: ConfigMap
metadata: {name: é}
mode: 0644
enabled: yes
quoted: ["yes", "0644", "1e3", "1_0", "~", "<<"]
day: 2001-01-01
text: |
  a
  ---
--- # Nothing
--- {apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Pod, metadata: {name: b}}]}
---
[{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "c"}}]
---
{apiVersion: v1, kind: List, items: null}
---`

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	expected, err := Parse("a.yaml", []byte(stream))
	if err != nil || len(expected) != 3 || expected.Find("Pod", "b") == nil || expected.Find("Pod", "c") == nil {
		t.Fatal(expected, err)
	}
	if first := expected[0]; first["mode"] != int64(420) || first["enabled"] != true || first["text"] != "a\n---\n" {
		t.Error(first)
	}
	if first := expected[0]; first["day"] != "2001-01-01" || !reflect.DeepEqual(first["quoted"], []any{"yes", "0644", "1e3", "1_0", "~", "<<"}) {
		t.Error(first)
	}
	inUTF16 := func(order binary.ByteOrder) []byte {
		content, _ := binary.Append(nil, order, utf16.Encode([]rune("\uFEFF"+stream)))
		return content
	}
	for name, content := range map[string][]byte{
		"BOM":      []byte("\uFEFF" + strings.TrimPrefix(stream, "# A comment\n")),
		"CRLF":     []byte(strings.ReplaceAll(stream, "\n", "\r\n")),
		"CR":       []byte(strings.ReplaceAll(stream, "\n", "\r")),
		"UTF-16LE": inUTF16(binary.LittleEndian),
		"UTF-16BE": inUTF16(binary.BigEndian),
	} {
		if found, err := Parse("a.yaml", content); err != nil || !reflect.DeepEqual(found, expected) {
			t.Errorf("%s: %v, %v", name, found, err)
		}
	}
}

const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n"

func TestAnErrorNamesTheFileAndThePlace(t *testing.T) {
	const object = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}`
	for text, expected := range map[string]string{
		pod + "---\na: b\nc: d: e\n":      "a.yaml:6: it is not YAML: mapping values",
		pod + "---\nkind: Pod\n":          "a.yaml: document 2: an object has no apiVersion",
		"apiVersion: v1\nkind: Pod\n":     "a.yaml: document 1: an object has no metadata.name",
		"text\n":                          "a.yaml: document 1: it is not a Kubernetes object",
		"{kind: List, items: [a-string]}": "a.yaml: document 1: it is not a Kubernetes object",
		object + "\n" + object:            "did not find expected <document start>",
		pod + "...\n" + pod:               "did not find expected <document start>",
	} {
		_, err := Parse("a.yaml", []byte(text))
		if err == nil || !strings.Contains(err.Error(), expected) || davit.AsError(err).Reason != "InvalidManifest" {
			t.Errorf("want %s, got %v", expected, err)
		}
	}
}

func TestFilesAreReadInOrderAndAPatternMustMatch(t *testing.T) {
	files := fstest.MapFS{
		"in/2.yaml": {Data: []byte(strings.ReplaceAll(pod, "Pod", "Service"))},
		"in/1.yaml": {Data: []byte(pod)},
		"in/README": {Data: []byte("text")},
	}
	if objects, err := Read(files, "in/*.yaml"); err != nil || len(objects) != 2 || objects[1].Kind() != "Service" {
		t.Error(objects, err)
	}
	if _, err := Read(files, "*.yaml"); err == nil || !strings.Contains(err.Error(), "no file matches *.yaml") {
		t.Error(err)
	}
}
