//! A stand-in for the scheduler and the kubelet. It runs nothing, and reports what a kubelet would.

mod status;

use std::collections::BTreeSet;
use std::pin::pin;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::json;
use tokio::sync::watch;

/// Serves pods from a thread of its own, until it is dropped.
pub(crate) struct Kubelet {
    pub(crate) broken_images: watch::Sender<BTreeSet<String>>,
}

impl Kubelet {
    pub(crate) fn start(config: Config) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = {
            let _inside = runtime.enter();
            Client::try_from(config)?
        };
        let (broken_images, changes) = watch::channel(BTreeSet::new());
        thread::Builder::new()
            .name("kubelet".into())
            .spawn(move || runtime.block_on(run(client, changes)))?;
        Ok(Self { broken_images })
    }
}

/// Starts over, from a fresh list of pods, after any error and whenever the broken images change.
async fn run(client: Client, mut changes: watch::Receiver<BTreeSet<String>>) {
    loop {
        let broken = changes.borrow_and_update().clone();
        let serve_then_pause = async {
            // The API server may have been stopped on purpose, so errors are ignored.
            let _ = serve(&client, &broken).await;
            tokio::time::sleep(Duration::from_millis(200)).await;
        };
        tokio::select! {
            () = serve_then_pause => {}
            change = changes.changed() => if change.is_err() { return },
        }
    }
}

async fn serve(client: &Client, broken: &BTreeSet<String>) -> Result<()> {
    let pods = pin!(watcher(Api::<Pod>::all(client.clone()), watcher::Config::default()).applied_objects());
    pods.map(|pod| async { sync_pod(client, pod?, broken).await }).buffer_unordered(16).try_collect().await
}

async fn sync_pod(client: &Client, pod: Pod, broken: &BTreeSet<String>) -> Result<()> {
    let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let outcome = if pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0) {
        let this_pod = Preconditions { uid: pod.uid(), resource_version: None };
        api.delete(&pod.name_any(), &DeleteParams::default().grace_period(0).preconditions(this_pod))
            .await
            .map(drop)
    } else if let Some(status) = status::next(&serde_json::to_value(&pod)?, broken, jiff::Timestamp::now()) {
        let patch = json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": status});
        api.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
    } else {
        Ok(())
    };
    match outcome {
        // The pod has changed or gone since, and the watch will say so.
        Err(kube::Error::Api(refusal)) if matches!(refusal.code, 404 | 409) => Ok(()),
        other => Ok(other?),
    }
}
