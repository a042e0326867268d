//! Starting a host, and watching it work.

use anyhow::ensure;
use davit_testbed::{Host, Relay, Testbed, paths};

use crate::support::fleet::{self, one_config_map};
use crate::support::*;

#[tokio::test]
async fn probes_metrics_and_json_logs_tell_what_the_host_does() -> Result<()> {
    let hub = Cluster::acquire().await?;
    let relay = Relay::start(hub.davit()).await?;
    let mut rig = Rig { host: Host::new(relay.user().clone())?, hub };
    rig.host.add_plugin(&paths::guest("scripted")?)?;
    rig.host.start_with_endpoints(&["--log-format=json", "--lease-duration=4s"])?;
    let shows = async |host: &Host, path: &str, text: &str| {
        let attempt = async || {
            let response = host.get(path).await?;
            ensure!(response.contains(text), "{response}");
            Ok(())
        };
        host.eventually(&format!("{path} to show {text}"), attempt).await
    };
    let target = fleet::register(&rig.hub, Host::NAMESPACE, rig.hub.davit().kubeconfig(), json!({})).await?;
    rig.install("a", one_config_map("")).await?;
    fleet::provoke_repair(&rig.hub, "a").await?;

    shows(&rig.host, "/readyz", "200 OK").await?;
    for line in [
        "davit_leader 1",
        r#"davit_addons{phase="Running"} 1"#,
        "davit_drift_repairs_total 1",
        r#"davit_cluster_reachable{cluster_namespace="davit-system",cluster="edge"} 1"#,
        r#"davit_plugin_loads_total{outcome="ok"} 1"#,
        r#"davit_plugin_calls_total{plugin="scripted",export="render",outcome="ok"} 1"#,
        r#"davit_reconciles_total{reconciler="Addon",result="ok"}"#,
        r#"davit_api_requests_total{method="PATCH",code="2xx"}"#,
        r#"davit_queue_depth{reconciler="Addon"} 0"#,
    ] {
        shows(&rig.host, "/metrics", line).await?;
    }
    rig.hub.delete(&target).await?;
    rig.remove("a").await?;
    shows(&rig.host, "/metrics", r#"davit_addons{phase="Running"} 0"#).await?;
    let is_forgotten = async || {
        ensure!(!rig.host.get("/metrics").await?.contains("davit_cluster_reachable{"), "it is still shown");
        Ok(())
    };
    rig.host.eventually("the cluster's metric to go", is_forgotten).await?;

    drop(relay);
    shows(&rig.host, "/readyz", "503").await?;
    shows(&rig.host, "/metrics", "davit_leader 0").await?;
    shows(&rig.host, "/healthz", "200 OK").await?;
    for line in rig.host.log(usize::MAX).lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok_and(|entry| entry["level"].is_string()), "{line}");
    }
    Ok(())
}

/// What a host prints that must refuse to start.
pub(crate) async fn complaint(testbed: &Testbed, flags: &[&str]) -> Result<String> {
    let mut davit = programs::davit()?;
    davit.env("KUBECONFIG", testbed.admin().kubeconfig_path());
    davit.args(["run", "--plugins"]).arg(testbed.folder().join("plugins")).args(flags);
    let output = tokio::time::timeout(davit_testbed::WAIT_TIMEOUT, davit.output()).await??;
    assert_eq!(output.status.code(), Some(2));
    Ok(String::from_utf8(output.stderr)?)
}

#[tokio::test]
async fn a_host_that_cannot_start_says_what_to_do() -> Result<()> {
    let hub = Cluster::acquire().await?;
    for (flag, words) in [
        ("--namespace=absent", &["kubectl create namespace absent"][..]),
        ("--context=absent", &["--context", "testbed"]),
        ("--kubeconfig=absent.yaml", &["absent.yaml"]),
        ("--lease-duration=0s", &["between 1s and 24h"]),
    ] {
        assert_mentions(&complaint(hub.testbed(), &[flag]).await?, words);
    }
    Ok(())
}
