//! What the host has been seen to do, and what users have allowed it. It is kept from outside the core.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use davit_api::keys;
use davit_engine::k8s::Object;
use davit_harness::{MemoryCluster, MemoryWorld};
use jiff::Timestamp;

use crate::invariants::fleet::FleetRecord;
use crate::plan::{Action, Switch};
use crate::plugin::{self, Input};
use crate::scene::{Scene, Subject};

/// How long an API must be absent to count as gone.
const API_GRACE_PERIOD: Duration = Duration::from_mins(1);
/// A shorter break in the host's view of the hub need not stop a timeout.
const MAX_UNNOTICED_BREAK: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Ledger {
    /// By the Addon's name.
    pub(crate) addons: BTreeMap<String, AddonRecord>,
    pub(crate) fleet: FleetRecord,
    /// By the cluster's UID.
    api_absences: BTreeMap<String, Absence>,
    has_lost_api: bool,
    /// Since when no host has been watching the hub.
    unobserved_since: Option<Timestamp>,
    /// When the last break in the host's view of the hub ended.
    pub(crate) observed_again_at: Option<Timestamp>,
    /// How many calls of the plugin were made to run out of time.
    pub(crate) slow_calls: u32,
    /// Whether the aggregated API was made to fail, which is a transient error that lasts.
    pub(crate) has_failed_api: bool,
    /// Whether the hub has gone back to an earlier state, and so may not know what is on the clusters.
    pub(crate) has_gone_back: bool,
}

/// The last time for which a cluster did not serve the aggregated API.
#[derive(Clone, Copy)]
struct Absence {
    since: Timestamp,
    until: Timestamp,
}

/// One Addon, from its creation to its deletion. A restore does not end it.
#[derive(Default)]
pub(crate) struct AddonRecord {
    uid: String,
    /// The number of the first reconcile that could see a request to uninstall, until it is Ready again.
    pub(crate) removal_requested: Option<u64>,
    /// Whether a host that is still running has seen a deletion with `--cascade=orphan`.
    pub(crate) is_orphaning: bool,
    /// Whether the user has consented to steps being skipped.
    pub(crate) may_skip_steps: bool,
    /// Whether the manual lets objects with its marks stay behind.
    pub(crate) may_leave_objects: bool,
    /// By the cluster's UID.
    pub(crate) installations: BTreeMap<String, Installation>,
}

/// One Addon on one cluster.
#[derive(Default)]
pub(crate) struct Installation {
    /// Like [`AddonRecord::removal_requested`], for this cluster. A removal that has begun here is finished here.
    pub(crate) removal_requested: Option<u64>,
    /// Whether objects of an earlier Addon were there at first.
    pub(crate) has_predecessor: bool,
    /// Whether the ConfigMap of another installer was there at first.
    pub(crate) is_adoption: bool,
    /// Set by a removal or by a restore of an old backup, after which anything may run again. Ready clears it.
    pub(crate) is_reset: bool,
    /// The UIDs of the objects that this Addon has created.
    pub(crate) created: BTreeSet<String>,
    /// The input of the render that was last applied.
    pub(crate) applied: Option<Input>,
    /// The version that was last Ready.
    pub(crate) ready_version: Option<u8>,
    pub(crate) highest_ready_version: u8,
    /// The number of the first reconcile that reported Ready.
    pub(crate) ready_since: Option<u64>,
    /// Whether a user has deleted the object that patch steps need.
    pub(crate) has_lost_config: bool,

    /// The Jobs that have not been seen to end.
    pub(crate) running: Vec<Object>,
    /// The role and the version of each Job that has succeeded since the last Ready.
    pub(crate) succeeded: BTreeSet<(String, u8)>,
    /// The versions whose patch has taken effect since the last Ready.
    pub(crate) patched: BTreeSet<u8>,
    /// The steps that have finished in the upgrade under way, each with the version that it belongs to.
    pub(crate) finished_steps: BTreeSet<(u8, String)>,
    /// The name, the revision and the attempt of each hook that was started.
    pub(crate) hook_runs: BTreeSet<(String, String, i64)>,
    /// How often a step's Job was created: by its name, its revision, the Addon's UID and the last `davit retry`.
    pub(crate) job_runs: BTreeMap<[String; 4], u32>,
    /// By name, the last Job that was seen running under a later revision than its own, with that one's number.
    pub(crate) inherited_jobs: BTreeMap<String, (i64, Object)>,
}

/// The reconcile of an Addon that is under way.
pub(crate) struct Reconcile {
    pub(crate) number: u64,
    pub(crate) subject: Subject,
    pub(crate) started_at: Timestamp,
    /// The Addon as the reconcile first read it.
    pub(crate) addon: Object,
    /// The cluster that it has connected to, or else would.
    pub(crate) cluster: MemoryCluster,
    /// Whether a disturbance has happened since it began, which it need not have noticed.
    pub(crate) is_disturbed: bool,
    /// The writes to the target since the last disturbance.
    pub(crate) recent_writes: u32,
    /// The object that the write under way is about, as it was before.
    pub(crate) overwritten: Option<Object>,
}

