//! An Addon's life when a second thing happens, where the outcome depends on the objects themselves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use davit_api::{API_VERSION, AddonStatus, Phase, Reason, keys};
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::plugin::permissions::Permissions;
use davit_engine::plugin::{
    CallError, Context, Description, HealthReport, Observation, Plugin, Previous, Rendered, Step,
};
use davit_engine::ports::{ClusterError, Write};
use davit_harness::{Fault, MemoryWorld, Occurrence, PodRule, PodState, Request};
use serde_json::{Value, json};

const MINUTE: Duration = Duration::from_mins(1);

/// Renders the value `objects`, and plans the value `steps` for every change of version.
struct Literal(Description);

#[async_trait]
impl Plugin for Literal {
    fn description(&self) -> &Description {
        &self.0
    }

    fn digest(&self) -> &str {
        "sha256:01"
    }

    fn policy(&self) -> Option<&Permissions> {
        None
    }

    async fn render(&self, context: &Context) -> Result<Rendered, CallError> {
        let objects = serde_json::from_value(context.values["objects"].clone()).unwrap();
        Ok(Rendered { objects, ..Rendered::default() })
    }

    async fn health(&self, _: &Context, _: &[Observation]) -> Result<HealthReport, CallError> {
        Ok(HealthReport::default())
    }

    async fn upgrade(
        &self,
        context: &Context,
        previous: &Previous,
        _: &[Object],
    ) -> Result<Vec<Step>, CallError> {
        let actions =
            if previous.version == context.version { None } else { context.values["steps"].as_array() };
        let step = |action| json!({"when": "before", "action": action, "irreversible": false});
        Ok(serde_json::from_value(actions.into_iter().flatten().map(step).collect()).unwrap())
    }
}

fn object(api_version: &str, kind: &str, name: &str, fields: Value) -> Object {
    let mut object = Value::from(Object::named(&ObjectRef::new(api_version, kind, "default", name)));
    json_patch::merge(&mut object, &fields);
    object.try_into().unwrap()
}

fn config_map(name: &str) -> Object {
    object("v1", "ConfigMap", name, json!({}))
}

fn hook_service() -> Object {
    object("v1", "Service", "hook", json!({"spec": {"ports": [{"port": 443}]}}))
}

/// A Job or a Pod that runs `image` once.
fn migration(kind: &str, image: &str) -> Object {
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": image}]}});
    match kind {
        "Job" => object("batch/v1", kind, "migrate", json!({"spec": {"template": pod}})),
        _ => object("v1", kind, "migrate", pod),
    }
}

fn run_and_wait(job: &Object) -> Value {
    json!([{"apply": job}, {"waitUntilHealthy": job.reference()}])
}

fn resource(kind: &str) -> ObjectRef {
    ObjectRef::new(API_VERSION, kind, "davit-system", "a")
}

fn empty_world() -> MemoryWorld {
    let description = json!({
        "name": "literal", "pluginVersion": "1.0.0", "defaultNamespace": "default",
        "versions": [{"version": "v1"}, {"version": "v2"}], "defaultVersion": "v1",
        "permissions": {"write": [{"kinds": ["*"]}]},
    });
    let world = MemoryWorld::default();
    world.set_plugins([Arc::new(Literal(serde_json::from_value(description).unwrap())) as Arc<dyn Plugin>]);
    world
}

fn install(world: &MemoryWorld, objects: &[&Object]) {
    let mut addon = Object::named(&resource("Addon"));
    addon.set(&["spec"], json!({"plugin": "literal", "values": {"objects": objects}}));
    world.hub().create(addon).unwrap();
    world.settle().unwrap();
}

fn installed(objects: &[&Object]) -> MemoryWorld {
    let world = empty_world();
    install(&world, objects);
    assert_eq!(status(&world).reason, "");
    world
}

fn change(world: &MemoryWorld, spec: Value) {
    world.hub().merge(&resource("Addon"), json!({"spec": spec})).unwrap();
    world.settle().unwrap();
}

fn uninstall(world: &MemoryWorld) {
    world.hub().delete(&resource("Addon")).unwrap();
    world.settle().unwrap();
}

fn status(world: &MemoryWorld) -> AddonStatus {
    world.hub().get(&resource("Addon")).unwrap().status()
}

fn exists(world: &MemoryWorld, object: &Object) -> bool {
    world.hub().get(&object.reference()).is_some()
}

fn creations(world: &MemoryWorld, name: &str) -> usize {
    world.writes().iter().filter(|write| matches!(write, Write::Create(it) if it.name() == name)).count()
}

