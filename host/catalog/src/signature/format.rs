//! The two forms in which cosign stores a signature, and what each says that it signs.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sigstore_verify::types::{Bundle, DsseEnvelope, SignatureContent};

use super::{Rejection, quote};

/// The predicate type that tells a signature from an attestation. Both are in-toto statements.
pub(crate) const SIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const IN_TOTO: &str = "application/vnd.in-toto+json";

const LEGACY_TYPE: &str = "cosign container image signature";
const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const CERTIFICATE: &str = "dev.sigstore.cosign/certificate";
const CHAIN: &str = "dev.sigstore.cosign/chain";
const LOG_ENTRY: &str = "dev.sigstore.cosign/bundle";

/// One signature, which has been parsed but not verified.
pub(crate) enum Signature {
    /// A Sigstore bundle, as cosign 3 writes it. Its content is `envelope`.
    Bundle { bundle: Box<Bundle>, envelope: DsseEnvelope },
    /// A layer under the tag `sha256-HEX.sig`, as cosign 2 writes it.
    Legacy { payload: Vec<u8>, signature: Vec<u8>, annotations: BTreeMap<String, String> },
}

impl Signature {
    pub(crate) fn bundle(json: &[u8]) -> Result<Self, Rejection> {
        let bundle: Bundle = serde_json::from_slice(json).map_err(Rejection::malformed)?;
        match &bundle.content {
            SignatureContent::DsseEnvelope(envelope) if envelope.payload_type == IN_TOTO => {
                Ok(Self::Bundle { envelope: envelope.clone(), bundle: Box::new(bundle) })
            }
            _ => Err(Rejection::malformed("its bundle holds no in-toto statement")),
        }
    }

    pub(crate) fn legacy(payload: Vec<u8>, annotations: BTreeMap<String, String>) -> Result<Self, Rejection> {
        let signature = annotations.get(SIGNATURE).and_then(|text| BASE64_STANDARD.decode(text).ok());
        let signature =
            signature.ok_or_else(|| Rejection::malformed(format!("it has no {SIGNATURE} in base64")))?;
        Ok(Self::Legacy { payload, signature, annotations })
    }

    /// The bytes that were signed, and their signature.
    pub(super) fn signed(&self) -> (Cow<'_, [u8]>, &[u8]) {
        match self {
            Self::Bundle { envelope, .. } => (envelope.pae().into(), envelope.signature.sig.as_bytes()),
            Self::Legacy { payload, signature, .. } => (payload.into(), signature),
        }
    }

    pub(super) fn has_certificate(&self) -> bool {
        match self {
            Self::Bundle { bundle, .. } => bundle.signing_certificate().is_some(),
            Self::Legacy { annotations, .. } => {
                annotations.get(CERTIFICATE).is_some_and(|pem| !pem.is_empty())
            }
        }
    }

    /// Checks that the signed bytes are cosign's signature of the manifest with this digest. Otherwise
    /// anything that the signer has ever signed would do.
    pub(super) fn check_subject(&self, digest: &str) -> Result<(), Rejection> {
        let subjects = match self {
            Self::Bundle { envelope, .. } => statement_subjects(envelope.payload.as_bytes())?,
            Self::Legacy { payload, .. } => vec![legacy_subject(payload)?],
        };
        match subjects.first() {
            _ if subjects.iter().any(|subject| subject == digest) => Ok(()),
            Some(other) => Err(Rejection::OtherDigest(quote(other))),
            None => Err(Rejection::malformed("it names no digest")),
        }
    }

    /// A keyless signature as a bundle. A legacy one has the same parts as a bundle of version 0.1.
    pub(super) fn to_bundle(&self) -> Result<Cow<'_, Bundle>, Rejection> {
        let (payload, signature, annotations) = match self {
            Self::Bundle { bundle, .. } => return Ok(Cow::Borrowed(bundle)),
            Self::Legacy { payload, signature, annotations } => (payload, signature, annotations),
        };
        let mut certificates = Vec::new();
        for pem in [CERTIFICATE, CHAIN].iter().filter_map(|name| annotations.get(*name)) {
            for der in CertificateDer::pem_slice_iter(pem.as_bytes()) {
                let der = der.map_err(|_| Rejection::malformed("its certificate is not PEM"))?;
                certificates.push(json!({"rawBytes": BASE64_STANDARD.encode(der)}));
            }
        }
        let entry = annotations
            .get(LOG_ENTRY)
            .ok_or_else(|| Rejection::Unproven("it has no entry of a transparency log".into()))?;
        let bundle = json!({
            "mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1",
            "verificationMaterial": {
                "x509CertificateChain": {"certificates": certificates},
                "tlogEntries": [log_entry(entry)?],
            },
            "messageSignature": {
                "messageDigest": {"algorithm": "SHA2_256", "digest": BASE64_STANDARD.encode(Sha256::digest(payload))},
                "signature": BASE64_STANDARD.encode(signature),
            },
        });
        serde_json::from_value(bundle).map(Cow::Owned).map_err(Rejection::malformed)
    }
}

fn statement_subjects(payload: &[u8]) -> Result<Vec<String>, Rejection> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Statement {
        predicate_type: String,
        subject: Vec<Subject>,
    }
    #[derive(Deserialize)]
    struct Subject {
        digest: BTreeMap<String, String>,
    }

    let statement: Statement = serde_json::from_slice(payload).map_err(Rejection::malformed)?;
    if statement.predicate_type != SIGN_PREDICATE {
        return Err(Rejection::attestation(&statement.predicate_type));
    }
    let digests = statement.subject.into_iter().flat_map(|subject| subject.digest);
    Ok(digests.map(|(algorithm, hex)| format!("{algorithm}:{hex}")).collect())
}

/// Like cosign, this ignores the repository that the payload names, so that a copy on a mirror verifies.
fn legacy_subject(payload: &[u8]) -> Result<String, Rejection> {
    let payload: Value = serde_json::from_slice(payload).map_err(Rejection::malformed)?;
    match payload["critical"]["image"]["docker-manifest-digest"].as_str() {
        Some(digest) if payload["critical"]["type"] == LEGACY_TYPE => Ok(digest.into()),
        _ => Err(Rejection::malformed(format!("its payload is not a {LEGACY_TYPE}"))),
    }
}

/// Converts the log's receipt in a legacy signature to a bundle's `tlogEntries` item.
fn log_entry(annotation: &str) -> Result<Value, Rejection> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Receipt {
        signed_entry_timestamp: String,
        payload: Entry,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Entry {
        body: String,
        integrated_time: u64,
        log_index: u64,
        #[serde(rename = "logID", with = "hex")]
        log_id: Vec<u8>,
    }

    let Receipt { signed_entry_timestamp, payload } =
        serde_json::from_str(annotation).map_err(Rejection::malformed)?;
    Ok(json!({
        "logIndex": payload.log_index.to_string(),
        "logId": {"keyId": BASE64_STANDARD.encode(payload.log_id)},
        "kindVersion": {"kind": "hashedrekord", "version": "0.0.1"},
        "integratedTime": payload.integrated_time.to_string(),
        "inclusionPromise": {"signedEntryTimestamp": signed_entry_timestamp},
        "canonicalizedBody": payload.body,
    }))
}
