package release

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"davit.dev/helm/internal/chart"
	"davit.dev/sdk/davit"
	"davit.dev/sdk/davittest"
)

type texts = map[string]string

// cluster stands in for the host, through any number of renders.
type cluster struct {
	*davittest.Host
	warnings []string
	now      time.Time
}

func newCluster() *cluster {
	host := &davittest.Host{
		InstanceName: "release", TargetNamespace: "target", Revision: 1, Kept: texts{},
		KubernetesVersion: "v1.34.0", APIVersions: []string{"v1/Service"},
	}
	return &cluster{Host: host, now: time.Now()}
}

// add gives the cluster an object with these other fields, which are JSON.
func (c *cluster) add(t *testing.T, apiVersion, kind, name, fields string) davit.Object {
	t.Helper()
	var object davit.Object
	if err := json.Unmarshal([]byte(fields), &object); err != nil {
		t.Fatal(err)
	}
	c.Objects = append(c.Objects, object.Set("/apiVersion", apiVersion).Set("/kind", kind).Set("/metadata/name", name))
	return object
}

// render gives each object as JSON.
func (c *cluster) render(contents texts, values string) (rendered []string, err error) {
	files := chart.Files{"Chart.yaml": []byte("apiVersion: v2\nname: app\nversion: 1.0.0\n")}
	for name, content := range contents {
		files[name] = []byte(content)
	}
	request := Request{Host: c.Context(), Now: c.now, Warn: func(text string) { c.warnings = append(c.warnings, text) }}
	if err := json.Unmarshal([]byte(values), &request.Values); err != nil {
		return nil, err
	}
	objects, err := Render(files, request)
	for _, object := range objects {
		text, err := json.Marshal(object)
		if err != nil {
			return nil, err
		}
		rendered = append(rendered, string(text))
	}
	return rendered, err
}

// field renders one template, and gives a map in its only object. It is nil if there is no object.
func (c *cluster) field(t *testing.T, template, path string) map[string]any {
	t.Helper()
	rendered, err := c.render(texts{"templates/a.yaml": template}, "{}")
	if err != nil {
		t.Fatal(err)
	}
	var object map[string]any
	if len(rendered) > 0 && json.Unmarshal([]byte(rendered[0]), &object) != nil {
		t.Fatal(rendered)
	}
	found, _ := chart.ValueAt(object, path).(map[string]any)
	return found
}

const secret = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\n"

func TestAFaultNamesItsFileAndLineAndQuotesNoValue(t *testing.T) {
	const file, subchart = "templates/a.yaml", "name: db\nversion: 1.0.0\n"
	for expected, files := range map[string]texts{
		`templates/a.yaml:2: function "nope" not defined`:     {file: "\n{{ nope }}"},
		`templates/a.yaml:1: function "env" not defined`:      {file: `{{ env "HOME" }}`},
		"templates/a.yaml:3: .Values.a.b: nil pointer":        {file: "\n\n{{ .Values.a.b }}"},
		"templates/a.yaml:2: no, on line 1 of the text given": {file: "\n" + `{{ tpl "{{ fail \"no\" }}" . }}`},
		"templates/_b.tpl:2: set it, reached from templates/a.yaml:1": {
			file: `{{ include "b" . }}`, "templates/_b.tpl": "{{ define \"b\" }}\n{{ required \"set it\" .Values.a }}{{ end }}",
		},
		"charts/db/templates/a.yaml:1: no":                      {"charts/db/Chart.yaml": subchart, "charts/db/" + file: `{{ fail "no" }}`},
		"templates/a.yaml:8: it gives bad YAML":                 {file: secret + "{{- if false }}\n  a: b\n{{- end }}\ndata: {{ .Values.password }}: b\n"},
		"templates/a.yaml:6: it gives an object":                {file: secret + "---\nkind: Pod\n"},
		"templates/a.yaml:1: metadata.generateName":             {file: "{apiVersion: v1, kind: Pod, metadata: {generateName: a}}"},
		"crds/a.yaml:3: it gives bad YAML":                      {"crds/a.yaml": "# a\n---\nb: c: d\n"},
		"values.yaml:2: mapping values":                         {"values.yaml": "a: 1\nb: c: d\n"},
		"values.schema.json: values.password: it must match ^a": {"values.schema.json": `{"properties": {"password": {"pattern": "^a"}}}`},
		"values.schema.json: it is not a JSON":                  {"values.schema.json": `{"type": 1}`},
		"charts/db.tgz: it is not a chart's .tgz":               {"charts/db.tgz": "text"},
		"Chart.yaml: the dependency db is not in":               {"Chart.yaml": subchart + "dependencies: [{name: db}]"},
		"Chart.yaml: a library chart cannot be":                 {"Chart.yaml": subchart + "type: library"},
		`Chart.yaml: apiVersion "v3" is not`:                    {"Chart.yaml": subchart + "apiVersion: v3"},
	} {
		_, err := newCluster().render(files, `{"password": "hunter2"}`)
		if _, isFault := errors.AsType[*davit.Error](err); !isFault {
			t.Errorf("want %s, got %v", expected, err)
		} else if !strings.HasPrefix(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %s, got %v", expected, err)
		}
	}
}

