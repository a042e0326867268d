//! Secret values stay out of what Davit shows, however the API server quotes them.

use davit_testbed::paths;

use crate::commands::davit;
use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

#[tokio::test]
async fn a_password_that_the_server_quotes_in_a_refusal_is_shown_nowhere() -> Result<()> {
    let rig = Rig::scripted().await?;
    let password = "Tr0ub&<\"4dor'\\é";
    let login = secret("login", json!({"password": password}));
    let config = json!({"password": password}).to_string();
    let env = json!([{"name": "PLAIN", "value": password}, {"name": "JSON", "value": config}]);
    let task = |image: &str| job("task", "").with_container(json!({"image": image, "env": env}));
    rig.roll_out("a", &[&login, &task("job:1")]).await?;

    let failing = trying_once(&[&login, &task("job:2")]).with(json!({"onUpgradeFailure": "Stay"}));
    rig.create("a", failing).await?;
    let status = rig.wait_for("a", "Stalled", |status| status.stalled().is_some()).await?;
    assert_mentions(&status.reason, &["PLAIN", "***"]);
    rig.settle().await?;

    let file = rig.hub.testbed().folder().join("addon.json");
    let renamed = task("job:1").with(json!({"metadata": {"name": "other"}}));
    std::fs::write(&file, addon("a", rendering(&[&login, &renamed])).to_string())?;
    let plugin = paths::guest("scripted")?;
    let diff = davit(&rig, &format!("diff -f {} --plugin {}", file.display(), plugin.display()), 1).await?;
    assert_mentions(&diff, &["JSON", "***"]);
    let events = rig.hub.get("/api/v1/namespaces/davit-system/events").await?;
    for shown in [json!(*status).to_string(), events.to_string(), rig.host.log(1000), diff] {
        assert!(!shown.contains("Tr0ub") && !shown.contains("4dor"), "{shown}");
    }
    Ok(())
}
