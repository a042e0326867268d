//! Until its plugin is loaded, an Addon is only repaired, and a set is left alone.

use davit_api::keys;
use davit_engine::ports::Write;
use davit_harness::{Destination, MemoryWorld, Request};

use crate::ledger::Reconcile;
use crate::violation::Invariant::Suspension;
use crate::violation::Verdict;

/// Checks a write that has taken effect. `reconcile` is none for a set's.
pub(crate) fn check(
    world: &MemoryWorld,
    request: &Request<'_>,
    write: &Write,
    reconcile: Option<&Reconcile>,
) -> Verdict {
    let Some(Reconcile { addon, .. }) = reconcile else {
        // The removal of a set asks nothing of the plugin.
        return match world.hub().get(request.resource) {
            Some(set) if set.kind() == "AddonSet" && !set.is_terminating() => {
                Suspension.broken("a set acts before its plugin is loaded", write.target())
            }
            _ => Ok(()),
        };
    };
    let is_repair = match (request.destination, write) {
        (Destination::Target, Write::Create(object) | Write::Apply(object)) => {
            object.annotation(keys::HOOK).or(object.annotation(keys::STEP)).is_none()
        }
        (Destination::Target, write) => !matches!(write, Write::Delete { .. }),
        (Destination::Hub, Write::MergePatch(_, patch))
            if patch["metadata"]["annotations"].get(keys::ORPHAN).is_some() =>
        {
            true
        }
        // One that has installed nothing may go.
        (Destination::Hub, _) => {
            addon.is_terminating()
                && addon.items("/metadata/finalizers").iter().all(|it| it != keys::FINALIZER)
        }
    };
    if is_repair {
        return Ok(());
    }
    Suspension.broken("an Addon gets more than repairs before its plugin is loaded", write.target())
}
