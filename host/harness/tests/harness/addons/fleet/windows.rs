//! Maintenance windows. The clock starts at midnight, in UTC.

use std::collections::BTreeMap;
use std::sync::Arc;

use davit_harness::{ClusterOptions, Destination, Fault, Interceptor, MemoryWorld, Request};
use parking_lot::Mutex;

use super::app::{App, BUNDLE, token_from};
use super::own_inputs::with_own_inputs;
use super::*;

const HOUR: u64 = 3600;

fn open_at(hour: u8, duration: &str) -> Value {
    json!({"windows": [{"kind": "Allow", "schedule": format!("0 {hour} * * *"), "duration": duration}]})
}

/// The Addon `one`, which was installed on the cluster `a` while its window was closed.
fn closed_addon() -> Fleet {
    let fleet = Fleet::with_app();
    fleet.edit_cluster("a", open_at(2, "1m"));
    fleet.set_token("dns", "first");
    let values = json!({"image": "good"});
    let spec =
        json!({"plugin": "app", "clusterName": "a", "values": values, "valuesFrom": [token_from("dns")]});
    fleet.rig.apply("one", spec);
    fleet.rig.ready("one");
    fleet
}

fn set_image_of_one(fleet: &Fleet, image: &str) -> String {
    fleet.rig.change("one", json!({"values": {"image": image}}));
    fleet.shown("image")[0].clone()
}

#[test]
fn an_upgrade_waits_for_the_window_and_a_repair_or_a_rotation_does_not() {
    let fleet = closed_addon();
    fleet.set_token("dns", "second");
    assert_eq!(fleet.shown("token")[0], "second");
    assert_eq!(set_image_of_one(&fleet, "new"), "good");
    fleet.rig.reports("one", &["WindowClosed", "until 2026-01-01T02:00:00Z", keys::SKIP_WINDOW]);
    fleet.edges[0].delete(&reference(&config_map("app"))).unwrap();
    // A rotation does not take the upgrade along.
    fleet.set_token("dns", "third");
    fleet.rig.wait(2 * HOUR - 1);
    assert_eq!(fleet.shown("image")[0], "good");
    fleet.rig.wait(1);
    assert_eq!([&fleet.shown("image")[0], &fleet.shown("token")[0]], ["new", "third"]);
}

#[test]
fn a_rotation_takes_no_new_plugin_along() {
    let fleet = closed_addon();
    fleet.rig.world.set_plugins([App::release(BUNDLE, 2, "second")]);
    fleet.set_token("dns", "second");
    fleet.rig.reports("one", &["WindowClosed"]);
    assert_eq!(fleet.shown("build")[0], "first");
}

#[test]
fn a_rotation_takes_no_new_patch_along() {
    let fleet = closed_addon();
    fleet.rig.change("one", json!({"patches": [{"target": {}, "patch": "metadata: {labels: {a: b}}"}]}));
    fleet.rig.reports("one", &["WindowClosed"]);
    fleet.set_token("dns", "second");
    fleet.rig.reports("one", &["WindowClosed"]);
}

#[test]
fn what_has_begun_may_finish_and_every_way_back_is_open() {
    let fleet = closed_addon();
    fleet.rig.wait(2 * HOUR);
    assert_eq!(set_image_of_one(&fleet, "broken"), "broken");
    fleet.rig.wait(120);
    assert_eq!(set_image_of_one(&fleet, "good"), "good");

    fleet.rig.wait(24 * HOUR - 120);
    assert_eq!(set_image_of_one(&fleet, "broken"), "broken");
    fleet.rig.wait(600);
    fleet.rig.rolled_back("one");

    fleet.rig.wait(24 * HOUR - 600);
    assert_eq!(set_image_of_one(&fleet, "broken-at-first"), "broken-at-first");
    fleet.rig.wait(120);
    set_image(&fleet.edges[0], "broken", PodState::Ready);
    fleet.rig.settle();
    let before = fleet.rig.ready("one").revisions.applied.unwrap() - 1;
    fleet.rig.annotate("one", keys::ROLLBACK, before.to_string());
    assert_eq!(fleet.shown("image")[0], "good");
}

#[test]
fn an_annotation_lets_one_change_through_and_is_not_saved_for_a_later_one() {
    let fleet = closed_addon();
    set_image_of_one(&fleet, "new");
    fleet.rig.annotate("one", keys::SKIP_WINDOW, "1");
    assert_eq!(set_image_of_one(&fleet, "newer"), "new");
    set_image_of_one(&fleet, "new");
    fleet.rig.annotate("one", keys::SKIP_WINDOW, "2");
    assert_eq!(set_image_of_one(&fleet, "newer"), "new");
}

