//! Nothing is written to the target under hold, pause or Unmanaged, beyond a request that was already sent.

use davit_api::keys;
use davit_engine::ports::Write;
use davit_harness::MemoryWorld;

use crate::ledger::Reconcile;
use crate::scene::resource;
use crate::violation::Invariant::Suspension;
use crate::violation::Verdict;

/// Checks a write to the target that is about to be sent.
pub(crate) fn check(world: &MemoryWorld, reconcile: &Reconcile, write: &Write) -> Verdict {
    // The first write after a disturbance may have been on its way already.
    if reconcile.is_disturbed && reconcile.recent_writes == 0 {
        return Ok(());
    }
    let Some(addon) = world.hub().get(&reconcile.subject.addon) else { return Ok(()) };
    let cluster = world.hub().get(&resource("TargetCluster", reconcile.subject.cluster_name));
    if addon.annotation(keys::HOLD).is_some() {
        Suspension.broken("a write under hold", write.target())
    } else if addon.text("/spec/managementState") == "Unmanaged" {
        Suspension.broken("a write while Unmanaged", write.target())
    } else if cluster.is_some_and(|cluster| cluster.at("/spec/pause") == true) {
        Suspension.broken("a write to a paused cluster", write.target())
    } else {
        Ok(())
    }
}
