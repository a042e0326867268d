//! No upgrade starts outside a maintenance window.

use davit_api::keys;
use jiff::Timestamp;

use super::Checker;
use crate::plan::Feature;
use crate::violation::Invariant::Windows;
use crate::violation::Verdict;

fn is_open(time: Timestamp) -> bool {
    time.as_second() % 300 < 60
}

impl Checker<'_> {
    /// Checks a revision that has just been stored. Of an Addon that was healthy at rest, that is an upgrade
    /// unless the user has asked for a rollback, or only a Secret has changed.
    pub(crate) fn revision_stored(&self) -> Verdict {
        let addon = &self.reconcile.addon;
        let is_new = |key, handled| addon.annotation(key).is_some_and(|it| it != addon.text(handled));
        let is_exempt = !self.scene.has(Feature::Windows)
            || self.reconcile.subject.cluster_name.is_empty()
            || is_open(self.reconcile.started_at)
            || is_open(self.world.now())
            || addon.text("/status/phase") != "Running"
            || !addon.at("/status/progress").is_null()
            || addon.text("/status/clusterUid") != self.reconcile.cluster.uid()
            || is_new(keys::SKIP_WINDOW, "/status/handled/skipWindow")
            || is_new(keys::ROLLBACK, "/status/handled/rollback")
            || addon.annotation(keys::TAKE_OVER).is_some()
            || self.ledger.has_gone_back;
        let applied = self
            .ledger
            .addons
            .get(addon.name())
            .and_then(|record| record.installations.get(self.reconcile.cluster.uid())?.applied.as_ref());
        let Some(applied) = applied.filter(|_| !is_exempt) else { return Ok(()) };
        let is_same = addon.text("/spec/version") == format!("v{}", applied.version)
            && *addon.at("/spec/values/size") == applied.size
            && *addon.at("/spec/values/extra") == applied.has_extra
            && addon.text("/spec/values/site") == applied.site;
        // A status that could not be written may hide that this undoes an unfinished upgrade.
        if is_same || self.ledger.fleet.was_last_ready_at(addon) {
            return Ok(());
        }
        Windows.broken("an upgrade starts outside the window", addon.reference())
    }
}
