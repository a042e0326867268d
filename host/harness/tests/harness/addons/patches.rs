//! `patches`, `images` and `imageRegistries` in an Addon's life.

use davit_engine::k8s::Object;
use davit_engine::ports::Write;
use davit_engine::render::offline::{self, OfflineRequest};
use serde_json::Map;

use super::*;
use crate::scripted::ScriptedPlugin;

const POOL: &str = "/spec/template/spec/nodeSelector/pool";

fn on_pool(target: Value, pool: &str) -> Value {
    let patch = json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": pool}}}}});
    json!({"patches": [{"target": target, "patch": patch.to_string()}]})
}

fn mirror() -> Value {
    json!({"imageRegistries": [{"from": "docker.io", "to": "mirror.example.com"}]})
}

fn with_step(action: Value) -> Value {
    json!({"version": "v2", "values": {"steps": [{"when": "before", "action": action, "irreversible": false}]}})
}

/// A field of the object of this name, in each write that has created or applied it.
fn written(rig: &Rig, name: &str, pointer: &str) -> Vec<String> {
    let field = |write| match write {
        Write::Create(object) | Write::Apply(object) if object.name() == name => {
            Some(object.text(pointer).into())
        }
        _ => None,
    };
    let mut fields: Vec<_> = rig.world.writes().into_iter().filter_map(field).collect();
    fields.dedup();
    fields
}

#[test]
fn objects_hooks_shared_crds_and_the_objects_of_steps_are_all_patched() {
    let rig = Rig::start();
    let crd = definition(EXAMPLE, "Widget").annotated(keys::SHARED, "true");
    let mut spec = rendering(&[&deployment("web", "web:1"), &hook("prepare", "pre-install"), &crd]);
    spec = spec.with(on_pool(json!({"kind": "Deployment|Job"}), "system")).with(mirror());
    let label =
        json!({"target": {"kind": "CustomResourceDefinition"}, "patch": "metadata: {labels: {a: b}}"});
    spec["patches"].as_array_mut().unwrap().push(label);
    rig.apply("a", spec);
    rig.change("a", with_step(json!({"apply": job("migrate")})));
    assert_eq!(rig.ready("a").condition(Condition::IMAGE_RULES_INCOMPLETE), None);
    for (name, image) in [("web", "web:1"), ("prepare", "hook:1"), ("migrate", "hook:1")] {
        assert_eq!(written(&rig, name, POOL), ["system"], "{name}");
        assert_eq!(written(&rig, name, IMAGE), [format!("mirror.example.com/library/{image}")]);
    }
    assert_eq!(rig.live(&crd).label("a"), Some("b"));
    rig.assert_stays_at_rest();

    // A new release that renders the same objects is compared after patching.
    rig.load("1.1.0");
    assert_eq!(rig.ready("a").revisions.applied, Some(2));
}

#[test]
fn each_edit_is_an_upgrade_that_can_be_rolled_back_and_counts_as_a_change_of_the_spec() {
    let rig = Rig::start();
    let (web, drawn) = (deployment("web", "web:1"), config_map_with("drawn", "$(draw)"));
    rig.roll_out("a", &[&web, &drawn]);
    let tag = |tag| json!({"images": [{"name": "web", "newTag": tag}]});
    for (revision, edit) in (2..).zip([on_pool(json!({"name": "web"}), "system"), tag("2"), mirror()]) {
        rig.change("a", edit);
        assert_eq!(rig.ready("a").revisions.applied, Some(revision));
    }
    assert_eq!(rig.live(&drawn).text("/data/key"), "4");

    rig.change("a", tag("broken"));
    rig.wait(300);
    rig.rolled_back("a");
    assert_eq!(rig.live(&web).text(IMAGE), "mirror.example.com/library/web:2");
    rig.assert_stays_at_rest();

    rig.annotate("a", keys::ROLLBACK, "2");
    assert_eq!([IMAGE, POOL].map(|it| rig.live(&web).text(it).to_owned()), ["web:1", "system"]);
    rig.change("a", json!({"patches": null, "images": null, "imageRegistries": null}));
    rig.ready("a");
    assert_eq!(rig.live(&web).text(POOL), "");
}

#[test]
fn an_edit_waits_for_a_plugin_that_is_missing() {
    let rig = Rig::start();
    rig.roll_out("a", &[&deployment("web", "web:1")]);
    rig.world.set_plugins([]);
    rig.change("a", mirror());
    assert!(!is_true(&rig.reports("a", &["PluginMissing"]).conditions, Condition::READY));
}

