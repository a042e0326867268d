//! Whether content that was pulled earlier may still be used. The keys, the identities and the policy can all
//! change while it is loaded.

use super::{Signer, Trust};

/// What a source's `verify` asks of its content.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Requirement {
    /// It has no `verify`.
    #[default]
    None,
    /// It has one that has never been usable, as when its Secret is missing.
    Unknown,
    SignedBy(Trust),
}

impl Requirement {
    /// A `verify` that has become unusable leaves the last usable one in force. So losing the Secret neither
    /// withholds a release that passed, nor brings back one that failed.
    pub(crate) fn update(&mut self, trust: &Result<Option<Trust>, String>) {
        match (trust, &self) {
            (Ok(trust), _) => *self = trust.clone().map_or(Self::None, Self::SignedBy),
            (Err(_), Self::None) => *self = Self::Unknown,
            (Err(_), _) => {}
        }
    }

    /// Why content by `signer` may not be used. That is `None` for content that has not been verified.
    pub(crate) fn objection(&self, signer: Option<&Signer>) -> Option<String> {
        match (self, signer) {
            (Self::None, _) => None,
            (Self::SignedBy(trust), Some(signer)) if trust.accept(signer).is_some() => None,
            (_, Some(signer)) => Some(format!("it was signed by {signer}, which verify no longer accepts")),
            (_, None) => Some("it was pulled before verify was set, and has not passed it".into()),
        }
    }
}
