//! `davit health`.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const STUCK: &str = "
kind: List
items:
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: shop, generation: 1}
  spec: {selector: {matchLabels: {app: web}}}
  status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1}
- apiVersion: v1
  kind: Pod
  metadata: {name: web-5f-x, namespace: shop, labels: {app: web}}
  status: {containerStatuses: [{name: web, state: {waiting: {reason: ImagePullBackOff}}}]}
";

/// The exit code, stdout and stderr.
fn health(arguments: &[&str], input: &str) -> (i32, String, String) {
    let mut child = Command::new(env!("CARGO_BIN_EXE_davit"))
        .arg("health")
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn the_manual_shows_what_a_stuck_deployment_prints() {
    let (code, table, _) = health(&["-"], STUCK);
    assert_eq!((code, table.lines().count()), (0, 3));
    assert!(include_str!("../../../../docs/health.md").contains(&table), "{table}");
}

#[test]
fn json_output_has_one_verdict_for_each_object_even_without_a_name() {
    let (_, output, _) = health(&["-", "-o", "json"], "{apiVersion: v1, kind: Service}");
    let expected =
        json!([{"kind": "Service", "name": "<unnamed>", "status": "Healthy", "message": "it exists"}]);
    assert_eq!(serde_json::from_str::<Value>(&output).unwrap(), expected);
}

#[test]
fn a_name_cannot_inject_terminal_escapes() {
    let (_, table, _) = health(&["-"], r#"{apiVersion: v1, kind: Service, metadata: {name: "a\e[2J\nb"}}"#);
    assert!(table.contains("a [2J b"), "{table}");
}

#[test]
fn bad_input_exits_2_with_the_file_and_the_cause_and_no_verdicts() {
    for (file, input, complaint) in [
        ("no-such.yaml", "", "no-such.yaml: No such file"),
        ("-", "\n", "-: it is empty"),
        ("-", "a: [", "-: line 1: invalid YAML"),
        ("-", &format!("{STUCK}---\napiVersion: v1"), "-: line 14: it is not a Kubernetes object: `kind`"),
        ("-", "{apiVersion: v1, kind: Pod, metadata: 3}", "`metadata.name` must be"),
    ] {
        let (code, output, error) = health(&[file], input);
        assert!(code == 2 && output.is_empty() && error.contains(complaint), "{code} {error}");
    }
}

#[test]
fn a_misspelt_kind_is_judged_like_any_unknown_one_with_a_warning() {
    let (code, table, error) = health(&["-"], "{apiVersion: apps/v1, kind: Deploymnet}");
    assert!(code == 0 && table.contains("nothing was checked"), "{table}");
    assert_eq!(error, "warning: apps/v1 has no kind Deploymnet; did you mean Deployment?\n");
}

const INGRESS: &str = "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}}";

/// Judges [`INGRESS`] with a file of checks.
fn with_checks(checks: &str) -> (i32, String, String) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("ingress.yaml");
    std::fs::write(&file, INGRESS).unwrap();
    health(&[file.to_str().unwrap(), "--checks", "-"], checks)
}

#[test]
fn checks_come_from_a_list_or_from_a_resource_that_has_one() {
    let list = "[{apiVersion: networking.k8s.io/v1, kind: Ingress, failed: null, current: 'true'}]";
    for checks in [
        list.to_owned(),
        format!("healthChecks: {list}"),
        format!("kind: Secret\n---\nkind: Addon\nspec: {{healthChecks: {list}}}"),
        format!("kind: AddonSet\nspec: {{template: {{spec: {{healthChecks: {list}}}}}}}"),
        format!("kind: Kustomization\nspec: {{healthChecks: [{{name: web}}], healthCheckExprs: {list}}}"),
    ] {
        let (code, table, error) = with_checks(&checks);
        assert!(code == 0 && table.contains("Healthy  healthChecks[0].current is true"), "{table}{error}");
    }
    let (code, table, error) = with_checks("[{apiVersion: v1, kind: Service, current: 'true'}]");
    assert!(
        code == 0 && table.contains("Progressing") && error.contains("selects nothing"),
        "{table}{error}"
    );
}

#[test]
fn a_bad_check_exits_2_and_is_named() {
    for (checks, complaint) in [
        ("kind: Addon", "it has no health checks"),
        ("[{apiVersion: v1, kind: Pod, current: 'a =='}]", "healthChecks[0].current does not compile"),
        (
            "[{apiVersion: v1, kind: Pod, current: true}]",
            "healthChecks[0]: current must be a string; quote it",
        ),
        ("[{apiVersion: v1, kind: Pod, current: 'true', failure: 'a'}]", "unknown field \"failure\""),
        ("[{apiVersion: v1, kind: Pod}]", "missing field `current`"),
    ] {
        let (code, output, error) = with_checks(checks);
        assert!(code == 2 && output.is_empty() && error.contains(complaint), "{code} {error}");
    }
}
