//! Helm's record of a release: JSON, compressed and in base64, in one Secret or ConfigMap for each revision.

use std::io::Read;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use davit_engine::k8s::{Object, Query};
use flate2::read::GzDecoder;
use serde_json::{Map, Value};

use super::lookups::Lookups;

/// A stored record has at most 1 MiB, which real ones expand to a few tens.
const MAX_RECORD_BYTES: u64 = 128 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(super) struct Release {
    /// `Secret`, or `ConfigMap` with `HELM_DRIVER=configmap`.
    pub(super) storage_kind: &'static str,
    /// Where it is installed. Flux may keep the records elsewhere.
    pub(super) namespace: String,
    pub(super) chart: String,
    pub(super) version: String,
    /// What the user supplied, without the chart's defaults.
    pub(super) values: Map<String, Value>,
    /// What was rendered, hooks included.
    pub(super) objects: Vec<Object>,
    /// What to tell the user if the newest revision is not a deployed one.
    pub(super) warning: Option<String>,
    record: Value,
}

impl Release {
    /// The deployed revision, or else the newest. None if there is no record.
    pub(super) fn find(lookups: &Lookups, namespace: &str, name: &str) -> Result<Option<Self>> {
        let list = |kind| {
            lookups.list(Query::all("v1", kind, namespace).labelled("owner", "helm").labelled("name", name))
        };
        let (storage_kind, records) = match list("Secret") {
            Ok(secrets @ [_, ..]) => ("Secret", secrets),
            secrets => match list("ConfigMap") {
                Ok(config_maps @ [_, ..]) => ("ConfigMap", config_maps),
                _ => (
                    "Secret",
                    secrets.map_err(|why| anyhow!("cannot list Helm's Secrets in {namespace}: {why}"))?,
                ),
            },
        };
        let number =
            |record: &&Object| record.label("version").and_then(|it| it.parse::<u64>().ok()).unwrap_or(0);
        let Some(newest) = records.iter().max_by_key(number) else { return Ok(None) };
        let status = newest.label("status").unwrap_or("unknown");
        ensure!(
            !status.starts_with("uninstall"),
            "the release {name} is {status}, so there is nothing to adopt"
        );
        let deployed = records.iter().filter(|it| it.label("status") == Some("deployed")).max_by_key(number);
        let chosen = deployed.unwrap_or(newest);
        let warning = (status != "deployed").then(|| {
            format!(
                "Revision {} of the release is {status}, so the cluster may hold a mix of revisions. This is \
                 revision {}. Wait for any upgrade that is under way.",
                number(&newest),
                number(&chosen)
            )
        });
        let record =
            decode(chosen).with_context(|| format!("{} is no record of Helm's", chosen.reference()))?;
        let text = |pointer| record.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        Ok(Some(Self {
            storage_kind,
            namespace: record["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(namespace).into(),
            chart: text("/chart/metadata/name"),
            version: text("/chart/metadata/version"),
            values: record["config"].as_object().cloned().unwrap_or_default(),
            objects: objects(&record),
            warning,
            record,
        }))
    }

    pub(super) fn has_hooks(&self) -> bool {
        self.record["hooks"].as_array().is_some_and(|hooks| !hooks.is_empty())
    }

    /// A file of the chart, other than its templates and its `values.yaml`.
    pub(super) fn file(&self, name: &str) -> Option<String> {
        let file = self.record["chart"]["files"].as_array()?.iter().find(|file| file["name"] == name)?;
        String::from_utf8(BASE64_STANDARD.decode(file["data"].as_str()?).ok()?).ok()
    }
}

/// The content of one key of a Secret or a ConfigMap.
pub(super) fn data(holder: &Object, key: &str) -> Option<Vec<u8>> {
    let stored = holder.at("/data")[key].as_str()?;
    if holder.kind() == "Secret" { BASE64_STANDARD.decode(stored).ok() } else { Some(stored.into()) }
}

fn decode(stored: &Object) -> Result<Value> {
    let encoded = data(stored, "release").context("it has no key release")?;
    let mut bytes = BASE64_STANDARD.decode(encoded).ok().context("it is not base64")?;
    // Early versions of Helm did not compress.
    if bytes.starts_with(&GZIP_MAGIC) {
        let compressed = std::mem::take(&mut bytes);
        GzDecoder::new(compressed.as_slice()).take(MAX_RECORD_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_RECORD_BYTES, "it expands to over {} MiB", MAX_RECORD_BYTES >> 20);
    }
    Ok(serde_json::from_slice(&bytes)?)
}

/// Each document is read by itself, so that one which only Helm accepts does not hide the others.
fn objects(record: &Value) -> Vec<Object> {
    let manifests = record["hooks"].as_array().into_iter().flatten().chain([record]);
    let documents = manifests.filter_map(|it| it["manifest"].as_str()).flat_map(|text| text.split("\n---"));
    let parsed = documents.filter_map(|text| davit_yaml::manifests(text.as_bytes()).ok());
    parsed.flatten().filter_map(|object| object.try_into().ok()).collect()
}
