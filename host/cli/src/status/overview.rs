//! The table of Addons, with one line for each.

use crate::table::table;
use crate::view::AddonRow;

/// How many characters of a reason a table shows.
const REASON_WIDTH: usize = 100;

/// As much of a reason as fits a line of a table.
pub(super) fn truncate_reason(reason: &str) -> String {
    let start: String = reason.chars().take(REASON_WIDTH).collect();
    if start.len() < reason.len() { start + "…" } else { start }
}

pub(super) fn text(rows: &[AddonRow]) -> String {
    if rows.is_empty() {
        return "There are no Addons.\n".into();
    }
    let header =
        ["NAMESPACE", "NAME", "CLUSTER", "PLUGIN", "VERSION", "PHASE", "READY", "REASON"].map(String::from);
    let line = |row: &AddonRow| {
        let reason = truncate_reason(&row.reason);
        let ready = if row.ready { "yes" } else { "no" };
        [&row.namespace, &row.name, row.cluster(), &row.plugin, &row.versions(), &row.phase, ready, &reason]
            .map(String::from)
    };
    table([header].into_iter().chain(rows.iter().map(line)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_about_an_older_spec_is_not_shown_as_ready() {
        let ready = json!({"type": "Ready", "status": "True", "reason": "AsExpected", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let addon = json!({
            "apiVersion": "davit.dev/v1alpha1",
            "kind": "Addon",
            "metadata": {"namespace": "ns", "name": "a", "generation": 2},
            "spec": {"plugin": "p", "version": "v2"},
            "status": {"observedGeneration": 1, "phase": "Running", "version": "v1", "conditions": [ready]},
        });
        assert_eq!(
            text(&[AddonRow::of(&addon.try_into().unwrap())]),
            "NAMESPACE  NAME  CLUSTER  PLUGIN  VERSION   PHASE    READY  REASON\n\
             ns         a     (hub)    p       v1 -> v2  Running  no     the host has not seen this spec yet\n"
        );
    }
}
