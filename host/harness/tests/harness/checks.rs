//! Broken plugins fail with no scenario written, and the message points at the mistake.

use davit_api::{ConditionStatus, ConditionType};
use davit_engine::health::{HealthStatus, Verdict};
use davit_engine::plugin::{CallError, HealthReport, Observation, Refusal, ReportedCondition, StepAction};
use davit_harness::{ResultPrinter, Surroundings, TestOutcome, TestSuite};
use serde_json::json;

use crate::objects::{EXAMPLE, custom, definition};
use crate::sample::{IMAGE, SamplePlugin, deployment, patch_image};

async fn output(plugin: SamplePlugin) -> String {
    output_in(plugin, Surroundings::default()).await
}

async fn output_in(plugin: SamplePlugin, surroundings: Surroundings) -> String {
    TestSuite { surroundings, ..TestSuite::new(plugin.loaded()) }
        .check()
        .await
        .iter()
        .map(|result| ResultPrinter::default().result(result))
        .collect()
}

/// Exactly one check fails, and the output has each of `parts`.
async fn assert_caught(plugin: SamplePlugin, parts: &[&str]) {
    let output = output(plugin).await;
    assert_eq!(output.lines().filter(|line| line.starts_with("FAIL")).count(), 1, "{output}");
    for part in parts {
        assert!(output.contains(part), "no {part:?} in:\n{output}");
    }
}

#[tokio::test]
async fn a_correct_plugin_passes_every_check() {
    for result in TestSuite::new(SamplePlugin::default().loaded()).check().await {
        assert!(
            matches!(result.outcome, TestOutcome::Passed),
            "{}",
            ResultPrinter::default().result(&result)
        );
        assert_eq!(result.notes, ["3 cases"]);
    }
}

#[tokio::test]
async fn a_misspelt_field_is_named_with_its_object_and_its_likely_spelling() {
    let plugin = SamplePlugin {
        tamper: |_, objects| {
            objects[0]["spec"]["template"]["spec"]["containers"][0]["imagePulPolicy"] = json!("Never")
        },
        ..SamplePlugin::default()
    };
    let fault =
        "spec.template.spec.containers[0].imagePulPolicy: unknown field (did you mean `imagePullPolicy`?)";
    let case = "v1 with the example `defaults`: a cluster would refuse Deployment web/web";
    assert_caught(plugin, &[case, fault, "3 of 3 cases fail"]).await;
}

#[tokio::test]
async fn an_always_healthy_plugin_is_caught() {
    let health = |objects: &[Observation]| {
        let healthy = Verdict { status: HealthStatus::Healthy, message: String::new() };
        let overrides = objects.iter().map(|object| (object.target.clone(), healthy.clone())).collect();
        Ok(HealthReport { overrides, ..HealthReport::default() })
    };
    let parts = [
        "when every object is absent, `health` overrides the verdict on Deployment web/web with Healthy",
        "the Addon is Running although none of its pods ever started",
        "Deployment web/web: web:v1 ImagePullBackOff",
    ];
    assert_caught(SamplePlugin { health, ..SamplePlugin::default() }, &parts).await;
}

#[tokio::test]
async fn an_always_available_component_is_caught() {
    let health = |_: &[Observation]| {
        let available = ReportedCondition {
            component: "Web".into(),
            kind: ConditionType::Available,
            status: ConditionStatus::True,
            reason: String::new(),
            message: String::new(),
            hold_for: None,
        };
        Ok(HealthReport { conditions: vec![available], ..HealthReport::default() })
    };
    let parts = ["`health` reports Web as Available, although Deployment web/web has no pods"];
    assert_caught(SamplePlugin { health, ..SamplePlugin::default() }, &parts).await;
}

#[tokio::test]
async fn a_health_that_needs_every_object_to_exist_is_caught() {
    let health = |objects: &[Observation]| match objects.iter().all(|object| object.live.is_some()) {
        true => Ok(HealthReport::default()),
        false => Err(CallError::Trapped("unwrap of None".into())),
    };
    // The timeline is shown too, since it has the plugin's log.
    let parts = ["when every object is absent, `health` fails: unwrap of None", "Deployment web/web: web:v1"];
    assert_caught(SamplePlugin { health, ..SamplePlugin::default() }, &parts).await;
}

#[tokio::test]
async fn a_patch_on_a_wrong_path_is_shown_with_the_missing_field() {
    let plugin = SamplePlugin {
        upgrade: |context| Ok(patch_image("replace", "/spec/template/spec/container/0/image", context)),
        ..SamplePlugin::default()
    };
    let parts = [
        "v1 to v2 with the example `defaults`: a patch from `upgrade` cannot be applied",
        "/spec/template/spec has no `container` (did you mean `containers`?)",
    ];
    assert_caught(plugin, &parts).await;
}

