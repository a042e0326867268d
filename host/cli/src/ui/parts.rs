//! The pieces that several pages have. Each is a template that escapes its own text.

use askama::Template;
use askama::filters::HtmlSafe;
use davit_api::{Condition, ConditionStatus, SkipReason};
use davit_engine::health::HealthStatus;
use jiff::Timestamp;

use super::location::Location;
use super::reason::PodFault;
use crate::view::{AddonRow, AddonSetView, RolloutRow, SetClusterState, SetClusterView};

/// How much attention something needs, the most first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tone {
    Bad,
    Warn,
    Busy,
    Idle,
    Good,
}

impl Tone {
    pub(super) const ALL: [Self; 5] = [Self::Bad, Self::Warn, Self::Busy, Self::Idle, Self::Good];

    pub(super) fn class(self) -> &'static str {
        ["bad", "warn", "busy", "idle", "good"][self as usize]
    }

    pub(super) fn label(self) -> &'static str {
        ["failed", "blocked", "in progress", "waiting", "ready"][self as usize]
    }

    pub(super) fn is_problem(self) -> bool {
        self <= Self::Warn
    }
}

/// The word and the message of a `status.reason`. The word is empty if it has none.
pub(super) fn split_reason(reason: &str) -> (&str, &str) {
    let (word, message) = reason.split_once(": ").unwrap_or((reason, ""));
    if word.chars().all(|it| it.is_ascii_alphanumeric()) { (word, message) } else { ("", reason) }
}

/// A state, in colour and in a word.
#[derive(Clone, Copy, PartialEq, Template)]
#[template(ext = "html", source = r#"<span class="badge {{ tone.class() }}">{{ word }}</span>"#)]
pub(super) struct Badge<'a> {
    pub(super) tone: Tone,
    pub(super) word: &'a str,
}

impl HtmlSafe for Badge<'_> {}

impl<'a> Badge<'a> {
    /// A pod shows a fault, and the host still waits for the timeout.
    const STUCK: Self = Self { tone: Tone::Warn, word: "Stuck" };

    pub(super) fn new(tone: Tone, word: &'a str) -> Self {
        Self { tone, word }
    }

    pub(super) fn of_addon(addon: &'a AddonRow) -> Self {
        Self::of_state(addon.state, &addon.reason)
    }

    pub(super) fn of_member(member: &'a SetClusterView) -> Self {
        Self::of_state(member.state, &member.reason)
    }

    fn of_state(state: SetClusterState, reason: &'a str) -> Self {
        use SetClusterState::{Failed, Leaving, Ready, Skipped, Waiting, Working};
        match (state, split_reason(reason).0) {
            (Ready, word @ ("Removed" | "Unmanaged")) => Self::new(Tone::Idle, word),
            (Ready, _) => Self::new(Tone::Good, "Ready"),
            (Failed, _) => Self::new(Tone::Bad, "Failed"),
            (Waiting | Working, "Unhealthy") => Self::new(Tone::Bad, "Unhealthy"),
            (Working, "Progressing") if PodFault::find(reason).is_some() => Self::STUCK,
            (Waiting, _) => Self::new(Tone::Idle, "Waiting"),
            (Working, "" | "Progressing" | "Fetching") => Self::new(Tone::Busy, "Working"),
            (Leaving, "" | "Progressing") => Self::new(Tone::Busy, "Leaving"),
            (Working, word @ "WindowClosed") => Self::new(Tone::Idle, word),
            (Working | Leaving, word) => Self::new(Tone::Warn, word),
            (Skipped(SkipReason::Unreachable), _) => Self::new(Tone::Warn, "Unreachable"),
            (Skipped(SkipReason::Paused), _) => Self::new(Tone::Warn, "Paused"),
            (Skipped(SkipReason::Held), _) => Self::new(Tone::Warn, "Held"),
            (Skipped(SkipReason::Conflict), _) => Self::new(Tone::Warn, "Conflict"),
            (Skipped(SkipReason::NoValues), _) => Self::new(Tone::Warn, "NoValues"),
        }
    }

    pub(super) fn of_set(set: &'a AddonSetView) -> Self {
        let is_stalled = set.status.condition(Condition::STALLED).is_some_and(Condition::is_true);
        match split_reason(&set.status.reason).0 {
            _ if set.ready => Self::new(Tone::Good, "Ready"),
            "" => Self::new(Tone::Busy, "Working"),
            "ClustersFailed" | "ClustersLost" if set.status.rollout.is_some() => {
                Self::new(Tone::Bad, "Halted")
            }
            word if is_stalled => Self::new(Tone::Bad, word),
            "Progressing" if set.members.values().any(|it| Self::of_member(it) == Self::STUCK) => Self::STUCK,
            word @ ("Progressing" | "Soaking" | "Fetching") => Self::new(Tone::Busy, word),
            word @ "WindowClosed" => Self::new(Tone::Idle, word),
            word => Self::new(Tone::Warn, word),
        }
    }

