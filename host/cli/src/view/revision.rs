//! One revision in brief.

use davit_api::Revisions;
use davit_engine::addon::{Purpose, Revision};
use jiff::Timestamp;
use serde::Serialize;

/// A revision without its objects and values, which may be secret.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RevisionRow {
    pub(crate) revision: i64,
    pub(crate) created: Timestamp,
    pub(crate) version: String,
    pub(crate) plugin_version: String,
    pub(crate) plugin_digest: String,
    pub(crate) objects: usize,
    pub(crate) state: Vec<&'static str>,
    pub(crate) cause: String,
}

impl RevisionRow {
    pub(crate) fn of(revision: &Revision, named: &Revisions) -> Self {
        let roles = [("applied", named.applied), ("healthy", named.healthy), ("failed", named.failed)];
        let render = &revision.render;
        Self {
            revision: revision.number,
            created: revision.created,
            version: render.context.version.clone(),
            plugin_version: render.plugin_version.to_string(),
            plugin_digest: render.plugin_digest.clone(),
            objects: render.manifest.objects.len(),
            state: roles
                .into_iter()
                .filter(|(_, number)| *number == Some(revision.number))
                .map(|(role, _)| role)
                .collect(),
            cause: match &revision.purpose {
                Purpose::Baseline => "the objects before their adoption".into(),
                Purpose::Install => "install".into(),
                Purpose::Upgrade => "upgrade".into(),
                Purpose::Rollback { to, cause, .. } => format!("rollback to {to}: {}", cause.message),
            },
        }
    }
}
