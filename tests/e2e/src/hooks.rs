//! Hooks and Jobs run when they should, and no more often.

use davit_api::keys;

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

#[tokio::test]
async fn each_hook_runs_once_at_its_moment_and_is_never_repaired() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let moments =
        ["install", "upgrade", "rollback", "delete"].map(|it| [format!("pre-{it}"), format!("post-{it}")]);
    let hooks: Vec<_> = moments.iter().flatten().map(|moment| hook(moment, moment)).collect();
    let always = hook("tidy", "post-install,post-upgrade").annotated(keys::HOOK_CLEANUP, "true");
    let settings = config_map_with("settings", json!({"version": "$(version)"}));
    let objects: Vec<_> = hooks.iter().chain([&always, &settings]).collect();

    let audit = rig.hub.audit();
    rig.roll_out("a", &objects).await?;
    let expected =
        ["create pre-install", "create settings", "create post-install", "create tidy", "delete tidy"];
    assert_eq!(changes(&audit)?, expected);

    let audit = rig.hub.audit();
    rig.hub.delete(&path_of(&hooks[0])).await?;
    rig.assert_stays_at_rest().await?;
    rig.change("a", json!({"version": "v2"})).await?;
    rig.ready("a").await?;
    let expected =
        ["create pre-upgrade", "update settings", "create post-upgrade", "create tidy", "delete tidy"];
    assert_eq!(changes(&audit)?, expected);

    let audit = rig.hub.audit();
    rig.annotate("a", keys::ROLLBACK, "1").await?;
    rig.rolled_back("a").await?;
    assert_eq!(changes(&audit)?, ["create pre-rollback", "update settings", "create post-rollback"]);

    let audit = rig.hub.audit();
    rig.remove("a").await?;
    let mut removal = changes(&audit)?;
    removal.retain(|change| change.starts_with("create") || change.ends_with("settings"));
    assert_eq!(removal, ["create pre-delete", "delete settings", "create post-delete"]);
    assert_eq!(rig.hub.present(&objects).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_failing_hook_runs_once_per_attempt_and_keeps_the_upgrade_out() -> Result<()> {
    let rig = Rig::scripted().await?;
    let settings = |value| config_map_with("settings", json!({"key": value}));
    rig.roll_out("a", &[&settings("old")]).await?;

    let audit = rig.hub.audit();
    let migration = self_deleting_job("migration", "crashing:1").annotated(keys::HOOK, "pre-upgrade");
    let spec = rendering(&[&settings("new"), &migration]).with(json!({"retry": {"limit": 1}}));
    rig.create("a", spec).await?;
    assert_mentions(&rig.rolled_back("a").await?.reason, &["pre-upgrade hook Job default/migration failed"]);
    assert_eq!(names_in(&audit, "create")?, ["migration", "migration"]);
    assert_eq!(rig.hub.live(&settings("")).await?["data"]["key"], "old");
    Ok(())
}

#[tokio::test]
async fn a_job_that_deletes_itself_runs_once_for_each_content() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let audit = rig.hub.audit();
    let (once, lasting) = (self_deleting_job("once", "job:1"), job("lasting", "job:1"));
    rig.roll_out("a", &[&once, &lasting]).await?;
    rig.hub.delete(&path_of(&lasting)).await?;
    rig.hub.wait_for("/apis/batch/v1/jobs", |jobs| jobs["items"] == json!([])).await?;
    rig.assert_stays_at_rest().await?;
    rig.roll_out("a", &[&once, &lasting, &config_map("more")]).await?;
    assert_eq!(names_in(&audit, "create")?, ["lasting", "once", "more"]);

    rig.roll_out("a", &[&self_deleting_job("once", "job:2")]).await?;
    assert_eq!(names_in(&audit, "create")?[3..], ["once"]);
    Ok(())
}
