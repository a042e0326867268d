//! Reads the files, directories and standard input that `diff` and `render` are given with `-f`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::API_VERSION;
use davit_engine::k8s::{Object, ObjectRef, group_of};
use davit_engine::text::join_first;
use serde_json::Value;

use crate::input;
use crate::table::sanitize;

const DAVIT_KINDS: [&str; 4] = ["Addon", "AddonSet", "AddonPlugin", "TargetCluster"];
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// A directory with one of these is a chart or a bundle, whose files are templates.
const PLUGIN_FILES: [&str; 2] = ["Chart.yaml", "plugin.yaml"];

/// Davit's resources in the files, and the Secrets and ConfigMaps that those may name.
#[derive(Default)]
pub(crate) struct ResourceFiles {
    /// Each with the file and line where it starts.
    objects: BTreeMap<ObjectRef, (String, Object)>,
    skipped: Vec<String>,
    warnings: Vec<String>,
}

/// How a file came to be read.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Named,
    /// In a directory, where YAML that is no Kubernetes object is expected.
    Found,
}

impl ResourceFiles {
    /// Objects that name no namespace get `namespace`. What is left out is reported on stderr.
    pub(crate) fn read(paths: &[PathBuf], namespace: &str) -> Result<Self> {
        input::ensure_one_stdin(paths)?;
        let mut files = Self::default();
        for path in paths {
            let (mut listed, mut origin) = (vec![path.clone()], Origin::Named);
            if path != "-" && path.is_dir() {
                (listed, origin) = (list(path, &mut BTreeSet::new())?, Origin::Found);
            }
            for file in listed {
                let name = if file == *"-" { "standard input".into() } else { file.display().to_string() };
                let bytes = input::read(&file).with_context(|| name.clone())?;
                files.add_file(&name, &bytes, origin, namespace).context(name)?;
            }
        }
        files.warnings.iter().for_each(|warning| eprintln!("warning: {}", sanitize(warning)));
        if !files.skipped.is_empty() {
            let skipped = sanitize(&join_first(&files.skipped, ", "));
            eprintln!("{skipped}: skipped, since it is no Addon or AddonSet, nor an input of one");
        }
        Ok(files)
    }

    /// Sorted by kind, namespace and name, so that the order of the files does not matter.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().map(|(_, object)| object)
    }

    /// Like [`Self::objects`], each with its file and line.
    pub(crate) fn located(&self) -> impl Iterator<Item = (&str, &Object)> {
        self.objects.values().map(|(location, object)| (location.as_str(), object))
    }

    fn add_file(&mut self, name: &str, bytes: &[u8], origin: Origin, namespace: &str) -> Result<()> {
        let has_kind = |document: &Value| document.get("kind").is_some() || document[0].get("kind").is_some();
        let documents = match davit_yaml::manifests_with_lines(bytes) {
            Err(_) if origin == Origin::Found && !davit_yaml::documents(bytes)?.iter().any(has_kind) => {
                self.skipped.push(name.into());
                return Ok(());
            }
            documents => documents?,
        };
        for (line, document) in documents {
            let location = format!("{name}: line {line}");
            self.add(location, document, origin, namespace).with_context(|| format!("line {line}"))?;
        }
        Ok(())
    }

    fn add(&mut self, location: String, document: Value, origin: Origin, namespace: &str) -> Result<()> {
        let text = |field: &str| document[field].as_str().unwrap_or_default();
        let is_wanted = match (text("apiVersion"), text("kind")) {
            ("v1", "Secret" | "ConfigMap") => true,
            (API_VERSION, "WorkloadRollout") => false,
            (API_VERSION | "", kind) if DAVIT_KINDS.contains(&kind) => true,
            (api_version, kind) if group_of(api_version) == group_of(API_VERSION) => bail!(
                "Davit has no kind {kind:?} in {api_version}; use {API_VERSION} with one of {}",
                DAVIT_KINDS.join(", ")
            ),
            ("", _) | (_, "") => origin == Origin::Named,
            _ => false,
        };
        if !is_wanted {
            self.skipped.push(Object::try_from(document).map_or(location, |it| it.reference().to_string()));
            return Ok(());
        }
        let mut object = Object::try_from(document)?;
        match object.kind() {
            "AddonPlugin" => object.set_namespace(""),
            _ if object.namespace().is_empty() => object.set_namespace(namespace),
            _ => {}
        }
        let target = object.reference();
        if object.at("/sops").is_object() {
            self.warnings.push(format!("{location}: {target} is left out, since SOPS has encrypted it"));
            return Ok(());
        }
        let object = as_stored(object).with_context(|| target.to_string())?;
        match self.objects.insert(target.clone(), (location.clone(), object.clone())) {
            Some((earlier, other)) if other != object => {
                self.warnings.push(format!("{location}: this {target} replaces the one in {earlier}"));
            }
            _ => {}
        }
        Ok(())
    }
}

/// `object` without what only the server may set, and with a Secret's `stringData` as `data`.
fn as_stored(mut object: Object) -> Result<Object> {
    for field in ["managedFields", "resourceVersion", "uid"] {
        object.remove(&["metadata", field]);
    }
    for map in ["data", "stringData"] {
        let entries = match object.remove(&[map]) {
            Some(Value::Object(entries)) => entries,
            None | Some(Value::Null) => continue,
            Some(_) => bail!("{map} must be a map of `key: text` lines"),
        };
        for (key, value) in entries {
            ensure!(
                value.is_string() || value.is_null(),
                "{map}.{key} must be text; quote it, or put | before it"
            );
            let text = value.as_str().unwrap_or_default();
            let stored = match (object.kind(), map) {
                ("Secret", "stringData") => BASE64_STANDARD.encode(text),
                // The server accepts base64 that is broken into lines.
                ("Secret", _) => text.replace(['\r', '\n'], ""),
                (_, "data") => text.into(),
                _ => bail!("only a Secret has stringData; use data"),
            };
            object.set(&["data", &key], stored);
        }
    }
    Ok(object)
}

