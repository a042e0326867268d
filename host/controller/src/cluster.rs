//! Combines a client and its caches into the reconciler core's `Cluster`, for the hub and each TargetCluster.
//!
//! A [`ClusterConnection`] holds what all reconciles share for one cluster. A [`ClusterClient`] is the view
//! of it that one reconcile has, as one user.

mod access;
mod client;
mod connection;
mod prober;
mod remotes;
#[cfg(test)]
mod tests;

pub use self::access::AccessConfig;
pub(crate) use self::access::{SecretRead, read_access};
pub(crate) use self::client::ClusterClient;
pub(crate) use self::connection::ClusterConnection;
pub(crate) use self::prober::ClusterProber;
pub(crate) use self::remotes::{ProbeReport, RemoteClusters};
