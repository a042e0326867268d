use std::collections::BTreeSet;

use davit_api::Reason;
use davit_catalog::Observer;
use serde_json::{Value, json};

use super::*;

const RULES: &str = include_str!("../../../deploy/alerts/rules.yaml");
const RULE_TESTS: &str = include_str!("../../../deploy/alerts/tests.yaml");
const DASHBOARD: &str = include_str!("../../../deploy/dashboards/davit.json");
const MANUAL: &str = include_str!("../../../../docs/monitoring.md");

/// A resource at generation 2.
fn resource(kind: &str, name: &str, status: Value) -> Object {
    let metadata =
        json!({"name": name, "namespace": "ops", "generation": 2, "labels": {"davit.dev/set": "dns"}});
    let spec = json!({"plugin": "coredns", "clusterName": "edge"});
    json!({"apiVersion": davit_api::API_VERSION, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
        .try_into()
        .unwrap()
}

fn status(ready: &str, stalled: &str, reason: &str) -> Value {
    let conditions = json!([
        {"type": "Ready", "status": ready, "reason": reason},
        {"type": "Stalled", "status": stalled, "reason": reason},
    ]);
    json!({"observedGeneration": 2, "conditions": conditions})
}

fn series(metrics: &Metrics, prefix: &str) -> Vec<String> {
    metrics.encode().lines().filter(|line| line.starts_with(prefix)).map(Into::into).collect()
}

#[test]
fn an_addons_series_follows_its_reason_and_goes_with_its_guard() {
    let (metrics, mut guard) = (Metrics::default(), None);
    let labels = r#"addon_namespace="ops",addon="dns-edge",cluster="edge",set="dns",plugin="coredns""#;
    let line =
        |metric, reason, value| format!(r#"davit_addon_{metric}{{{labels},reason="{reason}"}} {value}"#);
    let mut outdated = status("True", "False", "AsExpected");
    outdated["observedGeneration"] = json!(1);
    for (status, expected) in [
        (Value::Null, vec![line("ready", "Progressing", 0)]),
        (status("True", "False", "AsExpected"), vec![line("ready", "AsExpected", 1)]),
        (outdated, vec![line("ready", "Progressing", 0)]),
        (
            status("False", "True", "TimedOut"),
            vec![line("ready", "TimedOut", 0), line("stalled", "TimedOut", 1)],
        ),
        (status("Unknown", "False", "ClusterUnreachable"), vec![line("ready", "ClusterUnreachable", 0)]),
        (status("False", "False", "any text at all"), vec![line("ready", "Unknown", 0)]),
    ] {
        metrics.observe_addon(&mut guard, &resource("Addon", "dns-edge", status));
        assert_eq!(series(&metrics, "davit_addon_"), expected);
    }
    drop(guard);
    assert_eq!(series(&metrics, "davit_addon_"), [""; 0]);
}

#[test]
fn a_guard_removes_only_its_own_series() {
    let (metrics, mut guards) = (Metrics::default(), [None, None, None]);
    let addon = |name| resource("Addon", name, Value::Null);
    metrics.observe_addon(&mut guards[0], &addon("a"));
    metrics.observe_addon(&mut guards[1], &addon("b"));
    guards[0] = None;
    metrics.observe_addon(&mut guards[2], &addon("c\"\n"));
    let left = series(&metrics, "davit_addon_");
    assert!(left.len() == 2 && left[0].contains(r#"addon="b""#), "{left:?}");
    assert!(left[1].contains(r#"addon="c\"\n""#), "{left:?}");
}

#[test]
fn a_halted_set_shows_its_reason_and_how_far_it_came() {
    let (metrics, mut guard) = (Metrics::default(), None);
    metrics.observe_set(
        &mut guard,
        &resource("AddonSet", "dns", status("True", "False", "AsExpected")),
        None,
    );
    let mut halted = status("False", "True", "ClustersFailed");
    for (field, count) in
        [("clusters", 14), ("updatedClusters", 5), ("readyClusters", 3), ("failedClusters", 2)]
    {
        halted[field] = json!(count);
    }
    halted["removal"] = json!({"passed": ["old"]});
    metrics.observe_set(&mut guard, &resource("AddonSet", "dns", halted), None);
    assert_eq!(
        series(&metrics, "davit_addon_"),
        [
            r#"davit_addon_set_ready{set_namespace="ops",set="dns",reason="ClustersFailed"} 0"#,
            r#"davit_addon_set_stalled{set_namespace="ops",set="dns",reason="ClustersFailed"} 1"#,
            r#"davit_addon_set_halted{set_namespace="ops",set="dns",reason="ClustersFailed"} 1"#,
            r#"davit_addon_set_progress_total{set_namespace="ops",set="dns"} 0"#,
            r#"davit_addon_set_clusters{set_namespace="ops",set="dns",state="matching"} 14"#,
            r#"davit_addon_set_clusters{set_namespace="ops",set="dns",state="updated"} 5"#,
            r#"davit_addon_set_clusters{set_namespace="ops",set="dns",state="ready"} 3"#,
            r#"davit_addon_set_clusters{set_namespace="ops",set="dns",state="failed"} 2"#,
            r#"davit_addon_set_clusters{set_namespace="ops",set="dns",state="uninstalled"} 1"#,
        ]
    );
    drop(guard);
    assert_eq!(series(&metrics, "davit_addon_"), [""; 0]);
}

fn activity(halt: Option<Reason>, intended_wait: Option<Reason>) -> SetActivity {
    let mut activity = SetActivity::default();
    (activity.halt, activity.intended_wait) = (halt, intended_wait);
    activity
}

#[test]
fn halted_follows_what_has_stopped_and_stalled_follows_the_condition() {
    let (metrics, mut guard) = (Metrics::default(), None);
    let planned = |halt| Some(activity(halt, None));
    for (stalled, reason, activity, halted) in [
        ("False", "ClustersLost", planned(Some(Reason::ClustersLost)), Some("ClustersLost")),
        ("False", "ClustersLost", None, Some("ClustersLost")),
        ("False", "Paused", planned(Some(Reason::ClustersFailed)), Some("ClustersFailed")),
        ("True", "ClustersFailed", planned(Some(Reason::ClustersFailed)), Some("ClustersFailed")),
        ("True", "ClustersFailed", planned(None), None),
        ("True", "ClustersFailed", None, None),
        ("True", "InvalidSpec", planned(None), Some("InvalidSpec")),
    ] {
        let set = resource("AddonSet", "dns", status("False", stalled, reason));
        metrics.observe_set(&mut guard, &set, activity.as_ref());
        let line = |metric: &str, reason: &str, value: bool| {
            format!(
                r#"davit_addon_set_{metric}{{set_namespace="ops",set="dns",reason="{reason}"}} {}"#,
                u8::from(value)
            )
        };
        let expected = Vec::from_iter(halted.map(|reason| line("halted", reason, true)));
        assert_eq!(series(&metrics, "davit_addon_set_halted"), expected, "{reason} {activity:?}");
        assert_eq!(series(&metrics, "davit_addon_set_stalled"), [line("stalled", reason, stalled == "True")]);
    }
}

#[test]
fn a_leader_that_is_cut_off_reports_only_on_itself() {
    let (metrics, mut addon, mut set) = (Metrics::default(), None, None);
    metrics.observe_addon(&mut addon, &resource("Addon", "a", Value::Null));
    metrics.observe_set(&mut set, &resource("AddonSet", "a", Value::Null), None);
    metrics.cluster_probed("ops", "edge", Some(1));
    let _counted = (metrics.leading(), metrics.addon_in(Phase::Running));
    assert_eq!(series(&metrics, "davit_leader"), ["davit_leader 1"]);
    let page = metrics.encode_cut_off();
    let left: Vec<_> = page.lines().filter(|line| line.starts_with("davit_") || *line == "# EOF").collect();
    assert_eq!(left, ["davit_watches 0", "davit_drift_repairs_total 0", "davit_leader 0", "# EOF"]);
}

/// Every `davit_*` name in the text, paired with `""` and with each label in the braces that follow it.
fn names_and_labels(text: &str) -> BTreeSet<(String, String)> {
    let word = |text: &str| -> String {
        text.chars().take_while(|it| it.is_ascii_lowercase() || *it == '_').collect()
    };
    let mut found = BTreeSet::new();
    for (start, _) in text.match_indices("davit_") {
        let name = word(&text[start..]);
        let braces = text[start + name.len()..].strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let labels = braces.into_iter().flat_map(|(inside, _)| inside.split(','));
        found.extend(labels.chain([""]).map(|label| (name.clone(), word(label.trim()))));
    }
    found
}

/// The names and labels of a host that has recorded one of everything.
fn exported() -> BTreeSet<(String, String)> {
    let (metrics, mut addon, mut set) = (Metrics::default(), None, None);
    metrics.observe_addon(&mut addon, &resource("Addon", "a", status("False", "True", "TimedOut")));
    let activity = activity(Some(Reason::ClustersLost), Some(Reason::Soaking));
    metrics.observe_set(&mut set, &resource("AddonSet", "a", Value::Null), Some(&activity));
    metrics.reconciled("Addon", "ok", Duration::ZERO);
    metrics.requested(&http::Method::GET, None);
    metrics.cluster_probed("ops", "edge", None);
    metrics.called("coredns", "render", "ok", Duration::ZERO);
    metrics.loaded("ok");
    let _counted = (metrics.queued("Addon"), metrics.addon_in(Phase::Running));
    names_and_labels(&series(&metrics, "davit_").join("\n"))
}

#[test]
fn the_alerts_and_the_dashboard_name_only_metrics_and_labels_that_exist() {
    let exported = exported();
    for text in [RULES, RULE_TESTS, DASHBOARD] {
        let named = names_and_labels(text);
        // Prometheus adds the label `pod`.
        let unknown: Vec<_> = named.difference(&exported).filter(|(_, label)| label != "pod").collect();
        assert!(!named.is_empty() && unknown.is_empty(), "{unknown:?}");
    }
}

#[test]
fn the_manual_lists_every_metric_and_alert() {
    let exported = exported();
    let metrics = exported.iter().map(|(name, _)| {
        ["_bucket", "_sum", "_count"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
    });
    let alerts = RULES.lines().filter_map(|line| line.trim().strip_prefix("- alert: "));
    let missing: Vec<_> =
        metrics.chain(alerts).filter(|name| !MANUAL.contains(&format!("| `{name}` |"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
