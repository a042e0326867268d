//! What the pages say when there is nothing to show, no right to read it, or no answer.

use super::*;

#[test]
fn an_empty_hub_says_how_to_begin_but_not_before_it_has_answered() {
    assert_reads(&render(&Store::default(), "/"), &["Reading from the hub"]);
    let empty = store([]);
    assert_reads(&render(&empty, "/"), &["There are no Addons yet", "kubectl get addonplugins"]);
    assert_reads(&render(&empty, "/clusters"), &["There are no TargetClusters yet", "davit cluster add"]);
    assert_reads(&render(&empty, "/plugins"), &["There are no plugins yet"]);
    assert_reads(&render(&empty, "/sets/ns/a"), &["There is no AddonSet ns/a"]);
    assert_reads(&render_with(&empty, "/addons/ns/a", &Reads::Addon(Ok(None))), &["There is no Addon ns/a"]);
}

#[test]
fn what_may_not_be_read_is_neither_shown_nor_called_absent() {
    let mut store = store([addon("private", "")]);
    store.apply(Update::Failed(Kind::Addon, Failure::Forbidden("addons is forbidden".into())));
    let page = render(&store, "/");
    assert_reads(&page, &["You may not list Addons", "addons is forbidden", "davit ui -n NAMESPACE"]);
    assert!(!page.contains("private") && !page.contains("There are no"), "{page}");
}

#[test]
fn a_silent_hub_leaves_the_last_state_under_a_warning_until_a_list_has_ended() {
    let mut store = store([addon("old", "")]);
    assert!(!store.apply(Update::Probed(None)));
    assert!(store.apply(Update::Probed(Some("timed out".into()))));
    assert_reads(&render(&store, "/"), &["The hub does not answer", "timed out", "old ns Ready"]);

    store.apply(Update::Probed(None));
    store.apply(Update::Listed(Kind::Addon, addon("halfway", "")));
    store.apply(Update::Failed(Kind::Addon, Failure::NoAnswer("reset".into())));
    assert_reads(&render(&store, "/"), &["The hub does not answer", "reset", "old ns Ready"]);

    store.apply(Update::ListStarted(Kind::Addon));
    store.apply(Update::Listed(Kind::Addon, addon("new", "")));
    store.apply(Update::ListEnded(Kind::Addon));
    let page = render(&store, "/");
    assert!(page.contains("/addons/ns/new"), "{page}");
    for gone in ["The hub does not answer", "/addons/ns/old", "halfway"] {
        assert!(!page.contains(gone), "{gone}: {page}");
    }
}

#[test]
fn a_refused_cluster_or_plugin_comes_first_with_its_cause_and_a_command() {
    let reachable =
        |status, reason| json!({"conditions": [condition("Reachable", status, reason, "expired")]});
    let refused = json!({"refused": [{"source": "oci://example.com/z", "message": "it is not signed"}]});
    let store = store([
        object(
            Kind::TargetCluster,
            "a",
            json!({"values": {"token": "hunter2"}}),
            reachable("True", "Connected"),
        ),
        object(Kind::TargetCluster, "z", json!({}), reachable("False", "Unauthorized")),
        object(Kind::AddonPlugin, "a", json!({}), json!({})),
        object(Kind::AddonPlugin, "z", json!({}), refused),
    ]);
    let clusters = render(&store, "/clusters");
    assert_reads(
        &clusters,
        &["z ns Unreachable", "Unauthorized: expired", "davit cluster add z", "a ns Reachable"],
    );
    assert!(!clusters.contains("hunter2"));
    let phrases = ["z Refused", "it is not signed", "kubectl edit addonplugin z", "a Nothing loaded"];
    assert_reads(&render(&store, "/plugins"), &phrases);
}

#[test]
fn partial_rights_are_named_and_lead_to_no_false_claim() {
    let without = |kinds: &[Kind]| {
        let mut store = store([set("dns", json!({}), json!({"clusters": 1})), member("dns", "a", "")]);
        for kind in kinds {
            store.apply(Update::Failed(*kind, Failure::Forbidden("forbidden".into())));
        }
        store
    };
    assert_reads(&render(&without(&[Kind::Addon]), "/sets/ns/dns"), &["cannot be shown without the set"]);
    let fleet = render(&without(&[Kind::TargetCluster, Kind::WorkloadRollout]), "/");
    assert_reads(&fleet, &["You may not list TargetClusters, WorkloadRollouts", "Fleet"]);
    let page =
        page_without_history(&without(&[Kind::AddonSet]), &member("dns", "a", "TimedOut: x"), Vec::new());
    assert_reads(&page, &["kubectl edit addonset dns"]);
}
