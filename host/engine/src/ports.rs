//! How the engine sees clusters, plugins and time.
//!
//! A [`World`] serves one reconcile of one resource. Reads that are said to *follow* something also
//! subscribe to it: the resource is reconciled again when the answer may have changed. Each reconcile's
//! subscriptions replace those of the one before, so the engine never polls.

use std::sync::Arc;

use async_trait::async_trait;
use davit_api::{Reason, TargetCluster};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::k8s::{Discovery, Object, ObjectRef, Query};
use crate::plugin::Plugin;

/// What the operator says about the host as a whole.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    /// Tells apart hubs that manage the same cluster. It must stay the same when a hub is restored.
    pub installation: String,
    /// The host's namespace. Revisions are kept there, and whoever can write to it is an administrator.
    pub namespace: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { installation: "davit".into(), namespace: "davit-system".into() }
    }
}

/// Everything outside the engine.
#[async_trait]
pub trait World: Send + Sync {
    /// The current time.
    fn now(&self) -> Timestamp;

    /// Unpredictable bytes for a new revision's seed.
    fn random_seed(&self) -> [u8; 32];

    /// The host's own cluster, as the host itself: where Addons and revisions live.
    fn hub(&self) -> &dyn Cluster;

    /// The cluster that an Addon installs into. Follows its credentials and its reachability.
    async fn connect(&self, target: Target<'_>) -> Result<Arc<dyn Cluster>, ClusterError>;

    /// Every loaded release of a plugin, of equal versions the preferred one first. Follows them.
    fn releases(&self, plugin: &str) -> Vec<Arc<dyn Plugin>>;

    /// Records an event about `subject`. A failure is only logged.
    async fn emit(&self, subject: &Object, event: Event);
}

/// Which cluster to reach, and as whom.
#[derive(Debug, Clone, Copy)]
pub struct Target<'a> {
    /// None for the host's own cluster.
    pub cluster: Option<&'a TargetCluster>,
    /// The namespace and name of a ServiceAccount to act as, in reads and writes alike.
    pub service_account: Option<(&'a str, &'a str)>,
}

/// One Kubernetes API server.
///
/// No read is older than this host's last write of the same object. Reads of a kind that is known not
/// to be served find nothing; where discovery cannot tell, they fail.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// Tells a recreated cluster from the one before it. Empty if that is not known.
    fn uid(&self) -> String {
        String::new()
    }

    /// What the cluster serves, usually from a cache. Follows it.
    async fn discover(&self) -> Result<Arc<Discovery>, ClusterError>;

    /// Asks the server itself, and follows nothing.
    async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError>;

    /// Like [`Self::read`], for a query by namespace and one label that many Addons ask with different
    /// values. It costs little, but may miss an object that was created a moment ago, by this host too.
    async fn read_by_index(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        self.read(query).await
    }

    /// Reads any objects, and follows them.
    async fn follow(&self, query: &Query) -> Result<Vec<Object>, ClusterError>;

    /// Follows the Addons whose `dependsOn` names this one. Others of its namespace may come with them.
    async fn follow_dependents(&self, addon: &ObjectRef) -> Result<Vec<Object>, ClusterError> {
        self.follow(&Query::all(&addon.api_version, &addon.kind, &addon.namespace)).await
    }

    /// Reads an object from a synced cache of those that carry [`davit_api::keys::MANAGED`], and
    /// follows it. Of its `managedFields`, only the entries of [`crate::k8s::FIELD_MANAGER`] need be there.
    async fn observe(&self, target: &ObjectRef) -> Result<Option<Object>, ClusterError>;

    /// Makes one request, and returns the object as it then is: none once it is gone.
    async fn write(&self, write: Write) -> Result<Option<Object>, ClusterError>;
}

/// One request that changes a cluster.
#[derive(Debug, Clone, PartialEq)]
pub enum Write {
    /// Server-side apply that fails with [`ClusterError::Conflict`] if the object exists.
    Create(Object),
    /// Forced server-side apply. With a `metadata.uid`, it fails rather than create the object or
    /// change a namesake.
    Apply(Object),
    /// What [`Write::Apply`] would give. Nothing is stored.
    DryRun(Object),
    /// An RFC 6902 patch. Replacing `metadata.resourceVersion` makes it conditional.
    JsonPatch(ObjectRef, Value),
    /// An RFC 7386 patch. Including `metadata.resourceVersion` makes it conditional.
    MergePatch(ObjectRef, Value),
    /// Replaces the whole status subresource of the object with this UID.
    Status {
        /// The object.
        target: ObjectRef,
        /// Guards against a namesake.
        uid: String,
        /// The new status.
        status: Value,
    },
    /// Deletes the object with this UID, its dependents in the background. Absence is success.
    Delete {
        /// The object.
        target: ObjectRef,
        /// Guards against a namesake.
        uid: String,
    },
}

impl Write {
    /// Adds a finalizer. It fails with a conflict if `object` has changed since it was read.
    pub(crate) fn add_finalizer(object: &Object, name: &str) -> Self {
        let others = object.items("/metadata/finalizers").iter().filter(|finalizer| *finalizer != name);
        Self::finalizers(object, others.cloned().chain([name.into()]).collect())
    }

    /// Removes a finalizer. It fails with a conflict if `object` has changed since it was read.
    pub(crate) fn remove_finalizer(object: &Object, name: &str) -> Self {
        let others = object.items("/metadata/finalizers").iter().filter(|finalizer| *finalizer != name);
        Self::finalizers(object, others.cloned().collect())
    }

    fn finalizers(object: &Object, finalizers: Vec<Value>) -> Self {
        let metadata = json!({"resourceVersion": object.resource_version(), "finalizers": finalizers});
        Self::MergePatch(object.reference(), json!({"metadata": metadata}))
    }

    /// The object written.
    pub fn target(&self) -> ObjectRef {
        match self {
            Self::Create(object) | Self::Apply(object) | Self::DryRun(object) => object.reference(),
            Self::JsonPatch(target, _)
            | Self::MergePatch(target, _)
            | Self::Status { target, .. }
            | Self::Delete { target, .. } => target.clone(),
        }
    }
}

/// Why a request failed. Each message is the server's own, or names the cause and the way out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {
    /// No answer, no usable credentials, or this host may no longer write. It says nothing about the
    /// addon, so it uses no retries.
    #[error("{0}")]
    Unreachable(String),
    /// The write names a kind or an API version that the cluster does not serve.
    #[error("the cluster does not serve {0}")]
    NotServed(String),
    /// 404 on a write.
    #[error("{0}")]
    NotFound(String),
    /// 409: a precondition did not hold.
    #[error("{0}")]
    Conflict(String),
    /// 400 or 422: the server will not store this object.
    #[error("{0}")]
    Invalid(String),
    /// Any other refusal: RBAC, a webhook, a quota, a server error.
    #[error("{0}")]
    Refused(String),
}

/// A Kubernetes event.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    /// `Warning` rather than `Normal`.
    pub warning: bool,
    /// Why it happened.
    pub reason: Reason,
    /// What happened.
    pub note: String,
}

impl Event {
    /// An event of the type `Normal`.
    pub fn normal(reason: Reason, note: impl Into<String>) -> Self {
        Self { warning: false, reason, note: note.into() }
    }

    /// An event of the type `Warning`.
    pub fn warning(reason: Reason, note: impl Into<String>) -> Self {
        Self { warning: true, reason, note: note.into() }
    }
}
pub use crate::k8s::FIELD_MANAGER; // TEMPORARY
