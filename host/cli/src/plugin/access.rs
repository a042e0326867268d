//! The flags that say how to reach a registry or a repository.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use davit_api::Interval;
use davit_catalog::SecretData;
use davit_catalog::registry::{Address, Credentials};

#[derive(Clone, clap::Args)]
pub(super) struct AccessArgs {
    /// Whom to sign in as [default: as in Docker's config.json, without its credential helpers]
    #[arg(long, value_name = "NAME", requires = "password_stdin")]
    pub(super) username: Option<String>,
    /// Read that user's password or token from stdin
    #[arg(long, requires = "username")]
    password_stdin: bool,
    /// Use HTTP rather than HTTPS for a registry
    #[arg(long)]
    pub(super) plain_http: bool,
    /// PEM certificates to trust besides the system's
    #[arg(long, value_name = "FILE", conflicts_with = "plain_http")]
    ca_file: Option<PathBuf>,
    /// How long a pull or a push may take
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    pub(super) timeout: Interval,
}

impl AccessArgs {
    pub(super) fn is_given(&self) -> bool {
        self.username.is_some() || self.plain_http || self.ca_file.is_some()
    }

    pub(super) fn forget_transport(&mut self) {
        (self.plain_http, self.ca_file) = (false, None);
    }

    /// The credentials in the form of a pull Secret. Docker's are used only for a registry that they name.
    pub(super) fn secret(&self, registry: Option<&Address>) -> anyhow::Result<Option<SecretData>> {
        if let Some(username) = self.username.clone() {
            let password = io::read_to_string(io::stdin()).context("cannot read the password")?;
            ensure!(!password.trim_end_matches(['\r', '\n']).is_empty(), "stdin holds no password");
            let data = [("username".into(), username.into()), ("password".into(), password.into())];
            return Ok(Some(SecretData(data.into())));
        }
        let folder = std::env::var_os("DOCKER_CONFIG").map(PathBuf::from);
        let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".docker")));
        let (Some(folder), Some(registry)) = (folder, registry) else { return Ok(None) };
        let file = folder.join("config.json");
        let json = match std::fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| file.display().to_string())?,
        };
        let found = Credentials::from_docker_config(&json, &registry.location());
        let found = found.map_err(|why| anyhow!("{}: {why}", file.display()))?;
        Ok((!found.is_empty()).then(|| SecretData([(Credentials::DOCKER_CONFIG_KEY.into(), json)].into())))
    }

    pub(super) fn ca_bundle(&self) -> anyhow::Result<Option<String>> {
        let Some(file) = &self.ca_file else { return Ok(None) };
        let pem = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        // A push prints the file as part of an AddonPlugin, where anyone who may read AddonPlugins would see
        // a key.
        ensure!(
            !pem.contains("PRIVATE KEY"),
            "{} holds a private key; give only certificates",
            file.display()
        );
        Ok(Some(pem))
    }
}
