//! The step that runs a Job to completion.

use super::*;

fn installed() -> Rig {
    let rig = Rig::start();
    rig.roll_out("a", &[&config_map_with("settings", "$(version)")]);
    rig.set_image("failing", PodState::Crashing);
    rig
}

fn upgrade(rig: &Rig, version: &str, steps: &[Value]) {
    rig.change("a", json!({"version": version, "values": {"steps": steps}}));
}

fn applied_version(rig: &Rig) -> String {
    rig.live(&config_map("settings")).text("/data/key").into()
}

#[test]
fn a_job_runs_once_before_the_apply_and_is_then_pruned_wherever_the_host_crashes() {
    for writes in 1.. {
        let (rig, job) = (installed(), job("migrate"));
        rig.crash_after(writes);
        upgrade(&rig, "v2", &[run_job(&job, 2)]);
        assert_eq!(rig.ready("a").version, "v2");
        assert_eq!(rig.take_changes()[1..], ["create migrate", "update settings", "delete migrate"]);
        if !rig.has_crashed() {
            break;
        }
    }
}

#[test]
fn a_failing_job_gets_exactly_its_own_retries_wherever_the_host_crashes() {
    for writes in 1.. {
        let (rig, job) = (installed(), job_of("migrate", "failing"));
        rig.change("a", json!({"retry": {"limit": if writes % 2 == 0 { 0 } else { 9 }}}));
        rig.crash_after(writes);
        upgrade(&rig, "v2", &[run_job(&job, 2)]);
        rig.reports("a", &["StepFailed", "(run 1 of 3)"]);
        rig.wait(60);
        let reason = rig.rolled_back("a").reason;
        assert_mentions(
            &reason,
            &["upgrade step 1: Job default/migrate failed: BackoffLimit", "(run 3 of 3)"],
        );
        assert_eq!((rig.creations("migrate"), rig.present(&[&job]).len()), (3, 0));
        if !rig.has_crashed() {
            break;
        }
    }
}

#[test]
fn each_job_has_its_own_count_and_a_retry_starts_another_round() {
    let (rig, second) = (installed(), job_of("second", "hopeless"));
    rig.set_image("hopeless", PodState::Crashing);
    rig.change("a", json!({"onUpgradeFailure": "Stay"}));
    upgrade(&rig, "v2", &[run_job(&job_of("first", "failing"), 1), run_job(&second, 1)]);
    rig.set_image("failing", PodState::Ready);
    rig.wait(600);
    assert_mentions(&rig.stalled("a", "StepFailed"), &["upgrade step 2", "(run 2 of 2)"]);
    assert_eq!(rig.present(&[&second]), ["second"]);

    rig.annotate("a", keys::RETRY, "1");
    rig.wait(600);
    assert_eq!([rig.creations("first"), rig.creations("second")], [2, 4]);
    rig.set_image("hopeless", PodState::Ready);
    rig.annotate("a", keys::RETRY, "2");
    assert_eq!(rig.ready("a").version, "v2");
}

#[test]
fn a_request_that_is_refused_uses_the_addons_retries_and_not_the_jobs() {
    let rig = installed();
    rig.refuse(Some("Job"));
    upgrade(&rig, "v2", &[run_job(&job("migrate"), 0)]);
    assert_eq!(rig.reports("a", &["exceeded quota"]).retry_count, 1);
    rig.refuse(None);
    rig.wait(5);
    assert_eq!(rig.ready("a").version, "v2");
}

#[test]
fn a_job_left_by_an_earlier_upgrade_is_replaced_and_someone_elses_is_a_conflict() {
    let rig = installed();
    let kept = |image| job_of("migrate", image).annotated(keys::PRUNE, "false");
    upgrade(&rig, "v2", &[run_job(&kept("to:2"), 0)]);
    rig.take_changes();
    upgrade(&rig, "v3", &[run_job(&kept("to:3"), 0)]);
    rig.ready("a");
    assert_eq!(rig.take_changes()[..3], ["delete migrate", "create migrate", "update settings"]);

    rig.create(&job("theirs"));
    upgrade(&rig, "v1", &[run_job(&job("theirs"), 0)]);
    assert_mentions(&rig.stalled("a", "Conflict"), &["Job default/theirs"]);
    assert_eq!(rig.take_changes(), NOTHING);
}

