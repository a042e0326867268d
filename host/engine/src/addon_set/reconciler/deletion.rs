//! The deletions of a set that leave its Addons alone.

use std::collections::BTreeSet;

use davit_api::keys;
use serde_json::json;

use super::SetReconciler;
use crate::addon_set::error::ReconcileError;
use crate::addon_set::history::SetHistory;
use crate::addon_set::snapshots::InUse;
use crate::addon_set::{fleet, status};
use crate::k8s::{Object, ObjectRef};
use crate::ports::Write;

impl SetReconciler<'_> {
    /// Whether the set is being deleted because its namespace or Davit is. In that case nothing is
    /// uninstalled.
    pub(super) async fn is_deleted_with_namespace_or_davit(&self) -> Result<bool, ReconcileError> {
        let crd =
            ObjectRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "addonsets.davit.dev");
        let namespace = |name| ObjectRef::new("v1", "Namespace", "", name);
        for holder in [crd, namespace(&self.settings.namespace), namespace(self.set.namespace())] {
            if self.world.hub().read(&(&holder).into()).await?.iter().any(Object::is_terminating) {
                // A reinstalled Davit would use these Secrets again. Once the set's namespace is gone,
                // nothing would ever read or delete them.
                if holder.name == self.set.namespace() && holder.name != self.settings.namespace {
                    self.write_all(Self::deletions(&self.read_secrets().await?)).await?;
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the set was deleted with `--cascade=orphan`.
    pub(super) fn is_orphaning(&self) -> bool {
        self.set.annotation(keys::ORPHAN).is_some()
            || self.set.has_finalizer("orphan")
            || self.world.hub().saw_orphan_finalizer(self.set.uid())
    }

    /// Lets the set go, and leaves its Addons as they are, with the snapshots that they read.
    pub(super) async fn orphan_addons(&mut self) -> Result<(), ReconcileError> {
        // The garbage collector removes the finalizer `orphan` at once, so the next host would not see it.
        if self.set.annotation(keys::ORPHAN).is_none() {
            let patch = json!({"metadata": {"uid": self.set.uid(), "annotations": {keys::ORPHAN: "true"}}});
            let Some(set) = self.write(Write::MergePatch(self.set.reference(), patch)).await? else {
                return Ok(());
            };
            self.set = set;
        }
        if self.set.is_held() {
            return Err(ReconcileError::Terminal(status::held()));
        }
        let addons = self.world.hub().read(&fleet::addons_of(&self.set)).await?;
        let in_use = InUse::new(&SetHistory::default(), &addons, &BTreeSet::new());
        let secrets = self.read_secrets().await?;
        self.write_all(Self::deletions(secrets.iter().filter(|secret| !in_use.has(secret)))).await?;
        self.remove_finalizer().await
    }

    /// All that the set and its deleted Addons have stored.
    async fn read_secrets(&self) -> Result<Vec<Object>, ReconcileError> {
        let hub = self.world.hub();
        Ok([hub.read(&self.store.query()).await?, hub.read(&self.kept_values()).await?].concat())
    }
}
