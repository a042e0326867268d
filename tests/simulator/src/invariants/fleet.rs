//! A set's promises, judged by what it writes to its Addons and by what those have reported.
//!
//! Every batch of these sets has one cluster, and no failure is tolerated.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use davit_api::keys;
use davit_engine::k8s::Object;
use davit_harness::MemoryWorld;
use jiff::Timestamp;

use super::{condition, is_current, is_true};
use crate::plan::{Action, Feature};
use crate::scene::{LEFT, Scene, Subject, resource};
use crate::violation::Invariant::Fleet;
use crate::violation::Verdict;

/// The part of an Addon's spec that every cluster is to get.
type Change = String;

fn change_in(addon: &Object) -> Change {
    let fields = [
        "version",
        "values/size",
        "values/extra",
        "pluginDigest",
        "managementState",
        "healthChecks",
        "patches",
    ];
    fields.map(|field| addon.at(&format!("/spec/{field}")).to_string()).join(" ")
}

fn own_inputs_in<'a>(addon: &'a Object, scene: &Scene) -> Option<[&'a str; 2]> {
    scene
        .has_own_inputs()
        .then(|| [addon.text("/spec/values/site"), addon.text("/spec/valuesFrom/0/snapshot")])
}

/// Whether the Addon says that it has done what its spec asks.
fn is_done(addon: &Object) -> bool {
    let has_obeyed = condition(addon, "Ready")["reason"] == addon.text("/spec/managementState");
    is_current(addon) && (is_true(addon, "Ready") || has_obeyed)
}

fn has_left(world: &MemoryWorld, subject: &Subject) -> bool {
    world
        .hub()
        .get(&resource("TargetCluster", subject.cluster_name))
        .is_some_and(|it| it.label(LEFT).is_some())
}

#[derive(Default)]
pub(crate) struct FleetRecord {
    /// By the Addon's name, which outlasts its deletion.
    clusters: BTreeMap<String, ClusterRecord>,
    /// When each change was first Ready on any cluster.
    first_ready: BTreeMap<Change, Timestamp>,
    /// By the ID of each revision that was written to an Addon.
    revisions: BTreeMap<String, Change>,
    completed: BTreeSet<Change>,
    has_stalled: bool,
}

#[derive(Default)]
struct ClusterRecord {
    /// Every change that it was given.
    given: BTreeSet<Change>,
    last_ready: Option<Object>,
    /// The change that the set has seen it fail with.
    failed: Option<Change>,
    /// Whether it was Ready when it got new inputs of its own, and has not been since.
    has_unproven_inputs: bool,
}

/// The reconcile of the set that is under way.
pub(crate) struct SetReconcile {
    /// The set as the reconcile first read it.
    pub(crate) set: Object,
    /// Whether a disturbance has happened since it began, which it need not have noticed.
    pub(crate) is_disturbed: bool,
    /// The object that the write under way is about, as it was before.
    pub(crate) overwritten: Option<Object>,
}

impl FleetRecord {
    pub(crate) fn was_last_ready_at(&self, addon: &Object) -> bool {
        let last = self.clusters.get(addon.name()).and_then(|record| record.last_ready.as_ref());
        last.is_some_and(|last| {
            last.at("/spec/values") == addon.at("/spec/values") && change_in(last) == change_in(addon)
        })
    }

    pub(crate) fn addon_reported(&mut self, addon: &Object, now: Timestamp) {
        self.has_stalled |= is_true(addon, "Stalled");
        if is_done(addon) {
            let (change, record) = (change_in(addon), self.clusters.entry(addon.name().into()).or_default());
            record.failed.take_if(|failed| *failed == change);
            (record.last_ready, record.has_unproven_inputs) = (Some(addon.clone()), false);
            self.first_ready.entry(change).or_insert(now);
        }
    }

