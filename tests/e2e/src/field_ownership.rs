//! Which fields Davit takes back from other managers, which it leaves to them, and what it makes of nulls.

use davit_api::keys;

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

const POD: &str = "/spec/template/spec";

fn web(image: &str) -> Value {
    let ports = json!([{"name": "http", "containerPort": 80}]);
    let env = json!([{"name": "A", "value": "1"}]);
    let security = json!({"seccompProfile": {"type": "RuntimeDefault"}});
    let pod = json!({"volumes": [{"name": "tmp", "emptyDir": {}}], "securityContext": security});
    deployment("web", "")
        .with_container(
            json!({"image": image, "ports": ports, "env": env, "readinessProbe": {"httpGet": {"port": 80}}}),
        )
        .with(json!({"spec": {"template": {"spec": pod}}}))
}

fn budget(spec: Value) -> Value {
    namespaced("policy/v1", "PodDisruptionBudget", "web").with(json!({"spec": spec}))
}

async fn replace_by_hand(rig: &Rig, object: &Value, field: &str, value: Value) -> Result<()> {
    let edit = json!([{"op": "replace", "path": field, "value": value}]);
    rig.hub.json_patch(&format!("{}?fieldManager=kubectl-edit", path_of(object)), edit).await.map(drop)
}

#[tokio::test]
async fn replacing_one_member_of_a_one_of_is_repaired() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let (workload, limit) = (web("web:1"), budget(json!({"minAvailable": 0})));
    let healthy = json!({"values": {"overrides": [{"target": reference(&limit), "status": "Healthy"}]}});
    rig.install("a", rendering(&[&workload, &limit]).with(healthy)).await?;
    for (object, field, value) in [
        (&workload, format!("{POD}/volumes/0"), json!({"name": "tmp", "hostPath": {"path": "/"}})),
        (&limit, "/spec".into(), json!({"maxUnavailable": 1})),
    ] {
        let before = rig.hub.live(object).await?;
        replace_by_hand(&rig, object, &field, value).await?;
        rig.hub.wait_for(&path_of(object), |live| live["spec"] == before["spec"]).await?;
    }
    rig.ready("a").await?;
    rig.assert_stays_at_rest().await
}