#[tokio::test]
async fn a_patch_that_a_real_server_would_silently_drop_is_caught() {
    let merge = SamplePlugin {
        upgrade: |_| Ok(StepAction::MergePatch(deployment(), json!({"spec": {"replica": 0}}))),
        ..SamplePlugin::default()
    };
    assert_caught(merge, &["spec.replica: unknown field (did you mean `replicas`?)"]).await;
    let add = SamplePlugin {
        upgrade: |context| Ok(patch_image("add", "/spec/template/spec/image", context)),
        ..SamplePlugin::default()
    };
    assert_caught(add, &["spec.template.spec.image: unknown field"]).await;
}

#[tokio::test]
async fn an_upgrade_that_changes_an_immutable_field_is_caught() {
    let plugin = SamplePlugin {
        tamper: |context, objects| {
            objects[0]["spec"]["selector"]["matchLabels"]["version"] = json!(context.version);
            objects[0]["spec"]["template"]["metadata"]["labels"]["version"] = json!(context.version);
        },
        ..SamplePlugin::default()
    };
    assert_caught(
        plugin,
        &["the upgrade does not become Ready", "spec.selector: Invalid value: field is immutable"],
    )
    .await;
}

#[tokio::test]
async fn a_generated_value_that_is_not_kept_is_caught_but_not_shown() {
    let plugin = SamplePlugin {
        tamper: |context, objects| {
            objects[1]["stringData"]["token"] = json!(format!("hush{}", context.seed.0[0]))
        },
        ..SamplePlugin::default()
    };
    let output = output(plugin).await;
    assert!(
        output.contains("the objects depend on random numbers") && output.contains("token: "),
        "{output}"
    );
    assert!(!output.contains("hush"), "{output}");
}

#[tokio::test]
async fn an_object_outside_the_permissions_is_caught() {
    let plugin = SamplePlugin {
        tamper: |_, objects| objects[1]["metadata"]["namespace"] = json!("kube-system"),
        ..SamplePlugin::default()
    };
    assert_caught(plugin, &["Forbidden", "Secret kube-system/login", "(an earlier check failed)"]).await;
}

#[tokio::test]
async fn an_upgrade_that_the_plugin_refuses_is_left_out_and_counted() {
    let plugin = SamplePlugin {
        upgrade: |context| match context.version.as_str() {
            "v3" => Err(CallError::Refused(Box::new(Refusal {
                message: "reinstall".into(),
                ..Refusal::default()
            }))),
            _ => Ok(patch_image("replace", IMAGE, context)),
        },
        ..SamplePlugin::default()
    };
    let output = output(plugin).await;
    assert!(
        !output.contains("FAIL") && output.contains("(1 case; 2 left out: the plugin refuses them)"),
        "{output}"
    );
}

#[tokio::test]
async fn a_volume_that_the_host_keeps_is_no_leftover() {
    let mut plugin = SamplePlugin {
        tamper: |_, objects| {
            objects
                .push(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "data"}}))
        },
        ..SamplePlugin::default()
    };
    let rule = serde_json::from_value(json!({"kinds": ["PersistentVolume"]})).unwrap();
    plugin.description.permissions.write.push(rule);
    let output = output(plugin).await;
    assert!(!output.contains("FAIL"), "{output}");
}

#[tokio::test]
async fn each_thing_that_a_server_would_refuse_or_davit_would_ignore_is_named() {
    let plugin = SamplePlugin {
        tamper: |_, objects| {
            objects[0]["metadata"] = json!({"name": "Web_1", "annotations": {"davit.dev/waves": "1"}});
            objects[0]["spec"]["template"]["spec"] = json!({"volumes": [{"name": "data"}], "containers": [{
                "name": "web",
                "imagePullPolicy": "never",
                "resources": {"limits": {"memory": "1GB"}},
                "volumeMounts": [{"name": "date", "mountPath": "/data"}],
            }]});
        },
        ..SamplePlugin::default()
    };
    let parts = [
        "metadata.name: must be at most 253 lower-case letters",
        "containers[0].image: required",
        "imagePullPolicy: must be one of Always, IfNotPresent, Never (did you mean `Never`?)",
        "resources.limits.memory: must be a quantity",
        "volumeMounts[0].name: the pod has no such volume (did you mean `data`?)",
        "davit.dev/waves has no effect (did you mean `davit.dev/wave`?)",
    ];
    assert_caught(plugin, &parts).await;
}

