//! The API server that a simulation runs on.

mod api;
mod apis;
mod disposable;
mod managed_fields;
mod memory;
mod rules;

pub(crate) use self::api::{Actor, ApiServer};
pub(crate) use self::apis::{Api, ApiOverrides, Served};
pub use self::disposable::DisposableServer;
pub(crate) use self::memory::MemoryServer;
