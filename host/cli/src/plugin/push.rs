//! `davit plugin push`.

mod config_map;

use std::process::ExitCode;

use anyhow::{Context, anyhow};
use davit_catalog::Package;
use davit_catalog::registry::{Access, Address, Credentials, Registry};
use davit_engine::plugin::Plugin;
use davit_engine::ports::Settings;
use serde_json::json;

use super::access::AccessArgs;
use super::source::PluginArgs;
use crate::flags::dns_label;
use crate::kubeconfig::KubeconfigArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: PluginArgs,
    /// A registry, such as oci://registry.example.com/plugins/name:1.0.0 [default: the host's ConfigMap]
    #[arg(value_name = "URL", conflicts_with_all = ["kubeconfig", "context", "namespace", "file_name"])]
    address: Option<Address>,
    #[command(flatten, next_help_heading = "To the ConfigMap")]
    connection: KubeconfigArgs,
    /// The host's namespace
    #[arg(long, short, default_value_t = Settings::default().namespace, value_parser = dns_label)]
    namespace: String,
    /// The file to write or replace; give another to keep two releases [default: NAME.wasm or NAME.tgz]
    #[arg(long = "as", value_name = "FILE", value_parser = config_map::file_name)]
    file_name: Option<String>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (mut source, access) = (args.source.clone(), &args.source.access);
    source.check_version_is_fetched()?;
    if args.address.is_some() {
        // The password is the destination's, and must not go to the host that the plugin is pulled from.
        source.access.username = None;
    } else {
        source.check_access_is_used()?;
    }
    // Load the plugin first, so that one that no host could load is not pushed.
    let pulled = source.pull().await?;
    let release = source.load_from(pulled.clone()).await?;
    let (name, version) = (&release.description().name, &release.description().plugin_version);
    let package = pulled.map_or_else(|| Package::read(&source.plugin), Ok)?;
    match args.address {
        Some(address) => {
            let pinned = push(access, &address, name, package).await;
            let pinned = pinned.with_context(|| format!("cannot push to {address}"))?;
            eprintln!("Pushed {name} {version} to {address}. To have the host load it, apply this:");
            print!("{}", davit_yaml::to_string(&addon_plugin(access, name, &pinned)?)?);
        }
        None => {
            let file = args.file_name.unwrap_or_else(|| format!("{name}.{}", package.extension()));
            let config_map =
                config_map::push(&args.connection, &args.namespace, &file, &package.bytes).await?;
            println!("Pushed {name} {version} as {file} in {config_map}.");
            println!("The kubelet delivers it within about a minute; see `kubectl get addonplugin {name}`.");
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn push(
    flags: &AccessArgs,
    address: &Address,
    name: &str,
    package: Package,
) -> anyhow::Result<Address> {
    let credentials = Credentials::required(flags.secret(Some(address))?.as_ref(), &address.location());
    let access = Access {
        credentials: credentials.map_err(|why| anyhow!(why))?,
        plain_http: flags.plain_http,
        ca_bundle: flags.ca_bundle()?.unwrap_or_default().into(),
    };
    let hint = if access.credentials.is_empty() {
        " (it was asked without credentials; see --username)"
    } else {
        ""
    };
    tokio::time::timeout(flags.timeout.0, Registry::push(address.clone(), access, name, package))
        .await
        .map_err(|_| {
            anyhow!("it took more than {}; if the registry is only slow, raise --timeout", flags.timeout)
        })?
        .map_err(|why| anyhow!("{why}{}", if why.contains("credentials") { hint } else { "" }))
}

fn addon_plugin(flags: &AccessArgs, name: &str, pinned: &Address) -> anyhow::Result<serde_json::Value> {
    let mut source = json!({"url": pinned.to_string()});
    if flags.plain_http {
        source["plainHttp"] = true.into();
    }
    if let Some(pem) = flags.ca_bundle()? {
        source["caBundle"] = pem.into();
    }
    Ok(json!({
        "apiVersion": davit_api::API_VERSION,
        "kind": "AddonPlugin",
        "metadata": {"name": name},
        "spec": {"sources": [source]},
    }))
}