    pub(super) fn of_rollout(rollout: &'a RolloutRow) -> Self {
        match split_reason(&rollout.reason).0 {
            _ if rollout.ready => Self::new(Tone::Good, "Ready"),
            "" | "Progressing" => Self::new(Tone::Busy, "Working"),
            word @ ("Paused" | "RevisionMissing" | "WebhookFailed") => Self::new(Tone::Warn, word),
            word => Self::new(Tone::Bad, word),
        }
    }

    pub(super) fn of_health(status: HealthStatus) -> Self {
        match status {
            HealthStatus::Healthy => Self::new(Tone::Good, "Healthy"),
            HealthStatus::Progressing => Self::new(Tone::Busy, "Progressing"),
            HealthStatus::Degraded => Self::new(Tone::Bad, "Degraded"),
            HealthStatus::Suspended => Self::new(Tone::Idle, "Suspended"),
            HealthStatus::Unknown => Self::new(Tone::Warn, "Unknown"),
        }
    }

    /// Whether `True` is good news depends on the condition's type.
    pub(super) fn of_condition(condition: &Condition) -> Self {
        let (if_true, if_false) = match condition.kind.as_str() {
            Condition::STALLED | "Degraded" => (Tone::Bad, Tone::Good),
            Condition::RECONCILING | "Progressing" => (Tone::Busy, Tone::Good),
            Condition::HELM_RELEASE_REMAINS
            | Condition::HEALTH_CHECK_UNUSED
            | Condition::ANNOTATION_IGNORED
            | Condition::IMAGE_RULES_INCOMPLETE => (Tone::Warn, Tone::Good),
            _ => (Tone::Good, Tone::Warn),
        };
        match condition.status {
            ConditionStatus::True => Self::new(if_true, "True"),
            ConditionStatus::False => Self::new(if_false, "False"),
            ConditionStatus::Unknown => Self::new(Tone::Idle, "Unknown"),
        }
    }
}

/// The browser shows it as a time from now, and keeps that current.
#[derive(Clone, Copy, Template)]
#[template(
    ext = "html",
    source = r#"<time datetime="{{ self.text() }}" title="{{ self.text() }}">{{ self.text() }}</time>"#
)]
pub(super) struct Time(pub(super) Timestamp);

impl HtmlSafe for Time {}

impl Time {
    fn text(&self) -> String {
        format!("{:.0}", self.0)
    }
}

/// The filter of a list, from the parameters `q` and `problems`.
#[derive(Template)]
#[template(path = "ui/filter.html")]
pub(super) struct Filter<'a> {
    text: &'a str,
    hint: &'static str,
    words: Vec<String>,
    only_problems: bool,
}

impl HtmlSafe for Filter<'_> {}

impl<'a> Filter<'a> {
    pub(super) fn new(location: &'a Location, hint: &'static str) -> Self {
        let text = location.parameter("q");
        let words = text.split_whitespace().map(str::to_lowercase).collect();
        Self { text, hint, words, only_problems: !location.parameter("problems").is_empty() }
    }

    pub(super) fn is_set(&self) -> bool {
        self.only_problems || !self.words.is_empty()
    }

    /// Each word must be in one of the `texts`. A word with a slash or an equals sign must be all of one, so that
    /// `fleet/edge-1` does not find `fleet/edge-10`.
    pub(super) fn admits(&self, tone: Tone, texts: &[&str]) -> bool {
        if self.only_problems && !tone.is_problem() {
            return false;
        }
        if self.words.is_empty() {
            return true;
        }
        let text = texts.join(" ").to_lowercase();
        self.words.iter().all(|word| match word.contains(['/', '=']) {
            true => text.split(' ').any(|whole| whole == word),
            false => text.contains(word),
        })
    }
}

/// The links between the parts of a long list. However large the fleet, a browser holds only one part.
#[derive(Template)]
#[template(path = "ui/pager.html")]
pub(super) struct Pager {
    first: usize,
    last: usize,
    total: usize,
    previous: Option<String>,
    next: Option<String>,
}

impl HtmlSafe for Pager {}

impl Pager {
    const ROWS: usize = 100;

    /// Cuts `rows` down to the part that the parameter `key` asks for, or to the last if the list has shrunk.
    pub(super) fn cut<T>(rows: &mut Vec<T>, location: &Location, key: &str) -> Self {
        let (total, pages) = (rows.len(), rows.len().div_ceil(Self::ROWS).max(1));
        let page = location.parameter(key).parse().unwrap_or(1_usize).clamp(1, pages);
        let skipped = (page - 1) * Self::ROWS;
        rows.drain(..skipped);
        rows.truncate(Self::ROWS);
        let link = |page: usize| (1..=pages).contains(&page).then(|| location.with(key, &page.to_string()));
        Self {
            first: skipped + 1,
            last: skipped + rows.len(),
            total,
            previous: link(page - 1),
            next: link(page + 1),
        }
    }
}
