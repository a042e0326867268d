//! What happened in a world, in order.

use std::fmt;
use std::time::Duration;

use davit_api::AddonStatus;
use davit_engine::k8s::ObjectRef;
use davit_engine::ports::{ClusterError, Event, Write};
use serde::Deserialize;

/// One line of a timeline.
#[derive(Debug, Clone)]
pub struct TimelineEntry {
    /// Virtual time since the start.
    pub at: Duration,
    /// What happened then.
    pub what: Occurrence,
}

/// Something that happened.
#[derive(Debug, Clone)]
pub enum Occurrence {
    /// A note from the test.
    Note(String),
    /// The host sent a write, which failed if there is an error. Dry runs are not recorded.
    Write(Write, Option<ClusterError>),
    /// The host recorded an event.
    Event(Event),
    /// The pods of a workload changed.
    Pods(ObjectRef, String),
    /// A plugin printed a line. The text starts with its name and the export.
    Log(String),
    /// The host was killed, or a reconcile returned an error.
    Host(String),
}

impl fmt::Display for TimelineEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.at.as_secs();
        write!(f, "{}:{:02}:{:02}  {}", seconds / 3600, seconds / 60 % 60, seconds % 60, self.what)
    }
}

impl fmt::Display for Occurrence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Note(text) => f.write_str(text),
            Self::Write(write, None) => write!(f, "  {}", describe(write)),
            Self::Write(write, Some(error)) => write!(f, "  {} FAILED: {error}", describe(write)),
            Self::Event(event) => write!(f, "  event   {}: {}", event.reason, event.note),
            Self::Pods(workload, summary) => write!(f, "  pods    {workload}: {summary}"),
            Self::Log(text) => write!(f, "  log     {text}"),
            Self::Host(text) => write!(f, "  host    {text}"),
        }
    }
}

fn describe(write: &Write) -> String {
    let target = write.target();
    match write {
        Write::Create(_) => format!("create  {target}"),
        Write::Apply(_) | Write::DryRun(_) => format!("apply   {target}"),
        Write::JsonPatch(..) | Write::MergePatch(..) | Write::DryRunPatch(..) => format!("patch   {target}"),
        Write::Delete { .. } => format!("delete  {target}"),
        Write::Status { status, .. } => {
            // A ClusterOperator's status has none of these fields, so only its name is shown.
            let AddonStatus { phase, version, reason, .. } =
                AddonStatus::deserialize(status).unwrap_or_default();
            let state = format!("{} {version}", phase.map(|phase| phase.to_string()).unwrap_or_default());
            let reason = if reason.is_empty() { reason } else { format!(" ({reason})") };
            format!("status  {}: {}{reason}", target.name, state.trim())
        }
    }
}
