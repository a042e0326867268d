//! Parses and validates the description that a plugin returns from `describe`.

use std::collections::BTreeSet;

use davit_engine::plugin::permissions::{Permissions, TARGET_NAMESPACE};
use davit_engine::plugin::{Description, WrapsEntry};
use serde_json::Value;

use crate::convert::{self, ResultBudget};
use crate::limits::Limits;
use crate::text::{MAX_MESSAGE_LENGTH, MAX_NAME_LENGTH, printable};

/// Limits the size of the AddonPlugin's status, which lists every version.
const MAX_VERSIONS: usize = 1000;
/// The host fetches and loads every entry of `wraps`, whether or not the plugin asks for its render.
const MAX_WRAPPED: usize = 8;

/// What a description describes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DescriptionOf {
    /// A plugin or an engine.
    Component,
    /// A bundle, which its engine describes.
    Bundle,
}

pub(crate) fn parse(json: &str, subject: DescriptionOf, limits: Limits) -> Result<Description, String> {
    ResultBudget::new(limits).charge(json).map_err(|error| error.to_string())?;
    let mut description: Description =
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
            match error.path().to_string().as_str() {
                "pluginVersion" => "pluginVersion must be a semantic version, such as 1.2.0".into(),
                _ => printable(&error.to_string(), MAX_MESSAGE_LENGTH),
            }
        })?;
    description.summary = printable(&description.summary, MAX_NAME_LENGTH);
    check(&description, subject).map_err(|message| printable(&message, MAX_MESSAGE_LENGTH))?;
    Ok(description)
}

/// Combines a chart's description with the `settings` of its `plugin.yaml`. The chart still gives the name,
/// the version, what it may read, and whatever `settings` leave out.
pub(crate) fn of_chart(chart: Description, settings: Description) -> Description {
    // Davit 0.1.0 ignored the file, and an Addon's `spec.plugin` cannot be changed.
    if settings.name != chart.name {
        tracing::warn!(
            "plugin.yaml has the name {}, but a chart keeps its own, {}",
            settings.name,
            chart.name
        );
    }
    let has_version = settings.plugin_version != semver::Version::new(0, 0, 0);
    Description {
        plugin_version: if has_version { settings.plugin_version } else { chart.plugin_version },
        summary: if settings.summary.is_empty() { chart.summary } else { settings.summary },
        name: chart.name,
        versions: chart.versions,
        default_version: chart.default_version,
        permissions: Permissions { read: chart.permissions.read, ..settings.permissions },
        ..settings
    }
}

fn check(description: &Description, subject: DescriptionOf) -> Result<(), String> {
    require_plugin_name("name", &description.name)?;
    check_wraps(description)?;
    description
        .default_namespace
        .iter()
        .try_for_each(|namespace| require_label("defaultNamespace", namespace))?;
    let plugin_version = description.plugin_version.to_string();
    let examples = description.examples.iter().map(|example| example.name.as_str());
    let versions = description.versions.iter().map(|offered| offered.version.as_str());
    convert::require_names(versions.chain(examples).chain([plugin_version.as_str()]))
        .map_err(|error| error.to_string())?;
    check_versions(description, subject)?;

    for rule in description.permissions.write.iter().chain(&description.permissions.read) {
        convert::require_names(rule.kinds.iter().map(String::as_str)).map_err(|error| error.to_string())?;
        let mut namespaces =
            rule.namespaces.iter().flatten().filter(|namespace| *namespace != TARGET_NAMESPACE);
        namespaces.try_for_each(|namespace| require_label("a permission's namespace", namespace))?;
    }

    check_schema("valuesSchema", description.values_schema.as_ref())?;
    description.versions.iter().try_for_each(|offered| {
        check_schema(&format!("the valuesSchema of {}", offered.version), offered.values_schema.as_ref())
    })
}

fn check_versions(description: &Description, subject: DescriptionOf) -> Result<(), String> {
    let Description { versions, default_version, .. } = description;
    let mut seen = BTreeSet::new();
    if versions.len() > MAX_VERSIONS {
        Err(format!("it offers more than {MAX_VERSIONS} versions"))
    } else if let Some(offered) =
        versions.iter().find(|offered| offered.version.is_empty() || !seen.insert(&offered.version))
    {
        Err(format!("the version `{}` is empty or listed twice", offered.version))
    } else if versions.is_empty() {
        // Only an engine may offer no versions.
        if subject == DescriptionOf::Bundle || !default_version.is_empty() {
            Err("it offers no versions".into())
        } else {
            Ok(())
        }
    } else if description.offers(default_version) {
        Ok(())
    } else {
        let offered: Vec<_> = versions.iter().map(|offered| offered.version.as_str()).collect();
        Err(format!("defaultVersion `{default_version}` is not one of its versions: {}", offered.join(", ")))
    }
}

fn check_wraps(description: &Description) -> Result<(), String> {
    let of_versions = description.versions.iter().filter_map(|offered| offered.wraps.as_ref());
    for entries in of_versions.chain([&description.wraps]) {
        if entries.len() > MAX_WRAPPED {
            return Err(format!(
                "`wraps` has more than {MAX_WRAPPED} entries; give each version a list of its own"
            ));
        }
        for WrapsEntry { plugin, version } in entries {
            require_plugin_name("the wrapped plugin", plugin)?;
            convert::require_names(version.as_deref()).map_err(|error| error.to_string())?;
            if version.as_deref() == Some("") {
                return Err(format!(
                    "the version of the wrapped plugin {plugin} is empty; name one, or leave it out"
                ));
            }
            if *plugin == description.name {
                return Err(format!("{plugin} wraps itself; give the wrapper a name of its own"));
            }
        }
    }
    Ok(())
}

