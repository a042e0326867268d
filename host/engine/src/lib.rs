//! The reconciler core: every decision about Davit's resources, and the reconcilers that carry them out.
//!
//! It depends on neither a Kubernetes client nor a WebAssembly runtime. It sees clusters, plugins and
//! time through the traits in [`ports`] and [`plugin`], which the controller implements for real and the
//! harness in memory. `docs/architecture.md` has the map.

// Each module imports only those above it. Blank lines keep rustfmt from sorting them.

mod digest;
pub mod text;
mod time;

mod drift_limit;

pub mod k8s;

pub mod plugin;

pub mod ports;

mod status;
pub use self::status::redact::Redactor;

pub mod health;

pub mod render;

pub mod batch;

pub mod workload_rollout;

pub mod addon;

pub mod addon_set;
pub mod target_cluster;

#[cfg(test)]
mod testing;
