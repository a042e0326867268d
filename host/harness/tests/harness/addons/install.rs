//! Installs that fail, input that cannot be used, and what a plugin is told about its input.

use davit_engine::ports::Write;

use super::*;

#[test]
fn an_install_that_stays_unhealthy_fails_at_its_timeout_and_recovers_by_itself() {
    let rig = Rig::start();
    rig.set_image("app:1", PodState::Stuck);
    rig.apply("a", rendering(&[&deployment("workload", "app:1")]).with(json!({"timeout": "2m"})));
    rig.wait(119);
    assert_eq!(rig.status("a").phase, Some(Phase::Checking));
    rig.wait(1);
    assert_eq!(rig.reports("a", &["TimedOut", "workload"]).phase, Some(Phase::Failed));

    rig.set_image("app:1", PodState::Ready);
    assert_eq!(rig.ready("a").version, "v1");
}

#[test]
fn an_install_that_runs_out_of_retries_removes_what_it_created_and_can_be_tried_again() {
    let rig = Rig::start();
    let objects = [&config_map("settings"), &deployment("workload", "app:1")];
    rig.refuse(Some("Deployment"));
    rig.apply("a", rendering(&objects).with(json!({"retry": {"limit": 2, "backoff": "1s"}})));
    rig.wait(60);
    let status = rig.reports("a", &["ApplyFailed", "Deployment", "exceeded quota"]);
    assert_eq!((status.phase, status.retry_count), (Some(Phase::Failed), 2));
    assert!(rig.history("a").iter().any(|status| status.phase == Some(Phase::Reinitializing)));
    assert_eq!(rig.present(&objects), NOTHING);
    assert!(rig.has_event("Failed"));
    let changes = rig.take_changes();
    let count = |change: &str| changes.iter().filter(|it| *it == change).count();
    assert_eq!((count("create settings"), count("refused workload")), (1, 3), "{changes:?}");

    rig.refuse(None);
    rig.annotate("a", keys::RETRY, "1");
    assert_eq!(rig.ready("a").retry_count, 0);
}

#[test]
fn a_failed_adoption_removes_what_it_created_and_nothing_that_it_found() {
    let rig = Rig::start();
    let (found, added) = (deployment("workload", "app:1"), config_map("added"));
    rig.create(&found);
    let uid = rig.live(&found).uid().to_owned();
    rig.refuse(Some("PersistentVolumeClaim"));
    let refused = claim("refused").annotated(keys::WAVE, "1");
    rig.apply("a", trying_once(&[&found, &added, &refused]).with(json!({"adopt": true})));
    assert_eq!(rig.reports("a", &["ApplyFailed"]).phase, Some(Phase::Failed));
    assert_eq!((rig.creations("added"), rig.present(&[&found, &added])), (1, vec!["workload".into()]));
    rig.remove("a");
    assert_eq!(rig.live(&found).uid(), uid);
}

#[test]
fn bad_input_leaves_what_runs_running_and_repaired() {
    let rig = Rig::start();
    let workload = deployment("workload", "app:$(version)");
    rig.roll_out("a", &[&workload]);
    rig.take_changes();

    rig.change("a", json!({"version": "v9"}));
    rig.stalled("a", "UnknownVersion");
    let status = rig.status("a");
    assert_eq!((status.phase, status.version.as_str()), (Some(Phase::Running), "v1"));
    assert_eq!(rig.take_changes(), NOTHING);

    rig.delete(&reference(&workload));
    assert_eq!(rig.live(&workload).text(IMAGE), "app:v1");
}

#[test]
fn a_second_addon_for_the_same_objects_reports_the_conflict_and_harms_nothing() {
    let rig = Rig::start();
    let objects = [&config_map("settings"), &deployment("workload", "app:$(version)")];
    rig.roll_out("first", &objects);
    let before = objects.map(|object| rig.live(object));
    rig.take_changes();

    rig.apply("second", rendering(&objects).with(json!({"version": "v2"})));
    assert_mentions(&rig.stalled("second", "Conflict"), &["first"]);
    rig.change("second", json!({"adopt": true}));
    assert_mentions(&rig.stalled("second", "Conflict"), &["first"]);
    rig.remove("second");

    assert_eq!(rig.take_changes(), NOTHING);
    assert_eq!(objects.map(|object| rig.live(object)), before);
    rig.ready("first");
}

