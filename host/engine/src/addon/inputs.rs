//! The input of a render, and whether it has changed since a revision was made.
//!
//! Davit does not render again because time passed or because the addon's own objects appeared. So for that
//! comparison the operation, the clock, the seed, and the Addon's own objects and APIs are taken from the
//! revision. Nor does it render again for a fact about the cluster that the plugin did not read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use davit_api::{Problem, Reason};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::addon::ownership::Owner;
use crate::addon::revision::{Render, Revision};
use crate::digest::digest;
use crate::k8s::{Object, group_of};
use crate::plugin::{ClusterFacts, ClusterReads, Context, Operation, Plugin, RenderOptions, Rendered, Seed};
use crate::render::customize::{Customization, Unmatched};
use crate::render::wrapping::{self, WrappedRelease};
use crate::render::{Manifest, call, values};
use crate::time::after;

/// Which stored revision the input would render again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub(crate) enum InputMatch {
    Applied,
    /// The one that was rolled back, and is not tried again.
    Rejected,
    /// The healthy one, of this number, which an upgrade has not yet begun to replace.
    Unchanged(i64),
}

/// The result of comparing the input with the stored revisions.
pub(crate) enum Comparison {
    Matches(InputMatch),
    Changed(Box<Render>),
    /// It has changed only because Secrets have. See [`RenderRequest::before_rotation`].
    Rotated(Box<Render>),
}

impl Comparison {
    pub(crate) fn matched(&self) -> Option<InputMatch> {
        match self {
            Self::Matches(matched) => Some(*matched),
            Self::Changed(_) | Self::Rotated(_) => None,
        }
    }
}

/// Asks whether the input gives a stored render again, and if not, for the new one.
pub(crate) struct RenderRequest {
    pub(crate) inputs: Inputs,
    /// The revisions that were made from the same version, values, patches and image rules.
    pub(crate) stored: Vec<(InputMatch, Arc<Revision>)>,
    /// If this input gives this revision's render again, Secrets are all that has changed.
    pub(crate) before_rotation: Option<(Inputs, Arc<Revision>)>,
    pub(crate) operation: Operation,
    /// The number that a new revision gets.
    pub(crate) number: i64,
    pub(crate) kept: BTreeMap<String, String>,
    pub(crate) options: RenderOptions,
    pub(crate) allow_empty: bool,
}

impl RenderRequest {
    /// Changes whenever an answer that rests on `reads` may, lookups aside.
    pub(crate) fn key(&self, reads: &ClusterReads) -> String {
        let stored: Vec<_> = self.stored.iter().map(|(matched, stored)| (matched, stored.number)).collect();
        digest(&(
            self.inputs.fingerprint(reads),
            stored,
            self.operation,
            self.number,
            &self.kept,
            self.options,
            self.allow_empty,
        ))
    }

    /// The context of a new render.
    pub(crate) fn context(&self, time: Timestamp, seed: Seed) -> Result<Context, Problem> {
        let (operation, revision, kept) = (self.operation, self.number.unsigned_abs(), self.kept.clone());
        Ok(Context {
            operation,
            revision,
            time,
            seed,
            kept,
            options: Some(self.options),
            ..self.inputs.context()?
        })
    }

    /// What a new render comes to.
    pub(crate) fn compare(
        &self,
        context: Context,
        manifest: Manifest,
        unmatched: Unmatched,
        Rendered { kept, reads, .. }: Rendered,
    ) -> Result<Comparison, Problem> {
        if let Some((matched, _)) = self.stored.iter().find(|(_, stored)| stored.render.manifest == manifest)
        {
            return Ok(Comparison::Matches(*matched));
        }
        // In an upgrade or an adoption, a patch may yet match the object of a step.
        if self.operation == Operation::Install && !self.inputs.plugin.description().upgrade_on_adoption {
            unmatched.check()?;
        }
        if manifest.objects.is_empty() && !self.allow_empty {
            return Err(Reason::EmptyRender.because(
                "the render has no objects, which would remove them all; if that is meant, set spec.allowEmpty",
            ));
        }
        let Inputs { plugin, given_values, secret_values, customization, .. } = &self.inputs;
        Ok(Comparison::Changed(Box::new(Render {
            plugin_version: plugin.description().plugin_version.clone(),
            plugin_digest: plugin.digest().into(),
            wrapped: WrappedRelease::all_of(plugin.as_ref()),
            given_values: digest(given_values),
            secret_values: secret_values.clone(),
            kept: context.kept.clone().into_iter().chain(kept).collect(),
            customization: customization.clone(),
            unmatched,
            always_managed: plugin.description().always_managed,
            upgrade_on_adoption: plugin.description().upgrade_on_adoption,
            context,
            reads,
            manifest,
        })))
    }
}

