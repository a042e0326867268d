//! Looks at the live objects and has them judged, by the built-in rules and then by the plugin.

use std::sync::Arc;

use davit_api::RelatedObject;

use super::target::TargetClient;
use super::{AddonReconciler, ReconcileError};
use crate::addon::apply::adoption;
use crate::addon::ownership::Mark;
use crate::addon::revision::Revision;
use crate::addon::{jobs, progress};
use crate::digest::digest;
use crate::health::{self, HealthInput, HealthStatus, Verdict};
use crate::k8s::{Discovery, Object, ObjectRef, Query};
use crate::plugin::{HealthReport, Observation, Plugin};
use crate::render::release;

/// Keeps the status small, however big the addon.
pub(super) const MAX_LISTED: usize = 100;

/// The addon as it is in the cluster.
pub(super) struct ObservedObjects {
    /// One for each rendered object, with the plugin's overrides.
    pub(super) objects: Vec<Observation>,
    /// None if no plugin could be asked.
    report: Option<HealthReport>,
    /// Whether a plugin should have judged, and failed to.
    pub(super) incomplete: bool,
    /// Whether some object is more than merely on its way.
    has_fault: bool,
}

impl ObservedObjects {
    pub(super) fn ready_pods(&self, revision: &Revision) -> i64 {
        let live = self.objects.iter().filter_map(|observation| observation.live.as_ref());
        live.filter(|live| Mark::on(live) == Some(revision.mark()))
            .map(health::ready_pods)
            .fold(0, i64::saturating_add)
    }
}

