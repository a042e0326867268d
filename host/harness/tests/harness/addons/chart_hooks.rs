//! Hooks that come from a Helm chart. The end-to-end tests compare the usual cases with Helm itself.

use super::*;

/// `object` as the Helm engine renders a hook.
fn helm_hook(object: Value, moments: &str, policy: Option<&str>) -> Value {
    let cleanup = policy.filter(|policy| policy.contains("hook-succeeded")).map(|_| "true");
    object.with(json!({"metadata": {"annotations": {
        keys::HOOK: moments,
        keys::HELM_HOOK: moments,
        keys::HELM_HOOK_DELETE_POLICY: policy,
        keys::HOOK_CLEANUP: cleanup,
    }}}))
}

/// An installed Addon, and the spec of an upgrade whose Job `b-job` needs the hook `a-settings`.
fn before_upgrade(state: PodState) -> (Rig, Value) {
    let (rig, app) = (Rig::start(), config_map("app"));
    rig.roll_out("a", &[&app]);
    rig.set_image("hook:1", state);
    rig.take_changes();
    let settings = helm_hook(config_map("a-settings"), "pre-upgrade", Some("hook-succeeded"));
    let job = helm_hook(hook("b-job", ""), "pre-upgrade", Some("hook-failed"));
    (rig, rendering(&[&app, &settings, &job]))
}

#[test]
fn a_failed_hook_goes_at_once_and_those_before_it_after_the_last_retry() {
    let (rig, upgrade) = before_upgrade(PodState::Crashing);
    rig.apply("a", upgrade.with(json!({"retry": {"limit": 1}, "onUpgradeFailure": "Stay"})));
    assert_eq!(rig.take_changes(), ["create a-settings", "create b-job", "delete b-job"]);
    rig.wait(10);
    assert_eq!(rig.take_changes(), ["create b-job", "delete b-job", "delete a-settings"]);
    rig.reports("a", &["HookFailed", "b-job"]);
    rig.assert_stays_at_rest();

    rig.set_image("hook:1", PodState::Ready);
    rig.annotate("a", keys::RETRY, "now");
    rig.ready("a");
    assert_eq!(rig.take_changes(), ["create a-settings", "create b-job", "delete a-settings", "update app"]);
}

#[test]
fn a_hook_that_times_out_is_deleted_before_the_rollback() {
    let (rig, upgrade) = before_upgrade(PodState::Stuck);
    rig.apply("a", upgrade);
    rig.wait(400);
    rig.rolled_back("a");
    let expected = ["create a-settings", "create b-job", "delete b-job", "delete a-settings", "update app"];
    assert_eq!(rig.take_changes(), expected);
}

#[test]
fn a_hook_outlives_every_upgrade_and_goes_with_the_addon() {
    let (rig, identity) = (Rig::start(), helm_hook(config_map("identity"), "pre-install", None));
    rig.roll_out("a", &[&config_map("app"), &identity]);
    for value in 0..8 {
        rig.roll_out("a", &[&config_map_with("app", &value.to_string())]);
    }
    assert_eq!(rig.present(&[&identity]), ["identity"]);
    rig.remove("a");
    assert_eq!(rig.present(&[&identity]), NOTHING);
}

#[test]
fn the_default_policy_replaces_neither_data_nor_what_is_kept_nor_what_is_adopted() {
    let rig = Rig::start();
    let objects = [claim("claim"), config_map("adopted"), config_map("kept"), config_map("plain")];
    rig.create(&objects[1]);
    let hooks = objects.map(|object| helm_hook(object, "pre-install,pre-upgrade", None));
    let app = config_map("app");
    let spec = rendering(&hooks.iter().chain([&app]).collect::<Vec<_>>());
    rig.apply("a", spec.clone());
    rig.stalled("a", "Conflict");

    let deletions =
        || rig.take_changes().into_iter().filter(|it| it.starts_with("delete")).collect::<Vec<_>>();
    rig.apply("a", spec.with(json!({"adopt": true})));
    assert_eq!(deletions(), NOTHING);
    rig.merge(&reference(&hooks[2]), json!({"metadata": {"annotations": {keys::PRUNE: "false"}}}));
    rig.change("a", json!({"version": "v2"}));
    rig.ready("a");
    assert_eq!(deletions(), ["delete adopted", "delete plain"]);
}

