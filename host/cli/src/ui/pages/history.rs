//! An Addon's revisions, and the difference between two of them. Whole revisions never reach a template.

use askama::Template;
use askama::filters::HtmlSafe;
use davit_api::{Problem, Revisions};
use davit_engine::Redactor;
use davit_engine::addon::{Change, Effect, Revision};
use serde_json::Value;

use crate::ui::location::Location;
use crate::ui::parts::{Badge, Time, Tone};
use crate::view::RevisionRow;
use crate::view::difference::{self, CONTEXT_LINES, Line};

/// The most lines that are shown of one object. A new CRD may have tens of thousands.
const MAX_LINES: usize = 1000;

#[derive(Template)]
#[template(path = "ui/history.html")]
pub(crate) struct History {
    /// The newest first.
    rows: Vec<RevisionRow>,
    /// Why revisions that are missing from `rows` cannot be shown.
    problems: Vec<String>,
    comparison: Option<Comparison>,
    /// Knows the secrets of all the revisions. None if one cannot be read, since its secrets are then unknown.
    pub(super) redactor: Option<Redactor>,
}

impl HtmlSafe for History {}

struct Comparison {
    from: i64,
    to: i64,
    objects: Vec<ChangedObject>,
}

struct ChangedObject {
    name: String,
    badge: Badge<'static>,
    lines: Vec<Line>,
    left_out: usize,
    only_labels: bool,
}

impl History {
    /// Compares the revisions that the parameters `from` and `to` name. By default those are the failed revision and
    /// the last healthy one before it, or else the last two.
    pub(crate) fn of(stored: Vec<Result<Revision, Problem>>, named: &Revisions, location: &Location) -> Self {
        let (mut revisions, mut problems, mut redactor) = (Vec::new(), Vec::new(), Redactor::default());
        for revision in stored {
            match revision {
                Ok(revision) => revisions.push(revision),
                Err(problem) => problems.push(problem.message),
            }
        }
        revisions.iter().for_each(|revision| revision.add_secrets_to(&mut redactor));
        let has_applied = named.applied.is_none_or(|number| revisions.iter().any(|it| it.number == number));
        let redactor = (problems.is_empty() && has_applied).then_some(redactor);
        let position = |number: i64| revisions.iter().rev().position(|it| it.number == number);
        let failed = revisions.iter().find(|it| Some(it.number) == named.failed);
        let (from, to) =
            failed.and_then(|it| position(it.healthy_before?).zip(position(it.number))).unwrap_or((1, 0));
        let mut choose = |key: &str, from_end: usize| {
            let asked = location.parameter(key);
            let found = revisions.iter().find(|revision| revision.number.to_string() == asked);
            if found.is_none() && !asked.is_empty() {
                problems
                    .push(format!("Revision {asked} is not stored, so another is compared in its place."));
            }
            found.or(revisions.iter().nth_back(from_end))
        };
        let comparison = choose("from", from).zip(choose("to", to)).map(|(from, to)| {
            let mut objects: Vec<_> =
                Change::between(from, to, &revisions).iter().map(ChangedObject::of).collect();
            objects.sort_by_key(|object| object.only_labels);
            Comparison { from: from.number, to: to.number, objects }
        });
        let rows = revisions.iter().rev().map(|revision| RevisionRow::of(revision, named)).collect();
        Self { rows, problems, comparison, redactor }
    }
}

impl ChangedObject {
    fn of(Change { target, effect, before, after }: &Change) -> Self {
        let only_labels = *effect == Effect::Update && without_labels(before) == without_labels(after);
        let badge = match effect {
            _ if only_labels => Badge::new(Tone::Idle, "Only labels"),
            Effect::Create => Badge::new(Tone::Good, "Added"),
            Effect::Update | Effect::Recreate => Badge::new(Tone::Busy, "Changed"),
            Effect::Delete | Effect::Keep => Badge::new(Tone::Bad, "Removed"),
        };
        let mut lines =
            if after.is_null() { Vec::new() } else { difference::lines(before, after, CONTEXT_LINES) };
        let left_out = lines.len().saturating_sub(MAX_LINES);
        lines.truncate(MAX_LINES);
        Self { name: target.to_string(), badge, lines, left_out, only_labels }
    }
}

/// The labels of a pod template stay, since changing them restarts pods.
fn without_labels(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("labels");
    }
    object
}