/// The YAML and JSON files in and below `directory`, sorted. `seen` stops a loop of symbolic links.
fn list(directory: &Path, seen: &mut BTreeSet<PathBuf>) -> Result<Vec<PathBuf>> {
    let context = || directory.display().to_string();
    if !seen.insert(directory.canonicalize().with_context(context)?) {
        return Ok(Vec::new());
    }
    let entries = fs::read_dir(directory).with_context(context)?.map(|entry| Ok(entry?.path()));
    let mut files = Vec::new();
    for path in entries.collect::<Result<BTreeSet<_>>>().with_context(context)? {
        let extension = path.extension().unwrap_or_default();
        if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
            continue;
        } else if path.is_dir() {
            if !is_plugin(&path) {
                files.extend(list(&path, seen)?);
            }
        } else if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            files.push(path);
        }
    }
    Ok(files)
}

/// People also give the name `plugin.yaml` to a file with an AddonPlugin, which has a `kind`.
fn is_plugin(directory: &Path) -> bool {
    PLUGIN_FILES.iter().any(|name| {
        let description = input::read(&directory.join(name)).ok().and_then(|it| davit_yaml::value(&it).ok());
        description.is_some_and(|it| it.get("name").is_some() && it.get("kind").is_none())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ADDON: &str =
        "{apiVersion: davit.dev/v1alpha1, kind: Addon, metadata: {name: a}, spec: {plugin: p}}";

    fn read(text: &str, origin: Origin) -> Result<ResourceFiles, String> {
        let mut files = ResourceFiles::default();
        files.add_file("f", text.as_bytes(), origin, "ns").map_err(|error| format!("{error:#}"))?;
        Ok(files)
    }

    #[test]
    fn other_kinds_are_skipped_but_a_mistyped_one_of_davits_is_refused() {
        for other in ["{apiVersion: kustomize.config.k8s.io/v1, kind: Kustomization}", "a: 1", "[a]", "text"]
        {
            let files = read(other, Origin::Found).unwrap();
            assert_eq!((files.objects.len(), files.skipped.len()), (0, 1), "{other}");
        }
        let of_k3s = ADDON.replace(API_VERSION, "k3s.cattle.io/v1");
        assert_eq!(read(&of_k3s, Origin::Named).unwrap().skipped, ["Addon a"]);
        for (old, new, cause) in [
            ("Addon", "AddOn", "no kind \"AddOn\""),
            ("v1alpha1", "v1", "use davit.dev/v1alpha1"),
            ("apiVersion", "apiversion", "`apiVersion`"),
            ("name: a", "", "`metadata.name`"),
            ("}}", "}}\n---\ntext", "line 3"),
        ] {
            let error = read(&ADDON.replace(old, new), Origin::Found).err().unwrap();
            assert!(error.contains(cause), "{error}");
        }
        assert!(read("a: 1", Origin::Named).is_err());
    }

    #[test]
    fn a_secret_is_read_as_the_server_would_store_it() {
        let secret = |rest| {
            read(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, {rest}}}"), Origin::Named)
        };
        let files = secret(r#"data: {a: "eA==", b: "eH\nk=\n"}, stringData: {a: z}"#).unwrap();
        let stored = files.objects().next().unwrap();
        assert_eq!((stored.namespace(), stored.at("/data")), ("ns", &json!({"a": "eg==", "b": "eHk="})));
        let error = secret("stringData: {pin: 123456}").err().unwrap();
        assert!(error.contains("stringData.pin must be text") && !error.contains("123456"), "{error}");
        let encrypted = secret("stringData: {a: 'ENC[x]'}, sops: {version: 3}").unwrap();
        assert!(encrypted.objects.is_empty() && encrypted.warnings[0].contains("SOPS"));
    }

    #[test]
    fn of_two_different_objects_with_one_name_the_last_counts_and_both_are_named() {
        assert!(read(&format!("{ADDON}\n---\n{ADDON}"), Origin::Named).unwrap().warnings.is_empty());
        let files = read(&format!("{ADDON}\n---\n{}", ADDON.replace(": p}", ": q}")), Origin::Named).unwrap();
        assert_eq!(files.objects().map(|it| it.text("/spec/plugin")).collect::<Vec<_>>(), ["q"]);
        assert_eq!(files.warnings, ["f: line 3: this Addon ns/a replaces the one in f: line 1"]);
    }

    #[test]
    fn a_directory_is_read_to_any_depth_without_hidden_files_charts_or_loops() {
        let root = tempfile::tempdir().unwrap();
        let wanted = ["a/deep/b.YML", "a/plugin.yaml", "c.json"];
        let others = [".git/x.yaml", "._c.yaml", "notes.md", "chart/Chart.yaml", "chart/templates/t.yaml"];
        for file in wanted.iter().chain(&others).map(|file| root.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(&file, if file.ends_with("Chart.yaml") { "name: c" } else { ADDON }).unwrap();
        }
        std::os::unix::fs::symlink(root.path(), root.path().join("a/loop")).unwrap();
        assert_eq!(list(root.path(), &mut BTreeSet::new()).unwrap(), wanted.map(|it| root.path().join(it)));
    }
}
