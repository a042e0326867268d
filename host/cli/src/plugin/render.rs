//! `davit plugin render`.

mod set;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use davit_engine::k8s::{ApiResource, Discovery, Object};
use davit_engine::plugin::Plugin;
use davit_engine::render::offline;
use davit_engine::render::values::{self, ValuesSyntax};
use serde_json::Map;

use super::source::PluginArgs;
use crate::input;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: PluginArgs,
    /// A YAML file of values; - is standard input; later ones are merged over earlier ones
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// One value, such as image.tag=v2, merged over the files; may repeat
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The instance name [default: the plugin's name]
    #[arg(long)]
    name: Option<String>,
    /// The target namespace [default: the plugin's, else default]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The cluster's version, which decides the built-in APIs that it serves
    #[arg(long, value_name = "VERSION", default_value = Discovery::DEFAULT_VERSION)]
    kube_version: String,
    /// Further APIs that the cluster serves, such as example.com/v1 or example.com/v1/Widget
    #[arg(long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,
    /// A YAML file of objects for the plugin's lookups to find; may repeat
    #[arg(long, value_name = "FILE")]
    objects: Vec<PathBuf>,
    /// YAML documents, or one JSON array
    #[arg(short, long, value_enum, default_value_t = ManifestFormat::Yaml)]
    output: ManifestFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ManifestFormat {
    Yaml,
    Json,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let plugin = args.source.load().await?;
    let request = args.request(if plugin.is_chart() { ValuesSyntax::Helm } else { ValuesSyntax::Strict })?;
    // Print a chart's objects as written, so that the output can be compared with that of `helm template`.
    let request = offline::OfflineRequest { as_written: plugin.is_chart(), ..request };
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
    fn request(&self, syntax: ValuesSyntax) -> Result<offline::OfflineRequest> {
        let piped = self.values.iter().chain(&self.objects).filter(|file| *file == Path::new("-"));
        let password = usize::from(self.source.access.username.is_some());
        ensure!(piped.count() + password <= 1, "standard input can be read only once; put the rest in files");
        let mut values = Map::new();
        for file in &self.values {
            values::merge(&mut values, read(file, |bytes| syntax.read(bytes))?);
        }
        for assignment in &self.set {
            values::merge(&mut values, set::parse(assignment)?);
        }
        let mut objects = Vec::new();
        for file in &self.objects {
            for (line, manifest) in read(file, davit_yaml::manifests_with_lines)? {
                objects.push(
                    Object::try_from(manifest).with_context(|| format!("{}: line {line}", file.display()))?,
                );
            }
        }
        // As in an Addon, an empty string asks for the default.
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        Ok(offline::OfflineRequest {
            version: given(&self.source.version),
            values,
            instance_name: given(&self.name),
            target_namespace: given(&self.namespace),
            discovery: self.discovery(&objects)?,
            objects,
            ..offline::OfflineRequest::default()
        })
    }

    /// The built-in APIs, those of `objects`, and those asked for.
    fn discovery(&self, objects: &[Object]) -> Result<Discovery> {
        let mut discovery = Discovery::built_in(&self.kube_version);
        ensure!(
            discovery.minor_version().is_some(),
            "--kube-version {:?} is no Kubernetes version; write it like v1.34.3",
            self.kube_version
        );
        let mut serve = |api_version: &str, kind: Option<&str>, namespaced| {
            let kinds = discovery.resources.entry(api_version.into()).or_default();
            // Only a request to a cluster needs the plural.
            kind.map(|kind| {
                kinds.entry(kind.into()).or_insert(ApiResource { plural: String::new(), namespaced })
            });
        };
        for object in objects {
            serve(object.api_version(), Some(object.kind()), !object.namespace().is_empty());
        }
        for api in &self.api_versions {
            let (api_version, kind) = match api.trim().rsplit_once('/') {
                Some((api_version, kind)) if kind.starts_with(char::is_uppercase) => {
                    (api_version, Some(kind))
                }
                _ => (api.trim(), None),
            };
            if api_version.split('/').any(str::is_empty) || api_version.split('/').count() > 2 {
                bail!(
                    "--api-versions {api:?} is no API; write it like example.com/v1 or example.com/v1/Widget"
                );
            }
            serve(api_version, kind, true);
        }
        Ok(discovery)
    }
}

fn read<T>(file: &Path, parse: impl Fn(&[u8]) -> Result<T, davit_yaml::Error>) -> Result<T> {
    let parsed = input::read(file).map_err(anyhow::Error::from).and_then(|bytes| Ok(parse(&bytes)?));
    parsed.with_context(|| file.display().to_string())
}
