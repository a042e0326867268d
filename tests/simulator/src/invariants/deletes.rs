//! Nothing is deleted that is wanted, kept or someone else's, nor because something could not be seen.

use std::sync::atomic::Ordering;

use davit_api::keys;
use davit_engine::k8s::Object;

use super::Checker;
use crate::plugin;
use crate::scene::FOREIGN;
use crate::violation::Invariant::Deletes;
use crate::violation::Verdict;

pub(super) fn check_not_foreign(written: &Object) -> Verdict {
    match written.label(FOREIGN) {
        Some(_) => Deletes.broken("someone else's object is deleted or changed", written.reference()),
        None => Ok(()),
    }
}

impl Checker<'_> {
    pub(super) fn check_delete(&mut self, deleted: &Object) -> Verdict {
        let (reconcile, target) = (self.reconcile, deleted.reference());
        let (instance, role) = plugin::split_name(deleted.name());
        let is_annotated = deleted.annotation(keys::PRUNE) == Some("false");
        // An annotation that a user has only just added may have come after the host's read.
        if matches!(deleted.kind(), "Namespace" | "PersistentVolumeClaim")
            || role == "kept"
            || (is_annotated && !reconcile.is_disturbed)
        {
            return Deletes.broken("a kept object is deleted", target);
        }
        if instance != reconcile.subject.instance {
            return Deletes.broken("another Addon's object is deleted", target);
        }
        let is_orphaning =
            self.record().is_orphaning || reconcile.addon.text("/spec/deletionPolicy") == "Orphan";
        if reconcile.addon.is_terminating() && is_orphaning {
            return Deletes.broken("an object that was to be orphaned is deleted", target);
        }
        if deleted.kind() == "Job" {
            return Ok(());
        }
        if let Some(requested) = self.record().removal_requested.or(self.installation().removal_requested) {
            return self.check_no_dependent(requested, deleted);
        }
        let (features, has_gone_back) = (&self.scene.plugin.features, self.ledger.has_gone_back);
        let installation = self.installation();
        // An install that fails removes what it has created.
        let is_own = installation.created.contains(deleted.uid()) || has_gone_back;
        if is_own && (installation.ready_version.is_none() || installation.is_reset) {
            return Ok(());
        }
        let Some(applied) = &installation.applied else { return Ok(()) };
        if role == "lock" || applied.objects(features).iter().any(|wanted| target.refers_to(wanted)) {
            return Deletes.broken("a wanted object is deleted", target);
        }
        let may_lack_api = self.scene.plugin.has_installed_without_api.load(Ordering::Relaxed)
            || self.ledger.has_lost_api(self.world.now());
        if role == "meter" && !may_lack_api {
            return Deletes.broken("an object is deleted because an API could not be seen", target);
        }
        Ok(())
    }

    /// `requested` is the number of the reconcile that first saw the request to uninstall.
    fn check_no_dependent(&self, requested: u64, deleted: &Object) -> Verdict {
        let Some(dependent) = self.ledger.addons.get("b") else { return Ok(()) };
        let installation = dependent.installations.get(self.reconcile.cluster.uid());
        let is_installed = installation
            .is_some_and(|it| !it.is_reset && it.ready_since.is_some_and(|since| since < requested));
        let exists = self
            .scene
            .subjects
            .get(1)
            .and_then(|it| self.world.hub().get(&it.addon))
            .is_some_and(|it| !it.is_terminating() && !it.items("/spec/dependsOn").is_empty());
        if is_installed && exists && dependent.installations.len() == 1 && deleted.name() == "a-server" {
            return Deletes.broken("an addon is removed while another depends on it", deleted.reference());
        }
        Ok(())
    }
}
