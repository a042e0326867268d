//! What a guest sees, and what comes back from it.

use std::net::TcpListener;
use std::time::Duration;

use davit_api::{ConditionStatus, ConditionType};
use davit_engine::health::HealthStatus;
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::plugin::{
    CallError, Context, LookupResult, Moment, Operation, Plugin, Previous, Seed, StepAction,
};
use serde_json::{Value, json};

use crate::{SANDBOX, SCRIPTED, UNRULY, context, guest, release};

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

async fn data(plugin: &dyn Plugin, context: &Context) -> Value {
    plugin.render(context).await.unwrap().objects[0].at("/data").clone()
}

#[tokio::test]
async fn a_guest_reaches_no_file_variable_or_socket() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let values = json!({"do": "probe", "n": listener.local_addr().unwrap().port()});
    let seen = data(&release(&UNRULY), &context(values)).await;
    assert_eq!([&seen["files"], &seen["environment"], &seen["network"]], ["false"; 3]);
}

#[tokio::test]
async fn time_and_randomness_come_from_the_context_alone() {
    let (plugin, mut context) = (release(&UNRULY), context(json!({"do": "probe"})));
    context.time = "2001-09-09T01:46:40Z".parse().unwrap();
    let first = data(&plugin, &context).await;
    assert_eq!(first, data(&plugin, &context).await);
    assert_eq!([&first["seconds"], &first["nanosecondsSlept"]], ["1000000000", "1000"]);
    assert_eq!(first["labelled"], first["labelledAgain"]);
    assert_ne!(first["labelled"], first["otherLabel"]);

    context.seed = Seed([1; 32]);
    let reseeded = data(&plugin, &context).await;
    assert_ne!(first["random"], reseeded["random"]);
    assert_ne!(first["labelled"], reseeded["labelled"]);
}

#[tokio::test]
async fn every_getter_shows_the_context() {
    let text = "$(instance) $(namespace) $(version) $(operation) $(revision) $(cluster) $(label:env) $(kubernetes) \
                $(serves:a/v1) $(serves:b/v1) $(other)";
    let mut context = context(json!({"objects": [config_map("a", json!({"text": text}))]}));
    (context.operation, context.revision) = (Operation::Upgrade, 7);
    context.cluster.name = "edge".into();
    context.cluster.labels.insert("env".into(), "prod".into());
    context.cluster.kubernetes_version = "v1.34.3".into();
    context.cluster.api_versions = std::sync::Arc::new(["a/v1".into()].into());
    let seen = data(&release(&SCRIPTED), &context).await;
    assert_eq!(seen["text"], "it here v1 Upgrade 7 edge prod v1.34.3 true false $(other)");
}

#[tokio::test]
async fn a_render_says_what_it_has_read_about_the_cluster() {
    let reads_of = async |text: &str| {
        let context = context(json!({"objects": [config_map("a", json!({"text": text}))]}));
        release(&SCRIPTED).render(&context).await.unwrap().reads
    };
    let mut expected = davit_engine::plugin::ClusterReads::nothing();
    assert_eq!(reads_of("$(instance)").await, expected);
    expected.add_api("a/v1");
    (expected.labels, expected.kubernetes_version) = (true, true);
    assert_eq!(reads_of("$(serves:a/v1) $(label:env) $(kubernetes)").await, expected);
}

#[tokio::test]
async fn a_lookup_that_misses_ends_the_call_and_one_that_hits_is_answered() {
    let lookups = json!([
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "into": "one"},
        {"apiVersion": "v1", "kind": "ConfigMap", "labels": {"k": "v"}, "into": "all"},
    ]);
    let (plugin, mut context) = (release(&SCRIPTED), context(json!({"lookups": lookups})));
    let found = Object::try_from(config_map("a", json!({"x": "y"}))).unwrap();
    let queries = [
        Query::from(&ObjectRef::new("v1", "ConfigMap", "here", "a")),
        Query::all("v1", "ConfigMap", "").labelled("k", "v"),
    ];
    for query in queries {
        assert_eq!(plugin.render(&context).await, Err(CallError::MissingLookup(query.clone().into())));
        context.lookups.push(LookupResult { query, objects: vec![found.clone()], asker: Vec::new() });
    }
    let objects = plugin.render(&context).await.unwrap().objects;
    assert_eq!(objects[0].at("/data"), &json!({"x": "y", "found": "true"}));
    assert_eq!(objects[1].at("/data"), &json!({"x": "y", "names": "a"}));
}

