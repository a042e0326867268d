//! The result of one check or scenario.

use std::path::PathBuf;
use std::time::Duration;

use crate::world::TimelineEntry;

/// How one check or scenario went.
#[derive(Debug)]
pub struct TestResult {
    /// The title of the check or scenario.
    pub name: String,
    /// The scenario's file; none for a check.
    pub file: Option<PathBuf>,
    /// Whether it passed.
    pub outcome: TestOutcome,
    /// Further information, such as the number of cases.
    pub notes: Vec<String>,
    /// What happened, up to the failure if there was one.
    pub timeline: Vec<TimelineEntry>,
    /// Wall-clock time, not virtual time.
    pub elapsed: Duration,
}

impl TestResult {
    /// Whether it neither passed nor was skipped.
    pub fn failed(&self) -> bool {
        matches!(self.outcome, TestOutcome::Failed(_))
    }

    /// The first reason why it failed, with its detail. None if it did not fail.
    pub fn first_failure(&self) -> Option<String> {
        let TestOutcome::Failed(failures) = &self.outcome else { return None };
        let TestFailure { message, detail, .. } = failures.first()?;
        Some(if detail.is_empty() { message.clone() } else { format!("{message}: {detail}") })
    }
}

/// Whether a test passed.
#[derive(Debug)]
pub enum TestOutcome {
    /// It passed.
    Passed,
    /// It was not run, for this reason.
    Skipped(String),
    /// It failed, for each of these reasons.
    Failed(Vec<TestFailure>),
}

/// One reason why a test failed.
#[derive(Debug, Clone)]
pub struct TestFailure {
    pub(crate) message: String,
    pub(crate) location: Option<ScenarioLocation>,
    pub(super) detail: String,
    /// What was expected, and what was found.
    pub(super) diff: Option<Box<(String, String)>>,
}

/// A line of a scenario.
#[derive(Debug, Clone)]
pub(crate) struct ScenarioLocation {
    pub(crate) file: PathBuf,
    pub(crate) line: usize,
    /// The number of the step, counted from 1.
    pub(crate) step: Option<usize>,
}

impl TestFailure {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), location: None, detail: String::new(), diff: None }
    }

    pub(crate) fn ignored_annotations(messages: &[impl std::borrow::Borrow<str>]) -> Self {
        Self::new("Davit would ignore an annotation").with_detail(&messages.join("\n"))
    }

    pub(crate) fn at(self, location: ScenarioLocation) -> Self {
        Self { location: Some(location), ..self }
    }

    pub(crate) fn with_detail(self, detail: &str) -> Self {
        Self { detail: detail.into(), ..self }
    }

    pub(crate) fn with_diff(self, expected: &str, found: &str) -> Self {
        let lines = |text: &str| format!("{}\n", text.trim_end_matches('\n'));
        Self { diff: Some(Box::new((lines(expected), lines(found)))), ..self }
    }
}