    /// Takes in a disturbance that is about to happen.
    pub(crate) fn disturbed(&mut self, subject: &Subject, action: Action) {
        use Action::*;
        match action {
            SetVersion(_) | SetSize(_) | SetExtra(_) | SetManagement(_) | SetHealthCheck(_) | SetPatch(_)
            | LoadPlugins(_) => self.forget_failures(),
            Restore | DeleteSet => {
                self.forget_failures();
                self.clusters.values_mut().for_each(|record| record.has_unproven_inputs = false);
            }
            // What has failed is then no longer what the cluster would get.
            Override => self.clusters.entry(subject.addon.name.clone()).or_default().failed = None,
            _ => {}
        }
    }

    /// The user has asked for another try, or has changed what was to be tried.
    pub(crate) fn forget_failures(&mut self) {
        self.clusters.values_mut().for_each(|record| record.failed = None);
    }

    /// Checks and records a write of the set to one of its Addons.
    pub(crate) fn addon_written(
        &mut self,
        world: &MemoryWorld,
        scene: &Scene,
        reconcile: &SetReconcile,
        addon: &Object,
    ) -> Verdict {
        let (change, before) = (change_in(addon), reconcile.overwritten.as_ref());
        let matching =
            scene.subjects.iter().filter(|it| it.addon.name != addon.name() && !has_left(world, it));
        let others: Vec<_> =
            matching.filter_map(|it| world.hub().get(&it.addon)).filter(|it| !it.is_terminating()).collect();
        let is_unproven =
            |name: &str| self.clusters.get(name).is_some_and(|record| record.has_unproven_inputs);
        let gets_inputs =
            before.is_some_and(|it| is_done(it) && own_inputs_in(it, scene) != own_inputs_in(addon, scene));
        if !reconcile.is_disturbed {
            if gets_inputs && others.iter().any(|other| is_unproven(other.name())) {
                return Fleet.broken("two batches have unproven inputs of their own", addon.reference());
            }
            let is_new = self.clusters.get(addon.name()).is_none_or(|record| !record.given.contains(&change));
            if is_new && !self.completed.contains(&change) {
                self.check_gates(world.now(), scene.soak(), &reconcile.set, addon, &others)?;
            }
        }
        let record = self.clusters.entry(addon.name().into()).or_default();
        record.given.insert(change.clone());
        record.has_unproven_inputs = before.is_some() && (record.has_unproven_inputs || gets_inputs);
        if before.is_none_or(|before| change_in(before) != change) {
            self.revisions.insert(addon.label(keys::SET_REVISION).unwrap_or_default().into(), change);
        }
        Ok(())
    }

    /// `addon` has just got, for the first time, a change that has completed no rollout.
    fn check_gates(
        &self,
        now: Timestamp,
        soak: Duration,
        set: &Object,
        addon: &Object,
        others: &[Object],
    ) -> Verdict {
        let change = change_in(addon);
        // An Addon that is held is left as it is, and may have applied nothing.
        let is_second =
            others.iter().any(|it| change_in(it) == change && it.annotation(keys::HOLD).is_none());
        // The set records that a revision has completed before its status can say so.
        let has_soaked = self.first_ready.get(&change).is_some_and(|since| *since + soak <= now);
        let may_have_completed = has_soaked && addon.generation() == Some(1);
        let rule = match () {
            () if is_second && !has_soaked => "a change reaches a second cluster before one has proved it",
            () if self.clusters.values().any(|it| it.failed.as_ref() == Some(&change)) => {
                "a change passes a halt"
            }
            () if may_have_completed => return Ok(()),
            () if set.at("/spec/rollout/paused") == true => "a change passes a pause",
            () if is_second && set.at("/spec/rollout/batchPartition") == 0 => "a change passes a partition",
            () => return Ok(()),
        };
        Fleet.broken(rule, format!("{}: {change}", addon.reference()))
    }

