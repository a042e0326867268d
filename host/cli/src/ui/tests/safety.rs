//! Untrusted text, secrets, and requests that are not the user's.

use super::*;

#[test]
fn text_from_a_cluster_or_a_link_stays_text_on_every_page() {
    let reason = format!("TimedOut: {MARKUP}");
    let unreachable = json!({"conditions": [condition("Reachable", "False", MARKUP, MARKUP)]});
    let store = store([
        set("dns", json!({}), status(&reason)),
        member("dns", "a", &reason),
        addon("alone", &reason),
        object(Kind::TargetCluster, "a", json!({}), unreachable),
        object(
            Kind::AddonPlugin,
            "p",
            json!({}),
            json!({"refused": [{"source": MARKUP, "message": MARKUP}]}),
        ),
    ]);
    let targets = ["/", "/sets/ns/dns", "/clusters", "/plugins", &format!("/?q={MARKUP}")];
    let revisions = vec![revision(1, "old", "hunter1"), revision(2, MARKUP, "hunter1")];
    let addon = addon_page(&format!("/addons/ns/a?from={MARKUP}"), MARKUP, Ok(revisions));
    for page in targets.map(|target| render(&store, target)).into_iter().chain([addon]) {
        assert!(page.contains("alert(1)") && !page.contains("<script>"), "{page}");
    }
}

#[test]
fn any_two_revisions_are_compared_and_no_secret_is_shown() {
    let revisions =
        || Ok((1..=3).map(|it| revision(it, &format!("note{it}"), &format!("hunter{it}"))).collect());
    let latest = addon_page("/addons/ns/a", "it printed hunter1-kept", revisions());
    assert_reads(
        &latest,
        &["Root cause TimedOut", "Pod ns/web is Degraded. it printed ***", "davit retry ns/a"],
    );
    assert_reads(&latest, &["- note: note2", "+ note: note3", "*** (after)"]);
    let chosen = addon_page("/addons/ns/a?from=3&to=1", "", revisions());
    assert_reads(&chosen, &["- note: note3", "+ note: note1"]);
    assert_reads(&addon_page("/addons/ns/a?from=9", "", revisions()), &["Revision 9 is not stored"]);
    let refused = addon_page("/addons/ns/a", "it printed hunter1-kept", Err(anyhow::anyhow!("forbidden")));
    assert_reads(
        &refused,
        &["The messages are left out", "Pod web ns Degraded", "cannot be shown: forbidden"],
    );
    for page in [latest, chosen, refused] {
        assert!(!page.contains("hunter") && !page.contains("aHVudGVy"), "{page}");
    }
}

#[test]
fn messages_are_left_out_if_a_revision_cannot_be_opened_or_is_gone() {
    let unreadable = Err(davit_api::Reason::RevisionUnreadable.because("it is damaged"));
    for (second, applied) in [(Some(unreadable), None), (None, Some(2))] {
        let stored = [Ok(revision(1, "", "hunter1"))].into_iter().chain(second).collect();
        let history =
            History::of(stored, &Revisions { applied, ..Revisions::default() }, &Location::parse("/"));
        let mut pod = node("Pod", "web", HealthStatus::Degraded);
        pod.verdict.message = "it printed hunter2-kept".into();
        let page = page_of(&store([]), &addon("a", ""), vec![pod], Ok(Arc::new(history)));
        assert_reads(&page, &["The messages are left out", "Pod web ns Degraded"]);
        assert!(!page.contains("hunter"), "{page}");
    }
}

#[test]
fn only_localhost_and_the_servers_own_addresses_are_its_host() {
    let is_own = |host, listen: &str| is_own_host(host, listen.parse().unwrap());
    for host in ["localhost", "LOCALHOST:9000", "127.0.0.1:8642", "[::1]:8642"] {
        assert!(is_own(host, "127.0.0.1"), "{host}");
    }
    for host in ["", "example.com", "localhost.example.com", "127.0.0.1.example.com:8642", "a@localhost"] {
        assert!(!is_own(host, "127.0.0.1") && !is_own(host, "0.0.0.0"), "{host}");
    }
    assert_eq!(
        ["127.0.0.1", "192.0.2.1", "0.0.0.0"].map(|it| is_own("192.0.2.1:80", it)),
        [false, true, true]
    );
}

#[test]
fn only_a_name_can_reach_the_api_server_from_a_path() {
    for path in ["/addons/ns/..", "/addons/ns/a%2Fb", "/addons/ns/a,b=c", "/sets/../a", "/addons/ns/a/b"] {
        assert_eq!(Location::parse(path).route, Route::Unknown, "{path}");
    }
}

#[test]
fn a_command_reaches_the_same_hub_and_quotes_what_a_shell_would_run() {
    let mut commands = Commands { connection: vec!["--context=a b".into()], ..Commands::default() };
    commands.settings.namespace = "ops".into();
    let first = |reason| {
        let row = AddonRow { plugin: "$(id)".into(), ..AddonRow::of(&addon("a", reason)) };
        commands.for_addon(&row).remove(0).command
    };
    assert_eq!(first("TimedOut: x"), "davit retry ns/a --host-namespace ops '--context=a b'");
    assert_eq!(first("PluginMissing: x"), "kubectl get addonplugins '--context=a b'");
    assert_eq!(first("Fetching: x"), "kubectl describe addonplugin '$(id)' '--context=a b'");
    assert_eq!(
        first("WindowClosed: x"),
        r#"kubectl annotate addon a -n ns --overwrite davit.dev/skip-window="$(date +%s)" '--context=a b'"#
    );
}
