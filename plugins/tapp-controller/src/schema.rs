//! The schema of a TApp.
//!
//! The program lists the TApps of all namespaces in one request, and stops working if it cannot decode one of
//! them. So the schema gives a type to each field that the program decodes. It requires none, and keeps all others.

use davit_sdk::prelude::*;

const TYPES: &str = include_str!("types.txt");
const QUANTITY: &str = r"^[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,3})?$";
/// The format `date-time` alone also takes a lower-case `t` or `z`, which Go does not.
const TIME: &str = r"^[\d-]+T[\d:.]+(Z|[+-][\d:]+)$";
const KEEP_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

pub(crate) fn tapp(version: &str) -> Value {
    let mut spec = schema("TAppSpec");
    if version == "v1.0.0" {
        // Percentages came with v1.1.0.
        spec["properties"]["updateStrategy"]["properties"]["maxUnavailable"] = schema("int32");
    }
    structure([("spec", spec), ("status", schema("TAppStatus"))])
}

fn schema(name: &str) -> Value {
    if let Some(item) = name.strip_prefix("[]") {
        return with(json!({"type": "array"}), "items", schema(item));
    }
    if let Some(value) = name.strip_prefix("{}") {
        return with(json!({"type": "object"}), "additionalProperties", schema(value));
    }
    match name {
        "string" => json!({"type": "string"}),
        "bool" => json!({"type": "boolean"}),
        // The API server does not check the format `int32`.
        "int32" => json!({"type": "integer", "minimum": i32::MIN, "maximum": i32::MAX}),
        "int64" => json!({"type": "integer"}),
        "IntOrString" => {
            json!({"x-kubernetes-int-or-string": true, "minimum": i32::MIN, "maximum": i32::MAX})
        }
        "Time" => json!({"type": "string", "format": "date-time", "pattern": TIME}),
        // A quantity is a string or any number, such as 0.5, which no `type` expresses. The bounds, which
        // contradict each other, refuse every map and list.
        "Quantity" => json!({
            KEEP_UNKNOWN: true,
            "pattern": QUANTITY,
            "not": {"enum": [true, false]},
            "minProperties": 1, "maxProperties": 0,
            "minItems": 1, "maxItems": 0,
        }),
        // Kubernetes 1.16 removed these fields of `metadata`, so nothing is lost if they must be empty.
        "Removed" => json!({"type": "object", KEEP_UNKNOWN: true, "maxProperties": 0}),
        _ => structure(fields(name).map(|(field, name)| (field, schema(name)))),
    }
}

fn structure(properties: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    with(json!({"type": "object", KEEP_UNKNOWN: true}), "properties", properties.into_iter().collect())
}

/// Unlike `json!`, this does not copy `value`, which would happen again at each level of the schema.
fn with(mut schema: Value, key: &str, value: Value) -> Value {
    schema[key] = value;
    schema
}

/// The name and the type of each field of a type in [`TYPES`].
fn fields(name: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let mut lines =
        TYPES.lines().skip_while(|line| line.split_once(' ').is_none_or(|(first, _)| first != name));
    let entry = lines.next().into_iter().chain(lines.take_while(|line| line.starts_with(' ')));
    let fields: Vec<_> = entry.flat_map(str::split_whitespace).skip(1).collect();
    fields.into_iter().map(|field| field.split_once(':').unwrap_or((field, "string")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_that_a_field_names_has_an_entry() {
        assert!(!tapp("v1.2.1").to_string().contains(r#""properties":{}"#));
    }

    #[test]
    fn the_first_release_takes_no_percentage() {
        let pointer = "/properties/spec/properties/updateStrategy/properties/maxUnavailable/type";
        let types = ["v1.0.0", "v1.1.0"].map(|version| tapp(version).pointer(pointer).cloned());
        assert_eq!(types, [Some(json!("integer")), None]);
    }
}
