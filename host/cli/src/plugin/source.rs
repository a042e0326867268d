//! The plugin that a command works on.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use davit_api::PluginSource;
use davit_catalog::{Options, Package, PullConfig, Release};
use davit_engine::plugin::{Plugin, WrappedRef};

use super::access::AccessArgs;
use super::verify::VerifyArgs;

#[derive(Clone, clap::Args)]
pub(crate) struct PluginArgs {
    /// The path of a .wasm, a bundle or a chart; or oci://HOST/PATH:TAG; or with --repo, a chart's name
    #[arg(value_name = "PLUGIN")]
    pub(super) plugin: PathBuf,
    /// Where engines and policy.yaml are; may repeat [default: plugins/ beside this program]
    #[arg(long = "plugins", value_name = "DIR")]
    directories: Vec<PathBuf>,
    /// The Helm repository or OCI path that has the chart
    #[arg(long, value_name = "URL", requires = "version")]
    repo: Option<String>,
    /// The version to fetch from a repository, and the one to render [default: the plugin's]
    #[arg(long)]
    pub(super) version: Option<String>,
    #[command(flatten)]
    pub(super) access: AccessArgs,
    #[command(flatten)]
    verify: VerifyArgs,
}

impl PluginArgs {
    /// Loads a plugin that an Addon can use. An engine is refused, since it needs a bundle.
    pub(super) async fn load(&self) -> Result<Arc<Release>> {
        addon_plugin(self.load_any().await?, &self.plugin)
    }

    /// Like [`Self::load`], for another file with the same engines and policy.
    pub(super) async fn load_file(&self, file: &Path) -> Result<Arc<Release>> {
        let release = davit_catalog::load_release(file, &self.directories()?, Options::from_env()).await?;
        addon_plugin(release, file)
    }

    /// Another plugin with the same engines and policy: the one at `location`, or else `chart` from the repository
    /// there. The password and the signer are this plugin's, and do not apply to it.
    pub(super) fn beside(&self, location: &str, chart: Option<&WrappedRef>) -> Self {
        let mut access = self.access.clone();
        access.username = None;
        if !location.contains("://") {
            access.forget_transport();
        }
        Self {
            plugin: chart.map_or(location, |chart| &chart.plugin).into(),
            directories: self.directories.clone(),
            repo: chart.map(|_| location.into()),
            version: chart.map(|chart| chart.version.clone()),
            access,
            verify: VerifyArgs::default(),
        }
    }

    /// The same, but for a local file without `--plain-http` and `--ca-file`, which would be refused as unused.
    pub(super) fn without_unused_transport_flags(&self) -> Result<Self> {
        let mut args = self.clone();
        if self.source()?.is_none() {
            args.access.forget_transport();
        }
        Ok(args)
    }

    /// Loads a plugin or an engine.
    pub(super) async fn load_any(&self) -> Result<Release> {
        self.check_access_is_used()?;
        self.load_from(self.pull().await?).await
    }

    /// Loads what [`Self::pull`] gave, or else the file. Whatever the plugin prints goes to stderr.
    pub(super) async fn load_from(&self, pulled: Option<Package>) -> Result<Release> {
        let log = tracing_subscriber::fmt().with_env_filter("davit_sandbox=info").with_writer(io::stderr);
        // This fails, harmlessly, if the command has already set up its own logging.
        log.with_ansi(false).with_target(false).without_time().try_init().ok();

        let (directories, options, name) =
            (self.directories()?, Options::from_env(), self.plugin.to_string_lossy());
        Ok(match self.source()?.zip(pulled) {
            Some((source, package)) => {
                davit_catalog::load_package(&name, source, package, &directories, options).await?
            }
            None => davit_catalog::load_release(&self.plugin, &directories, options).await?,
        })
    }

    /// None if the plugin is a local file.
    pub(super) async fn pull(&self) -> Result<Option<Package>> {
        let Some(source) = self.source()? else { return Ok(None) };
        let (version, reference) = match source.repository.trim_end_matches('/') {
            "" => ("", source.url.clone()),
            folder => (self.version.as_deref().unwrap_or_default(), format!("{folder}/{}:any", source.chart)),
        };
        let source = PluginSource {
            plain_http: self.access.plain_http,
            ca_bundle: self.access.ca_bundle()?.unwrap_or_default(),
            timeout: self.access.timeout,
            // A command has no flag to raise it. The policy's limit applies when the plugin is loaded.
            max_size_mib: 1024,
            ..source
        };
        let pull_secret = self.access.secret(reference.parse().ok().as_ref())?;
        Ok(Some(Package::pull(PullConfig { source, pull_secret, ..self.verify.config() }, version).await?))
    }

    pub(super) fn check_access_is_used(&self) -> Result<()> {
        ensure!(
            self.source()?.is_some() || !self.access.is_given(),
            "--username, --plain-http and --ca-file are for a registry or a repository, and no URL names one"
        );
        Ok(())
    }

    /// For a command that does not render one version, and so has no other use for the flag.
    pub(super) fn check_version_is_fetched(&self) -> Result<()> {
        let is_fetched = self.source()?.is_some_and(|source| source.url.is_empty());
        ensure!(
            is_fetched || self.version.is_none(),
            "--version goes with --repo, or with an oci:// URL that has no tag"
        );
        Ok(())
    }

    /// Where to pull the plugin from, as an AddonPlugin would say it. None for a local file.
    fn source(&self) -> Result<Option<PluginSource>> {
        let (plugin, verify) = (self.plugin.to_string_lossy(), self.verify.verification());
        let (repository, chart) = match (&self.repo, plugin.split_once("://")) {
            (Some(repository), None) => (repository.as_str(), &*plugin),
            (None, None) if verify.is_some() => {
                bail!("only a plugin in a registry has a signature to verify; give its oci:// URL")
            }
            (None, None) => return Ok(None),
            (None, Some(("oci", rest))) if !rest.contains('/') || has_tag(rest) => {
                return Ok(Some(PluginSource { url: plugin.into(), verify, ..PluginSource::default() }));
            }
            (None, Some(("oci", _))) => {
                let folder_and_chart = plugin.rsplit_once('/').filter(|_| self.version.is_some());
                folder_and_chart
                    .context("the URL names no version; add a tag, such as :1.0.0, or --version")?
            }
            _ => bail!("name a chart of a repository like this: CHART --repo URL --version VERSION"),
        };
        Ok(Some(PluginSource {
            repository: repository.into(),
            chart: chart.into(),
            verify,
            ..PluginSource::default()
        }))
    }

    pub(super) fn directories(&self) -> Result<Vec<PathBuf>> {
        crate::directories::or_default(&self.directories)
    }
}

/// Whether `location` is a repository of charts, rather than one plugin.
pub(super) fn is_repository(location: &str) -> bool {
    location.split_once("://").is_some_and(|(scheme, rest)| scheme != "oci" || !has_tag(rest))
}

/// Whether `HOST/PATH` ends in a tag or a digest. The host may have a port.
fn has_tag(reference: &str) -> bool {
    reference.split_once('/').is_some_and(|(_, path)| path.contains(':'))
}

fn addon_plugin(release: Release, path: &Path) -> Result<Arc<Release>> {
    ensure!(
        !release.description().versions.is_empty(),
        "{}: it is an engine; give the path of a bundle, and this file's folder as --plugins",
        path.display()
    );
    Ok(Arc::new(release))
}
