//! Whether a new revision has to wait for one of its cluster's maintenance windows.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::action::{Candidate, Trigger};
use super::state::Machine;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::inputs::Inputs;
use crate::addon::revision::{Render, Revision};
use crate::batch::windows::{self, Closed};

impl Machine<'_> {
    /// Fails if `candidate` may not start now.
    pub(super) fn check_window(&mut self, candidate: &Candidate) -> Result<()> {
        let is_edit = matches!(candidate.trigger, Trigger::Input | Trigger::Return);
        let Some(closed) = self.closed_window().filter(|_| is_edit) else { return Ok(()) };
        if self.returns_to_healthy(&candidate.revision.render) {
            return Ok(());
        }
        self.requeue(closed.requeue_at());
        Err(ReconcileError::Waiting(closed.problem(&self.config.spec.cluster_name, "Addon")))
    }

    /// The applied revision, and the input as it would be if no Secret had changed since. None if the window
    /// is open, or other values have changed too.
    pub(super) fn before_rotation(&self, inputs: &Inputs) -> Option<(Inputs, Arc<Revision>)> {
        let request = self.config.requests().regenerate;
        let is_regenerating = !request.is_empty() && request != self.status.handled.regenerate;
        let applied = self.closed_window().and(self.revision.clone()).filter(|_| !is_regenerating)?;
        let (old, new) = (&applied.render.context, inputs.context().ok()?);
        let is_rotation = (&old.version, &old.target_namespace) == (&new.version, &new.target_namespace)
            && inputs.customization == applied.render.customization
            && is_rotated(&old.values, &new.values, &self.from_secrets, &applied.render.secret_values);
        let given_values = old.values.as_object().filter(|_| is_rotation)?.clone();
        Some((Inputs { given_values, ..inputs.clone() }, applied))
    }

    /// Whether `render` has the applied revision's release and spec, so that a Secret or the cluster has changed.
    pub(super) fn is_unedited(&self, render: &Render) -> bool {
        self.revision.as_ref().map(|it| &it.render).is_some_and(|applied| {
            let (old, new) = (&applied.context, &render.context);
            (&applied.plugin_digest, &old.version) == (&render.plugin_digest, &new.version)
                && applied.customization == render.customization
                && is_rotated(&old.values, &new.values, &self.from_secrets, &applied.secret_values)
        })
    }

    /// None also where the window does not count: until the addon has been healthy, and on the user's request.
    fn closed_window(&self) -> Option<Closed> {
        let request = self.config.requests().skip_window;
        let is_skipped = !request.is_empty() && request != self.status.handled.skip_window;
        if is_skipped || self.is_preview || self.status.version.is_empty() {
            return None;
        }
        windows::closed(&self.target.windows, self.now)
    }

    /// Whether `render` undoes an upgrade that has not succeeded, which makes it a rollback.
    fn returns_to_healthy(&mut self, render: &Render) -> bool {
        let revisions = self.status.revisions;
        let healthy = revisions.healthy.filter(|_| revisions.healthy != revisions.applied);
        healthy.and_then(|number| self.open(number).ok()).is_some_and(|it| it.render.has_input_of(render))
    }
}

/// Whether every value that differs is now one of `from_secrets`, or was one of `old_secrets` and is gone.
fn is_rotated(old: &Value, new: &Value, from_secrets: &Value, old_secrets: &BTreeSet<String>) -> bool {
    match (old, new) {
        (Value::Object(old_keys), Value::Object(_) | Value::Null) if !old_keys.is_empty() => {
            let mut keys = old_keys.keys().chain(new.as_object().into_iter().flat_map(Map::keys));
            keys.all(|key| is_rotated(&old[key], &new[key], &from_secrets[key], old_secrets))
        }
        (Value::String(text), Value::Null) => old_secrets.contains(text),
        _ => old == new || (from_secrets == new && !new.is_null()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rotation_changes_only_what_a_secret_holds_or_held() {
        let old = json!({"dns": {"token": "old", "spare": "dropped", "ttl": "5s"}});
        let (secret, held) = (json!({"dns": {"token": "new"}}), ["old".into(), "dropped".into()].into());
        let is_rotated_to = |dns| is_rotated(&old, &json!({"dns": dns}), &secret, &held);
        assert!(is_rotated_to(json!({"token": "new", "ttl": "5s"})));
        assert!(!is_rotated_to(json!({"token": "new", "ttl": "6s"})));
        assert!(!is_rotated_to(json!({"token": "new"})));
        assert!(!is_rotated_to(json!({"token": "inline", "ttl": "5s"})));
    }
}
