//! The in-memory world: a hub, any number of other clusters, a host that runs the reconcilers, and a clock.
//!
//! Each module imports only those above it.
//!
//! | Module | Holds |
//! |---|---|
//! | `timeline` | What has happened |
//! | `shared` | The clock, the timeline, and whether the host is running |
//! | `backend` | An API server with simulated pods, and the log of what changed in it |
//! | `cluster` | A backend as a user and the host reach it: its UID, outages and discovery |
//! | `targets` | Which cluster each TargetCluster leads to |
//! | `request` | The host's requests, and how one can fail |
//! | `watches` | What a reconcile watched, and whether that has changed |
//! | `queue` | What a running host keeps in memory |
//! | `state` | The world itself, and the interceptor that sees each request |
//! | `client` | The core's ports, for one reconcile |
//! | `host` | The loop that runs the reconcilers |

mod backend;
mod client;
mod cluster;
mod host;
mod queue;
mod request;
mod shared;
mod state;
mod targets;
mod timeline;
mod watches;

pub(crate) use self::backend::Backend;
pub use self::backend::ClusterOptions;
pub use self::cluster::MemoryCluster;
pub use self::host::SimulationError;
pub use self::queue::Reconciler;
pub use self::request::{Destination, Fault, Request, Verb};
pub use self::state::{Interceptor, MemoryWorld};
pub use self::timeline::{Occurrence, TimelineEntry};
