//! The oldest Kubernetes that is supported as hub, and as target. `make test-oldest` runs these.

use davit_api::keys;
use davit_engine::k8s::Object;
use davit_engine::ports::{ClusterError, Write};
use davit_testbed::{Host, Testbed, paths};

use crate::manifests::pipe;
use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

const OLDEST_TARGET: u32 = 21;
const OLDEST_HUB: u32 = 25;
const OLDEST_FOR_MANIFESTS: u32 = 30;

/// Takes the Addon `a` through its life on `target`. An empty `cluster_name` is the hub.
async fn whole_life(rig: &Rig, cluster_name: &str, target: &Cluster) -> Result<()> {
    let spec = |objects: &[&Value]| rendering(objects).with(json!({"clusterName": cluster_name}));
    let (web, dropped, password) =
        (service("web"), service("dropped"), secret("password", json!({"a": "b"})));
    let (settings, hook) = (config_map("settings"), hook("migration", "pre-install,pre-upgrade"));
    // These servers have no aggregated discovery, so the new group is fetched by itself.
    let (crd, widget) = (definition("Widget", &["v1"]), custom("Widget", "widget"));
    let always = [&web, &password, &settings, &hook, &crd, &widget];
    let (old, new, audit) = (deployment("web", "web:1"), deployment("web", "web:2"), target.audit());

    rig.install("a", spec(&[&always[..], &[&old, &dropped]].concat())).await?;
    assert_eq!(target.present(&[&widget, &dropped]).await?, ["widget", "dropped"]);
    let address = target.live(&web).await?["spec"]["clusterIP"].take();

    rig.install("a", spec(&[&always[..], &[&new]].concat())).await?;
    assert_eq!(tapp::image_of(&target.live(&new).await?), "web:2");
    assert_eq!(target.live(&web).await?["spec"]["clusterIP"], address);
    assert_eq!(target.present(&[&dropped]).await?, [""; 0]);
    assert_eq!(names_in(&audit, "create")?.iter().filter(|name| *name == "migration").count(), 2);

    for (object, field, edited) in [
        (&settings, "/data/key", json!("edited")),
        (&web, "/spec/selector/app", json!("other")),
        (&widget, "/spec/size", json!(2)),
        (&new, "/spec/template/spec/containers/0/image", json!("someone/else:1")),
    ] {
        target
            .json_patch(&path_of(object), json!([{"op": "replace", "path": field, "value": edited}]))
            .await?;
        target.wait_for(&path_of(object), |live| live.pointer(field) == object.pointer(field)).await?;
    }
    target.delete(&path_of(&web)).await?;
    target.wait_for(&path_of(&web), |_| true).await?;
    rig.ready("a").await?;

    rig.settle().await?;
    let at_rest = target.audit();
    rig.annotate("a", "example.com/wake", "1").await?;
    rig.settle().await?;
    assert_eq!(changes(&at_rest)?, [""; 0]);

    rig.remove("a").await?;
    assert_eq!(target.present(&[&web, &password, &settings, &widget, &new]).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
#[ignore = "make test-oldest runs it"]
async fn an_addon_goes_through_its_life_on_the_oldest_hub_and_on_the_oldest_target() -> Result<()> {
    let (hub, edge) = tokio::try_join!(Cluster::old(OLDEST_HUB), Cluster::old(OLDEST_TARGET))?;
    let rig = Rig::scripted_on(hub).await?;
    let registered = fleet::register(&rig.hub, Host::NAMESPACE, edge.davit().kubeconfig(), json!({})).await?;
    whole_life(&rig, "", &rig.hub).await?;
    whole_life(&rig, "edge", &edge).await?;

    rig.load(paths::plugin("tapp-controller")?).await?;
    let spec = json!({"clusterName": "edge", "version": "v1.1.1", "values": {"registration": "self"}});
    rig.install("tapp", tapp::spec(spec)).await?;
    assert_eq!(edge.existing(&tapp::OBJECTS).await?, tapp::OBJECTS);
    rig.change("tapp", json!({"version": "v1.2.1"})).await?;
    rig.ready("tapp").await?;
    assert_eq!(tapp::image_of(&edge.get(tapp::DEPLOYMENT).await?), tapp::image("v1.2.1"));

    // The oldest hub is the first that enforces this rule of the CRD.
    assert_eq!(code(&rig.change("tapp", json!({"clusterName": "other"})).await), Some(422));
    rig.remove("tapp").await?;
    assert_eq!(edge.existing(&tapp::OBJECTS).await?, tapp::NONE);
    assert!(!rig.hub.get(&registered).await?["status"].to_string().contains("UnsupportedVersion"));
    assert!(!rig.host.log(usize::MAX).contains("too old"));
    Ok(())
}

#[tokio::test]
#[ignore = "make test-oldest runs it"]
async fn on_the_oldest_target_a_create_changes_no_existing_service_and_a_host_warns_of_its_hub() -> Result<()>
{
    let cluster = Cluster::old(OLDEST_TARGET).await?;
    let client = davit_controller::connect(cluster.davit().config().await?, "davit")?;
    let web = |by| service("web").with(json!({"metadata": {"labels": {"by": by}}}));
    client.write(Write::Create(Object::try_from(web("first"))?)).await?;
    let created = cluster.live(&web("")).await?;
    assert_eq!(created["metadata"]["managedFields"][0]["operation"], "Apply");

    let again = client.write(Write::Create(Object::try_from(web("second"))?)).await;
    assert!(matches!(again, Err(ClusterError::Conflict(_))), "{again:?}");
    // What the client's second request meets if someone creates the Service after its first.
    let raced = web("second").with(json!({"metadata": {"resourceVersion": "absent"}}));
    assert_mentions(&format!("{:#}", cluster.apply(&raced).await.unwrap_err()), &[r#"parsing "absent""#]);
    assert_eq!(cluster.live(&web("")).await?, created);

    let rig = Rig::with_plugin(cluster, &paths::plugin("tapp-controller")?).await?;
    assert_mentions(&fleet::logged(&rig.host, "the hub is too old").await?, &["v1.21.", "1.25 or later"]);
    rig.install("tapp", tapp::spec(json!({}))).await?;
    assert_eq!(rig.hub.get(tapp::SERVICE).await?["metadata"]["labels"][keys::MANAGED], "true");
    assert_eq!(rig.hub.find(tapp::CRD).await?, None, "`auto` means `self` here");
    Ok(())
}

#[tokio::test]
#[ignore = "make test-oldest runs it"]
async fn the_manifests_apply_on_the_oldest_version_that_they_name() -> Result<()> {
    let applied = pipe(&Testbed::start_old(OLDEST_FOR_MANIFESTS).await?, &[], &["apply"]).await?;
    assert_mentions(
        &applied,
        &["validatingadmissionpolicy.admissionregistration.k8s.io/davit-in-use created"],
    );
    Ok(())
}