func TestHelmsHooksBecomeDavits(t *testing.T) {
	for given, expected := range map[string]map[string]any{
		"helm.sh/hook: pre-install": {"davit.dev/hook": "pre-install", "davit.dev/prune": "false"},
		"helm.sh/hook: 'Post-Delete, test, pre-rollback', helm.sh/hook-weight: '-3', helm.sh/hook-delete-policy: hook-succeeded": {
			"davit.dev/hook": "post-delete,pre-rollback", "davit.dev/wave": "-3", "davit.dev/hook-cleanup": "true",
		},
		"helm.sh/hook: test": nil,
	} {
		annotations := newCluster().field(t, secret+"  annotations: {"+given+"}\n", "metadata.annotations")
		maps.DeleteFunc(annotations, func(key string, _ any) bool { return strings.HasPrefix(key, "helm.sh/") })
		if !reflect.DeepEqual(annotations, expected) {
			t.Errorf("%s: %v", given, annotations)
		}
	}
}

func TestWhatIsNotSupportedIsWarnedOfByName(t *testing.T) {
	hook := func(annotations string) texts {
		return texts{"templates/a.yaml": secret + "  annotations: {helm.sh/hook: " + annotations + "}\n"}
	}
	for name, files := range map[string]texts{
		"crd-install":            hook("crd-install"),
		"hook-output-log-policy": hook("pre-install, helm.sh/hook-output-log-policy: hook-failed"),
		"getHostByName":          {"templates/a.yaml": `{{ getHostByName "a" }}{{ getHostByName "b" }}`},
		"by their order":         {"templates/a.yaml": `{{ range until 3 }}{{ $password := randAlpha 8 }}{{ end }}`},
		"https://example.com/s":  {"values.schema.json": `{"properties": {"a": {"$ref": "https://example.com/s#/a"}}}`},
	} {
		c := newCluster()
		if _, err := c.render(files, "{}"); err != nil || len(c.warnings) != 1 || !strings.Contains(c.warnings[0], name) {
			t.Errorf("%s: %q, %v", name, c.warnings, err)
		}
	}
}

func TestALookupGivesObjectsAsKubernetesClientDoes(t *testing.T) {
	c := newCluster()
	c.add(t, "v1", "Service", "a", `{"port": 10000000}`)
	template := `stringData: {one: "{{ (lookup "v1" "Service" "" "a").port }}", all: "{{ len (lookup "v1" "Service" "" "").items }}"}`
	if data := c.field(t, secret+template, "stringData"); data["one"] != "10000000" || data["all"] != "1" {
		t.Error(data)
	}
}

func TestAnEmptyListHasItemsOnlyOnAClusterThatServesItsKind(t *testing.T) {
	template := secret + `stringData: {served: {{ hasKey (lookup "v1" "Service" "" "") "items" }}, other: {{ len (lookup "v1" "Other" "" "") }}}`
	for options, hasItems := range map[string]bool{"": false, "{}": true} {
		c := newCluster()
		c.Kept[optionsKey] = options
		if data := c.field(t, template, "stringData"); data["served"] != hasItems || data["other"] != 0.0 {
			t.Errorf("%q: %v", options, data)
		}
	}
}

func TestATypedListGivesItsItems(t *testing.T) {
	for items, expected := range map[string]string{
		"": "", "items:": "", "metadata: {}\nitems:": "", "items: []": "",
		"items: [{metadata: {name: a}}]": `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"}}`,
	} {
		rendered, err := newCluster().render(texts{"templates/a.yaml": "apiVersion: v1\nkind: ConfigMapList\n" + items}, "{}")
		if err != nil || strings.Join(rendered, "") != expected {
			t.Errorf("%q: %v, %v", items, rendered, err)
		}
	}
}

func TestTheCRDsFolderIsSharedAndItsAPIsAreServedUnlessItIsSkipped(t *testing.T) {
	files := texts{
		"crds/a.yaml": `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a},
			spec: {group: example.com, names: {kind: A}, versions: [{name: v1, served: true}]}}`,
		"templates/a.yaml": secret + `served: {{ .Capabilities.APIVersions.Has "example.com/v1/A" }}`,
	}
	for options, expected := range map[string][2]bool{"": {true, false}, "{}": {true, true}, `{"skipCrds": true}`: {false, false}} {
		c := newCluster()
		c.Kept[optionsKey] = options
		rendered, err := c.render(files, "{}")
		all := strings.Join(rendered, "")
		if err != nil || expected != [2]bool{strings.Count(all, "davit.dev/shared") == 1, strings.HasSuffix(all, "true}")} {
			t.Errorf("%q: %v, %v", options, rendered, err)
		}
	}
}