impl AddonReconciler<'_> {
    /// The built-in verdict, and whether related objects such as pods show it to be stuck.
    pub(super) async fn judge(
        &self,
        client: &TargetClient,
        live: Option<&Object>,
    ) -> Result<(Verdict, bool), ReconcileError> {
        let Some(live) = live else {
            return Ok((
                Verdict { status: HealthStatus::Progressing, message: "it does not exist".into() },
                false,
            ));
        };
        let plain = health::judge(live, &[]);
        if plain.status == HealthStatus::Healthy {
            return Ok((plain, false));
        }
        let mut evidence = Vec::new();
        for query in health::evidence(live) {
            match client.watch(&query).await {
                Ok(found) => evidence.extend(found),
                Err(error) if error.is_fatal() => return Err(error),
                // Without the right to read pods, the verdict merely lacks its cause.
                Err(_) => {}
            }
        }
        Ok((health::judge(live, &evidence), health::is_stuck(live, &evidence)))
    }

    pub(super) async fn observe_objects(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
    ) -> Result<ObservedObjects, ReconcileError> {
        let manifest = &revision.render.manifest;
        let mut observed =
            ObservedObjects { objects: Vec::new(), report: None, incomplete: false, has_fault: false };
        jobs::forget_all_but(&mut self.status, &manifest.objects);
        for rendered in &manifest.objects {
            let target = rendered.reference();
            let mut live = client.read_cached(&target).await?.filter(|live| self.owner.is_named_by(live));
            if live.is_none() && rendered.is("", "Namespace") {
                live = client.follow_one(&target).await?.filter(|live| adoption::is_shared(rendered, live));
            }
            let (mut verdict, is_stuck) = self.judge(client, live.as_ref()).await?;
            match &mut live {
                Some(live) => {
                    live.remove(&["metadata", "managedFields"]);
                    if Mark::on(live) == Some(revision.mark()) {
                        jobs::record_seen(&mut self.status, rendered, live);
                    }
                }
                None => verdict = jobs::verdict_when_gone(&self.status, rendered).unwrap_or(verdict),
            }
            observed.has_fault |= is_stuck || verdict.status == HealthStatus::Degraded;
            observed.objects.push(Observation { target, live, verdict });
        }
        self.redactor
            .add_secrets(observed.objects.iter().filter_map(|observation| observation.live.as_ref()));

        let Some(plugin) = self.health_plugin(revision) else { return Ok(observed) };
        let asked = self.ask_health(client, plugin.as_ref(), revision, &observed.objects).await;
        observed.report = self.tolerate(asked)?;
        observed.incomplete = observed.report.is_none();
        let target_namespace = &revision.render.context.target_namespace;
        for (named, verdict) in observed.report.iter().flat_map(|report| &report.overrides) {
            let overridden =
                observed.objects.iter_mut().filter(|seen| refers_to(named, &seen.target, target_namespace));
            overridden.for_each(|seen| seen.verdict = verdict.clone());
            observed.has_fault |= verdict.status == HealthStatus::Degraded;
        }
        Ok(observed)
    }

    /// The release that made the revision, else the one that the spec chooses, unless that was rolled back.
    fn health_plugin(&self, revision: &Revision) -> Option<Arc<dyn Plugin>> {
        let releases = self.world.releases(&self.spec.plugin);
        let version = &revision.render.context.version;
        let author =
            releases.iter().find(|release| release.digest() == revision.render.plugin_digest).cloned();
        let spec = davit_api::AddonSpec { version: version.clone(), ..self.spec.clone() };
        let chosen = release::choose(&releases, &spec, Some(version)).ok().map(|choice| choice.plugin);
        match progress::rejected(&self.status) {
            Some(_) => author,
            None if self.input_matches => chosen.or(author),
            None => author.or(chosen),
        }
    }

    async fn ask_health(
        &mut self,
        client: &TargetClient,
        plugin: &dyn Plugin,
        revision: &Revision,
        objects: &[Observation],
    ) -> Result<HealthReport, ReconcileError> {
        let state =
            objects.iter().map(|seen| (seen.live.as_ref().map(Object::resource_version), &seen.verdict));
        let key = digest(&(
            plugin.digest(),
            plugin.policy(),
            revision.mark().to_string(),
            state.collect::<Vec<_>>(),
        ));
        if let Some(remembered) = self.cached_call(client, self.cache.health.clone(), &key).await? {
            return remembered;
        }
        let mut context = revision.health_context();
        let outcome = loop {
            let error = match plugin.health(&context, objects).await {
                Ok(report) => break Ok(report),
                Err(error) => error,
            };
            if let Err(error) = self.serve(client, error, "health", plugin, &mut context, None).await {
                break Err(error);
            }
        };
        self.cache.health = self.to_cache(key, outcome.as_ref().cloned());
        outcome
    }

    /// Puts what `observed` shows into the status and the outlook. Returns what is unhealthy, if anything.
    pub(super) async fn summarise(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        observed: &ObservedObjects,
    ) -> Result<Option<String>, ReconcileError> {
        let report = observed.report.as_ref();
        let summary = health::summarise(HealthInput {
            objects: &observed.objects,
            reported: report.map_or(&[], |report| &report.conditions),
            rolling_out: self.status.progress.is_some() && progress::final_failure(&self.status).is_none(),
            previous: &self.written,
            degraded_after: self.spec.degraded_after(),
            now: self.world.now(),
        });
        self.routine = !observed.has_fault && summary.requeue_at.is_none();
        self.requeue(summary.requeue_at);
        if let Some(report) = report {
            // A plugin names a part's version once that is healthy; until then, the last one named stands.
            let standing = if summary.unhealthy.is_some() { self.status.versions.as_slice() } else { &[] };
            self.status.versions = health::operand_versions(&[standing, &report.versions].concat());
        }
        let discovery = client.discover().await?;
        let pointed_to = report.into_iter().flat_map(|report| &report.related_objects);
        let all = observed.objects.iter().map(|seen| &seen.target).chain(pointed_to);
        let target_namespace = &revision.render.context.target_namespace;
        self.status.related_objects = Vec::new();
        for related in all.filter_map(|target| related_object(target, target_namespace, &discovery)) {
            if self.status.related_objects.len() < MAX_LISTED
                && !self.status.related_objects.contains(&related)
            {
                self.status.related_objects.push(related);
            }
        }
        let unhealthy = summary.unhealthy.clone();
        self.findings.health = Some(summary);
        Ok(unhealthy)
    }

    /// Says so for as long as Helm has a release that the adopted objects came from.
    pub(super) async fn note_helm_releases(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
    ) -> Result<(), ReconcileError> {
        for (namespace, name) in &revision.helm_releases {
            let query =
                Query::all("v1", "Secret", namespace).labelled("owner", "helm").labelled("name", name);
            if client.watch(&query).await.is_ok_and(|records| !records.is_empty()) {
                self.findings.helm_release = Some(format!(
                    "Helm still has the release {name} in {namespace}, and `helm uninstall` would delete the objects; \
                     retire it by deleting the Secrets there that are labelled owner=helm,name={name}"
                ));
            }
        }
        Ok(())
    }
}

/// A plugin may leave out the target namespace, or give one to an object that has none.
fn refers_to(named: &ObjectRef, target: &ObjectRef, target_namespace: &str) -> bool {
    let namespace = if named.namespace.is_empty() { target_namespace } else { &named.namespace };
    (named.group(), &named.kind, &named.name) == (target.group(), &target.kind, &target.name)
        && (target.namespace.is_empty() || target.namespace == namespace)
}

fn related_object(
    target: &ObjectRef,
    target_namespace: &str,
    discovery: &Discovery,
) -> Option<RelatedObject> {
    let (_, resource) = discovery.any_version(&target.api_version, &target.kind)?;
    let namespace = match target.namespace.as_str() {
        _ if !resource.namespaced => "",
        "" => target_namespace,
        given => given,
    };
    Some(RelatedObject {
        group: target.group().into(),
        resource: resource.plural.clone(),
        namespace: namespace.into(),
        name: target.name.clone(),
    })
}
