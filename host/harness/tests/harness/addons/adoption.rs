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
fn what_is_never_pruned_is_kept_also_after_a_rollback_to_what_was_adopted() {
    let (rig, other) = (Rig::start(), config_map("other"));
    [&settings(), &other].into_iter().for_each(|object| rig.create(object));
    let objects = rendering(&[&settings().annotated(keys::PRUNE, "false"), &other]);
    rig.apply("a", objects.with(json!({"adopt": true})));
    rig.annotate("a", keys::ROLLBACK, "0");
    rig.rolled_back("a");
    rig.remove("a");
    assert_eq!([&settings(), &other].map(|it| rig.hub().get(&reference(it)).is_some()), [true, false]);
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

/// Objects whose second wave waits for as long as the image `broken` does not start.
fn stuck_in_first_wave() -> Value {
    json!([settings(), deployment("db", "broken"), config_map("late").annotated(keys::WAVE, "1")])
}

#[test]
fn once_its_steps_are_done_an_adoption_goes_on_as_an_upgrade() {
    let rig = preinstalled();
    let steps = [run_job(&job_of("from-$(from)", "slow"), 0)];
    rig.set_image("slow", PodState::Stuck);
    rig.apply("a", adopting("migrate").with(json!({"values": {"objects": stuck_in_first_wave()}})));
    rig.change("a", json!({"version": "v2", "values": {"steps": steps}}));
    rig.reports("a", &["waiting for Job default/from-v1"]);
    rig.annotate("a", keys::ROLLBACK, "2");
    rig.stalled("a", "RollbackRefused");
    rig.annotate("a", keys::ROLLBACK, Value::Null);

    rig.set_image("slow", PodState::Ready);
    rig.set_image("broken", PodState::Ready);
    assert_eq!(rig.ready("a").version, "v2");
    assert_eq!((patches(&rig), rig.creations("migrate"), rig.creations("from-v1")), (1, 1, 1));
}

#[test]
fn an_adoption_is_not_shown_what_the_addon_has_created_itself() {
    let rig = preinstalled();
    let values = json!({"objects": stuck_in_first_wave(), "adoptionSteps": []});
    rig.apply("a", adopting("migrate").with(json!({"values": values})));
    let migration = job_of("migrate", "broken").annotated("live", "$(live)");
    rig.change("a", json!({"values": {"adoptionSteps": [run_job(&migration, 0)]}}));
    assert_eq!(rig.live(&job("migrate")).annotation("live"), Some("settings"));
}

#[test]
fn after_a_rollback_to_what_was_adopted_the_plugin_is_shown_a_claim_that_was_kept() {
    let rig = preinstalled();
    let objects = [settings(), claim("data")];
    rig.apply("a", adopting("migrate").with(json!({"values": {"objects": objects}})));
    rig.annotate("a", keys::ROLLBACK, "0");
    rig.set_image("migrate", PodState::Stuck);
    rig.annotate("a", keys::RETRY, "1");
    assert_mentions(rig.live(&job("migrate")).annotation("live").unwrap(), &["settings", "data"]);
}

#[test]
fn what_a_failed_install_has_kept_makes_no_adoption_of_the_next_try() {
    let rig = Rig::start();
    rig.world.set_plugins([ScriptedPlugin::adopter()]);
    rig.refuse(Some("Deployment"));
    let spec = trying_once(&[&claim("data"), &deployment("db", "db")]);
    rig.apply("a", spec.with(json!({"values": {"adoptionSteps": [run_job(&job("migrate"), 0)]}})));
    rig.change("a", json!({"values": {"edit": 1}}));
    assert_eq!(rig.live(&claim("data")).annotation(keys::RELEASED), Some("scripted"));
    rig.refuse(None);
    rig.change("a", json!({"values": {"edit": 2}}));
    rig.ready("a");
    assert_eq!(rig.creations("migrate"), 0);
}

/// An Addon that was Ready, and whose cluster was then replaced by one with objects that its plugin refuses.
fn refused_on_a_recreated_cluster() -> (Rig, davit_harness::MemoryCluster) {
    let (rig, refused) = (preinstalled(), settings().annotated("refuse", "too old"));
    let (first, second) = (rig.world.add_cluster(), rig.world.add_cluster());
    rig.world.point(NAMESPACE, "edge", &first).unwrap();
    rig.apply("a", adopting("migrate").with(json!({"clusterName": "edge"})));
    rig.ready("a");
    second.create(refused.with(json!({"metadata": {"finalizers": ["example.com/first"]}}))).unwrap();
    rig.world.point(NAMESPACE, "edge", &second).unwrap();
    rig.settle();
    rig.stalled("a", "PluginRefused");
    assert_eq!(rig.take_changes_on(&second), NOTHING);
    (rig, second)
}

#[test]
fn an_edit_ends_a_refusal_to_adopt_a_recreated_cluster() {
    let (rig, cluster) = refused_on_a_recreated_cluster();
    rig.change("a", json!({"values": {"refuseRender": "bad value"}}));
    assert_mentions(&rig.stalled("a", "PluginRefused"), &["bad value"]);
    assert_eq!(rig.take_changes_on(&cluster), NOTHING);
    rig.change("a", json!({"values": {"refuseRender": null, "accept": true}}));
    rig.ready("a");
    assert_eq!(rig.take_changes_on(&cluster)[..2], ["update settings", "create migrate"]);
}

#[test]
fn a_release_that_does_not_opt_in_is_not_asked_to_adopt_a_recreated_cluster() {
    let (rig, _) = refused_on_a_recreated_cluster();
    rig.load("1.1.0");
    rig.ready("a");
    assert_eq!(rig.creations("migrate"), 0);
}

#[test]
fn an_edit_during_an_adoption_is_planned_without_an_object_that_cannot_be_read() {
    let (rig, widget) = (preinstalled(), custom("Widget", "w"));
    rig.create(&definition(EXAMPLE, "Widget"));
    rig.create(&widget);
    let adopting = |image| adopting(image).with(json!({"values": {"objects": [settings(), widget]}}));
    rig.apply("a", adopting("broken:1"));
    rig.break_conversion("Widget");
    rig.apply("a", adopting("broken:2"));
    assert_eq!(rig.creations("migrate"), 2);
}

#[test]
fn an_adoption_that_has_begun_an_irreversible_step_does_not_go_to_a_lower_version() {
    let rig = preinstalled();
    let steps = [run_job(&job_of("migrate", "broken"), 0).with(json!({"irreversible": true}))];
    rig.world.set_plugins([ScriptedPlugin::adopter_of(&["v1.0.0", "v2.0.0"])]);
    rig.apply(
        "a",
        adopting("migrate").with(json!({"version": "v2.0.0", "values": {"adoptionSteps": steps}})),
    );
    rig.change("a", json!({"version": "v1.0.0", "values": {"adoptionSteps": []}}));
    assert_mentions(&rig.stalled("a", "RollbackRefused"), &["v2.0.0 has begun an irreversible step"]);
    rig.annotate("a", keys::FORCE, "v1.0.0");
    assert_eq!(rig.ready("a").version, "v1.0.0");
}

#[test]
fn a_patch_may_be_for_the_job_of_an_adoption_but_must_match_something() {
    let patches = json!({"patches": [{"target": {"kind": "Job"}, "patch": "spec: {backoffLimit: 4}"}]});
    let rig = preinstalled();
    rig.apply("a", adopting("broken").with(patches.clone()));
    assert_eq!(*rig.live(&job("migrate")).at("/spec/backoffLimit"), 4);

    let fresh = Rig::start();
    fresh.world.set_plugins([ScriptedPlugin::adopter()]);
    fresh.apply("a", adopting("broken").with(patches));
    fresh.stalled("a", "PatchFailed");
}

#[test]
fn a_new_crd_comes_before_the_steps_although_an_adopted_one_waits_wherever_the_host_crashes() {
    for writes in 1.. {
        let (rig, found, new) =
            (preinstalled(), definition(EXAMPLE, "Gadget"), definition(EXAMPLE, "Widget"));
        rig.create(&found);
        rig.crash_after(writes);
        rig.apply("a", adopting("broken").with(json!({"values": {"objects": [settings(), found, new]}})));
        if !rig.has_crashed() {
            // The new CRD's mark must not be taken to show that the steps are done.
            rig.hub().set_status(&addon("a"), json!({})).unwrap();
            rig.settle();
        }
        rig.reports("a", &["waiting for Job default/migrate"]);
        assert_eq!(rig.live(&found).annotation(keys::OWNER), None);
        assert_eq!(rig.present(&[&new]).len(), 1);
        if !rig.has_crashed() {
            break;
        }
    }
}
