//! `davit import`: prints the Addon that adopts a Helm release or a Flux HelmRelease.
//!
//! Only this file does I/O, and it only reads. `helm` and `flux` are pure functions of what [`Lookups`] holds.

mod conversion;
mod flux;
mod hand_over;
mod helm;
mod lookups;
mod release;
mod secret_values;
#[cfg(test)]
mod tests;
mod values;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use davit_engine::ports::{ClusterError, Settings};

use self::conversion::{Import, Request};
use self::lookups::Lookups;
use crate::flags::{dns_label, object_name};
use crate::kubeconfig::KubeconfigArgs;
use crate::yaml_output;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    source: Source,
}

#[derive(clap::Subcommand)]
enum Source {
    /// Print the Addon that adopts a Helm release
    Helm {
        #[command(flatten)]
        common: CommonArgs,
        /// Where the chart is from, which Helm does not record: https://HOST/PATH or oci://HOST/PATH
        #[arg(long, value_name = "URL", value_parser = helm::repository)]
        repository: Option<String>,
    },
    /// Print the Addon and the AddonPlugin that adopt a Flux HelmRelease
    Flux(CommonArgs),
}

#[derive(clap::Args)]
struct CommonArgs {
    /// The name of the release, or of the HelmRelease
    #[arg(value_name = "NAME", value_parser = object_name)]
    name: String,
    /// Its namespace [default: the kubeconfig's]
    #[arg(long, short, value_parser = dns_label)]
    namespace: Option<String>,
    /// The Addon's name [default: NAME]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    addon_name: Option<String>,
    /// The TargetCluster that the release is on, if that is not the hub
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    cluster: Option<String>,
    /// The host's --namespace, which the Addon is printed for
    #[arg(long, value_name = "NAME", value_parser = dns_label, default_value_t = Settings::default().namespace)]
    host_namespace: String,
    /// Print the Secrets that the Addon needs, and nothing else
    #[arg(long)]
    secrets: bool,
    #[command(flatten)]
    connection: KubeconfigArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let (Source::Helm { common, .. } | Source::Flux(common)) = &args.source;
    let config = common.connection.config().await?;
    let request = Request {
        name: common.name.clone(),
        namespace: common.namespace.clone().unwrap_or_else(|| config.default_namespace.clone()),
        addon_name: common.addon_name.clone().unwrap_or_else(|| common.name.clone()),
        cluster: common.cluster.clone(),
        host_namespace: common.host_namespace.clone(),
        connection_flags: common.connection.flags(),
        arguments: std::env::args_os().skip(1).map(|it| it.to_string_lossy().into()).collect(),
    };
    let import = convert(config, |lookups| match &args.source {
        Source::Helm { repository, .. } => helm::convert(&request, repository.as_deref(), lookups),
        Source::Flux(_) => flux::convert(&request, lookups),
    })
    .await?;

    if common.secrets {
        let documents = import.secrets.iter().map(|secret| yaml_output::document(&[], secret));
        print!("{}", documents.collect::<Result<String, _>>()?);
        if import.secrets.is_empty() {
            eprintln!("note: the Addon needs no Secrets");
        }
    } else {
        print!("{}", import.to_yaml()?);
        eprintln!(
            "Nothing was changed. Before you apply this, read its comments: they say what was not carried over, and how to hand over safely."
        );
    }
    Ok(ExitCode::SUCCESS)
}

/// Calls `conversion` until the cluster has answered all that it looks up.
async fn convert(config: kube::Config, conversion: impl Fn(&Lookups) -> Result<Import>) -> Result<Import> {
    let server = config.cluster_url.clone();
    let world = davit_controller::inspect(config, Arc::default())?;
    world.hub().discover().await.with_context(|| format!("cannot reach {server}"))?;
    let mut lookups = Lookups::default();
    loop {
        let result = conversion(&lookups);
        let Some(query) = lookups.unanswered() else { return result };
        let answer = match world.hub().read(&query).await {
            Err(ClusterError::Refused(refusal)) => Err(refusal),
            read => Ok(read.with_context(|| format!("cannot read {query}"))?),
        };
        lookups.answer(query, answer);
    }
}
