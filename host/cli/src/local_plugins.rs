//! The plugins that `diff` and `render` run on the user's machine: those in directories, and those that
//! AddonPlugins name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use davit_api::{API_VERSION, AddonPluginSpec, PluginSource};
use davit_catalog::{Options, PluginRequest, SecretData, Snapshot, TrustedRoot};
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::plugin::{Fetch, Plugin};
use davit_engine::ports::{Cluster, ClusterError, Settings};

use crate::flags::TrustedRootFile;
use crate::resource_files::ResourceFiles;
use crate::resources::{plugin_of, spec_of};
use crate::table::sanitize;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// A .wasm, bundle or chart to use in place of every other release of that plugin
    #[arg(long, value_name = "PLUGIN")]
    plugin: Option<PathBuf>,
    /// A copy of the host's plugin directory; may repeat [default: plugins/ beside this program]
    #[arg(long = "plugins", value_name = "DIR")]
    directories: Vec<PathBuf>,
    /// The host's Sigstore trusted_root.json, for keyless signatures [default: the public instance's]
    #[arg(long, value_name = "FILE", value_parser = TrustedRootFile::read)]
    trusted_root: Option<TrustedRootFile>,
}

pub(crate) struct LocalPlugins {
    directories: Vec<PathBuf>,
    trusted_root: TrustedRoot,
    /// The plugin given as `--plugin`. It replaces every other release of the same name.
    replacement: Option<Arc<dyn Plugin>>,
    /// By the name of each plugin that is needed, what serves it.
    loaded: BTreeMap<String, Arc<Snapshot>>,
}

impl Args {
    /// Loads only `--plugin`. Which others are needed may depend on it.
    pub(crate) async fn open(&self) -> Result<LocalPlugins> {
        let directories = crate::directories::or_default(&self.directories)?;
        let replacement = match &self.plugin {
            Some(path) => Some(davit_catalog::load(path, &directories, Options::from_env()).await?),
            None => None,
        };
        let trusted_root = self.trusted_root.clone().map(|file| file.root).unwrap_or_default();
        Ok(LocalPlugins { directories, trusted_root, replacement, loaded: BTreeMap::new() })
    }
}

impl LocalPlugins {
    /// The name of the plugin that was given as a file.
    pub(crate) fn replaced(&self) -> Option<&str> {
        self.replacement.as_ref().map(|plugin| plugin.description().name.as_str())
    }

    /// Loads what the Addons and sets in `subjects` need. `hub` must hold the objects of `files` too.
    pub(crate) async fn load(
        &mut self,
        subjects: &[Object],
        files: &ResourceFiles,
        hub: &dyn Cluster,
        settings: &Settings,
    ) -> Result<()> {
        let mut requests = Vec::new();
        for (name, versions) in wanted(subjects) {
            if self.replaced() != Some(&name) {
                requests.push(request(name, versions, hub, settings).await?);
            }
        }
        if requests.is_empty() {
            return Ok(());
        }
        let pulled = self.pull(&requests).await?;
        self.loaded = requests.iter().map(|request| (request.name.clone(), pulled.clone())).collect();

        // This machine may not reach a source that the hub does. One in the files is what is under review.
        let is_in_files =
            |name: &str| files.objects().any(|it| it.kind() == "AddonPlugin" && it.name() == name);
        requests.retain(|request| has_failed(request, &pulled) && !is_in_files(&request.name));
        if !requests.is_empty() {
            let local = self.pull(&[]).await?;
            for PluginRequest { name, .. } in
                requests.into_iter().filter(|it| !local.releases(&it.name).is_empty())
            {
                let causes = sanitize(&refusals(&pulled, &name).join("; "));
                eprintln!(
                    "warning: the plugin directory's {name} is used, since the hub's was not pulled: {causes}"
                );
                self.loaded.insert(name, local.clone());
            }
        }
        Ok(())
    }

    async fn pull(&self, requests: &[PluginRequest]) -> Result<Arc<Snapshot>> {
        let (directories, root) = (self.directories.clone(), &self.trusted_root);
        Ok(davit_catalog::pull_once(requests, directories, root, Options::from_env()).await?)
    }

    pub(crate) fn releases(&self, plugin: &str) -> Vec<Arc<dyn Plugin>> {
        match self.replaced() == Some(plugin) {
            true => self.replacement.iter().cloned().collect(),
            false => self.loaded.get(plugin).map(|snapshot| snapshot.releases(plugin)).unwrap_or_default(),
        }
    }

