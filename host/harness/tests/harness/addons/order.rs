//! What waits for what: dependencies, waves and hooks.

use super::*;

fn depending_on(name: &str, objects: &[&Value]) -> Value {
    rendering(objects).with(json!({"dependsOn": [name]}))
}

#[test]
fn a_dependent_is_installed_and_upgraded_after_its_dependency_and_removed_before_it() {
    let rig = Rig::start();
    rig.apply("top", depending_on("base", &[&config_map_with("top", "app:1")]));
    assert_eq!(rig.reports("top", &["DependencyNotReady", "base to be created"]).phase, Some(Phase::Pending));

    for (image, action) in [("app:1", "create"), ("app:2", "update")] {
        rig.set_image(image, PodState::Stuck);
        rig.apply("base", rendering(&[&deployment("base", image)]));
        rig.apply("top", depending_on("base", &[&config_map_with("top", image)]));
        rig.reports("base", &["ImagePullBackOff"]);
        rig.reports("top", &["DependencyNotReady", "base to be Ready"]);
        assert_eq!(rig.take_changes(), [format!("{action} base")]);
        rig.set_image(image, PodState::Ready);
        rig.ready("top");
        assert_eq!(rig.take_changes(), [format!("{action} top")]);
    }

    rig.delete(&addon("base"));
    rig.reports("base", &["DependentsRemain", "top"]);
    rig.remove("top");
    rig.assert_gone("base");
    assert_eq!(rig.take_changes(), ["delete top", "delete base"]);
}

#[test]
fn a_cycle_is_reported_by_each_of_its_addons_until_it_is_broken() {
    let rig = Rig::start();
    rig.apply("a", depending_on("b", &[&config_map("a")]));
    rig.apply("b", depending_on("a", &[&config_map("b")]));
    rig.reports("a", &["DependencyCycle", "a -> b -> a"]);
    rig.reports("b", &["DependencyCycle", "b -> a -> b"]);

    rig.roll_out("b", &[&config_map("b")]);
    rig.ready("a");
}

#[test]
fn a_wave_waits_for_the_health_of_the_one_before() {
    let rig = Rig::start();
    rig.set_image("slow:1", PodState::Stuck);
    let (first, second) = (deployment("first", "slow:1").annotated(keys::WAVE, "-1"), config_map("second"));
    rig.apply("waves", rendering(&[&second, &first]));
    rig.reports("waves", &["Deployment default/first", "ImagePullBackOff"]);
    assert_eq!(rig.present(&[&first, &second]), ["first"]);

    rig.set_image("slow:1", PodState::Ready);
    rig.ready("waves");
    assert_eq!(rig.present(&[&second]), ["second"]);
}

#[test]
fn each_hook_runs_once_at_its_moment_and_is_never_repaired() {
    let rig = Rig::start();
    let moments =
        ["install", "upgrade", "rollback", "delete"].map(|it| [format!("pre-{it}"), format!("post-{it}")]);
    let hooks: Vec<_> = moments.iter().flatten().map(|moment| hook(moment, moment)).collect();
    let always = hook("tidy", "post-install,post-upgrade").annotated(keys::HOOK_CLEANUP, "true");
    let settings = config_map_with("settings", "$(version)");
    let objects: Vec<_> = hooks.iter().chain([&always, &settings]).collect();

    rig.roll_out("a", &objects);
    let expected =
        ["create pre-install", "create settings", "create post-install", "create tidy", "delete tidy"];
    assert_eq!(rig.take_changes(), expected);

    rig.delete(&reference(&hooks[0]));
    rig.assert_stays_at_rest();
    rig.change("a", json!({"version": "v2"}));
    rig.ready("a");
    let expected =
        ["create pre-upgrade", "update settings", "create post-upgrade", "create tidy", "delete tidy"];
    assert_eq!(rig.take_changes(), expected);

    rig.annotate("a", keys::ROLLBACK, "1");
    rig.rolled_back("a");
    assert_eq!(rig.take_changes(), ["create pre-rollback", "update settings", "create post-rollback"]);

    rig.remove("a");
    let mut removal = rig.take_changes();
    removal.retain(|change| change.starts_with("create") || change.ends_with("settings"));
    assert_eq!(removal, ["create pre-delete", "delete settings", "create post-delete"]);
    assert_eq!(rig.present(&objects), NOTHING);
}
