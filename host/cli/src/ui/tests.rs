//! The pages, rendered from plain values.

mod causes;
mod fleet;
mod reads;
mod safety;
mod states;

use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::{API_VERSION, Revisions};
use davit_engine::addon::Revision;
use davit_engine::health::{HealthStatus, Verdict};
use davit_engine::k8s::{Object, ObjectRef};
use serde_json::{Value, json};

use super::advice::Commands;
use super::location::{Location, Route};
use super::pages::{self, AddonReads, Context, Events, History, Reads};
use super::server::is_own_host;
use super::store::{Failure, Kind, Store, Update};
use crate::view::{AddonDetail, AddonRow, ObjectNode};

const NOW: &str = "2026-01-01T00:00:00Z";
const MARKUP: &str = "\"><script>alert(1)</script>";

fn object(kind: Kind, name: &str, spec: Value, mut status: Value) -> Object {
    status["observedGeneration"] = json!(1);
    let metadata = json!({"namespace": "ns", "name": name, "generation": 1});
    let kind = format!("{kind:?}");
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
        .try_into()
        .unwrap()
}

fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": NOW})
}

/// Ready if `reason` is empty, and else Stalled.
fn status(reason: &str) -> Value {
    let holds = condition(if reason.is_empty() { "Ready" } else { "Stalled" }, "True", "R", reason);
    json!({"version": "v1", "reason": reason, "conditions": [holds]})
}

fn addon(name: &str, reason: &str) -> Object {
    object(Kind::Addon, name, json!({"plugin": "p"}), status(reason))
}

fn member(set: &str, cluster: &str, reason: &str) -> Object {
    let mut addon = addon(&format!("{set}-{cluster}"), reason);
    addon.set(&["metadata", "labels", "davit.dev/set"], set);
    addon.set(&["spec", "clusterName"], cluster);
    addon
}

fn set(name: &str, rollout: Value, status: Value) -> Object {
    object(Kind::AddonSet, name, json!({"template": {"spec": {"plugin": "p"}}, "rollout": rollout}), status)
}

fn store(objects: impl IntoIterator<Item = Object>) -> Store {
    let mut store = Store::default();
    for object in objects {
        let kind = Kind::ALL.into_iter().find(|kind| format!("{kind:?}") == object.kind()).unwrap();
        store.apply(Update::Listed(kind, object));
    }
    for kind in Kind::ALL {
        store.apply(Update::ListEnded(kind));
    }
    store
}

fn render_with(store: &Store, target: &str, reads: &Reads) -> String {
    let (snapshot, location) = (&store.snapshot(), &Location::parse(target));
    let context = Context { snapshot, location, commands: &Commands::default(), now: NOW.parse().unwrap() };
    pages::document(location, "hub", &pages::content(&context, reads).unwrap()).unwrap()
}

fn render(store: &Store, target: &str) -> String {
    render_with(store, target, &Reads::Set(Events::of(Ok(Vec::new()))))
}

/// Asserts that the page's text has the `phrases`, in this order.
#[track_caller]
fn assert_reads(html: &str, phrases: &[&str]) {
    let texts = html.split('<').map(|tag| tag.split_once('>').map_or("", |(_, text)| text));
    let text = texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    let mut rest = text.as_str();
    for phrase in phrases {
        rest =
            rest.split_once(phrase).unwrap_or_else(|| panic!("{phrase:?} is missing or early in: {text}")).1;
    }
}

/// It has `secret` as a value from a Secret, a kept value and a Secret's data, each also in a ConfigMap.
fn revision(number: i64, note: &str, secret: &str) -> Revision {
    let [given, kept, data] = ["given", "kept", "data"].map(|source| format!("{secret}-{source}"));
    let object = |kind: &str, field: &str, data: Value| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "app"}, field: data});
    let objects = [
        object("ConfigMap", "data", json!({"note": note, "given": given, "kept": kept, "copy": data})),
        object("Secret", "stringData", json!({"password": data})),
    ];
    let render = json!({
        "pluginVersion": "1.0.0", "pluginDigest": "", "givenValues": "digest",
        "context": davit_engine::plugin::Context { values: json!({"token": given}), ..Default::default() },
        "manifest": {"objects": objects, "hooks": [], "createdByWorkload": []},
        "kept": {"key": kept}, "secretValues": [given],
    });
    let revision = json!({
        "number": number, "created": NOW, "purpose": "upgrade", "render": render, "steps": [], "lineage": "x",
        "inherited": [], "found": [], "helmReleases": [], "versionBefore": "",
        "requests": davit_api::Requests::default(),
    });
    serde_json::from_value(revision).unwrap()
}

/// The page of a failed Addon, whose pod's verdict and event say `message`.
fn addon_page(target: &str, message: &str, revisions: anyhow::Result<Vec<Revision>>) -> String {
    let node = |kind, children| ObjectNode {
        target: ObjectRef::new("v1", kind, "ns", "web"),
        verdict: Verdict { status: HealthStatus::Degraded, message: message.into() },
        children,
    };
    let tree = vec![node("Deployment", vec![node("Pod", Vec::new())])];
    let detail =
        AddonDetail::of(&addon("a", &format!("TimedOut: Deployment ns/web: pod web: {MARKUP}")), Ok(tree));
    let event = json!({"type": "Warning", "reason": "Failed", "message": MARKUP, "lastTimestamp": NOW});
    let history = revisions.map(|all| {
        Arc::new(History::of(
            all.into_iter().map(Ok).collect(),
            &Revisions::default(),
            &Location::parse(target),
        ))
    });
    let reads = AddonReads::new(detail, Vec::new(), Events::of(Ok(vec![event])), history);
    render_with(&store([]), target, &Reads::Addon(Ok(Some(Box::new(reads)))))
}

fn node(kind: &str, name: &str, status: HealthStatus) -> ObjectNode {
    let verdict = Verdict { status, message: String::new() };
    ObjectNode { target: ObjectRef::new("v1", kind, "ns", name), verdict, children: Vec::new() }
}

fn page_of(
    store: &Store,
    addon: &Object,
    tree: Vec<ObjectNode>,
    history: anyhow::Result<Arc<History>>,
) -> String {
    let reads =
        AddonReads::new(AddonDetail::of(addon, Ok(tree)), Vec::new(), Events::of(Ok(Vec::new())), history);
    render_with(store, "/addons/ns/a", &Reads::Addon(Ok(Some(Box::new(reads)))))
}

fn page_without_history(store: &Store, addon: &Object, tree: Vec<ObjectNode>) -> String {
    page_of(store, addon, tree, Err(anyhow::anyhow!("forbidden")))
}
