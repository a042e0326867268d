//! Schema fragments and serde helpers that derives cannot express.

use schemars::{Schema, SchemaGenerator, json_schema};

/// The pattern of a DNS label, such as a namespace's name. It also allows "", which means the default.
pub(crate) const OPTIONAL_DNS_LABEL: &str = "^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$";
/// The pattern of an object's name. It also allows "", which means the default.
pub(crate) const OPTIONAL_DNS_NAME: &str = "^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$";

/// A map with any content, which the API server does not prune.
pub(crate) fn any_map(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// Gives every `u32` at or below `schema` a format that the API server knows.
pub(crate) fn counts_as_int32(schema: &mut Schema) {
    if schema.get("format").is_some_and(|format| format == "uint32") {
        schema.insert("format".into(), "int32".into());
    }
    schemars::transform::transform_subschemas(&mut counts_as_int32, schema);
}

/// For `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
