//! The plugins that `diff`, `render` and `capture` run on the user's machine: those in directories, and those that
//! AddonPlugins name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use davit_api::{API_VERSION, AddonPluginSpec, PluginSource};
use davit_catalog::{Options, PluginRequest, SecretData, Snapshot, TrustedRoot};
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::plugin::{Fetch, Plugin, WrappedRef};
use davit_engine::ports::{Cluster, ClusterError, Settings};
use davit_engine::render::wrapping;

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

    /// Loads what the Addons and sets in `subjects` need. What `files` lack is read from `hub`.
    pub(crate) async fn load(
        &mut self,
        subjects: &[Object],
        files: &ResourceFiles,
        hub: &dyn Cluster,
        settings: &Settings,
    ) -> Result<()> {
        let mut wanted = wanted(subjects);
        let mut names: BTreeSet<_> = wanted.keys().cloned().collect();
        // Each round loads what the plugins of the round before wrap.
        for _ in 0..wrapping::MAX_CHAIN {
            let mut requests = Vec::new();
            for (name, versions) in wanted.iter().filter(|(name, _)| names.contains(*name)) {
                if self.replaced() != Some(name) {
                    requests.push(request(name.clone(), versions.clone(), files, hub, settings).await?);
                }
            }
            self.load_requested(requests, files).await?;
            let wrapped: Vec<_> =
                names.iter().flat_map(|name| self.wrapped_by(name, &wanted[name])).collect();
            let is_new =
                |it: &WrappedRef| wanted.entry(it.plugin.clone()).or_default().insert(it.version.clone());
            names = wrapped.into_iter().filter(is_new).map(|it| it.plugin).collect();
        }
        Ok(())
    }

    /// What the releases of `plugin` wrap at `versions`, and at their default versions.
    fn wrapped_by(&self, plugin: &str, versions: &BTreeSet<String>) -> Vec<WrappedRef> {
        let mut wrapped = Vec::new();
        for release in self.releases(plugin) {
            let description = release.description();
            let offered =
                versions.iter().chain([&description.default_version]).filter(|it| release.offers(it));
            wrapped.extend(offered.flat_map(|version| description.wrapped_at(version)));
        }
        wrapped
    }

    async fn load_requested(
        &mut self,
        mut requests: Vec<PluginRequest>,
        files: &ResourceFiles,
    ) -> Result<()> {
        if requests.is_empty() {
            return Ok(());
        }
        let pulled = self.pull(&requests).await?;
        self.loaded.extend(requests.iter().map(|request| (request.name.clone(), pulled.clone())));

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

    /// The releases of every other plugin that was needed, which are those that `plugin` wraps.
    pub(crate) fn all_but(&self, plugin: &str) -> Vec<Arc<dyn Plugin>> {
        self.loaded.keys().filter(|name| *name != plugin).flat_map(|name| self.releases(name)).collect()
    }

    pub(crate) fn fetch(&self, plugin: &str, version: &str) -> Option<Fetch> {
        self.loaded.get(plugin)?.fetch(plugin, version)
    }

    /// Fails if no release of the plugin of the Addon or AddonSet `subject` is loaded, or none of what it wraps.
    pub(crate) fn check(&self, subject: &Object) -> Result<()> {
        let (target, spec) = (subject.reference(), spec_of(subject));
        self.check_loaded(&target, &spec.plugin, &spec.version)?;
        let version = version_of(subject);
        let check_parts = |release: &Arc<dyn Plugin>| {
            let description = release.description();
            let wrapped = description.wrapped_at(if version.is_empty() {
                &description.default_version
            } else {
                &version
            });
            wrapped.iter().try_for_each(|it| self.check_loaded(&target, &it.plugin, &it.version))
        };
        // If any release has its parts, it is for the core to say whether the spec may use that one.
        let releases = self.releases(&spec.plugin);
        let offering = releases.iter().filter(|it| version.is_empty() || it.offers(&version));
        offering.map(check_parts).reduce(|first, next| next.or(first)).unwrap_or(Ok(()))
    }

    fn check_loaded(&self, target: &ObjectRef, plugin: &str, version: &str) -> Result<()> {
        if !self.releases(plugin).is_empty() {
            return Ok(());
        }
        let mut causes =
            self.loaded.get(plugin).map(|snapshot| refusals(snapshot, plugin)).unwrap_or_default();
        if let (Some(Fetch::Failed(why) | Fetch::NotFound(why)), []) =
            (self.fetch(plugin, version), &causes[..])
        {
            causes.push(why);
        }
        if causes.is_empty() {
            bail!(
                "{target} needs the plugin {plugin}. This command renders on this machine, so it needs the \
                 plugin's file: pass that with --plugin or --plugins, or pass its AddonPlugin with -f"
            );
        }
        bail!("{target} needs the plugin {plugin}, which could not be loaded here: {}", causes.join("; "))
    }
}

/// By plugin, the versions that `subjects` name, or else stay at.
fn wanted(subjects: &[Object]) -> BTreeMap<String, BTreeSet<String>> {
    let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
    for subject in subjects {
        let own = version_of(subject);
        let overriding =
            subject.items("/spec/overrides").iter().filter_map(|entry| entry["version"].as_str());
        let versions = overriding.chain([own.as_str()]).filter(|version| !version.is_empty());
        wanted.entry(plugin_of(subject)).or_default().extend(versions.map(str::to_owned));
    }
    wanted
}

/// The version that `subject` names, or else stays at. Empty if it is to get its plugin's default.
fn version_of(subject: &Object) -> String {
    let named = spec_of(subject).version;
    if named.is_empty() { subject.text("/status/version").into() } else { named }
}

