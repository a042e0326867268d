//! AddonSet: one Addon for each cluster that matches, changed in batches.
//!
//! A set writes only Addons. Each Addon does the work on its cluster, and keeps repairing it at the spec
//! that it was last given. That spec pins the plugin and names snapshots of the values, so no change
//! reaches a cluster before its batch.
//!
//! | Module | Decides |
//! |---|---|
//! | `history` | What a revision is, and which revisions the set stores |
//! | `fleet` | Which Addon each cluster should have, and the state of the Addon that it has |
//! | `machine` | Which clusters are updated next, in a rollout or an uninstall |
//! | `plan` | All the writes of one reconcile |
//! | `status` | The status and events |
//!
//! Only `reconciler` does I/O.

mod error;
mod fleet;
mod history;
mod machine;
mod plan;
mod reconciler;
mod status;

pub use self::fleet::{addons_of, is_addon_of, is_at_desired_state};
pub use self::reconciler::{ClusterPreview, ReconcileCache, preview, reconcile};
