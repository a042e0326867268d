//! Webhooks, answered by a server on loopback.

use davit_testbed::Host;

use super::*;
use crate::support::webhooks::WebhookServer;

impl WebhookServer {
    /// A rollout at v1, under a host that may call this server.
    async fn rig(&self) -> Result<Rig> {
        let hub = Cluster::acquire().await?;
        let mut rig = Rig { host: Host::new(hub.davit().clone())?, hub };
        rig.host.start_with(&["--allow-webhook-host", &self.address])?;
        bring_up(&rig, "Deployment").await?;
        Ok(rig)
    }
}

#[tokio::test]
async fn the_four_kinds_are_called_in_order_and_only_on_a_host_that_the_operator_allows() -> Result<()> {
    let (server, other) = (WebhookServer::start().await?, WebhookServer::start().await?);
    let rig = server.rig().await?;
    roll(&rig, "v2", json!({"rolloutWebhooks": [other.hook("finalize", "200")]})).await?;
    let status = reaches(&rig, "rolloutFailed Stalled WebhookNotAllowed").await?;
    assert_mentions(&status.to_string(), &[&format!("--allow-webhook-host={}", other.address)]);
    assert_eq!(images(&rig).await?, "v1=6");

    let hooks = ["finalize", "post-batch", "pre-batch", "initialize"]
        .map(|moment| server.hook(moment, "204").with(json!({"metadata": {"team": "shop"}})));
    roll(&rig, "v2", json!({"rolloutWebhooks": hooks, "rolloutBatches": [{"replicas": 1}, {}]})).await?;
    reaches(&rig, SUCCEEDED).await?;

    let body = |(phase, batch): (&str, Option<u32>)| {
        let subject = json!({"kind": "WorkloadRollout", "name": "web", "namespace": "default"});
        subject.with(json!({"phase": phase, "revision": "v2", "batch": batch, "metadata": {"team": "shop"}}))
    };
    let expected = [
        ("initializing", None),
        ("batchInitializing", Some(0)),
        ("batchFinalizing", Some(0)),
        ("batchInitializing", Some(1)),
        ("batchFinalizing", Some(1)),
        ("finalising", None),
    ];
    let bodies: Vec<_> = server.requests.lock().iter().map(|(_, body)| body.clone()).collect();
    assert_eq!(bodies, expected.map(body));
    assert_eq!(*other.requests.lock(), []);
    Ok(())
}