/// It has no sources if there is no such AddonPlugin. What the user may not read is done without.
async fn request(
    name: String,
    versions: BTreeSet<String>,
    files: &ResourceFiles,
    hub: &dyn Cluster,
    settings: &Settings,
) -> Result<PluginRequest> {
    let read = async |query: Query| match hub.read(&query).await {
        Err(ClusterError::Refused(_)) => Ok(Vec::new()),
        read => read.with_context(|| format!("cannot read {query}")),
    };
    let in_files = |target: &ObjectRef| files.objects().find(|it| target.refers_to(it));
    let target = ObjectRef::new(API_VERSION, "AddonPlugin", "", &name);
    let mut stored = read((&target).into()).await?;
    let plugin = in_files(&target).filter(|it| !it.at("/spec").is_null()).or(stored.first());
    let spec = plugin.map_or(Ok(None), |plugin| plugin.spec::<Option<AddonPluginSpec>>());
    let spec = spec.with_context(|| format!("{target}: spec"))?.unwrap_or_default();

    let mut secrets = BTreeMap::new();
    let pull_secrets = spec.sources.iter().filter_map(pull_secret);
    let names = pull_secrets.chain(spec.sources.iter().filter_map(PluginSource::public_keys_secret));
    for name in names.collect::<BTreeSet<_>>() {
        let secret = ObjectRef::new("v1", "Secret", &settings.namespace, name);
        // A Secret with no data in the files is one that another tool fills in.
        if let Some(given) = in_files(&secret).filter(|it| !it.at("/data").is_null()) {
            secrets.insert(name.to_owned(), SecretData::of(given));
            continue;
        }
        let found = read((&secret).into()).await?.pop();
        let Some(found) = found.filter(|it| !it.at("/data").is_null()) else { continue };
        for source in spec.sources.iter().filter(|source| pull_secret(source) == Some(name)) {
            if !is_paired(source, &stored) {
                stored.extend(read(Query::all(API_VERSION, "AddonPlugin", "")).await?);
            }
            ensure!(
                is_paired(source, &stored),
                "{target} would send the hub's {secret} to {}{}, and no stored AddonPlugin uses it with that \
                 server, caBundle and plainHttp; if you trust the source, pass the Secret with -f too",
                source.url,
                source.repository
            );
        }
        secrets.insert(name.to_owned(), SecretData::of(&found));
    }
    Ok(PluginRequest { name, spec, versions, secrets })
}

fn pull_secret(source: &PluginSource) -> Option<&str> {
    Some(&source.pull_secret_ref.as_ref()?.name)
}

/// Whether one of the `stored` AddonPlugins already sends the pull Secret of `source` to the same server, over
/// a connection that is secured in the same way.
fn is_paired(source: &PluginSource, stored: &[Object]) -> bool {
    // The scheme, host and port as they are written. Two spellings of one server count as different.
    let origins = |source: &PluginSource| -> Vec<String> {
        let addresses = [&source.url, &source.repository].into_iter().filter(|it| !it.is_empty());
        addresses.map(|address| address.split('/').take(3).collect::<Vec<_>>().join("/")).collect()
    };
    let specs = stored.iter().filter_map(|plugin| plugin.spec::<AddonPluginSpec>().ok());
    specs.flat_map(|spec| spec.sources).any(|other| {
        other.pull_secret_ref == source.pull_secret_ref
            && origins(&other) == origins(source)
            && other.ca_bundle == source.ca_bundle
            && other.plain_http == source.plain_http
    })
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
    use crate::render::world::FileCluster;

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

    fn files(documents: &[&str]) -> ResourceFiles {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, documents.join("\n---\n")).unwrap();
        ResourceFiles::read(&[file.path().into()], &Settings::default().namespace).unwrap()
    }

    #[tokio::test]
    async fn a_pull_secret_of_the_hub_goes_only_where_the_hub_sends_it() {
        let plugin = |name: &str, source: &str| {
            format!(
                "{{apiVersion: {API_VERSION}, kind: AddonPlugin, metadata: {{name: {name}}}, \
                 spec: {{sources: [{{pullSecretRef: {{name: login}}, {source}}}]}}}}"
            )
        };
        let secret = |data| format!("{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, {data}}}");
        let hub = FileCluster::hub(&files(&[
            &plugin("stored", "repository: 'oci://r.example/a'"),
            &plugin("other", "repository: 'oci://s.example/a'").replace("login", "another"),
            &secret("stringData: {password: hubs}"),
        ]));
        let password = async |name: &str, documents: &[&str]| {
            let (files, settings) = (files(documents), Settings::default());
            let request = request(name.into(), BTreeSet::new(), &files, &hub, &settings).await;
            request.map(|it| it.secrets["login"].0["password"].clone()).map_err(|error| error.to_string())
        };
        assert_eq!(password("stored", &[]).await.unwrap(), b"hubs");
        assert_eq!(password("new", &[&plugin("new", "url: 'oci://r.example/b:1'")]).await.unwrap(), b"hubs");
        for source in [
            "repository: 'oci://s.example/a'",
            "repository: 'oci://r.example.org/a'",
            "repository: 'oci://r.example:444/a'",
            "repository: 'http://r.example/a'",
            "repository: 'oci://r.example/a', plainHttp: true",
            "repository: 'oci://r.example/a', caBundle: PEM",
            "repository: 'oci://r.example/a', url: 'oci://s.example/a:1'",
        ] {
            let changed = plugin("stored", source);
            for beside in [String::new(), secret("type: Opaque")] {
                let error = password("stored", &[&changed, &beside]).await.unwrap_err();
                assert!(error.contains("pass the Secret with -f"), "{source}: {error}");
            }
            let own = secret("stringData: {password: own}");
            assert_eq!(password("stored", &[&changed, &own]).await.unwrap(), b"own");
        }
    }
}
