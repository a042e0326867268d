//! The host's requests as a test sees them, and the ways in which one can fail.

use std::time::Duration;

use davit_engine::k8s::{ObjectRef, Query};
use davit_engine::ports::{ClusterError, Write};

use super::cluster::MemoryCluster;

/// One request of the host to a cluster.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The Addon, AddonSet or WorkloadRollout that is being reconciled.
    pub resource: &'a ObjectRef,
    /// The number of the reconcile, among all that this world has run.
    pub reconcile: u64,
    /// Which cluster the host believes that it is talking to.
    pub destination: Destination,
    /// The cluster that gets the request.
    pub cluster: &'a MemoryCluster,
    /// What is asked.
    pub verb: Verb<'a>,
}

impl<'a> Request<'a> {
    /// The write, if the request is one and is no dry run.
    pub fn write(&self) -> Option<&'a Write> {
        match self.verb {
            Verb::Write(write) if !write.is_dry_run() => Some(write),
            Verb::Write(_) | Verb::Discover | Verb::Read(_) | Verb::Watch(_) => None,
        }
    }
}

/// The role in which the host addresses a cluster. The hub can have both.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    /// Where Davit's resources and revisions are.
    Hub,
    /// Where an addon's objects are.
    Target,
}

/// What a request asks for.
#[derive(Debug, Clone, Copy)]
pub enum Verb<'a> {
    /// The cluster's APIs.
    Discover,
    /// Objects, from the API server itself.
    Read(&'a Query),
    /// Objects that a real host would usually have in a cache.
    Watch(&'a Query),
    /// A write, or a dry run.
    Write(&'a Write),
}

/// How one request fails.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fault {
    /// The request has no effect, and the host gets this error.
    Fail(ClusterError),
    /// The request has no effect. This much time passes, and the host gets [`ClusterError::Timeout`].
    Hang(Duration),
    /// The request takes effect, but the host gets this error.
    LoseAnswer(ClusterError),
}
