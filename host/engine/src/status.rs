//! What the statuses of all resources share: standard conditions, the masking of secrets, and the writer.
//!
//! The reasons themselves are part of the API: see [`davit_api::Reason`].

mod conditions;
pub(crate) mod redact;
mod writer;

pub(crate) use self::conditions::{Conditions, Readiness, new_stall, summary};
pub(crate) use self::writer::{StatusUpdate, update};
