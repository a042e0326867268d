//! Files that come into the plugin directory, or leave it, while the host runs.

use std::fs;

use davit_api::Condition;
use davit_testbed::paths;

use crate::support::*;

#[tokio::test]
async fn a_plugin_that_comes_starts_its_addon_and_one_that_goes_leaves_it_running_and_repaired() -> Result<()>
{
    let mut rig = Rig::on(Cluster::acquire().await?)?;
    rig.create("tapp", tapp::spec(json!({}))).await?;
    let status = rig.wait_for("tapp", "Pending", |status| status.is(Phase::Pending)).await?;
    assert_mentions(&status.reason, &["PluginMissing", "tapp-controller"]);

    let plugin = rig.load(paths::plugin("tapp-controller")?).await?;
    assert_eq!(plugin["metadata"]["name"], "tapp-controller");
    let release = &plugin["status"]["releases"][0];
    assert_mentions(&release["versions"].to_string(), &["v1.0.0", "v1.1.0", "v1.1.1", "v1.2.1"]);
    assert_eq!(release["defaultVersion"], "v1.2.1");
    assert_eq!(rig.ready("tapp").await?.retry_count, 0);

    let uids = tapp::uids(&rig.hub).await?;
    fs::remove_file(rig.host.plugins().join("tapp-controller.wasm"))?;
    let status = rig
        .wait_for("tapp", "told of its plugin", |status| {
            status.condition(Condition::PLUGIN_LOADED).is_some_and(|loaded| !loaded.is_true())
        })
        .await?;
    assert!(status.is(Phase::Running), "{status:#?}");
    assert_eq!(tapp::uids(&rig.hub).await?, uids);

    // The next host has never seen the plugin, nor the drift that comes before it starts.
    rig.host.kill();
    rig.hub.delete(tapp::SERVICE).await?;
    rig.hub.merge(tapp::DEPLOYMENT, json!({"spec": {"replicas": 0}})).await?;
    rig.restart().await?;
    rig.hub.wait_for(tapp::SERVICE, |_| true).await?;
    rig.hub.wait_for(tapp::DEPLOYMENT, |deployment| deployment["spec"]["replicas"] == 1).await?;
    rig.remove("tapp").await?;
    assert_eq!(rig.hub.existing(&tapp::OBJECTS).await?, tapp::NONE);
    Ok(())
}

#[tokio::test]
async fn files_that_are_no_plugins_are_refused_by_name_and_a_plugin_that_one_overwrites_stays_loaded()
-> Result<()> {
    let rig = Rig::start().await?;
    let audit = rig.hub.audit();
    fs::write(rig.host.plugins().join("prose.wasm"), "Dear host,")?;
    fs::write(rig.host.plugins().join("module.wasm"), b"\0asm\x01\0\0\0")?;
    fs::write(rig.host.plugins().join("tapp-controller.wasm"), "rubbish")?;
    rig.host.add_plugin(&paths::guest("future")?)?;
    rig.host.add_plugin(&paths::guest("stranger")?)?;
    for (file, cause) in [
        ("prose.wasm", "component"),
        ("module.wasm", "component"),
        ("tapp-controller.wasm", "component"),
        ("future.wasm", "2.0.0"),
        ("stranger.wasm", "example:stranger"),
    ] {
        let (_, refused) = rig.listed("refused", file).await?;
        assert_mentions(&refused["message"].to_string(), &[cause]);
    }
    assert_only_reports(&audit)?;
    rig.install("tapp", tapp::spec(json!({}))).await?;
    Ok(())
}
