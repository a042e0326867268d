//! The inputs of one call of a plugin.

use std::sync::Arc;

use davit_engine::plugin::{Context, PluginLog};

use crate::bundle::Bundle;
use crate::limits::Limits;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Export {
    Describe,
    Render,
    Health,
    Upgrade,
}

impl Export {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Describe => "describe",
            Self::Render => "render",
            Self::Health => "health",
            Self::Upgrade => "upgrade",
        }
    }
}

/// The inputs of a call, apart from the export's own arguments.
pub(crate) struct CallInput {
    pub(crate) export: Export,
    pub(crate) context: Context,
    pub(crate) bundle: Option<Arc<Bundle>>,
    pub(crate) limits: Limits,
    /// None for the host's log.
    pub(crate) log: Option<PluginLog>,
}
