//! Tells which of a release's values are secret. Helm does not record that, but it does record what it rendered.

use davit_engine::k8s::Object;
use serde_json::Value;

use super::release::data;
use super::values::{Path, Values, leaves};

/// A shorter text occurs within a longer one by chance.
const MIN_PART_LENGTH: usize = 6;
const CREDENTIAL_NAMES: [&str; 7] =
    ["password", "passwd", "token", "apikey", "accesskey", "privatekey", "clientsecret"];

/// The paths of the values that the chart put into one of the Secrets among `rendered`.
pub(super) fn in_secrets(values: &Values, rendered: &[Object]) -> Vec<Path> {
    let (mut secret, mut public) = (Vec::new(), Vec::new());
    for object in rendered {
        if object.is("", "Secret") {
            let keys = object.at("/data").as_object().into_iter().flat_map(|data| data.keys());
            let decoded = keys.filter_map(|key| data(object, key));
            secret.extend(decoded.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
            secret.extend(["/data", "/stringData"].into_iter().flat_map(|map| texts(object.at(map))));
        } else {
            public.extend(texts(object.json()));
        }
    }
    let is_secret = |path: &Path, text: &str| {
        let is_long = text.len() >= MIN_PART_LENGTH;
        let is_within = |texts: &[String]| {
            texts.iter().any(|other| other.trim() == text || (is_long && other.contains(text)))
        };
        // A host name, say, is in a connection string and in a Service.
        !text.is_empty() && is_within(&secret) && (has_credential_name(path) || !is_within(&public))
    };
    let has_secret =
        |(path, leaf): &(Path, &Value)| texts(leaf).iter().any(|text| is_secret(path, text.trim()));
    leaves(values).into_iter().filter(has_secret).map(|(path, _)| path).collect()
}

/// The paths of the texts that only their names suggest to be secret.
pub(super) fn suspected(values: &Values) -> Vec<Path> {
    let is_set = |leaf: &Value| leaf.as_str().is_some_and(|text| !text.is_empty());
    let suspects =
        leaves(values).into_iter().filter(|(path, leaf)| is_set(leaf) && has_credential_name(path));
    suspects.map(|(path, _)| path).collect()
}

fn has_credential_name(path: &[String]) -> bool {
    let name = path.last().map(|name| name.to_lowercase().replace(['-', '_'], "")).unwrap_or_default();
    CREDENTIAL_NAMES.iter().any(|ending| name.ends_with(ending))
}

/// The strings in `value`, and the numbers that are long enough to be a password.
fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Number(number) => {
            Vec::from_iter(Some(number.to_string()).filter(|it| it.len() >= MIN_PART_LENGTH))
        }
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(map) => map.values().flat_map(texts).collect(),
        Value::Null | Value::Bool(_) => Vec::new(),
    }
}
