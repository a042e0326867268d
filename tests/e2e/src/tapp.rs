//! The tapp-controller plugin's modes, as a real API server takes them.

use crate::support::*;

/// Whether the addon's ServiceAccount may do this in the namespace `default`.
async fn may(cluster: &Cluster, verb: &str, group: &str, resource: &str) -> Result<bool> {
    let review = json!({"spec": {
        "user": "system:serviceaccount:kube-system:tapp-controller",
        "resourceAttributes": {"namespace": "default", "verb": verb, "group": group, "resource": resource},
    }});
    let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    Ok(cluster.send("POST", path, "application/json", &review).await?["status"]["allowed"] == true)
}

#[tokio::test]
async fn every_mode_is_accepted_and_gives_the_rights_that_it_names() -> Result<()> {
    let rig = Rig::start().await?;
    // `self` comes first, since the others leave their CRD behind.
    for registration in ["self", "host", "auto"] {
        for rbac in ["cluster-admin", "minimal"] {
            let values = json!({"registration": registration, "rbac": rbac});
            rig.install("tapp", tapp::spec(json!({"values": values}))).await?;
            let deployment = rig.hub.get(tapp::DEPLOYMENT).await?;
            let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].to_string();
            assert_eq!(arguments.contains("--create-crd=false"), registration != "self", "{values}");
            assert_eq!(rig.hub.find(tapp::CRD).await?.is_some(), registration != "self", "{values}");
            assert!(may(&rig.hub, "watch", "apps.tkestack.io", "tapps").await?, "{values}");
            assert_eq!(may(&rig.hub, "get", "", "secrets").await?, rbac == "cluster-admin", "{values}");
            rig.remove("tapp").await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn values_reach_the_pod_and_the_rendered_crd_takes_a_tapp_and_scales_it() -> Result<()> {
    let rig = Rig::start().await?;
    let values = json!({
        "registry": "registry.example.com/library",
        "resources": {"requests": {"cpu": "100m"}, "limits": {"memory": "1Gi"}},
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
        "registration": "host",
    });
    rig.install("tapp", tapp::spec(json!({"values": values}))).await?;
    let deployment = rig.hub.get(tapp::DEPLOYMENT).await?;
    let pod = &deployment["spec"]["template"]["spec"];
    assert_eq!(tapp::image_of(&deployment), "registry.example.com/library/tapp-controller:v1.2.1");
    assert_eq!(pod["containers"][0]["resources"], values["resources"]);
    assert_eq!(
        (&pod["nodeSelector"], &pod["tolerations"]),
        (&values["nodeSelector"], &values["tolerations"])
    );

    let labels = json!({"app": "web"});
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web:1"}]}});
    let web = json!({
        "apiVersion": "apps.tkestack.io/v1",
        "kind": "TApp",
        "metadata": {"name": "web", "namespace": "default"},
        "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": template},
    });
    assert_eq!(rig.hub.apply(&web).await?["spec"], web["spec"]);
    rig.hub.merge(&format!("{}/scale", path_of(&web)), json!({"spec": {"replicas": 3}})).await?;
    assert_eq!(rig.hub.get(&path_of(&web)).await?["spec"]["replicas"], 3);
    Ok(())
}
