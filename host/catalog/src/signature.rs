//! Verifies cosign signatures, offline. Nothing here does I/O: [`crate::registry`] fetches the signatures of
//! a manifest, and [`Trust::verify`] judges each.

mod format;
mod keyless;
mod keys;
mod provider;
mod requirement;

use std::fmt;
use std::sync::Arc;

use davit_api::SignatureVerification;
use davit_sandbox::printable;

pub(crate) use self::format::{SIGN_PREDICATE, Signature};
use self::keyless::IdentityPattern;
pub use self::keyless::TrustedRoot;
use self::keys::PublicKey;
pub use self::keys::check_public_key;
pub(crate) use self::requirement::Requirement;
use crate::secret::SecretData;

/// The longest text from a signature that a message or a status quotes, in characters.
const MAX_QUOTE: usize = 300;

/// The signers that a source accepts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Trust(Signers);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Signers {
    Keys(Arc<[PublicKey]>),
    Identities(Arc<[IdentityPattern]>, TrustedRoot),
}

/// Who made a signature that has been verified.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Signer {
    Key { name: String, fingerprint: String },
    Identity { issuer: String, subject: String },
}

/// Why one signature does not vouch for an artifact. Those that tell the user most come first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("it is signed by {0}, which matches none of verify.identities")]
    OtherIdentity(String),
    #[error("its keyless signature does not verify against the host's trusted root: {0}")]
    Unproven(String),
    #[error("its signature is for another digest, {0}")]
    OtherDigest(String),
    #[error("it is signed by another key than {0}")]
    OtherKey(String),
    #[error("it is signed without a key, but verify names keys; to accept that, list verify.identities")]
    Keyless,
    #[error(
        "it is signed with a key, but verify lists identities; to accept that, name verify.publicKeysSecretRef"
    )]
    NotKeyless,
    #[error("a signature of it cannot be read: {0}")]
    Malformed(String),
    #[error("it has an attestation of the type {0}, which is not a signature; sign it with `cosign sign`")]
    Attestation(String),
}

impl Trust {
    /// `secret` is the data of the Secret that `verify` names, or `None` if that does not exist.
    pub(crate) fn new(
        verify: &SignatureVerification,
        secret: Option<&SecretData>,
        root: &TrustedRoot,
    ) -> Result<Self, String> {
        match (&verify.public_keys_secret_ref, verify.identities.as_slice()) {
            (Some(reference), []) => {
                let name = &reference.name;
                let remedy = format!("see `kubectl create secret generic {name} --from-file=cosign.pub`");
                let secret = secret.ok_or_else(|| {
                    format!(
                        "there is no Secret {name} with its public keys; in the host's namespace, {remedy}"
                    )
                })?;
                match keys::parse_all(key_files(secret))
                    .map_err(|why| format!("in the Secret {name}, {why}"))?
                {
                    keys if keys.is_empty() => {
                        Err(format!("the Secret {name} has no key whose name ends in .pub; {remedy}"))
                    }
                    keys => Ok(Self(Signers::Keys(keys.into()))),
                }
            }
            (None, identities @ [_, ..]) => {
                let patterns = identities.iter().map(IdentityPattern::new).collect::<Result<_, _>>()?;
                Ok(Self(Signers::Identities(patterns, root.clone())))
            }
            _ => Err("verify needs exactly one of publicKeysSecretRef and identities".into()),
        }
    }

    /// Returns the signer, if it is an accepted one and `signature` is for the manifest with this digest.
    pub(crate) fn verify(&self, signature: &Signature, digest: &str) -> Result<Signer, Rejection> {
        signature.check_subject(digest)?;
        match &self.0 {
            Signers::Keys(keys) => match keys.iter().find(|key| key.has_signed(signature)) {
                Some(key) => Ok(key.signer()),
                None if signature.has_certificate() => Err(Rejection::Keyless),
                None => {
                    let names: Vec<_> = keys.iter().map(PublicKey::name).collect();
                    Err(Rejection::OtherKey(names.join(" or ")))
                }
            },
            Signers::Identities(_, _) if !signature.has_certificate() => Err(Rejection::NotKeyless),
            Signers::Identities(_, root) => {
                let signer = root.verify(signature, digest)?;
                self.accept(&signer).ok_or_else(|| Rejection::OtherIdentity(signer.to_string()))
            }
        }
    }

    /// Whether the maker of a signature that was verified earlier is accepted now. A key is returned under
    /// its present name.
    pub(crate) fn accept(&self, signer: &Signer) -> Option<Signer> {
        match (&self.0, signer) {
            (Signers::Keys(keys), Signer::Key { fingerprint, .. }) => {
                keys.iter().find(|key| key.fingerprint() == fingerprint).map(PublicKey::signer)
            }
            (Signers::Identities(patterns, _), Signer::Identity { issuer, subject }) => {
                patterns.iter().any(|pattern| pattern.matches(issuer, subject)).then(|| signer.clone())
            }
            _ => None,
        }
    }
}

impl fmt::Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key { name, fingerprint } => write!(f, "key {} ({fingerprint})", quote(name)),
            Self::Identity { issuer, subject } => write!(f, "{} (issuer {})", quote(subject), quote(issuer)),
        }
    }
}

impl Rejection {
    pub(crate) fn malformed(why: impl fmt::Display) -> Self {
        Self::Malformed(quote(why))
    }

    pub(crate) fn attestation(predicate_type: &str) -> Self {
        Self::Attestation(quote(predicate_type))
    }
}

fn key_files(secret: &SecretData) -> impl Iterator<Item = (&String, &Vec<u8>)> {
    secret.0.iter().filter(|(file, _)| file.ends_with(".pub"))
}

fn quote(text: impl fmt::Display) -> String {
    printable(&text.to_string(), MAX_QUOTE)
}

#[cfg(test)]
mod tests;
