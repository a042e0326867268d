//! The traits through which the core reaches clusters, plugins and time.
//!
//! A [`World`] serves one reconcile of one resource. A method that *watches* what it reads also enqueues that
//! resource whenever the result may have changed, so the core never polls. The watches of each reconcile
//! replace those of the one before.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use davit_api::{Reason, TargetCluster};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::k8s::{Discovery, Object, ObjectRef, Query, VersionId};
use crate::plugin::{Fetch, Plugin};

/// The settings of the whole host, which its administrator chooses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    /// Distinguishes hubs that manage the same cluster. It must stay the same when a hub is restored.
    pub installation: String,
    /// The host's namespace. Revisions are kept there, and whoever can write to it is an administrator.
    pub namespace: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { installation: "davit".into(), namespace: "davit-system".into() }
    }
}

/// Everything outside the core.
#[async_trait]
pub trait World: Send + Sync {
    /// The current time.
    fn now(&self) -> Timestamp;

    /// Since when a host has been watching the hub without a break of more than a few seconds.
    ///
    /// No timeout runs out sooner than its whole length after this time.
    fn observing_since(&self) -> Timestamp {
        Timestamp::MIN
    }

    /// Whether custom resources have controllers that give them a status. In a scenario they have none.
    fn runs_operators(&self) -> bool {
        true
    }

    /// How long a new revision may take to become healthy before the status says that it is on its way.
    ///
    /// That write costs the API server more than applying a small addon does.
    fn status_delay(&self) -> Duration {
        Duration::ZERO
    }

    /// Unpredictable bytes for a new revision's seed.
    fn random_seed(&self) -> [u8; 32];

    /// The cluster where the host runs, accessed with the host's own credentials. Addons and revisions are
    /// stored there.
    fn hub(&self) -> &dyn Cluster;

    /// Connects to the cluster that an Addon installs into. Watches its credentials and its reachability.
    async fn connect(&self, target: ConnectTarget<'_>) -> Result<Arc<dyn Cluster>, ClusterError>;

    /// Every loaded release of a plugin. Among equal versions, the preferred one comes first. Watches for
    /// releases being loaded and unloaded.
    fn releases(&self, plugin: &str) -> Vec<Arc<dyn Plugin>>;

    /// Asks for `version` from the plugin's repositories, and watches the answer. None if the plugin has no
    /// repository, unless it is [loading](Fetch::Loading), or is withheld until a `url` has loaded, which counts
    /// as a failed fetch. The version stays loaded for as long as some resource's last reconcile has asked for it.
    ///
    /// Call it before [`Self::releases`], so that those are at least as new as the answer.
    fn fetch(&self, _plugin: &str, _version: &str) -> Option<Fetch> {
        None
    }

    /// Records an event about `subject`. A failure is only logged.
    async fn emit(&self, subject: &Object, event: Event);
}

/// Which cluster to connect to, and with which identity.
#[derive(Debug, Clone, Copy)]
pub struct ConnectTarget<'a> {
    /// None for the hub.
    pub cluster: Option<&'a TargetCluster>,
    /// The namespace and name of a ServiceAccount to impersonate, for both reads and writes.
    pub service_account: Option<(&'a str, &'a str)>,
}

/// One Kubernetes API server.
///
/// A read always reflects this host's last write of the same object. Reading a kind that the cluster does not
/// serve returns no objects. If discovery cannot tell whether the kind is served, the read fails.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// An ID that changes when the cluster is recreated. Empty if it is not known.
    fn uid(&self) -> String {
        String::new()
    }

    /// The cluster's version and APIs, usually from a cache. Watches them.
    async fn discover(&self) -> Result<Arc<Discovery>, ClusterError>;

    /// Reads from the API server, bypassing all caches. Starts no watch.
    async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError>;

    /// Like [`Self::read`], for a query by namespace and one label that many Addons make with different label
    /// values. It is cheap, but may miss an object that was just created, even by this host.
    async fn read_by_index(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        self.read(query).await
    }

    /// Reads objects of any kind, and watches them.
    ///
    /// For a query of metadata only, no other change enqueues the resource. The result may still be whole objects.
    async fn watch(&self, query: &Query) -> Result<Vec<Object>, ClusterError>;

    /// Reads and watches the Addons whose `dependsOn` names `addon`. The result may also include other Addons
    /// in its namespace.
    async fn watch_dependents(&self, addon: &ObjectRef) -> Result<Vec<Object>, ClusterError> {
        self.watch(&Query::all(&addon.api_version, &addon.kind, &addon.namespace)).await
    }

    /// Reads an object from a synced cache of those that have the label [`davit_api::keys::MANAGED`], and
    /// watches it. Its `managedFields` may lack the entries of the `status` subresource.
    async fn read_cached(&self, target: &ObjectRef) -> Result<Option<Object>, ClusterError>;

    /// [`Self::read_cached`] for each of `targets`, which comes with the version that the caller knows, if any.
    async fn read_changed(&self, targets: &[(ObjectRef, Option<VersionId>)]) -> Vec<CachedRead> {
        let mut reads = Vec::with_capacity(targets.len());
        for (target, known) in targets {
            reads.push(match CachedRead::after(reads.last()) {
                Some(outage) => outage,
                None => CachedRead::of(self.read_cached(target).await, *known),
            });
        }
        reads
    }

    /// Whether the object with this UID has been seen with the finalizer `orphan`.
    ///
    /// `--cascade=orphan` adds it, and the garbage collector may remove it before a reconcile reads the object.
    fn saw_orphan_finalizer(&self, _uid: &str) -> bool {
        false
    }

    /// Makes one request, and returns the resulting object, or None if the object no longer exists.
    async fn write(&self, write: Write) -> Result<Option<Object>, ClusterError>;
}

