//! Builders of objects and revisions for unit tests.

use davit_api::{AddonStatus, keys};
use jiff::Timestamp;
use serde_json::Value;

use crate::addon::revision::{Purpose, Render, Revision, RevisionBasis};
use crate::k8s::{Object, ObjectRef};
use crate::plugin::Context;
use crate::render::manifest::Manifest;

/// An object from `API_VERSION/KIND/NAME` and its other fields.
pub(crate) fn object(path: &str, fields: Value) -> Object {
    let (rest, name) = path.rsplit_once('/').unwrap();
    let (api_version, kind) = rest.rsplit_once('/').unwrap();
    let mut object = Object::named(&ObjectRef::new(api_version, kind, "", name));
    json_patch::merge(object.json_mut(), &fields);
    object
}

/// A revision that installs `objects`, or upgrades to them if there is a `previous` revision.
pub(crate) fn revision_after(
    previous: Option<&Revision>,
    status: &AddonStatus,
    objects: Vec<Object>,
) -> Revision {
    let (hooks, objects) = objects.into_iter().partition(|object| object.annotation(keys::HOOK).is_some());
    let render = Render {
        plugin_version: semver::Version::new(1, 0, 0),
        plugin_digest: String::new(),
        wrapped: Vec::new(),
        context: Context { version: "v1".into(), ..Context::default() },
        manifest: Manifest { objects, hooks, created_by_workload: Vec::new() },
        reads: Default::default(),
        given_values: "digest".into(),
        kept: Default::default(),
        secret_values: Default::default(),
        customization: Default::default(),
        unmatched: Default::default(),
        always_managed: false,
        upgrade_on_adoption: false,
    };
    let number = previous.map_or(1, |previous| previous.number + 1);
    let basis =
        RevisionBasis { number, previous, status, new_lineage: "x".into(), now: Timestamp::UNIX_EPOCH };
    Revision::new(
        if previous.is_some() { Purpose::Upgrade } else { Purpose::Install },
        render,
        Vec::new(),
        basis,
    )
}
