//! Pure decisions about one object in the target cluster: adopt it, apply it, repair it, prune it.

pub(super) mod adoption;
pub(super) mod attempt;
pub(super) mod desired;
pub(super) mod normalise;
mod nulls;
pub(super) mod preflight;
pub(super) mod prune;
pub(super) mod sharing;
pub(super) mod step_patch;
pub(super) mod unchanged;
