//! TargetCluster: decides the `ResourcesUpToDate` condition, which says whether all the cluster's workloads
//! have rolled out, and how to follow a Cluster API Cluster.
//!
//! The reconcilers are in the controller, because they read from the controller's connections and caches.

pub mod cluster_api;
mod machine;
mod status;
#[cfg(test)]
mod tests;

pub use self::machine::{WorkloadCheck, WorkloadSummary, control_plane_namespace};
pub use self::status::{has_same_reason, next_status};
