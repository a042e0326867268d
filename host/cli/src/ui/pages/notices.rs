//! What a page says when it has nothing to show, or cannot be sure of what it shows.

use askama::Template;
use askama::filters::HtmlSafe;

use super::Context;
use crate::ui::advice::{Advice, Commands};
use crate::ui::parts::Tone;
use crate::ui::store::{Failure, Kind};

#[derive(Template)]
#[template(path = "ui/notice.html")]
pub(super) struct Notice {
    tone: Tone,
    title: String,
    text: &'static str,
    /// What the server or the client said.
    detail: String,
    advice: Vec<Advice>,
}

impl HtmlSafe for Notice {}

impl Notice {
    pub(super) fn new(tone: Tone, title: impl Into<String>, text: &'static str, advice: Vec<Advice>) -> Self {
        Self { tone, title: title.into(), text, detail: String::new(), advice }
    }

    fn quoting(self, detail: &str) -> Self {
        Self { detail: detail.into(), ..self }
    }

    pub(super) fn loading() -> Self {
        Self::new(
            Tone::Busy,
            "Reading from the hub",
            "The page fills in when the hub has answered.",
            Vec::new(),
        )
    }

    pub(super) fn missing(what: &str) -> Self {
        let text = "It may have been deleted, or the link may be for another hub or namespace. Fleet lists what there is.";
        Self::new(Tone::Idle, format!("There is no {what}"), text, Vec::new())
    }

    pub(super) fn unreadable_addon(
        commands: &Commands,
        namespace: &str,
        name: &str,
        error: &anyhow::Error,
    ) -> Self {
        let advice = commands.kubectl("Try it yourself", &["get", "addon", name, "-n", namespace]);
        Self::new(Tone::Bad, "This Addon cannot be read", "The page keeps trying.", vec![advice])
            .quoting(&format!("{error:#}"))
    }

    fn of(failure: &Failure, kind: Kind, commands: &Commands) -> Self {
        let resource = format!("{}.davit.dev", kind.plural());
        match failure {
            Failure::NoAnswer(detail) => Self::new(
                Tone::Bad,
                "The hub does not answer",
                "What you see may be out of date. The page keeps trying, and catches up by itself.",
                vec![commands.kubectl("Check your connection", &["get", "--raw=/readyz"])],
            )
            .quoting(detail),
            Failure::Unauthorized(detail) => Self::new(
                Tone::Bad,
                "The hub refuses your credentials",
                "What you see may be out of date. Log in again, and restart davit ui.",
                vec![commands.kubectl("Check your login", &["auth", "whoami"])],
            )
            .quoting(detail),
            Failure::NotInstalled => Self::new(
                Tone::Warn,
                format!("The hub does not serve {kind:?}s"),
                "Install the CRDs of this version of Davit, which davit manifests --crds prints.",
                vec![commands.kubectl("Check for the CRD", &["get", "crd", &resource])],
            ),
            Failure::Forbidden(detail) => {
                let mut advice = vec![commands.kubectl("See your rights", &["auth", "can-i", "--list"])];
                if kind != Kind::AddonPlugin {
                    advice.push(
                        commands
                            .davit("Or show only a namespace that you may read", &["ui", "-n", "NAMESPACE"]),
                    );
                }
                let text =
                    "The page has only your rights. Ask an administrator for get, list and watch on them.";
                Self::new(Tone::Warn, format!("You may not list {kind:?}s"), text, advice).quoting(detail)
            }
        }
    }
}

/// What is wrong with the hub, or with the lists of `kinds`.
pub(super) fn about(Context { snapshot, commands, .. }: &Context, kinds: &[Kind]) -> Vec<Notice> {
    if let Some(detail) = &snapshot.silence {
        return vec![Notice::of(&Failure::NoAnswer(detail.clone()), Kind::Addon, commands)];
    }
    let failed = kinds.iter().filter_map(|kind| Some((snapshot.lists.get(kind)?.as_ref().err()?, *kind)));
    let (refused, others): (Vec<_>, Vec<_>) = failed.partition(|(it, _)| matches!(it, Failure::Forbidden(_)));
    let mut notices: Vec<_> = others.into_iter().map(|(it, kind)| Notice::of(it, kind, commands)).collect();
    notices.dedup_by(|one, other| one.title == other.title);
    if let Some((failure, kind)) = refused.first() {
        let kinds: Vec<_> = refused.iter().map(|(_, kind)| format!("{kind:?}s")).collect();
        let title = format!("You may not list {}", kinds.join(", "));
        notices.push(Notice { title, ..Notice::of(failure, *kind, commands) });
    }
    notices
}
