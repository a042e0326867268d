//! When an upgrade counts as failed, and what follows.

use std::fs;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::keys;
use davit_testbed::paths;
use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

#[tokio::test]
async fn a_new_plugin_file_that_breaks_the_addon_is_rolled_back_by_a_host_that_never_saw_the_old()
-> Result<()> {
    let mut rig = Rig::scripted().await?;
    let workload = deployment("workload", "app:$(release)");
    rig.roll_out("a", &[&workload, &config_map("of-$(release)")]).await?;

    rig.hub.testbed().break_image("app:1.1.0");
    let mut plugin = fs::read(paths::guest("scripted")?)?;
    let release = plugin.windows(13).position(|bytes| bytes == b"release=1.0.0").unwrap();
    plugin[release..release + 13].copy_from_slice(b"release=1.1.0");
    fs::write(rig.host.plugins().join("scripted.wasm"), plugin)?;
    rig.reports("a", &["ImagePullBackOff"]).await?;
    rig.host.kill();
    rig.change("a", json!({"timeout": "1s"})).await?;
    rig.restart().await?;

    let status = rig.rolled_back("a").await?;
    assert_mentions(&status.reason, &["revision 2 was rolled back to revision 1", "app:1.1.0"]);
    assert_eq!(tapp::image_of(&rig.hub.live(&workload).await?), "app:1.0.0");
    assert_eq!(rig.hub.present(&[&config_map("of-1.0.0"), &config_map("of-1.1.0")]).await?, ["of-1.0.0"]);
    rig.change("a", json!({"timeout": null})).await?;
    rig.assert_stays_at_rest().await?;
    assert_eq!(rig.rolled_back("a").await?.revisions.applied, Some(3));

    rig.hub.testbed().fix_images();
    rig.annotate("a", keys::RETRY, "now").await?;
    rig.ready("a").await?;
    assert_eq!(tapp::image_of(&rig.hub.live(&workload).await?), "app:1.1.0");
    Ok(())
}

#[tokio::test]
async fn newer_input_ends_a_wait_the_stay_policy_does_not_roll_back_and_history_is_capped() -> Result<()> {
    let rig = Rig::scripted().await?;
    let at = |image: &str| deployment("workload", image);
    rig.roll_out("a", &[&at("app:1")]).await?;
    rig.create("a", rendering(&[&at("broken:2")])).await?;
    rig.reports("a", &["ImagePullBackOff"]).await?;
    assert_eq!(rig.roll_out("a", &[&at("app:3")]).await?.revisions.applied, Some(3));

    let staying = json!({"onUpgradeFailure": "Stay", "timeout": "1s"});
    rig.create("a", rendering(&[&at("broken:4")]).with(staying)).await?;
    assert!(rig.reports("a", &["TimedOut", "Deployment default/workload"]).await?.is(Phase::Failed));
    assert_eq!(tapp::image_of(&rig.hub.live(&at("")).await?), "broken:4");

    for number in 5..9 {
        rig.roll_out("a", &[&config_map(&format!("note-{number}"))]).await?;
    }
    rig.settle().await?;
    assert_eq!(rig.revisions().await?.len(), 5);
    Ok(())
}

#[tokio::test]
async fn a_slow_rollout_that_keeps_progressing_outlasts_its_timeout() -> Result<()> {
    let rig = Rig::scripted().await?;
    let one_by_one = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    let at = |image, pause| {
        deployment("workload", image)
            .with(json!({"spec": {"replicas": 9, "minReadySeconds": pause, "strategy": one_by_one}}))
    };
    rig.roll_out("a", &[&at("app:1", 0)]).await?;

    let started = Instant::now();
    let status = rig.install("a", rendering(&[&at("app:2", 1)]).with(json!({"timeout": "7s"}))).await?;
    assert!(started.elapsed() > Duration::from_secs(7), "the rollout was not slow");
    assert_eq!(status.revisions.applied, Some(2));
    Ok(())
}

#[tokio::test]
async fn a_hold_stops_repair_upgrade_rollback_and_removal() -> Result<()> {
    let rig = Rig::scripted().await?;
    let (settings, at) = (config_map("settings"), |image| deployment("workload", image));
    rig.roll_out("a", &[&settings, &at("app:1")]).await?;
    rig.create("a", rendering(&[&settings, &at("broken:2")])).await?;
    rig.reports("a", &["ImagePullBackOff"]).await?;
    rig.annotate("a", keys::HOLD, "incident").await?;
    rig.reports("a", &["Held"]).await?;

    let audit = rig.hub.audit();
    rig.hub.delete(&path_of(&settings)).await?;
    rig.change("a", json!({"timeout": "1s"})).await?;
    rig.annotate("a", keys::ROLLBACK, "1").await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    rig.create("a", rendering(&[&at("app:3")])).await?;
    assert_eq!(rig.reports("a", &["Held"]).await?.revisions.applied, Some(2));
    rig.hub.delete(&addon_path("a")).await?;
    assert!(rig.reports("a", &["Held"]).await?.is(Phase::Terminating));
    assert_eq!(changes(&audit)?, [""; 0]);

    rig.annotate("a", keys::HOLD, Value::Null).await?;
    rig.gone("a").await?;
    assert_eq!(changes(&audit)?, ["delete workload"]);
    Ok(())
}

#[tokio::test]
async fn megabytes_that_do_not_compress_are_stored_and_rolled_back_to() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let (mut random, mut lookups) = (ChaCha8Rng::seed_from_u64(1), Vec::new());
    for number in 0..4 {
        let mut noise = vec![0; 570_000];
        random.fill_bytes(&mut noise);
        let source =
            config_map_with(&format!("source-{number}"), json!({"noise": BASE64_STANDARD.encode(noise)}));
        rig.hub.apply(&source).await?;
        lookups.push(reference(&source).with(json!({"into": format!("copy-{number}")})));
    }
    let status = rig
        .install(
            "a",
            rendering(&[]).with(json!({"targetNamespace": "default", "values": {"lookups": lookups}})),
        )
        .await?;
    assert!(json!(*status).to_string().len() < 10_000);
    assert!(rig.revisions().await?.len() > 3);

    rig.roll_out("a", &[&config_map("small")]).await?;
    rig.host.kill();
    rig.annotate("a", keys::ROLLBACK, "1").await?;
    rig.restart().await?;
    rig.rolled_back("a").await?;
    let (source, copy) =
        (rig.hub.live(&config_map("source-3")).await?, rig.hub.live(&config_map("copy-3")).await?);
    assert!(copy["data"]["noise"] == source["data"]["noise"]);
    assert!(copy["metadata"].to_string().len() < 2_000);
    rig.remove("a").await?;
    assert_eq!(rig.revisions().await?.len(), 0);
    Ok(())
}
