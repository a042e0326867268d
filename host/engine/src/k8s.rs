//! Kubernetes objects of any kind, references to them, discovery and `managedFields`.

mod built_in_apis;
mod discovery;
pub(crate) mod managed_fields;
mod object;
mod parsed_size;

pub(crate) use self::built_in_apis::built_in_kinds;
pub use self::built_in_apis::minor_version;
pub use self::discovery::{ApiResource, Discovery};
pub use self::managed_fields::FIELD_MANAGER;
pub use self::object::{NotAnObject, Object, ObjectRef, Query, VersionId, group_of};
pub use self::parsed_size::parsed_size;
