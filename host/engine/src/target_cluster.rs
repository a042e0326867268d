//! TargetCluster: decides the `ResourcesUpToDate` condition, which says whether all the cluster's workloads
//! have rolled out.
//!
//! The reconciler is in the controller, because it reads from the controller's connections and caches.

mod machine;
mod status;
#[cfg(test)]
mod tests;

pub use self::machine::{WorkloadCheck, WorkloadSummary, control_plane_namespace};
pub use self::status::{has_same_reason, next_status};
