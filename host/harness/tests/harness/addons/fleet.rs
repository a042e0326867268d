//! An AddonSet and its Addons together, on the clusters `a`, `b` and `c`.

mod app;
mod engines;
mod gates;
mod own_inputs;
mod patches;
mod repositories;
mod windows;
mod wrappers;

use davit_api::{API_VERSION, AddonSetStatus};
use davit_engine::k8s::ObjectRef;
use davit_engine::ports::Write;
use davit_harness::MemoryCluster;

use super::*;

const NAMES: [&str; 3] = ["a", "b", "c"];

fn set() -> ObjectRef {
    ObjectRef::new(API_VERSION, "AddonSet", NAMESPACE, "app")
}

fn target_cluster(name: &str) -> ObjectRef {
    ObjectRef::new(API_VERSION, "TargetCluster", NAMESPACE, name)
}

/// Values that render the ConfigMap `app`.
fn values_with_note(note: &str) -> Value {
    json!({"objects": [config_map_with("$(instance)", note)]})
}

fn template_with_note(note: &str) -> Value {
    json!({"spec": {"plugin": "scripted", "values": values_with_note(note)}})
}

struct Fleet {
    rig: Rig,
    edges: [MemoryCluster; 3],
}

impl Fleet {
    /// With no cluster registered.
    fn new() -> Self {
        let rig = Rig::start();
        Self { edges: NAMES.map(|_| rig.world.add_cluster()), rig }
    }

    fn start() -> Self {
        let fleet = Self::new();
        (0..NAMES.len()).for_each(|index| fleet.register(index));
        fleet
    }

    fn register(&self, index: usize) {
        self.rig.world.point(NAMESPACE, NAMES[index], &self.edges[index]).unwrap();
        self.rig.settle();
    }

    fn label(&self, cluster: &str, labels: Value) {
        self.rig.merge(&target_cluster(cluster), json!({"metadata": {"labels": labels}}));
    }

