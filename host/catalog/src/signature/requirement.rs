//! Whether content that was pulled earlier may still be used. The keys, the identities and the policy can all
//! change while it is loaded.

use davit_api::SignatureVerification;

use super::{Signer, Trust, key_files};
use crate::secret::SecretData;

/// What a source's `verify` asks of its content.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Requirement {
    /// It has no `verify`.
    #[default]
    None,
    /// Its `verify` is invalid, or names a Secret that has no keys.
    Unsatisfiable,
    /// Its `verify` names a Secret that is missing or malformed.
    Unknown(SignatureVerification),
    SignedBy(SignatureVerification, Trust),
}

impl Requirement {
    /// `trust` is what [`Trust::new`] makes of `verify` and `secret`, unless that fails.
    pub(crate) fn new(
        verify: &SignatureVerification,
        secret: Option<&SecretData>,
        trust: Option<Trust>,
    ) -> Self {
        let may_have_keys = secret.is_none_or(|secret| key_files(secret).next().is_some());
        match trust {
            Some(trust) => Self::SignedBy(verify.clone(), trust),
            None if verify.public_keys_secret_ref.is_some() && may_have_keys => Self::Unknown(verify.clone()),
            None => Self::Unsatisfiable,
        }
    }

    /// What is in force when this follows `previous`. While `verify` is unchanged, losing its Secret neither
    /// withholds a release that passed, nor brings back one that failed.
    pub(crate) fn after(&self, previous: &Self) -> Self {
        match (self, previous) {
            (Self::Unknown(verify), Self::SignedBy(earlier, _)) if verify == earlier => previous.clone(),
            _ => self.clone(),
        }
    }

    /// Why content by `signer` may not be used. That is `None` for content that has not been verified.
    pub(crate) fn objection(&self, signer: Option<&Signer>) -> Option<String> {
        match (self, signer) {
            (Self::None, _) => None,
            (Self::SignedBy(_, trust), Some(signer)) if trust.accept(signer).is_some() => None,
            (_, Some(signer)) => Some(format!("it was signed by {signer}, which verify no longer accepts")),
            (_, None) => Some("it was pulled before verify was set, and has not passed it".into()),
        }
    }
}
