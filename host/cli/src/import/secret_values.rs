//! Tells which of a release's values are secret. Helm does not record that, but it does record what it rendered.

use davit_engine::k8s::Object;
use serde_json::Value;

use super::release::data;
use super::values::{Path, Values, leaves};

/// A shorter text occurs within a longer one by chance.
const MIN_PART_LENGTH: usize = 6;
const CREDENTIAL_NAMES: [&str; 9] = [
    "password",
    "passwd",
    "token",
    "apikey",
    "accesskey",
    "privatekey",
    "secretkey",
    "clientsecret",
    "cookiesecret",
];

/// The paths of the values that the chart put into one of the Secrets among `rendered`.
pub(super) fn in_secrets(values: &Values, rendered: &[Object]) -> Vec<Path> {
    let (mut secret, mut public) = (Vec::new(), Vec::new());
    for object in rendered {
        if object.is("", "Secret") {
            secret.extend(decoded(object));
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
        !text.is_empty()
            && is_within(&secret)
            && (path.last().is_some_and(|name| is_credential_name(name)) || !is_within(&public))
    };
    let has_secret =
        |(path, leaf): &(Path, &Value)| texts(leaf).iter().any(|text| is_secret(path, text.trim()));
    leaves(values).into_iter().filter(has_secret).map(|(path, _)| path).collect()
}

/// The texts in a Secret's `data`.
pub(super) fn decoded(secret: &Object) -> impl Iterator<Item = String> {
    let keys = secret.at("/data").as_object().into_iter().flat_map(|data| data.keys());
    keys.filter_map(|key| data(secret, key)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// Whether one of `secrets` is anywhere in `value`. A short one counts only as a whole word.
pub(super) fn holds_any(value: &Value, secrets: &[String]) -> bool {
    let holds = |text: &str, secret: &str| {
        text.match_indices(secret).any(|(start, _)| {
            let is_joined = text[..start].ends_with(char::is_alphanumeric)
                || text[start + secret.len()..].starts_with(char::is_alphanumeric);
            secret.len() >= MIN_PART_LENGTH || !is_joined
        })
    };
    texts(value).iter().any(|text| secrets.iter().any(|secret| !secret.is_empty() && holds(text, secret)))
}

/// The paths of the texts that only their names suggest to be secret, and of the lists that hold one.
pub(super) fn suspected(values: &Values) -> Vec<Path> {
    let is_suspect =
        |(path, leaf): &(Path, &Value)| path.last().is_some_and(|name| has_credential(name, leaf));
    leaves(values).into_iter().filter(is_suspect).map(|(path, _)| path).collect()
}

fn has_credential(name: &str, value: &Value) -> bool {
    match value {
        Value::String(text) => !text.is_empty() && is_credential_name(name),
        Value::Array(items) => items.iter().any(|item| has_credential(name, item)),
        Value::Object(map) => {
            // An environment variable has its name beside its value.
            value["name"].as_str().is_some_and(|name| has_credential(name, &value["value"]))
                || map.iter().any(|(name, value)| has_credential(name, value))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

fn is_credential_name(name: &str) -> bool {
    let name = name.to_lowercase().replace(['-', '_'], "");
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
