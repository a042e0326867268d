//! AddonSet: one Addon for each cluster that matches, changed in batches.
//!
//! A set writes only Addons; each does the work on its cluster, and keeps it repaired at whatever spec it
//! was last given. That spec pins the plugin and names snapshots of the values, so nothing reaches a
//! cluster before its batch.
//!
//! | Module | Decides |
//! |---|---|
//! | `ledger` | What a revision is, and which ones the set remembers |
//! | `fleet` | Which Addon each cluster should have, and how the one that it has is doing |
//! | `machine` | Which clusters move next, for a rollout and an uninstall alike |
//! | `plan` | All the writes of one pass |
//! | `report` | The status and events |
//!
//! `executor` alone does I/O.

mod fleet;
mod ledger;
mod machine;
mod plan;
mod reconciler;
mod status;
#[cfg(test)]
mod tests;

pub use self::fleet::{addons_of, is_addon_of, is_as_told};
pub use self::reconciler::{Memory, Prospect, prospects, reconcile};
