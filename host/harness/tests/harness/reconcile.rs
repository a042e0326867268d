//! Guarantees of the reconciler core whose tests must count a plugin's calls or change its behaviour.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use davit_api::{Condition, Phase, keys};
use davit_engine::k8s::ObjectRef;
use davit_engine::plugin::HealthReport;
use davit_engine::ports::{ClusterError, Write};
use davit_harness::{Simulation, WriteFault};
use serde_json::{Value, json};

use crate::sample::{SamplePlugin, config_map, deployment};

async fn installed(sample: SamplePlugin) -> Simulation {
    let mut simulation = Simulation::default();
    simulation.set_plugins([sample.loaded()]);
    simulation.install("web", json!({"plugin": "web"})).await.unwrap();
    simulation.settle().await.unwrap();
    assert_eq!(simulation.status("web").await.unwrap().unwrap().phase, Some(Phase::Running));
    simulation
}

fn release(number: u64, sample: SamplePlugin) -> SamplePlugin {
    let mut sample = SamplePlugin { digest: || "sha256:02", ..sample };
    sample.description.plugin_version.major = number;
    sample
}

#[tokio::test]
async fn a_settled_addon_costs_no_plugin_call_even_when_it_is_reconciled() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let mut simulation = installed(SamplePlugin {
        tamper: |_, _| _ = CALLS.fetch_add(1, Ordering::Relaxed),
        health: |_| {
            CALLS.fetch_add(1, Ordering::Relaxed);
            Ok(HealthReport::default())
        },
        ..SamplePlugin::default()
    })
    .await;
    let calls = CALLS.load(Ordering::Relaxed);
    simulation.change("web", json!({"timeout": "9m"})).await.unwrap();
    simulation.wait(Duration::from_hours(24)).await.unwrap();
    assert_eq!(CALLS.load(Ordering::Relaxed), calls);
}

#[tokio::test]
async fn a_new_release_with_the_same_objects_changes_nothing() {
    let mut simulation = installed(SamplePlugin::default()).await;
    let writes = simulation.writes();
    simulation.set_plugins([release(2, SamplePlugin::default()).loaded()]);
    simulation.wait(Duration::from_hours(1)).await.unwrap();
    assert_eq!(simulation.writes(), writes);
}

#[tokio::test]
async fn removing_the_newer_release_does_not_bring_back_the_older() {
    let mut simulation = installed(SamplePlugin::default()).await;
    let extra = SamplePlugin {
        tamper: |_, objects| {
            objects.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "new"}}))
        },
        ..SamplePlugin::default()
    };
    simulation.set_plugins([SamplePlugin::default().loaded(), release(2, extra).loaded()]);
    simulation.settle().await.unwrap();
    simulation.set_plugins([SamplePlugin::default().loaded()]);
    simulation.settle().await.unwrap();

    let status = simulation.status("web").await.unwrap().unwrap();
    assert!(simulation.get(&config_map("new")).await.unwrap().is_some());
    assert!(status.condition(Condition::READY).unwrap().is_true());
    assert!(status.condition(Condition::PLUGIN_LOADED).unwrap().message.contains("release 2.0.0"));
}

#[tokio::test]
async fn a_plugin_that_must_always_be_managed_stays_managed_and_says_so() {
    let mut sample = SamplePlugin::default();
    sample.description.always_managed = true;
    let mut simulation = installed(sample).await;
    for state in ["Unmanaged", "Removed"] {
        simulation.change("web", json!({"managementState": state})).await.unwrap();
        simulation.delete(&deployment()).await.unwrap();
        simulation.settle().await.unwrap();
        assert!(simulation.get(&deployment()).await.unwrap().is_some(), "{state}");
        assert!(simulation.status("web").await.unwrap().unwrap().reason.starts_with("AlwaysManaged: "));
    }
}

#[tokio::test]
async fn without_its_plugin_an_addon_is_removed_unless_it_must_always_be_managed() {
    let sample = |always_managed| {
        let mut sample = SamplePlugin::default();
        sample.description.always_managed = always_managed;
        sample
    };
    for (at_install, later) in [(false, None), (true, None), (false, Some(true))] {
        let mut simulation = installed(sample(at_install)).await;
        // It renders the same objects, so no revision comes from it.
        simulation.set_plugins(later.map(|later| release(2, sample(later)).loaded()));
        simulation.change("web", json!({"managementState": "Removed"})).await.unwrap();
        simulation.settle().await.unwrap();
        simulation.set_plugins([]);
        simulation.settle().await.unwrap();
        let stays = later.unwrap_or(at_install);
        assert_eq!(simulation.get(&deployment()).await.unwrap().is_some(), stays, "{at_install} {later:?}");
        let reason = simulation.status("web").await.unwrap().unwrap().reason;
        assert_eq!(reason.starts_with("AlwaysManaged: "), stays, "{reason}");
    }
}

