//! Reads all that an Addon's reconciles depend on, for `davit capture`.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_api::{Problem, ValuesSource, keys};
use serde_json::{Map, Value};

use super::context::AddonReconciler;
use super::dry_run::history;
use super::target::watch_on_hub;
use crate::addon::apply::desired::DesiredObject;
use crate::addon::cache::ReconcileCache;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::machine::Action;
use crate::addon::revision::Revision;
use crate::digest::digest;
use crate::health;
use crate::k8s::{Discovery, Object, ObjectRef, Query};
use crate::ports::{Settings, World};
use crate::render::{values, values_snapshot};

/// What is known of an Addon beyond the objects that were read for it.
pub struct Survey {
    /// Oldest first. A damaged one spoils only itself.
    pub revisions: Vec<Result<Revision, Problem>>,
    /// One for each entry of `valuesFrom`.
    pub layers: Vec<ValuesLayer>,
    /// What a revision that was made from today's values has as their digest. None if they cannot be read.
    pub values_digest: Option<String>,
    /// The APIs of the target cluster, or why it cannot be reached.
    pub discovery: Result<Arc<Discovery>, Problem>,
    /// The objects in which someone else has taken fields of the applied revision.
    pub drifted: Vec<ObjectRef>,
}

/// One entry of `valuesFrom`.
pub struct ValuesLayer {
    /// The entry.
    pub source: ValuesSource,
    /// The Secret or ConfigMap that is read for it.
    pub holder: ObjectRef,
    /// None if they are missing or malformed.
    pub values: Option<Map<String, Value>>,
}

/// Makes every read through `world` that reconciling `addon` may make, and goes on where one fails. It is for a
/// world that records its reads. Without the plugin, only the lookups that a revision has stored are made.
pub async fn survey(world: &dyn World, settings: &Settings, addon: Object) -> Result<Survey, Problem> {
    let revisions = history(world, settings, addon.clone()).await?;
    let mut requests = vec![addon.clone()];
    if !addon.at("/status/revisions/failed").is_null() {
        // Only a retry has the plugin plan a failed upgrade again.
        let mut retried = addon.clone();
        let request = format!("after {}", addon.text("/status/handled/retry"));
        retried.set(&["metadata", "annotations", keys::RETRY], request);
        requests.push(retried);
    }
    for addon in requests {
        let mut cache = ReconcileCache::default();
        Box::pin(AddonReconciler::new(world, settings, addon, &mut cache).read_for_input()).await;
    }

    let mut cache = ReconcileCache::default();
    let mut reconciler = AddonReconciler::new(world, settings, addon, &mut cache);
    let (layers, values_digest) = reconciler.read_values().await;
    reconciler.read_dependencies(Vec::new()).await.ok();
    let mut drifted = Vec::new();
    let discovery = async {
        reconciler.target.connect().await?;
        let discovery = reconciler.target.discover().await?;
        let readable: Vec<_> = revisions.iter().flatten().collect();
        drifted = Box::pin(reconciler.read_target(&readable, &discovery)).await;
        Ok(discovery)
    };
    let discovery = discovery.await.map_err(ReconcileError::into_problem);
    Ok(Survey { revisions, layers, values_digest, discovery, drifted })
}

impl AddonReconciler<'_> {
    /// The entries of `valuesFrom`, and the digest of all values if every entry can be read.
    pub(super) async fn read_values(&self) -> (Vec<ValuesLayer>, Option<String>) {
        let (mut layers, syntax) = (Vec::new(), values::ValuesSyntax::of(&self.machine.releases));
        for source in &self.config.spec.values_from {
            let holder = self.config.holder_of(source);
            let found = watch_on_hub(self.world, &holder).await.ok();
            let values = found.and_then(|found| values_snapshot::layer(source, found.as_ref(), syntax).ok());
            layers.push(ValuesLayer { source: source.clone(), holder, values });
        }
        let all: Option<Vec<_>> = layers.iter().map(|layer| layer.values.clone()).collect();
        (layers, all.map(|all| digest(&self.config.values_over(all))))
    }

    /// Goes as far as a reconcile does before its first write.
    async fn read_for_input(&mut self) {
        let Action::Preflight(candidate) = self.read_until(|it| matches!(it, Action::Preflight(_))).await
        else {
            return;
        };
        // The check itself ends at the first conflict.
        for object in candidate.revision.written_objects() {
            self.target.read(&object.reference()).await.ok();
        }
        self.preflight(&candidate).await.ok();
    }

    /// Returns the objects that have drifted.
    async fn read_target(&mut self, revisions: &[&Revision], discovery: &Discovery) -> Vec<ObjectRef> {
        let (config, status) = (self.config.clone(), self.machine.status.clone());
        let named = [status.revisions.applied, status.revisions.healthy, status.revisions.failed];
        let mut queries = BTreeSet::new();
        for revision in revisions.iter().filter(|it| named.contains(&Some(it.number))) {
            let context = &revision.render.context;
            let namespace = ObjectRef::new("v1", "Namespace", "", &context.target_namespace);
            let inventory = revision.inventory(&status).into_iter().map(|entry| entry.target);
            let targets = inventory.chain(revision.steps.iter().map(|step| step.action.target()));
            queries.extend(targets.chain([namespace]).map(|target| Query::from(&target)));
            queries.extend(context.lookups.iter().map(|lookup| lookup.query.clone()));
        }
        queries.extend(status.related_objects.iter().filter_map(|it| related_query(it, discovery)));
        for query in queries {
            let found = self.target.watch(&query).await.unwrap_or_default();
            for query in found.iter().filter(|live| config.owner.is_named_by(live)).flat_map(evidence) {
                self.target.watch(&query).await.ok();
            }
        }

        let Some(applied) = revisions.iter().find(|it| Some(it.number) == status.revisions.applied) else {
            return Vec::new();
        };
        let (version, machine) = (&applied.render.context.version, &mut self.machine);
        machine.fetches.add(self.world, &config.spec, version, &mut machine.releases);
        // The release at hand need not be the one that made the revision, and its `health` may look things up.
        machine.status.revisions.failed = None;
        self.observe_health(applied).await.ok();
        self.read_helm_releases(applied).await;
        self.find_drifted(applied).await
    }

    async fn find_drifted(&self, applied: &Revision) -> Vec<ObjectRef> {
        let mut drifted = Vec::new();
        for rendered in &applied.render.manifest.objects {
            let desired = DesiredObject::new(rendered, applied, &self.config.owner, &self.config.spec);
            let live = self.target.read(&rendered.reference()).await.ok().flatten();
            let live = live.filter(|live| applied.is_applied_to(live));
            drifted
                .extend(live.filter(|live| desired.unowned_fields(live).is_some()).map(|it| it.reference()));
        }
        drifted
    }
}

/// What may explain the health of `live`. A plugin's `health` most often looks up a Service's endpoints.
fn evidence(live: &Object) -> Vec<Query> {
    let mut queries = health::evidence(live);
    if live.is("", "Service") {
        let slices = Query::all("discovery.k8s.io/v1", "EndpointSlice", live.namespace());
        queries.push(slices.labelled("kubernetes.io/service-name", live.name()));
    }
    queries
}

fn related_query(related: &davit_api::RelatedObject, discovery: &Discovery) -> Option<Query> {
    let mut of_group = discovery.resources.iter().filter(|(it, _)| crate::k8s::group_of(it) == related.group);
    of_group.find_map(|(api_version, kinds)| {
        let (kind, _) = kinds.iter().find(|(_, resource)| resource.plural == related.resource)?;
        Some((&ObjectRef::new(api_version, kind, &related.namespace, &related.name)).into())
    })
}
