//! The events of an Addon or a set.

use std::cmp::Reverse;

use askama::Template;
use askama::filters::HtmlSafe;
use serde_json::Value;

use crate::ui::parts::{Time, Tone};

const MAX_EVENTS: usize = 20;

#[derive(Template)]
#[template(path = "ui/events.html")]
pub(crate) struct Events {
    /// The newest first.
    rows: Vec<Row>,
    error: Option<String>,
}

impl HtmlSafe for Events {}

struct Row {
    time: Option<Time>,
    tone: Tone,
    reason: String,
    message: String,
}

impl Events {
    /// `listed` is in the API server's order, which for the host's events of one second is that of their times.
    pub(crate) fn of(listed: anyhow::Result<Vec<Value>>) -> Self {
        let row = |event: &Value| {
            let text = |key: &str| event[key].as_str().unwrap_or_default();
            Row {
                time: text("lastTimestamp").parse().or_else(|_| text("eventTime").parse()).ok().map(Time),
                tone: if text("type") == "Warning" { Tone::Warn } else { Tone::Idle },
                reason: text("reason").into(),
                message: text("message").into(),
            }
        };
        let mut rows: Vec<_> = listed.iter().flatten().rev().map(row).collect();
        rows.sort_by_key(|row| Reverse(row.time.map(|time| time.0)));
        rows.truncate(MAX_EVENTS);
        Self { rows, error: listed.err().map(|error| format!("{error:#}")) }
    }
}
