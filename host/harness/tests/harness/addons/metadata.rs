//! Lookups of metadata only.

use davit_engine::k8s::Query;

use super::*;

#[test]
fn only_a_change_of_metadata_reconciles_the_addon() {
    let (rig, zones) = (Rig::start(), config_map_with("zones", "$(found)"));
    let source = config_map_with("source", "private")
        .with(json!({"metadata": {"labels": {"zone": "east", "a": "b"}}}));
    rig.create(&source);
    let lookup = Query::all("v1", "ConfigMap", "default").labelled("a", "b").metadata_only();
    rig.apply("a", rendering(&[&zones]).with(json!({"values": {"lookup": lookup}})));
    assert_eq!(rig.live(&zones).text("/data/key"), "east");

    let requests = rig.requests();
    rig.merge(&reference(&source), json!({"data": {"key": "changed"}}));
    assert_eq!(rig.requests(), requests);
    rig.merge(&reference(&source), json!({"metadata": {"labels": {"zone": "west"}}}));
    assert_eq!(rig.live(&zones).text("/data/key"), "west");
    rig.assert_stays_at_rest();
}

#[test]
fn metadata_needs_the_permission_to_read() {
    let rig = Rig::start();
    let lookup = Query::all("v1", "Secret", "default").metadata_only();
    rig.apply("a", rendering(&[&config_map("a")]).with(json!({"values": {"lookup": lookup}})));
    assert_mentions(&rig.stalled("a", "Forbidden"), &["may not read Secret default/*"]);
}
