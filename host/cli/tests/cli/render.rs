//! `davit render`.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const BUNDLE: &str =
    "{name: echo, engine: manifests, pluginVersion: 1.0.0, permissions: {write: [{kinds: [Pod]}]}}";

const SET: &str = r#"
apiVersion: davit.dev/v1alpha1
kind: AddonSet
metadata: {name: dns}
spec:
  clusterSelector: {matchExpressions: [{key: ring, operator: Exists}]}
  clusterValues: {cidr: "${cluster.values.cidr}"}
  template:
    spec:
      plugin: echo
      version: v1
      valuesFrom:
      - {kind: ConfigMap, name: defaults}
      - {kind: Secret, name: "${cluster.name}-dns", key: token, targetPath: token}
      imageRegistries: [{from: docker.io, to: mirror.example.com}]
  overrides:
  - clusterSelector: {matchLabels: {ring: canary}}
    version: v2
    values: {size: 1}
    patches: [{target: {kind: Pod}, patch: "spec: {priorityClassName: low}"}]
"#;

const INPUTS: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: defaults}
data: {values.yaml: "size: 3"}
---
{apiVersion: v1, kind: Secret, metadata: {name: a-dns}, stringData: {token: of-a}}
---
{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}
"#;

fn cluster(name: &str, labels: Value) -> String {
    let spec = json!({"kubeconfigSecretRef": {"name": name}, "values": {"cidr": format!("net-{name}")}});
    let metadata = json!({"name": name, "labels": labels});
    json!({"apiVersion": "davit.dev/v1alpha1", "kind": "TargetCluster", "metadata": metadata, "spec": spec})
        .to_string()
}

/// A directory with the plugins `echo` and `scripted`, and with a set and three clusters in `git/`.
fn workdir() -> TempDir {
    let workdir = tempfile::tempdir().unwrap();
    let template = |version| {
        format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{name: echo}}\nspec:\n  containers:\n  - name: echo\n    \
             image: echo:{version}\n    args: {{{{ [values.cidr, values.size | string, values.token] | tojson }}}}\n"
        )
    };
    for (file, content) in [
        ("plugins/echo/plugin.yaml", BUNDLE.to_owned()),
        ("plugins/echo/v1/pod.yaml.j2", template("v1")),
        ("plugins/echo/v2/pod.yaml.j2", template("v2")),
        ("git/set.yaml", SET.into()),
        ("git/inputs.yml", INPUTS.into()),
        ("git/clusters/a.json", cluster("a", json!({"ring": "canary"}))),
        ("git/clusters/b.json", cluster("b", json!({"ring": "rest"}))),
        ("git/clusters/c.json", cluster("c", json!({}))),
    ] {
        let path = workdir.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let built = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target");
    for file in ["plugins/manifests.wasm", "guests/scripted.wasm"].map(|file| built.join(file)) {
        fs::copy(&file, workdir.path().join("plugins").join(file.file_name().unwrap())).unwrap();
    }
    workdir
}

