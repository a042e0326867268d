//! Snapshots of `valuesFrom` sources. An AddonSet's Addons read these instead of the sources, so that an edit
//! to a source is rolled out in batches.
//!
//! Each is an immutable Secret in the host's namespace. Its ID is random rather than a hash of the content,
//! because the ID appears in the Addon's spec, which people without access to the values can read.

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::{Problem, Reason, ValuesSource};
use serde_json::{Map, Value};

use super::values::{ValuesSyntax, from_source};
use crate::digest::digest;
use crate::k8s::{Object, ObjectRef};
use crate::ports::Settings;

const ID: &str = "davit.dev/snapshot";

/// The Secret that stores a snapshot. Its name depends on `namespace`, so that an Addon cannot refer to a
/// snapshot from another namespace.
pub(crate) fn secret_ref(settings: &Settings, namespace: &str, id: &str) -> ObjectRef {
    let name = format!("davit.values.{}", digest(&(&settings.installation, namespace, id)));
    ObjectRef::new("v1", "Secret", &settings.namespace, &name)
}

pub(crate) fn pack(settings: &Settings, namespace: &str, id: &str, values: Map<String, Value>) -> Object {
    let mut secret = Object::named(&secret_ref(settings, namespace, id));
    secret.set(&["metadata", "annotations", ID], id);
    secret.set(&["type"], "davit.dev/values");
    secret.set(&["immutable"], true);
    secret.set(&["data", "values"], BASE64_STANDARD.encode(Value::Object(values).to_string()));
    secret
}

/// The snapshot's ID; None if the Secret is not a snapshot.
pub(crate) fn id(secret: &Object) -> Option<&str> {
    secret.annotation(ID)
}

/// The values that one entry of `valuesFrom` gives. `holder` is its snapshot if it names one, and else its source.
pub(crate) fn layer(
    source: &ValuesSource,
    holder: Option<&Object>,
    syntax: ValuesSyntax,
) -> Result<Map<String, Value>, Problem> {
    if source.snapshot.is_empty() { from_source(source, holder, syntax) } else { values(source, holder) }
}

/// The values in `copy`, the snapshot Secret of `source`.
pub(crate) fn values(source: &ValuesSource, copy: Option<&Object>) -> Result<Map<String, Value>, Problem> {
    let json = copy.and_then(|copy| BASE64_STANDARD.decode(copy.text("/data/values")).ok());
    json.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(|| {
        Reason::ValuesMissing.because(format!(
            "the snapshot {} of {:?} {} is missing; its AddonSet takes another, or else remove the field snapshot",
            source.snapshot, source.kind, source.name
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_id_in_another_namespace_names_another_secret() {
        let settings = Settings::default();
        assert_ne!(secret_ref(&settings, "ours", "1234"), secret_ref(&settings, "theirs", "1234"));
    }
}
