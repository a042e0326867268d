//! Access to the hub, the cluster that Davit runs on, for the commands that read or annotate Addons.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use davit_api::{API_VERSION, Problem};
use davit_engine::addon_set;
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::ports::{ClusterError, Settings, World, Write};
use serde_json::{Value, json};

use crate::kubeconfig::KubeconfigArgs;

/// The field manager of the commands' writes.
pub(crate) const FIELD_MANAGER: &str = "davit-cli";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) connection: KubeconfigArgs,
    /// The Addons' namespace [default: for a name, the host's and then the context's; for a list, all]
    #[arg(long, short)]
    namespace: Option<String>,
    /// The host's --namespace
    #[arg(long, value_name = "NAME", default_value_t = Settings::default().namespace)]
    host_namespace: String,
    /// The host's --installation
    #[arg(long, value_name = "NAME", default_value_t = Settings::default().installation)]
    installation: String,
}

/// A client for the hub, with the user's own credentials.
#[derive(Clone)]
pub(crate) struct Hub {
    pub(crate) world: Arc<dyn World>,
    pub(crate) config: kube::Config,
    pub(crate) settings: Settings,
    /// The value of `--namespace`, if given.
    pub(crate) scope: Option<String>,
}

impl Args {
    pub(crate) async fn connect(self) -> anyhow::Result<Hub> {
        let config = self.connection.config().await?;
        let world = davit_controller::inspect(config.clone(), Arc::default())?;
        let server = &config.cluster_url;
        let served = world.hub().discover().await.with_context(|| format!("cannot reach {server}"))?;
        served.resource(API_VERSION, "Addon").with_context(|| {
            format!("Davit is not installed on {server}; check --context, or see `davit manifests`")
        })?;
        let settings = Settings { installation: self.installation, namespace: self.host_namespace };
        Ok(Hub { world, config, settings, scope: self.namespace })
    }
}

impl Hub {
    /// The namespace of a new object, or of one in a file, that is given without one.
    pub(crate) fn namespace(&self) -> &str {
        self.scope.as_deref().unwrap_or(&self.settings.namespace)
    }

    pub(crate) async fn find(&self, target: &ObjectRef) -> anyhow::Result<Option<Object>> {
        let found = self.world.hub().read(&target.into()).await;
        Ok(found.with_context(|| format!("cannot read {target}"))?.pop())
    }

    /// `name` is `NAME` or `NAMESPACE/NAME`.
    pub(crate) fn reference(&self, kind: &str, name: &str) -> ObjectRef {
        let (namespace, name) = name.split_once('/').unwrap_or((self.namespace(), name));
        ObjectRef::new(API_VERSION, kind, namespace, name)
    }

    pub(crate) async fn addon(&self, name: &str) -> anyhow::Result<Object> {
        let found = self.addon_or_set(name).await?;
        anyhow::ensure!(
            found.kind() == "Addon",
            "{} is a set; name one of its Addons, or to take the whole set back, apply its earlier spec",
            found.reference()
        );
        Ok(found)
    }

    /// An Addon, or else an AddonSet. `addonset/` before the name asks for the set.
    ///
    /// Without a namespace, the name is looked for in the host's and then in the context's. It warns if
    /// a refusal may hide a resource that would have come first.
    pub(crate) async fn addon_or_set(&self, name: &str) -> anyhow::Result<Object> {
        let defaults = [self.settings.namespace.as_str(), self.config.default_namespace.as_str()];
        let search = Search::new(name, self.scope.as_deref(), defaults);
        let (mut misses, mut is_any_refused) = (Vec::new(), false);
        for namespace in &search.namespaces {
            let mut target = ObjectRef::new(API_VERSION, search.kind, namespace, search.name);
            let mut found = self.find(&target).await;
            let is_no_addon = matches!(found, Ok(None)) && search.kind == "Addon";
            let miss = format!("there is no {target}");
            if is_no_addon {
                target.kind = "AddonSet".into();
                found = self.find(&target).await;
            }
            match found {
                Ok(Some(found)) => {
                    if is_any_refused {
                        let warning = format!("using {}, as {}", found.reference(), misses.join("; "));
                        eprintln!("warning: {}", crate::table::sanitize(&warning));
                    }
                    return Ok(found);
                }
                Ok(None) if is_no_addon => misses.push(format!("{miss}, and no such set")),
                Ok(None) => misses.push(miss),
                Err(error) if is_refused(&error) && (is_no_addon || search.namespaces.len() > 1) => {
                    misses.extend(is_no_addon.then_some(miss));
                    misses.push(format!("{error:#}"));
                    is_any_refused = true;
                }
                // Any other failure may hide the one that is meant, so no namesake may take its place.
                Err(error) => return Err(error),
            }
        }
        let advice =
            if is_any_refused { "check the name and your rights" } else { "`davit status` lists them all" };
        Err(anyhow!("{}; {advice}", misses.join("; ")))
    }

