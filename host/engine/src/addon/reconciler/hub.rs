//! Reads and writes on the hub: revisions, values, other Addons, and the finalizer.

use davit_api::{API_VERSION, Reason, keys};
use serde_json::json;

use super::context::AddonReconciler;
use super::target::watch_on_hub;
use crate::addon::dependencies::DependencyGraph;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::kept_values;
use crate::addon::machine::{Candidate, HistorySource, HubDeletions, Sources};
use crate::addon::revision::Revision;
use crate::addon::revision::history::StoredSecret;
use crate::k8s::{Object, ObjectRef};
use crate::ports::{ClusterError, Write};

impl AddonReconciler<'_> {
    pub(super) async fn read_history(&self, source: HistorySource) -> Result<Vec<Object>> {
        let (hub, query) = (self.world.hub(), self.config.store.query());
        let secrets = match source {
            HistorySource::Index => hub.read_by_index(&query).await,
            HistorySource::Server => hub.read(&query).await,
            HistorySource::Watch => hub.watch(&query).await,
        };
        secrets.map_err(|error| ReconcileError::from_hub(Reason::ReadFailed, "read", "the revisions", error))
    }

    pub(super) async fn read_hub(&self) -> Result<HubDeletions> {
        let crd =
            ObjectRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "addons.davit.dev");
        let namespace = |name: &str| ObjectRef::new("v1", "Namespace", "", name);
        let mut state = HubDeletions {
            davit: self.is_being_deleted(&crd).await?
                || self.is_being_deleted(&namespace(&self.config.settings.namespace)).await?,
            namespace: self.is_being_deleted(&namespace(&self.config.owner.namespace)).await?,
            target_cluster: false,
            was_orphan_requested: self.world.hub().saw_orphan_finalizer(self.addon.uid()),
        };
        if let Some(target) = self.config.target_cluster() {
            state.target_cluster =
                watch_on_hub(self.world, &target).await?.is_none_or(|it| it.is_terminating());
        }
        Ok(state)
    }

    async fn is_being_deleted(&self, target: &ObjectRef) -> Result<bool> {
        let found = self.world.hub().read(&target.into()).await;
        let found =
            found.map_err(|error| ReconcileError::from_hub(Reason::ReadFailed, "read", target, error))?;
        Ok(found.iter().any(Object::is_terminating))
    }

    pub(super) async fn read_sources(&self) -> Result<Sources> {
        let mut values = Vec::new();
        for source in &self.config.spec.values_from {
            values.push((source.clone(), watch_on_hub(self.world, &self.config.holder_of(source)).await?));
        }
        let kept_values = match kept_values::address(&self.config.settings, &self.addon) {
            Some(secret) if self.machine.revision.is_none() => watch_on_hub(self.world, &secret).await?,
            _ => None,
        };
        Ok(Sources { values, kept_values, discovery: self.target.discover().await? })
    }

    /// This Addon, the `others`, and all that they depend on.
    pub(super) async fn read_dependencies(&self, others: Vec<Object>) -> Result<DependencyGraph> {
        let mut graph = DependencyGraph::default();
        others.iter().chain([&self.addon]).for_each(|addon| graph.insert(addon.name(), Some(addon)));
        while let Some(name) = graph.unexplored() {
            let target = ObjectRef::new(API_VERSION, "Addon", &self.config.owner.namespace, &name);
            graph.insert(&name, watch_on_hub(self.world, &target).await?.as_ref());
        }
        Ok(graph)
    }

    pub(super) async fn read_dependents(&self) -> Result<DependencyGraph> {
        let dependents = self.world.hub().watch_dependents(&self.addon.reference()).await;
        let failed = |error| ReconcileError::from_hub(Reason::ReadFailed, "read", "the dependents", error);
        self.read_dependencies(dependents.map_err(failed)?).await
    }

    pub(super) async fn store(&mut self, candidate: &Candidate) -> Result<()> {
        self.add_finalizer().await?;
        for revision in candidate.baseline.iter().chain([&candidate.revision]) {
            self.store_revision(revision).await?;
        }
        Ok(())
    }

    async fn store_revision(&mut self, revision: &Revision) -> Result<()> {
        let (config, number) = (self.config.clone(), revision.number);
        let secrets = config.store.pack(revision).map_err(|error| {
            ReconcileError::Terminal(
                Reason::BadResult.because(format!("cannot store revision {number}: {error}")),
            )
        })?;
        let mut stored = Vec::new();
        for secret in secrets {
            let (target, content) = (secret.reference(), secret.at("/data").clone());
            let error = match self.world.hub().write(Write::Create(secret)).await {
                Ok(created) => {
                    stored.extend(created);
                    continue;
                }
                Err(error) => error,
            };
            let may_exist = match error {
                ClusterError::Transient(_) | ClusterError::Timeout(_) => true,
                // A part is named by its content, so an interrupted try may have left this very one.
                ClusterError::Conflict(_) => target.name != config.store.head_name(number),
                _ => false,
            };
            // The applied revision must not go on while it is unknown whether a newer one is stored.
            let found =
                if may_exist { self.world.hub().read(&(&target).into()).await } else { Ok(Vec::new()) };
            match found.map_err(ReconcileError::Hub)?.pop() {
                Some(found) if *found.at("/data") == content => stored.push(found),
                Some(_) => return Err(ReconcileError::Hub(error)),
                None => return Err(ReconcileError::from_store(number, &target, error)),
            }
        }
        self.machine.history().add(&config.store, &stored);
        Ok(())
    }

    pub(super) async fn delete_revisions(&mut self, secrets: Vec<StoredSecret>) -> Result<()> {
        for secret in secrets {
            let target = self.config.store.secret(&secret.name);
            let write = Write::Delete { target, uid: secret.uid.clone() };
            self.write_to_hub(Reason::DeleteFailed, "delete", write).await?;
            self.machine.history().forget(&secret);
        }
        Ok(())
    }

    pub(super) async fn save_kept_values(&self, secret: Object) -> Result<()> {
        self.write_to_hub(Reason::ApplyFailed, "save the kept values in", Write::Apply(secret))
            .await
            .map(drop)
    }

    pub(super) async fn annotate(&mut self, key: &str, value: &str) -> Result<()> {
        let patch = json!({"metadata": {"uid": self.addon.uid(), "annotations": {key: value}}});
        self.write_addon(Write::MergePatch(self.addon.reference(), patch)).await
    }

    pub(super) async fn add_finalizer(&mut self) -> Result<()> {
        if !self.addon.has_finalizer(keys::FINALIZER) {
            self.write_addon(Write::add_finalizer(&self.addon, keys::FINALIZER)).await?;
        }
        Ok(())
    }

    pub(super) async fn remove_finalizer(&mut self) -> Result<()> {
        if self.addon.has_finalizer(keys::FINALIZER) {
            self.write_addon(Write::remove_finalizer(&self.addon, keys::FINALIZER)).await?;
        }
        Ok(())
    }

    async fn write_addon(&mut self, write: Write) -> Result<()> {
        let stored = self.write_to_hub(Reason::ApplyFailed, "patch", write).await?;
        self.refresh_metadata(stored);
        Ok(())
    }

    async fn write_to_hub(&self, reason: Reason, verb: &str, write: Write) -> Result<Option<Object>> {
        let target = write.target();
        let answer = self.world.hub().write(write).await;
        answer.map_err(|error| ReconcileError::from_hub(reason, verb, target, error))
    }
}
