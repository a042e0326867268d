//! Turns an Addon's spec into validated objects: chooses a plugin release, resolves the values, calls the
//! plugin, and patches and checks its result.

mod annotations;
pub(crate) mod bundle_pin;
pub(crate) mod call;
pub mod customize;
pub(crate) mod manifest;
pub mod offline;
pub(crate) mod release;
pub mod values;
pub mod values_path;
pub(crate) mod values_snapshot;
pub mod wrapping;

pub use self::annotations::unknown_annotations;
pub(crate) use self::annotations::unknown_annotations_of_resource;
pub use self::manifest::Manifest;
pub use self::manifest::options::holds_data;
