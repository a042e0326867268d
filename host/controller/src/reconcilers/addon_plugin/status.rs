//! Creates an AddonPlugin for each plugin in the catalog, and lists the loaded releases in its status.

use std::sync::Arc;

use davit_api::API_VERSION;
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::ports::{Cluster, Write};
use serde_json::{Value, json};

use crate::cluster::ClusterClient;
use crate::queue::{ReconcileLoop, ReconcileResult};
use crate::reconcile_context::ReconcileContext;
use crate::reconcilers::context::LeaderContext;

const KIND: &str = "AddonPlugin";
/// The lists in `AddonPluginStatus`. Each worker maintains its own entries in them.
const LISTS: [&str; 2] = ["releases", "refused"];

/// Keeps one AddonPlugin for each name in the catalog. It never returns.
pub(crate) async fn publish_plugins(leader: &LeaderContext) {
    let mut reconcile_loop = ReconcileLoop::new(KIND);
    loop {
        let ctx = reconcile_loop.begin();
        let requeue = reconcile_loop.finish(&ctx, publish_once(leader, &ctx), &leader.metrics).await;
        reconcile_loop.wait(requeue).await;
    }
}

async fn publish_once(leader: &LeaderContext, ctx: &Arc<ReconcileContext>) -> ReconcileResult {
    let (hub, catalog) = (ClusterClient::new(&leader.hub, ctx), leader.plugins.all(ctx));
    let (mut loaded, mut objects) =
        (catalog.statuses(), hub.watch(&Query::all(API_VERSION, KIND, "")).await?);
    // A plugin that is loading keeps the entries that the last host wrote.
    objects.retain(|object| !catalog.is_loading(object.name()));
    let mut result = Ok(None);
    for name in
        loaded.keys().filter(|name| objects.iter().all(|object| object.name() != *name)).collect::<Vec<_>>()
    {
        let mut object = Object::named(&ObjectRef::new(API_VERSION, KIND, "", name));
        object.set(&["spec"], json!({}));
        match hub.write(Write::Create(object)).await {
            Ok(created) => objects.extend(created),
            Err(error) => result = Err(error),
        }
    }
    for object in objects {
        let ours = json!(loaded.remove(object.name()).unwrap_or_default());
        result = match update(&object, &ours, &leader.options.worker_name) {
            None => result,
            // Since it was read, it may have gained sources, or another worker's entries.
            Some(Write::Delete { .. }) => hub.delete_if_unchanged(&object).await.and(result),
            Some(write) => hub.write(write).await.and(result),
        };
    }
    result
}

/// The write that replaces one worker's entries, if any is needed. If a race overwrites a worker's entries,
/// that write enqueues the worker, which restores them.
///
/// The status is handled as JSON so that other workers' entries are kept exactly as they are, including
/// fields that only another version of the host knows.
fn update(object: &Object, ours: &Value, worker: &str) -> Option<Write> {
    let worker_of = |entry: &Value| entry["worker"].as_str().unwrap_or_default().to_owned();
    let mut status = serde_json::Map::new();
    for list in LISTS {
        let others =
            object.items(&format!("/status/{list}")).iter().filter(|entry| worker_of(entry) != worker);
        let own = ours[list].as_array().into_iter().flatten().cloned().map(|mut entry| {
            if !worker.is_empty() {
                entry["worker"] = worker.into();
            }
            entry
        });
        let mut entries: Vec<_> = others.cloned().chain(own).collect();
        entries.sort_by_key(worker_of);
        if !entries.is_empty() {
            status.insert(list.into(), entries.into());
        }
    }
    let (target, uid) = (object.reference(), object.uid().to_owned());
    let was_listed = object.at("/status").as_object().is_some_and(|old| !old.is_empty());
    let has_sources = !object.items("/spec/sources").is_empty();
    match object.at("/status").as_object() {
        // An object that never listed anything was created by a user, or by a worker that is about to fill
        // it in.
        _ if status.is_empty() && !was_listed => None,
        _ if status.is_empty() && !has_sources => Some(Write::Delete { target, uid }),
        Some(old) if *old == status => None,
        _ => Some(Write::Status { target, uid, status: status.into() }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_status(status: Value) -> Object {
        let mut object = Object::named(&ObjectRef::new(API_VERSION, KIND, "", "tapp"));
        object.set(&["status"], status);
        object
    }

    #[test]
    fn workers_agree_on_one_status_and_keep_each_others_entries() {
        let (first, second) =
            (json!({"releases": [{"digest": "a"}]}), json!({"releases": [{"digest": "b"}]}));
        let both = json!({"releases": [{"digest": "a"}, {"digest": "b", "worker": "w"}]});

        let written = update(&with_status(first.clone()), &second, "w");
        assert!(matches!(written, Some(Write::Status { status, .. }) if status == both));
        assert_eq!(update(&with_status(both.clone()), &first, ""), None);
        assert_eq!(update(&with_status(both), &second, "w"), None);
    }

    #[test]
    fn an_object_with_sources_is_never_deleted() {
        let mut listed = with_status(json!({"releases": [{"digest": "a"}]}));
        listed.set(&["spec", "sources"], json!([{"url": "oci://example.com/tapp:1"}]));
        assert!(matches!(update(&listed, &json!({}), ""), Some(Write::Status { .. })));
    }

    #[test]
    fn the_object_is_deleted_with_its_last_entry() {
        let listed = with_status(json!({"refused": [{"source": "a.wasm"}]}));
        assert!(matches!(update(&listed, &json!({}), ""), Some(Write::Delete { .. })));
        assert_eq!(update(&listed, &json!({}), "w"), None);
        assert_eq!(update(&with_status(Value::Null), &json!({}), ""), None);
    }
}
