//! Addon: installs, upgrades, repairs and removes one plugin's objects on one cluster.

mod apply;
mod cache;
mod cluster_operator;
mod config;
mod dependencies;
mod error;
mod hooks;
mod inputs;
mod jobs;
pub(crate) mod kept_values;
mod known;
mod machine;
pub(crate) mod observed;
mod ownership;
mod preview;
mod progress;
mod reconciler;
pub(crate) mod revision;
mod stages;
mod status;
mod steps;
mod task;

pub use self::apply::normalise::as_sent;
pub use self::cache::ReconcileCache;
pub use self::ownership::Owner;
pub use self::preview::{Change, Effect, Preview};
pub use self::reconciler::{Replay, Survey, ValuesLayer, first_render, history, preview, reconcile, survey};
pub use self::revision::{Purpose, Render, Revision};
