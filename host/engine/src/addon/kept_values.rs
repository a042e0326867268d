//! The kept values, such as generated passwords, of an AddonSet's Addon that was deleted and left its objects.
//!
//! Its revisions go with it, so it leaves those values in a Secret for the Addon that the set creates next.
//! The set deletes that Secret.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::keys;
use serde_json::json;

use crate::digest::digest;
use crate::k8s::{Object, ObjectRef, Query};
use crate::ports::Settings;

/// Finds those of the Addons in `namespace` whose label [`keys::SET`] is `set`.
pub(crate) fn query(settings: &Settings, namespace: &str, set: &str) -> Query {
    Query::all("v1", "Secret", &settings.namespace)
        .labelled(keys::KEPT_FOR, &set_id(settings, namespace, set))
}

/// The `clusterName` and the UID of the Addon that left `secret`.
pub(crate) fn left_by(secret: &Object) -> (&str, &str) {
    secret.annotation(keys::KEPT_FOR).and_then(|text| text.split_once('/')).unwrap_or_default()
}

/// None for an Addon that is not a set's.
pub(super) fn address(settings: &Settings, addon: &Object) -> Option<ObjectRef> {
    let set = set_id(settings, addon.namespace(), addon.label(keys::SET)?);
    let id = digest(&(set, addon.name(), addon.text("/spec/plugin"), addon.text("/spec/instanceName")));
    Some(ObjectRef::new("v1", "Secret", &settings.namespace, &format!("davit.kept.{id}")))
}

/// None if there is nothing to keep, or no set to keep it for.
pub(super) fn pack(settings: &Settings, addon: &Object, kept: &BTreeMap<String, String>) -> Option<Object> {
    let mut secret = Object::named(&address(settings, addon).filter(|_| !kept.is_empty())?);
    let set = set_id(settings, addon.namespace(), addon.label(keys::SET)?);
    secret.set(&["metadata", "labels", keys::KEPT_FOR], set);
    secret.set(
        &["metadata", "annotations", keys::KEPT_FOR],
        format!("{}/{}", addon.text("/spec/clusterName"), addon.uid()),
    );
    secret.set(&["type"], "davit.dev/kept-values");
    secret.set(&["data", "values"], BASE64_STANDARD.encode(json!(kept).to_string()));
    Some(secret)
}

pub(super) fn unpack(secret: &Object) -> Option<BTreeMap<String, String>> {
    serde_json::from_slice(&BASE64_STANDARD.decode(secret.text("/data/values")).ok()?).ok()
}

fn set_id(settings: &Settings, namespace: &str, set: &str) -> String {
    digest(&(&settings.installation, namespace, set))
}