#[tokio::test]
async fn a_lookup_of_metadata_is_a_query_of_its_own() {
    let one = Query::from(&ObjectRef::new("v1", "Node", "here", "a"));
    for (name, query) in [(json!("a"), one), (Value::Null, Query::all("v1", "Node", ""))] {
        let lookup =
            json!({"apiVersion": "v1", "kind": "Node", "name": name, "metadataOnly": true, "into": "a"});
        let mut context = context(json!({"lookups": [lookup]}));
        context.lookups.push(LookupResult { query: query.clone(), objects: Vec::new(), asker: Vec::new() });
        assert_eq!(
            release(&SCRIPTED).render(&context).await,
            Err(CallError::MissingLookup(query.metadata_only().into()))
        );
    }
}

#[tokio::test]
async fn a_kept_value_outlasts_a_new_seed() {
    let plugin = release(&SCRIPTED);
    let mut context = context(json!({"objects": [config_map("a", json!({"password": "$(password:db)"}))]}));
    let first = plugin.render(&context).await.unwrap();
    assert_eq!(first.objects[0].text("/data/password"), first.kept["db"]);
    context.seed = Seed([1; 32]);
    assert_ne!(plugin.render(&context).await.unwrap().objects, first.objects);
    context.kept = first.kept;
    assert_eq!(plugin.render(&context).await.unwrap().objects, first.objects);
}

#[tokio::test]
async fn every_kind_of_step_arrives_in_order() {
    let target = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a"});
    let object = config_map("b", json!({}));
    let steps = json!([
        {"jsonPatch": {"target": target, "patch": []}},
        {"mergePatch": {"target": target, "patch": {"from": "$(previous)"}}, "irreversible": true},
        {"apply": object},
        {"waitUntilHealthy": target},
        {"delete": target, "after": true},
        {"recreate": target, "after": true},
        {"runJob": {"job": object, "retries": 3}, "after": true},
    ]);
    let previous = Previous { version: "v0".into(), values: json!({}) };
    let plan =
        release(&SCRIPTED).upgrade(&context(json!({"v1": {"steps": steps}})), &previous, &[]).await.unwrap();
    let target = || ObjectRef::new("v1", "ConfigMap", "", "a");
    let expected = [
        (Moment::Before, StepAction::JsonPatch(target(), json!([])), false),
        (Moment::Before, StepAction::MergePatch(target(), json!({"from": "v0"})), true),
        (Moment::Before, StepAction::Apply(object.clone().try_into().unwrap()), false),
        (Moment::Before, StepAction::WaitUntilHealthy(target()), false),
        (Moment::After, StepAction::Delete(target()), false),
        (Moment::After, StepAction::Recreate(target()), false),
        (Moment::After, StepAction::RunJob { job: object.try_into().unwrap(), retries: 3 }, false),
    ];
    assert_eq!(
        plan.into_iter().map(|step| (step.when, step.action, step.irreversible)).collect::<Vec<_>>(),
        expected
    );
}

#[tokio::test]
async fn a_health_report_arrives_whole() {
    let target = json!({"apiVersion": "v1", "kind": "Pod", "namespace": "n", "name": "a"});
    let values = json!({
        "overrides": [{"target": target, "status": "Degraded", "message": "why"}],
        "conditions": [{"component": "cert-manager", "type": "Upgradeable", "status": false, "reason": "R", "forSeconds": 5}],
        "operands": {"api": "$(version)"},
        "related": [target],
    });
    let report = release(&SCRIPTED).health(&context(values), &[]).await.unwrap();
    let pod = ObjectRef::new("v1", "Pod", "n", "a");
    let (overridden, verdict) = &report.overrides[0];
    assert_eq!((overridden, verdict.status, verdict.message.as_str()), (&pod, HealthStatus::Degraded, "why"));
    let condition = &report.conditions[0];
    assert_eq!((condition.kind, condition.status), (ConditionType::Upgradeable, ConditionStatus::False));
    assert_eq!(condition.component, "cert-manager");
    assert_eq!(condition.hold_for, Some(Duration::from_secs(5)));
    assert_eq!((report.versions[0].name.as_str(), report.versions[0].version.as_str()), ("api", "v1"));
    assert_eq!(report.related_objects, [pod]);
}

#[tokio::test]
async fn health_and_upgrade_are_optional() {
    let (plugin, context) = (release(&SANDBOX.compile(&guest("minimal")).unwrap()), context(json!({})));
    let previous = Previous { version: "v1".into(), values: json!({}) };
    assert_eq!(plugin.render(&context).await.unwrap().objects[0].name(), "minimal");
    assert_eq!(plugin.health(&context, &[]).await, Ok(Default::default()));
    assert_eq!(plugin.upgrade(&context, &previous, &[]).await, Ok(Vec::new()));
}
