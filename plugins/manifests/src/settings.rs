//! `plugin.yaml`.

use davit_sdk::Bundle;
use davit_sdk::prelude::*;
use serde_json::Map;

use crate::errors::{bundle_error, yaml_error};
use crate::{health, steps};

const FILE: &str = "plugin.yaml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Settings {
    name: String,
    engine: String,
    plugin_version: Option<String>,
    #[serde(default)]
    summary: String,
    default_version: Option<String>,
    default_namespace: Option<String>,
    #[serde(default)]
    values: Map<String, Value>,
    values_schema: Option<Map<String, Value>>,
    #[serde(default)]
    pub(crate) generated: Vec<String>,
    permissions: Option<Permissions>,
    #[serde(default)]
    examples: Vec<Input>,
    #[serde(default)]
    pub(crate) health: Vec<health::Rule>,
    #[serde(default)]
    pub(crate) upgrade: Vec<steps::Step>,
    #[serde(default)]
    upgrade_on_adoption: bool,
}

/// A bundle makes no lookups, so it has no `read` permissions.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Permissions {
    write: Vec<Grant>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Grant {
    kinds: Vec<String>,
    namespaces: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    name: String,
    #[serde(default)]
    values: Map<String, Value>,
}

impl Settings {
    pub(crate) fn read(bundle: &Bundle) -> Result<Self> {
        let yaml =
            bundle.read(FILE).ok_or_else(|| bundle_error(FILE, None, "the bundle has no such file"))?;
        let settings: Self = davit_yaml::parse(&yaml).map_err(|error| yaml_error(FILE, &error))?;
        settings
            .check()
            .map_err(|(pointer, why)| bundle_error(FILE, davit_yaml::line_of(&yaml, &pointer), why))?;
        Ok(settings)
    }

    /// Whether the Helm engine renders the objects, so that this one gives only the description, health and steps.
    pub(crate) fn is_for_chart(&self) -> bool {
        self.engine == "helm"
    }

    /// An error is a JSON pointer and what is wrong there.
    fn check(&self) -> Result<(), (String, String)> {
        let not_for_charts = [
            ("defaultVersion", self.default_version.is_some(), "Chart.yaml gives the only version"),
            ("generated", !self.generated.is_empty(), "what its templates generate is kept already"),
        ];
        if let Some((key, _, why)) =
            not_for_charts.iter().find(|(_, is_set, _)| *is_set && self.is_for_chart())
        {
            return Err((
                format!("/{key}"),
                format!("`{key}` has no meaning for a chart, since {why}; remove it"),
            ));
        }
        let at = |list: &'static str, index: usize| move |why: String| (format!("/{list}/{index}"), why);
        self.health
            .iter()
            .enumerate()
            .try_for_each(|(index, rule)| rule.check().map_err(at("health", index)))?;
        self.upgrade.iter().enumerate().try_for_each(|(index, step)| {
            step.check(self.upgrade_on_adoption).map_err(at("upgrade", index))
        })?;
        let mut grants = self.permissions.iter().flat_map(|permissions| &permissions.write);
        match grants.position(|grant| grant.namespaces.as_ref().is_some_and(Vec::is_empty)) {
            Some(index) => Err(at("permissions/write", index)(
                "`namespaces` is empty; list some, or leave it out".into(),
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn describe(self, versions: &[&str]) -> Result<Description> {
        if let Some(default) =
            self.default_version.as_ref().filter(|default| !versions.contains(&default.as_str()))
        {
            let message = format!(
                "defaultVersion {default} has no folder of manifests; these do: {}",
                versions.join(", ")
            );
            return Err(bundle_error(FILE, None, message));
        }
        let mut description = Description::new(self.name, self.plugin_version.as_deref().unwrap_or("0.0.0"))
            .summary(self.summary)
            .versions(versions.iter().copied())
            .default_version(self.default_version.unwrap_or_default());
        description = self.default_namespace.into_iter().fold(description, Description::default_namespace);
        if self.upgrade_on_adoption {
            description = description.upgrade_on_adoption();
        }
        if self.health.is_empty() {
            description = description.skip_health();
        }
        if self.values_schema.is_some() || !self.values.is_empty() {
            let mut schema = self.values_schema.unwrap_or_default();
            add_defaults(&mut schema, self.values);
            description = description.values_schema(schema.into());
        }
        let rule = |grant: Grant| {
            grant.namespaces.into_iter().flatten().fold(Rule::kinds(grant.kinds), Rule::in_namespace)
        };
        let rules = match self.permissions {
            Some(permissions) => permissions.write.into_iter().map(rule).collect(),
            None => vec![Rule::kinds(["*"])],
        };
        let examples =
            self.examples.into_iter().map(|input| Example::new(input.name).values(input.values.into()));
        Ok(examples.fold(rules.into_iter().fold(description, Description::writes), Description::example))
    }
}

/// Puts default values into a schema at every depth, so that the host fills them in before it validates.
fn add_defaults(schema: &mut Map<String, Value>, defaults: Map<String, Value>) {
    // Listing a key under `properties` exempts it from `additionalProperties`, so each added property starts
    // as a copy of that schema.
    let unnamed = schema
        .get("additionalProperties")
        .filter(|rest| rest.is_object())
        .cloned()
        .unwrap_or_else(|| json!({}));
    for (key, default) in defaults {
        let Value::Object(properties) = schema.entry("properties").or_insert_with(|| json!({})) else {
            return;
        };
        let Value::Object(property) = properties.entry(key).or_insert_with(|| unnamed.clone()) else {
            continue;
        };
        property.insert("default".into(), default.clone());
        if let Value::Object(inner) = default {
            add_defaults(property, inner);
        }
    }
}
