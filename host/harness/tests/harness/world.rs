//! The in-memory world: its clusters, faults and watches, and the three reconcilers on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use davit_api::{API_VERSION, AddonStatus, keys};
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::ports::{ClusterError, Write};
use davit_harness::{Fault, MemoryWorld, Occurrence, PodState, Request};
use serde_json::{Value, json};

use crate::sample::{IMAGE, SamplePlugin, config_map, deployment};

const MINUTE: Duration = Duration::from_mins(1);

fn resource(kind: &str) -> ObjectRef {
    ObjectRef::new(API_VERSION, kind, "davit-system", "web")
}

fn world_with(kind: &str, spec: Value) -> MemoryWorld {
    let (world, mut object) = (MemoryWorld::default(), Object::named(&resource(kind)));
    world.set_plugins([SamplePlugin::default().loaded()]);
    object.set(&["spec"], spec);
    world.hub().create(object).unwrap();
    world
}

fn is_ready(world: &MemoryWorld, kind: &str) -> bool {
    let live = world.hub().get(&resource(kind)).unwrap();
    live.items("/status/conditions").iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
}

/// Runs `act` before the first write that `is_due` selects.
fn before_write(
    world: &MemoryWorld,
    is_due: fn(&Write) -> bool,
    act: impl Fn(&MemoryWorld) -> Option<Fault> + Send + Sync + 'static,
) {
    let has_run = AtomicBool::new(false);
    world.intercept(Arc::new(move |world: &MemoryWorld, request: &Request<'_>| {
        let is_due = request.write().is_some_and(is_due) && !has_run.swap(true, Ordering::Relaxed);
        if is_due { act(world) } else { None }
    }));
}

#[test]
fn an_addon_is_enqueued_only_by_a_change_to_what_it_watches() {
    let world = world_with("Addon", json!({"plugin": "web"}));
    world.wait(MINUTE).unwrap();
    let was_woken = Arc::new(AtomicBool::new(false));
    let flag = was_woken.clone();
    world.intercept(Arc::new(move |_: &MemoryWorld, _: &Request<'_>| {
        flag.store(true, Ordering::Relaxed);
        None
    }));
    for (name, is_looked_up) in [("unrelated", false), ("site", true)] {
        world.hub().create(Object::named(&config_map(name))).unwrap();
        world.settle().unwrap();
        assert_eq!(was_woken.load(Ordering::Relaxed), is_looked_up, "{name}");
    }
}

#[test]
fn an_edit_just_before_the_hosts_own_status_write_is_not_lost() {
    let world = world_with("Addon", json!({"plugin": "web"}));
    world.wait(MINUTE).unwrap();
    // A reconcile that writes nothing but the status, so that nothing else enqueues the Addon.
    world.hub().merge(&resource("Addon"), json!({"spec": {"timeout": "9m"}})).unwrap();
    before_write(
        &world,
        |write| matches!(write, Write::Status { .. }),
        |world| {
            world.hub().merge(&resource("Addon"), json!({"spec": {"version": "v2"}})).unwrap();
            None
        },
    );
    world.settle().unwrap();
    assert_eq!(world.hub().get(&deployment()).unwrap().text(IMAGE), "web:v2");
}

#[test]
fn a_request_can_fail_hang_or_lose_its_answer() {
    let error = ClusterError::Transient("500".into());
    for (fault, takes_effect, takes) in [
        (Fault::Fail(error.clone()), false, Duration::ZERO),
        (Fault::Hang(MINUTE), false, MINUTE),
        (Fault::LoseAnswer(error), true, Duration::ZERO),
    ] {
        let world = world_with("Addon", json!({"plugin": "web"}));
        let start = world.now();
        before_write(&world, |write| write.target() == deployment(), move |_| Some(fault.clone()));
        world.reconcile(&resource("Addon")).unwrap();
        assert_eq!((world.hub().get(&deployment()).is_some(), world.now()), (takes_effect, start + takes));
        assert!(world.timeline().iter().any(|entry| matches!(entry.what, Occurrence::Write(_, Some(_)))));
        world.wait(MINUTE).unwrap();
        assert!(is_ready(&world, "Addon"));
    }
}

