//! What someone who can write only to a namespace of their own can make the host do.

use davit_testbed::Host;

use crate::support::fleet::{self, one_config_map, reachability, register};
use crate::support::*;

const ADDON: &str = "/apis/davit.dev/v1alpha1/namespaces/default/addons/mine";

/// Lets the ServiceAccount default/tenant use the ConfigMaps of one namespace.
async fn allow_config_maps(hub: &Cluster, namespace: &str) -> Result<()> {
    hub.kubectl(&format!("-n {namespace} create role tenant --verb=* --resource=configmaps")).await?;
    hub.kubectl(&format!(
        "-n {namespace} create rolebinding tenant --role=tenant --serviceaccount=default:tenant"
    ))
    .await?;
    Ok(())
}

async fn as_tenant(hub: &Cluster, mut spec: Value) -> Result<()> {
    spec["serviceAccountName"] = "tenant".into();
    let mut addon = addon("mine", spec);
    addon["metadata"]["namespace"] = "default".into();
    hub.apply(&addon).await.map(drop)
}

async fn reason_mentions(hub: &Cluster, word: &str) -> Result<String> {
    let reason = |addon: &Value| addon["status"]["reason"].as_str().unwrap_or_default().to_owned();
    Ok(reason(&hub.wait_for(ADDON, |addon| reason(addon).contains(word)).await?))
}

#[tokio::test]
async fn a_tenant_must_name_a_service_account_and_can_write_only_what_it_can() -> Result<()> {
    let rig = fleet::rig(Cluster::acquire().await?, &[]).await?;
    allow_config_maps(&rig.hub, "default").await?;
    let mut unnamed = addon("mine", one_config_map(""));
    unnamed["metadata"]["namespace"] = "default".into();
    rig.hub.apply(&unnamed).await?;
    reason_mentions(&rig.hub, "ServiceAccountRequired").await?;
    assert_eq!(rig.hub.find(&fleet::config_map_path("mine")).await?, None);

    as_tenant(&rig.hub, one_config_map("")).await?;
    rig.hub.wait_for(ADDON, |addon| addon["status"]["phase"] == "Running").await?;
    fleet::provoke_repair(&rig.hub, "mine").await?;

    let mut beyond = one_config_map("");
    beyond["values"]["objects"][0]["metadata"]["namespace"] = "kube-system".into();
    as_tenant(&rig.hub, beyond).await?;
    assert_mentions(
        &reason_mentions(&rig.hub, "forbidden").await?,
        &["system:serviceaccount:default:tenant"],
    );
    assert_eq!(rig.hub.find("/api/v1/namespaces/kube-system/configmaps/mine").await?, None);
    Ok(())
}

#[tokio::test]
async fn a_tenants_lookup_sees_nothing_that_the_host_has_cached_for_others() -> Result<()> {
    let rig = fleet::rig(Cluster::acquire().await?, &[]).await?;
    allow_config_maps(&rig.hub, "default").await?;
    rig.hub.kubectl("-n kube-system create configmap private --from-literal=word=hunter2").await?;
    let mut copying = one_config_map("");
    copying["values"] = json!({"lookups": [
        {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "kube-system", "name": "private", "into": "$(instance)"},
    ]});
    rig.install("administrators", copying.clone()).await?;

    as_tenant(&rig.hub, copying).await?;
    assert!(!reason_mentions(&rig.hub, "forbidden").await?.contains("hunter2"));
    assert_eq!(rig.hub.find(&fleet::config_map_path("mine")).await?, None);

    // The right to this one object is enough, and is noticed with no edit of the Addon.
    rig.hub.kubectl("-n kube-system create role one --verb=get,list,watch --resource=configmaps --resource-name=private").await?;
    rig.hub
        .kubectl("-n kube-system create rolebinding one --role=one --serviceaccount=default:tenant")
        .await?;
    rig.hub.wait_for(&fleet::config_map_path("mine"), |copy| copy["data"]["word"] == "hunter2").await?;
    rig.hub
        .merge("/api/v1/namespaces/kube-system/configmaps/private", json!({"data": {"word": "new"}}))
        .await?;
    rig.hub.wait_for(&fleet::config_map_path("mine"), |copy| copy["data"]["word"] == "new").await.map(drop)
}

#[tokio::test]
async fn a_credential_command_runs_only_for_the_namespaces_that_the_operator_names() -> Result<()> {
    let hub = Cluster::acquire().await?;
    let mut kubeconfig: Value = serde_json::from_str(hub.davit().kubeconfig())?;
    let credential = json!({"kind": "ExecCredential", "status": kubeconfig["users"][0]["user"].take()});
    let folder = hub.testbed().folder().to_owned();
    std::fs::write(folder.join("edge.credential"), credential.to_string())?;
    let command = json!(["/bin/cat", folder.join("$(CLUSTER_NAME).credential")]);
    let config = json!({"credentialCommands": {
        "private": {"command": command},
        "shared": {"command": command, "namespaces": ["default"]},
        "broken": {"command": ["/bin/cat", folder.join("edge.credential"), folder.join("missing")]},
    }});
    std::fs::write(folder.join("config.yaml"), config.to_string())?;
    let rig = fleet::rig(hub, &[&format!("--config={}", folder.join("config.yaml").display())]).await?;

    for (namespace, name, reason) in [
        ("default", "private", "CredentialCommandFailed"),
        ("default", "shared", "Connected"),
        (Host::NAMESPACE, "broken", "CredentialCommandFailed"),
        (Host::NAMESPACE, "private", "Connected"),
    ] {
        let target =
            register(&rig.hub, namespace, &kubeconfig.to_string(), json!({"credentialCommand": name}))
                .await?;
        let told = format!("{}{}", reachability(&rig.hub, &target, reason).await?, rig.host.log(usize::MAX));
        assert!(!told.contains(credential["status"]["token"].as_str().unwrap()));
    }
    rig.install("a", one_config_map("edge")).await.map(drop)
}

#[tokio::test]
async fn credentials_that_still_work_outlast_a_command_that_fails_to_renew_them() -> Result<()> {
    let hub = Cluster::acquire().await?;
    let mut kubeconfig: Value = serde_json::from_str(hub.davit().kubeconfig())?;
    let mut status = kubeconfig["users"][0]["user"].take();
    // So that each probe renews them.
    status["expirationTimestamp"] = "2000-01-01T00:00:00Z".into();
    let [credential, config] = ["credential", "renewing.yaml"].map(|name| hub.testbed().folder().join(name));
    std::fs::write(&credential, json!({"kind": "ExecCredential", "status": status}).to_string())?;
    std::fs::write(
        &config,
        json!({"credentialCommands": {"cat": {"command": ["/bin/cat", credential]}}}).to_string(),
    )?;
    let rig = fleet::rig(hub, &[&format!("--config={}", config.display()), "--probe-interval=1s"]).await?;
    let target =
        register(&rig.hub, Host::NAMESPACE, &kubeconfig.to_string(), json!({"credentialCommand": "cat"}))
            .await?;
    reachability(&rig.hub, &target, "Connected").await?;

    std::fs::remove_file(credential)?;
    let has_failed_thrice = async || {
        anyhow::ensure!(rig.host.log(usize::MAX).matches("not renewed yet").count() >= 3);
        Ok(())
    };
    rig.host.eventually("three failed renewals", has_failed_thrice).await?;
    rig.install("a", one_config_map("edge")).await.map(drop)
}
