//! Each cluster's own name, values and Secret.

use super::*;
use crate::commands::davit;
use crate::support::objects::secret;

#[tokio::test]
async fn each_cluster_gets_its_own_values_and_token_and_diff_shows_a_change_to_one() -> Result<()> {
    let rig = &fleet::rig(Cluster::acquire().await?, &[]).await?;
    let token = |name, token: &str| {
        secret(&format!("{name}-dns"), json!({"token": token})).in_namespace(Host::NAMESPACE)
    };
    for (index, name) in NAMES.into_iter().enumerate() {
        rig.register(name, rig.hub.davit().kubeconfig()).await?;
        rig.hub
            .merge(
                &cluster_path(name),
                json!({"spec": {"values": {"podCIDR": format!("10.{index}.0.0/16")}}}),
            )
            .await?;
        rig.hub.apply(&token(name, &format!("token-of-{name}"))).await?;
    }
    let bundle = rig.host.plugins().join("dns");
    rig.host.add_plugin(&paths::plugin("manifests")?)?;
    let data = json!({"note": "{{ values.ipam.cidr }} {{ values.provider.token }}"});
    fs::create_dir_all(bundle.join("v1"))?;
    fs::write(bundle.join("v1/note.yaml.j2"), format!("{:#}", config_map_with("{{ values.name }}", data)))?;
    fs::write(bundle.join("plugin.yaml"), "{name: dns, engine: manifests, defaultVersion: v1}")?;
    let source = json!({"kind": "Secret", "name": "${cluster.name}-dns", "key": "token", "targetPath": "provider.token"});
    let template = json!({"plugin": "dns", "targetNamespace": "default", "valuesFrom": [source]});
    let own = json!({"name": "${cluster.name}", "ipam": {"cidr": "${cluster.values.podCIDR}"}});
    rig.hub.apply(&set("dns", template).with(json!({"spec": {"clusterValues": own}}))).await?;
    rig.set_ready("dns", 3).await?;
    for (index, name) in NAMES.into_iter().enumerate() {
        let live = rig.hub.get(&config_map_path(name)).await?;
        assert_eq!(live["data"]["note"], format!("10.{index}.0.0/16 token-of-{name}"));
    }

    let (file, mut edited) =
        (rig.hub.testbed().folder().join("cluster"), rig.hub.get(&cluster_path("c")).await?);
    edited["spec"]["values"]["podCIDR"] = "10.9.0.0/16".into();
    fs::write(
        &file,
        edited.with(json!({"metadata": {"managedFields": null, "resourceVersion": null}})).to_string(),
    )?;
    let diff =
        davit(rig, &format!("diff -f {} --plugins {}", file.display(), rig.host.plugins().display()), 1)
            .await?;
    assert_mentions(&diff, &["1 cluster would change: c", "10.9.0.0/16"]);
    assert!(!diff.contains("token-of"), "{diff}");

    // A rotation needs no change of the set, so only a watch can bring it.
    rig.hub.apply(&token("b", "rotated")).await?;
    let is_rotated = |live: &Value| live["data"]["note"] == "10.1.0.0/16 rotated";
    rig.hub.wait_for(&config_map_path("b"), is_rotated).await.map(drop)
}