    /// Checks and records a write of the set's status.
    pub(crate) fn set_reported(
        &mut self,
        world: &MemoryWorld,
        scene: &Scene,
        reconcile: &SetReconcile,
        set: &Object,
    ) -> Verdict {
        let reason = condition(set, "Ready")["reason"].as_str().unwrap_or_default();
        if matches!(reason, "ClustersFailed" | "RolledBack") && !self.has_stalled {
            return Fleet.broken("a cluster fails although no Addon has stalled", set.text("/status/reason"));
        }
        let addons = scene
            .subjects
            .iter()
            .filter(|it| !has_left(world, it))
            .filter_map(|it| world.hub().get(&it.addon));
        let addons: Vec<_> = addons.filter(|addon| !addon.is_terminating()).collect();
        let completed = set.text("/status/completedRevision");
        if !completed.is_empty() && completed != reconcile.set.text("/status/completedRevision") {
            match self.revisions.get(completed).cloned() {
                Some(change) if self.completed.insert(change.clone()) => self.check_completion(&change)?,
                Some(_) => {}
                // It gave no cluster another change than that had.
                None => self.completed.extend(addons.iter().filter(|it| is_done(it)).map(change_in)),
            }
        }
        let is_failing = |it: &&Object| is_current(it) && is_true(it, "Stalled");
        for addon in
            addons.iter().filter(is_failing).filter(|_| !reconcile.is_disturbed && reason == "ClustersFailed")
        {
            let (change, record) = (change_in(addon), self.clusters.entry(addon.name().into()).or_default());
            if record.last_ready.as_ref().is_none_or(|last| change_in(last) != change) {
                record.failed = Some(change);
            }
        }
        if is_true(set, "Ready") && !reconcile.is_disturbed {
            scene.subjects.iter().try_for_each(|subject| check_up_to_date(world, scene, subject))?;
        }
        Ok(())
    }

    fn check_completion(&self, change: &Change) -> Verdict {
        if !self.first_ready.contains_key(change) {
            return Fleet.broken("a revision completes that no cluster has proved", change);
        }
        match self.clusters.values().any(|record| record.failed.as_ref() == Some(change)) {
            true => Fleet.broken("a revision that has failed completes", change),
            false => Ok(()),
        }
    }
}

/// A set that is Ready has given a matching cluster the template, and that cluster's own inputs as they are.
fn check_up_to_date(world: &MemoryWorld, scene: &Scene, subject: &Subject) -> Verdict {
    let hub = world.hub();
    let (Some(set), Some(cluster), false) = (
        hub.get(&subject.source),
        hub.get(&resource("TargetCluster", subject.cluster_name)),
        has_left(world, subject),
    ) else {
        return Ok(());
    };
    let is_up_to_date = hub.get(&subject.addon).is_some_and(|addon| {
        let has =
            |field| addon.at(&format!("/spec/{field}")) == set.at(&format!("/spec/template/spec/{field}"));
        is_done(&addon)
            && ["version", "values/size", "values/extra", "patches"].into_iter().all(has)
            && (!scene.has_own_inputs() || addon.at("/spec/values/site") == cluster.at("/spec/values/site"))
    });
    if is_up_to_date || set.is_terminating() {
        return Ok(());
    }
    Fleet.broken("a set is Ready although a cluster is not up to date", &subject.addon)
}

/// Checks an object that has been applied to the subject's cluster.
pub(super) fn check_own_values(scene: &Scene, subject: &Subject, object: &Object) -> Verdict {
    let is_own = match object.name() {
        _ if !scene.has_own_inputs() => true,
        "a-config" => object.text("/data/site").starts_with(subject.cluster_name),
        "a-server" if scene.has(Feature::Password) => object
            .text("/spec/template/spec/containers/0/args/1")
            .starts_with(&scene.values_secret(subject).0),
        _ => true,
    };
    if is_own {
        Ok(())
    } else {
        Fleet.broken("a cluster gets values that are not its own", object.reference())
    }
}
