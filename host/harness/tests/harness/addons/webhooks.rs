//! Admission webhooks that hang for longer than the host waits.

use std::sync::Arc;
use std::time::Duration;

use davit_engine::k8s::ObjectRef;
use davit_harness::{Fault, MemoryWorld, Request};

use super::*;

/// Installs `other` and an object whose writes get no answer for the first ten minutes.
fn install_beside_guarded(other: &Value) -> Rig {
    let rig = Rig::start();
    let answers_at = rig.world.now() + Duration::from_mins(10);
    rig.world.intercept(Arc::new(move |world: &MemoryWorld, request: &Request<'_>| {
        let is_guarded = request.write().is_some_and(|write| write.target().name == "guarded");
        (is_guarded && world.now() < answers_at).then_some(Fault::Hang(Duration::from_secs(30)))
    }));
    let guarded = config_map("guarded").annotated(keys::WAVE, "1");
    rig.apply("a", rendering(&[other, &guarded]).with(json!({"timeout": "15m"})));
    rig.wait(8 * 60);
    rig
}

#[test]
fn a_slow_request_uses_no_retries_if_the_addon_has_a_webhook() {
    let webhook = json!({
        "name": "v.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "clientConfig": {"service": {"namespace": "default", "name": "hook"}},
    });
    let target = ObjectRef::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "v");
    let rig = install_beside_guarded(&object(&target, json!({"webhooks": [webhook]})));
    let status = rig.reports("a", &["guarded", "no answer"]);
    assert_eq!((status.phase, status.retry_count), (Some(Phase::Initializing), 0));
    rig.wait(3 * 60);
    rig.ready("a");
}

#[test]
fn a_slow_request_uses_retries_if_it_has_none() {
    install_beside_guarded(&config_map("other")).stalled("a", "ApplyFailed");
}
