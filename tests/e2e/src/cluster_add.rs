//! `davit cluster add`.

use std::fs;
use std::process::Stdio;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::support::objects::ObjectExt;
use crate::support::programs::davit;
use crate::support::*;

const TARGET: &str = "/apis/davit.dev/v1alpha1/namespaces/davit-system/targetclusters/edge";
const KUBECONFIG: &str = "/api/v1/namespaces/davit-system/secrets/edge-kubeconfig";
const TOKEN: &str = "/api/v1/namespaces/kube-system/secrets/davit-hub";

/// A kubeconfig with the contexts `hub` and `edge`, which keeps their certificate authorities in files.
struct Workstation(tempfile::TempDir);

impl Workstation {
    fn new(hub: &Cluster, edge: &Cluster) -> Result<Self> {
        let (folder, mut lists) = (tempfile::tempdir()?, [Vec::new(), Vec::new(), Vec::new()]);
        for (name, cluster) in [("hub", hub), ("edge", edge)] {
            let own: Value = serde_json::from_str(cluster.testbed().admin().kubeconfig())?;
            let entry = &own["clusters"][0]["cluster"];
            fs::write(folder.path().join(name), decoded(&entry["certificate-authority-data"])?)?;
            lists[0].push(
                json!({"name": name, "cluster": {"server": entry["server"], "certificate-authority": name}}),
            );
            lists[1].push(json!({"name": name, "user": own["users"][0]["user"]}));
            lists[2].push(json!({"name": name, "context": {"cluster": name, "user": name}}));
        }
        let [clusters, users, contexts] = lists;
        let kubeconfig =
            json!({"current-context": "hub", "clusters": clusters, "users": users, "contexts": contexts});
        fs::write(folder.path().join("config"), kubeconfig.to_string())?;
        Ok(Self(folder))
    }

    fn command(&self, line: &str) -> Result<Command> {
        let mut command = davit()?;
        command
            .args(["cluster", "add"])
            .args(line.split(' '))
            .env("KUBECONFIG", self.0.path().join("config"));
        Ok(command)
    }

    /// Asserts the exit code and that no token is shown, and returns all that was printed.
    async fn add(&self, line: &str, code: i32) -> Result<String> {
        let output = self.command(line)?.output().await?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        assert_eq!(output.status.code(), Some(code), "{line}: {printed}");
        // How every JSON Web Token starts, plain and in base64.
        assert!(!printed.contains("eyJ") && !printed.contains("ZXlK"), "{printed}");
        Ok(printed)
    }

    /// Kills the command as soon as it has printed a line, and returns that.
    async fn interrupted(&self, line: &str) -> Result<String> {
        let mut child = self.command(line)?.stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no stdout")?).lines();
        let first = lines.next_line().await?.context("it printed nothing")?;
        child.kill().await?;
        Ok(first)
    }
}

fn decoded(value: &Value) -> Result<String> {
    Ok(String::from_utf8(BASE64_STANDARD.decode(value.as_str().context("no data")?)?)?)
}

#[tokio::test]
async fn a_context_becomes_a_reachable_target_cluster_however_often_the_command_is_run_or_killed()
-> Result<()> {
    let [hub, edge] = Cluster::acquire_several().await?;
    let (user, rig) = (Workstation::new(&hub, &edge)?, fleet::rig(hub, &["--probe-interval=1s"]).await?);
    let audits = || [&rig.hub, &edge].map(|cluster| cluster.testbed().audit(cluster.testbed().admin()));
    let assert_no_writes = |audits: [davit_testbed::Audit; 2]| {
        audits.iter().for_each(|audit| assert_eq!(audit.writes().unwrap(), []));
    };

    let before = audits();
    for (line, words) in [
        ("edge --target-context egde", ["--target-context", "hub, edge"]),
        ("edge --target-context edge --label env=a,b", ["would refuse", "a,b"]),
        ("edge --target-context edge --label a=1 --label a=2", ["--label", "two values"]),
        ("Edge --target-context edge", ["would refuse", "metadata.name"]),
        ("edge --target-context edge -n missing", ["would refuse", "not found"]),
    ] {
        assert_mentions(&user.add(line, 2).await?, &words);
    }
    assert_no_writes(before);

    let line = "edge --target-context edge --label env=prod";
    let mut firsts = vec![user.interrupted(line).await?];
    while !firsts[firsts.len() - 1].contains("is Reachable") {
        assert!(firsts.len() <= 5, "there are only five objects to create: {firsts:#?}");
        firsts.push(user.interrupted(line).await?);
    }
    let permanent = decoded(&edge.get(TOKEN).await?["data"]["token"])?;
    assert!(decoded(&rig.hub.get(KUBECONFIG).await?["data"]["value"])?.contains(&permanent));
    rig.install("a", fleet::one_config_map("edge")).await?;
    edge.get(&fleet::config_map_path("a")).await?;

    let before = audits();
    assert_mentions(&user.add(line, 0).await?, &["TargetCluster davit-system/edge is Reachable"]);
    assert_mentions(&user.add("edge --target-context hub", 2).await?, &["another cluster", "--replace"]);
    assert_no_writes(before);
    user.add("edge --target-context edge --label ring=2", 0).await?;
    assert_eq!(rig.hub.get(TARGET).await?["metadata"]["labels"], json!({"env": "prod", "ring": "2"}));

    // No token controller can fill in an immutable Secret, which is as if the cluster had none.
    let mut secret = edge.get(TOKEN).await?;
    let metadata =
        json!({"uid": null, "resourceVersion": null, "managedFields": null, "creationTimestamp": null});
    secret = secret.with(json!({"metadata": metadata, "data": null, "immutable": true}));
    edge.delete(TOKEN).await?;
    edge.apply(&secret).await?;
    assert_mentions(&user.add(line, 0).await?, &["updated Secret", "the token expires at", "is Reachable"]);
    assert!(!decoded(&rig.hub.get(KUBECONFIG).await?["data"]["value"])?.contains(&permanent));
    fleet::provoke_repair(&edge, "a").await?;
    assert!(!user.add(line, 0).await?.contains("updated"));

    let unserved = "other --target-context edge --label davit.dev/worker-name=nobody --timeout 1s";
    let words =
        ["davit-system/edge is the same cluster", "is stored, but not Reachable", "no host has looked at it"];
    assert_mentions(&user.add(unserved, 2).await?, &words);
    Ok(())
}