    /// The AddonSets. The list is empty for a user who may read only Addons.
    pub(crate) async fn sets(&self) -> anyhow::Result<Vec<Object>> {
        or_empty_if_refused(self.list("AddonSet").await)
    }

    /// The WorkloadRollouts. The list is empty for a user who may not read them.
    pub(crate) async fn rollouts(&self) -> anyhow::Result<Vec<Object>> {
        or_empty_if_refused(self.list("WorkloadRollout").await)
    }

    pub(crate) async fn addons_of(&self, set: &Object) -> anyhow::Result<Vec<Object>> {
        let found = self.world.hub().read(&addon_set::addons_of(set)).await;
        let mut addons = found.with_context(|| format!("cannot list the Addons of {}", set.reference()))?;
        addons.retain(|addon| addon_set::is_addon_of(set, addon));
        Ok(addons)
    }

    /// Every object of one of Davit's kinds in the namespace asked for, or in all.
    pub(crate) async fn list(&self, kind: &str) -> anyhow::Result<Vec<Object>> {
        let query = Query::all(API_VERSION, kind, self.scope.as_deref().unwrap_or_default());
        let mut objects =
            self.world.hub().read(&query).await.with_context(|| format!("cannot list the {kind}s"))?;
        objects.sort_by_key(Object::reference);
        Ok(objects)
    }

    /// The revisions that can be read, oldest first. It warns of the others.
    pub(crate) async fn history(&self, addon: &Object) -> anyhow::Result<Vec<davit_engine::addon::Revision>> {
        let stored = davit_engine::addon::history(self.world.as_ref(), &self.settings, addon.clone()).await?;
        let warn = |problem: &Problem| eprintln!("warning: {}", crate::table::sanitize(&problem.message));
        Ok(stored.into_iter().filter_map(|revision| revision.inspect_err(warn).ok()).collect())
    }

    /// Sets annotations. Commands make their requests to the host this way, because only the user edits the
    /// spec.
    pub(crate) async fn annotate(&self, addon: &Object, annotations: Value) -> anyhow::Result<()> {
        let target = addon.reference();
        let patch = json!({"metadata": {"uid": addon.uid(), "annotations": annotations}});
        let writable = davit_controller::connect(self.config.clone(), FIELD_MANAGER)?;
        let written = writable.write(Write::MergePatch(target.clone(), patch)).await;
        written.map(drop).with_context(|| format!("cannot annotate {target}"))
    }
}

/// Treats what the user may not read as absent.
pub(crate) fn or_empty_if_refused<T: Default>(outcome: anyhow::Result<T>) -> anyhow::Result<T> {
    outcome.or_else(|error| if is_refused(&error) { Ok(T::default()) } else { Err(error) })
}

/// Whether the hub denied the request, as it does for a user without the right.
pub(crate) fn is_refused(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ClusterError::Refused(_)))
}

/// Where to look for what a user names as `[addonset/][NAMESPACE/]NAME`.
#[derive(Debug, PartialEq)]
struct Search<'a> {
    kind: &'static str,
    /// In the order in which they are tried.
    namespaces: Vec<&'a str>,
    name: &'a str,
}

impl<'a> Search<'a> {
    /// `flag` is `--namespace`. `defaults` are tried only if neither it nor `text` gives a namespace.
    fn new(text: &'a str, flag: Option<&'a str>, defaults: [&'a str; 2]) -> Self {
        let (kind, text) = text.strip_prefix("addonset/").map_or(("Addon", text), |rest| ("AddonSet", rest));
        let (given, name) = text.split_once('/').map_or((flag, text), |(given, name)| (Some(given), name));
        let mut namespaces = given.map_or(defaults.to_vec(), |given| vec![given]);
        namespaces.dedup();
        Self { kind, namespaces, name }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_context_is_searched_after_the_host_and_only_when_no_namespace_is_given() {
        for (text, flag, context, kind, namespaces) in [
            ("a", None, "team", "Addon", vec!["host", "team"]),
            ("a", None, "host", "Addon", vec!["host"]),
            ("a", Some("flag"), "team", "Addon", vec!["flag"]),
            ("own/a", Some("flag"), "team", "Addon", vec!["own"]),
            ("addonset/a", None, "team", "AddonSet", vec!["host", "team"]),
            ("addonset/own/a", None, "team", "AddonSet", vec!["own"]),
        ] {
            let expected = Search { kind, namespaces, name: "a" };
            assert_eq!(Search::new(text, flag, ["host", context]), expected, "{text} {flag:?}");
        }
    }
}
