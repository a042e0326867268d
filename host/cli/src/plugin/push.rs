//! `davit plugin push`.

mod config_map;

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use davit_api::Interval;
use davit_catalog::Package;
use davit_catalog::registry::{Access, Address, Credentials, Registry};
use davit_engine::plugin::Plugin;
use davit_engine::ports::Settings;
use serde_json::json;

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
    #[command(flatten, next_help_heading = "To a registry")]
    registry: RegistryArgs,
}

#[derive(clap::Args)]
#[group(requires = "address", multiple = true)]
struct RegistryArgs {
    /// Whom to sign in as [default: as in Docker's config.json, without its credential helpers]
    #[arg(long, value_name = "NAME", requires = "password_stdin")]
    username: Option<String>,
    /// Read that user's password or token from stdin
    #[arg(long, requires = "username")]
    password_stdin: bool,
    /// Use HTTP rather than HTTPS
    #[arg(long)]
    plain_http: bool,
    /// PEM certificates to trust besides the system's
    #[arg(long, value_name = "FILE", conflicts_with = "plain_http")]
    ca_file: Option<PathBuf>,
    /// How long the push may take
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: Interval,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    // Load the plugin first, so that one that no host could load is not pushed.
    let release = args.source.load_any().await?;
    let (name, version) = (&release.description().name, &release.description().plugin_version);
    let package = Package::read(&args.source.plugin)?;
    match args.address {
        Some(address) => {
            let pinned = args.registry.push(&address, name, package).await;
            let pinned = pinned.with_context(|| format!("cannot push to {address}"))?;
            eprintln!("Pushed {name} {version} to {address}. To have the host load it, apply this:");
            print!("{}", davit_yaml::to_string(&args.registry.addon_plugin(name, &pinned)?)?);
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

impl RegistryArgs {
    async fn push(&self, address: &Address, name: &str, package: Package) -> anyhow::Result<Address> {
        let access = Access {
            credentials: self.credentials(address)?,
            plain_http: self.plain_http,
            ca_bundle: self.ca_bundle()?.unwrap_or_default().into(),
        };
        let hint = match access.credentials.is_empty() {
            false => "",
            true => " (it was asked without credentials; see --username)",
        };
        tokio::time::timeout(self.timeout.0, Registry::push(address.clone(), access, name, package))
            .await
            .map_err(|_| {
                anyhow!("it took more than {}; if the registry is only slow, raise --timeout", self.timeout)
            })?
            .map_err(|why| anyhow!("{why}{}", if why.contains("credentials") { hint } else { "" }))
    }

    fn credentials(&self, address: &Address) -> anyhow::Result<Vec<Credentials>> {
        if let Some(username) = self.username.clone() {
            let password = io::read_to_string(io::stdin()).context("cannot read the password")?;
            let password = password.trim_end_matches(['\r', '\n']).to_owned();
            ensure!(!password.is_empty(), "stdin holds no password");
            return Ok(vec![Credentials::Password { username, password }]);
        }
        let folder = std::env::var_os("DOCKER_CONFIG").map(PathBuf::from);
        let Some(folder) = folder.or_else(|| Some(std::env::home_dir()?.join(".docker"))) else {
            return Ok(Vec::new());
        };
        let file = folder.join("config.json");
        match std::fs::read(&file) {
            Ok(json) => {
                Credentials::from_docker_config(&json, &address.location()).map_err(|why| anyhow!(why))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(error.into()),
        }
        .with_context(|| file.display().to_string())
    }

    fn ca_bundle(&self) -> anyhow::Result<Option<String>> {
        let Some(file) = &self.ca_file else { return Ok(None) };
        let pem = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        // The file is printed as part of an AddonPlugin, where anyone who may read AddonPlugins would see a
        // key.
        ensure!(
            !pem.contains("PRIVATE KEY"),
            "{} holds a private key; give only certificates",
            file.display()
        );
        Ok(Some(pem))
    }

    fn addon_plugin(&self, name: &str, pinned: &Address) -> anyhow::Result<serde_json::Value> {
        let mut source = json!({"url": pinned.to_string()});
        if self.plain_http {
            source["plainHttp"] = true.into();
        }
        if let Some(pem) = self.ca_bundle()? {
            source["caBundle"] = pem.into();
        }
        Ok(json!({
            "apiVersion": davit_api::API_VERSION,
            "kind": "AddonPlugin",
            "metadata": {"name": name},
            "spec": {"sources": [source]},
        }))
    }
}
