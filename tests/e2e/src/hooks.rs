//! Hooks and Jobs run no more often than they should, although the cluster deletes them when they end.

use davit_api::keys;

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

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

#[tokio::test]
async fn a_delete_hook_is_skipped_while_its_namespace_is_terminating() -> Result<()> {
    let rig = Rig::scripted().await?;
    let (home, backup) = (namespace("home"), hook("backup", "pre-delete").in_namespace("home"));
    let spec = rendering(&[&config_map("settings").in_namespace("home"), &backup]);
    rig.install("a", spec.with(json!({"targetNamespace": "home"}))).await?;
    let finalizers = |names: Value| json!({"metadata": {"finalizers": names}});
    let blocker = config_map("blocker").in_namespace("home").with(finalizers(json!(["example.com/hold"])));
    rig.hub.apply(&blocker).await?;
    rig.hub.delete(&path_of(&home)).await?;

    let audit = rig.hub.audit();
    rig.remove("a").await?;
    assert_mentions(&rig.event("a", "HookSkipped").await?, &["pre-delete", "Job home/backup"]);
    assert_eq!(rig.hub.live(&home).await?["status"]["phase"], "Terminating");
    let writes = changes(&audit)?;
    assert!(!writes.iter().any(|it| it.ends_with(" home") || it.ends_with(" backup")), "{writes:?}");
    rig.hub.merge(&path_of(&blocker), finalizers(Value::Null)).await.map(drop)
}
