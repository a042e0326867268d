//! `davit run`.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use davit_api::Interval;
use davit_controller::{AccessConfig, Options, WebhookHost};
use davit_engine::ports::Settings;
use davit_sandbox::Size;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::flags::{TrustedRootFile, cluster_memory, dns_label};
use crate::kubeconfig::KubeconfigArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A directory of plugins, reloaded as it changes; may be repeated
    #[arg(long = "plugins", value_name = "DIR", required = true)]
    plugin_directories: Vec<PathBuf>,
    #[command(flatten)]
    connection: KubeconfigArgs,
    /// The host's namespace, for revisions and the Lease; whoever can write to it is an administrator
    #[arg(long, short, default_value_t = Settings::default().namespace, value_parser = dns_label)]
    namespace: String,
    /// Tells this Davit's objects from those of another that installs on the same cluster
    #[arg(long, value_name = "NAME", default_value_t = Settings::default().installation, value_parser = dns_label)]
    installation: String,
    /// Serve only what has the label davit.dev/worker-name=NAME [default: only what lacks the label]
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    worker_name: Option<String>,
    /// A YAML file that defines credentialCommands and proxies for TargetClusters
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A Sigstore trusted_root.json to verify keyless signatures against [default: the public instance's]
    #[arg(long, value_name = "FILE", value_parser = TrustedRootFile::read)]
    trusted_root: Option<TrustedRootFile>,
    /// A host that rollouts' webhooks may call; may be repeated [default: none]
    #[arg(long = "allow-webhook-host", value_name = "HOST[:PORT]")]
    webhook_hosts: Vec<WebhookHost>,
    /// Keep a TargetCluster for each Cluster API Cluster
    #[arg(long)]
    cluster_api: bool,
    /// Serve /healthz, /readyz and /metrics here, such as 0.0.0.0:8080
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = period)]
    lease_duration: Duration,
    /// The deadline of each request to any cluster
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = period)]
    request_timeout: Duration,
    /// How often each TargetCluster is asked whether it is there
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = period)]
    probe_interval: Duration,
    /// The most memory that one cluster's objects and responses may take
    #[arg(long, value_name = "SIZE", default_value = "256Mi", value_parser = cluster_memory)]
    max_cluster_memory: Size,
    /// The form of the log, which goes to stderr
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "DAVIT_LOG")]
    log_level: tracing::Level,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    start_logging(args.log_format, args.log_level);
    raise_open_file_limit();
    davit_sandbox::keep_heap_trimmed().context("cannot start a thread")?;
    let access = args.config.as_deref().map(read_config).transpose()?.unwrap_or_default();
    let options = Options {
        settings: Settings { installation: args.installation, namespace: args.namespace },
        plugin_directories: args.plugin_directories,
        worker_name: args.worker_name.unwrap_or_default(),
        lease_duration: args.lease_duration,
        request_timeout: args.request_timeout,
        probe_interval: args.probe_interval,
        max_cluster_memory: args.max_cluster_memory.0,
        listen: args.listen,
        access,
        trusted_root: args.trusted_root.map(|file| file.root).unwrap_or_default(),
        webhook_hosts: args.webhook_hosts,
        cluster_api: args.cluster_api,
    };
    let shutdown = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    davit_controller::run(args.connection.config().await?, options, shutdown).await?;
    Ok(ExitCode::SUCCESS)
}

/// Each cluster takes a connection, or several over HTTP/1.1, and containerd 2 gives a Pod a soft limit of only 1,024 files.
fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::warn!(limit = limit.current, %error, "cannot raise the limit of open files; a large fleet may reach it");
    }
}

fn read_config(path: &Path) -> anyhow::Result<AccessConfig> {
    let text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    davit_yaml::parse(&text).with_context(|| path.display().to_string())
}

fn start_logging(format: LogFormat, level: tracing::Level) {
    // kube_client is off because it would log each failure a second time, and whole responses at debug level.
    let filter = EnvFilter::new(format!("warn,kube_client=off,davit={level}"));
    let log =
        tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}

fn period(text: &str) -> Result<Duration, String> {
    let Interval(period) = text.parse()?;
    let is_sensible = (Duration::from_secs(1)..=Duration::from_secs(86_400)).contains(&period);
    is_sensible.then_some(period).ok_or_else(|| "it must be between 1s and 24h".into())
}
