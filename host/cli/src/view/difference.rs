//! The lines in which two versions of an object differ.

use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

/// How many unchanged lines people are shown around a change.
pub(crate) const CONTEXT_LINES: usize = 3;
/// After this long, the diff of a huge CRD is no longer minimal, but it is still correct.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) enum Line {
    Added(String),
    Removed(String),
    Same(String),
    /// Stands for unchanged lines that are left out.
    Gap,
}

/// Compares the two as YAML. Their secrets must have been masked.
pub(crate) fn lines(before: &Value, after: &Value, context: usize) -> Vec<Line> {
    let [before, after] = [before, after].map(yaml);
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&before, &after);
    let mut lines = Vec::new();
    for (index, hunk) in diff.grouped_ops(context).iter().enumerate() {
        lines.extend((index > 0).then_some(Line::Gap));
        lines.extend(hunk.iter().flat_map(|operation| diff.iter_changes(operation)).map(|line| {
            let text = line.value().trim_end_matches('\n').into();
            match line.tag() {
                ChangeTag::Insert => Line::Added(text),
                ChangeTag::Delete => Line::Removed(text),
                ChangeTag::Equal => Line::Same(text),
            }
        }));
    }
    lines
}

fn yaml(object: &Value) -> String {
    match object {
        Value::Null => String::new(),
        object => davit_yaml::to_string(object).unwrap_or_else(|_| format!("{object:#}")),
    }
}