#[test]
fn a_batch_waits_for_a_closed_cluster_and_says_until_when_unless_it_is_forced() {
    let fleet = with_own_inputs(json!({}));
    fleet.edit_cluster("b", open_at(2, "1m"));
    fleet.set_value("image", "new");
    assert_mentions(
        &fleet.reports("WindowClosed").reason,
        &["batch 2 waits", "of b", "until 2026-01-01T02:00:00Z"],
    );
    // Its own Secret does not wait, and its other values do.
    fleet.edit_cluster("b", json!({"values": {"cidr": "other"}}));
    fleet.set_token("b-dns", "second");
    let of_b = || ["image", "cidr", "token"].map(|key| fleet.shown(key)[1].clone());
    assert_eq!((of_b(), &*fleet.shown("image")[2]), (["good", "net-b", "second"].map(Into::into), "good"));
    fleet.rig.wait(2 * HOUR);
    fleet.ready(3);
    assert_eq!(of_b(), ["new", "other", "second"]);

    fleet.rig.wait(HOUR);
    fleet.set_value("image", "urgent");
    fleet.annotate(keys::SKIP_WINDOW, "1");
    fleet.ready(3);
    fleet.edit_cluster("b", json!({"values": {"cidr": "later"}}));
    fleet.reports("WindowClosed");
    assert_eq!(of_b(), ["urgent", "other", "second"]);
}

#[test]
fn a_fleet_rolls_back_through_closed_windows() {
    let fleet = with_own_inputs(json!({"onFailure": "Rollback", "soak": "10m"}));
    fleet.edges[0].set_pods(PodState::Ready);
    fleet.edit_cluster("a", open_at(0, "1m"));
    fleet.set_value("image", "broken");
    fleet.rig.wait(HOUR);
    assert_eq!((fleet.reports("RolledBack").ready_clusters, fleet.touched()), (3, "ab".into()));
    assert_eq!(fleet.shown("image"), ["good"; 3]);
}

#[test]
fn a_cluster_that_closes_before_it_has_started_is_put_back_and_does_not_start_during_a_pause() {
    let fleet = with_own_inputs(json!({}));
    fleet.edit_cluster("a", open_at(0, "1m"));
    fleet
        .rig
        .hub()
        .merge(&set(), json!({"spec": {"template": {"spec": {"values": {"image": "new"}}}}}))
        .unwrap();
    fleet.rig.world.reconcile(&set()).unwrap();
    assert_eq!(fleet.rig.hub().get(&addon("app-a")).unwrap().text("/spec/values/image"), "new");
    fleet.rig.world.pass_time(std::time::Duration::from_mins(2));
    fleet.change(json!({"rollout": {"paused": true}}));
    fleet.rig.wait(48 * HOUR);
    assert_eq!(fleet.touched(), "");
}

/// By the UID of each cluster: the hours of the day at which it was written to.
#[derive(Default)]
struct WriteHours(Mutex<BTreeMap<String, Vec<i64>>>);

impl Interceptor for WriteHours {
    fn before_request(&self, world: &MemoryWorld, request: &Request<'_>) -> Option<Fault> {
        if request.write().is_some() && request.destination == Destination::Target {
            let hour = world.now().as_second() / 3600 % 24;
            self.0.lock().entry(request.cluster.uid().into()).or_default().push(hour);
        }
        None
    }
}

#[test]
fn two_hundred_clusters_with_mixed_windows_start_no_revision_outside_them() {
    let window = |kind, schedule, duration, zone| json!({"kind": kind, "schedule": schedule, "duration": duration, "timeZone": zone});
    // Each with the hours, in UTC and in January, at which it is open.
    let kinds = [
        (vec![], 0..24),
        (vec![window("Allow", "0 2 * * *", "2h", "Europe/Berlin")], 1..3),
        (vec![window("Allow", "0 1 * * *", "1h", "America/New_York")], 6..7),
        (vec![window("Deny", "0 18 * * *", "21h", "")], 15..18),
        (
            vec![window("Allow", "0 18 * * *", "4h", "Asia/Tokyo"), window("Deny", "0 9 * * *", "3h", "")],
            12..13,
        ),
    ];
    let world = MemoryWorld::new(ClusterOptions { validates_schemas: false, ..ClusterOptions::default() });
    world.set_plugins([crate::scripted::ScriptedPlugin::release("scripted", "1.0.0", "v1")]);
    let mut open_hours = BTreeMap::new();
    for (index, (windows, hours)) in kinds.iter().cycle().take(200).enumerate() {
        let (name, cluster) = (format!("edge-{index:03}"), world.add_cluster());
        world.point(NAMESPACE, &name, &cluster).unwrap();
        world.hub().merge(&target_cluster(&name), json!({"spec": {"windows": windows}})).unwrap();
        open_hours.insert(cluster.uid().to_owned(), hours);
    }
    let rollout = json!({"batches": [{"clusters": "100%"}]});
    let spec = json!({"clusterSelector": {}, "template": template_with_note("old"), "rollout": rollout});
    world.hub().create(object(&set(), json!({"spec": spec}))).unwrap();
    world.settle().unwrap();
    let status = || world.hub().get(&set()).unwrap().status::<AddonSetStatus>();
    assert_eq!(status().ready_clusters, 200);

    let written = Arc::new(WriteHours::default());
    world.intercept(written.clone());
    let rollout = json!({"batches": [{"clusters": 5}, {"clusters": "50%"}], "soak": "30m"});
    world
        .hub()
        .merge(&set(), json!({"spec": {"template": template_with_note("new"), "rollout": rollout}}))
        .unwrap();
    world.wait(std::time::Duration::from_hours(4 * 24)).unwrap();
    assert_eq!((status().ready_clusters, status().reason), (200, String::new()));
    let written = written.0.lock();
    assert_eq!(written.len(), 200);
    for (cluster, hours) in written.iter() {
        assert!(hours.iter().all(|hour| open_hours[cluster].contains(hour)), "{cluster}: {hours:?}");
    }
}
