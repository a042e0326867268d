//! Which cause a page shows, and which commands it offers for it.

use HealthStatus::{Degraded, Healthy, Progressing, Unknown};

use super::*;

const BAD_IMAGE: &str =
    "Deployment ns/web: 1 old pod remains: pod web-1: container main: ImagePullBackOff: no app:2";

fn commands_for(addon: &Object) -> Vec<String> {
    let commands = Commands { connection: vec!["--context=hub".into()], ..Commands::default() };
    commands.for_addon(&AddonRow::of(addon)).into_iter().map(|it| it.command).collect()
}

#[test]
fn a_rollback_is_offered_only_from_an_unhealthy_revision_of_an_addon_that_stays() {
    let mut addon = addon("a", "ApplyFailed: refused");
    addon.set(&["status", "revisions"], json!({"applied": 4, "healthy": 4}));
    assert_eq!(commands_for(&addon)[1], "kubectl edit addon a -n ns --context=hub");
    addon.set(&["status", "revisions"], json!({"applied": 5, "healthy": 4}));
    assert_eq!(commands_for(&addon)[1], "davit rollback ns/a 4 --context=hub");
    addon.set(&["metadata", "deletionTimestamp"], NOW);
    assert_eq!(commands_for(&addon), ["davit retry ns/a --context=hub"]);
}

#[test]
fn the_logs_of_a_failed_job_come_before_the_retry_that_replaces_it() {
    let phrases = [
        "kubectl logs job/backup -n db --context=hub",
        "davit retry ns/a --context=hub",
        "kubectl annotate addon a -n ns --overwrite davit.dev/skip-delete-hooks=true --context=hub",
    ];
    assert_eq!(commands_for(&addon("a", "HookFailed: the pre-delete hook Job db/backup failed: x")), phrases);
    let remote = member("dns", "b", "StepFailed: upgrade step 1: StepFailed: Job db/move failed: x");
    let logs = "kubectl logs job/move -n db --context=CONTEXT";
    assert_eq!(commands_for(&remote)[0], logs);
    let store = store([set("dns", json!({}), status("ClustersFailed: b")), remote]);
    assert_reads(&render(&store, "/sets/ns/dns"), &[logs, "davit retry addonset/ns/dns"]);
}

#[test]
fn only_an_unhealthy_object_that_the_reason_names_is_blamed() {
    let blamed = |reason: &str| {
        let children = vec![node("Pod", "foreign", Degraded), node("Pod", "web-1", Progressing)];
        let web = ObjectNode { children, ..node("Deployment", "web", Progressing) };
        let tree = vec![node("ServiceAccount", "web", Progressing), node("Secret", "key", Unknown), web];
        let page = page_without_history(&store([]), &addon("a", reason), tree);
        page.split_once("cause\"><b>").map(|(_, rest)| rest.split('<').next().unwrap().to_owned())
    };
    assert_eq!(blamed("HookFailed: the pre-install hook Job ns/web failed: x"), None);
    assert_eq!(blamed("TimedOut: Deployment ns/web-2: slow"), None);
    assert_eq!(blamed("TimedOut: Secret ns/key: x; Deployment ns/web: slow").unwrap(), "Deployment ns/web");
    assert_eq!(blamed(&format!("TimedOut: {BAD_IMAGE}")).unwrap(), "Pod ns/web-1");
}

#[test]
fn twenty_pods_of_an_object_are_shown_with_the_worst_first() {
    let pods = (0..25).map(|it| node("Pod", &format!("p{it}"), if it == 24 { Degraded } else { Healthy }));
    let tree = vec![ObjectNode { children: pods.collect(), ..node("DaemonSet", "web", Progressing) }];
    let page = page_without_history(&store([]), &addon("a", ""), tree);
    assert_reads(&page, &["DaemonSet web ns Progressing Pod p24", "Pod p18 ns Healthy and 5 more"]);
}

