//! `policy.yaml` when it is added, made invalid and removed.

use std::fs;
use std::time::Duration;

use davit_catalog::Snapshot;
use davit_engine::plugin::{CallError, Context};
use serde_json::json;

use crate::{Directory, built, minimal, refusals, releases};

const ONLY_PODS: &str = "plugins: {minimal: {permissions: {write: [{kinds: [Pod]}]}}}";

fn allowed(snapshot: &Snapshot) -> Option<String> {
    Some(snapshot.releases("minimal").first()?.policy()?.write[0].to_string())
}

#[tokio::test]
async fn a_broken_policy_keeps_the_last_good_one_until_it_is_removed() {
    let directory = Directory::with(&[("m.wasm", &minimal("1.0.0"))]);
    let mut watched = directory.open().await;
    assert_eq!(allowed(&watched.now()), None);
    directory.write("policy.yaml", ONLY_PODS);
    watched.until(|snapshot| allowed(snapshot).is_some()).await;

    for (yaml, cause) in [("", "it is empty"), ("plugins:\n  minimal:\n", "line 2")] {
        directory.write("policy.yaml", yaml);
        let snapshot = watched.until(|snapshot| refusals(snapshot, "policy").contains(cause)).await;
        assert_eq!(allowed(&snapshot).unwrap(), "Pod anywhere");
    }
    fs::remove_file(directory.path("policy.yaml")).unwrap();
    assert_eq!(releases(&*watched.until(|snapshot| allowed(snapshot).is_none()).await, "minimal"), ["1.0.0"]);
}

#[tokio::test]
async fn a_policy_that_was_never_good_withholds_every_plugin() {
    let directory = Directory::with(&[("m.wasm", &minimal("1.0.0")), ("policy.yaml", b"plugin: {}")]);
    let mut watched = directory.open().await;
    assert!(watched.now().releases("minimal").is_empty());
    assert!(refusals(&watched.now(), "minimal").contains("policy.yaml is corrected or removed"));
    directory.write("policy.yaml", ONLY_PODS);
    let snapshot = watched.until(|snapshot| !snapshot.releases("minimal").is_empty()).await;
    assert_eq!(allowed(&snapshot).unwrap(), "Pod anywhere");
}

#[tokio::test]
async fn limits_come_from_the_policy_and_raising_one_loads_a_refused_file() {
    let directory =
        Directory::with(&[("unruly.wasm", &built("guests", "unruly")), ("policy.yaml", b"maxFileSize: 1Ki")]);
    let mut watched = directory.open().await;
    assert!(refusals(&watched.now(), "unruly").contains("more than 1 KiB"));

    directory.write("policy.yaml", "plugins: {unruly: {limits: {time: 1m}}}");
    let plugin =
        watched.until(|snapshot| !snapshot.releases("unruly").is_empty()).await.releases("unruly").remove(0);
    let sleep = |seconds: u32| Context {
        instance_name: "a".into(),
        values: json!({"do": "sleep", "n": seconds * 1000}),
        ..Context::default()
    };
    assert!(plugin.render(&sleep(30)).await.is_ok());
    assert_eq!(plugin.render(&sleep(61)).await, Err(CallError::OutOfTime(Duration::from_secs(60))));
}
