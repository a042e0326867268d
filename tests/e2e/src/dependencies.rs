//! `dependsOn`.

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

fn depending_on(name: &str, objects: &[&Value]) -> Value {
    rendering(objects).with(json!({"dependsOn": [name]}))
}

#[tokio::test]
async fn a_dependent_is_installed_and_upgraded_after_its_dependency_and_removed_before_it() -> Result<()> {
    let rig = Rig::scripted().await?;
    let (base, top) =
        (|image| deployment("base", image), |value| config_map_with("top", json!({"key": value})));
    let audit = rig.hub.audit();
    rig.create("top", depending_on("base", &[&top("1")])).await?;
    assert!(rig.reports("top", &["DependencyNotReady", "base to be created"]).await?.is(Phase::Pending));

    for (image, value) in [("app:1", "1"), ("app:2", "2")] {
        rig.hub.testbed().break_image(image);
        rig.create("base", rendering(&[&base(image)])).await?;
        rig.create("top", depending_on("base", &[&top(value)])).await?;
        rig.reports("base", &["ImagePullBackOff"]).await?;
        rig.reports("top", &["DependencyNotReady", "base to be Ready"]).await?;
        assert!(changes(&audit)?.last().unwrap().ends_with("base"));
        rig.hub.testbed().fix_images();
        rig.ready("top").await?;
    }

    rig.hub.delete(&addon_path("base")).await?;
    rig.reports("base", &["DependentsRemain", "top"]).await?;
    rig.remove("top").await?;
    rig.gone("base").await?;
    let expected = ["create base", "create top", "update base", "update top", "delete top", "delete base"];
    assert_eq!(changes(&audit)?, expected);
    Ok(())
}

#[tokio::test]
async fn a_cycle_is_reported_by_each_of_its_addons_until_it_is_broken() -> Result<()> {
    let rig = Rig::scripted().await?;
    rig.create("a", depending_on("b", &[&config_map("a")])).await?;
    rig.create("b", depending_on("a", &[&config_map("b")])).await?;
    rig.reports("a", &["DependencyCycle", "a -> b -> a"]).await?;
    rig.reports("b", &["DependencyCycle", "b -> a -> b"]).await?;

    rig.roll_out("b", &[&config_map("b")]).await?;
    rig.ready("a").await?;
    Ok(())
}
