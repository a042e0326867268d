//! A plugin that renders a WorkloadRollout for its workload.

use davit_api::{Condition, keys};

use super::*;
use crate::support::scripted::rendering;

fn at(image: &str) -> Value {
    rollout(json!({"workload": workload("Deployment", image), "deletionPolicy": "Delete"}))
}

#[tokio::test]
async fn an_addons_health_follows_its_rollout() -> Result<()> {
    let rig = Rig::scripted().await?;
    rig.roll_out("web", &[&at("v1")]).await?;
    assert_eq!(images(&rig).await?, "v1=6");

    let pods = WatchHistory::start(&rig, PODS).await?;
    rig.hub.testbed().break_image("v2");
    rig.create("web", rendering(&[&at("v2")])).await?;
    rig.hub.wait_for(ROLLOUT, |it| it["status"].to_string().contains("ImagePullBackOff")).await?;
    let waiting = rig.reports("web", &["WorkloadRollout default/web"]).await?;
    assert!(waiting.is(Phase::Checking) && !waiting.is_ready(), "{waiting:?}");
    rig.hub.testbed().fix_images();
    rig.ready("web").await?;
    assert_eq!(images(&rig).await?, "v2=6");

    let doomed = at("broken").with(json!({"spec": {"progressDeadline": "1s"}}));
    rig.create("web", rendering(&[&doomed])).await?;
    rig.reports("web", &["made no progress"]).await?;
    rig.annotate("web", keys::ROLLBACK, "2").await?;
    rig.rolled_back("web").await?;
    assert_eq!((images(&rig).await?.as_str(), pods.capacity(&rig).await?), ("v2=6", (6, 9)));

    rig.hub.testbed().break_image("v2");
    let blames_v2 = |degraded: &Condition| degraded.message.contains(r#"pulling image "v2""#);
    rig.wait_for("web", "unwell", |status| status.condition("Degraded").is_some_and(blames_v2)).await?;
    rig.remove("web").await?;
    rig.hub.wait_for(PODS, |pods| pods["items"] == json!([])).await?;
    Ok(())
}