#[test]
fn a_patch_that_fails_or_matches_nothing_stalls_and_changes_nothing() {
    let rig = Rig::start();
    let web = deployment("web", "web:1");
    let misspelt = on_pool(json!({"kind": "Deployment", "name": "wbe"}), "system");
    let words = ["spec.patches[0] (kind: Deployment, name: wbe) matches no object", "Deployment default/web"];
    rig.apply("a", rendering(&[&web]).with(misspelt.clone()));
    assert_mentions(&rig.stalled("a", "PatchFailed"), &words);
    assert_eq!(rig.take_changes(), NOTHING);

    rig.roll_out("a", &[&web]);
    rig.take_changes();
    rig.change("a", misspelt);
    assert_mentions(&rig.stalled("a", "PatchFailed"), &words);
    rig.change(
        "a",
        json!({"patches": [{"target": {}, "patch": "[{op: remove, path: /spec/none}]", "optional": true}]}),
    );
    assert_mentions(&rig.stalled("a", "PatchFailed"), &["spec.patches[0]", "default/web", "/spec/none"]);
    assert_eq!((rig.take_changes().len(), rig.revisions()), (0, 1));

    rig.delete(&reference(&web));
    assert_eq!(rig.take_changes(), ["create web"]);
}

#[test]
fn the_object_of_a_step_counts_as_a_match() {
    let rig = Rig::start();
    rig.roll_out("a", &[&config_map("settings")]);
    let spec =
        with_step(json!({"apply": job("migrate")})).with(on_pool(json!({"name": "migrate"}), "system"));
    rig.change("a", spec.with(json!({"images": [{"name": "hook", "newTag": "2"}]})));
    assert_eq!(rig.ready("a").condition(Condition::IMAGE_RULES_INCOMPLETE), None);
    assert_eq!([POOL, IMAGE].map(|it| written(&rig, "migrate", it)), [["system"], ["hook:2"]]);
    rig.assert_stays_at_rest();
    rig.ready("a");
}

#[test]
fn a_patch_that_only_an_earlier_revision_matched_does_not_hold_up_a_rotation() {
    let rig = Rig::start();
    let secret = |values: Value| {
        let metadata = json!({"name": "login", "namespace": rig.world.settings().namespace});
        let data = json!({"values.yaml": values.to_string()});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
    };
    // All of the render comes from the Secret, so that its rotation drops the patched object.
    let (web, settings) = (deployment("web", "web:1"), config_map("settings"));
    let first = Object::try_from(secret(json!({"objects": [web, settings]}))).unwrap();
    rig.world.hub().create(first.clone()).unwrap();
    let spec = json!({"plugin": "scripted", "valuesFrom": [{"kind": "Secret", "name": "login"}]});
    rig.apply("a", spec.with(on_pool(json!({"name": "web"}), "system")));
    rig.ready("a");

    rig.world.hub().merge(&first.reference(), secret(json!({"objects": [settings]}))).unwrap();
    rig.wait(1);
    assert_eq!(rig.ready("a").revisions.applied, Some(2));

    rig.change("a", json!({"values": {"objects": [config_map("other")]}}));
    assert_mentions(&rig.stalled("a", "PatchFailed"), &["matches no object"]);
}

#[tokio::test]
async fn an_offline_render_is_patched_and_checked_alike() {
    let plugin = ScriptedPlugin::release("scripted", "1.0.0", "v1");
    let render = async |name: &str| {
        let request = OfflineRequest {
            values: Map::from_iter([("objects".into(), json!([deployment("web", "web:1")]))]),
            customization: serde_json::from_value(on_pool(json!({"name": name}), "system").with(mirror()))
                .unwrap(),
            ..OfflineRequest::default()
        };
        offline::render(plugin.as_ref(), request).await
    };
    let objects = render("web").await.unwrap();
    assert_eq!([POOL, IMAGE].map(|it| objects[0].text(it)), ["system", "mirror.example.com/library/web:1"]);
    assert_mentions(&render("wbe").await.unwrap_err().message, &["spec.patches[0]", "matches no object"]);
}

#[test]
fn a_secret_that_a_patch_writes_is_masked() {
    let rig = Rig::start();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}});
    let patch =
        json!({"stringData": {"password": "hunter2"}, "metadata": {"annotations": {keys::WAVE: "hunter2"}}});
    rig.apply(
        "a",
        rendering(&[&secret]).with(json!({"patches": [{"target": {}, "patch": patch.to_string()}]})),
    );
    assert_mentions(&rig.stalled("a", "InvalidObject"), &["davit.dev/wave: \"***\""]);
}

#[test]
fn a_registry_that_is_still_named_is_reported_until_it_is_patched() {
    let rig = Rig::start();
    rig.apply("a", rendering(&[&config_map_with("helper", "docker.io/library/busybox:1")]).with(mirror()));
    rig.restart();
    let warning = rig.ready("a").condition(Condition::IMAGE_RULES_INCOMPLETE).unwrap().cause();
    assert_mentions(&warning.message, &["ConfigMap default/helper names docker.io at /data/key"]);
    assert_eq!(rig.event("RegistryStillNamed"), Some(warning.message));

    rig.change("a", json!({"patches": [{"target": {}, "patch": "data: {key: mirror.example.com/busybox}"}]}));
    assert_eq!(rig.ready("a").condition(Condition::IMAGE_RULES_INCOMPLETE), None);
}
