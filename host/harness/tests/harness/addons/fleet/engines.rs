//! A new engine, such as every upgrade of Davit brings, under sets and pinned Addons.

use super::app::{App, BUNDLE, digest};
use super::*;

const OTHER_BUNDLE: &str = "sha256:cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc";

impl Fleet {
    fn upgrade_host(&self, bundles: &[(&'static str, &'static str)], engine: u8) {
        self.rig.world.stop_host();
        self.rig.world.set_plugins(bundles.iter().map(|(bundle, build)| App::release(bundle, engine, build)));
        self.rig.restart();
    }

    /// Leaves the Addons, and the set's Secrets, as Davit 0.1.0 would have stored them.
    fn forget_bundles(&self, addons: &[&str]) {
        use std::io::Read;

        use base64::prelude::{BASE64_STANDARD, Engine};

        self.rig.world.stop_host();
        for name in addons {
            self.rig.merge(&addon(name), json!({"metadata": {"annotations": {keys::BUNDLE: null}}}));
        }
        let mut secrets = self.rig.secrets();
        secrets.retain(|secret| secret.text("/type") == "davit.dev/set");
        let [ledger, revision] = secrets.as_slice() else { return assert_eq!(secrets, []) };
        let (packed, mut json) =
            (BASE64_STANDARD.decode(revision.text("/data/revision")).unwrap(), String::new());
        flate2::read::GzDecoder::new(packed.as_slice()).read_to_string(&mut json).unwrap();
        let old = format!(r#"{{"latest": {json}, "completed": {json}, "rejection": null, "retry": ""}}"#);
        self.rig.merge(&ledger.reference(), json!({"stringData": {"format": "1", "ledger": old}}));
        self.rig.delete(&revision.reference());
    }
}

fn installed_set(is_from_first_release: bool) -> (Fleet, AddonSetStatus) {
    let fleet = Fleet::with_app();
    let installed = fleet.install(json!({}));
    fleet.change(json!({"rollout": {"soak": "1h", "onFailure": "Rollback"}}));
    if is_from_first_release {
        fleet.forget_bundles(&["app-a", "app-b", "app-c"]);
    }
    fleet.touched();
    (fleet, installed)
}

#[test]
fn an_engine_that_renders_the_same_starts_no_rollout_and_the_set_takes_clusters_and_input() {
    for is_from_first_release in [false, true] {
        let (fleet, installed) = installed_set(is_from_first_release);
        for engine in [2, 3] {
            fleet.upgrade_host(&[(BUNDLE, "first")], engine);
            assert_eq!(
                (fleet.ready(3).revision, fleet.touched()),
                (installed.revision.clone(), String::new())
            );
        }
        fleet.rig.world.point(NAMESPACE, "d", &fleet.rig.world.add_cluster()).unwrap();
        fleet.rig.settle();
        fleet.ready(4);
        fleet.set_value("image", "new");
        assert_eq!(fleet.shown("image"), ["new", "good", "good"]);
    }
}

#[test]
fn an_engine_that_renders_other_objects_moves_in_batches() {
    for is_from_first_release in [false, true] {
        let (fleet, _) = installed_set(is_from_first_release);
        fleet.upgrade_host(&[(BUNDLE, "second")], 2);
        fleet.reports("Soaking");
        assert_eq!(fleet.shown("build"), ["second", "first", "first"]);
        fleet.rig.wait(4 * 3600);
        fleet.ready(3);
        assert_eq!(fleet.shown("build"), ["second"; 3]);
    }
}

#[test]
fn an_engine_that_breaks_the_addon_is_rolled_back_although_the_old_one_is_gone() {
    let (fleet, _) = installed_set(false);
    fleet.edges[0].set_pods(PodState::Ready);
    fleet.change(json!({"rollout": {"soak": null}}));
    fleet.upgrade_host(&[(BUNDLE, "broken")], 2);
    fleet.rig.wait(60);
    assert_eq!((fleet.reports("RolledBack").ready_clusters, fleet.touched()), (3, "ab".into()));
    assert_eq!(fleet.shown("build"), ["first"; 3]);
}

fn pinned_addon(pin: &str) -> Fleet {
    let fleet = Fleet::with_app();
    fleet.rig.apply("one", json!({"plugin": "app", "clusterName": "a", "pluginDigest": pin}));
    fleet.rig.ready("one");
    fleet.touched();
    fleet
}

#[test]
fn an_old_pin_is_bound_once_to_the_bundle_that_gives_its_render() {
    let pin = digest(BUNDLE, 1);
    let fleet = pinned_addon(&pin);
    fleet.forget_bundles(&["one"]);
    fleet.upgrade_host(&[(OTHER_BUNDLE, "other"), (BUNDLE, "first")], 2);
    let bound = fleet.rig.hub().get(&addon("one")).unwrap();
    assert_eq!(
        (bound.annotation(keys::BUNDLE), fleet.touched()),
        (Some(&*format!("{pin}={BUNDLE}")), String::new())
    );
    fleet.rig.change("one", json!({"values": {"image": "new"}}));
    assert_eq!([&fleet.shown("image")[0], &fleet.shown("build")[0]], ["new", "first"]);

    // Another bundle is not the pinned one, even if it renders the same.
    fleet.upgrade_host(&[(OTHER_BUNDLE, "first")], 3);
    fleet.rig.change("one", json!({"values": {"image": "newer"}}));
    fleet.rig.reports("one", &["PluginMissing"]);
}

#[test]
fn an_old_pin_that_no_bundle_renders_stalls_and_names_the_way_on() {
    let fleet = pinned_addon(&digest(BUNDLE, 1));
    fleet.upgrade_host(&[(BUNDLE, "second")], 2);
    assert_mentions(&fleet.rig.stalled("one", "EngineChanged"), &["set pluginDigest to", BUNDLE]);
    assert_eq!(fleet.touched(), "");
    fleet.rig.change("one", json!({"pluginDigest": BUNDLE}));
    fleet.rig.ready("one");
    fleet.upgrade_host(&[(BUNDLE, "third")], 3);
    assert_eq!(fleet.shown("build")[0], "third");
}
