//! The steps that a plugin puts around an upgrade.

use crate::commands::davit;
use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

#[tokio::test]
async fn every_kind_of_step_runs_once_in_order_and_the_render_has_the_last_word() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let workload = deployment("workload", "").with_container(json!({"env": [{"name": "A", "value": "1"}]}));
    let (settings, legacy, front) = (config_map("settings"), config_map("legacy"), service("front"));
    rig.roll_out("a", &[&workload, &settings, &legacy, &front]).await?;

    let env = "/spec/template/spec/containers/0/env";
    let append =
        json!([{"op": "add", "path": format!("{env}/-"), "value": {"name": "MIGRATING", "value": "yes"}}]);
    let migration = job("migration", "slow:1");
    let steps = json!([
        {"jsonPatch": {"target": reference(&workload), "patch": append}},
        {"apply": migration},
        {"waitUntilHealthy": reference(&migration)},
        {"delete": reference(&legacy)},
        {"recreate": reference(&front)},
        {"mergePatch": {"target": reference(&settings), "patch": {"data": {"key": "patched", "extra": "too"}}}, "after": true},
    ]);
    rig.hub.testbed().break_image("slow:1");
    let audit = rig.hub.audit();
    let upgrade = rendering(&[&workload, &settings, &front]).with(json!({"values": {"steps": steps}}));
    rig.create("a", upgrade).await?;
    rig.reports("a", &["waiting for Job default/migration"]).await?;
    rig.assert_stays_at_rest().await?;
    assert_eq!(rig.hub.live(&workload).await?.pointer(env).unwrap().as_array().unwrap().len(), 2);

    rig.hub.testbed().fix_images();
    rig.ready("a").await?;
    let mut changes = changes(&audit)?;
    changes.retain(|change| !change.starts_with("refused"));
    changes.dedup();
    let before = ["update workload", "create migration", "delete legacy", "delete front", "create front"];
    let applied = ["update settings", "update front", "update workload"];
    assert_eq!(changes, [&before[..], &applied, &["update settings", "delete migration"]].concat());
    assert_eq!(rig.hub.live(&workload).await?.pointer(env), workload.pointer(env));
    assert_eq!(rig.hub.live(&settings).await?["data"], settings["data"]);
    Ok(())
}

#[tokio::test]
async fn the_command_rolls_back_across_an_irreversible_step_only_by_force() -> Result<()> {
    let rig = Rig::scripted().await?;
    let settings = config_map("settings");
    rig.roll_out("a", &[&settings]).await?;
    let patch = json!({"target": reference(&settings), "patch": {"data": {"schema": "2"}}});
    let steps = json!([{"mergePatch": patch, "irreversible": true}]);
    rig.install("a", rendering(&[&settings]).with(json!({"version": "v2", "values": {"steps": steps}})))
        .await?;

    assert_mentions(&davit(&rig, "rollback a 1", 2).await?, &["irreversible", "--force"]);
    davit(&rig, "rollback a 1 --force", 0).await?;
    assert_eq!(rig.rolled_back("a").await?.version, "v1");
    Ok(())
}