#[tokio::test]
async fn what_the_workload_creates_is_kept_by_the_same_rules_as_the_rest() {
    fn created(kind: &str, name: &str, prune: Option<&str>) -> Value {
        let metadata = json!({"name": name, "namespace": "web", "annotations": {keys::PRUNE: prune}});
        let mut object = json!({});
        json_patch::merge(&mut object, &json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}));
        object
    }
    fn named_by_plugin() -> [Value; 4] {
        [
            created("ConfigMap", "lock", None),
            created("ConfigMap", "kept-by-user", None),
            created("ConfigMap", "kept-by-plugin", Some("false")),
            created("PersistentVolumeClaim", "data", None),
        ]
    }
    let mut sample = SamplePlugin {
        tamper: |_, objects| {
            objects.extend(named_by_plugin().map(|mut object| {
                object["metadata"]["annotations"][keys::CREATED_BY_WORKLOAD] = "true".into();
                object
            }));
        },
        ..SamplePlugin::default()
    };
    sample.description.permissions.write[0].kinds.push("PersistentVolumeClaim".into());
    let mut simulation = installed(sample).await;
    let mut targets = Vec::new();
    for object in named_by_plugin() {
        let (kind, name) = (object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
        simulation.create(created(kind, name, (name == "kept-by-user").then_some("false"))).await.unwrap();
        targets.push(ObjectRef::new("v1", kind, "web", name));
    }
    simulation.delete(&simulation.addon("web")).await.unwrap();
    simulation.settle().await.unwrap();
    for target in targets {
        assert_eq!(simulation.get(&target).await.unwrap().is_some(), target.name != "lock", "{target}");
    }
}

#[tokio::test]
async fn of_equal_releases_the_preferred_one_renders_whatever_their_digests() {
    for digest in [(|| "sha256:00") as fn() -> _, || "sha256:ff"] {
        let patched =
            SamplePlugin { digest, tamper: |_, objects| objects.truncate(1), ..SamplePlugin::default() };
        let mut simulation = Simulation::default();
        simulation.set_plugins([patched.loaded(), SamplePlugin::default().loaded()]);
        simulation.install("web", json!({"plugin": "web"})).await.unwrap();
        simulation.settle().await.unwrap();
        assert!(simulation.get(&deployment()).await.unwrap().is_some());
        assert_eq!(simulation.get(&ObjectRef::new("v1", "Secret", "web", "login")).await.unwrap(), None);
    }
}

#[tokio::test]
async fn an_addon_restored_without_its_status_is_not_uninstalled_for_one_object_that_cannot_be_repaired() {
    let mut simulation = installed(SamplePlugin::default()).await;
    simulation.wait(Duration::from_hours(1)).await.unwrap();
    simulation.stop_host();
    let addon = simulation.get(&simulation.addon("web")).await.unwrap().unwrap();
    let loss = Write::Status { target: addon.reference(), uid: addon.uid().into(), status: json!({}) };
    simulation.write(loss).await.unwrap();
    simulation.delete(&deployment()).await.unwrap();
    let object = Some("Deployment/web".to_owned().try_into().unwrap());
    simulation.inject(WriteFault { object, times: u64::MAX, ..WriteFault::default() });
    simulation.start_host();

    let login = ObjectRef::new("v1", "Secret", "web", "login");
    let before = simulation.get(&login).await.unwrap().unwrap();
    simulation.wait(Duration::from_hours(1)).await.unwrap();
    assert_eq!(simulation.get(&login).await.unwrap(), Some(before));
}

#[tokio::test]
async fn a_newer_hubs_work_is_overwritten_only_with_consent_that_names_it() {
    let mut simulation = installed(SamplePlugin::default()).await;
    let annotate = |target, key: &str, value: &str| {
        Write::MergePatch(target, json!({"metadata": {"annotations": {key: value}}}))
    };
    let mark = async |simulation: &Simulation| {
        simulation.get(&deployment()).await.unwrap().unwrap().annotation(keys::REVISION).unwrap().to_owned()
    };
    let first = mark(&simulation).await;
    let numbered = |number| first.replace(".1", &format!(".{number}"));
    simulation.write(annotate(deployment(), keys::REVISION, &numbered(7))).await.unwrap();
    for (consent, outcome) in [("v1".into(), 7), (numbered(6), 7), (numbered(7), 8)] {
        simulation.write(annotate(simulation.addon("web"), keys::TAKE_OVER, &consent)).await.unwrap();
        simulation.settle().await.unwrap();
        let reason = simulation.status("web").await.unwrap().unwrap().reason;
        assert_eq!(mark(&simulation).await, numbered(outcome), "{consent}: {reason}");
        assert_eq!(
            reason.ends_with(&format!("davit.dev/take-over={}", numbered(7))),
            outcome == 7,
            "{reason}"
        );
    }
}

#[tokio::test]
async fn orphaning_retries_a_transient_error_and_a_permanent_one_does_not_block_the_deletion() {
    let (refusal, outage) = (WriteFault::default().error, ClusterError::Unreachable("503".into()));
    let still_marked = Some("davit/davit-system/web");
    for (times, error, owner) in [(1, &refusal, None), (2, &outage, None), (u64::MAX, &refusal, still_marked)]
    {
        let mut simulation = installed(SamplePlugin::default()).await;
        simulation.change("web", json!({"deletionPolicy": "Orphan"})).await.unwrap();
        simulation.inject(WriteFault { times, error: error.clone(), ..WriteFault::default() });
        simulation.delete(&simulation.addon("web")).await.unwrap();
        simulation.wait(Duration::from_mins(2)).await.unwrap();
        assert_eq!(simulation.status("web").await.unwrap(), None);
        assert_eq!(simulation.get(&deployment()).await.unwrap().unwrap().annotation(keys::OWNER), owner);
    }
}
