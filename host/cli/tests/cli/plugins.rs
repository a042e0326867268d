//! `davit plugin render` and `davit plugin inspect`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// A working directory, with `plugins` and `guests` linked into it.
struct PluginWorkdir(TempDir);

impl PluginWorkdir {
    fn new() -> Self {
        let workdir = Self(tempfile::tempdir().unwrap());
        for folder in ["plugins", "guests"] {
            let built = checkout().join("target").join(folder);
            assert!(built.is_dir(), "run make {folder}");
            std::os::unix::fs::symlink(built, workdir.0.path().join(folder)).unwrap();
        }
        workdir
    }

    fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::File::options()
            .create(true)
            .append(true)
            .open(path)
            .unwrap()
            .write_all(content.as_ref())
            .unwrap();
    }

    /// Runs `davit plugin` with these arguments. Returns stdout on exit code 0, and stderr on exit code 2.
    fn run(&self, words: &str) -> Result<String, String> {
        let output = Command::new(env!("CARGO_BIN_EXE_davit"))
            .arg("plugin")
            .args(words.split_whitespace())
            .current_dir(self.0.path())
            .env("DAVIT_CACHE_DIR", env!("CARGO_TARGET_TMPDIR"))
            .output()
            .unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() {
            return Ok(stdout);
        }
        assert_eq!((output.status.code(), stdout.as_str()), (Some(2), ""), "{stderr}");
        Err(stderr)
    }

    fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{words} -o json")).unwrap()).unwrap()
    }
}

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn yaml_blocks(page: &str) -> Vec<String> {
    let text = fs::read_to_string(checkout().join("docs").join(page)).unwrap();
    text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

#[test]
fn every_flag_of_render_reaches_the_plugin() {
    let workdir = PluginWorkdir::new();
    let text =
        "$(version) $(instance) $(kubernetes) $(serves:a.io/v1) $(serves:b.io/v1/B) $(serves:batch/v1beta1)";
    let object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"text": text}});
    workdir.append(
        "values.json",
        json!({"objects": [object], "refuseRender": "the next file was not merged"}).to_string(),
    );
    workdir.append("more.yaml", "refuseRender: null\nlookups: []");
    workdir.append(
        "found.yaml",
        "{apiVersion: c.io/v1, kind: C, metadata: {name: c, namespace: ns}, data: {k: v}}",
    );
    let words = r#"render guests/scripted.wasm --version v2 --name it --namespace ns --kube-version 1.21
        --api-versions a.io/v1,b.io/v1/B --values values.json --values more.yaml --objects found.yaml
        --set lookups=[{"apiVersion":"c.io/v1","kind":"C","name":"c","into":"b"}]"#;
    let objects = workdir.json(words);
    assert_eq!(objects[0]["metadata"], json!({"name": "a", "namespace": "ns"}));
    assert_eq!(objects[0]["data"]["text"], "v2 it v1.21.0 true true true");
    assert_eq!(objects[1]["data"], json!({"k": "v", "found": "true"}));
    assert_eq!(json!(davit_yaml::documents(workdir.run(words).unwrap().as_bytes()).unwrap()), objects);
}

#[test]
fn bad_input_exits_2_with_the_cause_and_prints_no_object() {
    let workdir = PluginWorkdir::new();
    workdir.append("bad.yaml", "a: 1\nb: [");
    workdir.append("policy/policy.yaml", "defaults: {permissions: {}}");
    let cases = [
        ("tapp-controller", "tapp-controller: there is no such file"),
        ("bad.yaml", "bad.yaml: it is not a WebAssembly component"),
        ("guests/future.wasm", "davit:addon@2.0.0"),
        ("plugins/manifests.wasm", "it is an engine"),
        ("guests/unruly.wasm --version v9", "v1"),
        ("guests/unruly.wasm --values bad.yaml", "bad.yaml: line 2"),
        ("guests/unruly.wasm --values absent.yaml", "absent.yaml: No such file"),
        ("guests/unruly.wasm --values - --objects -", "only once"),
        ("guests/unruly.wasm --set typo=1", "valid: do, in, n"),
        ("guests/unruly.wasm --set do=trap", "last words"),
        ("guests/unruly.wasm --set do=sleep", "more than 2s"),
        ("guests/unruly.wasm --set do=forbidden", "ClusterRole unruly"),
        ("guests/unruly.wasm --set do=snoop", "Secret kube-system/unruly"),
        ("guests/unruly.wasm --plugins policy", "policy.yaml"),
        ("guests/unruly.wasm --plugins absent", "there is no such directory"),
        ("guests/unruly.wasm --kube-version latest", "like v1.34.3"),
        ("guests/unruly.wasm --api-versions a/b/c", "is no API"),
    ];
    for (words, cause) in cases {
        let error = workdir.run(&format!("render {words}")).unwrap_err();
        assert!(error.contains(cause), "{words}: {error}");
    }
}