    pub(crate) fn fetch(&self, plugin: &str, version: &str) -> Option<Fetch> {
        self.loaded.get(plugin)?.fetch(plugin, version)
    }

    /// Fails if no release of the plugin of the Addon or AddonSet `subject` is loaded.
    pub(crate) fn check(&self, subject: &Object) -> Result<()> {
        let (target, spec) = (subject.reference(), spec_of(subject));
        let plugin = &spec.plugin;
        if !self.releases(plugin).is_empty() {
            return Ok(());
        }
        let mut causes =
            self.loaded.get(plugin).map(|snapshot| refusals(snapshot, plugin)).unwrap_or_default();
        if let (Some(Fetch::Failed(why) | Fetch::NotFound(why)), []) =
            (self.fetch(plugin, &spec.version), &causes[..])
        {
            causes.push(why);
        }
        if causes.is_empty() {
            bail!(
                "{target} needs the plugin {plugin}, which is rendered here; pass it with --plugin or --plugins, or \
                 its AddonPlugin with -f"
            );
        }
        bail!("{target} needs the plugin {plugin}, which could not be loaded here: {}", causes.join("; "))
    }
}

/// By plugin, the versions that `subjects` name, or else stay at.
fn wanted(subjects: &[Object]) -> BTreeMap<String, BTreeSet<String>> {
    let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
    for subject in subjects {
        let named = spec_of(subject).version;
        let own = if named.is_empty() { subject.text("/status/version") } else { &named };
        let overriding =
            subject.items("/spec/overrides").iter().filter_map(|entry| entry["version"].as_str());
        let versions = overriding.chain([own]).filter(|version| !version.is_empty());
        wanted.entry(plugin_of(subject)).or_default().extend(versions.map(str::to_owned));
    }
    wanted
}

/// It has no sources if there is no such AddonPlugin. What the user may not read is done without.
async fn request(
    name: String,
    versions: BTreeSet<String>,
    hub: &dyn Cluster,
    settings: &Settings,
) -> Result<PluginRequest> {
    let find = async |target: ObjectRef| match hub.read(&(&target).into()).await {
        Err(ClusterError::Refused(_)) => Ok(None),
        read => read.map(|mut found| found.pop()).with_context(|| format!("cannot read {target}")),
    };
    let plugin = find(ObjectRef::new(API_VERSION, "AddonPlugin", "", &name)).await?;
    let spec = plugin.map_or(Ok(None), |plugin| plugin.spec::<Option<AddonPluginSpec>>());
    let spec = spec.with_context(|| format!("AddonPlugin {name}: spec"))?.unwrap_or_default();
    let mut secrets = BTreeMap::new();
    let pull_secrets =
        spec.sources.iter().filter_map(|source| Some(source.pull_secret_ref.as_ref()?.name.as_str()));
    for name in pull_secrets.chain(spec.sources.iter().filter_map(PluginSource::public_keys_secret)) {
        let secret = find(ObjectRef::new("v1", "Secret", &settings.namespace, name)).await?;
        secrets.extend(secret.map(|secret| (name.to_owned(), SecretData::of(&secret))));
    }
    Ok(PluginRequest { name, spec, versions, secrets })
}

fn has_failed(PluginRequest { name, spec, versions, .. }: &PluginRequest, pulled: &Snapshot) -> bool {
    let has_failed = |version: &String| matches!(pulled.fetch(name, version), Some(Fetch::Failed(_)));
    !spec.sources.is_empty() && (pulled.releases(name).is_empty() || versions.iter().any(has_failed))
}

fn refusals(snapshot: &Snapshot, plugin: &str) -> Vec<String> {
    let refused = snapshot.statuses().remove(plugin).unwrap_or_default().refused;
    refused.iter().map(|it| format!("{}: {}", it.source, it.message)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_version_that_is_named_or_stayed_at_is_wanted() {
        let subject = |kind, spec| {
            let status = json!({"version": "0"});
            json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "a"}, "spec": spec, "status": status})
        };
        let set = json!({"template": {"spec": {"plugin": "p", "version": "1"}}, "overrides": [{"version": "2"}, {}]});
        let subjects = [subject("AddonSet", set), subject("Addon", json!({"plugin": "q"}))];
        assert_eq!(
            json!(wanted(&subjects.map(|it| it.try_into().unwrap()))),
            json!({"p": ["1", "2"], "q": ["0"]})
        );
    }
}
