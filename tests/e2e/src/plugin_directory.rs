//! Files that come into the plugin directory while the host runs.

use std::fs;

use davit_testbed::paths;

use crate::support::*;

#[tokio::test]
async fn a_plugin_dropped_in_after_its_addon_starts_it_with_no_restart() -> Result<()> {
    let rig = Rig::on(Cluster::acquire().await?)?;
    rig.create("tapp", tapp::spec(json!({}))).await?;
    let status = rig.wait_for("tapp", "Pending", |status| status.is(Phase::Pending)).await?;
    assert_mentions(&status.reason, &["PluginMissing", "tapp-controller"]);

    let plugin = rig.load(paths::plugin("tapp-controller")?).await?;
    assert_eq!(plugin["metadata"]["name"], "tapp-controller");
    let release = &plugin["status"]["releases"][0];
    assert_mentions(&release["versions"].to_string(), &["v1.0.0", "v1.1.0", "v1.1.1", "v1.2.1"]);
    assert_eq!(release["defaultVersion"], "v1.2.1");
    assert_eq!(rig.ready("tapp").await?.retry_count, 0);
    Ok(())
}

#[tokio::test]
async fn files_that_are_no_plugins_are_refused_by_name_while_another_addon_proceeds() -> Result<()> {
    let rig = Rig::start().await?;
    let audit = rig.hub.audit();
    fs::write(rig.host.plugins().join("prose.wasm"), "Dear host,")?;
    fs::write(rig.host.plugins().join("module.wasm"), b"\0asm\x01\0\0\0")?;
    rig.host.add_plugin(&paths::guest("future")?)?;
    rig.host.add_plugin(&paths::guest("stranger")?)?;
    for (file, cause) in [
        ("prose.wasm", "component"),
        ("module.wasm", "component"),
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

#[tokio::test]
async fn a_plugin_overwritten_with_rubbish_stays_loaded() -> Result<()> {
    let rig = Rig::start().await?;
    fs::write(rig.host.plugins().join("tapp-controller.wasm"), "rubbish")?;
    rig.listed("refused", "tapp-controller.wasm").await?;
    rig.install("tapp", tapp::spec(json!({}))).await?;
    Ok(())
}
