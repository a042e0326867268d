//! What `make dev FLEET=N` starts.

use anyhow::{Context, ensure};
use davit_testbed::{DevEnvironment, paths};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

#[tokio::test]
#[ignore = "it starts two control planes and waits out a timeout; make test-guides runs it"]
async fn the_fleet_is_on_the_page_and_can_be_broken_and_restored_as_suggested() -> Result<()> {
    let dev = DevEnvironment::start(1, &[paths::plugin("tapp-controller")?]).await?;
    let (admin, set) = (dev.hub.admin(), DevEnvironment::SET_NAME);

    let address = dev.page_url().and_then(|url| url.strip_prefix("http://")).context("there is no page")?;
    let address = address.trim_end_matches('/');
    let shows_the_fleet = async || {
        let (mut stream, mut page) = (TcpStream::connect(address).await?, String::new());
        stream.write_all(format!("GET / HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).await?;
        stream.read_to_string(&mut page).await?;
        ensure!(page.contains("edge-1") && page.contains(set), "{page}");
        Ok(())
    };
    dev.host.eventually("the page to show the fleet", shows_the_fleet).await?;

    let pods_cannot_pull = async |expected: bool| {
        let attempt = async || {
            let pods = admin.kubectl(&["--context=edge-1", "get", "pods", "--namespace=kube-system"]).await?;
            ensure!(
                pods.contains("tapp-controller") && pods.contains("ImagePullBackOff") == expected,
                "{pods}"
            );
            Ok(())
        };
        dev.host.eventually("the change to reach the pods", attempt).await
    };
    let set_reports = async |reason: &str| {
        let attempt = async || {
            let set: Value =
                serde_json::from_str(&admin.kubectl(&["get", "addonset", set, "--output=json"]).await?)?;
            let status = &set["status"];
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            ensure!(
                status["observedGeneration"] == set["metadata"]["generation"]
                    && conditions.any(|it| it["type"] == "Ready" && it["reason"] == reason),
                "{set:#}"
            );
            Ok(())
        };
        dev.host.eventually(&format!("the set to report {reason}"), attempt).await
    };
    admin.kubectl(&["patch", "addonset", set, "--type=merge", "-p", DevEnvironment::BREAKING_PATCH]).await?;
    pods_cannot_pull(true).await?;
    set_reports("ClustersFailed").await?;
    admin.kubectl(&["apply", &format!("--filename={}", dev.set_file().display())]).await?;
    set_reports("AsExpected").await?;
    pods_cannot_pull(false).await
}