#[test]
fn a_migration_that_fails_is_reported_at_once_and_created_again_by_each_retry() {
    for kind in ["Job", "Pod"] {
        let world = installed(&[&config_map("c")]);
        world.hub().set_pods(PodState::Crashing);
        let steps = run_and_wait(&migration(kind, "m"));
        change(
            &world,
            json!({"version": "v2", "onUpgradeFailure": "Stay", "retry": {"limit": 2}, "values": {"steps": steps}}),
        );
        assert!(status(&world).reason.starts_with("StepFailed: "), "{kind}: {}", status(&world).reason);
        world.wait(MINUTE).unwrap();
        assert_eq!((status(&world).phase, creations(&world, "migrate")), (Some(Phase::Failed), 3), "{kind}");

        world.hub().set_pods(PodState::Ready);
        world
            .hub()
            .merge(&resource("Addon"), json!({"metadata": {"annotations": {keys::RETRY: "1"}}}))
            .unwrap();
        world.settle().unwrap();
        assert_eq!((status(&world).version.as_str(), creations(&world, "migrate")), ("v2", 4), "{kind}");
    }
}

#[test]
fn an_edit_replaces_a_migration_that_is_stuck_but_not_one_that_has_completed() {
    for (first_image, expected) in [("stuck", 2), ("fine", 1)] {
        let world = installed(&[&config_map("c")]);
        world.hub().set_pods(PodRule {
            state: PodState::Stuck,
            image: Some("stuck".into()),
            ..PodRule::default()
        });
        let gate = config_map("gate");
        let steps = |image| {
            let mut steps = run_and_wait(&migration("Job", image));
            steps.as_array_mut().unwrap().push(json!({"waitUntilHealthy": gate.reference()}));
            steps
        };
        change(&world, json!({"version": "v2", "values": {"steps": steps(first_image)}}));
        change(&world, json!({"values": {"steps": steps("other")}}));
        world.hub().create(gate).unwrap();
        world.settle().unwrap();
        assert_eq!(
            (status(&world).version.as_str(), creations(&world, "migrate")),
            ("v2", expected),
            "{first_image}"
        );
    }
}

#[test]
fn a_step_deletes_nothing_that_pruning_would_keep() {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = object("v1", "PersistentVolumeClaim", "data", json!({"spec": spec}));
    let (stays, goes, annotated) = (config_map("stays"), config_map("goes"), config_map("annotated"));
    let world = installed(&[&claim, &stays, &goes, &annotated]);
    world
        .hub()
        .merge(&annotated.reference(), json!({"metadata": {"annotations": {keys::PRUNE: "false"}}}))
        .unwrap();
    let steps = [&claim, &goes, &annotated].map(|object| json!({"delete": object.reference()}));
    change(&world, json!({"version": "v2", "values": {"objects": [stays], "steps": steps}}));
    assert_eq!([&claim, &goes, &annotated].map(|object| exists(&world, object)), [true, false, true]);
    assert_eq!((status(&world).version.as_str(), status(&world).kept_objects.len()), ("v2", 2));
}

#[test]
fn a_step_cannot_delete_or_recreate_a_rendered_object_that_a_user_has_marked_to_stay() {
    for action in ["delete", "recreate"] {
        let config = config_map("c");
        let world = installed(&[&config]);
        world
            .hub()
            .merge(&config.reference(), json!({"metadata": {"annotations": {keys::PRUNE: "false"}}}))
            .unwrap();
        change(&world, json!({"version": "v2", "values": {"steps": [{action: config.reference()}]}}));
        assert!(
            status(&world).reason.contains("annotated to be kept"),
            "{action}: {}",
            status(&world).reason
        );
        assert_eq!((exists(&world, &config), creations(&world, "c")), (true, 1));
    }
}

#[test]
fn what_existed_before_it_was_named_as_the_workloads_outlasts_upgrades_and_the_uninstall() {
    let named = |name| {
        object(
            "v1",
            "ConfigMap",
            name,
            json!({"metadata": {"annotations": {keys::CREATED_BY_WORKLOAD: "true"}}}),
        )
    };
    let world = empty_world();
    world.hub().create(config_map("mine")).unwrap();
    install(&world, &[&config_map("c"), &named("mine"), &named("lock")]);
    world.hub().create(config_map("lock")).unwrap();
    change(&world, json!({"version": "v2"}));
    change(&world, json!({"version": "v1"}));
    uninstall(&world);
    assert_eq!(["mine", "lock"].map(|name| exists(&world, &config_map(name))), [true, false]);
}

#[test]
fn a_webhook_behind_the_addons_own_service_is_waited_for_without_retries() {
    let world = empty_world();
    let answers_at = world.now() + 4 * MINUTE;
    world.intercept(Arc::new(move |world: &MemoryWorld, request: &Request<'_>| {
        let refusal = r#"failed calling webhook "v.example": Post "https://hook.default.svc:443/": refused"#;
        let is_blocked = request.write().is_some_and(|write| write.target().name == "guarded");
        (is_blocked && world.now() < answers_at).then(|| Fault::Fail(ClusterError::Transient(refusal.into())))
    }));
    install(&world, &[&hook_service(), &config_map("guarded")]);
    world.wait(3 * MINUTE).unwrap();
    assert_eq!((status(&world).phase, status(&world).retry_count), (Some(Phase::Initializing), 0));
    world.wait(2 * MINUTE).unwrap();
    assert_eq!(status(&world).reason, "");
}

