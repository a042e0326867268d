//! What a simulation needs from an API server, in memory or real.

use std::sync::Arc;

use async_trait::async_trait;
use davit_engine::k8s::{Discovery, FIELD_MANAGER, Object, ObjectRef, Query};
use davit_engine::ports::{ClusterError, Write};

use super::apis::ApiOverrides;

/// Who makes a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Actor {
    /// The reconciler core.
    Host,
    /// Anybody else.
    User,
}

impl Actor {
    /// The name in `managedFields`.
    pub(super) fn field_manager(self) -> &'static str {
        match self {
            Self::Host => FIELD_MANAGER,
            Self::User => "kubectl-edit",
        }
    }
}

/// Stores objects. The simulation adds watches, pods and faults, in the same way for every implementation.
#[async_trait]
pub(crate) trait ApiServer: Send + Sync {
    /// The APIs that it serves.
    async fn discover(&self) -> Result<Arc<Discovery>, ClusterError>;

    /// The objects as they are now; none of a kind that it does not serve.
    async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError>;

    /// Makes one request, and returns the object as it then is: none once it is gone.
    async fn write(&self, actor: Actor, write: Write) -> Result<Option<Object>, ClusterError>;

    /// Waits for the server's own background work: new CRDs are served, and deleted CRDs and namespaces have
    /// had their contents deleted.
    async fn catch_up(&self) -> Result<(), ClusterError>;

    /// Moves to another Kubernetes version if one is given, and adds `apis` to the earlier exceptions.
    fn change_apis(&self, _version: Option<&str>, _apis: &ApiOverrides) -> Result<(), ClusterError> {
        Err(ClusterError::Refused("the version and the APIs of a real cluster cannot be changed".into()))
    }

    /// Stores an object just as another cluster had it. `applied` is what the host had last sent for it.
    fn restore(&self, _object: Object, _applied: Option<&Object>) -> Result<Option<Object>, ClusterError> {
        Err(ClusterError::Refused("a capture cannot be restored on a real cluster".into()))
    }

    /// The objects that have changed since the last call. None if the server cannot tell.
    fn take_changes(&self) -> Option<Vec<ObjectRef>> {
        None
    }
}
