//! An Addon on the TargetCluster `edge`, which leads elsewhere for a while or is deleted.

use davit_api::API_VERSION;
use davit_engine::k8s::ObjectRef;
use davit_harness::MemoryCluster;

use super::*;

fn on_edge(objects: &[&Value]) -> Value {
    trying_once(objects).with(json!({"clusterName": "edge"}))
}

fn point_at(rig: &Rig, cluster: &MemoryCluster) {
    rig.world.point(NAMESPACE, "edge", cluster).unwrap();
    rig.settle();
}

/// Installs two revisions, and points the kubeconfig at a wrong cluster, on which `obstruct` makes the Addon
/// report `problem`. Once it points back, the first cluster must be as it was, and its history must stand.
#[track_caller]
fn assert_a_visit_leaves_no_trace(obstruct: impl Fn(&Rig, &MemoryCluster), problem: &str) {
    let rig = Rig::start();
    let (edge, wrong) = (rig.world.add_cluster(), rig.world.add_cluster());
    let settings = config_map_with("settings", "$(version)");
    let setup = hook("setup", "pre-install").annotated(keys::HOOK_CLEANUP, "true");
    point_at(&rig, &edge);
    rig.apply("a", on_edge(&[&settings, &setup]));
    rig.change("a", json!({"version": "v2"}));
    let before = rig.ready("a");
    rig.take_changes_on(&edge);

    obstruct(&rig, &wrong);
    point_at(&rig, &wrong);
    rig.reports("a", &[problem]);
    rig.refuse(None);
    point_at(&rig, &edge);
    let after = rig.ready("a");
    assert_eq!(rig.take_changes_on(&edge), NOTHING);
    assert_eq!(after.cluster_uid, before.cluster_uid);
    assert_eq!((after.revisions.applied, after.revisions.healthy), (Some(2), Some(2)));

    rig.annotate("a", keys::ROLLBACK, "1");
    rig.rolled_back("a");
    assert_eq!(edge.get(&reference(&settings)).unwrap().text("/data/key"), "v1");
}

#[test]
fn a_wrong_kubeconfig_on_whose_cluster_the_install_hook_waits_leaves_no_trace() {
    assert_a_visit_leaves_no_trace(
        |_, wrong| set_image(wrong, "hook:1", PodState::Stuck),
        "Job default/setup",
    );
}

#[test]
fn a_wrong_kubeconfig_on_whose_cluster_the_install_hook_fails_leaves_no_trace() {
    assert_a_visit_leaves_no_trace(|rig, _| rig.refuse(Some("Job")), "exceeded quota");
}

#[test]
fn a_wrong_kubeconfig_on_whose_cluster_there_is_a_conflict_leaves_no_trace() {
    assert_a_visit_leaves_no_trace(|_, wrong| wrong.create(config_map("settings")).unwrap(), "Conflict");
}

#[test]
fn deleting_an_addon_whose_cluster_is_gone_or_going_leaves_its_objects() {
    for finalizers in [json!([]), json!(["example.com/keep"])] {
        let rig = Rig::start();
        let (edge, settings) = (rig.world.add_cluster(), config_map("settings"));
        let target = ObjectRef::new(API_VERSION, "TargetCluster", NAMESPACE, "edge");
        point_at(&rig, &edge);
        rig.merge(&target, json!({"metadata": {"finalizers": finalizers}}));
        rig.apply("a", on_edge(&[&settings]));
        rig.ready("a");
        let installed = edge.get(&reference(&settings)).unwrap();

        rig.delete(&target);
        rig.remove("a");
        assert_eq!(edge.get(&reference(&settings)).unwrap().uid(), installed.uid());
        assert_eq!(rig.revisions(), 0);
    }
}

/// Sets `managementState: Removed` just before or after the kubeconfig begins to lead to another cluster.
/// Returns the first cluster and the other.
fn removed_elsewhere(rig: &Rig, was_installed_there: bool) -> (MemoryCluster, MemoryCluster) {
    let (edge, other) = (rig.world.add_cluster(), rig.world.add_cluster());
    point_at(rig, &edge);
    rig.apply("a", on_edge(&[&config_map_with("settings", "$(version)"), &hook("backup", "pre-delete")]));
    rig.ready("a");
    if was_installed_there {
        point_at(rig, &other);
    }
    rig.world.stop_host();
    rig.change("a", json!({"managementState": "Removed"}));
    point_at(rig, &other);
    rig.take_changes_on(&edge);
    (edge, other)
}

#[test]
fn an_addon_that_is_removed_under_a_wrong_kubeconfig_is_uninstalled_once_that_is_corrected() {
    for was_installed_there in [false, true] {
        for writes in 1.. {
            let rig = Rig::start();
            let (edge, wrong) = removed_elsewhere(&rig, was_installed_there);
            let settings = reference(&config_map("settings"));
            rig.crash_after(writes);
            rig.restart();
            let has_crashed = rig.has_crashed();
            assert_eq!((rig.status("a").phase, wrong.get(&settings)), (Some(Phase::Removed), None));
            rig.assert_stays_at_rest();

            point_at(&rig, &edge);
            assert_eq!(rig.take_changes_on(&edge), ["create backup", "delete backup", "delete settings"]);
            assert_eq!((rig.status("a").phase, rig.revisions()), (Some(Phase::Removed), 0));
            if !has_crashed {
                break;
            }
        }
    }
}

