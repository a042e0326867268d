//! The input of a render, and whether it has changed since a revision was made.
//!
//! Davit does not render again because time passed or because the addon's own objects appeared. So for that
//! comparison the operation, the clock, the seed, and the Addon's own objects and APIs are taken from the
//! revision.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_api::Problem;
use serde_json::{Map, Value};

use crate::addon::ownership::Owner;
use crate::addon::revision::Render;
use crate::digest::digest;
use crate::k8s::Object;
use crate::plugin::{ClusterFacts, Context, Plugin};
use crate::render::{call, values};

/// What the spec, the plugin directory and the cluster say now.
pub(crate) struct Inputs {
    pub(crate) plugin: Arc<dyn Plugin>,
    pub(crate) version: String,
    pub(crate) instance_name: String,
    pub(crate) target_namespace: String,
    pub(crate) given_values: Map<String, Value>,
    pub(crate) secret_values: BTreeSet<String>,
    pub(crate) cluster: ClusterFacts,
}

impl Inputs {
    /// Changes whenever anything here does.
    pub(crate) fn fingerprint(&self) -> String {
        let plugin = (self.plugin.digest(), self.plugin.policy());
        digest(&(plugin, &self.version, &self.target_namespace, &self.given_values, &self.cluster))
    }

    /// A context with no lookups or kept values, and with the default operation, number, clock and seed.
    pub(crate) fn context(&self) -> Result<Context, Problem> {
        let schema = self.plugin.description().schema_for(&self.version);
        Ok(Context {
            instance_name: self.instance_name.clone(),
            target_namespace: self.target_namespace.clone(),
            version: self.version.clone(),
            values: values::resolve(schema, self.given_values.clone())?,
            cluster: self.cluster.clone(),
            ..Context::default()
        })
    }

    /// Whether the user asks for the same as when `render` was made.
    pub(crate) fn same_user_input(&self, render: &Render) -> bool {
        self.version == render.context.version
            && self.target_namespace == render.context.target_namespace
            && digest(&self.given_values) == render.given_values
    }

    /// The context of `render` with today's values and cluster. Its lookups are still the old ones.
    pub(crate) fn context_frozen_at(&self, render: &Render) -> Result<Context, Problem> {
        let Context { values, mut cluster, .. } = self.context()?;
        let own_groups = render.manifest.api_groups();
        let is_own = |api: &String| api.split_once('/').is_some_and(|(group, _)| own_groups.contains(group));
        let own = render.context.cluster.api_versions.iter().filter(|api| is_own(api));
        let others = cluster.api_versions.iter().filter(|api| !is_own(api));
        cluster.api_versions = Arc::new(others.chain(own).cloned().collect());
        Ok(Context { values, cluster, ..render.context.clone() })
    }
}

/// A lookup's `live` answer, but with the Addon's own objects as they were in the `earlier` one.
pub(crate) fn answer_frozen_at(
    earlier: &[Object],
    live: &[Object],
    owner: &Owner,
    render: &Render,
) -> Vec<Object> {
    let is_own = |object: &&Object| {
        owner.is_named_by(object)
            || render.manifest.find(&object.reference()).is_some()
            || render.manifest.hooks.iter().any(|hook| hook.reference().refers_to(object))
    };
    call::normalise_lookup(
        live.iter().filter(|object| !is_own(object)).chain(earlier.iter().filter(is_own)).cloned().collect(),
    )
}

/// The kept values that remain after a `davit.dev/regenerate` request.
pub(crate) fn without_regenerated(
    mut kept: BTreeMap<String, String>,
    request: &str,
) -> BTreeMap<String, String> {
    let keys: Vec<_> = request.split('@').next().unwrap_or_default().split(',').map(str::trim).collect();
    kept.retain(|key, _| !keys.contains(&"*") && !keys.contains(&key.as_str()));
    kept
}

#[cfg(test)]
mod tests {
    use davit_api::AddonStatus;
    use serde_json::json;

    use super::*;
    use crate::testing::{object, revision_after};

    #[test]
    fn a_lookup_follows_strangers_but_not_the_addons_own_objects() {
        let config =
            |name: &str, value| object(&format!("v1/ConfigMap/{name}"), json!({"data": {"key": value}}));
        let revision = revision_after(None, &AddonStatus::default(), vec![config("own", "rendered")]);
        let owner = Owner { installation: "davit".into(), namespace: "ns".into(), name: "a".into() };
        let live = [config("own", "rendered"), config("stranger", "new")];
        let frozen = answer_frozen_at(&[config("stranger", "old")], &live, &owner, &revision.render);
        assert_eq!(frozen, [config("stranger", "new")]);
    }

    #[test]
    fn regenerating_drops_the_named_keys_or_all() {
        let kept = || BTreeMap::from(["a", "b", "c"].map(|key| (key.to_owned(), String::new())));
        assert_eq!(without_regenerated(kept(), "a, c@again").into_keys().collect::<Vec<_>>(), ["b"]);
        assert_eq!(without_regenerated(kept(), "*"), BTreeMap::new());
    }
}
