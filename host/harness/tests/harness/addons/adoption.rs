//! The steps of a plugin that has `upgradeOnAdoption`.

use davit_engine::ports::Write;

use super::*;
use crate::scripted::ScriptedPlugin;

fn settings() -> Value {
    config_map("settings")
}

/// A cluster in which someone else has installed `settings`.
fn preinstalled() -> Rig {
    let rig = Rig::start();
    rig.world.set_plugins([ScriptedPlugin::adopter()]);
    rig.create(&settings().with(json!({"metadata": {"finalizers": ["example.com/first"]}})));
    rig
}

/// Adopts with a patch that shows how often it has run, and then a Job.
fn adopting(image: &str) -> Value {
    let append = json!([{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/patched"}]);
    let job = job_of("migrate", image).annotated("live", "$(live)");
    let steps = [step(json!({"jsonPatch": [reference(&settings()), append]})), run_job(&job, 0)];
    rendering(&[&settings(), &config_map("new")])
        .with(json!({"adopt": true, "values": {"adoptionSteps": steps}}))
}

fn patches(rig: &Rig) -> usize {
    let is_step =
        |write: &Write| matches!(write, Write::JsonPatch(_, it) if it[0]["value"] == "example.com/patched");
    rig.world.writes().into_iter().filter(is_step).count()
}

#[test]
fn the_steps_run_once_before_anything_is_taken_over_wherever_the_host_crashes() {
    for writes in 1.. {
        let rig = preinstalled();
        rig.crash_after(writes);
        rig.apply("a", adopting("migrate"));
        rig.ready("a");
        assert_eq!((patches(&rig), rig.creations("migrate")), (1, 1));
        assert_eq!(rig.take_changes()[..2], ["update settings", "create migrate"]);
        assert_eq!(rig.present(&[&job("migrate")]), NOTHING);
        if !rig.has_crashed() {
            break;
        }
    }
}

#[test]
fn only_an_install_that_takes_objects_over_for_a_plugin_that_opts_in_has_steps() {
    let fresh = Rig::start();
    fresh.world.set_plugins([ScriptedPlugin::adopter()]);
    fresh.create(&namespace("spare"));
    let objects = [namespace("spare"), settings()];
    fresh.apply("a", adopting("migrate").with(json!({"values": {"objects": objects}})));
    let unwilling = Rig::start();
    unwilling.create(&settings());
    unwilling.apply("a", adopting("migrate"));
    for rig in [fresh, unwilling] {
        rig.ready("a");
        assert_eq!(rig.creations("migrate"), 0);
    }
}

#[test]
fn a_conflict_comes_first_and_a_refusal_writes_nothing_until_the_object_is_corrected() {
    let rig = preinstalled();
    rig.merge(&reference(&settings()), json!({"metadata": {"annotations": {"refuse": "too old"}}}));
    rig.apply("a", adopting("migrate").with(json!({"adopt": false})));
    rig.stalled("a", "Conflict");
    rig.change("a", json!({"adopt": true}));
    assert_mentions(&rig.stalled("a", "PluginRefused"), &["upgrade failed: too old"]);
    assert_eq!((rig.take_changes().len(), rig.revisions()), (0, 0));

    rig.merge(&reference(&settings()), json!({"metadata": {"annotations": {"refuse": null}}}));
    rig.ready("a");
}

#[test]
fn an_edit_loses_no_step_and_repeats_none() {
    let rig = preinstalled();
    rig.apply("a", adopting("broken"));
    assert_eq!(rig.live(&job("migrate")).annotation("live"), Some("settings"));
    for edit in 0..2 {
        rig.change("a", json!({"values": {"edit": edit}}));
    }
    rig.reports("a", &["waiting for Job default/migrate"]);
    rig.set_image("broken", PodState::Ready);
    rig.ready("a");
    rig.change("a", json!({"version": "v2"}));
    assert_eq!((rig.ready("a").version, patches(&rig), rig.creations("migrate")), ("v2".into(), 1, 1));
}

#[test]
fn a_failed_adoption_is_not_withdrawn_and_a_retry_goes_on_from_the_failed_step() {
    let rig = preinstalled();
    rig.set_image("failing", PodState::Crashing);
    rig.apply("a", adopting("failing"));
    rig.assert_stays_at_rest();
    assert_mentions(&rig.stalled("a", "StepFailed"), &["upgrade step 2: Job default/migrate failed"]);

    rig.set_image("failing", PodState::Ready);
    rig.annotate("a", keys::RETRY, "1");
    rig.ready("a");
    assert_eq!((patches(&rig), rig.creations("migrate")), (1, 2));
}

#[test]
fn after_a_rollback_to_what_was_adopted_the_next_try_is_an_adoption_again() {
    let rig = preinstalled();
    rig.apply("a", adopting("migrate"));
    rig.annotate("a", keys::ROLLBACK, "0");
    rig.rolled_back("a");
    assert_eq!(rig.creations("migrate"), 1);
    rig.annotate("a", keys::RETRY, "1");
    rig.ready("a");
    assert_eq!(rig.creations("migrate"), 2);
}

#[test]
fn a_recreated_cluster_that_brings_its_own_objects_is_adopted_with_the_steps() {
    let rig = preinstalled();
    for cluster in [rig.world.add_cluster(), rig.world.add_cluster()] {
        cluster.create(settings().with(json!({"metadata": {"finalizers": ["example.com/first"]}}))).unwrap();
        rig.world.point(NAMESPACE, "edge", &cluster).unwrap();
        rig.apply("a", adopting("migrate").with(json!({"clusterName": "edge"})));
        rig.ready("a");
        assert_eq!(rig.take_changes_on(&cluster)[..2], ["update settings", "create migrate"]);
    }
}

#[test]
fn the_steps_meet_an_adopted_crd_as_it_was() {
    let (rig, crd) = (preinstalled(), definition(EXAMPLE, "Widget"));
    rig.create(&crd);
    let objects = [settings(), crd.clone()];
    rig.apply("a", adopting("broken").with(json!({"values": {"objects": objects}})));
    rig.reports("a", &["waiting for Job default/migrate"]);
    assert_eq!(rig.live(&crd).annotation(keys::OWNER), None);
}

#[test]
fn a_rollback_cannot_be_used_to_finish_an_adoption_without_its_steps() {
    let rig = preinstalled();
    rig.apply("a", adopting("broken"));
    rig.change("a", json!({"values": {"edit": 1}}));
    rig.annotate("a", keys::ROLLBACK, "1");
    assert_mentions(&rig.stalled("a", "RollbackRefused"), &["revision 1 was never healthy"]);
    assert_eq!(rig.live(&settings()).annotation(keys::OWNER), None);
}
