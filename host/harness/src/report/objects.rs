//! Objects as reports and snapshots show them: in YAML, and without the values of Secrets.

use davit_engine::k8s::Object;
use serde::Serialize;
use serde_json::Value;

use crate::digest::sha256_hex;

pub(crate) fn yaml(value: &impl Serialize) -> String {
    davit_yaml::to_string(value).unwrap_or_else(|error| error.to_string())
}

/// The object as JSON. If it is a Secret, each value is replaced by what `stand_in` returns for it.
pub(crate) fn redact_secret(object: Object, stand_in: impl Fn(&Value) -> String) -> Value {
    let secret_maps = if object.is("", "Secret") { &["data", "stringData"][..] } else { &[] };
    let mut object = Value::from(object);
    for map in secret_maps {
        let values = object.get_mut(map).and_then(Value::as_object_mut).into_iter().flatten();
        values.for_each(|(_, value)| *value = stand_in(value).into());
    }
    object
}

/// The object in a form that shows whether a Secret's value changed, but not the value.
pub(crate) fn redact_secret_with_hashes(object: Object) -> Value {
    redact_secret(object, |value| format!("(hidden, {})", &sha256_hex(value.to_string())[..6]))
}
