//! Davit does not loop on the API server's defaulting or fight other controllers over fields, and it
//! rate-limits repairs in a real fight.

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::keys;
use davit_testbed::eventually;

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

#[tokio::test]
async fn what_the_server_normalises_or_others_fill_in_is_no_drift() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let container = json!({
        "resources": {"limits": {"cpu": "1000m", "memory": "1000M"}, "requests": {"cpu": 0.5}},
        "ports": [{"containerPort": 53, "protocol": "UDP"}, {"containerPort": 53}],
        "env": [{"name": "EMPTY", "value": ""}],
        "args": [],
        "securityContext": {},
    });
    let pod = json!({"spec": {"hostNetwork": false, "nodeSelector": {}, "volumes": [{"name": "v", "emptyDir": {}}]}});
    let mut workload = deployment("workload", "").with_container(container);
    workload =
        workload.with(json!({"spec": {"minReadySeconds": 0, "strategy": {}, "template": pod}, "status": {}}));
    workload["spec"]["template"]["metadata"]["creationTimestamp"] = Value::Null;
    let status = json!({"acceptedNames": {"kind": "", "plural": ""}, "conditions": [], "storedVersions": []});
    let crd = definition("Widget", &["v1"])
        .with(json!({"status": status, "spec": {"preserveUnknownFields": false}}));
    let selector = json!({"clusterRoleSelectors": [{"matchLabels": {"part": "yes"}}]});
    let aggregate = cluster_role("aggregate").with(json!({"aggregationRule": selector, "rules": []}));
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let part = cluster_role("part").with(json!({"metadata": {"labels": {"part": "yes"}}, "rules": rules}));
    let headless = service("headless").with(json!({"spec": {"clusterIP": "", "externalIPs": []}}));
    let (token, empty) = (secret("token", json!({"csrf": ""})), config_map_with("empty", json!({})));
    let objects = [&workload, &crd, &aggregate, &part, &headless, &token, &empty];

    rig.roll_out("a", &objects).await?;
    let audit = rig.hub.audit();
    rig.hub.wait_for(&path_of(&aggregate), |role| role["rules"] == rules).await?;
    rig.hub.edit_as("pod", &token, json!({"stringData": {"csrf": "filled"}})).await?;
    rig.hub.edit_as("pod", &empty, json!({"data": {"learnt": "much"}})).await?;
    rig.assert_stays_at_rest().await?;
    assert_eq!(changes(&audit)?, [""; 0]);

    rig.roll_out("a", &[&objects[..], &[&config_map("more")]].concat()).await?;
    assert_eq!(rig.hub.live(&aggregate).await?["rules"], rules);
    assert_eq!(rig.hub.live(&token).await?["data"]["csrf"], BASE64_STANDARD.encode("filled"));
    assert_eq!(rig.hub.live(&empty).await?["data"]["learnt"], "much");
    Ok(())
}

#[tokio::test]
async fn replicas_go_to_an_autoscaler_without_being_reset() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let sized =
        |name, replicas: Value| deployment(name, "app:1").with(json!({"spec": {"replicas": replicas}}));
    let (scaled, handed) = (sized("scaled", json!(2)), sized("handed", Value::Null));
    rig.roll_out("a", &[&scaled, &sized("handed", json!(3))]).await?;
    let scale = format!("{}/scale?fieldManager=kube-controller-manager", path_of(&scaled));
    rig.hub.merge(&scale, json!({"spec": {"replicas": 5}})).await?;

    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "handed"});
    let scaler = namespaced("autoscaling/v2", "HorizontalPodAutoscaler", "scaler")
        .with(json!({"spec": {"scaleTargetRef": target, "maxReplicas": 9}}));
    // No autoscaler runs here.
    let healthy = json!({"values": {"overrides": [{"target": reference(&scaler), "status": "Healthy"}]}});
    rig.install("a", rendering(&[&scaled, &handed, &scaler]).with(healthy)).await?;
    rig.assert_stays_at_rest().await?;
    assert_eq!(rig.hub.live(&scaled).await?["spec"]["replicas"], 5);
    assert_eq!(rig.hub.live(&handed).await?["spec"]["replicas"], 3);
    Ok(())
}