/// What the spec, the plugin directory and the cluster say now.
#[derive(Clone)]
pub(crate) struct Inputs {
    pub(crate) plugin: Arc<dyn Plugin>,
    pub(crate) version: String,
    pub(crate) instance_name: String,
    pub(crate) target_namespace: String,
    pub(crate) given_values: Map<String, Value>,
    pub(crate) secret_values: BTreeSet<String>,
    pub(crate) cluster: ClusterFacts,
    pub(crate) skip_crds: bool,
    pub(crate) customization: Customization,
}

impl Inputs {
    /// Changes whenever anything here does, except for what is not among `reads`.
    fn fingerprint(&self, reads: &ClusterReads) -> String {
        let parts = wrapping::all_parts(self.plugin.as_ref());
        let policies_of_parts: Vec<_> = parts.iter().map(|(_, part)| part.policy()).collect();
        let plugin = (self.plugin.digest(), self.plugin.policy(), policies_of_parts);
        let user = (&self.version, &self.target_namespace, &self.given_values, &self.customization);
        digest(&(plugin, user, reads.of(&self.cluster)))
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
            && self.customization == render.customization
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
        let mut context = Context { values, cluster, ..render.context_for(self.plugin.as_ref()) };
        if self.skip_crds || context.options.is_some() {
            context.options.get_or_insert_default().skip_crds = self.skip_crds;
        }
        Ok(context)
    }
}

/// Whether `context` differs from that of `render` in nothing that the plugin has read. Its lookups are still the old ones.
pub(crate) fn reads_the_same(context: &Context, render: &Render) -> bool {
    let stored = &render.context;
    render.reads.of(&context.cluster) == render.reads.of(&stored.cluster)
        && Context { cluster: stored.cluster.clone(), ..context.clone() } == *stored
}

/// The APIs that the applied revision was rendered with and that discovery no longer lists.
///
/// An API server that has just started lists aggregated APIs and custom resources late. To render without
/// them would prune objects, so an API counts as gone only once it has been missing for a while.
#[derive(Clone, Default)]
pub(crate) struct MissingApis(BTreeMap<String, Timestamp>);

impl MissingApis {
    const GRACE_PERIOD: Duration = Duration::from_mins(1);

    /// Starts the timer of each API of `known` that is not `served`, and stops all others.
    ///
    /// An API whose group is failing has no timer that could run out.
    pub(crate) fn update(
        &mut self,
        known: &BTreeSet<String>,
        served: &BTreeSet<String>,
        failing_groups: &BTreeSet<String>,
        now: Timestamp,
    ) {
        let gone_at = |api: &String| match self.0.get(api) {
            _ if failing_groups.contains(group_of(api)) => Timestamp::MAX,
            Some(due) if *due != Timestamp::MAX => *due,
            _ => after(now, Self::GRACE_PERIOD),
        };
        self.0 = known.difference(served).map(|api| (api.clone(), gone_at(api))).collect();
    }

    /// The APIs that may yet come back.
    pub(crate) fn unconfirmed(&self, now: Timestamp) -> impl Iterator<Item = &String> {
        self.0.iter().filter(move |(_, gone_at)| now < **gone_at).map(|(api, _)| api)
    }

    /// Whether the API has been missing for long enough.
    pub(crate) fn is_gone(&self, api: &str, now: Timestamp) -> bool {
        self.0.get(api).is_some_and(|gone_at| *gone_at <= now)
    }

    /// When the next of those counts as gone.
    pub(crate) fn next_confirmation(&self, now: Timestamp) -> Option<Timestamp> {
        self.0.values().copied().filter(|gone_at| now < *gone_at && *gone_at != Timestamp::MAX).min()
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
    fn an_api_is_gone_only_after_an_unbroken_minute_of_absence_from_a_working_discovery() {
        let set = |items: &[&str]| items.iter().map(|item| item.to_string()).collect::<BTreeSet<_>>();
        let (known, none, group) = (set(&["m.example/v1"]), set(&[]), set(&["m.example"]));
        let mut missing = MissingApis::default();
        let mut may_return = |seconds, served: &BTreeSet<String>, failing: &BTreeSet<String>| {
            let now = Timestamp::from_second(seconds).unwrap();
            missing.update(&known, served, failing, now);
            missing.unconfirmed(now).count() == 1
        };
        assert!(may_return(0, &none, &none) && !may_return(30, &known, &none));
        assert!(may_return(70, &none, &none) && may_return(9000, &none, &group));
        assert!(may_return(9001, &none, &none) && may_return(9060, &none, &none));
        assert!(!may_return(9061, &none, &none));
    }

    #[test]
    fn regenerating_drops_the_named_keys_or_all() {
        let kept = || BTreeMap::from(["a", "b", "c"].map(|key| (key.to_owned(), String::new())));
        assert_eq!(without_regenerated(kept(), "a, c@again").into_keys().collect::<Vec<_>>(), ["b"]);
        assert_eq!(without_regenerated(kept(), "*"), BTreeMap::new());
    }
}
