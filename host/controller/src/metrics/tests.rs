use std::collections::BTreeSet;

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
    metrics.observe_set(&mut guard, &resource("AddonSet", "dns", status("True", "False", "AsExpected")));
    let mut halted = status("False", "True", "ClustersFailed");
    for (field, count) in
        [("clusters", 14), ("updatedClusters", 5), ("readyClusters", 3), ("failedClusters", 2)]
    {
        halted[field] = json!(count);
    }
    halted["removal"] = json!({"passed": ["old"]});
    metrics.observe_set(&mut guard, &resource("AddonSet", "dns", halted));
    assert_eq!(
        series(&metrics, "davit_addon_"),
        [
            r#"davit_addon_set_ready{set_namespace="ops",set="dns",reason="ClustersFailed"} 0"#,
            r#"davit_addon_set_stalled{set_namespace="ops",set="dns",reason="ClustersFailed"} 1"#,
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
    metrics.observe_set(&mut set, &resource("AddonSet", "a", Value::Null));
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
