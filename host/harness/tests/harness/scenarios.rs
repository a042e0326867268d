//! What scenarios can show, and what a person reads when one fails.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use davit_harness::{Occurrence, ResultPrinter, Scenario, TestResult, TestSuite, TimelineEntry, junit};
use serde_json::{Value, json};

use crate::sample::SamplePlugin;

const MANUAL: &str = include_str!("../../../../docs/scenarios.md");

fn suite() -> TestSuite {
    TestSuite::new(SamplePlugin::default().loaded())
}

async fn run_at(suite: &TestSuite, path: &Path, text: &str) -> TestResult {
    suite.run(&Scenario::parse(path, text.into()).unwrap()).await
}

async fn run(suite: &TestSuite, text: &str) -> TestResult {
    run_at(suite, Path::new("scenarios/web.yaml"), text).await
}

fn printed(result: &TestResult) -> String {
    ResultPrinter::default().result(result)
}

/// The manual's fenced block that contains `text`.
fn block(text: &str) -> &'static str {
    let block = MANUAL.split("```").skip(1).step_by(2).find(|block| block.contains(text)).unwrap();
    block.split_once('\n').unwrap().1
}

#[tokio::test]
async fn the_manuals_scenario_of_lookups_and_kept_values_passes_through_every_crash() {
    let result = run(&TestSuite { crash_everywhere: true, ..suite() }, block("$remember: first")).await;
    assert!(!result.failed() && result.notes[0].starts_with("survives"), "{}", printed(&result));
}

#[tokio::test]
async fn a_scenario_edits_patches_and_image_rules_and_prints_their_warnings() {
    let scenario = "\
steps:
  - install:
      imageRegistries: [{from: docker.io, to: mirror.example.com}]
      patches: [{target: {kind: Secret}, patch: 'stringData: {helper: docker.io/library/busybox}'}]
  - change: {images: [{name: web, newTag: v9}], patches: null}
  - expect:
      phase: Running
      objects:
        Deployment/web:
          spec.template.spec.containers[0].image: mirror.example.com/library/web:v9
  - change:
      patches: [{target: {kind: Secret}, patch: '[{op: add, path: /metadata/namespace, value: kube-system}]'}]
  - expect:
      conditions: {Stalled: {reason: Forbidden, message: may not write Secret kube-system/login}}
";
    let result = run(&TestSuite { crash_everywhere: true, ..suite() }, scenario).await;
    let output = printed(&result);
    assert!(!result.failed() && output.contains("warning: imageRegistries"), "{output}");
    assert!(output.contains("Secret web/login names docker.io at /stringData/helper"), "{output}");
}

#[tokio::test]
async fn a_failure_reads_as_the_manual_shows_it() {
    let scenario = "\
scenario: An install takes the newest image
steps:
  - pods: stuck
  - install: {version: v1}
  - expect:
      phase: Running
      objects:
        Deployment/web:
          spec.template.spec.containers[0].image: web:v2
";
    let output = printed(&run(&suite(), scenario).await);
    let mut printed = output.lines();
    for shown in block("FAIL").lines() {
        let fits =
            |line: &str| shown.strip_suffix("...").map_or(line == shown, |start| line.starts_with(start));
        assert!(printed.any(fits), "no {shown:?} in its place in:\n{output}");
    }
}

