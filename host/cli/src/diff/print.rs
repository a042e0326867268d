//! A preview as text. Its colours are stripped wherever the output is no terminal.

use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};
use davit_engine::addon::{Change, Effect, Preview};
use davit_engine::k8s::ObjectRef;
use davit_engine::text::join_first;

use super::version_labels;
use crate::table::sanitize;
use crate::view::difference::{self, CONTEXT_LINES, Line};

pub(super) const HEADING: Style = Style::new().bold();
const ADDED: Style = AnsiColor::Green.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();

pub(super) fn preview(subject: &str, preview: &Preview) -> String {
    let outcome = match &preview.version {
        _ if preview.is_empty() && preview.adopts_release => {
            "no change, as its Helm release is adopted".into()
        }
        _ if preview.is_empty() => "no change".into(),
        Some(version) if preview.adopts_release => format!("an adoption at {version}"),
        Some(version) => format!("a new revision at {version}"),
        None if preview.uninstalls => "an uninstall".into(),
        None => "a repair".into(),
    };
    let mut lines = vec![styled(HEADING, &format!("{subject}: {outcome}"))];
    lines.extend(remarks(preview));
    let mut folded = BTreeMap::<_, Vec<_>>::new();
    for it in &preview.changes {
        match version_labels::changes(it) {
            Some(labels) => folded.entry(labels).or_default().push(&it.target),
            None => lines.extend(change(it, CONTEXT_LINES)),
        }
    }
    lines.extend(folded.iter().flat_map(|(labels, targets)| relabelled(labels, targets)));
    let count =
        |effects: &[Effect]| preview.changes.iter().filter(|change| effects.contains(&change.effect)).count();
    if !preview.changes.is_empty() {
        let (created, updated) = (count(&[Effect::Create, Effect::Recreate]), count(&[Effect::Update]));
        let deleted = count(&[Effect::Delete, Effect::Recreate]);
        lines.push(format!("\n{created} to create, {updated} to update, {deleted} to delete"));
    }
    lines.join("\n") + "\n"
}

/// What there is to say even if no object would change.
pub(super) fn remarks(preview: &Preview) -> Vec<String> {
    let warnings = preview.warnings.iter().map(|warning| sanitize(&format!("  warning: {warning}")));
    let actions = preview.actions.iter().map(|action| sanitize(&format!("  would {action}")));
    preview.rolled_back.as_deref().into_iter().flat_map(rolled_back).chain(warnings).chain(actions).collect()
}

/// The lines that introduce the diff of a spec that was rolled back.
pub(super) fn rolled_back(cause: &str) -> [String; 2] {
    [
        styled(REMOVED, &format!("  {cause}")),
        "  This spec is not tried again by itself. A retry would do this:".into(),
    ]
}

fn relabelled(labels: &[String], targets: &[&ObjectRef]) -> Vec<String> {
    let objects = if targets.len() == 1 { "1 object".into() } else { format!("{} objects", targets.len()) };
    let heading = format!("{objects} would change only in version labels: {}", join_first(targets, ", "));
    let labels = labels.iter().map(|label| sanitize(&format!("  {label}")));
    [String::new(), styled(HEADING, &heading)].into_iter().chain(labels).collect()
}

/// The changes without context lines, which differ from cluster to cluster. Clusters are grouped by this.
pub(super) fn grouping_key(preview: &Preview) -> String {
    let changes = preview.changes.iter().flat_map(|it| change(it, 0));
    let version = if preview.is_empty() { None } else { preview.version.clone() };
    version.into_iter().chain(remarks(preview)).chain(changes).collect::<Vec<_>>().join("\n")
}

fn change(Change { target, effect, before, after }: &Change, context: usize) -> Vec<String> {
    let heading = match effect {
        Effect::Create => styled(ADDED.bold(), &format!("{target} would be created")),
        Effect::Update => styled(HEADING, &format!("{target} would be updated")),
        Effect::Recreate => styled(REMOVED.bold(), &format!("{target} would be DELETED and created anew")),
        Effect::Delete => styled(REMOVED.bold(), &format!("{target} would be DELETED")),
        Effect::Keep => styled(HEADING, &format!("{target} is no longer wanted, but would be kept")),
    };
    let mut lines = vec![String::new(), heading];
    if after.is_null() {
        return lines;
    }
    lines.extend(difference::lines(before, after, context).into_iter().map(|line| match line {
        Line::Added(text) => styled(ADDED, &format!("+ {text}")),
        Line::Removed(text) => styled(REMOVED, &format!("- {text}")),
        Line::Same(text) => styled(Style::new(), &format!("  {text}")),
        Line::Gap => "  ...".into(),
    }));
    lines
}

pub(super) fn styled(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", sanitize(text))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn deletions_are_stated_in_words() {
        let change = |name, effect, after| Change {
            target: ObjectRef::new("v1", "ConfigMap", "ns", name),
            effect,
            before: json!({"data": {"a": "old"}}),
            after,
        };
        let changes = vec![
            change("one", Effect::Update, json!({"data": {"a": "new"}})),
            change("two", Effect::Delete, Value::Null),
        ];
        let text =
            preview("Addon ns/a", &Preview { version: Some("v2".into()), changes, ..Preview::default() });
        let expected = [
            "Addon ns/a: a new revision at v2\n",
            "ConfigMap ns/one would be updated\n  data:\n-   a: old\n+   a: new\n",
            "ConfigMap ns/two would be DELETED\n",
            "0 to create, 1 to update, 1 to delete\n",
        ];
        assert_eq!(anstream::adapter::strip_str(&text).to_string(), expected.join("\n"));
    }

    #[test]
    fn version_labels_are_folded_unless_more_changes_or_pods_restart() {
        let labels = |version| json!({"metadata": {"labels": {"helm.sh/chart": version}}});
        let change = |name, [old, new]: [Value; 2]| {
            let object = |version, spec| json!({"metadata": labels(version)["metadata"], "spec": spec});
            let target = ObjectRef::new("v1", "Thing", "", name);
            Change { target, effect: Effect::Update, before: object("a-1", old), after: object("a-2", new) }
        };
        let changes = vec![
            change("one", [json!(1), json!(1)]),
            change("pods", ["a-1", "a-2"].map(|version| json!({"template": labels(version)}))),
            change("resized", [json!(1), json!(2)]),
            change("two", [json!(2), json!(2)]),
        ];
        let text = preview("a", &Preview { version: Some("2".into()), changes, ..Preview::default() });
        let text = anstream::adapter::strip_str(&text).to_string();
        let end = "\n2 objects would change only in version labels: Thing one, Thing two\n  helm.sh/chart: a-1 -> a-2\n\n\
                   0 to create, 4 to update, 0 to delete\n";
        assert!(text.ends_with(end) && text.matches("would be updated").count() == 2, "{text}");
    }
}