func TestEveryRandomFunctionGivesWhatItGaveBefore(t *testing.T) {
	template := secret + "stringData:\n"
	for number, call := range []string{
		"randAlphaNum 20", "randAlpha 20", "randAscii 20", "randNumeric 20", "randBytes 20", "uuidv4", "randInt 0 1000000000",
		`shuffle "abcdefghijklmnop"`, `bcrypt "a"`, `htpasswd "a" "b"`, `encryptAES "a" "b"`, `genPrivateKey "rsa"`,
		`genPrivateKey "ed25519"`, `genCA "a" 1`, `genSelfSignedCert "a" nil nil 1`, `genCAWithKey "a" 1 (genPrivateKey "ecdsa")`,
		`list (randAlpha 20) (randAlpha 20) | uniq | rest | first | required "they are alike"`,
	} {
		template += fmt.Sprintf("  key%d: {{ %s | quote }}\n", number, call)
	}
	c := newCluster()
	first, again, elsewhere := c.field(t, template, "stringData"), c.field(t, template, "stringData"), newCluster().field(t, template, "stringData")
	for key := range first {
		if first[key] != again[key] || first[key] == elsewhere[key] {
			t.Errorf("%s: %v, then %v, and elsewhere %v", key, first[key], again[key], elsewhere[key])
		}
	}
}

func TestAPasswordStaysWhenAnotherIsGeneratedBeforeIt(t *testing.T) {
	const variable, use = "{{ $kept := randAlpha 20 }}\n", "stringData:\n  a: {{ $kept }}\n"
	c := newCluster()
	before := c.field(t, variable+secret+use, "stringData")
	if after := c.field(t, "{{ $new := randAlpha 20 }}"+variable+secret+use, "stringData"); after["a"] != before["a"] {
		t.Error(before, after)
	}
}

func TestACertificateIsReissuedForOtherNamesAndNearItsExpiry(t *testing.T) {
	c := newCluster()
	issue := func(name string) (authority, certificate string) {
		data := c.field(t, `{{ $ca := genCA "ca" 1000 }}{{ $own := genSignedCert "a" nil (list "`+name+`") 100 $ca }}`+
			secret+"stringData: {ca: {{ quote $ca.Cert }}, cert: {{ quote $own.Cert }}, key: {{ quote $own.Key }}}", "stringData")
		authority, certificate = data["ca"].(string), data["cert"].(string)
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(data["key"].(string)))
		if err != nil {
			t.Fatal(err)
		}
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(authority))
		if _, err := pair.Leaf.Verify(x509.VerifyOptions{DNSName: name, Roots: roots}); err != nil {
			t.Fatal(err)
		}
		return authority, certificate
	}
	firstAuthority, _ := issue("a.example.com")
	_, renamed := issue("b.example.com")
	c.now = c.now.AddDate(0, 0, 79)
	_, aged := issue("b.example.com")
	c.now = c.now.AddDate(0, 0, 2)
	if authority, renewed := issue("b.example.com"); authority != firstAuthority || aged != renamed || renewed == renamed {
		t.Error("only the certificate should change, and only in the last fifth of its life")
	}
}

func TestAFirstInstallTakesPasswordsFromTheSecretThatExists(t *testing.T) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	template := "{{ $a := randAlpha 9 }}" + secret + `data:
  a: {{ b64enc $a }}
  url: {{ print "db://" $a | b64enc }}
  twice: {{ randAlpha 9 | b64enc | b64enc }}
  new: {{ randAlpha 9 | b64enc }}
stringData:
  plain: {{ randAlpha 9 }}
`
	for revision, isUpgrade := range map[int]bool{1: false, 2: true} {
		c := newCluster()
		c.Revision = revision
		c.add(t, "v1", "Secret", "login", fmt.Sprintf(`{"data": {"a": %q, "twice": %q, "plain": %q}}`,
			encode("one"), encode(encode("two")), encode("three")))
		data, plain := c.field(t, template, "data"), c.field(t, template, "stringData")["plain"]
		for _, isInherited := range []bool{data["url"] == encode("db://one"), data["twice"] == encode(encode("two")), plain == "three"} {
			if isInherited == isUpgrade || data["new"] == nil {
				t.Errorf("upgrade %v: %v, %v", isUpgrade, data, plain)
			}
		}
	}
}

func TestAChartsVersionIsBothThePluginsAndTheAddons(t *testing.T) {
	description, err := Describe(chart.Files{"Chart.yaml": []byte("name: My_App.v1\nversion: v1.2\n")}, nil)
	text, _ := json.Marshal(description)
	for _, part := range []string{`"name":"my-app.v1"`, `"pluginVersion":"1.2.0"`, `"defaultVersion":"v1.2"`} {
		if !strings.Contains(string(text), part) {
			t.Errorf("%s is not in %s, %v", part, text, err)
		}
	}
}
