//! From a spec to checked objects: chooses a release, resolves values, calls the plugin, checks its result.

pub(crate) mod call;
pub(crate) mod manifest;
pub mod offline;
pub(crate) mod release;
pub mod values;
pub(crate) mod values_snapshot;

pub use self::manifest::Manifest;
pub use self::manifest::options::holds_data;
