//! The table of Addons, with one line for each.

use davit_api::{Condition, keys};
use davit_engine::k8s::Object;
use serde::Serialize;

use crate::resources::{generation_of, spec_of, status_of};
use crate::table::table;

/// How many characters of a reason a table shows.
const REASON_WIDTH: usize = 100;
/// Stands in for the reason of a status that describes an older spec.
pub(super) const UNSEEN: &str = "the host has not seen this spec yet";

/// One Addon in brief.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AddonRow {
    pub(super) namespace: String,
    pub(super) name: String,
    /// The label that names its AddonSet, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    set: Option<String>,
    /// Empty for the hub.
    pub(super) cluster: String,
    pub(super) plugin: String,
    /// The last version seen healthy.
    pub(super) version: String,
    pub(super) wanted_version: String,
    pub(super) phase: String,
    pub(super) ready: bool,
    pub(super) reason: String,
}

impl AddonRow {
    pub(super) fn of(addon: &Object) -> Self {
        let (spec, status) = (spec_of(addon), status_of(addon));
        let is_current = status.observed_generation == generation_of(addon);
        Self {
            namespace: addon.namespace().into(),
            name: addon.name().into(),
            set: addon.label(keys::SET).map(String::from),
            cluster: spec.cluster_name,
            plugin: spec.plugin,
            wanted_version: spec.version,
            phase: status.phase.map(|phase| phase.to_string()).unwrap_or_default(),
            ready: is_current && status.condition(Condition::READY).is_some_and(Condition::is_true),
            reason: if is_current { status.reason } else { UNSEEN.into() },
            version: status.version,
        }
    }

    pub(super) fn cluster(&self) -> &str {
        if self.cluster.is_empty() { "(hub)" } else { &self.cluster }
    }

    /// The running version, followed by the spec's version if that differs.
    pub(super) fn versions(&self) -> String {
        match (self.version.as_str(), self.wanted_version.as_str()) {
            (running, wanted) if wanted.is_empty() || wanted == running => running.into(),
            (running, wanted) => format!("{running} -> {wanted}").trim_start().into(),
        }
    }
}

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
