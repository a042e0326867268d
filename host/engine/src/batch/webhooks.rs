//! Calls a rollout's webhooks, which decide whether it may continue.

use std::time::Duration;

use async_trait::async_trait;
use davit_api::{Problem, Reason, Webhook, WebhookMethod, WebhookType};
use serde_json::{Value, json};

use crate::k8s::Object;

/// How long to wait before a webhook that failed is called again.
pub(crate) const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// Sends webhook requests: the core's only I/O to anything but a cluster. No error may quote the URL, which
/// can hold a token.
#[async_trait]
pub trait WebhookCaller: Send + Sync {
    /// Says why `url` will never be called, if so. It makes no request.
    fn check(&self, url: &str) -> Result<(), String>;

    /// Makes one request, if [`WebhookCaller::check`] allows it, and returns the HTTP status code.
    async fn call(&self, request: WebhookRequest<'_>) -> Result<u16, String>;
}

/// One HTTP request.
#[derive(Clone, PartialEq)]
pub struct WebhookRequest<'a> {
    /// Its method.
    pub method: WebhookMethod,
    /// As the user wrote it.
    pub url: &'a str,
    /// Sent as JSON.
    pub body: Value,
    /// The limit for the request and its response together.
    pub timeout: Duration,
}

/// Which webhooks to call, and what to put in the request body.
#[derive(Debug, Clone, Copy)]
pub(crate) struct WebhookContext<'a> {
    /// Webhooks of other types are not called.
    pub(crate) hook_type: WebhookType,
    /// The object that rolls out.
    pub(crate) subject: &'a Object,
    /// The state that it is in.
    pub(crate) phase: &'a str,
    /// The revision that it moves to.
    pub(crate) revision: &'a str,
    /// The index of the batch, for a batch's webhooks.
    pub(crate) batch: Option<u32>,
    /// The clusters of that batch, if it is one of clusters.
    pub(crate) clusters: &'a [String],
}

/// Refuses a webhook that could never succeed, so that a rollout does not get stuck on it half-way.
pub(crate) fn check<'a>(
    caller: &dyn WebhookCaller,
    hooks: impl IntoIterator<Item = &'a Webhook>,
) -> Result<(), Problem> {
    hooks.into_iter().try_for_each(|hook| {
        let refused = |cause| Reason::WebhookNotAllowed.because(message_about(hook, cause));
        if hook.timeout.is_some_and(|timeout| timeout.0.is_zero() || timeout.0 > Webhook::MAX_TIMEOUT) {
            return Err(refused("its timeout must be over 0s and at most 1m".into()));
        }
        caller.check(&hook.url).map_err(refused)
    })
}

/// Calls the webhooks of one type in order, and stops at the first that fails. A retry starts from the first
/// again, so a webhook may be called more than once.
pub(crate) async fn call(
    caller: &dyn WebhookCaller,
    hooks: &[Webhook],
    context: WebhookContext<'_>,
) -> Result<(), Problem> {
    for hook in hooks.iter().filter(|hook| hook.kind == context.hook_type) {
        let cause = match caller.call(request(hook, context)).await {
            Ok(status) if is_success(hook, status) => continue,
            Ok(status) => format!("it answered {status}"),
            Err(cause) => cause,
        };
        return Err(Reason::WebhookFailed.because(message_about(hook, cause)));
    }
    Ok(())
}

fn request<'a>(hook: &'a Webhook, context: WebhookContext<'_>) -> WebhookRequest<'a> {
    let WebhookContext { subject, phase, revision, batch, clusters, .. } = context;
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
    if !clusters.is_empty() {
        body["clusters"] = clusters.into();
    }
    if !hook.metadata.is_empty() {
        body["metadata"] = json!(hook.metadata);
    }
    WebhookRequest { method: hook.method.unwrap_or_default(), url: &hook.url, body, timeout: hook.timeout() }
}

fn is_success(hook: &Webhook, status: u16) -> bool {
    match hook.expected_status.as_slice() {
        [] => (200..300).contains(&status),
        expected => expected.contains(&status.into()),
    }
}

fn message_about(hook: &Webhook, cause: String) -> String {
    format!("the {} webhook {:?}: {cause}", hook.kind, hook.name)
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use futures::FutureExt;

    use super::*;
    use crate::testing::object;

    /// Answers with the status that a URL ends in, and never if that is 0.
    #[derive(Default)]
    struct Echo(Mutex<Vec<Value>>);

    #[async_trait]
    impl WebhookCaller for Echo {
        fn check(&self, url: &str) -> Result<(), String> {
            url.starts_with("http://allowed/").then_some(()).ok_or_else(|| "its host is not allowed".into())
        }

        async fn call(&self, request: WebhookRequest<'_>) -> Result<u16, String> {
            self.0.lock().unwrap().push(request.body);
            match request.url.rsplit('/').next().unwrap().parse().unwrap() {
                0 => Err(format!("no answer within {:?}", request.timeout)),
                status => Ok(status),
            }
        }
    }

    fn hook(kind: &str, status: u16, more: Value) -> Webhook {
        let mut hook = json!({"type": kind, "name": "gate", "url": format!("http://allowed/{status}")});
        json_patch::merge(&mut hook, &more);
        serde_json::from_value(hook).unwrap()
    }

    fn before_a_batch(hooks: &[Webhook]) -> (Result<(), String>, Vec<Value>) {
        let (caller, hook_type) = (Echo::default(), WebhookType::PreBatchRollout);
        let subject = &object("davit.dev/v1alpha1/Rollout/web", json!({"metadata": {"namespace": "shop"}}));
        let context = WebhookContext {
            hook_type,
            subject,
            phase: "starting",
            revision: "v2",
            batch: Some(1),
            clusters: &[],
        };
        let outcome = call(&caller, hooks, context).now_or_never().unwrap();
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
    fn silence_fails_a_hook_after_its_own_timeout() {
        let (outcome, _) = before_a_batch(&[hook("pre-batch-rollout", 0, json!({"timeout": "1s"}))]);
        assert_eq!(outcome.unwrap_err(), "the pre-batch-rollout webhook \"gate\": no answer within 1s");
    }

    #[test]
    fn the_hooks_of_one_type_are_called_up_to_the_first_failure() {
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
