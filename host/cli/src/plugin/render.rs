//! `davit plugin render`.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use davit_engine::k8s::Discovery;
use davit_engine::plugin::Plugin;
use davit_engine::render::{offline, wrapping};

use super::source::PluginArgs;
use super::values::ValuesArgs;
use super::wrapped::WrappedArgs;
use crate::assumed_cluster;
use crate::flags::ManifestFormat;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: PluginArgs,
    #[command(flatten)]
    wrapped: WrappedArgs,
    #[command(flatten)]
    values: ValuesArgs,
    /// The instance name [default: the plugin's name]
    #[arg(long)]
    name: Option<String>,
    /// The target namespace [default: the plugin's, else default]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    assumed: assumed_cluster::Args,
    /// YAML documents, or one JSON array
    #[arg(short, long, value_enum, default_value_t = ManifestFormat::Yaml)]
    output: ManifestFormat,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let plugin: Arc<dyn Plugin> = args.wrapped.load_wrapper(&args.source).await?;
    let request = args.request(&*plugin)?;
    // Print a chart's objects as written, so that the output can be compared with that of `helm template`.
    let request = offline::OfflineRequest { as_written: plugin.is_chart(), ..request };
    let version = request.version.as_ref().unwrap_or(&plugin.description().default_version);
    let wrapper = plugin.offers(version).then_some((&*plugin, version.as_str()));
    let plugin =
        wrapping::compose(&plugin, version, &args.wrapped.load(&args.source, wrapper).await?.all()?)?;
    let objects = offline::render(&*plugin, request).await?;
    match args.output {
        ManifestFormat::Json => println!("{}", serde_json::to_string_pretty(&objects)?),
        ManifestFormat::Yaml => {
            let document = |object| davit_yaml::to_string(object).map(|yaml| format!("---\n{yaml}"));
            print!("{}", objects.iter().map(document).collect::<Result<String, _>>()?);
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn request(&self, plugin: &dyn Plugin) -> Result<offline::OfflineRequest> {
        self.values.ensure_one_stdin(&self.source, &self.assumed.objects)?;
        let values = self.values.read(plugin)?;
        let objects = self.assumed.read_objects()?;
        // As in an Addon, an empty string asks for the default.
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        Ok(offline::OfflineRequest {
            version: given(&self.source.version),
            values,
            instance_name: given(&self.name),
            target_namespace: given(&self.namespace),
            discovery: self.assumed.discovery(Discovery::DEFAULT_VERSION, &objects)?,
            objects,
            ..offline::OfflineRequest::default()
        })
    }
}
