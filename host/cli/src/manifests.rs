//! `davit manifests`.

use std::process::ExitCode;

use davit_controller::WebhookHost;
use davit_deploy::{Image, Installation, LOCAL_IMAGE};
use davit_engine::ports::Settings;
use davit_sandbox::Size;

use crate::flags::{TrustedRootFile, cluster_memory, dns_label};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print only the CustomResourceDefinitions
    #[arg(long, conflicts_with_all = ["image", "hub_only", "cluster_api", "plugin_claim", "trusted_root", "config_secret", "env_secret", "webhook_hosts", "max_cluster_memory"])]
    crds: bool,
    /// Where you pushed the image that `make image` builds; none is published
    #[arg(long, value_name = "REF", default_value = LOCAL_IMAGE)]
    image: Image,
    /// The host's namespace
    #[arg(long, short, default_value_t = Settings::default().namespace, value_parser = dns_label)]
    namespace: String,
    /// Leave out the right to install addons on the host's own cluster
    #[arg(long)]
    hub_only: bool,
    /// Keep a TargetCluster for each Cluster API Cluster
    #[arg(long)]
    cluster_api: bool,
    /// A PersistentVolumeClaim to mount as a further plugin directory
    #[arg(long, value_name = "NAME")]
    plugin_claim: Option<String>,
    /// A Sigstore trusted_root.json for the host to verify keyless signatures against
    #[arg(long, value_name = "FILE", value_parser = TrustedRootFile::read)]
    trusted_root: Option<TrustedRootFile>,
    /// A Secret whose key config.yaml is the host's --config, with credential commands and proxies
    #[arg(long, value_name = "NAME")]
    config_secret: Option<String>,
    /// A Secret whose keys become the host's environment variables, such as HTTPS_PROXY
    #[arg(long, value_name = "NAME")]
    env_secret: Option<String>,
    /// A host that rollouts' webhooks may call; may be repeated [default: none]
    #[arg(long = "allow-webhook-host", value_name = "HOST[:PORT]")]
    webhook_hosts: Vec<WebhookHost>,
    /// The most memory that one cluster's objects and responses may take in the host [default: 256Mi]
    #[arg(long, value_name = "SIZE", value_parser = cluster_memory)]
    max_cluster_memory: Option<Size>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args {
        crds,
        image,
        namespace,
        hub_only,
        cluster_api,
        plugin_claim,
        trusted_root,
        config_secret,
        env_secret,
        webhook_hosts,
        max_cluster_memory,
    } = args;
    if crds {
        print!("{}", davit_deploy::crds()?);
        return Ok(ExitCode::SUCCESS);
    }
    anyhow::ensure!(
        namespace != "default" && !namespace.starts_with("kube-"),
        "--namespace {namespace}: the manifests would restrict every pod there; give Davit a namespace of its own"
    );
    let arguments = (webhook_hosts.iter().map(|host| format!("--allow-webhook-host={host}")))
        .chain(max_cluster_memory.map(|Size(bytes)| format!("--max-cluster-memory={}Ki", bytes >> 10)))
        .collect();
    let trusted_root = trusted_root.map(|file| file.text);
    print!(
        "{}",
        Installation {
            namespace,
            image,
            hub_only,
            cluster_api,
            plugin_claim,
            trusted_root,
            config_secret,
            env_secret,
            arguments
        }
        .manifests()?
    );
    Ok(ExitCode::SUCCESS)
}
