//! The schema of the TApp CRD, which must refuse whatever tapp-controller could not decode.

use crate::support::*;

/// Uses each of a TApp's own fields, every form of a quantity, and fields that the program does not know.
const FULL: &str = "
apiVersion: apps.tkestack.io/v1
kind: TApp
metadata: {name: full, namespace: default}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}, matchExpressions: [{key: app, operator: Exists}]}
  template: &template
    metadata: {labels: {app: web}, creationTimestamp: '2021-01-01T00:00:00Z'}
    spec:
      securityContext: {runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: config, configMap: {name: web, defaultMode: 420}}]
      containers:
      - name: web
        image: web:1
        env: [{name: PORT, value: '8080'}]
        ports: [{containerPort: 8080}]
        resources: {requests: {cpu: 0.5, memory: 1.5Gi}, limits: {cpu: 2, memory: '1e9'}}
        readinessProbe: {httpGet: {port: 8080}}
        livenessProbe: {tcpSocket: {port: http}}
  templatePool: {next: *template}
  templates: {'1': next}
  defaultTemplateName: default
  statuses: {'2': Killed}
  updateStrategy: {template: next, maxUnavailable: 1, forceUpdate: {maxUnavailable: 50%}}
  forceDeletePod: true
  autoDeleteUnusedTemplate: true
  neverMigrate: true
  serviceName: web
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  fromALaterRelease: {any: [thing]}
";

#[tokio::test]
async fn a_tapp_is_kept_whole_unless_the_program_could_not_decode_it() -> Result<()> {
    let rig = Rig::start().await?;
    rig.install("tapp", tapp::spec(json!({"values": {"registration": "host"}}))).await?;
    let full = davit_yaml::value(FULL.as_bytes())?;
    assert_eq!(rig.hub.apply(&full).await?["spec"], full["spec"]);

    // The program's own writes have nulls.
    let path = path_of(&full);
    let null = json!([{"op": "replace", "path": "/spec/template/metadata/creationTimestamp", "value": null}]);
    rig.hub.json_patch(&path, null).await?;
    let status =
        json!({"observedGeneration": 2, "replicas": 3, "appStatus": "Running", "statuses": {"0": "Running"}});
    assert_eq!(rig.hub.merge(&format!("{path}/status"), json!({"status": status})).await?["status"], status);

    for (field, typo) in [
        ("template/spec/containers/0/env/0/value", json!(8080)),
        ("templatePool/next/spec/containers/0/ports/0/containerPort", json!("8080")),
        ("template/metadata/labels/app", json!(true)),
        ("template/metadata/creationTimestamp", json!("yesterday")),
        ("template/spec/containers/0/readinessProbe/httpGet/port", json!(1_u64 << 31)),
        ("template/spec/containers/0/resources/limits/memory", json!("1GB")),
        ("template/spec/containers/0/resources/limits/cpu", json!(true)),
        ("template/spec/containers/0/resources/limits/cpu", json!([])),
        ("template/spec/containers/0/resources/limits/cpu", json!({"max": 1})),
        ("template/spec/volumes/0/configMap/defaultMode", json!(1_u64 << 31)),
        ("template/spec/securityContext/runAsUser", json!(1_u64 << 63)),
        ("template/spec/securityContext/runAsUser", json!(1.5)),
        ("volumeClaimTemplates/0/spec/accessModes", json!("ReadWriteOnce")),
        ("templates/1", json!(2)),
        ("replicas", json!("3")),
    ] {
        let patch = json!([{"op": "add", "path": format!("/spec/{field}"), "value": typo}]);
        let Err(refusal) = rig.hub.json_patch(&path, patch).await else { panic!("{field} took {typo}") };
        assert_mentions(
            &format!("{refusal:#}"),
            &["is invalid", field.rsplit('/').next().unwrap_or_default()],
        );
    }
    Ok(())
}
