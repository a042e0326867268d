//! The cluster that an Addon is installed on.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use davit_api::{API_VERSION, Problem, Reason, TargetCluster, keys};
use serde::Deserialize;

use super::{AddonReconciler, ReconcileError};
use crate::k8s::{Discovery, Object, ObjectRef, Query};
use crate::ports::{Cluster, ClusterError, ConnectTarget, Write};

/// A connection whose errors name the object and the request.
pub(super) struct TargetClient {
    pub(super) cluster: Arc<dyn Cluster>,
    pub(super) labels: BTreeMap<String, String>,
    /// Why nothing may be written.
    pub(super) suspended: Option<Problem>,
}

impl TargetClient {
    pub(super) async fn discover(&self) -> Result<Arc<Discovery>, ReconcileError> {
        self.cluster
            .discover()
            .await
            .map_err(|error| classify(Reason::ReadFailed, "discover", "the cluster's APIs", error))
    }

    /// The whole object, from the server itself.
    pub(super) async fn read(&self, target: &ObjectRef) -> Result<Option<Object>, ReconcileError> {
        let found = self.cluster.read(&target.into()).await;
        Ok(found.map_err(|error| classify(Reason::ReadFailed, "read", target, error))?.pop())
    }

    pub(super) async fn watch(&self, query: &Query) -> Result<Vec<Object>, ReconcileError> {
        self.cluster.watch(query).await.map_err(|error| classify(Reason::ReadFailed, "read", query, error))
    }

    pub(super) async fn follow_one(&self, target: &ObjectRef) -> Result<Option<Object>, ReconcileError> {
        Ok(self.watch(&target.into()).await?.pop())
    }

    pub(super) async fn read_cached(&self, target: &ObjectRef) -> Result<Option<Object>, ReconcileError> {
        self.cluster
            .read_cached(target)
            .await
            .map_err(|error| classify(Reason::ReadFailed, "watch", target, error))
    }

    /// Returns whether the object is gone, and follows it if it is not.
    pub(super) async fn delete(&self, live: &Object) -> Result<bool, ReconcileError> {
        let target = live.reference();
        let is_gone = |now: Option<Object>| now.is_none_or(|now| now.uid() != live.uid());
        if !live.is_terminating() {
            match self.cluster.write(Write::Delete { target: target.clone(), uid: live.uid().into() }).await {
                Ok(None) => return Ok(true),
                Ok(Some(_)) => {}
                // A conflict usually means that a namesake has taken its place, but a webhook may give one too.
                Err(ClusterError::Conflict(_)) if is_gone(self.read(&target).await?) => return Ok(true),
                Err(error) => return Err(classify(Reason::DeleteFailed, "delete", &target, error)),
            }
        }
        Ok(is_gone(self.follow_one(&target).await?))
    }
}

/// What a failed request to the target cluster means for the pass.
pub(super) fn classify(
    reason: Reason,
    verb: &str,
    subject: impl Display,
    error: ClusterError,
) -> ReconcileError {
    match error {
        ClusterError::Unreachable(message) => ReconcileError::Unreachable(message),
        // Its provider may be on its way, in this very addon.
        ClusterError::NotServed(_) => {
            ReconcileError::Waiting(Reason::Progressing.because(format!("{subject}: {error}")))
        }
        error => ReconcileError::Transient(reason.because(format!("cannot {verb} {subject}: {error}"))),
    }
}

/// The wait for a deleted object, with what holds it up.
pub(super) fn awaiting_deletion(live: &Object) -> ReconcileError {
    let finalizers: Vec<_> =
        live.items("/metadata/finalizers").iter().filter_map(|name| name.as_str()).collect();
    let held = if finalizers.is_empty() {
        String::new()
    } else {
        format!(", held by the finalizer {}", finalizers.join(", "))
    };
    ReconcileError::Waiting(
        Reason::Progressing.because(format!("waiting for the deletion of {}{held}", live.reference())),
    )
}

impl AddonReconciler<'_> {
    pub(super) async fn connect(&self) -> Result<TargetClient, ReconcileError> {
        let (name, namespace) = (&self.spec.cluster_name, &self.owner.namespace);
        let account = &self.spec.service_account_name;
        if name.is_empty() && account.is_empty() && *namespace != self.settings.namespace {
            return Err(ReconcileError::Terminal(Reason::ServiceAccountRequired.because(format!(
                "outside the namespace {}, an Addon for the host's own cluster must set spec.serviceAccountName, and acts as that account",
                self.settings.namespace
            ))));
        }
        let registered = match name.as_str() {
            "" => None,
            _ => Some(self.target_cluster().await?.ok_or_else(|| {
                let message = format!(
                    "the TargetCluster {namespace}/{name} does not exist or is being deleted; create it"
                );
                ReconcileError::Waiting(Reason::ClusterMissing.because(message))
            })?),
        };
        let service_account = (!account.is_empty()).then_some((namespace.as_str(), account.as_str()));
        let connected =
            self.world.connect(ConnectTarget { cluster: registered.as_ref(), service_account }).await;
        let cluster = connected.map_err(|error| ReconcileError::Unreachable(error.to_string()))?;

        let held = self.addon.is_held().then(|| {
            Reason::Held
                .because(format!("nothing is written while the Addon has the annotation {}", keys::HOLD))
        });
        let paused = registered.as_ref().is_some_and(|cluster| cluster.spec.pause);
        let paused = paused.then(|| {
            Reason::Paused.because(format!("nothing is written while the TargetCluster {name} is paused"))
        });
        let labels = registered.and_then(|cluster| cluster.metadata.labels).unwrap_or_default();
        Ok(TargetClient { cluster, labels, suspended: held.or(paused) })
    }

    /// None if it is gone or being deleted.
    pub(super) async fn target_cluster(&self) -> Result<Option<TargetCluster>, ReconcileError> {
        let target =
            ObjectRef::new(API_VERSION, "TargetCluster", &self.owner.namespace, &self.spec.cluster_name);
        let found = self.follow_on_hub(&target).await?.filter(|cluster| !cluster.is_terminating());
        let parsed = found.map(|mut cluster| {
            cluster.remove(&["status"]);
            TargetCluster::deserialize(cluster.json())
        });
        parsed.transpose().map_err(|error| {
            ReconcileError::Terminal(Reason::InvalidSpec.because(format!("{target} cannot be read: {error}")))
        })
    }

    pub(super) async fn follow_on_hub(&self, target: &ObjectRef) -> Result<Option<Object>, ReconcileError> {
        Ok(self.world.hub().watch(&target.into()).await.map_err(ReconcileError::Hub)?.pop())
    }
}
