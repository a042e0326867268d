//! The reconciler core: every decision about Davit's resources, and the reconcilers that carry them out.
//!
//! It depends on neither a Kubernetes client nor a WebAssembly runtime. It sees clusters, plugins and
//! time through the traits in [`ports`] and [`plugin`], which the controller implements for real and the
//! harness in memory. `docs/architecture.md` has the map.

// Each module imports only those above it. Blank lines keep rustfmt from sorting them.

mod digest;
pub mod text;
mod time;

pub mod k8s;

pub mod plugin;

pub mod ports;

pub mod status;

pub mod health;

pub mod render;

pub mod batch;

pub mod addon;

pub mod addon_set;
pub mod target_cluster;
pub mod workload_rollout;

#[cfg(test)]
mod testing;

// TEMPORARY
pub use davit_api::Problem;

pub use self::addon::{
    Change, Effect, Preview, Purpose, ReconcileCache as Memory, Render, Revision, history, preview, reconcile,
};
pub use self::batch::webhooks;
pub use self::plugin::permissions;
pub use self::ports::{self as world, Settings};
pub use self::render::{Manifest, holds_data, offline, values};
pub use self::{k8s as object, k8s as discovery, target_cluster as up_to_date, text as terminal};