#[tokio::test]
async fn an_upgrade_and_its_rollback_undo_edits_and_keep_additions() -> Result<()> {
    let rig = Rig::scripted().await?;
    let (front, settings) = (service("web"), config_map_with("web", json!({"kept": "1", "dropped": "1"})));
    let mut first = web("web:1");
    first["spec"]["template"]["spec"]["containers"][0]["livenessProbe"] = json!({"httpGet": {"port": 80}});
    rig.install("a", trying_once(&[&first, &front, &settings])).await?;
    let (pod, ports) = (rig.hub.live(&web("")).await?, rig.hub.live(&front).await?["spec"].take());
    let main = format!("{POD}/containers/0");
    let edit_under_hold = async || {
        rig.annotate("a", keys::HOLD, "true").await?;
        rig.settle().await?;
        replace_by_hand(&rig, &front, "/spec/ports/0/port", json!(8443)).await?;
        for (field, value) in [
            (format!("{main}/ports/0/containerPort"), json!(81)),
            (format!("{main}/readinessProbe"), json!({"tcpSocket": {"port": 80}})),
            (format!("{POD}/volumes/0"), json!({"name": "tmp", "hostPath": {"path": "/"}})),
            (
                format!("{POD}/securityContext/seccompProfile"),
                json!({"type": "Localhost", "localhostProfile": "a"}),
            ),
        ] {
            replace_by_hand(&rig, &pod, &field, value).await?;
        }
        anyhow::Ok(())
    };
    let assert_undone = async || {
        let live = rig.hub.live(&pod).await?;
        for field in ["containers/0/ports", "containers/0/readinessProbe", "volumes", "securityContext"] {
            let field = format!("{POD}/{field}");
            assert_eq!(live.pointer(&field), pod.pointer(&field));
        }
        assert_eq!(rig.hub.live(&front).await?["spec"], ports);
        anyhow::Ok(live)
    };

    edit_under_hold().await?;
    let dropped_probe = format!("{main}/livenessProbe");
    replace_by_hand(&rig, &pod, &dropped_probe, json!({"tcpSocket": {"port": 80}})).await?;
    rig.hub.edit_as("kubectl-edit", &settings, json!({"data": {"dropped": "2", "added": "2"}})).await?;
    let injection = json!([{"op": "add", "path": format!("{main}/env/-"), "value": {"name": "INJECTED"}}]);
    rig.hub.json_patch(&format!("{}?fieldManager=injector", path_of(&pod)), injection).await?;
    let mut next = web("web:2");
    next["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "A"}, {"name": "NEW"}]);
    let objects = [&next, &front, &config_map_with("web", json!({"kept": "1"}))];
    rig.create("a", trying_once(&objects)).await?;
    rig.annotate("a", keys::HOLD, Value::Null).await?;
    rig.ready("a").await?;
    let upgraded = assert_undone().await?;
    assert_eq!(upgraded.pointer(&dropped_probe), None);
    let env = upgraded.pointer(&format!("{main}/env")).map(Value::to_string);
    assert_mentions(&env.unwrap_or_default(), &["INJECTED", "NEW"]);
    assert_eq!(rig.hub.live(&settings).await?["data"], json!({"kept": "1", "added": "2"}));

    // This upgrade fails at its first wave, so its rollback is the first to apply over the edits.
    edit_under_hold().await?;
    let refused = config_map_with("refused", json!({"not a key": ""})).in_wave(-1);
    rig.create("a", trying_once(&[&objects[..], &[&refused]].concat())).await?;
    rig.annotate("a", keys::HOLD, Value::Null).await?;
    rig.rolled_back("a").await?;
    assert_undone().await.map(drop)
}

#[tokio::test]
async fn an_upgrade_takes_replicas_back_when_it_drops_the_autoscaler_or_changes_the_count() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let sized = |replicas: Value| deployment("web", "web:1").with(json!({"spec": {"replicas": replicas}}));
    let path = path_of(&sized(Value::Null));
    let scale = async |count: u32| {
        let patch = json!({"spec": {"replicas": count}});
        rig.hub.merge(&format!("{path}/scale?fieldManager=kube-controller-manager"), patch).await
    };
    let replicas = async || anyhow::Ok(rig.hub.get(&path).await?["spec"]["replicas"].take());
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let scaler = namespaced("autoscaling/v2", "HorizontalPodAutoscaler", "web")
        .with(json!({"spec": {"scaleTargetRef": target, "maxReplicas": 9}}));
    // No autoscaler runs here.
    let healthy = json!({"values": {"overrides": [{"target": reference(&scaler), "status": "Healthy"}]}});

    rig.roll_out("a", &[&sized(json!(3))]).await?;
    rig.install("a", rendering(&[&sized(Value::Null), &scaler]).with(healthy)).await?;
    scale(2).await?;
    // A later wave keeps the autoscaler from being pruned, and so it can act once more.
    let stuck = deployment("stuck", "broken:1").in_wave(1);
    rig.create("a", rendering(&[&sized(json!(4)), &stuck])).await?;
    rig.hub.wait_for(&path, |live| live["spec"]["replicas"] == 4).await?;
    scale(2).await?;
    rig.roll_out("a", &[&sized(json!(4))]).await?;
    assert_eq!(replicas().await?, 4);

    scale(1).await?;
    rig.roll_out("a", &[&sized(json!(4)), &config_map("more")]).await?;
    assert_eq!(replicas().await?, 1);
    rig.roll_out("a", &[&sized(json!(3))]).await?;
    assert_eq!(replicas().await?, 3);
    scale(2).await?;
    rig.assert_stays_at_rest().await?;
    assert_eq!(rig.hub.get(&path).await?["spec"]["replicas"], 2);
    Ok(())
}