#[tokio::test]
async fn an_injected_ca_bundle_stays_until_its_conversion_webhook_goes() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let client = json!({"service": missing_service(), "caBundle": "Cg=="});
    let conversion = |webhook| json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}});
    let converting = |kind| {
        definition(kind, &["v1"])
            .with(conversion(json!({"clientConfig": client, "conversionReviewVersions": ["v1"]})))
    };
    let (switched, dropped) = (converting("Widget"), converting("Gadget"));
    let mut webhook = dead_webhook("elsewhere");
    webhook["webhooks"][0]["clientConfig"] = client.clone();
    rig.roll_out("a", &[&switched, &dropped, &webhook]).await?;

    let kubeconfig: Value = serde_json::from_str(rig.hub.davit().kubeconfig())?;
    let bundle = &kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"];
    for crd in [&switched, &dropped] {
        rig.hub.edit_as("injector", crd, conversion(json!({"clientConfig": {"caBundle": bundle}}))).await?;
    }
    let injection = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": bundle}]);
    rig.hub.json_patch(&path_of(&webhook), injection).await?;
    rig.roll_out("a", &[&switched, &dropped, &webhook, &config_map("more")]).await?;
    rig.assert_stays_at_rest().await?;
    assert_eq!(
        rig.hub.live(&switched).await?["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"],
        *bundle
    );
    assert_eq!(rig.hub.live(&webhook).await?["webhooks"][0]["clientConfig"]["caBundle"], *bundle);

    let none = json!({"strategy": "None"});
    let switched = definition("Widget", &["v1"]).with(json!({"spec": {"conversion": none}}));
    rig.roll_out("a", &[&switched, &definition("Gadget", &["v1"])]).await?;
    for crd in [&switched, &dropped] {
        assert_eq!(rig.hub.live(crd).await?["spec"]["conversion"], none);
    }
    Ok(())
}

#[tokio::test]
async fn a_real_fight_is_slowed_and_names_the_other_manager_until_the_field_is_ignored() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let settings = |value| config_map_with("settings", json!({"fought": value, "other": value}));
    let path = path_of(&settings(""));
    rig.roll_out("a", &[&settings("ours")]).await?;

    let audit = rig.hub.audit();
    let status = eventually("the fight to be reported", async || {
        rig.hub.edit_as("rival", &settings(""), json!({"data": {"fought": "theirs"}})).await?;
        let status = rig.status("a").await?;
        anyhow::ensure!(status.stalled().is_some(), "it is not");
        Ok(status)
    })
    .await?;
    assert_mentions(&status.reason, &["FieldFight", "ConfigMap default/settings", "rival", "ignoreFields"]);
    assert!(changes(&audit)?.len() <= 12, "{:?}", changes(&audit)?);

    let ignoring = json!({"ignoreFields": [{"kind": "ConfigMap", "paths": ["/data/fought"]}]});
    rig.install("a", rendering(&[&settings("ours")]).with(ignoring.clone())).await?;
    rig.hub.edit_as("rival", &settings(""), json!({"data": {"fought": "theirs"}})).await?;
    rig.install("a", rendering(&[&settings("new")]).with(ignoring)).await?;
    rig.hub.edit_as("rival", &settings(""), json!({"data": {"other": "theirs"}})).await?;
    rig.hub.wait_for(&path, |live| live["data"] == json!({"fought": "theirs", "other": "new"})).await?;
    rig.assert_stays_at_rest().await
}

#[tokio::test]
async fn a_generated_password_lasts_until_it_is_regenerated_and_a_dropped_key_goes() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let both = secret("login", json!({"password": "$(password:admin)", "old": "key"}));
    let one = secret("login", json!({"password": "$(password:admin)"}));
    rig.roll_out("a", &[&both]).await?;
    let first = rig.hub.live(&both).await?["data"].take();
    rig.assert_stays_at_rest().await?;

    rig.roll_out("a", &[&one]).await?;
    assert_eq!(rig.hub.live(&one).await?["data"], json!({"password": first["password"]}));
    rig.annotate("a", keys::ROLLBACK, "1").await?;
    rig.rolled_back("a").await?;
    assert_eq!(rig.hub.live(&one).await?["data"], first);

    rig.annotate("a", keys::REGENERATE, "admin").await?;
    rig.hub.wait_for(&path_of(&one), |live| live["data"]["password"] != first["password"]).await?;
    Ok(())
}
