//! What a plugin says about itself.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{Object, Plugin, values};

/// A [`Description`] with the name, version and description of the crate's Cargo.toml.
#[macro_export]
macro_rules! description {
    () => {
        $crate::Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
            .summary(env!("CARGO_PKG_DESCRIPTION"))
    };
}

/// A plugin's name, versions, permissions and examples.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Description {
    pub(crate) name: String,
    plugin_version: String,
    summary: String,
    versions: Vec<AddonVersion>,
    pub(crate) default_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) default_namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    values_schema: Option<Value>,
    permissions: Permissions,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    wraps: Vec<Wrapped>,
    examples: Vec<Example>,
    always_managed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) upgrade_on_adoption: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    skip_health: bool,
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct AddonVersion {
    version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    values_schema: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wraps: Option<Vec<Wrapped>>,
}

#[derive(Debug, Clone, Serialize)]
struct Wrapped {
    plugin: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
struct Permissions {
    write: Vec<Rule>,
    read: Vec<Rule>,
}

impl Description {
    /// `name` is a DNS label, which Addons give as `spec.plugin`; `plugin_version` is a semver.
    pub fn new(name: impl Into<String>, plugin_version: impl Into<String>) -> Self {
        Self { name: name.into(), plugin_version: plugin_version.into(), ..Self::default() }
    }

    /// What the plugin describes, with the schema of its values and the default version filled in.
    pub(crate) fn of<P: Plugin>() -> Self {
        let mut description = P::describe().with_default_version();
        description.values_schema = description.values_schema.or_else(values::schema::<P>);
        description
    }

    pub(crate) fn with_default_version(mut self) -> Self {
        if self.default_version.is_empty()
            && let Some(newest) = self.versions.last()
        {
            self.default_version.clone_from(&newest.version);
        }
        self
    }

    /// A one-line description of the plugin, shown to users.
    pub fn summary(self, summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), ..self }
    }

    /// Offers these versions of the addon, oldest first.
    pub fn versions(mut self, versions: impl IntoIterator<Item: Into<String>>) -> Self {
        let offered = strings(versions).into_iter();
        self.versions.extend(offered.map(|version| AddonVersion { version, ..Default::default() }));
        self
    }

    /// Offers one more version, whose values follow a JSON Schema of their own.
    pub fn version_with_schema(mut self, version: impl Into<String>, schema: Value) -> Self {
        self.versions.push(AddonVersion {
            version: version.into(),
            values_schema: Some(schema),
            wraps: None,
        });
        self
    }

    /// Installed when an Addon names no version. Unless set, it is the last one offered.
    pub fn default_version(self, version: impl Into<String>) -> Self {
        Self { default_version: version.into(), ..self }
    }

    /// Used when an Addon names no target namespace. Unless set, it is the Addon's own namespace.
    pub fn default_namespace(self, namespace: impl Into<String>) -> Self {
        Self { default_namespace: Some(namespace.into()), ..self }
    }

    /// Replaces the JSON Schema that is derived from the values struct.
    pub fn values_schema(self, schema: Value) -> Self {
        Self { values_schema: Some(schema), ..self }
    }

    /// Allows rendering such objects, and upgrade steps on them.
    pub fn writes(mut self, rule: Rule) -> Self {
        self.permissions.write.push(rule);
        self
    }

    /// Allows looking such objects up.
    pub fn reads(mut self, rule: Rule) -> Self {
        self.permissions.read.push(rule);
        self
    }

    /// Allows [rendering](crate::Context::render_wrapped) `plugin` at the Addon's own version.
    pub fn wraps(mut self, plugin: impl Into<String>) -> Self {
        self.wraps.push(Wrapped { plugin: plugin.into(), version: None });
        self
    }

    /// Allows [rendering](crate::Context::render_wrapped) `plugin` at `version`, whatever the Addon's version.
    pub fn wraps_version(mut self, plugin: impl Into<String>, version: impl Into<String>) -> Self {
        self.wraps.push(Wrapped { plugin: plugin.into(), version: Some(version.into()) });
        self
    }

    /// Offers one more version, which wraps these pairs of a plugin and its version, and nothing else.
    pub fn version_wrapping<'a>(
        mut self,
        version: impl Into<String>,
        wrapped: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let entry = |(plugin, version): (&str, &str)| Wrapped {
            plugin: plugin.into(),
            version: Some(version.into()),
        };
        let wraps = Some(wrapped.into_iter().map(entry).collect());
        self.versions.push(AddonVersion { version: version.into(), values_schema: None, wraps });
        self
    }

    /// Adds an input for the checks that `davit plugin test` runs on every plugin.
    pub fn example(mut self, example: Example) -> Self {
        self.examples.push(example);
        self
    }

    /// Refuses the management states `Unmanaged` and `Removed`.
    pub fn always_managed(self) -> Self {
        Self { always_managed: true, ..self }
    }

    /// Has `upgrade` called also for a first install that takes over existing objects, so that it can migrate or
    /// refuse them. [`Context::adopting`](crate::Context::adopting) tells that call from others.
    pub fn upgrade_on_adoption(self) -> Self {
        Self { upgrade_on_adoption: true, ..self }
    }

    /// Says that `health` has nothing to report. The host then does not call it, which takes every live object.
    pub fn skip_health(self) -> Self {
        Self { skip_health: true, ..self }
    }
}