/// Returns stdout on exit code 0, and stderr on exit code 2. The command gets no kubeconfig and no home.
fn render(workdir: &TempDir, words: &str, input: &str) -> Result<String, String> {
    let mut child = Command::new(env!("CARGO_BIN_EXE_davit"))
        .args(["render", "--plugins", "plugins"])
        .args(words.split_whitespace())
        .current_dir(workdir.path())
        .env_clear()
        .env("DAVIT_CACHE_DIR", env!("CARGO_TARGET_TMPDIR"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() {
        return Ok(stdout);
    }
    assert_eq!((output.status.code(), stdout.as_str()), (Some(2), ""), "{stderr}");
    Err(stderr)
}

fn json(workdir: &TempDir, words: &str, input: &str) -> Vec<Value> {
    serde_json::from_str(&render(workdir, &format!("{words} -o json"), input).unwrap()).unwrap()
}

#[test]
fn a_set_gives_each_matching_cluster_its_own_values_version_and_patches() {
    let workdir = workdir();
    let rendered = json(&workdir, "-f git --kube-version 1.33", "");
    let pod = |image: &str, args| json!([{"name": "echo", "image": format!("mirror.example.com/library/{image}"), "args": args}]);
    let expected = json!([
        ["davit-system/dns-a", [], {"containers": pod("echo:v2", ["net-a", "1", "of-a"]), "priorityClassName": "low"}],
        [
            "davit-system/dns-b",
            ["Secret davit-system/b-dns is not in the files, so token is UNKNOWN-SECRET-VALUE"],
            {"containers": pod("echo:v1", ["net-b", "3", "UNKNOWN-SECRET-VALUE"])},
        ],
    ]);
    let summary = |it: &Value| json!([it["addon"], it["notes"], it["objects"][0]["spec"]]);
    assert_eq!(Value::from_iter(rendered.iter().map(summary)), expected);

    let yaml = render(&workdir, "-f git --cluster b", "").unwrap();
    assert_eq!(json!(davit_yaml::manifests(yaml.as_bytes()).unwrap()), rendered[1]["objects"]);
    assert!(
        yaml.starts_with("---\n# Addon davit-system/dns-b, on b\n") && yaml.contains("--kube-version"),
        "{yaml}"
    );
    let reordered = render(&workdir, "-f git/clusters -f - -f git/inputs.yml --cluster b", SET);
    assert_eq!(reordered.unwrap(), yaml);

    let unused = SET.replace("version: v1\n", "version: v1\n      images: [{name: absent, newTag: x}]\n");
    let warned = render(&workdir, "-f git/clusters -f - -f git/inputs.yml", &unused).unwrap();
    assert!(warned.contains("# Note: spec.images[0] (absent) matches no image"), "{warned}");
}

#[test]
fn lookups_and_unknown_kinds_are_named_until_the_objects_are_given() {
    let workdir = workdir();
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}});
    let lookup =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "ns", "name": "c", "into": "found"});
    let spec = json!({"plugin": "scripted", "values": {"objects": [widget], "lookups": [lookup]}});
    let addon =
        json!({"apiVersion": "davit.dev/v1alpha1", "kind": "Addon", "metadata": {"name": "a"}, "spec": spec});
    let unknown = json(&workdir, "-f -", &addon.to_string())[0]["notes"].to_string();
    for words in
        ["Kubernetes is taken to be v1.", "lookup of ConfigMap ns/c found nothing", "namespaced: Widget"]
    {
        assert!(unknown.contains(words), "{unknown}");
    }
    fs::write(
        workdir.path().join("c.yaml"),
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: ns}}",
    )
    .unwrap();
    let told = "-f - --objects c.yaml --kube-version 1.33 --api-versions example.com/v1/Widget";
    assert_eq!(json(&workdir, told, &addon.to_string())[0]["notes"], json!([]));
}

#[test]
fn bad_input_prints_no_objects_and_names_its_cause() {
    let workdir = workdir();
    let all = "-f git/clusters -f git/inputs.yml -f -";
    let addon = "{apiVersion: davit.dev/v1alpha1, kind: Addon, metadata: {name: x}, spec: {plugin: echo, clusterName: z}}";
    for (words, input, cause) in [
        ("-f git/clusters -f -", SET.into(), "key values.yaml of ConfigMap defaults is missing"),
        ("-f git/inputs.yml -f -", SET.into(), "no TargetCluster in the namespace davit-system"),
        (
            all,
            SET.replace("clusterValues", "clustervalues"),
            "line 2: AddonSet davit-system/dns: spec.clustervalues: unknown",
        ),
        (all, SET.replace("values.cidr", "values.other"), "on a, would stall"),
        (all, SET.replace("kind: Pod", "kind: Job"), "Addon davit-system/dns-a would stall"),
        (all, SET.replace("plugin: echo", "plugin: other"), "needs the plugin other"),
        (all, addon.into(), "TargetCluster davit-system/z, which is not in the files"),
        ("-f git/clusters", String::new(), "no Addon or AddonSet"),
        ("-f git --cluster z", String::new(), "--cluster z"),
        ("-f - -f -", String::new(), "only once"),
        ("-f nowhere", String::new(), "nowhere: No such file"),
    ] {
        let error = render(&workdir, words, &input).unwrap_err();
        assert!(error.contains(cause), "{words}: {error}");
    }
}