#[test]
fn an_uninstall_does_not_forget_an_object_whose_api_is_late() {
    let budget = object("policy/v1", "PodDisruptionBudget", "b", json!({}));
    let world = installed(&[&budget]);
    let service = ObjectRef::new("apiregistration.k8s.io/v1", "APIService", "", "v1.policy");
    world.hub().create(Object::named(&service)).unwrap();
    world.default_target().delay_group("policy", MINUTE / 2);
    uninstall(&world);
    assert_eq!(status(&world).reason, "Progressing: waiting for the cluster to serve policy/v1");
    world.wait(MINUTE).unwrap();
    assert_eq!((exists(&world, &budget), world.hub().get(&resource("Addon"))), (false, None));
}

#[test]
fn an_object_that_cannot_be_read_holds_up_neither_an_upgrade_of_the_rest_nor_its_removal() {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"spec": {"maxReplicas": 2, "scaleTargetRef": target}});
    let (autoscaler, config) =
        (object("autoscaling/v2", "HorizontalPodAutoscaler", "h", spec), config_map("c"));
    let world = installed(&[&autoscaler, &config]);
    world.default_target().fail_group("autoscaling");
    change(&world, json!({"version": "v2", "values": {"objects": [autoscaler, config, config_map("new")]}}));
    assert!(exists(&world, &config_map("new")));
    uninstall(&world);
    assert_eq!([&config, &autoscaler].map(|object| exists(&world, object)), [false, true]);
    world.default_target().restore_group("autoscaling");
    world.wait(10 * MINUTE).unwrap();
    assert_eq!((exists(&world, &autoscaler), world.hub().get(&resource("Addon"))), (false, None));
}

#[test]
fn a_message_that_keeps_changing_causes_few_events() {
    let pods = object("v1", "ReplicationController", "r", json!({}));
    let world = installed(&[&pods]);
    change(&world, json!({"degradedAfter": "1s"}));
    for second in 0..60 {
        let condition =
            json!({"type": "Ready", "status": "False", "reason": "Slow", "message": format!("try {second}")});
        world.hub().set_status(&pods.reference(), json!({"replicas": 0, "conditions": [condition]})).unwrap();
        world.wait(Duration::from_secs(1)).unwrap();
    }
    assert!(status(&world).condition("Degraded").unwrap().message.contains("try 59"));
    let is_change = |what: &Occurrence| matches!(what, Occurrence::Event(it) if it.reason == Reason::OperatorStatusChanged);
    assert_eq!(world.timeline().iter().filter(|entry| is_change(&entry.what)).count(), 2);
}

#[test]
fn a_hold_stops_a_set_in_the_middle_of_a_batch() {
    let (world, mut set) = (empty_world(), Object::named(&resource("AddonSet")));
    let template = json!({"spec": {"plugin": "literal", "values": {"objects": [config_map("c")]}}});
    set.set(
        &["spec"],
        json!({"clusterSelector": {}, "template": template, "rollout": {"batches": [{"clusters": 3}]}}),
    );
    world.hub().create(set).unwrap();
    for name in ["x", "y", "z"] {
        world.point("davit-system", name, &world.add_cluster()).unwrap();
    }
    let hold = |world: &MemoryWorld, value| {
        world
            .hub()
            .merge(&resource("AddonSet"), json!({"metadata": {"annotations": {keys::HOLD: value}}}))
            .unwrap()
    };
    let is_first = AtomicBool::new(true);
    world.intercept(Arc::new(move |world: &MemoryWorld, request: &Request<'_>| {
        if request.write().is_some_and(|write| write.target().kind == "Addon")
            && is_first.swap(false, Ordering::Relaxed)
        {
            hold(world, "true");
        }
        None
    }));
    let addons = || world.hub().list(&Query::all(API_VERSION, "Addon", "davit-system")).len();
    world.wait(MINUTE).unwrap();
    assert_eq!(addons(), 1);
    hold(&world, "false");
    world.wait(MINUTE).unwrap();
    assert_eq!(addons(), 3);
}

#[test]
fn a_dead_webhook_is_removed_by_the_upgrade_that_it_blocks_even_if_its_service_stays() {
    let service = hook_service();
    let kind = "ValidatingWebhookConfiguration";
    let mut webhook = object(
        "admissionregistration.k8s.io/v1",
        kind,
        "w",
        json!({"webhooks": [{
            "name": "v.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": {"namespace": "default", "name": "hook"}},
        }]}),
    );
    webhook.set_namespace("");
    let world = installed(&[&service, &webhook]);
    world.intercept(Arc::new(move |world: &MemoryWorld, request: &Request<'_>| {
        let refusal =
            r#"failed calling webhook "v.example.com": Post "https://hook.default.svc:443/": refused"#;
        let is_blocked = request.write().is_some_and(|write| write.target().name == "guarded");
        (is_blocked && exists(world, &webhook)).then(|| Fault::Fail(ClusterError::Transient(refusal.into())))
    }));
    change(&world, json!({"version": "v2", "values": {"objects": [service, config_map("guarded")]}}));
    world.wait(MINUTE).unwrap();
    assert_eq!(status(&world).version, "v2");
}