#[test]
fn a_host_that_is_killed_before_a_request_never_sends_it() {
    let world = world_with("Addon", json!({"plugin": "web"}));
    before_write(
        &world,
        |write| write.target() == deployment(),
        |world| {
            world.stop_host();
            None
        },
    );
    world.wait(MINUTE).unwrap();
    assert_eq!(world.hub().get(&deployment()), None);
    world.start_host();
    world.wait(MINUTE).unwrap();
    assert!(is_ready(&world, "Addon"));
}

#[test]
fn a_target_cluster_leads_to_the_cluster_that_it_is_pointed_at() {
    let world = world_with("Addon", json!({"plugin": "web", "clusterName": "web"}));
    let clusters = [world.add_cluster(), world.add_cluster()];
    for cluster in &clusters {
        cluster.set_reachable(false);
        world.point("davit-system", "web", cluster).unwrap();
        world.wait(MINUTE).unwrap();
        assert_eq!((cluster.get(&deployment()), is_ready(&world, "Addon")), (None, false));

        cluster.set_reachable(true);
        world.settle().unwrap();
        let status: AddonStatus = world.hub().get(&resource("Addon")).unwrap().status();
        assert_eq!((cluster.get(&deployment()).is_some(), &*status.cluster_uid), (true, cluster.uid()));
    }
    assert_ne!(clusters[0].uid(), clusters[1].uid());
    assert_eq!(world.hub().get(&deployment()), None);
}

#[test]
fn a_set_installs_on_every_cluster() {
    let world =
        world_with("AddonSet", json!({"clusterSelector": {}, "template": {"spec": {"plugin": "web"}}}));
    let clusters = ["a", "b"].map(|name| (name, world.add_cluster()));
    clusters.iter().for_each(|(name, cluster)| world.point("davit-system", name, cluster).unwrap());
    world.wait(MINUTE).unwrap();
    assert!(is_ready(&world, "AddonSet"));
    assert!(clusters.iter().all(|(_, cluster)| cluster.get(&deployment()).is_some()));
}

#[test]
fn a_workload_rollout_waits_for_its_pods() {
    let labels = json!({"app": "web"});
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web:1"}]}});
    let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"selector": {"matchLabels": labels}, "template": template}});
    let spec = json!({"componentName": "web", "workload": workload, "rolloutPlan": {"targetSize": 2}});
    let world = world_with("WorkloadRollout", spec);
    for (state, is_done) in [(PodState::Stuck, false), (PodState::Ready, true)] {
        world.hub().set_pods(state);
        world.wait(MINUTE).unwrap();
        assert_eq!(is_ready(&world, "WorkloadRollout"), is_done);
    }
    assert_eq!(world.hub().list(&Query::all("v1", "Pod", "davit-system")).len(), 2);
}

#[test]
fn the_kinds_of_a_group_that_fails_or_is_late_are_applied_once_it_is_served() {
    let world = world_with("Addon", json!({"plugin": "web"}));
    world.default_target().fail_group("apps");
    world.wait(MINUTE).unwrap();
    world.default_target().restore_group("apps");
    world.default_target().delay_group("apps", MINUTE);
    world.wait(MINUTE / 2).unwrap();
    assert_eq!(world.hub().get(&deployment()), None);
    world.wait(MINUTE).unwrap();
    assert!(is_ready(&world, "Addon"));
}

#[test]
fn ten_times_the_objects_take_about_ten_times_as_long() {
    let time = |count: usize| {
        let extras: Vec<_> = (0..count).map(|index| format!("extra-{index}")).collect();
        let world = world_with("Addon", json!({"plugin": "web", "values": {"extras": extras}}));
        let start = Instant::now();
        world.settle().unwrap();
        assert_eq!(
            world.hub().list(&Query::all("v1", "ConfigMap", "web").labelled(keys::MANAGED, "true")).len(),
            count
        );
        world.hub().delete(&resource("Addon")).unwrap();
        world.settle().unwrap();
        assert_eq!(world.hub().list(&Query::all("v1", "ConfigMap", "web")), []);
        start.elapsed()
    };
    // A busy machine only ever adds time, so one try in three suffices. Quadratic work gives a factor near 100.
    let mut times = (0..3).map(|_| (time(100), time(1000))).inspect(|times| eprintln!("{times:?}"));
    assert!(times.any(|(small, large)| large < small * 25));
}