#[tokio::test]
async fn every_kind_of_expectation_can_fail() {
    for (expectation, complaint) in [
        ("phase: Gone", "the phase is Running, not Gone"),
        ("version: v2", r#"the last healthy version is "v1", not "v2""#),
        ("reason: quota", "status.reason does not contain the text"),
        ("conditions: {Ready: false}", "Ready is True, not False"),
        ("conditions: {Redy: true}", "no condition Redy (did you mean `Ready`?)"),
        ("conditions: {Ready: {reason: Luck}}", "not Luck"),
        ("conditions: {Ready: {message: luck}}", "the message of Ready does not contain"),
        ("status: {revisions.applied: 2}", "revisions.applied of the status is not as expected"),
        ("objects: {Deployment/wob: {}}", "Deployment/wob does not exist (did you mean `Deployment/web`?)"),
        ("objects: {Deployment/web: {spec.replica: 2}}", "no field `replica` (did you mean `replicas`?)"),
        ("objects: {Deployment/default/web: {}}", "does not exist"),
        ("absent: [Deployment.apps/web/web]", "Deployment.apps/web/web exists"),
        ("absent: [Deploymnt/web]", "no kind `Deploymnt` (did you mean `Deployment`?)"),
        ("installed: [Deployment/web, Service/web]", "Service/web is missing"),
        ("installed: []", "Secret/login is there too"),
        ("events: [Upgraded]", "there was no event Upgraded"),
        ("events: []", "there were events"),
        ("writes: 0", "writes since the previous expect, not 0"),
    ] {
        let output = printed(
            &run(&suite(), &format!("steps:\n- install: {{}}\n- expect:\n    {expectation}\n")).await,
        );
        assert!(
            output.contains("scenarios/web.yaml:4, step 2") && output.contains(complaint),
            "{expectation}:\n{output}"
        );
    }
}

#[tokio::test]
async fn a_step_that_cannot_be_carried_out_fails_at_its_line() {
    for (step, complaint) in [
        ("delete: Service/web", "Service/web does not exist"),
        ("install: {}", "already exists"),
        ("edit: {Deployment/web: {spec.replicas: many}}", "spec.replicas: must be of type integer"),
        ("edit: {Deployment/web: {status.replicas: 0}}", "use a `pods` step"),
        ("create: [{apiVersion: a.b/v1, kind: C, metadata: {name: c}}]", "does not serve a.b/v1 C"),
    ] {
        let output = printed(
            &run(&suite(), &format!("steps:\n- install: {{}}\n- {step}\n- expect: {{writes: 0}}")).await,
        );
        assert!(
            output.contains("scenarios/web.yaml:3, step 2") && output.contains(complaint),
            "{step}:\n{output}"
        );
    }
}

#[tokio::test]
async fn no_failure_shows_a_secrets_value() {
    for fields in ["stringData.url: x", "stringData: {url: x}", "data.url: x", "data: []"] {
        let scenario =
            format!("steps: [{{install: {{}}}}, {{expect: {{objects: {{Secret/login: {{{fields}}}}}}}}}]");
        let output = printed(&run(&suite(), &scenario).await);
        assert!(output.contains("a Secret's values are not shown"), "{output}");
        assert!(!output.contains("localhost") && !output.contains("aHR0cHM6"), "{output}");
    }
}

#[tokio::test]
async fn a_snapshot_is_written_only_on_request_and_then_compared() {
    let folder = tempfile::tempdir().unwrap();
    let (path, file) = (folder.path().join("s.yaml"), folder.path().join("snapshots/web.yaml"));
    let at = |version: &str| format!("steps: [{{install: {{version: {version}}}}}, {{snapshot: web}}]");

    assert!(printed(&run_at(&suite(), &path, &at("v1")).await).contains("run with --update to write it"));
    assert!(!file.exists());
    assert!(!run_at(&TestSuite { update_snapshots: true, ..suite() }, &path, &at("v1")).await.failed());
    let written = fs::read_to_string(&file).unwrap();
    assert!(written.contains("password: (hidden)") && !written.contains("davit.dev"), "{written}");

    fs::write(&file, written.replace('\n', "\r\n")).unwrap();
    assert!(!run_at(&suite(), &path, &at("v1")).await.failed());
    let output = printed(&run_at(&suite(), &path, &at("v2")).await);
    let changed =
        |sign, image| output.lines().any(|line| line.trim_start().starts_with(sign) && line.contains(image));
    assert!(changed('-', "web:v1") && changed('+', "web:v2"), "{output}");
}

#[tokio::test]
async fn another_release_can_be_swapped_in() {
    let mut next = SamplePlugin {
        digest: || "sha256:02",
        tamper: |_, objects| objects[0]["spec"]["replicas"] = json!(3),
        ..SamplePlugin::default()
    };
    next.description.plugin_version.major = 2;
    let suite = TestSuite { others: [("scenarios/next.wasm".into(), next.loaded())].into(), ..suite() };
    let scenario = "
steps:
  - install: {}
  - plugin: next.wasm
  - expect: {events: [Upgraded], objects: {Deployment/web: {spec.replicas: 3}}}
  - plugin: missing
  - expect: {conditions: {PluginLoaded: false}}
";
    let result = run(&suite, scenario).await;
    assert!(!result.failed(), "{}", printed(&result));
}

#[tokio::test]
async fn crashing_everywhere_finds_a_state_that_depends_on_where_the_host_died() {
    static RENDERS: AtomicU64 = AtomicU64::new(0);
    let impure = SamplePlugin {
        tamper: |_, objects| {
            objects[0]["spec"]["minReadySeconds"] = RENDERS.fetch_add(1, Ordering::Relaxed).into()
        },
        ..SamplePlugin::default()
    };
    let suite = TestSuite { crash_everywhere: true, ..TestSuite::new(impure.loaded()) };
    let output = printed(&run(&suite, "steps: [{install: {}}, {expect: {phase: Running}}]").await);
    assert!(output.contains("with the host killed after write 1 (patch Addon davit-system/web)"), "{output}");
    assert!(output.contains("minReadySeconds") && output.contains("killed, and started again"), "{output}");
}

#[tokio::test]
async fn a_hot_reconcile_loop_is_reported() {
    static LOOKS: AtomicU64 = AtomicU64::new(0);
    let digest = || &*format!("sha256:{}", LOOKS.fetch_add(1, Ordering::Relaxed)).leak();
    let suite = TestSuite::new(SamplePlugin { digest, ..SamplePlugin::default() }.loaded());
    let output = printed(&run(&suite, "steps: [{install: {}}, {expect: {phase: Running}}]").await);
    assert!(output.contains("step 1") && output.contains("the host never comes to rest"), "{output}");
}

#[tokio::test]
async fn markup_and_control_characters_stay_text() {
    let result =
        run(&suite(), r#"{scenario: "<a> & \"b\" \e[2J", steps: [{expect: {phase: Running}}]}"#).await;
    assert!(!printed(&result).contains('\x1b'));
    let report = junit("web", &[result]);
    assert!(report.contains(r#"tests="1" failures="1""#), "{report}");
    assert!(report.contains("name=\"&lt;a&gt; &amp; &quot;b&quot; \u{fffd}[2J\""), "{report}");
    assert!(report.contains(r#"<failure message="the Addon does not exist">"#), "{report}");
}

#[test]
fn the_published_schema_is_fresh() {
    let published: Value =
        serde_json::from_str(include_str!("../../../../docs/scenario.schema.json")).unwrap();
    assert!(published == Scenario::json_schema(), "run `davit plugin schema > docs/scenario.schema.json`");
}

#[test]
fn the_schema_accepts_every_shipped_scenario_and_refuses_unknown_keys() {
    let schema = jsonschema::validator_for(&Scenario::json_schema()).unwrap();
    let plugins = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../plugins")).unwrap();
    let entries =
        plugins.filter_map(|plugin| fs::read_dir(plugin.unwrap().path().join("scenarios")).ok()).flatten();
    let shipped: Vec<_> =
        entries.filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok()).collect();
    assert!(!shipped.is_empty());
    for text in shipped.iter().map(String::as_str).chain([block("pods: stuck"), block("$remember: first")]) {
        let scenario = davit_yaml::value(text.as_bytes()).unwrap();
        assert_eq!(schema.validate(&scenario).map_err(|error| error.to_string()), Ok(()), "{text}");
    }
    for step in [
        json!({"install": {"verison": "v1"}}),
        json!({"expect": {"phas": "Gone"}}),
        json!({"pods": "broken"}),
    ] {
        assert!(!schema.is_valid(&json!({"steps": [step]})), "{step}");
    }
}

#[tokio::test]
async fn a_refusal_or_a_pod_rule_respects_the_namespace_and_refuses_a_misspelt_kind() {
    for step in ["refuse: {times: always, object: NAME}", "pods: {are: stuck, of: NAME}"] {
        let outcome = async |name| {
            let step = step.replace("NAME", name);
            let text = format!("scenario: s\nsteps: [{step}, install: {{}}, expect: {{phase: Running}}]");
            let result = run(&suite(), &text).await;
            (result.failed(), printed(&result).contains("has no kind"))
        };
        assert_eq!(outcome("Deployment/elsewhere/web").await, (false, false), "{step}");
        assert_eq!(outcome("Deployment/web/web").await, (true, false), "{step}");
        assert_eq!(outcome("Deploymnet/web").await, (true, true), "{step}");
    }
}

#[tokio::test]
async fn a_custom_resource_needs_no_status_in_a_scenario_and_a_check_wins_over_the_plugin() {
    let mut plugin = SamplePlugin {
        tamper: |_, objects| {
            let certificate = json!({"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"name": "tls"}});
            objects.extend([crate::objects::definition("cert-manager.io/v1", "Certificate"), certificate]);
        },
        health: |objects| {
            let broken = objects.iter().filter(|it| {
                it.live.as_ref().is_some_and(|live| live.at("/status/conditions/0/reason") == "Expired")
            });
            let verdict = davit_engine::health::Verdict {
                status: davit_engine::health::HealthStatus::Degraded,
                message: "says the plugin".into(),
            };
            let overrides = broken.map(|it| (it.target.clone(), verdict.clone())).collect();
            Ok(davit_engine::plugin::HealthReport { overrides, ..Default::default() })
        },
        ..SamplePlugin::default()
    };
    plugin.description.permissions =
        serde_json::from_value(json!({"write": [{"kinds": ["*"]}], "read": [{"kinds": ["*"]}]})).unwrap();
    let scenario = "
steps:
  - install: {}
  - expect: {phase: Running, conditions: {Ready: true}}
  - edit: {Certificate/tls: {status.conditions: [{type: Ready, status: 'False', reason: Expired}]}}
  - expect: {conditions: {Ready: false}, reason: says the plugin}
  - change: {healthChecks: [{apiVersion: cert-manager.io/v1, kind: Certificate, current: 'has(status.conditions)'}]}
  - expect: {conditions: {Ready: true}}
";
    let result = run(&TestSuite::new(plugin.loaded()), scenario).await;
    assert!(!result.failed(), "{}", printed(&result));
}

#[tokio::test]
async fn the_manuals_scenario_upgrades_the_cluster_and_changes_its_apis_and_labels() {
    let plugin = SamplePlugin {
        tamper: |context, objects| {
            let cluster = &context.cluster;
            let serves = |api| cluster.api_versions.contains(api).to_string();
            objects.push(
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cluster"}, "data": {
                    "region": cluster.labels["region"],
                    "kubernetes": cluster.kubernetes_version,
                    "policies": serves("policy/v1beta1/PodSecurityPolicy"),
                    "monitors": serves("monitoring.coreos.com/v1/ServiceMonitor"),
                }}),
            );
        },
        ..SamplePlugin::default()
    };
    let withdrawn = "
  - cluster: {apis: {monitoring.coreos.com/v1: false}}
  - wait: 1m
  - expect: {objects: {ConfigMap/cluster: {data.monitors: 'false'}}}";
    let scenario = block("The addon follows its cluster").to_owned() + withdrawn;
    let result = run(&TestSuite::new(plugin.loaded()), &scenario).await;
    assert!(!result.failed(), "{}", printed(&result));
}

#[tokio::test]
async fn a_misspelt_annotation_fails_a_scenario_that_does_not_expect_the_warning() {
    let steps = "steps:\n- install: {}\n- annotate: {davit.dev/retyr: '1'}\n- expect: ";
    let result = run(&suite(), &format!("{steps}{{phase: Running}}")).await;
    assert!(result.failed() && printed(&result).contains("(did you mean `davit.dev/retry`?)"));
    assert!(!run(&suite(), &format!("{steps}{{events: [UnknownAnnotation]}}")).await.failed());
}

#[tokio::test]
async fn only_the_hosts_objects_are_held_to_all_of_a_servers_rules() {
    let scenario = "
given: [{apiVersion: v1, kind: Service, metadata: {name: Sketch}}]
steps:
  - install: {values: {extras: [Odd_Name]}}
  - expect: {reason: 'ConfigMap \"Odd_Name\" is invalid: metadata.name', objects: {Service/Sketch: {}}}";
    let result = run(&suite(), scenario).await;
    assert!(!result.failed(), "{}", printed(&result));
}

#[tokio::test]
async fn a_scenarios_own_values_and_objects_win_over_those_of_the_flags() {
    let site = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"domain": "flag.example", "more": "1"},
        "metadata": {"name": "site", "uid": "from-a-cluster", "resourceVersion": "7"}});
    let surroundings = davit_harness::Surroundings {
        values: [("extras".into(), json!(["a"])), ("other".into(), json!(1))].into_iter().collect(),
        namespace: Some("tools".into()),
        objects: vec![site.try_into().unwrap()],
    };
    let scenario = "
given: [{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {domain: own.example}}]
steps:
  - install: {values: {extras: [b]}}
  - expect:
      absent: [ConfigMap/a]
      objects:
        Addon/web: {spec.values.other: 1}
        ConfigMap/site: {data.more: '1'}
        Secret/tools/login: {stringData.url: 'https://own.example'}";
    let result = run(&TestSuite { surroundings, ..suite() }, scenario).await;
    assert!(!result.failed(), "{}", printed(&result));
}

#[tokio::test]
async fn a_report_leaves_out_what_the_plugin_has_logged() {
    let mut result = run(&suite(), "steps: [install: {}, expect: {phase: Failed}]").await;
    let what = Occurrence::Log("web render: the password is hush".into());
    result.timeline.push(TimelineEntry { at: Default::default(), what });
    assert!(printed(&result).contains("hush"));
    let report = junit("web", &[result]);
    assert!(report.contains("step 1: install") && !report.contains("hush"), "{report}");
}

#[tokio::test]
async fn an_ignored_field_of_a_lists_item_outlasts_a_repair() {
    let scenario = "
steps:
  - install: {ignoreFields: [{kind: Deployment, paths: [/spec/template/spec/containers/0/image]}]}
  - edit: {Deployment/web: {'spec.template.spec.containers[0].image': 'web:own', spec.replicas: 7}}
  - expect:
      phase: Running
      objects: {Deployment/web: {'spec.template.spec.containers[0].image': 'web:own', spec.replicas: 2}}";
    let result = run(&suite(), scenario).await;
    let is_refused = result.timeline.iter().any(|entry| matches!(entry.what, Occurrence::Write(_, Some(_))));
    assert!(!result.failed() && !is_refused, "{}", printed(&result));
}

/// The sample plugin, which also renders the objects in the value `more`.
fn suite_with_more() -> TestSuite {
    let mut plugin = SamplePlugin {
        tamper: |context, objects| {
            objects.extend(context.values["more"].as_array().into_iter().flatten().cloned())
        },
        ..SamplePlugin::default()
    };
    plugin.description.permissions.write.push(serde_json::from_value(json!({"kinds": ["*"]})).unwrap());
    TestSuite::new(plugin.loaded())
}

#[tokio::test]
async fn a_service_that_changes_its_type_loses_the_fields_of_the_old_one() {
    let service = |kind| {
        json!({"values": {"more": [{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"},
            "spec": {"type": kind, "ports": [{"port": 80}]}}]}})
    };
    let steps = json!({"steps": [
        {"install": service("NodePort")},
        {"edit": {"Service/web": {"spec.externalTrafficPolicy": "Local"}}},
        {"change": service("ClusterIP")},
        {"expect": {"objects": {"Service/web": {"spec.type": "ClusterIP", "spec.externalTrafficPolicy": null}}}},
    ]});
    let result = run(&suite_with_more(), &steps.to_string()).await;
    assert!(!result.failed(), "{}", printed(&result));
}

#[tokio::test]
async fn an_older_release_is_not_held_to_the_rules_of_later_ones() {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": pod["containers"]}});
    let set = json!({"serviceName": "a.b", "selector": {"matchLabels": {"a": "b"}}, "template": template});
    let job =
        json!({"schedule": "CRON_TZ=UTC 0 2 * * *", "jobTemplate": {"spec": {"template": {"spec": pod}}}});
    let scaler = json!({"maxReplicas": 2, "scaleTargetRef": {"kind": "Deployment", "name": "other"}});
    for (api_version, kind, spec) in [
        ("apps/v1", "StatefulSet", set),
        ("batch/v1", "CronJob", job),
        ("autoscaling/v2", "HorizontalPodAutoscaler", scaler),
    ] {
        let object =
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a.b"}, "spec": spec});
        for (release, expected) in
            [("v1.24.17", json!({"phase": "Running"})), ("v1.34.3", json!({"reason": "is invalid"}))]
        {
            let steps = json!([{"install": {"values": {"more": [object]}}}, {"expect": expected}]);
            let result =
                run(&suite_with_more(), &json!({"kubernetes": release, "steps": steps}).to_string()).await;
            assert!(!result.failed(), "{}", printed(&result));
        }
    }
}

#[tokio::test]
async fn a_given_status_wins_over_that_of_the_flags() {
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"},
        "status": {"phase": "Pending", "capacity": {"cpu": "1"}}});
    let surroundings =
        davit_harness::Surroundings { objects: vec![node.try_into().unwrap()], ..Default::default() };
    let scenario = "
