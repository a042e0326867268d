//! Reconciles AddonPlugins. Both loops handle all AddonPlugins at once, so they do not use the per-object queue.

mod sources;
mod status;

pub(super) use self::sources::PluginSourceController;
pub(super) use self::status::publish_plugins;
