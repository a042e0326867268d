//! `make dev`: leaves a hub running, and says what to try on it.

use anyhow::{Context, Result};
use davit_testbed::{DevEnvironment, paths};
use tokio::signal::unix::{SignalKind, signal};

/// Each cluster is a control plane of its own, so a mistyped number could exhaust the machine's memory.
const MAX_CLUSTERS: usize = 20;

/// `fleet` is the number of clusters beside the hub.
pub(crate) async fn run(fleet: &str) -> Result<()> {
    let clusters = fleet.parse().ok().filter(|count| *count <= MAX_CLUSTERS).with_context(|| {
        format!("FLEET must be a number of clusters up to {MAX_CLUSTERS}, such as FLEET=3, and not {fleet:?}")
    })?;
    match clusters {
        0 => println!("Starting etcd, kube-apiserver, kube-controller-manager and davit..."),
        _ => println!("Starting a hub with davit, and a control plane for each cluster of the fleet..."),
    }
    let dev = crate::start(clusters).await?;
    let kubectl = paths::kubernetes("kubectl")?;
    let helm = paths::tool("helm")?;
    println!(
        "
Kubernetes is real here, but pods are simulated: they become ready at once, unless the name of their
image contains `broken` (it cannot be pulled) or `crashing` (it exits). In another terminal:

  export KUBECONFIG={kubeconfig}
  export PATH={tools}:{built}:{helm}:$PATH
  export PLUGINS={plugins}
{suggestions}

The host's log: {log}

Copy a plugin, a bundle or a chart into $PLUGINS, and the host loads it.
Ctrl-C stops it all, and removes these files.",
        kubeconfig = dev.hub.admin().kubeconfig_path().display(),
        tools = kubectl.parent().context("kubectl is in no folder")?.display(),
        built = paths::davit()?.parent().context("davit is in no folder")?.display(),
        suggestions = suggestions(&dev),
        plugins = dev.host.plugins().display(),
        log = dev.host.log_path().display(),
        helm = helm.parent().context("helm is in no folder")?.display(),
    );
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        ended = dev.host.ended() => Err(ended),
    }
}

fn suggestions(dev: &DevEnvironment) -> String {
    let Some(page) = dev.page_url() else {
        return format!("  kubectl apply -f {}\n  kubectl get addons --watch", dev.addon_file().display());
    };
    let names: Vec<_> = dev.clusters.iter().map(|(name, _)| name.as_str()).collect();
    format!(
        r#"
The AddonSet `{set}` is Ready on the clusters with the label env=dev: {names}.
Each has a kubectl context of the same name.

  davit status
  kubectl --context edge-1 get pods -n kube-system

Roll out a new version, batch by batch:

  kubectl patch addonset {set} --type=merge -p '{{"spec":{{"template":{{"spec":{{"version":"v1.1.1"}}}}}}}}'

Break it with an image that cannot be pulled. The first cluster rolls back, and the rollout halts:

  kubectl patch addonset {set} --type=merge -p '{breaking_patch}'

Go back to the set as it was:

  kubectl apply -f {file}

Watch it all at {page}"#,
        set = DevEnvironment::SET_NAME,
        names = names.join(", "),
        breaking_patch = DevEnvironment::BREAKING_PATCH,
        file = dev.set_file().display(),
    )
}
