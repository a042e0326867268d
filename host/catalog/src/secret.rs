//! The content of a Secret.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_engine::k8s::Object;

/// The decoded values of a Secret, by key. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretData(pub BTreeMap<String, Vec<u8>>);

impl SecretData {
    /// Reads `data`, and the `stringData` that a Secret in a file may have.
    pub fn of(secret: &Object) -> Self {
        let entries = |pointer| {
            let entries = secret.at(pointer).as_object().into_iter().flatten();
            entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?)))
        };
        let data = entries("/data").filter_map(|(key, text)| Some((key, BASE64_STANDARD.decode(text).ok()?)));
        Self(data.chain(entries("/stringData").map(|(key, text)| (key, text.into()))).collect())
    }
}
