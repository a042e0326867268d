//! An Addon's values: merged from their sources, defaulted and validated.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::{Problem, Reason, ValuesKind, ValuesSource};
use jsonschema::PatternOptions;
use serde_json::{Map, Value};

use super::values_path;
use crate::k8s::{Object, ObjectRef};
use crate::plugin::Plugin;
use crate::text::join_first;

/// The limit on the total size of filled-in defaults. Without it, a recursive schema could repeat one default
/// until the host runs out of memory.
const MAX_DEFAULTS_BYTES: usize = 1 << 20;

/// Merges `over` into `base`. Maps are merged key by key, and any other value replaces the old one.
pub fn merge(base: &mut Map<String, Value>, over: Map<String, Value>) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(value)) => merge(inner, value),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// How a file of values is read. A file that both ways accept means the same in both.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValuesSyntax {
    /// One document, with no number that would lose its spelling.
    Strict,
    /// Any number of documents, each merged over those before it.
    Helm,
}

impl ValuesSyntax {
    /// For the loaded releases of a plugin. With none, the values of an installed chart must still be read.
    pub(crate) fn of(releases: &[Arc<dyn Plugin>]) -> Self {
        let is_chart = releases.is_empty() || releases.iter().any(|release| release.is_chart());
        if is_chart { Self::Helm } else { Self::Strict }
    }

    /// The values in a file.
    pub fn read(self, bytes: &[u8]) -> Result<Map<String, Value>, davit_yaml::Error> {
        if self == Self::Strict {
            return davit_yaml::values(bytes);
        }
        let mut values = Map::new();
        davit_yaml::helm_values(bytes)?.into_iter().for_each(|document| merge(&mut values, document));
        Ok(values)
    }
}

/// The object that a `valuesFrom` entry names.
pub fn source_ref(source: &ValuesSource, namespace: &str) -> ObjectRef {
    ObjectRef::new("v1", &format!("{:?}", source.kind), namespace, &source.name)
}

/// The values that one `valuesFrom` entry gives; `holder` is the object that it names.
pub fn from_source(
    source: &ValuesSource,
    holder: Option<&Object>,
    syntax: ValuesSyntax,
) -> Result<Map<String, Value>, Problem> {
    let key = source.key.as_deref().unwrap_or("values.yaml");
    let location = format!("key {key} of {:?} {}", source.kind, source.name);
    let invalid =
        |cause: &dyn std::fmt::Display| Reason::InvalidValues.because(format!("{location}: {cause}"));
    let Some(stored) = holder.and_then(|holder| holder.at("/data")[key].as_str()) else {
        return match source.optional {
            true => Ok(Map::new()),
            false => Err(Reason::ValuesMissing
                .because(format!("{location} is missing; create it, or mark it optional"))),
        };
    };
    let bytes = match source.kind {
        ValuesKind::Secret => BASE64_STANDARD.decode(stored).map_err(|_| invalid(&"it is not base64"))?,
        ValuesKind::ConfigMap => stored.into(),
    };
    let path = &source.target_path;
    if path.is_empty() {
        return syntax.read(&bytes).map_err(|error| invalid(&error));
    }
    let names = values_path::parse(path).map_err(|why| invalid(&format!("the targetPath {path:?} {why}")))?;
    let text = String::from_utf8(bytes).map_err(|_| invalid(&"it is not UTF-8 text; store it as base64"))?;
    Ok(values_path::nest(names, text.into()))
}

/// Fills in the schema's defaults and validates the result. Without a schema, returns the values unchanged.
pub(crate) fn resolve(schema: Option<&Value>, given: Map<String, Value>) -> Result<Value, Problem> {
    let mut values = Value::Object(given);
    let Some(schema) = schema else { return Ok(values) };
    let validator = jsonschema::options()
        .offline()
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(100_000))
        .build(schema)
        .map_err(|error| {
            Reason::BadResult.because(format!("the plugin's values schema is invalid: {error}"))
        })?;
    SchemaDefaulter { root: schema, visits_left: 100_000, bytes_left: MAX_DEFAULTS_BYTES }.fill(
        schema,
        &mut values,
        0,
    )?;

    let mut errors = validator.iter_errors(&values).peekable();
    if errors.peek().is_none() {
        drop(errors);
        return Ok(values);
    }
    let described = errors.take(100).map(|error| {
        let path = error.instance_path().as_str().replace('/', ".");
        // Masked, because a value may come from a Secret.
        format!("values{path}: {}{}", error.masked_with("it"), choices(schema, error.schema_path().as_str()))
    });
    Err(Reason::InvalidValues.because(join_first(described, "; ")))
}

