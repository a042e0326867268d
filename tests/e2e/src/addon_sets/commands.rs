//! `davit diff`, `status` and `retry` on a set.

use super::*;
use crate::commands::davit;
use crate::support::objects::deployment;

#[tokio::test]
async fn diff_groups_the_clusters_status_shows_a_halted_rollout_and_retry_moves_it_on() -> Result<()> {
    let Fleet { rig, edges } = &Fleet::start().await?;
    let app = |note| set("app", scripted(values_with_note(note)));
    rig.hub.apply(&app("$(release)")).await?;
    rig.label("c", json!({"odd": "yes"})).await?;
    rig.set_ready("app", 3).await?;
    let plugins = format!("--plugins {}", rig.host.plugins().display());
    assert_mentions(&davit(rig, &format!("diff app {plugins}"), 0).await?, &["3 clusters would not change"]);

    // A label that was applied goes with the line in the file.
    let file = rig.hub.testbed().folder().join("changed");
    let mut cluster = rig.hub.get(&cluster_path("c")).await?;
    cluster["metadata"] = json!({"name": "c", "namespace": cluster["metadata"]["namespace"]});
    rig.hub.apply_as("git", &cluster.clone().with(json!({"metadata": {"labels": {"tier": "1"}}}))).await?;
    let narrowed =
        app("$(release)").with(json!({"spec": {"clusterSelector": {"matchLabels": {"tier": "1"}}}}));
    fs::write(&file, format!("{narrowed}\n---\n{cluster}"))?;
    let diff = davit(rig, &format!("diff -f {} {plugins}", file.display()), 1).await?;
    assert_mentions(&diff, &["3 clusters would leave the set"]);

    let audit = rig.hub.testbed().audit(rig.hub.testbed().admin());
    let refusing =
        json!({"clusterSelector": {"matchLabels": {"odd": "yes"}}, "values": {"refuseRender": "not here"}});
    fs::write(&file, app("for $(cluster)").with(json!({"spec": {"overrides": [refusing]}})).to_string())?;
    let diff = davit(rig, &format!("diff -f {} {plugins}", file.display()), 2).await?;
    assert_mentions(
        &diff,
        &["2 clusters would change: a, b", "+   note: for a", "1 cluster would fail: c", "not here"],
    );
    let file = file.with_extension("wasm");
    fs::write(&file, release("1.1.0")?)?;
    let next = davit(rig, &format!("diff --plugin {}", file.display()), 1).await?;
    assert_mentions(&next, &["3 clusters would change: a, b, c", r#"+   note: "1.1.0""#]);
    assert!(audit.writes()?.iter().all(|write| write.uri.contains("dryRun=All")));

    edges[1].testbed().break_image("app:2");
    let at_v2 = json!({"v2": {"objects": [deployment("app", "app:2")]}});
    rig.label("b", json!({"ring": "0"})).await?;
    let template = json!({"spec": {"version": "v2", "timeout": "5s", "values": at_v2}});
    rig.change_set("app", json!({"template": template, "rollout": {"orderBy": "ring"}})).await?;
    rig.set_reports("app", "ClustersFailed").await?;
    rig.rolled_back("app-b").await?;
    let set_stalled = r#"davit_addon_set_stalled{set_namespace="davit-system",set="app","#;
    fleet::exports(&rig.host, set_stalled, &[r#"reason="ClustersFailed"} 1"#]).await?;
    let set_halted = r#"davit_addon_set_halted{set_namespace="davit-system",set="app","#;
    fleet::exports(&rig.host, set_halted, &[r#"reason="ClustersFailed"} 1"#]).await?;
    let addon_stalled = r#"davit_addon_stalled{addon_namespace="davit-system","#;
    let on_b = r#"addon="app-b",cluster="b",set="app",plugin="scripted",reason="RolledBack"} 1"#;
    fleet::exports(&rig.host, addon_stalled, &[on_b]).await?;
    let (all, one) = (davit(rig, "status", 0).await?, davit(rig, "status addonset/app", 0).await?);
    println!("{diff}\n{all}\n{one}");
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_mentions(&words(&all), &["0/3, batch 1 of 3", "app a v1 Waiting b v1 Failed c v1 Waiting"]);
    assert_mentions(&words(&one), &["Waits for: ClustersFailed", "b v1 Failed RolledBack"]);
    assert_mentions(&davit(rig, "status app --check", 1).await?, &["not Ready: AddonSet davit-system/app"]);
    let listed = rig.hub.kubectl("get addonsets -n davit-system").await?;
    assert!(listed.trim_end().ends_with(" ClustersFailed"), "{listed}");
    let json: Value = serde_json::from_str(&davit(rig, "status app -o json", 0).await?)?;
    assert_eq!([&json["members"]["b"]["state"], &json["failedClusters"]], [&json!("Failed"), &json!(1)]);

    rig.change_set("app", json!({"template": {"spec": {"timeout": null}}})).await?;
    rig.set_reports("app", "ClustersFailed").await?;
    edges[1].testbed().fix_images();
    davit(rig, "retry app", 0).await?;
    rig.ready("app-b").await?;
    assert_eq!(rig.set_ready("app", 3).await?.version, "v2");
    davit(rig, "status app --check", 0).await?;
    fleet::exports(&rig.host, set_stalled, &[r#"reason="AsExpected"} 0"#]).await?;
    fleet::exports(&rig.host, set_halted, &[]).await?;
    fleet::exports(&rig.host, addon_stalled, &[]).await?;
    rig.remove_set("app").await?;
    fleet::exports(&rig.host, "davit_addon_", &[]).await
}