#[test]
fn an_install_hook_that_helm_left_is_no_conflict_after_the_adoption() {
    let (rig, identity) = (Rig::start(), helm_hook(config_map("identity"), "pre-install", None));
    let app = config_map("app");
    rig.create(&config_map("identity"));
    rig.create(
        &app.clone()
            .annotated("meta.helm.sh/release-name", "a")
            .annotated("meta.helm.sh/release-namespace", "default"),
    );
    rig.apply("a", rendering(&[&app, &identity]).with(json!({"adopt": true})));
    rig.ready("a");
    rig.roll_out("a", &[&config_map_with("app", "next"), &identity]);
}

#[test]
fn an_object_outlasts_a_hook_of_its_name_and_has_the_last_word() {
    let (rig, object) = (Rig::start(), config_map_with("twin", "object"));
    let moments = "pre-install,post-install,pre-upgrade,post-upgrade";
    let twin =
        helm_hook(config_map_with("twin", "hook"), moments, Some("before-hook-creation,hook-succeeded"));
    rig.roll_out("a", &[&twin, &object]);
    rig.change("a", json!({"version": "v2"}));
    rig.ready("a");
    assert!(!rig.take_changes().contains(&"delete twin".into()) && !rig.has_event("Repaired"));
    assert_eq!(
        (rig.live(&object).text("/data/key"), rig.live(&object).annotation(keys::HOOK)),
        ("object", None)
    );
    rig.assert_stays_at_rest();
    rig.remove("a");
    assert_eq!(rig.present(&[&object]), NOTHING);
}

#[test]
fn two_hooks_of_one_name_and_moment_both_run() {
    let (rig, job) = (Rig::start(), helm_hook(hook("job", ""), "pre-install", None));
    rig.roll_out("a", &[&job, &job.clone().annotated(keys::WAVE, "1"), &config_map("app")]);
    let mut changes = rig.take_changes();
    changes.retain(|change| change.ends_with(" job"));
    assert_eq!(changes, ["create job", "delete job", "create job"]);
}

#[test]
fn a_crash_after_any_write_neither_repeats_nor_loses_a_creation_or_a_deletion() {
    let moments = "pre-install,pre-upgrade,pre-rollback";
    let replaced = helm_hook(config_map("a-replaced"), moments, None);
    let spent = helm_hook(config_map("b-spent"), moments, Some("hook-succeeded"));
    let job = helm_hook(hook("c-job", ""), "pre-upgrade", Some("hook-failed"));
    let (app, twin) = (config_map("app"), helm_hook(config_map("app"), moments, None));
    let life = |crash_after: Option<usize>| {
        let rig = Rig::start();
        rig.set_image("hook:1", PodState::Crashing);
        crash_after.into_iter().for_each(|writes| rig.crash_after(writes));
        rig.apply(
            "a",
            rendering(&[&replaced, &spent, &job, &twin, &app]).with(json!({"retry": {"limit": 0}})),
        );
        rig.change("a", json!({"version": "v2"}));
        rig.rolled_back("a");
        rig.remove("a");
        let mut changes = rig.take_changes();
        changes.retain(|change| !change.starts_with("update"));
        (changes, rig.world.writes().len())
    };
    let (expected, writes) = life(None);
    assert_eq!(expected.iter().filter(|change| *change == "delete a-replaced").count(), 3);
    for number in 1..=writes {
        assert_eq!(life(Some(number)).0, expected, "after write {number}");
    }
}