/// Some kinds in some namespaces.
#[derive(Debug, Clone, Serialize)]
#[must_use]
pub struct Rule {
    kinds: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespaces: Option<Vec<String>>,
}

impl Rule {
    /// Kinds such as `Service`, `Deployment.apps` or `*.apps`: cluster-scoped, or in any namespace.
    pub fn kinds(kinds: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { kinds: strings(kinds), namespaces: None }
    }

    /// Narrows the rule to this namespace. Call it again to add another.
    pub fn in_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespaces.get_or_insert_default().push(namespace.into());
        self
    }

    /// Narrows the rule to the Addon's target namespace.
    pub fn in_target_namespace(self) -> Self {
        self.in_namespace("$target")
    }
}

/// An input with which the plugin should work.
#[derive(Debug, Clone, Serialize)]
#[must_use]
pub struct Example {
    name: String,
    values: Value,
    objects: Vec<Object>,
}

impl Example {
    /// An example with no values, so that all defaults apply.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), values: json!({}), objects: Vec::new() }
    }

    /// The Addon's values: a JSON object.
    pub fn values(self, values: Value) -> Self {
        Self { values, ..self }
    }

    /// Adds an object that exists beforehand, for a lookup to find.
    pub fn given(mut self, object: Object) -> Self {
        self.objects.push(object);
        self
    }
}

fn strings(items: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_serialises_as_the_contract_says() {
        let description = Description::new("a", "1.2.3")
            .versions(["v1"])
            .version_with_schema("v2", json!({"type": "object"}))
            .writes(Rule::kinds(["Secret"]).in_target_namespace().in_namespace("b"))
            .reads(Rule::kinds(["Node"]))
            .example(Example::new("plain"))
            .always_managed()
            .upgrade_on_adoption();
        let expected = json!({
            "name": "a",
            "pluginVersion": "1.2.3",
            "summary": "",
            "versions": [{"version": "v1"}, {"version": "v2", "valuesSchema": {"type": "object"}}],
            "defaultVersion": "v2",
            "permissions": {
                "write": [{"kinds": ["Secret"], "namespaces": ["$target", "b"]}],
                "read": [{"kinds": ["Node"]}],
            },
            "examples": [{"name": "plain", "values": {}, "objects": []}],
            "alwaysManaged": true,
            "upgradeOnAdoption": true,
        });
        assert_eq!(json!(description.with_default_version()), expected);
    }

    #[test]
    fn a_version_may_wrap_other_plugins_than_the_rest() {
        let description = Description::new("a", "1.0.0")
            .versions(["v1"])
            .version_wrapping("v2", [("b", "2.1")])
            .wraps("b")
            .wraps_version("c", "3");
        let description = json!(description);
        assert_eq!(description["wraps"], json!([{"plugin": "b"}, {"plugin": "c", "version": "3"}]));
        assert_eq!(
            description["versions"],
            json!([{"version": "v1"}, {"version": "v2", "wraps": [{"plugin": "b", "version": "2.1"}]}])
        );
    }

    #[test]
    fn a_chosen_default_version_outlasts_newer_ones() {
        let description = Description::new("a", "1.0.0").default_version("v1").versions(["v1", "v2"]);
        assert_eq!(description.with_default_version().default_version, "v1");
    }
}
