//! Addon: installs, upgrades, repairs and removes one plugin's objects on one cluster.

mod apply;
mod cluster_operator;
mod dependencies;
mod inputs;
mod jobs;
mod ownership;
mod preview;
mod progress;
mod reconciler;
pub(crate) mod revision;
mod stages;
mod status;

pub use self::ownership::Owner;
pub use self::preview::{Change, Effect, Preview};
pub use self::reconciler::{ReconcileCache, history, preview, reconcile};
pub use self::revision::{Purpose, Render, Revision};