/// Lists the valid choices for the schema keyword at `location`, if the validator's message omits them.
fn choices(schema: &Value, location: &str) -> String {
    let Some((parent, keyword)) = location.rsplit_once('/') else { return String::new() };
    let Some(parent) = schema.pointer(parent) else { return String::new() };
    let valid: Vec<String> = match (keyword, &parent["properties"], &parent[keyword]) {
        ("additionalProperties", Value::Object(properties), _) => properties.keys().cloned().collect(),
        // The validator's own message names at most three.
        ("enum", _, Value::Array(options)) if options.len() > 3 => {
            options.iter().map(Value::to_string).collect()
        }
        ("oneOf" | "anyOf", _, Value::Array(options)) => {
            options.iter().filter_map(|option| option.get("const")).map(Value::to_string).collect()
        }
        _ => Vec::new(),
    };
    if valid.is_empty() { String::new() } else { format!("; valid: {}", join_first(valid, ", ")) }
}

/// Fills in a schema's `default`s. The schema comes from an untrusted plugin, so the work is limited.
struct SchemaDefaulter<'a> {
    root: &'a Value,
    visits_left: u32,
    bytes_left: usize,
}

impl SchemaDefaulter<'_> {
    fn fill(&mut self, schema: &Value, value: &mut Value, depth: u8) -> Result<(), Problem> {
        if depth > 64 || self.visits_left == 0 {
            return Ok(());
        }
        self.visits_left -= 1;
        let referred =
            schema["$ref"].as_str().and_then(|target| self.root.pointer(target.strip_prefix('#')?));
        for part in referred.into_iter().chain(schema["allOf"].as_array().into_iter().flatten()) {
            self.fill(part, value, depth + 1)?;
        }
        match value {
            Value::Object(map) => {
                for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                    // In YAML, a key with no value is null. Treat that as unset if the schema names a single
                    // type, which would reject null.
                    let unset =
                        map.get(key).is_none_or(|given| given.is_null() && property["type"].is_string());
                    if unset && let Some(default) = property.get("default") {
                        self.charge(key.len() + default.to_string().len())?;
                        map.insert(key.clone(), default.clone());
                    }
                    if let Some(child) = map.get_mut(key) {
                        self.fill(property, child, depth + 1)?;
                    }
                }
            }
            Value::Array(items) => {
                items.iter_mut().try_for_each(|item| self.fill(&schema["items"], item, depth + 1))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Problem> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(|| {
            let limit = MAX_DEFAULTS_BYTES >> 20;
            Reason::BadResult.because(format!(
                "the defaults in the plugin's values schema come to more than {limit} MiB; apply them in the plugin instead"
            ))
        })?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    fn map(value: Value) -> Map<String, Value> {
        serde_json::from_value(value).unwrap()
    }

    fn schema() -> Value {
        json!({
            "additionalProperties": false,
            "properties": {
                "replicas": {"type": "integer", "default": 1},
                "image": {"$ref": "#/$defs/image", "default": {}},
            },
            "$defs": {"image": {"properties": {"tag": {"type": "string", "default": "v1"}}}},
        })
    }

    #[test]
    fn maps_merge_and_lists_replace() {
        let mut base = map(json!({"a": {"x": 1, "y": 2}, "list": [1, 2]}));
        merge(&mut base, map(json!({"a": {"y": 3}, "list": [9]})));
        assert_eq!(base, map(json!({"a": {"x": 1, "y": 3}, "list": [9]})));
    }

    #[test]
    fn only_a_charts_values_may_respell_a_number_or_have_several_documents() {
        for (file, expected) in [
            ("a: 1.0\nb: 0644\nc: 1e3\nd: 1.10", json!({"a": 1, "b": 420, "c": 1000, "d": 1.1})),
            (
                "a: {x: 1, z: 1}\n---\n# nothing\n---\na: {z: null}\nb: 3",
                json!({"a": {"x": 1, "z": null}, "b": 3}),
            ),
        ] {
            assert_eq!(ValuesSyntax::Helm.read(file.as_bytes()), Ok(map(expected)));
            assert!(ValuesSyntax::Strict.read(file.as_bytes()).is_err(), "{file}");
        }
        assert_eq!(ValuesSyntax::Helm.read(b"a: 1\n---\n- b").unwrap_err().line(), Some(3));
    }

    #[test]
    fn defaults_are_filled_in_through_references() {
        let values = resolve(Some(&schema()), map(json!({"replicas": null}))).unwrap();
        assert_eq!(values, json!({"replicas": 1, "image": {"tag": "v1"}}));
    }

    #[test]
    fn a_bad_value_is_named_by_path_and_never_quoted() {
        let problem = resolve(Some(&schema()), map(json!({"replicas": "hunter2"}))).unwrap_err();
        assert_eq!(problem.message, r#"values.replicas: it is not of type "integer""#);
    }

    #[test]
    fn an_unknown_key_gets_the_valid_ones() {
        let problem = resolve(Some(&schema()), map(json!({"replica": 2}))).unwrap_err();
        assert!(
            problem.message.contains("'replica'") && problem.message.ends_with("valid: image, replicas"),
            "{problem}"
        );
    }

    #[test]
    fn a_value_outside_a_long_enum_gets_the_valid_ones() {
        let schema = json!({"properties": {"size": {"enum": [1, 2, 3, 4]}}});
        let problem = resolve(Some(&schema), map(json!({"size": 0}))).unwrap_err();
        assert!(problem.message.ends_with("valid: 1, 2, 3, 4"), "{problem}");
    }

    #[test]
    fn a_schema_cannot_make_the_host_fetch_or_recurse_for_ever() {
        let remote = resolve(Some(&json!({"$ref": "file:///schema.json"})), Map::new()).unwrap_err();
        assert_eq!(remote.reason, Reason::BadResult);
        let endless =
            json!({"properties": {"a": {"$ref": "#", "default": {}}, "b": {"$ref": "#", "default": {}}}});
        assert!(resolve(Some(&endless), Map::new()).is_ok());
        let child = json!({"$ref": "#", "default": {"padding": "x".repeat(1000)}});
        let oversized = resolve(Some(&json!({"properties": {"a": child, "b": child}})), Map::new());
        assert!(oversized.unwrap_err().message.contains("more than 1 MiB"));
    }

    #[test]
    fn with_a_target_path_the_key_is_one_text_whatever_it_looks_like() {
        let source = json!({"kind": "ConfigMap", "name": "c", "key": "token", "targetPath": "dns.token"});
        let source = serde_json::from_value::<ValuesSource>(source).unwrap();
        for text in ["007", "true", "a: b,c=d", "line\n", ""] {
            let holder = object("v1/ConfigMap/c", json!({"data": {"token": text}}));
            assert_eq!(
                from_source(&source, Some(&holder), ValuesSyntax::Strict),
                Ok(map(json!({"dns": {"token": text}})))
            );
        }
    }

    #[test]
    fn a_missing_source_is_waited_for_unless_optional() {
        let mut source =
            serde_json::from_value::<ValuesSource>(json!({"kind": "Secret", "name": "s"})).unwrap();
        assert_eq!(
            from_source(&source, None, ValuesSyntax::Strict).unwrap_err().reason,
            Reason::ValuesMissing
        );
        let secret = object("v1/Secret/s", json!({"data": {"values.yaml": "YTogMQ=="}}));
        assert_eq!(from_source(&source, Some(&secret), ValuesSyntax::Strict), Ok(map(json!({"a": 1}))));
        source.optional = true;
        assert_eq!(from_source(&source, None, ValuesSyntax::Strict), Ok(Map::new()));
    }
}