#[test]
fn no_outcome_is_lost_to_a_ttl_and_a_job_that_vanishes_has_not_succeeded() {
    let rig = installed();
    let job = job_of("migrate", "broken").with(json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    upgrade(&rig, "v2", &[run_job(&job, 0)]);
    assert!(rig.live(&job).at("/spec/ttlSecondsAfterFinished").is_null());
    rig.delete(&reference(&job));
    assert_eq!((rig.creations("migrate"), applied_version(&rig)), (2, "v1".into()));

    rig.wait(300);
    assert_mentions(&rig.rolled_back("a").reason, &["no progress", "Job default/migrate"]);
    assert_eq!(rig.present(&[&job]), NOTHING);
}

#[test]
fn an_edit_repeats_no_finished_job_and_replaces_a_running_one_only_if_that_has_changed() {
    let rig = installed();
    let steps = |first, second, retries| {
        [run_job(&job_of("first", first), 0), run_job(&job_of("second", second), retries)]
    };
    upgrade(&rig, "v2", &steps("a:1", "broken", 0));
    upgrade(&rig, "v2", &steps("a:2", "broken", 3));
    assert_eq!([rig.creations("first"), rig.creations("second")], [1, 1]);
    upgrade(&rig, "v2", &steps("a:2", "mended", 3));
    assert_eq!(rig.ready("a").version, "v2");
    assert_eq!([rig.creations("first"), rig.creations("second")], [1, 2]);
}

#[test]
fn a_job_gets_the_addons_patches_and_image_rules() {
    let (rig, job) = (installed(), job_of("migrate", "q.io/broken:1"));
    rig.change(
        "a",
        json!({
            "values": {"steps": [run_job(&job, 0)]},
            "patches": [{"target": {"kind": "Job"}, "patch": "spec: {backoffLimit: 4}"}],
            "images": [{"name": "q.io/broken", "newTag": "2"}],
            "imageRegistries": [{"from": "q.io", "to": "mirror.example"}],
        }),
    );
    assert_eq!(rig.live(&job).text("/spec/template/spec/containers/0/image"), "mirror.example/broken:2");
    assert_eq!(*rig.live(&job).at("/spec/backoffLimit"), 4);
}

#[test]
fn only_a_job_that_is_permitted_and_not_rendered_can_be_run() {
    let rig = installed();
    rig.take_changes();
    upgrade(&rig, "v2", &[run_job(&config_map("other"), 0)]);
    assert_mentions(&rig.stalled("a", "BadResult"), &["ConfigMap default/other", "no Job"]);
    rig.change("a", json!({"values": {"objects": [job("migrate")], "steps": [run_job(&job("migrate"), 0)]}}));
    assert_mentions(&rig.stalled("a", "BadResult"), &["Job default/migrate is rendered too"]);

    rig.world.set_plugins([crate::scripted::ScriptedPlugin::writing_only("ConfigMap")]);
    rig.change("a", json!({"values": {"objects": [config_map("settings")]}}));
    assert_mentions(&rig.stalled("a", "Forbidden"), &["may not write Job default/migrate"]);
    assert_eq!(rig.take_changes(), NOTHING);
}

#[test]
fn a_job_that_outlasts_edits_and_then_fails_counts_as_a_run() {
    let rig = installed();
    rig.change("a", json!({"onUpgradeFailure": "Stay"}));
    upgrade(&rig, "v2", &[run_job(&job_of("migrate", "broken"), 0)]);
    for edit in 0..2 {
        rig.change("a", json!({"values": {"edit": edit}}));
    }
    rig.set_image("broken", PodState::Crashing);
    rig.stalled("a", "StepFailed");
    assert_eq!(rig.creations("migrate"), 1);

    // An edit after the failure is another try.
    rig.set_image("broken", PodState::Ready);
    rig.change("a", json!({"values": {"edit": 2}}));
    assert_eq!((rig.ready("a").version, rig.creations("migrate")), ("v2".into(), 2));
}

#[test]
fn adopt_does_not_let_a_step_replace_someone_elses_job() {
    let (rig, theirs) = (installed(), job("theirs"));
    rig.create(&theirs);
    rig.change("a", json!({"adopt": true}));
    upgrade(&rig, "v2", &[run_job(&theirs, 0)]);
    assert_mentions(&rig.stalled("a", "Conflict"), &["Job default/theirs", "delete it"]);

    // Nor one that appears after the check.
    rig.delete(&reference(&theirs));
    let late = job("late");
    upgrade(&rig, "v3", &[run_job(&job_of("first", "broken"), 0), run_job(&late, 0)]);
    rig.create(&late);
    rig.set_image("broken", PodState::Ready);
    rig.reports("a", &["Job default/late", "delete it"]);
    assert_eq!(rig.creations("late"), 0);
}
