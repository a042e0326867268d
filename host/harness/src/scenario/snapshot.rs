//! Snapshot files: the objects that the host applied, stored for review and comparison.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use davit_api::keys;
use davit_engine::k8s::Object;
use serde_json::{Map, Value};

use crate::report::{TestFailure, redact_secret, yaml};

/// What to do about a snapshot file that is missing, or differs from the objects.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnDifference {
    Fail,
    Overwrite,
}

pub(super) fn is_valid_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('.')
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

/// Compares `objects` with the file, as parsed values. If it overwrites the file, it returns a note that says
/// so.
pub(super) fn compare(
    file: &Path,
    objects: Vec<Object>,
    on_difference: OnDifference,
) -> Result<Option<String>, TestFailure> {
    let name = file.display();
    let found: Vec<_> = objects.into_iter().map(without_host_metadata).collect();
    let stored = match fs::read(file) {
        Ok(bytes) => davit_yaml::documents(&bytes).map_err(|error| format!("{name}: {error}")),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(format!("{name} does not exist")),
        Err(error) => return Err(TestFailure::new(format!("cannot read {name}: {error}"))),
    };
    match stored {
        Ok(stored) if stored == found => Ok(None),
        _ if on_difference == OnDifference::Overwrite => {
            let written =
                file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(file, text(&found)));
            written.map_err(|error| TestFailure::new(format!("cannot write {name}: {error}")))?;
            Ok(Some(format!("wrote {name}")))
        }
        Ok(stored) => {
            let message = format!("the objects differ from {name}; if that is intended, run with --update");
            Err(TestFailure::new(message).with_diff(&text(&stored), &text(&found)))
        }
        Err(cause) => Err(TestFailure::new(format!("{cause}; run with --update to write it"))),
    }
}

fn text(objects: &[Value]) -> String {
    objects.iter().map(yaml).collect::<Vec<_>>().join("---\n")
}

fn without_host_metadata(mut object: Object) -> Value {
    object.remove(&["metadata", "uid"]);
    object.remove(&["metadata", "resourceVersion"]);
    for map in ["labels", "annotations"] {
        for mark in [keys::MANAGED, keys::OWNER, keys::REVISION, keys::STEP] {
            object.remove(&["metadata", map, mark]);
        }
        if object.at("/metadata")[map].as_object().is_some_and(Map::is_empty) {
            object.remove(&["metadata", map]);
        }
    }
    redact_secret(object, |_| "(hidden)".into())
}