fn require_plugin_name(what: &str, name: &str) -> Result<(), String> {
    if name.len() <= 63 && name.split('.').all(davit_api::is_dns_label) {
        return Ok(());
    }
    let name = printable(name, 80);
    Err(format!("{what} `{name}` must be 1 to 63 lower-case letters, digits, and inner hyphens and dots"))
}

fn check_schema(what: &str, schema: Option<&Value>) -> Result<(), String> {
    match schema.map(|schema| jsonschema::options().offline().build(schema)) {
        Some(Err(error)) => Err(format!("{what} is not a self-contained JSON Schema: {error}")),
        _ => Ok(()),
    }
}

fn require_label(what: &str, text: &str) -> Result<(), String> {
    if davit_api::is_dns_label(text) {
        Ok(())
    } else {
        let text = printable(text, 80);
        Err(format!("{what} `{text}` must be 1 to 63 lower-case letters, digits and inner hyphens"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse_with(field: &str, value: Value) -> Result<Description, String> {
        let mut description = json!({"name": "a", "pluginVersion": "1.0.0", "versions": [{"version": "v1"}], "defaultVersion": "v1"});
        description[field] = value;
        parse(&description.to_string(), DescriptionOf::Component, Limits::default())
    }

    #[test]
    fn each_broken_rule_is_named() {
        let cases = [
            ("name", json!("My_Addon"), "name `My_Addon` must be"),
            ("name", json!("a-"), "name `a-` must be"),
            ("name", json!("a..b"), "name `a..b` must be"),
            ("name", json!(7), "name: invalid type"),
            ("pluginVersion", json!("v1"), "such as 1.2.0"),
            ("defaultNamespace", json!("a.b"), "defaultNamespace `a.b`"),
            ("defaultVersion", json!("v2"), "`v2` is not one of its versions: v1"),
            ("versions", json!([]), "offers no versions"),
            ("versions", json!([{"version": "v1"}, {"version": "v1"}]), "listed twice"),
            ("versions", json!([{"version": "v1\u{1b}"}]), "control characters"),
            ("versions", json!([{"version": "v1", "valuesSchema": 3}]), "the valuesSchema of v1 is not"),
            ("wraps", json!([{"plugin": "a"}]), "a wraps itself"),
            ("wraps", json!([{"plugin": "../b"}]), "the wrapped plugin `../b` must be"),
            ("wraps", json!([{"plugin": "b", "version": ""}]), "is empty"),
            ("wraps", json!(vec![json!({"plugin": "b"}); 9]), "more than 8 entries"),
            ("versions", json!([{"version": "v1", "wraps": [{"plugin": "a"}]}]), "a wraps itself"),
            ("valuesSchema", json!({"type": "thing"}), "valuesSchema is not"),
            ("valuesSchema", json!({"$ref": "file:///no/such/schema.json"}), "self-contained"),
            ("permissions", json!({"write": [{"kinds": ["*"], "namespaces": ["*"]}]}), "namespace `*`"),
        ];
        for (field, value, expected) in cases {
            let error = parse_with(field, value).unwrap_err();
            assert!(error.contains(expected), "{field}: {error}");
        }
    }

    #[test]
    fn unknown_fields_are_ignored_and_the_summary_is_made_printable() {
        assert_eq!(parse_with("fromTheFuture", json!(1)).unwrap().name, "a");
        assert_eq!(parse_with("summary", json!("a\u{1b}\nb")).unwrap().summary, "a b");
    }

    #[test]
    fn a_name_may_have_dots() {
        assert_eq!(parse_with("name", json!("crd.example.org.v1")).unwrap().name, "crd.example.org.v1");
    }

    #[test]
    fn an_engine_may_offer_no_version_but_its_bundle_must() {
        let json = r#"{"name": "a", "pluginVersion": "1.0.0"}"#;
        assert!(parse(json, DescriptionOf::Component, Limits::default()).is_ok());
        assert_eq!(
            parse(json, DescriptionOf::Bundle, Limits::default()).unwrap_err(),
            "it offers no versions"
        );
    }

    #[test]
    fn fuzz_descriptions() {
        let field = json!({"type": "string", "pattern": "^a+$", "default": "a", "enum": ["a"]});
        let properties =
            json!({"a": {"$ref": "#/$defs/a"}, "b": {"allOf": [{"$ref": "#/$defs/a"}], "default": "a"}});
        let sample = json!({
            "name": "a",
            "summary": "text",
            "pluginVersion": "1.0.0-rc.1",
            "versions": [{"version": "v1"}, {"version": "v2", "valuesSchema": {"required": ["a"]}}],
            "defaultVersion": "v1",
            "defaultNamespace": "a",
            "valuesSchema": {"type": "object", "properties": properties, "$defs": {"a": field}},
            "permissions": {"write": [{"kinds": ["Deployment.apps"], "namespaces": ["$target", "a"]}]},
            "examples": [{"name": "a", "values": {"a": "a"}}],
        });
        let read = |input: &Value| {
            let shown = parse(&input.to_string(), DescriptionOf::Component, Limits::default())
                .map(|it| it.name + &it.summary);
            let (Ok(text) | Err(text)) = &shown;
            assert!(!text.contains('\u{1b}'), "{text:?}");
            shown.is_ok()
        };
        davit_fuzz::json(300, vec![sample], read).unwrap();
    }
}
