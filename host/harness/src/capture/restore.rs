//! Gives a simulation the state that a capture holds.

use davit_api::{AddonStatus, keys};
use davit_engine::addon::{Purpose, Replay, Revision};
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::plugin::Seed;
use davit_engine::ports::Settings;
use serde_json::{Value, json};

use super::format::Captured;
use super::objects::controller_of;
use super::revisions::{self, Substitutes};
use super::same_render::Tokens;
use crate::simulation::Simulation;
use crate::workloads::{Recording, runs_pods};
use crate::world::{ClusterOptions, MemoryWorld};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

impl Captured {
    /// An empty cluster at the time of the capture.
    pub(crate) fn simulation(&self, kubernetes_version: &str) -> Simulation {
        let world = MemoryWorld::starting_at(
            self.time,
            self.settings(),
            ClusterOptions::kubernetes(kubernetes_version),
        );
        Simulation::replaying(self.addon.reference(), world)
    }

    fn settings(&self) -> Settings {
        Settings { installation: self.installation.clone(), namespace: self.host_namespace.clone() }
    }

    /// The Addon is given the tested `plugin`. Returns a note if that renders a revision otherwise.
    pub(crate) async fn restore(&self, simulation: &Simulation, plugin: &str) -> Result<Option<String>> {
        let mut addon = self.addon.clone();
        addon.set(&["spec", "plugin"], plugin);
        // So that an expectation holds only if the host says the same again.
        addon.remove(&["status", "reason"]);

        // The plugin's lookups and the values need the objects, and the objects' owned fields need the revisions.
        simulation.change_apis(None, &self.apis)?;
        self.restore_objects(simulation, |_| None).await?;
        let (world, settings) = (simulation.as_seen_by(&addon.reference()).await?, self.settings());
        let replay = Replay::new(&world, &settings, addon.clone());
        let (revisions, changed) = self.read_revisions(simulation, &replay).await?;
        self.restore_objects(simulation, |live| self.last_applied(live, &replay, &revisions)).await?;

        let status: AddonStatus = addon.status();
        let applied = revisions.iter().filter(|revision| Some(revision.number) == status.revisions.applied);
        let jobs = applied.flat_map(|revision| &revision.render.manifest.objects);
        let jobs = jobs.filter_map(|job| Some((Replay::job_key(job)?, json!(status.jobs.get(job.name())?))));
        addon.set(&["status", "jobs"], Value::from_iter(jobs));
        let mut stored = Vec::new();
        for revision in &revisions {
            stored.extend(replay.secrets(revision)?);
        }
        for live in stored.into_iter().chain([addon]) {
            simulation.restore(Recording { live, applied: None, pods: Vec::new() }).await?;
        }
        simulation.set_reachable(!self.is_unreachable);
        let changed: Vec<_> = changed.iter().map(i64::to_string).collect();
        Ok((!changed.is_empty())
            .then(|| format!("the plugin now renders revision {} otherwise", changed.join(", "))))
    }

    async fn restore_objects(
        &self,
        simulation: &Simulation,
        applied: impl Fn(&Object) -> Option<Object>,
    ) -> Result<()> {
        let workloads: Vec<_> =
            self.objects.iter().filter(|it| it.kind() != "Pod" && runs_pods(&it.reference())).collect();
        let mut own: Vec<_> =
            self.objects.iter().filter(|it| !workloads.iter().any(|owner| owns(owner, it))).collect();
        own.sort_by_key(|object| !object.is("", "Namespace"));
        for object in own {
            let pods = self.objects.iter().filter(|pod| owns(object, pod)).cloned().collect();
            simulation
                .restore(Recording { live: with_text_only(object), applied: applied(object), pods })
                .await?;
        }
        Ok(())
    }

    fn last_applied(&self, live: &Object, replay: &Replay, revisions: &[Revision]) -> Option<Object> {
        let applied = replay.last_applied(live, revisions)?;
        if !self.drifted.contains(&live.reference().to_string()) {
            return Some(applied);
        }
        // The host sees drift by the fields that it does not own.
        let mut marks = Object::named(&live.reference());
        marks.set(&["metadata", "labels", keys::MANAGED], "true");
        Some(marks)
    }

    /// Also returns the numbers of those that the tested plugin renders otherwise.
    async fn read_revisions(
        &self,
        simulation: &Simulation,
        replay: &Replay<'_>,
    ) -> Result<(Vec<Revision>, Vec<i64>)> {
        let (digest, served) = (replay.values_digest().await, simulation.discover().await?.api_versions());
        let substitutes =
            |seed| Substitutes { values_digest: digest.as_deref(), served: &served, seed: Seed([seed; 32]) };
        let (tokens, named) =
            (Tokens::new(self.stand_ins.keys()), self.addon.status::<AddonStatus>().revisions);
        let (mut all, mut changed) = (Vec::new(), Vec::new());
        for mut stored in revisions::expand(&self.revisions)? {
            let mut revision = revisions::read(stored.clone(), &substitutes(1))?;
            let is_compared = [named.applied, named.healthy, named.failed].contains(&Some(revision.number));
            if is_compared
                && revision.purpose != Purpose::Baseline
                && let Some(mut render) = replay.render(&revision.render).await
            {
                let (mut manifest, fresh) = (json!(revision.render.manifest), json!(render.manifest));
                tokens.update(&mut manifest, &fresh, &Value::Null);
                if manifest != fresh {
                    tokens.vary(&mut stored);
                    if let Ok(varied) = revisions::read(stored, &substitutes(2))
                        && let Some(other) = replay.render(&varied.render).await
                    {
                        tokens.update(&mut manifest, &fresh, &json!(other.manifest));
                    }
                }
                let manifest = serde_json::from_value(manifest)?;
                if render.manifest != manifest {
                    // The host then finds a new release, as it would once the fix is loaded.
                    (render.manifest, render.plugin_digest) = (manifest, revision.render.plugin_digest);
                    changed.push(revision.number);
                }
                revision.render = render;
            }
            all.push(revision);
        }
        Ok((all, changed))
    }
}

/// Whether `pod` is one of the pods of `workload`. A Deployment's belong to ReplicaSets that are named after it.
fn owns(workload: &Object, pod: &Object) -> bool {
    let ObjectRef { kind, namespace, name, .. } = workload.reference();
    let controller = controller_of(pod).filter(|_| pod.is("", "Pod") && pod.namespace() == namespace);
    runs_pods(&workload.reference())
        && controller.is_some_and(|controller| match (kind.as_str(), controller) {
            ("Deployment", ("ReplicaSet", set)) => {
                set.rsplit_once('-').is_some_and(|(prefix, _)| prefix == name)
            }
            _ => controller == (&kind, &name),
        })
}

/// A capture has the values in a Secret of `valuesFrom` as a map.
fn with_text_only(object: &Object) -> Object {
    let mut result = object.clone();
    for (key, values) in object.at("/stringData").as_object().into_iter().flatten() {
        if values.is_object() {
            result.set(&["stringData", key], values.to_string());
        }
    }
    result
}
