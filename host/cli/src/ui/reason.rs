//! Reads what the host has written in a `status.reason`.

use askama::Template;
use askama::filters::HtmlSafe;
use davit_engine::k8s::ObjectRef;

/// A message, split around the fault of a pod that it quotes as `: pod NAME: FAULT`.
#[derive(Clone, Copy)]
pub(super) struct PodFault<'a> {
    pub(super) before: &'a str,
    pub(super) fault: &'a str,
    pub(super) after: &'a str,
}

impl<'a> PodFault<'a> {
    /// None if no pod is quoted, or only those that are slow to start.
    pub(super) fn find(message: &'a str) -> Option<Self> {
        message.match_indices(": pod ").find_map(|(index, marker)| {
            let (pod, rest) = message[index + marker.len()..].split_once(": ")?;
            let mut fault = rest.split("; ").next()?;
            // A set quotes its Addon in parentheses.
            if fault.matches(')').count() > fault.matches('(').count() {
                fault = fault.rsplit_once(')')?.0;
            }
            let (before, after) = (&message[..message.len() - rest.len()], &rest[fault.len()..]);
            let is_fault = !pod.contains(' ') && !fault.ends_with("is running but not ready");
            is_fault.then_some(Self { before, fault, after })
        })
    }
}

/// A reason for where there is little room. A pod's fault comes first, since the host writes it near the end.
#[derive(Template)]
#[template(ext = "html", source = r#"{% if !fault.is_empty() %}<b>{{ fault }}</b><br>{% endif %}{{ rest }}"#)]
pub(super) struct Brief<'a> {
    fault: &'a str,
    rest: &'a str,
}

impl HtmlSafe for Brief<'_> {}

impl<'a> Brief<'a> {
    pub(super) fn of(reason: &'a str) -> Self {
        let Some(PodFault { before, fault, .. }) = PodFault::find(reason) else {
            return Self { fault: "", rest: reason };
        };
        let end = [" (", ": pod "].into_iter().filter_map(|it| before.find(it)).min();
        Self { fault, rest: &before[..end.unwrap_or(before.len())] }
    }
}

/// Whether an Addon's `reason` says that `davit rollback`, and no failure, took it back.
pub(super) fn is_rollback_by_hand(reason: &str) -> bool {
    reason.starts_with("RolledBack: ") && reason.contains(": it was asked for")
}

/// Whether `reason` has the object's kind and whole name.
pub(super) fn names(reason: &str, target: &ObjectRef) -> bool {
    let words = |text: &str| -> Vec<String> {
        text.split(' ').map(|word| word.trim_matches([':', ';', ',', '(', ')']).into()).collect()
    };
    let wanted = words(&target.to_string());
    words(reason).windows(wanted.len()).any(|found| found == wanted)
}

/// The Job or Pod of a failed hook or step: its namespace, and its name as `kubectl logs` takes it.
pub(super) fn failed_task(reason: &str) -> Option<(&str, String)> {
    let words: Vec<_> = reason.split(' ').collect();
    let ["HookFailed:" | "StepFailed:", message @ ..] = words.as_slice() else { return None };
    message.windows(3).find_map(|words| match *words {
        [kind @ ("Job" | "Pod"), target, "failed:"] => target
            .split_once('/')
            .map(|(namespace, name)| (namespace, format!("{}/{name}", kind.to_lowercase()))),
        _ => None,
    })
}
