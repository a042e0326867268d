//! Records Kubernetes events.

use davit_engine::k8s::{Object, Query};
use davit_engine::ports::Event;
use http::Method;
use jiff::Timestamp;
use serde_json::json;

use super::api::{ApiClient, ApiRequest};
use super::scope::QueryScope;

/// The API server's limit for a note.
const MAX_NOTE_BYTES: usize = 1024;

/// Logs the event and records it. A failure is only logged.
pub(crate) async fn emit(hub: &ApiClient, subject: &Object, event: &Event) {
    tracing::info!(reason = event.reason.as_str(), note = ?event.note, "event");
    let namespace = if subject.namespace().is_empty() { "default" } else { subject.namespace() };
    let now = format!("{:.0}", Timestamp::now());
    // Names sort by time, which keeps the events of one second in order.
    let prefix = subject.name()[..subject.name().floor_char_boundary(200)].trim_end_matches(['-', '.']);
    let body = json!({
        "metadata": {"name": format!("{prefix}.{:x}", Timestamp::now().as_nanosecond())},
        "involvedObject": {
            "apiVersion": subject.api_version(),
            "kind": subject.kind(),
            "namespace": subject.namespace(),
            "name": subject.name(),
            "uid": subject.uid(),
        },
        "type": if event.warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": event.note[..event.note.floor_char_boundary(MAX_NOTE_BYTES)],
        "source": {"component": "davit"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    let events = QueryScope::known(Query::all("v1", "Event", namespace), "events");
    if let Err(failure) = hub.send(ApiRequest::new(Method::POST, events.collection_path(), &body)).await {
        tracing::warn!(%failure, reason = event.reason.as_str(), "cannot record an event");
    }
}
