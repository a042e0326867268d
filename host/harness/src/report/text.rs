//! Results as text.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::result::{TestFailure, TestOutcome, TestResult};
use crate::world::{Occurrence, TimelineEntry};

const BOLD: &str = "1";
const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";

/// How many of a timeline's last lines are shown without `--verbose`.
const TIMELINE_LINES: usize = 40;

/// Formats results as text. Control characters from plugins and files are replaced.
#[derive(Debug, Clone, Copy, Default)]
pub struct ResultPrinter {
    /// Whether to use a terminal's colours.
    pub colour: bool,
    /// Whether to show whole timelines, of passing scenarios too.
    pub verbose: bool,
}

impl ResultPrinter {
    /// One line for a test that passed. For one that failed, also each failure and the timeline.
    pub fn result(&self, result: &TestResult) -> String {
        let (label, notes) = match &result.outcome {
            TestOutcome::Passed => (self.paint(GREEN, "ok  "), result.notes.join("; ")),
            TestOutcome::Skipped(reason) => (self.paint(YELLOW, "SKIP"), reason.clone()),
            TestOutcome::Failed(_) => (self.paint(RED, "FAIL"), String::new()),
        };
        let notes = if notes.is_empty() { notes } else { self.paint(DIM, &format!(" ({notes})")) };
        let explanation = if result.failed() || self.verbose {
            self.explanation(&result.outcome, &result.timeline)
        } else {
            String::new()
        };
        let gap = if explanation.is_empty() { "" } else { "\n" };
        format!("{label}  {}{notes}\n{explanation}{gap}", printable(&result.name))
    }

    /// The closing line.
    pub fn summary(&self, results: &[TestResult], elapsed: Duration) -> String {
        let failed = results.iter().filter(|result| result.failed()).count();
        let skipped =
            results.iter().filter(|result| matches!(result.outcome, TestOutcome::Skipped(_))).count();
        let mut parts = vec![format!("{} passed", results.len() - failed - skipped)];
        parts.extend((failed > 0).then(|| self.paint(RED, &format!("{failed} failed"))));
        parts.extend((skipped > 0).then(|| self.paint(YELLOW, &format!("{skipped} skipped"))));
        format!("\n{} in {:.2} s\n", parts.join(", "), elapsed.as_secs_f64())
    }

    pub(super) fn explanation(&self, outcome: &TestOutcome, timeline: &[TimelineEntry]) -> String {
        let failures = match outcome {
            TestOutcome::Failed(failures) => &failures[..],
            _ => &[],
        };
        let blocks = failures.iter().map(|failure| self.failure(failure)).chain([self.timeline(timeline)]);
        let indented =
            |lines: Vec<String>| lines.iter().map(|line| format!("      {line}\n")).collect::<String>();
        blocks.filter(|lines| !lines.is_empty()).map(|lines| format!("\n{}", indented(lines))).collect()
    }

    fn failure(&self, failure: &TestFailure) -> Vec<String> {
        let location = failure.location.iter().map(|location| {
            let step = location.step.map(|step| format!(", step {step}")).unwrap_or_default();
            printable(&format!("{}:{}{step}", location.file.display(), location.line))
        });
        let mut lines: Vec<_> =
            location.chain(failure.message.lines().map(|line| self.paint(BOLD, line))).collect();
        lines.extend(failure.detail.lines().map(|line| format!("  {}", printable(line))));
        if let Some((expected, found)) = failure.diff.as_deref() {
            lines.push(format!("  {}  {}", self.paint(RED, "- expected"), self.paint(GREEN, "+ found")));
            let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(expected, found);
            for (index, hunk) in diff.grouped_ops(3).iter().enumerate() {
                lines.extend((index > 0).then(|| self.paint(DIM, "  ...")));
                lines.extend(hunk.iter().flat_map(|operation| diff.iter_changes(operation)).map(|change| {
                    let line = change.value().trim_end_matches('\n');
                    match change.tag() {
                        ChangeTag::Delete => self.paint(RED, &format!("  - {line}")),
                        ChangeTag::Insert => self.paint(GREEN, &format!("  + {line}")),
                        ChangeTag::Equal => printable(&format!("    {line}")),
                    }
                }));
            }
        }
        lines
    }

    fn timeline(&self, entries: &[TimelineEntry]) -> Vec<String> {
        let hidden = if self.verbose { 0 } else { entries.len().saturating_sub(TIMELINE_LINES) };
        let heading = match hidden {
            _ if entries.is_empty() => None,
            0 => Some("Timeline:".into()),
            _ => Some(format!("Timeline (--verbose shows {hidden} earlier lines):")),
        };
        let line = |entry: &TimelineEntry| {
            let text = format!("  {entry}").replace('\n', " ");
            match entry.what {
                Occurrence::Note(_) => self.paint(BOLD, &text),
                Occurrence::Write(_, Some(_)) => self.paint(RED, &text),
                _ => printable(&text),
            }
        };
        heading.into_iter().chain(entries[hidden..].iter().map(line)).collect()
    }

    fn paint(&self, style: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{style}m{}\x1b[0m", printable(text)) } else { printable(text) }
    }
}

pub(super) fn printable(text: &str) -> String {
    text.replace('\t', " ").replace(
        |c: char| davit_engine::text::is_unprintable(c) || matches!(c, '\u{fffe}' | '\u{ffff}'),
        "\u{fffd}",
    )
}