/// What [`Cluster::read_changed`] gives for one object.
#[derive(Debug, Clone, PartialEq)]
pub enum CachedRead<E = ClusterError> {
    /// It is at the version that the caller knows.
    Unchanged,
    /// What [`Cluster::read_cached`] gives.
    Read(Result<Option<Object>, E>),
}

impl CachedRead {
    /// Compares what was `read` with the `known` version.
    pub fn of(read: Result<Option<Object>, ClusterError>, known: Option<VersionId>) -> Self {
        match read {
            Ok(Some(live)) if known.is_some() && live.version_id() == known => Self::Unchanged,
            read => Self::Read(read),
        }
    }

    /// The same again if the `last` read found the cluster unreachable, since each further one might hang.
    pub fn after(last: Option<&Self>) -> Option<Self> {
        last.filter(|last| matches!(last, Self::Read(Err(ClusterError::Unreachable(_))))).cloned()
    }
}

/// One request that changes a cluster.
#[derive(Debug, Clone, PartialEq)]
pub enum Write {
    /// Server-side apply that fails with [`ClusterError::Conflict`] if the object exists.
    Create(Object),
    /// Forced server-side apply. If `metadata.uid` is set, it fails rather than create the object or change
    /// another object with the same name. Including `metadata.resourceVersion` makes it conditional.
    Apply(Object),
    /// [`Write::Apply`] as a server-side dry run. Nothing is stored.
    DryRun(Object),
    /// [`Write::JsonPatch`] as a server-side dry run. Nothing is stored.
    DryRunPatch(ObjectRef, Value),
    /// An RFC 6902 patch. Replacing `metadata.resourceVersion` makes it conditional.
    JsonPatch(ObjectRef, Value),
    /// An RFC 7386 patch. Including `metadata.resourceVersion` makes it conditional.
    MergePatch(ObjectRef, Value),
    /// Replaces the whole status subresource of the object with this UID.
    Status {
        /// The object.
        target: ObjectRef,
        /// A precondition, so that another object with the same name is not affected.
        uid: String,
        /// The new status.
        status: Value,
    },
    /// Deletes the object with this UID, with background propagation. Succeeds if the object is already gone.
    Delete {
        /// The object.
        target: ObjectRef,
        /// A precondition, so that another object with the same name is not affected.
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

    /// Whether the request stores nothing.
    pub fn is_dry_run(&self) -> bool {
        matches!(self, Self::DryRun(_) | Self::DryRunPatch(..))
    }

    /// The object that the request writes.
    pub fn target(&self) -> ObjectRef {
        match self {
            Self::Create(object) | Self::Apply(object) | Self::DryRun(object) => object.reference(),
            Self::JsonPatch(target, _)
            | Self::DryRunPatch(target, _)
            | Self::MergePatch(target, _)
            | Self::Status { target, .. }
            | Self::Delete { target, .. } => target.clone(),
        }
    }
}

/// Why a request failed. Each message either comes from the API server, or says the cause and how to fix it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {
    /// The server did not respond, there are no usable credentials, or this host may no longer write. None of
    /// these is the addon's fault, so they do not count towards its retry limit.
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
    /// Any other 4xx: RBAC, a quota, a webhook that says no.
    #[error("{0}")]
    Refused(String),
    /// The server failed this one request, as with a 500 or a webhook that does not answer. A write may have
    /// taken effect all the same.
    #[error("{0}")]
    Transient(String),
    /// This one request got no answer in time, although the cluster answers others. A write may yet take effect.
    #[error("{0}")]
    Timeout(String),
}

impl ClusterError {
    /// Ends the message of [`Self::group_is_failing`], by which the core recognises that error.
    pub(crate) const GROUP_IS_FAILING: &str = "is not answering; check its APIService";

    /// The error for a request to an API group whose discovery fails.
    pub fn group_is_failing(group: &str) -> Self {
        Self::Transient(format!("the API group {group} {}", Self::GROUP_IS_FAILING))
    }
}

/// A Kubernetes event.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    /// Whether the event's type is `Warning` rather than `Normal`.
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
