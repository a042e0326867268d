//! What a command that renders with no cluster is told about one.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use davit_engine::k8s::{ApiResource, Discovery, Object};

use crate::input;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// The cluster's version, which decides the built-in APIs that it serves [default: v1.34.3]
    #[arg(long, value_name = "VERSION")]
    pub(crate) kube_version: Option<String>,
    /// Further APIs that the cluster serves, such as example.com/v1 or example.com/v1/Widget
    #[arg(long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,
    /// A YAML file of objects for the plugin's lookups to find; may repeat
    #[arg(long, value_name = "FILE")]
    pub(crate) objects: Vec<PathBuf>,
}

impl Args {
    pub(crate) fn read_objects(&self) -> Result<Vec<Object>> {
        input::objects(&self.objects)
    }

    /// The built-in APIs, those of `objects`, and those asked for. `--kube-version` wins over `version`.
    pub(crate) fn discovery(&self, version: &str, objects: &[Object]) -> Result<Discovery> {
        let version = self.kube_version.as_deref().unwrap_or(version);
        let mut discovery = Discovery::built_in(version);
        ensure!(
            discovery.minor_version().is_some(),
            "--kube-version {version:?} is no Kubernetes version; write it like v1.34.3"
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

#[cfg(test)]
mod tests {
    use clap::Args as _;

    use super::*;

    #[test]
    fn the_help_names_the_default_version() {
        let help = Args::augment_args(clap::Command::new("x")).render_help().to_string();
        assert!(help.contains(&format!("{}]", Discovery::DEFAULT_VERSION)), "{help}");
    }
}
