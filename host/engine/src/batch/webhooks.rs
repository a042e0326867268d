//! Asks a rollout's webhooks whether it may go on.

use std::time::Duration;

use async_trait::async_trait;
use davit_api::{Problem, Reason, Webhook, WebhookMethod, WebhookType};
use serde_json::{Value, json};

use crate::k8s::Object;

/// How long to wait before a webhook that failed is called again.
pub(crate) const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// The engine's only way to reach anything but a cluster. No error quotes the URL, which may hold a token.
#[async_trait]
pub trait Caller: Send + Sync {
    /// Says why `url` will never be called, if so. It makes no request.
    fn check(&self, url: &str) -> Result<(), String>;

    /// Makes one request, if [`Caller::check`] allows it, and gives the status of the answer.
    async fn call(&self, request: Request<'_>) -> Result<u16, String>;
}

/// One HTTP request.
#[derive(Clone, PartialEq)]
pub struct Request<'a> {
    /// Its method.
    pub method: WebhookMethod,
    /// As the user wrote it.
    pub url: &'a str,
    /// Sent as JSON.
    pub body: Value,
    /// For the whole exchange.
    pub timeout: Duration,
}

/// What webhooks are told.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Occasion<'a> {
    /// Webhooks of other types are not called.
    pub(crate) moment: WebhookType,
    /// The object that rolls out.
    pub(crate) subject: &'a Object,
    /// The state that it is in.
    pub(crate) phase: &'a str,
    /// The revision that it moves to.
    pub(crate) revision: &'a str,
    /// The index of the batch, for a batch's webhooks.
    pub(crate) batch: Option<u32>,
}

/// Finds a webhook that could never pass, so that a rollout need not stop at it half-way.
pub(crate) fn check<'a>(
    caller: &dyn Caller,
    hooks: impl IntoIterator<Item = &'a Webhook>,
) -> Result<(), Problem> {
    hooks.into_iter().try_for_each(|hook| {
        let refused = |cause| Reason::WebhookNotAllowed.because(about(hook, cause));
        if hook.timeout.is_some_and(|timeout| timeout.0.is_zero() || timeout.0 > Webhook::LONGEST_TIMEOUT) {
            return Err(refused("its timeout must be over 0s and at most 1m".into()));
        }
        caller.check(&hook.url).map_err(refused)
    })
}

/// Calls the webhooks of one moment in order, up to the first that fails. A retry starts from the
/// first again, so each is called at least once.
pub(crate) async fn call(
    caller: &dyn Caller,
    hooks: &[Webhook],
    occasion: Occasion<'_>,
) -> Result<(), Problem> {
    for hook in hooks.iter().filter(|hook| hook.kind == occasion.moment) {
        let cause = match caller.call(request(hook, occasion)).await {
            Ok(status) if is_success(hook, status) => continue,
            Ok(status) => format!("it answered {status}"),
            Err(cause) => cause,
        };
        return Err(Reason::WebhookFailed.because(about(hook, cause)));
    }
    Ok(())
}

fn request<'a>(hook: &'a Webhook, occasion: Occasion<'_>) -> Request<'a> {
    let Occasion { subject, phase, revision, batch, .. } = occasion;
    let mut body = json!({
        "kind": subject.kind(),
        "name": subject.name(),
        "namespace": subject.namespace(),
        "phase": phase,
        "revision": revision,
    });
    if let Some(batch) = batch {
        body["batch"] = batch.into();
    }
    if !hook.metadata.is_empty() {
        body["metadata"] = json!(hook.metadata);
    }
    Request { method: hook.method.unwrap_or_default(), url: &hook.url, body, timeout: hook.timeout() }
}

fn is_success(hook: &Webhook, status: u16) -> bool {
    match hook.expected_status.as_slice() {
        [] => (200..300).contains(&status),
        expected => expected.contains(&status.into()),
    }
}

fn about(hook: &Webhook, cause: String) -> String {
    format!("the {} webhook {:?}: {cause}", hook.kind, hook.name)
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use futures::FutureExt;

    use super::*;
    use crate::testing::object;

    /// Answers with the status that a URL ends in.
    #[derive(Default)]
    struct Echo(Mutex<Vec<Value>>);

    #[async_trait]
    impl Caller for Echo {
        fn check(&self, url: &str) -> Result<(), String> {
            url.starts_with("http://allowed/").then_some(()).ok_or_else(|| "its host is not allowed".into())
        }

        async fn call(&self, request: Request<'_>) -> Result<u16, String> {
            self.0.lock().unwrap().push(request.body);
            Ok(request.url.rsplit('/').next().unwrap().parse().unwrap())
        }
    }

    fn hook(kind: &str, status: u16, more: Value) -> Webhook {
        let mut hook = json!({"type": kind, "name": "gate", "url": format!("http://allowed/{status}")});
        json_patch::merge(&mut hook, &more);
        serde_json::from_value(hook).unwrap()
    }

    fn before_a_batch(hooks: &[Webhook]) -> (Result<(), String>, Vec<Value>) {
        let (caller, moment) = (Echo::default(), WebhookType::PreBatchRollout);
        let subject = &object("davit.dev/v1alpha1/Rollout/web", json!({"metadata": {"namespace": "shop"}}));
        let occasion = Occasion { moment, subject, phase: "starting", revision: "v2", batch: Some(1) };
        let outcome = call(&caller, hooks, occasion).now_or_never().unwrap();
        (outcome.map_err(|problem| problem.message), caller.0.into_inner().unwrap())
    }

    #[test]
    fn any_2xx_passes_unless_statuses_are_listed() {
        let passes = |status, expected: &[u16]| {
            before_a_batch(&[hook("pre-batch-rollout", status, json!({"expectedStatus": expected}))])
                .0
                .is_ok()
        };
        assert_eq!([200, 204, 302, 500].map(|status| passes(status, &[])), [true, true, false, false]);
        assert_eq!([200, 404].map(|status| passes(status, &[404])), [false, true]);
    }

    #[test]
    fn the_hooks_of_the_moment_are_called_up_to_the_first_failure() {
        let (outcome, bodies) = before_a_batch(&[
            hook("post-batch-rollout", 200, json!({})),
            hook("pre-batch-rollout", 200, json!({"metadata": {"team": "a"}})),
            hook("pre-batch-rollout", 503, json!({})),
            hook("pre-batch-rollout", 200, json!({})),
        ]);
        assert_eq!(outcome.unwrap_err(), "the pre-batch-rollout webhook \"gate\": it answered 503");
        assert_eq!(bodies.len(), 2);
        assert_eq!(
            bodies[0],
            json!({"kind": "Rollout", "name": "web", "namespace": "shop", "phase": "starting",
                   "revision": "v2", "batch": 1, "metadata": {"team": "a"}})
        );
    }

    #[test]
    fn a_hook_that_could_never_pass_is_found_beforehand() {
        let reason =
            |more| check(&Echo::default(), [&hook("finalize-rollout", 200, more)]).map_err(|it| it.reason);
        assert_eq!(reason(json!({"timeout": "1m"})), Ok(()));
        for bad in [json!({"timeout": "61s"}), json!({"timeout": "0s"}), json!({"url": "http://other/"})] {
            assert_eq!(reason(bad), Err(Reason::WebhookNotAllowed));
        }
    }
}