#[test]
fn a_foreign_object_is_left_alone_unless_the_addon_adopts_it() {
    let rig = Rig::start();
    let (settings, added) = (config_map("settings"), config_map("added"));
    rig.create(&settings);
    let theirs = rig.live(&settings);

    rig.apply("a", rendering(&[&settings, &added]));
    assert_mentions(&rig.stalled("a", "Conflict"), &["ConfigMap default/settings", "adopt"]);
    rig.remove("a");
    assert_eq!(rig.take_changes(), NOTHING);

    rig.apply("a", rendering(&[&settings, &added]).with(json!({"adopt": true})));
    rig.ready("a");
    let adopted = rig.live(&settings);
    assert_eq!(adopted.uid(), theirs.uid());
    assert_eq!(adopted.annotation(keys::OWNER), Some("davit/davit-system/a"));
}

#[test]
fn an_adopter_goes_on_when_the_owning_addon_is_deleted_and_leaves_its_marks() {
    let rig = Rig::start();
    let settings = config_map("settings");
    rig.roll_out("owner", &[&settings]);
    rig.change("owner", json!({"managementState": "Unmanaged"}));
    rig.apply("adopter", rendering(&[&settings]).with(json!({"adopt": true})));
    rig.stalled("adopter", "Conflict");

    let before = rig.live(&settings);
    rig.remove("owner");
    rig.ready("adopter");
    assert_eq!(rig.live(&settings).uid(), before.uid());
}

#[test]
fn a_host_killed_before_its_first_status_still_runs_a_job_that_would_delete_itself() {
    let rig = Rig::start();
    let setup = job("setup").with(json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    rig.refuse(Some("Job"));
    rig.apply("a", rendering(&[&config_map("settings"), &setup]));
    rig.reports("a", &["exceeded quota"]);

    // Without a status, a host would take the absent Job for one that has already run and been deleted.
    let writes = rig.world.writes();
    let first_status = writes.iter().position(|write| matches!(write, Write::Status { .. })).unwrap();
    assert!(first_status < writes.iter().position(|write| write.target().name == "settings").unwrap());
    rig.refuse(None);
    rig.restart();
    rig.wait(60);
    rig.ready("a");
    assert_eq!(rig.take_changes(), ["create settings", "refused setup", "create setup"]);
}

#[test]
fn an_unknown_version_writes_nothing_until_it_is_fixed() {
    let rig = Rig::start();
    rig.apply("a", rendering(&[&config_map("settings")]).with(json!({"version": "v9"})));
    assert_mentions(&rig.stalled("a", "UnknownVersion"), &["v9", "v1, v2, v3"]);
    assert_eq!(rig.status("a").phase, Some(Phase::Pending));
    assert_eq!(rig.take_changes(), NOTHING);
    assert_eq!(rig.revisions(), 0);

    rig.change("a", json!({"version": "v2"}));
    assert_eq!(rig.ready("a").version, "v2");
}

#[test]
fn a_plugin_is_told_that_the_spec_changed_for_new_values_or_a_new_version_and_for_nothing_else() {
    let (rig, app) = (Rig::start(), config_map_with("app", "$(draw)"));
    let draw = || rig.live(&app).text("/data/key").to_owned();
    rig.roll_out("a", &[&app, &config_map_with("other", "$(release)")]);
    rig.change("a", json!({"values": {"level": "debug"}}));
    assert_eq!(draw(), "2");
    rig.assert_stays_at_rest();

    rig.load("1.1.0");
    rig.change("a", json!({"timeout": "9m"}));
    assert_eq!((rig.ready("a").revisions.applied, draw().as_str()), (Some(3), "2"));
    rig.change("a", json!({"version": "v2"}));
    assert_eq!(draw(), "4");
    rig.annotate("a", keys::ROLLBACK, "3");
    assert_eq!(draw(), "2");
}

#[test]
fn a_misspelt_annotation_is_reported_once_and_until_it_is_corrected() {
    let rig = Rig::start();
    let warning =
        |status: davit_api::AddonStatus| status.condition("AnnotationIgnored").map(|it| it.message.clone());
    let message =
        warning(rig.roll_out("a", &[&config_map("c").annotated("davit.dev/prun", "false")])).unwrap();
    assert_mentions(&message, &["ConfigMap default/c", "did you mean `davit.dev/prune`?"]);
    assert_eq!(rig.event("UnknownAnnotation"), Some(message));
    rig.assert_stays_at_rest();

    assert_eq!(warning(rig.roll_out("a", &[&config_map("c")])), None);
    rig.annotate("a", "davit.dev/hodl", "true");
    assert_mentions(&warning(rig.ready("a")).unwrap(), &["Addon davit-system/a", "`davit.dev/hold`"]);
}
