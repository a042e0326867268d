//! The flags that say whose signature a pulled plugin must have. They have the names of cosign's.

use davit_api::{PublicKeysSecretRef, SignatureVerification, SignerIdentity};
use davit_catalog::{PullConfig, SecretData};

use crate::flags::TrustedRootFile;

#[derive(Clone, Default, clap::Args)]
pub(super) struct VerifyArgs {
    /// Pull only what has a cosign signature by this public key; may repeat
    #[arg(long = "key", value_name = "FILE", value_parser = read_key, conflicts_with = "subject")]
    keys: Vec<(String, Vec<u8>)>,
    /// Pull only what has a keyless signature whose whole subject matches this
    #[arg(long = "certificate-identity-regexp", value_name = "REGEX", requires = "issuer")]
    subject: Option<String>,
    /// What the whole issuer of that signature must match
    #[arg(long = "certificate-oidc-issuer-regexp", value_name = "REGEX", requires = "subject")]
    issuer: Option<String>,
    /// A Sigstore trusted_root.json to verify that signature against [default: the public instance's]
    #[arg(long, value_name = "FILE", value_parser = TrustedRootFile::read, requires = "subject")]
    trusted_root: Option<TrustedRootFile>,
}

impl VerifyArgs {
    /// The flags as an AddonPlugin would say them, with the keys in a Secret.
    pub(super) fn verification(&self) -> Option<SignatureVerification> {
        let identity = self.issuer.clone().zip(self.subject.clone());
        let verification = SignatureVerification {
            public_keys_secret_ref: self.keys.first().map(|_| PublicKeysSecretRef { name: "--key".into() }),
            identities: identity
                .into_iter()
                .map(|(issuer, subject)| SignerIdentity { issuer, subject })
                .collect(),
        };
        (verification != SignatureVerification::default()).then_some(verification)
    }

    /// A configuration with what [`Self::verification`] refers to.
    pub(super) fn config(&self) -> PullConfig {
        PullConfig {
            public_keys: Some(SecretData(self.keys.iter().cloned().collect())),
            trusted_root: self.trusted_root.clone().map(|file| file.root).unwrap_or_default(),
            ..PullConfig::default()
        }
    }
}

/// The file as an entry of a Secret, whose name must end in `.pub`.
fn read_key(path: &str) -> Result<(String, Vec<u8>), String> {
    let pem = std::fs::read(path).map_err(|error| format!("it cannot be read: {error}"))?;
    davit_catalog::check_public_key(&pem)?;
    Ok((if path.ends_with(".pub") { path.into() } else { format!("{path}.pub") }, pem))
}
