//! Checks a plugin's permissions, and handles the errors of its calls.
//!
//! A plugin cannot read the cluster. A lookup that is not in its context ends the call, and the reconciler
//! fetches the result and calls again.

use davit_api::{Problem, Reason};
use serde_json::Value;

use crate::k8s::{Discovery, Object, Query, group_of};
use crate::plugin::permissions::{PermissionRule, Permissions};
use crate::plugin::{CallError, Context, LookupResult, Plugin, WrappedRef};
use crate::text::join_first;

/// Lookups are limited because each costs an API request, another plugin call and a watch.
const MAX_LOOKUPS: usize = 64;

/// Picks the rules for writing, or those for reading.
type RulesOf = fn(&Permissions) -> &[PermissionRule];

/// What a plugin may do for one Addon: only what both its own permissions and `policy.yaml` allow.
pub(crate) struct EffectivePermissions<'a> {
    plugin: &'a dyn Plugin,
    target_namespace: &'a str,
}

impl<'a> EffectivePermissions<'a> {
    pub(crate) fn new(plugin: &'a dyn Plugin, context: &'a Context) -> Self {
        Self { plugin, target_namespace: &context.target_namespace }
    }

    pub(crate) fn check_write(&self, target: impl Into<Query>) -> Result<(), Problem> {
        self.check("write", |permissions| &permissions.write, &target.into())
    }

    pub(crate) fn check_read(&self, query: &Query) -> Result<(), Problem> {
        self.check("read", |permissions| &permissions.read, query)
    }

    fn check(&self, verb: &str, rules: RulesOf, query: &Query) -> Result<(), Problem> {
        self.check_rules(
            verb,
            "its permissions allow",
            rules(&self.plugin.description().permissions),
            query,
        )?;
        self.check_policy(verb, rules, query)
    }

    fn check_policy(&self, verb: &str, rules: RulesOf, query: &Query) -> Result<(), Problem> {
        self.plugin
            .policy()
            .map_or(Ok(()), |policy| self.check_rules(verb, "policy.yaml allows", rules(policy), query))
    }

    fn check_rules(
        &self,
        verb: &str,
        source: &str,
        rules: &[PermissionRule],
        query: &Query,
    ) -> Result<(), Problem> {
        let group = group_of(&query.api_version);
        if rules.iter().any(|rule| rule.covers(group, &query.kind, &query.namespace, self.target_namespace)) {
            return Ok(());
        }
        let allowed = if rules.is_empty() { "nothing".into() } else { join_first(rules, "; ") };
        let name = &self.plugin.description().name;
        Err(Reason::Forbidden.because(format!("{name} may not {verb} {query}: {source} {allowed}")))
    }
}

/// A lookup that a call has missed, and may make.
pub(crate) struct Lookup {
    /// See [`LookupResult::asker`].
    pub(crate) asker: Vec<WrappedRef>,
    /// The query as the plugin made it.
    pub(crate) asked: Query,
    /// The query as it should be sent to the cluster.
    pub(crate) scoped: Query,
}

impl Lookup {
    pub(crate) fn answered(self, objects: Vec<Object>) -> LookupResult {
        LookupResult { query: self.asked, objects, asker: self.asker }
    }
}

/// Handles a call that ended in `error`. Returns the lookup to fetch before calling again, or the problem if
/// another call would not help.
pub(crate) fn after_error(
    mut error: CallError,
    export: &str,
    plugin: &dyn Plugin,
    context: &Context,
    discovery: &Discovery,
) -> Result<Lookup, Problem> {
    let mut asker = Vec::new();
    while let CallError::Wrapped(target, cause) = error {
        asker.push(target);
        error = *cause;
    }
    let failed = |reason: Reason, cause: &dyn std::fmt::Display| {
        let within: String =
            asker.iter().map(|target| format!(" in the wrapped plugin {target}")).rev().collect();
        reason.because(format!("{}: {export} failed{within}: {cause}", plugin.description().name))
    };
    match error {
        CallError::MissingLookup(_) if context.lookups.len() >= MAX_LOOKUPS => Err(failed(
            Reason::BadResult,
            &format!("it makes more than {MAX_LOOKUPS} lookups; list objects instead"),
        )),
        CallError::MissingLookup(asked) => {
            let scoped = permitted_query(&asked, &asker, plugin, context, discovery)?;
            Ok(Lookup { asker, asked: *asked, scoped })
        }
        CallError::Refused(refusal) => {
            let reason =
                if refusal.values_path.is_some() { Reason::InvalidValues } else { Reason::PluginRefused };
            Err(failed(reason, &format!("{refusal} ({})", refusal.reason)))
        }
        CallError::InvalidValues(_) => Err(failed(Reason::InvalidValues, &error)),
        CallError::OutOfTime(_) => Err(failed(Reason::PluginTimedOut, &error)),
        CallError::Trapped(_) => Err(failed(Reason::PluginTrapped, &error)),
        CallError::BadResult(_) | CallError::MissingRender(_) | CallError::Wrapped(..) => {
            Err(failed(Reason::BadResult, &error))
        }
    }
}

/// Checks that `plugin`, or the part of it that `asker` leads to, may read `asked`. Returns the query with the
/// namespace cleared if its kind is cluster-scoped.
pub(crate) fn permitted_query(
    asked: &Query,
    asker: &[WrappedRef],
    plugin: &dyn Plugin,
    context: &Context,
    discovery: &Discovery,
) -> Result<Query, Problem> {
    let mut query = asked.clone();
    if discovery
        .any_version(&query.api_version, &query.kind)
        .is_some_and(|(_, resource)| !resource.namespaced)
    {
        query.namespace.clear();
    }
    let mut plugin = plugin;
    for target in asker {
        // A wrapper chooses what it wraps, and with which values. So it could read through that, were it not for this.
        EffectivePermissions::new(plugin, context).check_policy("read", |it| &it.read, &query)?;
        let part = plugin.composition().and_then(|composition| composition.release_of(target));
        plugin =
            &**part.ok_or_else(|| Reason::Forbidden.because(format!("{target} is no longer wrapped")))?;
    }
    EffectivePermissions::new(plugin, context).check_read(&query)?;
    Ok(query)
}

/// Sorts the objects that a lookup found, and removes the metadata that changes on every write.
pub(crate) fn normalise_lookup(mut objects: Vec<Object>) -> Vec<Object> {
    for object in &mut objects {
        if let Some(Value::Object(metadata)) = object.json_mut().get_mut("metadata") {
            metadata.remove("managedFields");
            metadata.remove("resourceVersion");
        }
    }
    objects.sort_by(|a, b| (a.namespace(), a.name()).cmp(&(b.namespace(), b.name())));
    objects
}