#[test]
fn inspect_warns_only_of_a_plugin_that_can_make_itself_an_administrator() {
    let workdir = PluginWorkdir::new();
    let text = workdir.run("inspect plugins/tapp-controller.wasm").unwrap();
    for expected in
        ["v1.2.1 (default)", "rbac: \"cluster-admin\" | \"minimal\"", "can make itself an administrator"]
    {
        assert!(text.contains(expected), "{text}");
    }
    let text = workdir.run("inspect guests/unruly.wasm").unwrap();
    assert!(
        text.contains("Writes:        ConfigMap in $target") && !text.contains("administrator"),
        "{text}"
    );
}

#[test]
fn the_manuals_bundle_renders_under_the_manuals_policy() {
    let workdir = PluginWorkdir::new();
    for block in yaml_blocks("bundles.md") {
        workdir.append(block.lines().next().unwrap().rsplit(' ').next().unwrap(), &block);
    }
    workdir.append("policy/policy.yaml", &yaml_blocks("plugins.md")[0]);
    let motd = |more: &str| {
        workdir.json(&format!("render motd --plugins plugins --plugins policy {more}"))[0]["data"]["motd"]
            .clone()
    };
    assert_eq!([motd(""), motd("--set text=Hello")], ["Ahoy, from v1.0.0", "Hello, from v1.0.0"]);
    let description = workdir.json("inspect motd --plugins plugins --plugins policy");
    assert_eq!([&description["name"], &description["limits"]["time"]], ["motd", "10s"]);
}

#[test]
fn real_manifests_render_unchanged_within_the_default_limits() {
    let Ok(corpus) = fs::read_dir(checkout().join("../shared/corpus/manifests")) else {
        // Unlike `eprintln!`, this is not captured.
        return writeln!(std::io::stderr(), "SKIPPED: no real manifests in ../shared/corpus/manifests")
            .unwrap();
    };
    let addons: Vec<_> =
        corpus.map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("SOURCES.tsv")).collect();
    assert!(!addons.is_empty());
    for addon in addons {
        let (workdir, mut expected) = (PluginWorkdir::new(), Vec::new());
        workdir.append("real/plugin.yaml", "name: real\nengine: manifests");
        let files = fs::read_dir(&addon)
            .map_or_else(|_| vec![addon.clone()], |files| files.map(|file| file.unwrap().path()).collect());
        for file in files {
            let yaml = fs::read(&file).unwrap();
            expected.extend(davit_yaml::manifests(&yaml).unwrap());
            workdir.append(&format!("real/v1/{}", file.file_name().unwrap().display()), yaml);
        }
        let rendered = workdir.json("render real --plugins plugins");
        assert_eq!(rendered.as_array().unwrap().len(), expected.len(), "{}", addon.display());
        for object in expected {
            assert!(
                rendered.as_array().unwrap().contains(&object),
                "{} {}",
                object["kind"],
                object["metadata"]["name"]
            );
        }
    }
}

#[test]
fn a_test_takes_values_from_its_flags_and_has_the_plugins_log_in_its_timeline() {
    let workdir = PluginWorkdir::new();
    workdir.append("trap.yaml", "steps: [install: {}, expect: {conditions: {Ready: false}}]");
    let text = workdir.run("test guests/unruly.wasm trap.yaml --no-checks --verbose --set do=trap").unwrap();
    assert!(text.contains("log     unruly render: last words"), "{text}");
}
