//! Each cluster's own name, values and Secret.

use super::*;
use crate::commands::davit;
use crate::support::objects::{config_map, secret};
use crate::support::scripted::changes;

#[tokio::test]
async fn each_cluster_gets_its_own_values_and_a_token_arrives_during_a_halt_and_moves_nothing_else()
-> Result<()> {
    let fleet = Fleet::start().await?;
    let (rig, [a, b, c]) = (&fleet.rig, fleet.clusters());
    let token = |name, token: &str| {
        secret(&format!("{name}-dns"), json!({"token": token})).in_namespace(Host::NAMESPACE)
    };
    for (index, name) in NAMES.into_iter().enumerate() {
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
    let data = json!({"note": "{{ values.name }} {{ values.ipam.cidr }} {{ values.provider.token }}"});
    for (version, objects) in [
        ("v1", vec![config_map_with("dns", data.clone())]),
        ("v2", vec![config_map_with("dns", data), config_map("Invalid")]),
    ] {
        fs::create_dir_all(bundle.join(version))?;
        for (index, object) in objects.iter().enumerate() {
            fs::write(bundle.join(format!("{version}/{index}.yaml.j2")), format!("{object:#}"))?;
        }
    }
    fs::write(bundle.join("plugin.yaml"), "{name: dns, engine: manifests, defaultVersion: v1}")?;
    let source = json!({"kind": "Secret", "name": "${cluster.name}-dns", "key": "token", "targetPath": "provider.token"});
    let template =
        json!({"plugin": "dns", "targetNamespace": "default", "retry": {"limit": 0}, "valuesFrom": [source]});
    let own = json!({"name": "${cluster.name}", "ipam": {"cidr": "${cluster.values.podCIDR}"}});
    rig.hub.apply(&set("dns", template).with(json!({"spec": {"clusterValues": own}}))).await?;
    rig.set_ready("dns", 3).await?;
    let mut notes = ["a 10.0.0.0/16 token-of-a", "b 10.1.0.0/16 token-of-b", "c 10.2.0.0/16 token-of-c"];
    assert_eq!(fleet.notes("dns").await?, notes);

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

    rig.change_set("dns", json!({"template": {"spec": {"version": "v2"}}})).await?;
    let halted = rig.set_reports("dns", "ClustersFailed").await?;
    rig.settle().await?;
    let audits = [a.audit(), c.audit()];
    rig.hub.apply(&token("b", "rotated")).await?;
    b.wait_for(&config_map_path("dns"), |live| live["data"]["note"] == "b 10.1.0.0/16 rotated").await?;
    assert_eq!(rig.ready("dns-b").await?.version, "v1");
    rig.settle().await?;
    notes[1] = "b 10.1.0.0/16 rotated";
    assert_eq!(fleet.notes("dns").await?, notes);
    assert_eq!([changes(&audits[0])?, changes(&audits[1])?].concat(), [""; 0]);
    let after = rig.set_reports("dns", "ClustersFailed").await?;
    assert_eq!((after.revision, after.outdated), (halted.revision, halted.outdated));
    Ok(())
}
