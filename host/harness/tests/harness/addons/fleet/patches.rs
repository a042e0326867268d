//! Patches and image rules in a set's template and overrides.

use super::*;

fn noting(note: &str) -> Value {
    json!([{"target": {"kind": "ConfigMap"}, "patch": format!("data: {{key: {note}}}")}])
}

fn for_eu(fields: Value) -> Value {
    json!({"overrides": [fields.with(json!({"clusterSelector": {"matchLabels": {"region": "eu"}}}))]})
}

/// The clusters `b` and `c` are in the region `eu`.
fn installed() -> (Fleet, Value) {
    let (fleet, web) = (Fleet::start(), deployment("web", "web:1"));
    ["b", "c"].iter().for_each(|name| fleet.label(name, json!({"region": "eu"})));
    let rules = json!({"patches": noting("all"), "imageRegistries": [{"from": "docker.io/library", "to": "all.example"}]});
    fleet.create_set(json!({"template": {"spec": rendering(&[&config_map("app"), &web]).with(rules)}}));
    fleet.ready(3);
    (fleet, web)
}

#[test]
fn an_overrides_rules_follow_the_templates_and_pass_the_gates() {
    let (fleet, web) = installed();
    fleet.change(json!({"rollout": {"soak": "1h"}}));
    fleet.change(for_eu(json!({
        "patches": noting("eu"),
        "images": [{"name": "web", "newTag": "2"}],
        "imageRegistries": [{"from": "docker.io/library", "to": "eu.example"}],
    })));
    fleet.reports("Soaking");
    assert_eq!(fleet.notes(), ["all", "eu", "all"]);
    fleet.rig.wait(3 * 3600);
    fleet.ready(3);
    assert_eq!(fleet.notes(), ["all", "eu", "eu"]);
    assert_eq!(fleet.texts(&web, IMAGE), ["all.example/web:1", "eu.example/web:2", "eu.example/web:2"]);
}

#[test]
fn a_patch_that_matches_nothing_halts_at_the_first_cluster_and_is_rolled_back() {
    let (fleet, _) = installed();
    let patches = json!([{"target": {"kind": "Missing"}, "patch": "{}"}]);
    fleet.change(json!({"template": {"spec": {"patches": patches}}}));
    let halted = fleet.reports("ClustersFailed");
    assert_eq!((halted.updated_clusters, halted.failed_clusters), (1, 1));
    assert_mentions(&halted.reason, &["spec.patches[0]"]);
    fleet.change(json!({"rollout": {"onFailure": "Rollback"}}));
    assert_eq!(fleet.reports("RolledBack").ready_clusters, 3);
    assert_eq!(fleet.notes(), ["all"; 3]);
}

#[test]
fn a_malformed_patch_reaches_no_cluster() {
    let (fleet, _) = installed();
    fleet.change(for_eu(json!({"patches": [{"target": {}, "patch": "text"}]})));
    assert_mentions(&fleet.reports("InvalidSpec").reason, &["spec.overrides[0].patches[0]"]);
    NAMES.iter().for_each(|name| drop(fleet.rig.ready(&format!("app-{name}"))));
}

#[test]
fn a_cluster_that_joins_is_not_installed_without_the_mirror_that_its_override_names() {
    let (fleet, web) = (Fleet::new(), deployment("web", "web:1"));
    (0..2).for_each(|index| fleet.register(index));
    fleet.create_set(
        json!({"template": {"spec": rendering(&[&web])}, "overrides": [{"clusterSelector": {}}]}),
    );
    let everywhere =
        json!({"clusterSelector": {}, "imageRegistries": [{"from": "docker.io", "to": "m.example"}]});
    fleet.ready(2);
    fleet.change(json!({"rollout": {"paused": true}, "overrides": [everywhere]}));
    fleet.register(2);
    assert_ne!(fleet.texts(&web, IMAGE)[2], "web:1");
    fleet.change(json!({"rollout": null}));
    assert_eq!(fleet.texts(&web, IMAGE), ["m.example/library/web:1"; 3]);
}