#[tokio::test]
async fn a_step_that_cannot_follow_an_interrupted_one_is_caught() {
    let mut plugin = SamplePlugin {
        tamper: |context, objects| objects[0]["spec"]["replicas"] = context.values["replicas"].clone(),
        // With another count this is another step, which finds that the first has changed the image.
        upgrade: |context| {
            Ok(StepAction::JsonPatch(
                deployment(),
                json!([
                    {"op": "test", "path": IMAGE, "value": "web:v1"},
                    {"op": "replace", "path": IMAGE, "value": "web:v2"},
                    {"op": "replace", "path": "/spec/replicas", "value": context.values["replicas"]},
                ]),
            ))
        },
        steps_only_between_versions: true,
        ..SamplePlugin::default()
    };
    plugin.description.versions.truncate(2);
    plugin.description.values_schema =
        Some(json!({"properties": {"replicas": {"type": "integer", "default": 2}}}));
    assert_caught(
        plugin,
        &["v1 to v2 with the example `defaults`, and values.replicas edited in the middle"],
    )
    .await;
}

#[tokio::test]
async fn what_a_plugin_lacks_is_supplied_by_the_flag_that_the_failure_names() {
    let needy = || {
        let mut plugin = SamplePlugin {
            tamper: |context, objects| {
                objects[0]["spec"]["template"]["spec"]["containers"][0]["image"] =
                    context.values["image"].clone();
                objects[1]["metadata"]["namespace"] = json!("tools");
                objects.push(custom("Widget", "w"));
            },
            ..SamplePlugin::default()
        };
        plugin.description.versions.truncate(1);
        plugin.description.permissions.write.push(serde_json::from_value(json!({"kinds": ["*"]})).unwrap());
        plugin
    };
    let supplied = |flags: usize| Surroundings {
        values: (flags > 0).then(|| ("image".into(), json!("web:1"))).into_iter().collect(),
        namespace: (flags > 1).then(|| "tools".into()),
        objects: (flags > 2).then(|| definition(EXAMPLE, "Widget").try_into().unwrap()).into_iter().collect(),
    };
    for (flags, advice) in
        ["--set KEY=VALUE", "--namespace NS", "its CRD with --objects FILE"].iter().enumerate()
    {
        let output = output_in(needy(), supplied(flags)).await;
        assert!(output.contains("FAIL") && output.contains(advice), "{output}");
    }
    let output = output_in(needy(), supplied(3)).await;
    assert!(!output.contains("FAIL"), "{output}");
}

#[tokio::test]
async fn nulls_are_checked_as_the_host_sends_them() {
    let mut plugin = SamplePlugin {
        tamper: |_, objects| {
            objects[1]["type"] = json!("kubernetes.io/tls");
            objects[1]["data"] = json!({"tls.crt": null, "tls.key": null});
            let (mut crd, mut widget) = (definition(EXAMPLE, "Widget"), custom("Widget", "w"));
            let spec = json!({"type": "object", "required": ["size"], "properties": {"size": {"type": "integer", "nullable": true}}});
            crd["spec"]["versions"][0]["schema"] =
                json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
            widget["spec"] = json!({"size": null});
            objects.extend([crd, widget]);
        },
        ..SamplePlugin::default()
    };
    plugin.description.versions.truncate(1);
    plugin.description.permissions.write.push(serde_json::from_value(json!({"kinds": ["*"]})).unwrap());
    let output = output(plugin).await;
    assert!(!output.contains("FAIL"), "{output}");
}

#[tokio::test]
async fn another_edit_interrupts_the_upgrade_if_the_first_fails_even_at_rest() {
    let mut plugin = SamplePlugin {
        tamper: |context, objects| objects[0]["spec"]["minReadySeconds"] = context.values["delay"].clone(),
        // It fails for any new delay, and also after an earlier step that no apply has followed.
        upgrade: |context| {
            Ok(StepAction::JsonPatch(
                deployment(),
                json!([
                    {"op": "test", "path": "/spec/minReadySeconds", "value": context.values["delay"]},
                    {"op": "replace", "path": "/spec/minReadySeconds", "value": 100 + context.revision},
                ]),
            ))
        },
        ..SamplePlugin::default()
    };
    plugin.description.versions.truncate(2);
    plugin.description.values_schema =
        Some(json!({"properties": {"delay": {"type": "integer", "default": 1}}}));
    assert_caught(plugin, &["and patches edited in the middle"]).await;
}