    /// Creates the set `app`, of every cluster that is not retired.
    fn create_set(&self, spec: Value) {
        let selector =
            json!({"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["retired"]}]});
        self.rig.create(&object(&set(), json!({"spec": spec.with(json!({"clusterSelector": selector}))})));
    }

    fn change(&self, spec: Value) {
        self.rig.merge(&set(), json!({"spec": spec}));
    }

    #[track_caller]
    fn reports(&self, reason: &str) -> AddonSetStatus {
        let set = self.rig.hub().get(&set()).unwrap();
        let status: AddonSetStatus = set.status();
        assert!(
            status.observed_generation == set.generation() && status.reason.starts_with(reason),
            "{status:#?}"
        );
        status
    }

    #[track_caller]
    fn ready(&self, clusters: u32) -> AddonSetStatus {
        let status = self.reports("");
        assert!(
            is_true(&status.conditions, Condition::READY) && status.ready_clusters == clusters,
            "{status:#?}"
        );
        status
    }

    /// A field of an object on each cluster; `-` where there is no such object.
    fn texts(&self, object: &Value, pointer: &str) -> [String; 3] {
        let text = |edge: &MemoryCluster| edge.get(&reference(object)).map(|live| live.text(pointer).into());
        self.edges.each_ref().map(|edge| text(edge).unwrap_or("-".into()))
    }

    fn notes(&self) -> [String; 3] {
        self.texts(&config_map("app"), "/data/key")
    }

    fn take_changes(&self) -> [Vec<String>; 3] {
        self.edges.each_ref().map(|edge| self.rig.take_changes_on(edge))
    }
}

#[test]
fn addons_follow_the_clusters_and_objects_go_only_if_the_policy_says_so() {
    let fleet = Fleet::new();
    let rig = &fleet.rig;
    let large =
        json!({"clusterSelector": {"matchLabels": {"size": "large"}}, "values": values_with_note("large")});
    fleet.create_set(json!({"template": template_with_note("plain"), "overrides": [large]}));
    fleet.ready(0);
    fleet.register(0);
    fleet.register(1);
    fleet.ready(2);
    fleet.label("b", json!({"size": "large"}));
    fleet.register(2);
    fleet.ready(3);
    assert_eq!(fleet.notes(), ["plain", "large", "plain"]);

    // A wrong label, a wrong selector and a deleted set.
    fleet.take_changes();
    fleet.label("a", json!({"env": "retired"}));
    rig.assert_gone("app-a");
    fleet.label("a", json!({"env": null}));
    rig.ready("app-a");
    fleet.change(json!({"clusterSelector": {"matchLabels": {"no": "such"}}}));
    fleet.ready(0);
    assert_eq!(rig.revisions(), 0);
    fleet.change(json!({"clusterSelector": {"matchLabels": null}}));
    fleet.ready(3);
    rig.delete(&set());
    assert_eq!((rig.hub().get(&set()), rig.secrets()), (None, Vec::new()));
    fleet.create_set(json!({"template": template_with_note("again"), "removalPolicy": "Uninstall"}));
    fleet.ready(3);
    assert_eq!(fleet.notes(), ["again"; 3]);
    let changes = fleet.take_changes().concat();
    assert!(changes.iter().all(|change| change.starts_with("update")), "{changes:?}");

    // Whatever the policy, a cluster that is no longer registered is left alone.
    rig.delete(&target_cluster("c"));
    rig.assert_gone("app-c");
    fleet.change(json!({"rollout": {"batchPartition": 0}}));
    rig.delete(&set());
    assert_mentions(&fleet.reports("Paused").reason, &["uninstalling"]);
    assert_eq!(fleet.notes(), ["-", "again", "again"]);
    fleet.change(json!({"rollout": null}));
    assert_eq!(rig.hub().get(&set()), None);
    assert_eq!(fleet.notes(), ["-", "-", "again"]);
}

#[test]
fn a_broken_release_reaches_only_the_first_cluster_which_rolls_back() {
    let fleet = Fleet::start();
    let (rig, workload) = (&fleet.rig, deployment("app", "app:$(release)"));
    fleet.create_set(json!({"template": {"spec": rendering(&[&workload])}}));
    let first = fleet.ready(3);
    // This is a change too, though not of any object.
    fleet.change(json!({"template": {"spec": {"timeout": "5s"}}}));
    let good = fleet.ready(3);
    assert_ne!(good.revision, first.revision);

    fleet.edges.iter().for_each(|edge| set_image(edge, "app:1.1.0", PodState::Stuck));
    fleet.take_changes();
    // The good release is no longer loaded, so the rollback cannot render with it.
    rig.load("1.1.0");
    rig.wait(5);
    let halted = fleet.reports("ClustersFailed");
    assert!(is_true(&halted.conditions, Condition::STALLED));
    assert_eq!((halted.updated_clusters, halted.failed_clusters), (1, 1));
    assert_eq!((halted.outdated, &halted.completed_revision), (vec!["b".into(), "c".into()], &good.revision));
    assert_mentions(&rig.rolled_back("app-a").reason, &["ImagePullBackOff"]);
    assert_eq!(rig.take_changes_on(&fleet.edges[0]), ["update app", "update app"]);
    assert_eq!(fleet.texts(&workload, IMAGE), ["app:1.0.0"; 3]);

    fleet.change(json!({"rollout": {"onFailure": "Rollback"}}));
    let back = fleet.reports("RolledBack");
    assert_eq!((back.ready_clusters, &back.revision), (3, &good.revision));
    rig.wait(3600);
    assert_eq!(fleet.take_changes()[1..].concat(), NOTHING);

    fleet.change(json!({"rollout": {"paused": true}}));
    rig.load("1.2.0");
    fleet.change(json!({"template": {"spec": {"timeout": null}}, "rollout": {"paused": false}}));
    assert_ne!(fleet.ready(3).revision, good.revision);
    assert_eq!(fleet.texts(&workload, IMAGE), ["app:1.2.0"; 3]);
}

#[test]
fn an_edited_source_moves_in_order_and_the_rest_stay_repaired_at_the_old_one_over_a_restart() {
    let fleet = Fleet::start();
    let (rig, source) = (&fleet.rig, ObjectRef::new("v1", "Secret", NAMESPACE, "source"));
    let content = |note| json!({"stringData": {"values.yaml": values_with_note(note).to_string()}});
    rig.create(&object(&source, content("old")));
    fleet.label("c", json!({"ring": "0"}));
    let template = json!({"plugin": "scripted", "valuesFrom": [{"kind": "Secret", "name": "source"}]});
    fleet.create_set(json!({"template": {"spec": template}, "rollout": {"orderBy": "ring"}}));
    let old = fleet.ready(3);

    fleet.change(json!({"rollout": {"batchPartition": 0}}));
    rig.merge(&source, content("new"));
    let held = fleet.reports("Paused").conditions;
    assert!(is_true(&held, Condition::RECONCILING) && !is_true(&held, Condition::STALLED));
    assert_eq!(fleet.notes(), ["old", "old", "new"]);

    let note = reference(&config_map("app"));
    rig.world.stop_host();
    rig.world.take_timeline();
    fleet.edges[0].delete(&note).unwrap();
    rig.restart();
    fleet.edges[1].delete(&note).unwrap();
    rig.settle();
    assert_eq!(fleet.notes(), ["old", "old", "new"]);
    let mut writes = rig.world.writes();
    writes.retain(|write| !matches!(write, Write::Status { .. }) && write.target() != note);
    assert_eq!(writes, []);

    // Restoring the old content returns to the old revision, and that does not wait for the soak time.
    fleet.change(json!({"rollout": {"batchPartition": null, "paused": true, "soak": "1h"}}));
    rig.merge(&source, content("old"));
    assert_eq!(fleet.reports("").revision, old.revision);
    fleet.change(json!({"rollout": {"paused": false}}));
    fleet.ready(3);
    assert_eq!(fleet.notes(), ["old"; 3]);

    rig.merge(&source, content("newer"));
    fleet.reports("Soaking");
    assert_eq!(fleet.notes(), ["old", "old", "newer"]);
    rig.wait(3 * 3600);
    fleet.ready(3);
    assert_eq!(fleet.notes(), ["newer"; 3]);

    assert_eq!(rig.secrets().iter().filter(|secret| secret.text("/type") == "davit.dev/values").count(), 1);
    let shown = json!([set(), addon("app-a")].map(|target| rig.hub().get(&target).unwrap()));
    assert!(!shown.to_string().contains("newer"), "{shown:#}");
}
