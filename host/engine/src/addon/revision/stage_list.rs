//! The stored form of a revision's stages. Each names its objects by their position in the revision.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::InventoryEntry;
use crate::render::manifest::options::HookPoint;

/// Stored with the revision, so that a later Davit that would plan other stages still counts these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StageList {
    pub(crate) apply: Vec<StoredStage>,
    /// With the delete hooks.
    pub(crate) remove: Vec<StoredStage>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum StoredStage {
    Hook(usize, HookPoint),
    DeleteHooks(Vec<usize>),
    /// The hooks that the revision before this one left when one of them failed.
    DeleteFailedHooks(Vec<InventoryEntry>),
    Step(usize),
    Apply(Range<usize>),
    AwaitHealth(Range<usize>),
    RemoveBeforeHooks,
    Remove,
}
