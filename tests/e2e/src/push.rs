//! `davit plugin push` to the ConfigMap. tests/node shows a kubelet delivering it.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_testbed::paths;

use crate::support::programs::{davit, succeeds};
use crate::support::*;

const CONFIG_MAP: &str = "/api/v1/namespaces/davit-system/configmaps/davit-plugins";

async fn push(hub: &Cluster, plugin: &Path, flags: &[&str]) -> Result<String> {
    let mut command = davit()?;
    command.args(["plugin", "push"]).arg(plugin).arg("--kubeconfig").arg(hub.davit().kubeconfig_path());
    succeeds(command.args(flags)).await
}

#[tokio::test]
async fn pushes_at_once_all_land_and_one_that_does_not_fit_says_what_to_do_instead() -> Result<()> {
    let (hub, scripted) = (Cluster::acquire().await?, paths::guest("scripted")?);
    let minimal = paths::guest("minimal")?;
    tokio::try_join!(
        push(&hub, &scripted, &[]),
        push(&hub, &minimal, &[]),
        push(&hub, &minimal, &["--as=b.wasm"])
    )?;
    let stored = hub.get(CONFIG_MAP).await?["binaryData"].take();
    for (key, file) in [("scripted.wasm", &scripted), ("minimal.wasm", &minimal), ("b.wasm", &minimal)] {
        assert!(stored[key] == BASE64_STANDARD.encode(fs::read(file)?), "{key}");
    }

    // To the last byte that the API server allows.
    let used = fs::metadata(&scripted)?.len() + 2 * fs::metadata(&minimal)?.len();
    let filler = |extra| json!({"data": {"filler": "x".repeat((1 << 20) - used as usize + extra)}});
    assert_eq!(code(&hub.merge(CONFIG_MAP, filler(1)).await), Some(422));
    hub.merge(CONFIG_MAP, filler(0)).await?;
    push(&hub, &scripted, &[]).await?;
    let refusal = push(&hub, &minimal, &["--as=c.wasm"]).await.expect_err("it is full").to_string();
    assert_mentions(&refusal, &["status: 2", "room for 0", "scripted.wasm", "oci://", "--plugin-claim"]);
    assert_eq!(hub.get(CONFIG_MAP).await?["binaryData"], stored);
    Ok(())
}

#[tokio::test]
async fn nothing_is_pushed_that_no_host_would_load_or_to_a_namespace_with_no_host() -> Result<()> {
    let hub = Cluster::acquire().await?;
    let refusal = push(&hub, &paths::guest("future")?, &[]).await.expect_err("a later contract");
    assert_mentions(&refusal.to_string(), &["future.wasm", "2.0.0"]);
    assert_eq!(hub.find(CONFIG_MAP).await?, None);
    let refusal = push(&hub, &paths::guest("minimal")?, &["-n=nowhere"]).await.expect_err("no namespace");
    assert_mentions(&refusal.to_string(), &["nowhere", "--namespace"]);
    Ok(())
}
