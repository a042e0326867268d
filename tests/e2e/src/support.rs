//! What the tests share: a [`Cluster`] for one test alone, and a [`Rig`], which adds a host.

pub(crate) mod browser;
mod cluster;
pub(crate) mod fleet;
pub(crate) mod objects;
mod pool;
pub(crate) mod programs;
mod rig;
pub(crate) mod scripted;
pub(crate) mod status;
pub(crate) mod tapp;
pub(crate) mod webhooks;

pub(crate) use anyhow::Result;
pub(crate) use davit_api::Phase;
pub(crate) use serde_json::{Value, json};

pub(crate) use self::cluster::{Admission, Cluster, code, path_of};
pub(crate) use self::rig::{Rig, addon, addon_path};

/// Asserts that a text holds every one of the words.
#[track_caller]
pub(crate) fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in: {text}");
    }
}

/// Asserts that the host wrote nothing but its own resources and events.
#[track_caller]
pub(crate) fn assert_only_reports(audit: &davit_testbed::Audit) -> Result<()> {
    let mut writes = audit.writes()?;
    writes.retain(|write| !write.uri.starts_with("/apis/davit.dev/") && write.resource != "events");
    assert!(writes.is_empty(), "{writes:#?}");
    Ok(())
}
