//! Conversions of plain objects.

mod flux;
mod helm;

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_engine::k8s::{Object, Query};
use serde_json::{Value, json};

use super::conversion::{Import, Request};
use super::lookups::Lookups;

/// An object in the namespace `apps`. `rest` is YAML, and is merged over that.
fn object(api_version: &str, kind: &str, name: &str, rest: &str) -> Object {
    let mut object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "apps"}});
    davit_engine::render::values::merge(
        object.as_object_mut().unwrap(),
        davit_yaml::values(rest.as_bytes()).unwrap(),
    );
    object.try_into().unwrap()
}

fn yaml(text: &str) -> Value {
    davit_yaml::value(text.as_bytes()).unwrap()
}

fn secret(name: &str, entries: &[(&str, &str)]) -> Object {
    let mut secret = object("v1", "Secret", name, "");
    entries.iter().for_each(|(key, text)| secret.set(&["data", key], BASE64_STANDARD.encode(text)));
    secret
}

/// Helm's record of one revision of the release `web`.
fn record(revision: u32, status: &str, chart_version: &str, values: &str, manifest: &str) -> Object {
    let files = json!([{"name": "values-prod.yaml", "data": BASE64_STANDARD.encode("tier: prod")}]);
    let chart = json!({"metadata": {"name": "Web_App", "version": chart_version}, "files": files});
    stored_record(revision, status, &json!({"chart": chart, "config": yaml(values), "manifest": manifest}))
}

fn stored_record(revision: u32, status: &str, release: &Value) -> Object {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(release.to_string().as_bytes()).unwrap();
    let encoded = BASE64_STANDARD.encode(gzip.finish().unwrap());
    let mut record = secret(&format!("sh.helm.release.v1.web.v{revision}"), &[("release", &encoded)]);
    let labels = json!({"owner": "helm", "name": "web", "status": status, "version": revision.to_string()});
    record.set(&["metadata", "labels"], labels);
    record
}

fn request() -> Request {
    Request {
        name: "web".into(),
        namespace: "apps".into(),
        addon_name: "web".into(),
        cluster: None,
        host_namespace: "davit-system".into(),
        connection_flags: vec!["--context=my prod".into()],
        arguments: vec!["import".into()],
    }
}

/// Runs a conversion on a cluster with `objects`, on which the user may not read the kind `forbidden`.
///
/// Whatever it prints must be YAML that holds exactly its objects, and no Secret.
fn run(
    objects: &[Object],
    forbidden: &str,
    convert: impl Fn(&Lookups) -> anyhow::Result<Import>,
) -> Result<Import, String> {
    let answer = |query: &Query| match query.kind == forbidden {
        true => Err("it is forbidden".into()),
        false => Ok(objects.iter().filter(|object| query.matches(object)).cloned().collect()),
    };
    let mut lookups = Lookups::default();
    let import = loop {
        let result = convert(&lookups);
        let Some(query) = lookups.unanswered() else { break result.map_err(|error| format!("{error:#}"))? };
        lookups.answer(query.clone(), answer(&query));
    };
    let printed = davit_yaml::manifests(import.to_yaml().unwrap().as_bytes()).unwrap();
    assert_eq!(json!(printed), json!(import.objects));
    for object in &import.objects {
        assert_ne!(object.kind(), "Secret");
        assert_eq!(davit_harness::schema_violations(object, [].iter()), [""; 0]);
    }
    Ok(import)
}

impl Import {
    fn spec(&self) -> &Value {
        self.objects.last().unwrap().at("/spec")
    }

    fn sources(&self) -> &Value {
        let plugin = self.objects.iter().find(|object| object.kind() == "AddonPlugin");
        plugin.map_or(&Value::Null, |plugin| plugin.at("/spec/sources"))
    }

    /// The values that a host would resolve from the printed objects and Secrets.
    fn values(&self) -> Value {
        use davit_engine::render::values::{ValuesSyntax, from_source, merge, source_ref};
        let spec: davit_api::AddonSpec = self.objects.last().unwrap().spec().unwrap();
        let mut values = serde_json::Map::new();
        for source in &spec.values_from {
            let target = source_ref(source, "davit-system");
            let holder = self.objects.iter().chain(&self.secrets).find(|it| target.refers_to(it));
            merge(&mut values, from_source(source, holder, ValuesSyntax::Helm).unwrap());
        }
        merge(&mut values, spec.values);
        values.into()
    }

    fn commands(&self) -> Vec<&str> {
        self.steps.iter().flat_map(|step| &step.commands).map(String::as_str).collect()
    }

    fn has_note(&self, words: &str) -> bool {
        self.notes.iter().any(|note| note.contains(words))
    }

    #[track_caller]
    fn assert_notes(&self, words: &[&str]) {
        words.iter().for_each(|words| assert!(self.has_note(words), "{words:?} is not in {:#?}", self.notes));
    }
}
