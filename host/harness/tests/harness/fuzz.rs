//! Mutated scenarios, renders and stored revisions, run through the whole reconciler core.

use std::io::Read;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::{Condition, keys};
use davit_engine::k8s::{Object, Query};
use davit_engine::render::offline;
use davit_harness::{ResultPrinter, Scenario, Simulation, SimulationError, TestSuite};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde_json::{Value, json};

use crate::sample::{SamplePlugin, config_map};

type SimulationResult<T> = Result<T, SimulationError>;

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

#[test]
fn fuzz_scenarios() {
    let folders = [
        "plugins/machine-api/scenarios",
        "plugins/tapp-controller/scenarios",
        "tests/guests/scripted/scenarios",
    ];
    let samples =
        [davit_fuzz::yaml_files(&folders).unwrap(), davit_fuzz::examples("scenarios.md").unwrap()].concat();
    let (suite, folder) = (TestSuite::new(SamplePlugin::default().loaded()), tempfile::tempdir().unwrap());
    let read = |input: &[u8]| match Scenario::parse(&folder.path().join("a.yaml"), input.into()) {
        Ok(scenario) => {
            let printed = ResultPrinter::default().result(&block_on(suite.run(&scenario)));
            assert!(!printed.contains('\u{1b}'), "a scenario's text can steer the terminal: {printed:?}");
            true
        }
        Err(error) => {
            assert!(error.to_string().contains("a.yaml"), "{error}");
            false
        }
    };
    davit_fuzz::bytes(200, samples, read).unwrap();
}

#[test]
fn fuzz_values_schemas() {
    let nested = json!({"default": {}, "properties": {"c": {"$ref": "#/$defs/a"}, "d": {"$ref": "#"}}});
    let schema = json!({
        "type": "object",
        "properties": {"a": {"allOf": [{"$ref": "#/$defs/a"}]}, "b": nested, "list": {"items": {"$ref": "#/properties/b"}}},
        "additionalProperties": false,
        "$defs": {"a": {"type": "string", "pattern": "^a+$", "default": "a", "enum": ["a"]}},
    });
    let read = |input: &Value| {
        let mut plugin = SamplePlugin::default();
        plugin.description.values_schema = input.get("schema").cloned();
        let values = input["values"].as_object().cloned().unwrap_or_default();
        block_on(offline::render(&plugin, offline::OfflineRequest { values, ..Default::default() })).is_ok()
    };
    davit_fuzz::json(300, vec![json!({"schema": schema, "values": {"a": "a", "list": [{}]}})], read).unwrap();
}

/// The sample at v1, beside a ConfigMap that it does not own.
async fn installed(plugin: SamplePlugin) -> SimulationResult<Simulation> {
    let mut simulation = Simulation::default();
    simulation.set_plugins([plugin.loaded()]);
    simulation.create(Object::named(&config_map("site"))).await?;
    simulation.install("web", json!({"plugin": "web", "values": {"extras": ["a"]}})).await?;
    simulation.settle().await?;
    Ok(simulation)
}

async fn is_ready(simulation: &Simulation) -> SimulationResult<bool> {
    let status = simulation.status("web").await?.unwrap_or_default();
    Ok(status.condition(Condition::READY).is_some_and(Condition::is_true))
}

/// Whatever happened before, the host settles after each change and leaves the foreign ConfigMap alone.
async fn upgrade_and_remove(mut simulation: Simulation) -> SimulationResult<()> {
    let foreign_objects = simulation.get(&config_map("site")).await?;
    simulation.change("web", json!({"version": "v3", "values": null})).await?;
    simulation.wait(Duration::from_secs(400)).await?;
    simulation.delete(&simulation.addon("web")).await?;
    simulation.wait(Duration::from_secs(60)).await?;
    assert!(foreign_objects.is_some() && simulation.get(&config_map("site")).await? == foreign_objects);
    Ok(())
}

#[test]
fn fuzz_renders() {
    let files = ["plugins/machine-api/scenarios/snapshots", "plugins/tapp-controller/scenarios/snapshots"];
    let mut samples: Vec<_> = davit_fuzz::yaml_files(&files)
        .unwrap()
        .iter()
        .flat_map(|file| davit_yaml::manifests(file).unwrap())
        .collect();
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}});
    let annotations =
        json!({keys::HOOK: "pre-upgrade,post-delete", keys::WAVE: "-1", keys::UPDATE: "recreate"});
    let metadata = json!({"name": "hook", "annotations": annotations});
    samples.push(
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": pod}}),
    );
    samples.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"a": "b"}, "data": {"c": "ZA=="}}));

    let render = async |object: &Value| {
        let mut plugin = SamplePlugin::default();
        plugin.description.permissions =
            serde_json::from_value(json!({"write": [{"kinds": ["*"]}], "read": [{"kinds": ["*"]}]})).unwrap();
        plugin.tamper = |context, objects| {
            objects.extend(context.values["text"].as_str().map(|text| text.parse::<Value>().unwrap()))
        };
        let mut simulation = installed(plugin).await?;
        simulation.change("web", json!({"values": {"text": object.to_string()}})).await?;
        simulation.wait(Duration::from_secs(10)).await?;
        let is_accepted = is_ready(&simulation).await?;
        upgrade_and_remove(simulation).await.map(|()| is_accepted)
    };
    // The sandbox lets only well-formed objects reach the core.
    let read = |object: &Value| Object::try_from(object.clone()).is_ok() && block_on(render(object)).unwrap();
    davit_fuzz::json(60, samples, read).unwrap();
}

/// The sample at v2, and the Secret of that revision.
async fn upgraded() -> SimulationResult<(Simulation, Object)> {
    let mut simulation = installed(SamplePlugin::default()).await?;
    simulation.change("web", json!({"version": "v2", "values": {"extras": ["b"]}})).await?;
    simulation.settle().await?;
    let secrets = simulation.read(&Query::all("v1", "Secret", "davit-system")).await?;
    let newest = secrets.into_iter().find(|secret| secret.name().ends_with(".2")).unwrap();
    Ok((simulation, newest))
}

#[test]
fn fuzz_stored_revisions() {
    let stored = BASE64_STANDARD.decode(block_on(upgraded()).unwrap().1.text("/data/revision")).unwrap();
    let sample = serde_json::from_reader(GzDecoder::new(stored.as_slice())).unwrap();

    let restore = async |revision: &Value| {
        let ((mut simulation, secret), mut compressed) = (upgraded().await?, Vec::new());
        GzEncoder::new(revision.to_string().as_bytes(), Compression::fast())
            .read_to_end(&mut compressed)
            .unwrap();
        let mut damaged = Object::named(&secret.reference());
        for path in [&["metadata", "labels"][..], &["metadata", "annotations"], &["type"], &["data"]] {
            damaged.set(path, secret.at(&format!("/{}", path.join("/"))).clone());
        }
        damaged.set(&["data", "revision"], BASE64_STANDARD.encode(compressed));
        simulation.delete(&secret.reference()).await?;
        simulation.create(damaged).await?;
        simulation.start_host();
        simulation.wait(Duration::from_secs(10)).await?;
        let is_accepted = is_ready(&simulation).await?;
        upgrade_and_remove(simulation).await.map(|()| is_accepted)
    };
    davit_fuzz::json(60, vec![sample], |revision| block_on(restore(revision)).unwrap()).unwrap();
}
