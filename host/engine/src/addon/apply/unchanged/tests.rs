use davit_api::AddonStatus;
use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::addon::revision::stage_list::StageList;
use crate::testing::{object, revision_after};

/// The applied revision, and the objects as it has left them.
struct Cluster {
    revision: Revision,
    live: Vec<Object>,
    spec: AddonSpec,
}

impl Cluster {
    fn with(objects: &[Object]) -> Self {
        let revision = revision_after(None, &AddonStatus::default(), objects.to_vec());
        let mut cluster = Self { revision, live: Vec::new(), spec: AddonSpec::default() };
        cluster.apply();
        cluster
    }

    /// Returns the names of the objects that are written.
    fn upgrade(&mut self, objects: &[Object]) -> Vec<String> {
        self.store(objects, |_| {});
        self.apply()
    }

    fn store(&mut self, objects: &[Object], edit: impl FnOnce(&mut Revision)) {
        let mut status = AddonStatus::default();
        status.revisions.pruned = Some(self.revision.number);
        let mut next = revision_after(Some(&self.revision), &status, objects.to_vec());
        edit(&mut next);
        self.revision.stages = Some(StageList { apply: Vec::new(), remove: Vec::new() });
        next.kept_marks = kept_marks(&self.revision, &next, &self.live, &self.spec);
        self.revision = next;
    }

    fn apply(&mut self) -> Vec<String> {
        let (before, mut written) = (std::mem::take(&mut self.live), Vec::new());
        for rendered in &self.revision.render.manifest.objects {
            let live = before.iter().find(|live| key(live) == key(rendered));
            self.live.push(live.filter(|live| self.revision.is_applied_to(live)).cloned().unwrap_or_else(
                || {
                    written.push(rendered.name().to_owned());
                    let mut live = rendered.clone();
                    live.set(&["metadata", "annotations", keys::REVISION], self.revision.mark().to_string());
                    live
                },
            ));
        }
        written
    }
}

fn config(name: &str, value: u8) -> Object {
    object(&format!("v1/ConfigMap/{name}"), json!({"data": {"key": value.to_string()}}))
}

#[test]
fn only_what_changes_is_written_however_long_the_others_stay() {
    let mut cluster = Cluster::with(&[config("a", 0), config("b", 0), config("c", 0)]);
    for value in 1..15 {
        assert_eq!(cluster.upgrade(&[config("a", 0), config("b", value), config("c", 0)]), ["b"]);
    }
    assert_eq!(cluster.upgrade(&[config("a", 1), config("b", 14), config("c", 0)]), ["a"]);
}

#[test]
fn the_old_mark_of_an_object_that_changes_at_last_stands_for_the_revision_before() {
    let mut cluster = Cluster::with(&[config("a", 0), config("b", 0)]);
    cluster.upgrade(&[config("a", 0), config("b", 1)]);
    for value in [1, 2] {
        cluster.store(&[config("a", value), config("b", 1)], |_| {});
        assert_eq!(cluster.revision.number_of(&cluster.live[0]), Some(2));
    }
}

#[test]
fn what_an_unapplied_revision_changed_is_written_by_the_next() {
    let mut cluster = Cluster::with(&[config("a", 0), config("b", 0), config("c", 0)]);
    cluster.store(&[config("a", 1), config("b", 0), config("c", 0)], |_| {});
    assert_eq!(cluster.upgrade(&[config("a", 1), config("b", 1), config("c", 0)]), ["a", "b"]);
}

#[test]
fn a_mark_other_than_the_recorded_one_does_not_count() {
    let mut cluster = Cluster::with(&[config("a", 0), config("b", 0)]);
    for value in [1, 2] {
        cluster.upgrade(&[config("a", 0), config("b", value)]);
    }
    let lost = Mark { number: 2, ..cluster.revision.mark() };
    cluster.live[0].set(&["metadata", "annotations", keys::REVISION], lost.to_string());
    assert_eq!(cluster.apply(), ["a"]);
}

#[test]
fn an_object_is_written_if_something_else_changes_what_is_sent_for_it() {
    let workload = object("apps/v1/Deployment/d", json!({"spec": {"replicas": 2}}));
    let target = json!({"spec": {"scaleTargetRef": {"name": "d"}}});
    let scaler = object("autoscaling/v2/HorizontalPodAutoscaler/h", target);
    let mut cluster = Cluster::with(&[config("a", 0), workload.clone(), scaler]);
    assert_eq!(cluster.upgrade(&[config("a", 1), workload.clone()]), ["a", "d"]);

    cluster.store(&[config("a", 2), workload], |next| next.ignore_fields_digest = "other".into());
    assert_eq!(cluster.apply(), ["a", "d"]);

    let rollout = object("davit.dev/v1alpha1/WorkloadRollout/r", json!({}));
    let mut cluster = Cluster::with(&[config("a", 0), rollout.clone()]);
    cluster.live[1].set(&["metadata", "annotations", keys::ADOPT], "true");
    assert_eq!(cluster.upgrade(&[config("a", 1), rollout]), ["a", "r"]);
}

#[test]
fn an_object_whose_other_name_is_dropped_gets_the_mark_that_keeps_it_from_being_pruned() {
    let [old, new] = ["extensions/v1beta1", "networking.k8s.io/v1"]
        .map(|api_version| object(&format!("{api_version}/Ingress/i"), json!({})));
    let mut cluster = Cluster::with(&[config("a", 0), old, new.clone()]);
    assert_eq!(cluster.upgrade(&[config("a", 1), new]), ["a", "i"]);
}

#[test]
fn a_revision_that_changes_no_lasting_object_marks_one() {
    let namespace = object("v1/Namespace/n", json!({}));
    let mut cluster = Cluster::with(&[namespace.clone(), config("a", 0), config("b", 0)]);
    assert_eq!(cluster.upgrade(&[namespace.clone(), config("a", 0), config("b", 0)]), ["a"]);
    assert_eq!(
        cluster.upgrade(&[namespace.clone(), config("a", 0), config("b", 0), config("c", 0)]),
        ["b", "c"]
    );
    assert_eq!(cluster.upgrade(&[namespace]), ["n"]);
}

proptest! {
    #[test]
    fn every_older_backup_sees_a_later_mark_on_any_objects_that_it_still_has(
        renders in prop::collection::vec(prop::array::uniform4(prop::option::weighted(0.8, 0..2u8)), 2..8),
    ) {
        let objects = |values: &[Option<u8>; 4]| -> Vec<_> {
            ["a", "b", "c", "d"].iter().zip(values).filter_map(|(name, value)| Some(config(name, (*value)?))).collect()
        };
        let mut cluster = Cluster::with(&objects(&renders[0]));
        let mut backups = Vec::new();
        for values in &renders[1..] {
            backups.push(cluster.revision.clone());
            cluster.upgrade(&objects(values));
            for backup in &backups {
                let seen = cluster.live.iter().filter(|it| backup.render.manifest.find(&it.reference()).is_some());
                let highest = seen.filter_map(Mark::on).map(|mark| mark.number).max();
                prop_assert!(highest.is_none_or(|highest| highest > backup.number));
            }
        }
    }
}
