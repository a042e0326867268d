package release

import (
	"fmt"
	"strings"
	"testing"
)

func (c *cluster) text(t *testing.T, files texts, options string) string {
	t.Helper()
	c.Kept[optionsKey] = options
	rendered, err := c.render(files, `{"annotations": {"anything": "{{ uuidv4 }}"}}`)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(rendered, "\n")
}

const unchanged, changed = "{}", `{"specChanged": true}`

func workload(kind, name, podMetadata, env string) string {
	return fmt.Sprintf(`
---
apiVersion: apps/v1
kind: %s
metadata:
  name: %s
spec:
  template:
    metadata:
      %s
    spec:
      containers:
      - env: [%s]
`, kind, name, podMetadata, env)
}

func annotated(value string) string {
	return workload("Deployment", "app", "annotations:\n        note: "+value, "")
}

func TestOnlyWhatForcesARestartOrAFreshObjectIsDrawnAgain(t *testing.T) {
	const draw, lower = `{{ randAlpha 12 }}`, `{{ randAlpha 12 | lower }}`
	const variable = "{{ $x := randAlpha 12 | lower }}"
	const login = secret + "stringData:\n  password: " + draw + "\n"
	for name, example := range map[string]struct {
		template  string
		isRedrawn bool
	}{
		"an annotation":           {annotated(draw), true},
		"a number":                {annotated(`"{{ randInt 0 1000000000000 }}"`), true},
		"a disguised annotation":  {annotated(`{{ uuidv4 | sha256sum }}`), true},
		"a character at a time":   {annotated(`{{ range until 20 }}{{ randAlpha 1 }}{{ end }}`), true},
		"an annotation in values": {workload("Deployment", "app", "annotations: {{ tpl (toJson .Values.annotations) . }}", ""), true},
		"a label by a variable":   {variable + workload("DaemonSet", "app", "labels: {a: {{ $x }}}", ""), true},
		"a restart variable":      {workload("Deployment", "app", "", "{name: FORCE_RESTART, value: "+draw+"}"), true},
		"a Job's name":            {workload("Job", "migrate-"+lower, "", ""), true},
		"a Job that pods wait for": {
			variable + workload("Job", "job-{{ $x }}", "", "") + workload("Deployment", "app", "", "{name: JOB, value: job-{{ $x }}}"), true,
		},
		"a password":                  {login, false},
		"a password in a variable":    {workload("Deployment", "app", "", "{name: CONTROLLER_PASSWORD, value: "+draw+"}"), false},
		"a password that pods show":   {variable + secret + "data: {a: {{ b64enc $x }}}" + annotated("{{ $x }}"), false},
		"the checksum of a Secret":    {annotated(`{{ include "app/templates/b.yaml" . | sha256sum }}`), false},
		"an identity":                 {variable + workload("Deployment", "app", "labels: {a: {{ $x }}}", "{name: ID, value: {{ $x }}}"), false},
		"a label in a selector":       {variable + workload("Deployment", "app", "labels: {a: {{ $x }}}", "") + "  selector: {a: {{ $x }}}", false},
		"a Job that keeps its name":   {workload("Job", "job", "labels: {a: "+draw+"}", ""), false},
		"a name that a volume shares": {variable + workload("Job", "{{ $x }}", "", "") + workload("PersistentVolumeClaim", "{{ $x }}", "", ""), false},
		"a ConfigMap with a password": {"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + lower + "\ndata:\n  password: " + draw, false},
	} {
		c, files := newCluster(), texts{"templates/a.yaml": example.template, "templates/b.yaml": login}
		first := c.text(t, files, unchanged)
		c.Revision = 2
		if again := c.text(t, files, unchanged); again != first {
			t.Errorf("%s changes at rest:\n%s\n%s", name, first, again)
		}
		second := c.text(t, files, changed)
		if password, _, _ := strings.Cut(first, "\n"); (second != first) != example.isRedrawn || !strings.HasPrefix(second, password) {
			t.Errorf("%s:\n%s\n%s", name, first, second)
		}
		if again := c.text(t, files, unchanged); again != second {
			t.Errorf("%s is not kept after the change:\n%s\n%s", name, second, again)
		}
	}
}

func TestOneDrawThatMustStayDoesNotHoldBackAnother(t *testing.T) {
	c := newCluster()
	files := texts{"templates/a.yaml": workload("Job", "job", "labels: {a: {{ randAlpha 12 }}}", "") + annotated("{{ randAlpha 12 }}")}
	first, second := strings.Split(c.text(t, files, unchanged), "\n"), strings.Split(c.text(t, files, changed), "\n")
	if first[0] != second[0] || first[1] == second[1] {
		t.Error(first, second)
	}
}

func TestAnEditOfTheChartDrawsAgainEvenWithTheSameVersion(t *testing.T) {
	c, files := newCluster(), texts{"templates/a.yaml": annotated("{{ randAlpha 12 }}")}
	first := c.text(t, files, unchanged)
	files["values.yaml"] = "level: debug"
	if second := c.text(t, files, unchanged); second == first || second != c.text(t, files, unchanged) {
		t.Error(first, second)
	}
}

func TestAnAdoptionTakesWhatHelmDrewLast(t *testing.T) {
	files := texts{"templates/a.yaml": annotated("at-{{ randAlpha 12 }}") + workload("Job", "job-{{ uuidv4 | trunc 8 }}", "", "")}
	for options, isTaken := range map[string]bool{`{"adopt": true}`: true, unchanged: false} {
		c := newCluster()
		c.add(t, "apps/v1", "Deployment", "app", `{"spec": {"template": {"metadata": {"annotations": {"note": "at-HelmsOwnDraw"}}}}}`)
		for name, release := range (texts{"job-0123abcd": "release", "job-99999999": "another"}) {
			c.add(t, "apps/v1", "Job", name, "{}").Labeled("app.kubernetes.io/managed-by", "Helm").Annotated("meta.helm.sh/release-name", release)
		}
		rendered := c.text(t, files, options)
		if strings.Contains(rendered, `"at-HelmsOwnDraw"`) != isTaken || strings.Contains(rendered, `"job-0123abcd"`) != isTaken {
			t.Error(options, rendered)
		}
	}
}

func TestPasswordsThatAreDrawnByTheCharacterFitTheHostsLimit(t *testing.T) {
	for _, call := range []string{"randNumeric 1", "mod (randNumeric 4 | atoi) 16", "randInt 0 9", "randAscii 6 | b64enc"} {
		c := newCluster()
		files := texts{"templates/a.yaml": secret + `stringData:
{{- range list "a" "b" "c" "d" "e" }}
  {{ . }}: "{{ range until 64 }}{{ ` + call + ` }}{{ end }}"
{{- end }}`}
		if first := c.text(t, files, unchanged); c.text(t, files, changed) != first || len(c.Kept) > 100 {
			t.Errorf("%s: %d values are kept for %s", call, len(c.Kept), first)
		}
	}
}

func TestPiecesThatWereKeptSinglyStayAndRegeneratingTheFirstRegeneratesTheRest(t *testing.T) {
	const key = "templates/a.yaml:login:a:randAlpha-1"
	template := secret + "stringData:\n  a: {{ range until 24 }}{{ randAlpha 1 }}{{ end }}"
	c := newCluster()
	c.Kept = texts{key: "x", key + ":2": "y", key + ":3": "z"}
	first := c.field(t, template, "stringData")["a"].(string)
	if !strings.HasPrefix(first, "xyz") || c.field(t, template, "stringData")["a"] != first {
		t.Error(first)
	}
	delete(c.Kept, key)
	if second := c.field(t, template, "stringData")["a"].(string); second[3:] == first[3:] || c.field(t, template, "stringData")["a"] != second {
		t.Error(first, second)
	}
}
