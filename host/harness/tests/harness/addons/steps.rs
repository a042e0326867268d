//! The steps that a plugin puts around an upgrade, when they fail or the input changes between them.

use davit_engine::k8s::ObjectRef;

use super::*;

#[test]
fn a_failed_step_is_rolled_back_unless_an_irreversible_one_has_begun() {
    let rig = Rig::start();
    let (settings, theirs) = (config_map("settings"), config_map("theirs"));
    rig.create(&theirs);
    rig.roll_out("a", &[&settings]);
    let upgrade = |irreversible: bool| {
        let patch = json!({"mergePatch": [reference(&settings), {"data": {"schema": "2"}}]});
        let steps = json!([
            {"when": "before", "action": patch, "irreversible": irreversible},
            {"when": "before", "action": {"delete": reference(&theirs)}, "irreversible": false},
        ]);
        rig.apply("a", trying_once(&[&settings]).with(json!({"version": "v2", "values": {"steps": steps}})));
    };

    upgrade(false);
    assert_mentions(&rig.rolled_back("a").reason, &["upgrade step 2", "ConfigMap default/theirs"]);
    assert_eq!(*rig.live(&settings).at("/data"), settings["data"]);

    upgrade(true);
    let status = rig.reports("a", &["StepFailed", "not rolled back", "irreversible"]);
    assert_eq!(status.phase, Some(Phase::Failed));
    // Forcing a version does not force a rollback.
    rig.annotate("a", keys::FORCE, "v1");
    rig.annotate("a", keys::ROLLBACK, "1");
    rig.reports("a", &["RollbackRefused", "irreversible", "davit.dev/rollback=1,force"]);
    assert_eq!(rig.live(&settings).text("/data/schema"), "2");
    assert_eq!(rig.present(&[&theirs]), ["theirs"]);

    rig.annotate("a", keys::ROLLBACK, "1,force");
    rig.rolled_back("a");
    assert_eq!(*rig.live(&settings).at("/data"), settings["data"]);
}

/// A step that waits until the test creates the ConfigMap `gate`.
fn gate() -> Value {
    step(json!({"waitUntilHealthy": ObjectRef::new("v1", "ConfigMap", "default", "gate")}))
}

#[test]
fn no_step_recreates_an_object_that_a_patch_or_the_render_keeps() {
    let database = deployment("database", "app:1");
    let patch = json!({"metadata": {"annotations": {keys::PRUNE: "false"}}}).to_string();
    let patched = json!({"patches": [{"target": {"kind": "Deployment"}, "patch": patch}]});
    let kept = database.clone().annotated(keys::HELM_RESOURCE_POLICY, "keep");
    for spec in [trying_once(&[&database]).with(patched), trying_once(&[&kept])] {
        let rig = Rig::start();
        rig.apply("a", spec);
        let uid = rig.live(&database).uid().to_owned();
        let steps = [step(json!({"recreate": reference(&database)}))];
        rig.change("a", json!({"version": "v2", "values": {"steps": steps}}));
        assert_eq!(rig.live(&database).uid(), uid);
        rig.reports("a", &["upgrade step 1", "annotated to be kept"]);
    }
}

#[test]
fn a_step_runs_a_rendered_job_again_although_the_render_keeps_it() {
    let (rig, migrate) = (Rig::start(), job("migrate").annotated(keys::PRUNE, "false"));
    rig.apply("a", trying_once(&[&migrate]));
    let steps = [step(json!({"recreate": reference(&migrate)}))];
    rig.change("a", json!({"version": "v2", "values": {"steps": steps}}));
    assert_eq!((rig.ready("a").version.as_str(), rig.creations("migrate")), ("v2", 2));
}

#[test]
fn a_step_runs_again_if_a_value_returns_after_another_has_been_written() {
    let input = |value| config_map_with("input", value);
    let apply = |value| step(json!({"apply": input(value)}));
    let patch = |value| step(json!({"mergePatch": [reference(&input("")), {"data": {"key": value}}]}));
    let cases: [&dyn Fn(&'static str) -> Value; 2] =
        [&|value| json!([apply(value), gate()]), &|value| json!([apply(""), patch(value), gate()])];
    for steps in cases {
        let rig = Rig::start();
        rig.roll_out("a", &[&config_map("settings")]);
        for value in ["a", "b", "a"] {
            rig.change("a", json!({"version": "v2", "values": {"steps": steps(value)}}));
            assert_eq!(rig.live(&input("")).text("/data/key"), value);
        }
    }
}

#[test]
fn an_edit_of_the_values_repeats_a_finished_recreate_only_if_it_changes_that_object() {
    let rig = Rig::start();
    let state = |value| config_map_with("state", value);
    rig.roll_out("a", &[&state("old")]);
    let steps = [step(json!({"recreate": reference(&state(""))})), gate()];
    for (value, unrelated, creations) in [("a", 1, 2), ("a", 2, 2), ("b", 2, 3), ("a", 2, 4)] {
        let values = json!({"objects": [state(value)], "steps": steps, "unrelated": unrelated});
        rig.change("a", json!({"values": values}));
        assert_eq!(rig.creations("state"), creations, "{value} {unrelated}");
    }
}
