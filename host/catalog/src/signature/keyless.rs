//! Keyless signatures: a short-lived certificate names the signer, and a transparency log's receipt shows
//! that it was used while it was valid.

use std::fmt;
use std::sync::{Arc, LazyLock};

use davit_api::SignerIdentity;
use regex_lite::Regex;
use sigstore_verify::trust_root::{self, SIGSTORE_PRODUCTION_TRUSTED_ROOT};
use sigstore_verify::types::{Artifact, Sha256Hash};
use sigstore_verify::{Error, TransparencyLogError, VerificationPolicy, Verifier};

use super::{Rejection, Signature, Signer, provider, quote};

static PUBLIC_ROOT: LazyLock<Result<Authorities, String>> =
    LazyLock::new(|| Authorities::parse(SIGSTORE_PRODUCTION_TRUSTED_ROOT.as_bytes()));

/// The certificate authorities and logs that keyless signatures are verified against. The default is those
/// of Sigstore's public instance, as they were when Davit was built.
#[derive(Clone, Default)]
pub struct TrustedRoot(Option<Arc<Authorities>>);

struct Authorities {
    verifier: Verifier,
    policy: VerificationPolicy,
}

impl Authorities {
    fn parse(json: &[u8]) -> Result<Self, String> {
        provider::install();
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let root: trust_root::TrustedRoot = serde_json::from_slice(json).map_err(|error| {
            format!("it is not a trusted root, as `cosign trusted-root create` writes one: {}", quote(error))
        })?;
        if root.certificate_authorities.is_empty() || root.tlogs.is_empty() {
            return Err("it needs at least one entry in each of certificateAuthorities and tlogs".into());
        }
        // The identity is matched afterwards, since the library has no patterns.
        let policy = VerificationPolicy::any_identity();
        // A private instance may have no certificate transparency log.
        let policy = if root.ctlogs.is_empty() { policy.skip_sct() } else { policy };
        Ok(Self { verifier: Verifier::new(&root).map_err(quote)?, policy })
    }
}

impl TrustedRoot {
    /// Reads a `trusted_root.json`. It replaces the public instance, and does not add to it.
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        Ok(Self(Some(Arc::new(Authorities::parse(json)?))))
    }

    /// Returns whoever the signature's certificate names.
    pub(super) fn verify(&self, signature: &Signature, digest: &str) -> Result<Signer, Rejection> {
        let Authorities { verifier, policy } = match &self.0 {
            Some(authorities) => &**authorities,
            None => PUBLIC_ROOT.as_ref().map_err(|why| Rejection::Unproven(why.clone()))?,
        };
        let bundle = signature.to_bundle()?;
        let artifact = match signature {
            Signature::Bundle { .. } => Artifact::from_digest(
                Sha256Hash::from_hex(digest.trim_start_matches("sha256:")).map_err(Rejection::malformed)?,
            ),
            Signature::Legacy { payload, .. } => Artifact::from_blob(payload),
        };
        let verified =
            provider::with_message(&signature.signed().0, || verifier.verify(artifact, &bundle, policy));
        let verified = verified.map_err(|error| Rejection::Unproven(explain(error)))?;
        match (verified.issuer(), verified.identity()) {
            (Some(issuer), Some(subject)) => {
                Ok(Signer::Identity { issuer: issuer.into(), subject: subject.as_str().into() })
            }
            _ => Err(Rejection::Unproven("its certificate names no issuer or no subject".into())),
        }
    }
}

/// A message that is the same on every attempt, so that retries do not keep changing the status.
fn explain(error: Error) -> String {
    match error {
        Error::TransparencyLog(TransparencyLogError::IntegratedTimeInFuture { time, .. }) => {
            format!("it was logged at {time}, which is in the future; check the host's clock")
        }
        Error::TransparencyLog(TransparencyLogError::LogKeyNotValidAt { log_id, .. }) => {
            format!("the key of the transparency log {log_id} was not valid at the time")
        }
        other => quote(other),
    }
}

impl PartialEq for TrustedRoot {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

impl Eq for TrustedRoot {}

impl fmt::Debug for TrustedRoot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "TrustedRoot(private)" } else { "TrustedRoot(public)" })
    }
}

/// One entry of `verify.identities`.
#[derive(Debug, Clone)]
pub(super) struct IdentityPattern {
    issuer: Regex,
    subject: Regex,
}

impl IdentityPattern {
    pub(super) fn new(identity: &SignerIdentity) -> Result<Self, String> {
        Ok(Self {
            issuer: anchored("issuer", &identity.issuer)?,
            subject: anchored("subject", &identity.subject)?,
        })
    }

    pub(super) fn matches(&self, issuer: &str, subject: &str) -> bool {
        self.issuer.is_match(issuer) && self.subject.is_match(subject)
    }
}

impl PartialEq for IdentityPattern {
    fn eq(&self, other: &Self) -> bool {
        (self.issuer.as_str(), self.subject.as_str()) == (other.issuer.as_str(), other.subject.as_str())
    }
}

impl Eq for IdentityPattern {}

fn anchored(field: &str, pattern: &str) -> Result<Regex, String> {
    // It is compiled alone first, because `a)|(b` would be valid inside the group and escape the anchors.
    Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z"))).map_err(|error| {
        format!("in verify.identities, the {field} `{}` is not a regular expression: {error}", quote(pattern))
    })
}
