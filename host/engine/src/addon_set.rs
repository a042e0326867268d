//! AddonSet: one Addon for each cluster that matches, changed in batches.
//!
//! A set writes only Addons. Each Addon does the work on its cluster, and keeps repairing it at the spec
//! that it was last given. That spec pins the plugin and names snapshots of the values, so no change
//! reaches a cluster before its batch.
//!
//! An Addon's spec is made from a revision of the set and from its cluster's own inputs. The two change
//! apart from each other, each in batches of its own.
//!
//! | Module | Decides |
//! |---|---|
//! | `references` | What `${cluster.name}` and the like stand for |
//! | `revision`, `latest` | What a revision is, and which one the set's input stands for |
//! | `history`, `store` | What the set remembers of revisions and clusters, and in which Secrets |
//! | `snapshots` | Which copy of a source of values to use |
//! | `fleet`, `desired` | Which clusters are the set's, and which spec a revision gives each |
//! | `member`, `machine` | Which clusters are updated next, in a rollout or an uninstall |
//! | `plan` | All the writes of one reconcile |
//! | `status` | The status and events |
//! | `activity` | Whether the set has halted, waits on purpose or makes progress |
//!
//! Only `reconciler` does I/O.

mod activity;
mod desired;
mod error;
mod fleet;
mod history;
mod latest;
mod machine;
mod member;
mod plan;
mod reconciler;
mod references;
mod revision;
mod snapshots;
mod status;
mod store;

pub use self::activity::SetActivity;
pub use self::fleet::{addon_name, addons_of, is_addon_of, is_at_desired_state, set_label};
pub use self::reconciler::{ClusterPreview, ReconcileCache, SetPreview, preview, reconcile};