#[tokio::test]
async fn a_workload_may_make_its_webhook_fail_closed_and_nobody_may_open_it() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let (closed, mut open) = (dead_webhook("closed"), dead_webhook("open"));
    open["webhooks"][0]["failurePolicy"] = "Ignore".into();
    let mut unset = dead_webhook("unset");
    unset["webhooks"][0] = unset["webhooks"][0].take().with(json!({"failurePolicy": null}));
    rig.roll_out("a", &[&open, &closed, &unset]).await?;
    for (object, policy) in [(&open, "Fail"), (&closed, "Ignore"), (&unset, "Ignore")] {
        let flip = json!([{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": policy}]);
        rig.hub.json_patch(&format!("{}?fieldManager=pilot-discovery", path_of(object)), flip).await?;
    }
    rig.settle().await?;
    assert_eq!(rig.hub.live(&open).await?["webhooks"][0]["failurePolicy"], "Fail");
    for object in [&closed, &unset] {
        rig.hub.wait_for(&path_of(object), |live| live["webhooks"][0]["failurePolicy"] == "Fail").await?;
    }
    rig.roll_out("a", &[&open, &closed, &unset, &config_map("more")]).await?;
    rig.assert_stays_at_rest().await?;
    for object in [&open, &closed, &unset] {
        assert_eq!(rig.hub.live(object).await?["webhooks"][0]["failurePolicy"], "Fail");
    }
    Ok(())
}

#[tokio::test]
async fn a_null_is_stored_as_the_server_stores_it_on_creation() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let blanks = |name: &str| {
        let mut objects =
            [config_map(name), secret(name, json!({})), deployment(name, "app:1"), custom("Widget", name)];
        objects[0]["data"]["blank"] = Value::Null;
        objects[0]["metadata"]["annotations"] = json!({"blank": null});
        objects[1]["data"] = json!({"blank": null});
        objects[2]["spec"]["replicas"] = Value::Null;
        let pod = &mut objects[2]["spec"]["template"]["spec"];
        pod["nodeSelector"] = json!({"blank": null});
        pod["securityContext"] = json!({"runAsUser": null});
        pod["containers"][0]["resources"] = json!({"requests": {"cpu": null}, "limits": null});
        pod["containers"][0]["args"] = json!([null]);
        pod["imagePullSecrets"] = json!([null]);
        objects[3]["spec"] = json!({"blank": null});
        objects
    };
    let (crd, rendered) = (definition("Widget", &["v1"]), blanks("rendered"));
    let mut spec = rendering(&[]);
    spec["values"]["objects"] = rendered.iter().chain([&crd]).cloned().collect();
    rig.install("a", spec).await?;
    for (ours, created) in rendered.iter().zip(blanks("created")) {
        let path = path_of(&created);
        let (collection, _) = path.rsplit_once('/').unwrap();
        let theirs = rig.hub.send("POST", collection, "application/json", &created).await?;
        let ours = rig.hub.live(ours).await?;
        for field in ["/data", "/metadata/annotations/blank", "/spec/replicas", "/spec/blank", POD] {
            assert_eq!(ours.pointer(field), theirs.pointer(field), "{field} of {path}");
        }
    }
    rig.assert_stays_at_rest().await
}

#[tokio::test]
async fn what_any_former_applier_set_goes_with_the_upgrade_that_drops_it() -> Result<()> {
    let rig = Rig::scripted().await?;
    let appliers = [
        ("helm-controller", "POST"),
        ("kustomize-controller", "PATCH"),
        ("made-1", "POST"),
        ("made-2", "PATCH"),
        ("untracked", "POST"),
    ];
    let containers = json!([{"name": "main", "image": "app:1"}, {"name": "sidecar", "image": "sidecar:1"}]);
    let legacy = json!({"spec": {"template": {"spec": {"hostNetwork": true, "containers": containers}}}});
    let old = appliers.map(|(name, _)| deployment(name, "").with(legacy.clone()));
    for ((manager, method), object) in appliers.into_iter().zip(&old) {
        let path = format!("/apis/apps/v1/namespaces/default/deployments?fieldManager={manager}");
        match method {
            "POST" => rig.hub.send(method, &path, "application/json", object).await?,
            _ => rig.hub.apply_as(manager, object).await?,
        };
        rig.hub
            .apply_as("watcher", &namespaced("apps/v1", "Deployment", manager).annotated("applied", "1"))
            .await?;
        rig.hub.edit_as("operator", object, json!({"metadata": {"annotations": {"updated": "1"}}})).await?;
    }
    // This clears them, and the server then tracks no field until the first apply.
    rig.hub.merge(&path_of(&old[4]), json!({"metadata": {"managedFields": [{}]}})).await?;
    rig.install("a", trying_once(&old.each_ref()).with(json!({"adopt": true}))).await?;
    // As if an adoption had left this applier's entry.
    rig.hub.apply_as("argocd-controller", &old[0]).await?;

    let new = appliers.map(|(name, _)| deployment(name, "app:2"));
    rig.install("a", trying_once(&new.each_ref())).await?;
    for object in &new {
        let live = rig.hub.live(object).await?;
        let (pod, annotations) = (&live["spec"]["template"]["spec"], &live["metadata"]["annotations"]);
        assert!(pod["hostNetwork"].is_null() && pod["containers"][1].is_null(), "{live}");
        assert!(annotations["applied"] == "1" && annotations["updated"] == "1", "{live}");
    }
    Ok(())
}

#[tokio::test]
async fn what_kubernetes_creates_in_a_new_namespace_is_no_conflict() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let account = |home| {
        namespaced("v1", "ServiceAccount", "default")
            .in_namespace(home)
            .with(json!({"automountServiceAccountToken": false}))
    };
    let root_ca = |home, pem| config_map_with("kube-root-ca.crt", json!({"ca.crt": pem})).in_namespace(home);
    // As an interrupted try leaves it. The controller that publishes the certificate does not run here.
    rig.hub.apply(&namespace("interrupted")).await?;
    rig.hub.wait_for(&path_of(&account("interrupted")), |_| true).await?;
    rig.hub.apply_as("kube-controller-manager", &root_ca("interrupted", "real")).await?;

    for home in ["interrupted", "new"] {
        // The pod of the first wave cannot start before Kubernetes has created the ServiceAccount.
        let first = deployment("first", "app:1").in_namespace(home).in_wave(-1);
        rig.create(
            home,
            trying_once(&[&first, &account(home), &root_ca(home, "stale")])
                .with(json!({"targetNamespace": home})),
        )
        .await?;
        let status =
            rig.wait_for(home, "done", |status| status.is_ready() || status.stalled().is_some()).await?;
        assert!(status.is_ready(), "{}", status.reason);
        assert_eq!(rig.hub.live(&account(home)).await?["automountServiceAccountToken"], false);
    }
    assert_eq!(rig.hub.live(&root_ca("interrupted", "")).await?["data"]["ca.crt"], "real");
    rig.assert_stays_at_rest().await
}
