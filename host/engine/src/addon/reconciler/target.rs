//! The client for the cluster that an Addon is installed on.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use davit_api::{Problem, Reason, TargetCluster};

use crate::addon::apply::prune::{DeleteDecision, DeletionRules};
use crate::addon::config::{AddonConfig, WriteKind};
use crate::addon::error::{ReconcileError, Result};
use crate::addon::machine::TargetFacts;
use crate::addon::ownership;
use crate::addon::revision::InventoryEntry;
use crate::k8s::{Discovery, Object, ObjectRef, Query, VersionId};
use crate::ports::{CachedRead, Cluster, ClusterError, ConnectTarget, World, Write};

/// Its errors name the object and the request. While the Addon is held or the cluster paused, it cannot write.
pub(super) struct TargetClient<'a> {
    world: &'a dyn World,
    config: Arc<AddonConfig>,
    cluster: Option<Arc<dyn Cluster>>,
    /// Why the client is read-only, if it is.
    suspended: Option<Problem>,
    /// The kinds for which a write has timed out. What holds it up, such as a webhook, would hold up the
    /// next one too, so those fail at once.
    slow_kinds: Mutex<BTreeMap<String, ClusterError>>,
}

impl<'a> TargetClient<'a> {
    pub(super) fn new(world: &'a dyn World, config: Arc<AddonConfig>) -> Self {
        Self { world, config, cluster: None, suspended: None, slow_kinds: Mutex::default() }
    }

    pub(super) async fn connect(&mut self) -> Result<TargetFacts> {
        let service_account = self.config.service_account()?;
        let registered = self.target_cluster().await?;
        let connected =
            self.world.connect(ConnectTarget { cluster: registered.as_ref(), service_account }).await;
        let cluster = connected.map_err(|error| ReconcileError::Unreachable(error.to_string()))?;
        self.suspended = self.config.suspension(&self.config.addon, registered.as_ref());
        Ok(TargetFacts {
            uid: self.cluster.insert(cluster).uid(),
            windows: registered.as_ref().map(|cluster| cluster.spec.windows.clone()).unwrap_or_default(),
            labels: registered.and_then(|cluster| cluster.metadata.labels).unwrap_or_default(),
            suspended: self.suspended.clone(),
        })
    }

    async fn target_cluster(&self) -> Result<Option<TargetCluster>> {
        let Some(target) = self.config.target_cluster() else { return Ok(None) };
        self.config.parse_target_cluster(watch_on_hub(self.world, &target).await?)
    }

    fn cluster(&self) -> Result<&dyn Cluster> {
        self.cluster
            .as_deref()
            .ok_or_else(|| ReconcileError::Unreachable("the cluster is not connected".into()))
    }

    pub(super) async fn discover(&self) -> Result<Arc<Discovery>> {
        let discovery = self.cluster()?.discover().await;
        discovery.map_err(|it| {
            ReconcileError::from_target(Reason::ReadFailed, "discover", "the cluster's APIs", it)
        })
    }

    /// The whole object, from the server itself.
    pub(super) async fn read(&self, target: &ObjectRef) -> Result<Option<Object>> {
        let found = self.cluster()?.read(&target.into()).await;
        Ok(found.map_err(|it| ReconcileError::from_target(Reason::ReadFailed, "read", target, it))?.pop())
    }

    pub(super) async fn watch(&self, query: &Query) -> Result<Vec<Object>> {
        let found = self.cluster()?.watch(query).await;
        found.map_err(|it| ReconcileError::from_target(Reason::ReadFailed, "read", query, it))
    }

    pub(super) async fn watch_one(&self, target: &ObjectRef) -> Result<Option<Object>> {
        Ok(self.watch(&target.into()).await?.pop())
    }

    /// The object from the cache of managed objects, which is watched.
    pub(super) async fn cached(&self, target: &ObjectRef) -> Result<Option<Object>> {
        let found = self.cluster()?.read_cached(target).await;
        found.map_err(|it| ReconcileError::from_target(Reason::ReadFailed, "watch", target, it))
    }

    /// Like [`Self::cached`] for each of `targets`, except that one which is at the given version is not decoded.
    pub(super) async fn changed(
        &self,
        targets: &[(ObjectRef, Option<VersionId>)],
    ) -> Result<Vec<CachedRead<ReconcileError>>> {
        let reads = self.cluster()?.read_changed(targets).await;
        let explain = |(read, (target, _)): (_, &(_, _))| match read {
            CachedRead::Unchanged => CachedRead::Unchanged,
            CachedRead::Read(read) => CachedRead::Read(
                read.map_err(|it| ReconcileError::from_target(Reason::ReadFailed, "watch", target, it)),
            ),
        };
        Ok(reads.into_iter().zip(targets).map(explain).collect())
    }

