//! The plugin that a command works on.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;
use davit_catalog::{Options, Release};
use davit_engine::plugin::Plugin;

#[derive(Clone, clap::Args)]
pub(crate) struct PluginArgs {
    /// The path of a .wasm, a bundle or a chart
    #[arg(value_name = "PLUGIN")]
    pub(crate) plugin: PathBuf,
    /// Where engines and policy.yaml are; may repeat [default: plugins/ beside this program]
    #[arg(long = "plugins", value_name = "DIR")]
    directories: Vec<PathBuf>,
}

impl PluginArgs {
    /// Loads a plugin that an Addon can use. An engine is refused, since it needs a bundle.
    pub(crate) async fn load(&self) -> anyhow::Result<Arc<Release>> {
        let release = self.load_any().await?;
        ensure!(
            !release.description().versions.is_empty(),
            "{}: it is an engine; give the path of a bundle, and this file's folder as --plugins",
            self.plugin.display()
        );
        Ok(Arc::new(release))
    }

    /// Loads a plugin or an engine, and sends whatever it prints to stderr.
    pub(crate) async fn load_any(&self) -> anyhow::Result<Release> {
        let log = tracing_subscriber::fmt().with_env_filter("davit_sandbox=info").with_writer(io::stderr);
        // This fails, harmlessly, if the command has already set up its own logging.
        log.with_ansi(false).with_target(false).without_time().try_init().ok();

        let directories = crate::directories::or_default(&self.directories)?;
        Ok(davit_catalog::load_release(&self.plugin, &directories, Options::from_env()).await?)
    }
}