given: [{apiVersion: v1, kind: Node, metadata: {name: 'n'}, status: {phase: Running}}]
steps: [expect: {objects: {Node/n: {status.phase: Running, status.capacity.cpu: '1'}}}]";
    let result = run(&TestSuite { surroundings, ..suite() }, scenario).await;
    assert!(!result.failed(), "{}", printed(&result));
}

#[tokio::test]
async fn an_annotation_that_works_only_elsewhere_is_warned_of() {
    let template = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": {"template": {
        "metadata": {"annotations": {"davit.dev/wave": "1"}},
        "spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]},
    }}});
    for (step, words) in [
        (json!({"annotate": {"davit.dev/prune": "false"}}), "belongs on an object that a plugin renders"),
        (json!({"annotate": {"davit.dev/adopt": "true"}}), "davit.dev/adopt has no effect"),
        (json!({"annotate": {"davit.dev/cluster-api": "true"}}), "belongs on a TargetCluster"),
        (json!({"change": {"values": {"more": [template]}}}), "has no effect on the pod template"),
    ] {
        let steps = json!({"steps": [{"install": {}}, step, {"expect": {"phase": "Running"}}]});
        let result = run(&suite_with_more(), &steps.to_string()).await;
        assert!(result.failed() && printed(&result).contains(words), "{words}: {}", printed(&result));
    }
}