    /// Makes any write but a delete, which is [`Self::dispose`]'s. The inner result is the server's answer.
    pub(super) async fn write(&self, write: Write) -> Result<Result<Option<Object>, ClusterError>> {
        match write {
            _ if write.is_dry_run() => {}
            Write::Delete { .. } => self.check_allowed(WriteKind::Delete).await?,
            _ => self.check_allowed(WriteKind::Change).await?,
        }
        let slow_kinds = || self.slow_kinds.lock().unwrap_or_else(PoisonError::into_inner);
        let kind = write.target().kind;
        if let Some(timeout) = slow_kinds().get(&kind) {
            return Ok(Err(timeout.clone()));
        }
        let answer = self.cluster()?.write(write).await;
        if let Err(timeout @ ClusterError::Timeout(_)) = &answer {
            slow_kinds().insert(kind, timeout.clone());
        }
        Ok(answer)
    }

    /// Like [`Self::write`], where every failure is an error with this reason.
    pub(super) async fn must_write(
        &self,
        reason: Reason,
        verb: &str,
        target: &ObjectRef,
        write: Write,
    ) -> Result<Option<Object>> {
        self.write(write).await?.map_err(|error| ReconcileError::from_target(reason, verb, target, error))
    }

    /// Looks at the Addon and its TargetCluster again, since a hold must also stop a reconcile under way.
    async fn check_allowed(&self, write: WriteKind) -> Result<()> {
        self.suspended.clone().map_or(Ok(()), |problem| Err(ReconcileError::Waiting(problem)))?;
        let latest = watch_on_hub(self.world, &self.config.addon.reference()).await;
        let (latest, cluster) = (latest.map_err(interrupt)?, self.target_cluster().await.map_err(interrupt)?);
        self.config.check_still_allowed(latest.as_ref(), cluster.as_ref(), write)
    }

    /// Deletes or orphans `live` if the rules say so. No other function deletes anything on a target.
    ///
    /// It has succeeded with `Delete` only once the object is gone.
    pub(super) async fn dispose(
        &self,
        rules: &DeletionRules<'_>,
        entry: &InventoryEntry,
        live: &Object,
    ) -> Result<DeleteDecision> {
        let decision = rules.dispose(entry, live);
        match decision {
            DeleteDecision::Delete => self.delete(live).await.map(|()| decision),
            DeleteDecision::Orphan => self.orphan(live).await,
            _ => Ok(decision),
        }
    }

    async fn delete(&self, live: &Object) -> Result<()> {
        let target = live.reference();
        let is_gone = |now: Option<Object>| now.is_none_or(|now| now.uid() != live.uid());
        if !live.is_terminating() {
            match self.write(Write::Delete { target: target.clone(), uid: live.uid().into() }).await? {
                Ok(None) => return Ok(()),
                Ok(Some(_)) => {}
                // A conflict usually means that another object has taken its name, but a webhook may give one too.
                Err(ClusterError::Conflict(_)) if is_gone(self.read(&target).await?) => return Ok(()),
                Err(error) => {
                    return Err(ReconcileError::from_target(Reason::DeleteFailed, "delete", target, error));
                }
            }
        }
        let now = self.watch_one(&target).await?;
        is_gone(now).then_some(()).ok_or_else(|| ReconcileError::awaiting_deletion(live))
    }

    async fn orphan(&self, live: &Object) -> Result<DeleteDecision> {
        let (target, patch) = (live.reference(), ownership::orphan_patch(live, &self.config.spec.plugin));
        match self.write(Write::MergePatch(target.clone(), patch)).await? {
            Ok(_) => Ok(DeleteDecision::Orphan),
            Err(ClusterError::NotFound(_)) => Ok(DeleteDecision::Leave),
            Err(error) => Err(ReconcileError::from_target(Reason::DeleteFailed, "let go of", target, error)),
        }
    }
}

/// Ends the reconcile if it is not known whether a write is still allowed.
fn interrupt(error: ReconcileError) -> ReconcileError {
    match error {
        ReconcileError::Waiting(problem) => ReconcileError::Interrupted(problem),
        error => ReconcileError::Hub(ClusterError::Transient(error.into_problem().message)),
    }
}

/// Reads one object of the hub, and watches it.
pub(super) async fn watch_on_hub(world: &dyn World, target: &ObjectRef) -> Result<Option<Object>> {
    let found = world.hub().watch(&target.into()).await;
    Ok(found.map_err(|error| ReconcileError::from_hub(Reason::ReadFailed, "read", target, error))?.pop())
}