/// The version that a migration Job leads to, going by its role.
pub(crate) fn migration_version(role: &str) -> Option<u8> {
    role.strip_prefix("migrate-").map(plugin::version_number)
}

/// The number of the revision that has applied an object.
pub(crate) fn revision_of(object: &Object) -> i64 {
    object.annotation(keys::REVISION).and_then(|mark| mark.split_once('.')?.1.parse().ok()).unwrap_or(0)
}

/// Whether the Addon's annotations consent to steps being skipped.
fn is_forced(addon: &Object) -> bool {
    addon.annotation(keys::ROLLBACK).is_some_and(|it| it.contains(keys::ROLLBACK_BY_FORCE))
        || addon.annotation(keys::FORCE).is_some()
}

impl Installation {
    /// Takes in the Jobs that have ended.
    pub(crate) fn observe_jobs(&mut self, cluster: &MemoryCluster) {
        for job in std::mem::take(&mut self.running) {
            let Some(live) = cluster.get(&job.reference()).filter(|live| live.uid() == job.uid()) else {
                continue;
            };
            if live.at("/status/succeeded").is_null() {
                self.running.push(job);
                continue;
            }
            let (role, target) =
                (plugin::split_name(job.name()).1, job.annotation(plugin::FOR_VERSION).unwrap_or_default());
            self.succeeded.insert((role.into(), plugin::version_number(target)));
            self.finished_steps
                .extend(migration_version(role).map(|version| (version, format!("Job for {target}"))));
        }
    }

    /// Takes in the Jobs that are still running now that the revision `applied` has replaced theirs.
    fn inherit_jobs(&mut self, cluster: &MemoryCluster, applied: i64) {
        let has_failed =
            |job: &Object| cluster.get(&job.reference()).is_none_or(|it| !it.at("/status/failed").is_null());
        for job in self.running.iter().filter(|job| revision_of(job) < applied && !has_failed(job)) {
            self.inherited_jobs.insert(job.name().into(), (applied, job.clone()));
        }
    }

    /// Forgets the steps of versions above this one, since a later upgrade runs them again.
    pub(crate) fn return_to(&mut self, version: u8) {
        self.finished_steps.retain(|(step, _)| *step <= version);
        let is_later = |job: &Object| {
            migration_version(plugin::split_name(job.name()).1).is_some_and(|step| step > version)
        };
        // A Job of the abandoned upgrade still counts as having run, but not as a step of the next.
        for job in self.running.iter_mut().filter(|job| is_later(job)) {
            job.set(&["metadata", "annotations", plugin::FOR_VERSION], "an abandoned upgrade");
        }
    }
}

impl AddonRecord {
    pub(crate) fn on(&mut self, subject: &Subject, cluster: &MemoryCluster) -> &mut Installation {
        self.installations.entry(cluster.uid().into()).or_insert_with(|| Installation {
            has_predecessor: subject
                .objects_on(cluster)
                .iter()
                .any(|it| it.annotation(keys::OWNER).or(it.annotation(keys::RELEASED)).is_some()),
            is_adoption: cluster
                .get(&plugin::reference("ConfigMap", subject.instance, "config"))
                .is_some_and(|it| Input::shown_by(&it).version == 0),
            ..Installation::default()
        })
    }

    fn reset(&mut self) {
        self.installations.values_mut().for_each(|installation| installation.is_reset = true);
    }
}

impl Ledger {
    /// The record of this Addon. It starts empty if an earlier Addon had the name.
    pub(crate) fn of(&mut self, addon: &Object) -> &mut AddonRecord {
        let record = self.addons.entry(addon.name().into()).or_default();
        if record.uid != addon.uid() {
            let may_leave_objects = record.may_leave_objects;
            *record = AddonRecord { uid: addon.uid().into(), may_leave_objects, ..AddonRecord::default() };
        }
        record
    }

    /// Takes in what a reconcile finds when it starts.
    pub(crate) fn start(&mut self, reconcile: &Reconcile) {
        let Reconcile { addon, subject, cluster, number, .. } = reconcile;
        let record = self.of(addon);
        record.on(subject, cluster).observe_jobs(cluster);
        let state = addon.text("/spec/managementState");
        if state == "Removed" || addon.is_terminating() {
            record.removal_requested.get_or_insert(*number);
            record.on(subject, cluster).removal_requested.get_or_insert(*number);
            record.reset();
            record.may_leave_objects |= addon.is_terminating() && record.installations.len() > 1;
        }
        let is_orphaning = record.is_orphaning || addon.text("/spec/deletionPolicy") == "Orphan";
        record.may_leave_objects |= addon.is_terminating() && (state == "Unmanaged" || is_orphaning);
        record.may_skip_steps |= is_forced(addon);
        record.may_leave_objects |= addon.annotation(keys::TAKE_OVER).is_some();
        record.on(subject, cluster).return_to(plugin::version_number(addon.text("/spec/version")));
    }

