//! Versions that are fetched from a repository because an Addon names them.

/// How far the fetch of one version has come. Each text is a whole message for a status.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fetch {
    /// The host has just started, and does not know yet which releases the plugin has. Any plugin can be in this
    /// state, with or without a repository.
    Loading,
    /// The first attempt has not ended.
    Pending(String),
    /// It could not be fetched or loaded, and is tried again.
    Failed(String),
    /// No repository has it, or it is not the name of one version.
    NotFound(String),
    /// It has been fetched and loaded.
    Done,
}

/// As in Helm, `1.2.0` and `v1.2.0` name the same version of a chart.
pub fn is_same_chart_version(one: &str, other: &str) -> bool {
    one.strip_prefix('v').unwrap_or(one) == other.strip_prefix('v').unwrap_or(other)
}
