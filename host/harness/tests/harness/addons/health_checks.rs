//! `spec.healthChecks` in an Addon's life, and objects that never become healthy by the built-in rules.

use davit_harness::ClusterOptions;

use super::*;

/// The in-memory cluster has no operator, so this gets no status unless a test writes one.
fn certificate() -> Value {
    custom("Certificate", "tls").with(json!({"apiVersion": "cert-manager.io/v1"}))
}

fn start() -> Rig {
    let rig = Rig::start();
    rig.create(&definition("cert-manager.io/v1", "Certificate"));
    rig
}

fn checks(current: &str) -> Value {
    json!({"healthChecks": [{"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "current": current}]})
}

/// The spec fields that the timeout's message says to add.
#[track_caller]
fn remedy(message: &str) -> Value {
    let (_, rest) = message.split_once("add to spec.healthChecks: ").unwrap();
    json!({"healthChecks": [davit_yaml::value(&rest.as_bytes()[..=rest.find('}').unwrap()]).unwrap()]})
}

/// Installs `a`, and begins an upgrade that waits for a Certificate.
fn upgrading() -> Rig {
    let rig = start();
    rig.roll_out("a", &[&config_map("first")]);
    rig.apply("a", rendering(&[&config_map("first"), &certificate()]));
    rig.reports("a", &["Certificate", "no Ready condition"]);
    rig
}

#[test]
fn the_remedy_that_a_timeout_names_finishes_an_install_from_any_wave() {
    for later_wave in ["0", "1"] {
        let rig = start();
        rig.apply("a", rendering(&[&certificate(), &config_map("later").annotated(keys::WAVE, later_wave)]));
        rig.wait(300);
        rig.change("a", remedy(&rig.stalled("a", "TimedOut")));
        assert_eq!(rig.ready("a").revisions.applied, Some(1));
        rig.assert_stays_at_rest();
    }
}

#[test]
fn no_check_is_advised_for_a_workload_whose_image_cannot_be_pulled() {
    let rig = Rig::start();
    rig.apply("a", rendering(&[&deployment("web", "broken")]));
    rig.wait(300);
    let message = rig.stalled("a", "TimedOut");
    assert!(message.contains("ImagePullBackOff") && !message.contains("healthChecks"), "{message}");
}

#[test]
fn a_long_cause_does_not_push_the_remedy_out_of_the_message() {
    let rig = upgrading();
    let ready = json!({"type": "Ready", "status": "False", "message": "no issuer ".repeat(500)});
    rig.hub().set_status(&reference(&certificate()), json!({"conditions": [ready]})).unwrap();
    rig.wait(300);
    let status = rig.rolled_back("a");
    assert_eq!(
        remedy(&status.condition(Condition::STALLED).unwrap().message)["healthChecks"][0]["name"],
        "tls"
    );
}

#[test]
fn an_edit_during_a_wait_takes_effect_with_no_new_revision() {
    let rig = upgrading();
    rig.change("a", checks("true"));
    assert_eq!(rig.ready("a").revisions.applied, Some(2));

    rig.change("a", json!({"healthChecks": null}));
    rig.wait(600);
    rig.stalled("a", "Unhealthy");
    assert_eq!(rig.revisions(), 2);
}

#[test]
fn an_upgrade_that_timed_out_and_was_rolled_back_is_tried_once_for_each_edit_of_the_checks() {
    let rig = upgrading();
    rig.wait(300);
    let remedy = remedy(&rig.stalled("a", "RolledBack"));

    rig.change("a", checks("false"));
    rig.reports("a", &["healthChecks[0].current is false"]);
    rig.wait(300);
    assert_eq!(rig.rolled_back("a").revisions.applied, Some(5));
    rig.assert_stays_at_rest();

    rig.world.stop_host();
    rig.change("a", remedy);
    rig.restart();
    assert_eq!(rig.ready("a").revisions.applied, Some(6));
    assert_eq!(rig.present(&[&certificate()]), ["tls"]);
}

#[test]
fn an_edit_of_the_checks_does_not_undo_a_rollback_that_was_asked_for() {
    let rig = upgrading();
    rig.annotate("a", keys::ROLLBACK, "1");
    rig.change("a", checks("true"));
    assert_eq!(rig.rolled_back("a").revisions.applied, Some(3));
}

#[test]
fn a_check_that_does_not_compile_stalls_without_failing_the_upgrade_or_blocking_repair_and_removal() {
    let rig = upgrading();
    rig.change("a", checks("status.ready =="));
    rig.delete(&reference(&config_map("first")));
    rig.assert_stays_at_rest();
    assert_mentions(&rig.stalled("a", "InvalidSpec"), &["spec.healthChecks[0].current does not compile"]);
    assert_eq!((rig.present(&[&config_map("first")]).len(), rig.revisions()), (1, 2));

    rig.change("a", checks("true"));
    assert_eq!(rig.ready("a").revisions.applied, Some(2));
    rig.apply("a", rendering(&[&config_map("second")]).with(checks("(")));
    assert_eq!(rig.present(&[&config_map("first"), &config_map("second")]), ["first"]);
    rig.remove("a");
}

#[test]
fn a_check_that_selects_nothing_is_reported_and_fails_nothing() {
    let rig = start();
    rig.apply("a", rendering(&[&config_map("only")]).with(checks("true")));
    let status = rig.ready("a");
    assert_mentions(
        &status.condition(Condition::HEALTH_CHECK_UNUSED).unwrap().message,
        &["healthChecks[0]", "Certificate"],
    );
    rig.apply("a", rendering(&[&certificate()]).with(checks("true")));
    assert_eq!(rig.ready("a").condition(Condition::HEALTH_CHECK_UNUSED), None);
}

#[test]
fn an_autoscaler_without_metrics_fails_no_install_unless_a_check_says_so() {
    let rig = Rig::with_options(ClusterOptions { simulates_pods: false, ..ClusterOptions::default() });
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = custom("HorizontalPodAutoscaler", "web")
        .with(json!({"apiVersion": "autoscaling/v2", "spec": {"size": null, "scaleTargetRef": target, "maxReplicas": 3}}));
    rig.apply("a", rendering(&[&autoscaler, &config_map("later").annotated(keys::WAVE, "1")]));
    let conditions = json!([
        {"type": "AbleToScale", "status": "True", "reason": "SucceededGetScale"},
        {"type": "ScalingActive", "status": "False", "reason": "FailedGetResourceMetric"},
    ]);
    rig.hub()
        .set_status(&reference(&autoscaler), json!({"desiredReplicas": 1, "conditions": conditions}))
        .unwrap();
    rig.wait(3600);
    rig.ready("a");

    let current = "status.conditions.all(c, c.status == 'True')";
    let check =
        json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "current": current});
    rig.change("a", json!({"healthChecks": [check]}));
    rig.reports("a", &["Unhealthy", "healthChecks[0].current is false"]);
}

#[test]
fn a_set_that_halted_on_a_timeout_goes_on_once_its_template_has_the_remedy() {
    let rig = Rig::start();
    let set = davit_engine::k8s::ObjectRef::new(davit_api::API_VERSION, "AddonSet", NAMESPACE, "app");
    let edges = ["a", "b"].map(|name| {
        let edge = rig.world.add_cluster();
        edge.create(definition("cert-manager.io/v1", "Certificate")).unwrap();
        rig.world.point(NAMESPACE, name, &edge).unwrap();
        edge
    });
    let template = |spec: Value| json!({"spec": {"template": {"spec": spec}}});
    let rest = json!({"spec": {"clusterSelector": {}, "rollout": {"batches": [{"clusters": 1}]}}});
    rig.create(&object(&set, template(rendering(&[&config_map("first")])).with(rest)));
    rig.merge(&set, template(rendering(&[&certificate()])));
    rig.wait(600);
    let has_certificate = || edges.each_ref().map(|edge| edge.get(&reference(&certificate())).is_some());
    let status = || rig.hub().get(&set).unwrap().status::<davit_api::AddonSetStatus>();
    assert!(is_true(&status().conditions, Condition::STALLED) && has_certificate() == [false; 2]);

    rig.merge(&set, template(checks("true")));
    assert!(is_true(&status().conditions, Condition::READY) && has_certificate() == [true; 2]);
}