    /// Takes in a disturbance that is about to happen.
    pub(crate) fn before(&mut self, world: &MemoryWorld, scene: &Scene, subject: &Subject, action: Action) {
        let (now, cluster) = (world.now(), scene.cluster_of(subject));
        let live = |subject: &Subject| world.hub().get(&subject.addon);
        self.fleet.disturbed(subject, action);
        match action {
            Action::DeleteWithCascadeOrphan => {
                if let Some(addon) = live(subject).filter(|addon| !addon.is_terminating()) {
                    self.of(&addon).is_orphaning = self.unobserved_since.is_none();
                }
            }
            // Until the host has recorded the request on the Addon, it is only in its memory.
            Action::KillHost | Action::HostDown(_) | Action::ColdStart(Switch::On) => {
                for addon in scene.subjects.iter().filter_map(live) {
                    self.of(&addon).is_orphaning &= addon.annotation(keys::ORPHAN).is_some();
                }
            }
            Action::DeleteConfigMap | Action::DeleteNamespace => {
                for other in &scene.subjects {
                    let Some(addon) = live(other) else { continue };
                    let installation = self.of(&addon).on(other, cluster);
                    installation.has_lost_config = true;
                    if action == Action::DeleteNamespace {
                        // The Jobs go too, perhaps before the host has seen how they ended.
                        installation.observe_jobs(cluster);
                        installation.finished_steps.clear();
                        installation.hook_runs.clear();
                        installation.job_runs.clear();
                        installation.inherited_jobs.clear();
                    }
                }
            }
            Action::SetPods(..) => {
                for other in &scene.subjects {
                    let Some(addon) = live(other) else { continue };
                    let (cluster, applied) = (scene.cluster_of(other), addon.at("/status/revisions/applied"));
                    if let Some(installation) = self.of(&addon).installations.get_mut(cluster.uid()) {
                        installation.inherit_jobs(cluster, applied.as_i64().unwrap_or(0));
                    }
                }
            }
            Action::FailApi(_) => self.has_failed_api = true,
            Action::SlowPlugin => self.slow_calls += 1,
            Action::RestartApiServer(_) if !scene.has_api(subject) => {}
            Action::RestartApiServer(delay) => {
                self.extend_absence(cluster, now, now + Duration::from_secs(delay))
            }
            Action::RemoveApi(Switch::On) => self.extend_absence(cluster, now, Timestamp::MAX),
            Action::RemoveApi(Switch::Off) if !scene.has_api(subject) => {
                // A restart may delay it further.
                self.extend_absence(cluster, now, now + Duration::from_secs(50));
            }
            Action::Restore => {
                scene.subjects.iter().filter_map(live).for_each(|addon| {
                    self.of(&addon);
                });
                if scene.has_backup() {
                    self.has_gone_back = true;
                    self.addons.values_mut().for_each(AddonRecord::reset);
                }
            }
            _ => {}
        }
    }

    /// Takes in a disturbance that has happened, or with none, the end of all faults.
    pub(crate) fn after(&mut self, world: &MemoryWorld, scene: &Scene, action: Option<Action>) {
        if action == Some(Action::Restore) {
            for addon in scene.subjects.iter().filter_map(|subject| world.hub().get(&subject.addon)) {
                let record = self.addons.entry(addon.name().into()).or_default();
                record.is_orphaning &= addon.is_terminating();
                record.uid = addon.uid().into();
            }
        }
        if scene.is_host_down || scene.is_loading || !world.hub().is_reachable() {
            self.unobserved_since.get_or_insert(world.now());
        } else if self.unobserved_since.take().is_some_and(|since| world.now() > since + MAX_UNNOTICED_BREAK)
        {
            self.observed_again_at = Some(world.now());
        }
    }

    fn extend_absence(&mut self, cluster: &MemoryCluster, now: Timestamp, until: Timestamp) {
        self.has_lost_api = self.has_lost_api(now);
        let absence = self.api_absences.entry(cluster.uid().into()).or_insert(Absence { since: now, until });
        *absence = Absence { since: if absence.until < now { now } else { absence.since }, until };
    }

    /// Whether the aggregated API has ever been absent for long enough to count as gone.
    pub(crate) fn has_lost_api(&self, now: Timestamp) -> bool {
        self.has_lost_api
            || self.api_absences.values().any(|it| it.until.min(now) >= it.since + API_GRACE_PERIOD)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_force_excuses_a_skipped_step() {
        for (key, value, expected) in [
            (keys::FORCE, "v2", true),
            (keys::ROLLBACK, "1,force", true),
            (keys::ROLLBACK, "1", false),
            (keys::TAKE_OVER, "x.7", false),
        ] {
            let mut addon =
                Object::try_from(json!({"apiVersion": "v1", "kind": "Addon", "metadata": {"name": "a"}}))
                    .unwrap();
            addon.set(&["metadata", "annotations", key], value);
            assert_eq!(is_forced(&addon), expected, "{key}={value}");
        }
    }
}