#[test]
fn a_set_that_rolled_itself_back_explains_its_failed_cell_and_advises_no_second_rollback() {
    let mut rolled_back =
        status(&format!("RolledBack: it failed on b (TimedOut: {BAD_IMAGE}); change the input"));
    rolled_back["failed"] = json!(["b"]);
    let store = store([set("dns", json!({}), rolled_back), member("dns", "b", "")]);
    let fleet = render(&store, "/");
    assert!(fleet.contains(r#"class="cell bad" href="/sets/ns/dns""#), "{fleet}");
    assert_reads(&fleet, &["ImagePullBackOff: no app:2 RolledBack: it failed on b Once"]);
    assert_reads(&render(&store, "/sets/ns/dns"), &["Why it was rolled back", "Or change the spec"]);
}

#[test]
fn a_faulty_pod_is_a_problem_before_the_timeout_and_a_slow_one_is_not() {
    let working = |cluster, message: &str| {
        let mut addon = member("dns", cluster, "");
        addon.set(&["status"], json!({"observedGeneration": 1, "reason": format!("Progressing: {message}")}));
        addon
    };
    let slow = working("a", "Deployment ns/web: slow: pod web-1: container main is running but not ready");
    let progressing = set("dns", json!({}), json!({"reason": "Progressing: batch 1"}));
    let store = store([progressing, slow, working("b", BAD_IMAGE)]);
    assert_reads(
        &render(&store, "/?problems=1"),
        &["1 blocked 1 in progress", "dns Stuck", "dns b Stuck This page"],
    );
    let phrases =
        ["What it waits for", "b : container main: ImagePullBackOff", "a : Progressing", "Follow it"];
    assert_reads(&render(&store, "/sets/ns/dns"), &phrases);
}

#[test]
fn a_halted_set_says_the_fault_of_its_cluster_first_and_once() {
    let reason = format!("TimedOut: {BAD_IMAGE}; change the spec");
    let halted = status(&format!("ClustersFailed: it failed on b ({reason}); fix the cause"));
    let store = store([set("dns", json!({}), halted), member("dns", "b", &reason)]);
    assert_reads(&render(&store, "/"), &["ImagePullBackOff: no app:2 ClustersFailed: it failed on b Once"]);
    let phrase = "it failed on b; fix the cause b : container main: ImagePullBackOff: no app:2 \
                  TimedOut: Deployment ns/web: 1 old pod remains Once";
    assert_reads(&render(&store, "/sets/ns/dns"), &[phrase]);
}

#[test]
fn a_progressing_set_shows_the_cause_of_its_blocked_cluster_and_a_stalled_set_is_counted() {
    let mut blocked = member("dns", "b", "");
    blocked.set(&["status"], json!({"observedGeneration": 1, "reason": "ApplyFailed: bad port"}));
    let progressing = set("dns", json!({}), json!({"reason": "Progressing: batch 1"}));
    let store = store([progressing, blocked, set("cni", json!({}), status("UnknownVersion: v9"))]);
    let phrases =
        ["1 set stalled 1 blocked", "dns Progressing", "b : ApplyFailed: bad port", "Clusters in ns"];
    assert_reads(&render(&store, "/"), &phrases);
}

#[test]
fn a_halted_upgrade_names_both_versions_and_links_to_the_change() {
    let mut halted = status("ClustersFailed: b");
    (halted["revision"], halted["completedRevision"]) = (json!("new"), json!("old"));
    let mut set = set("dns", json!({}), halted);
    set.set(&["spec", "template", "spec", "version"], "v2");
    let mut failed = member("dns", "b", "RolledBack: slow");
    failed.set(&["spec", "version"], "v2");
    failed.set(&["status", "revisions"], json!({"applied": 3, "healthy": 3, "failed": 2}));
    let store = store([set, failed]);
    let fleet = render(&store, "/");
    assert_reads(&fleet, &["p v1 → v2"]);
    assert!(fleet.contains(r#"title="v2 failed, and v1 runs. RolledBack: slow""#), "{fleet}");
    let page = render(&store, "/sets/ns/dns");
    assert_reads(&page, &["v1 → v2", "See what changed on b", "whose rollout completed is v1"]);
    assert!(page.contains(r#"href="/addons/ns/dns-b#history""#), "{page}");
}

#[test]
fn a_rolled_back_addon_shows_the_change_that_failed() {
    let mut revisions =
        [revision(1, "good", "hunter"), revision(2, "bad", "hunter"), revision(3, "good", "hunter")];
    revisions[1].healthy_before = Some(1);
    let named = Revisions { applied: Some(3), healthy: Some(3), failed: Some(2), ..Revisions::default() };
    let history = History::of(revisions.into_iter().map(Ok).collect(), &named, &Location::parse("/"));
    let mut addon = addon("a", "RolledBack: slow");
    addon.set(&["status", "revisions"], json!(named));
    let page = page_of(&store([]), &addon, vec![node("Pod", "web", Healthy)], Ok(Arc::new(history)));
    let phrases = [
        "Root cause",
        "See what the failed revision changed",
        "of the restored revision",
        "- note: good",
        "+ note: bad",
    ];
    assert_reads(&page, &phrases);
}

#[test]
fn a_rollback_by_hand_is_not_called_a_fault() {
    let addon = addon("a", "RolledBack: revision 2 was rolled back to revision 1: it was asked for");
    let page = page_without_history(&store([]), &addon, Vec::new());
    assert_reads(&page, &["Rolled back by hand", "Return to what the spec asks for davit retry ns/a"]);
    assert!(!page.contains("Root cause") && !page.contains("Once the cause"), "{page}");
}
