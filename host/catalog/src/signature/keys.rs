//! Public keys, as `cosign generate-key-pair` and `cosign public-key` write them.

use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use sha2::{Digest, Sha256};
use sigstore_verify::crypto::{KeyAlgorithm, SigningScheme, VerificationKey, validate_raw_public_key};
use sigstore_verify::types::{DerPublicKey, SignatureBytes};

use super::{Signature, Signer, provider, quote};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct PublicKey {
    name: String,
    /// The SHA-256 of the key in DER.
    fingerprint: String,
    /// The key, once for each scheme that cosign may have signed with.
    schemes: Vec<VerificationKey>,
}

/// Every key of every file. One file that is not a key fails them all, so that it is not overlooked.
pub(super) fn parse_all<'a>(
    files: impl Iterator<Item = (&'a String, &'a Vec<u8>)>,
) -> Result<Vec<PublicKey>, String> {
    let mut keys = Vec::new();
    for (name, pem) in files {
        keys.extend(parse(name, pem).map_err(|why| format!("{} {why}", quote(name)))?);
    }
    Ok(keys)
}

/// Fails unless `pem` can be one of a source's public keys.
pub fn check_public_key(pem: &[u8]) -> Result<(), String> {
    parse("", pem).map(drop).map_err(|why| format!("it {why}"))
}

fn parse(name: &str, pem: &[u8]) -> Result<Vec<PublicKey>, String> {
    let text = std::str::from_utf8(pem).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or("is not UTF-8 text; save the key as PEM, in UTF-8")?;
    if text.contains("PRIVATE KEY-----") {
        return Err("holds a private key; replace it with what `cosign public-key` prints".into());
    }
    // Editors add a byte order mark, and pasting into YAML adds indentation.
    let lines: Vec<_> = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim).collect();
    let blocks: Result<Vec<_>, _> =
        SubjectPublicKeyInfoDer::pem_slice_iter(lines.join("\n").as_bytes()).collect();
    let blocks = blocks.ok().filter(|blocks| !blocks.is_empty());
    let blocks = blocks.ok_or("is not a public key in PEM, which begins with -----BEGIN PUBLIC KEY-----")?;
    blocks.iter().map(|der| PublicKey::new(name, der)).collect()
}

impl PublicKey {
    fn new(name: &str, der: &[u8]) -> Result<Self, String> {
        use SigningScheme as Scheme;

        let unusable = |error| format!("is not a usable key: {}", quote(error));
        let key = DerPublicKey::new(der.to_vec());
        // Which scheme cosign picks for a key depends on its version and on the signature's format.
        let schemes: &[Scheme] = match KeyAlgorithm::from_spki(&key).map_err(unusable)? {
            KeyAlgorithm::EcdsaP256 => &[Scheme::EcdsaP256Sha256],
            KeyAlgorithm::EcdsaP384 => &[Scheme::EcdsaP384Sha384, Scheme::EcdsaP384Sha256],
            KeyAlgorithm::Ed25519 => &[Scheme::Ed25519, Scheme::Ed25519Ph],
            KeyAlgorithm::Rsa => &[Scheme::RsaPkcs1Sha256, Scheme::RsaPssSha256],
            other => {
                return Err(format!(
                    "is a key of the type {other:?}; use ECDSA P-256 or P-384, Ed25519 or RSA"
                ));
            }
        };
        let with_scheme = |&scheme: &Scheme| {
            let key = VerificationKey::from_spki_with_scheme(&key, scheme)?;
            validate_raw_public_key(scheme, key.as_bytes()).map(|()| key)
        };
        Ok(Self {
            name: name.into(),
            fingerprint: format!("sha256:{}", hex::encode(Sha256::digest(der))),
            schemes: schemes.iter().map(with_scheme).collect::<Result<_, _>>().map_err(unusable)?,
        })
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub(super) fn signer(&self) -> Signer {
        Signer::Key { name: self.name.clone(), fingerprint: self.fingerprint.clone() }
    }

    /// A key vouches by itself, so any log entry or timestamp that the signature has is not looked at.
    pub(super) fn has_signed(&self, signature: &Signature) -> bool {
        provider::install();
        let (message, signature) = signature.signed();
        let signature = SignatureBytes::new(signature.to_vec());
        self.schemes.iter().any(|key| key.verify(&message, &signature).is_ok())
    }
}
