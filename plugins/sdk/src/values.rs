//! From a values struct to its schema, and from JSON to the struct.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserializer;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Result};

const ALTERNATIVES: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// The schema of `T`, with unknown keys refused; none if `T` takes anything.
pub(crate) fn schema<T: JsonSchema>() -> Option<Value> {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    close(&mut schema);
    let keywords = schema.as_object_mut()?;
    // These are the Rust type's name and comment, which are written for the plugin's developers.
    keywords.remove("title");
    keywords.remove("description");
    (!keywords.is_empty()).then_some(schema)
}

/// Forbids unknown keys in every struct below `schema` that does not say what to do with them.
fn close(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    let has = |keyword: &str| keywords.contains_key(keyword);
    let is_struct = has("properties") || keywords.get("type").is_some_and(|kind| kind == "object");
    let has_alternatives = ALTERNATIVES.into_iter().any(has);
    let is_decided =
        ["additionalProperties", "unevaluatedProperties", "patternProperties"].into_iter().any(has);
    if is_struct && !is_decided {
        // A flattened enum spreads one struct's keys over alternatives, which only this keyword sees.
        let keyword = if has_alternatives { "unevaluatedProperties" } else { "additionalProperties" };
        keywords.insert(keyword.into(), false.into());
    }
    close_below(keywords, is_struct);
}

/// Applies [`close`] to the subschemas of `keywords`. With `is_struct`, each alternative holds only some of
/// the struct's keys, so it must go on allowing the others.
fn close_below(keywords: &mut Map<String, Value>, is_struct: bool) {
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs", Value::Object(schemas)) => {
                schemas.values_mut().for_each(close);
            }
            ("items" | "additionalProperties", schema) => close(schema),
            (keyword, Value::Array(parts)) if is_struct && ALTERNATIVES.contains(&keyword) => {
                parts
                    .iter_mut()
                    .filter_map(Value::as_object_mut)
                    .for_each(|part| close_below(part, is_struct));
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(schemas)) => {
                schemas.iter_mut().for_each(close);
            }
            _ => {}
        }
    }
}

/// Reads values. An error names the path and never quotes the value, which may be a secret.
pub(crate) fn parse<'de, T: DeserializeOwned>(values: impl Deserializer<'de>) -> Result<T> {
    serde_path_to_error::deserialize(values).map_err(|error| {
        let message = without_value(&error.inner().to_string());
        match error.path().iter().next() {
            Some(_) => Error::invalid_value(error.path().to_string(), message),
            None => Error::new("InvalidValues", message),
        }
    })
}

fn without_value(message: &str) -> String {
    let quotes = ["invalid type", "invalid value", "unknown variant"].iter().any(|s| message.starts_with(s));
    match message.rsplit_once(", expected ") {
        Some((_, expected)) if quotes => format!("expected {expected}"),
        _ => message.into(),
    }
}

#[cfg(test)]
#[expect(dead_code, reason = "the fields are there for their schemas")]
mod tests {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Serialize};
    use serde_json::json;

    use super::*;

    #[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
    #[serde(default)]
    struct Values {
        /// How many.
        replicas: u8,
        ports: Vec<Port>,
        labels: BTreeMap<String, String>,
    }

    #[derive(Debug, Serialize, Deserialize, JsonSchema)]
    struct Port {
        number: u16,
    }

    #[test]
    fn a_schema_has_comments_and_defaults_and_closes_structs_but_not_maps() {
        let schema = schema::<Values>().unwrap();
        assert_eq!(schema["properties"]["replicas"]["description"], "How many.");
        assert_eq!(schema["properties"]["replicas"]["default"], 0);
        assert_eq!(schema["additionalProperties"], false);
        assert_eq!(schema["properties"]["ports"]["items"]["additionalProperties"], false);
        assert_eq!(schema["properties"]["labels"]["additionalProperties"], json!({"type": "string"}));
    }

    #[test]
    fn a_struct_without_fields_takes_no_keys_and_a_json_value_has_no_schema() {
        #[derive(JsonSchema)]
        struct Nothing {}
        #[derive(JsonSchema)]
        struct Anything(Value);
        assert_eq!(schema::<Nothing>(), Some(json!({"type": "object", "additionalProperties": false})));
        assert_eq!(schema::<Anything>(), None);
    }

    #[test]
    fn a_flattened_enum_keeps_its_keys_allowed() {
        #[derive(JsonSchema)]
        struct Store {
            size: u8,
            #[serde(flatten)]
            backend: Backend,
        }
        #[derive(JsonSchema)]
        #[serde(tag = "type")]
        enum Backend {
            Disk { port: Port },
        }
        let schema = schema::<Store>().unwrap();
        assert_eq!(schema["unevaluatedProperties"], false);
        assert_eq!(schema.get("additionalProperties"), None);
        assert_eq!(schema["oneOf"][0].get("additionalProperties"), None);
        assert_eq!(schema["oneOf"][0]["properties"]["port"]["additionalProperties"], false);
    }

    #[test]
    fn an_error_names_the_path_and_not_the_value() {
        let error = parse::<Values>(json!({"ports": [{"number": "hunter2, expected x"}]})).unwrap_err();
        assert_eq!(error.to_string(), "values.ports[0].number: expected u16");
    }
}