#[test]
fn a_removed_addon_that_is_wanted_again_does_not_get_the_render_of_an_earlier_cluster() {
    for was_installed_there in [false, true] {
        let rig = Rig::start();
        let (_, recreated) = removed_elsewhere(&rig, was_installed_there);
        rig.restart();
        rig.annotate("a", keys::HOLD, "true");
        assert_eq!(rig.status("a").phase, Some(Phase::Removed));
        rig.annotate("a", keys::HOLD, Value::Null);
        rig.take_changes_on(&recreated);
        rig.change("a", json!({"managementState": "Managed", "version": "v2"}));
        assert_eq!(rig.ready("a").version, "v2");
        assert_eq!(rig.take_changes_on(&recreated), ["create settings"]);
    }
}

/// Gives the Addon a new UID and no status, as a restore from a backup does. The host is left stopped.
fn restore(rig: &Rig) {
    rig.world.stop_host();
    let mut backup = rig.hub().get(&addon("a")).unwrap();
    rig.hub().erase(&addon("a")).unwrap();
    backup.remove(&["status"]);
    for field in ["uid", "resourceVersion", "generation", "managedFields"] {
        backup.remove(&["metadata", field]);
    }
    rig.hub().create(backup).unwrap();
}

/// Restores the hub, recreates the cluster, and then sets `managementState: Removed`. Returns the new cluster.
fn removed_after_a_restore(rig: &Rig, has_seen_first_cluster: bool) -> MemoryCluster {
    let (edge, recreated) = (rig.world.add_cluster(), rig.world.add_cluster());
    point_at(rig, &edge);
    rig.apply("a", on_edge(&[&config_map_with("settings", "$(version)")]));
    restore(rig);
    if has_seen_first_cluster {
        rig.restart();
    }
    point_at(rig, &recreated);
    rig.restart();
    rig.ready("a");
    rig.change("a", json!({"managementState": "Removed"}));
    recreated
}

#[test]
fn a_restored_addon_that_was_removed_does_not_get_the_render_of_an_earlier_cluster() {
    for has_seen_first_cluster in [true, false] {
        for obstacle in ["none", "hold", "outage"] {
            let rig = Rig::start();
            let recreated = removed_after_a_restore(&rig, has_seen_first_cluster);
            rig.take_changes_on(&recreated);
            rig.annotate("a", keys::HOLD, (obstacle == "hold").then_some("true"));
            recreated.set_reachable(obstacle != "outage");
            // While the spec cannot be rendered, nothing would replace the earlier render.
            let values_from = json!([{"kind": "ConfigMap", "name": "values"}]);
            rig.change(
                "a",
                json!({"managementState": "Managed", "version": "v2", "valuesFrom": values_from}),
            );
            recreated.set_reachable(true);
            rig.annotate("a", keys::HOLD, Value::Null);
            rig.wait(300);
            assert_eq!(rig.take_changes_on(&recreated), NOTHING, "{obstacle}");
            rig.change("a", json!({"valuesFrom": null}));
            assert_eq!(rig.ready("a").version, "v2");
        }
    }
}

#[test]
fn a_removed_addon_is_deleted_without_its_cluster() {
    let removals: [fn(&Rig) -> MemoryCluster; 3] = [
        |rig| removed_elsewhere(rig, false).1,
        |rig| removed_elsewhere(rig, true).1,
        |rig| removed_after_a_restore(rig, false),
    ];
    for remove in removals {
        for is_paused in [false, true] {
            let rig = Rig::start();
            let cluster = remove(&rig);
            rig.restart();
            if is_paused {
                let target = ObjectRef::new(API_VERSION, "TargetCluster", NAMESPACE, "edge");
                rig.merge(&target, json!({"spec": {"pause": true}}));
            } else {
                cluster.set_reachable(false);
            }
            rig.wait(600);
            rig.remove("a");
            assert_eq!(rig.revisions(), 0);
        }
    }
}

#[test]
fn a_recreated_cluster_gets_the_install_hooks_although_the_addon_once_came_from_helm() {
    let rig = Rig::start();
    let (first, recreated) = (rig.world.add_cluster(), rig.world.add_cluster());
    let settings = config_map("settings");
    let of_helm = json!({"metadata": {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": "a", "meta.helm.sh/release-namespace": "default"},
    }});
    first.create(settings.clone().with(of_helm)).unwrap();
    point_at(&rig, &first);
    let objects = [&settings, &hook("install", "pre-install"), &hook("upgrade", "pre-upgrade")];
    rig.apply("a", on_edge(&objects).with(json!({"adopt": true})));
    assert_eq!(["install", "upgrade"].map(|name| rig.creations(name)), [0, 1]);

    point_at(&rig, &recreated);
    rig.ready("a");
    assert_eq!(rig.take_changes_on(&recreated), ["create install", "create settings"]);
}
