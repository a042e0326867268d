//! Schema fragments and serde helpers that derives cannot express.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray,
};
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

/// Kubernetes 1.21 refuses a CRD that has null in an `enum`, and no API server takes a null for that choice.
pub(crate) fn drop_null_choices(schema: &mut JSONSchemaProps) {
    if let Some(choices) = &mut schema.enum_ {
        choices.retain(|choice| !choice.0.is_null());
        schema.nullable = None;
    }
    schema.properties.iter_mut().flat_map(|fields| fields.values_mut()).for_each(drop_null_choices);
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        drop_null_choices(item);
    }
}
