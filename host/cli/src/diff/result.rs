//! The overall result of a diff.

/// Whether a diff found changes. The worst result over all Addons and AddonSets is the exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum DiffResult {
    Same = 0,
    Differs = 1,
    Fails = 2,
}
