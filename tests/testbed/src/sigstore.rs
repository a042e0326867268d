//! A private Sigstore with no servers: a certificate authority, a certificate transparency log and a
//! transparency log, each of which is only a key. cosign itself accepts its signatures.

mod x509;

use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

use self::x509::{critical_extension, der, extension, sequence};

const AUTHORITY: &str = "fulcio.example.com";
const LOG: &str = "rekor.example.com";
/// When each certificate is issued, in seconds since 1970. It is valid for ten minutes.
const ISSUED_AT: u64 = 1_735_689_600;
const VALIDITY: [&str; 2] = ["250101000000Z", "250101001000Z"];

/// The keys of one instance.
pub struct Sigstore {
    authority: Key,
    root_certificate: Vec<u8>,
    certificate_log: Key,
    log: Key,
}

/// Someone who holds a certificate of a [`Sigstore`].
pub struct KeylessSigner<'a> {
    /// The transparency log of this instance records the signatures.
    pub logged_in: &'a Sigstore,
    /// How many seconds after the certificate was issued they are recorded.
    pub logged_after: u64,
    pub(crate) issuer: String,
    pub(crate) subject: String,
    key: Key,
    certificate: Vec<u8>,
}

/// The parts of a keyless signature in the legacy format.
pub struct LegacySignature {
    /// What is signed.
    pub payload: String,
    /// In base64.
    pub signature: String,
    /// In PEM.
    pub certificate: String,
    /// The transparency log's promise to include it.
    pub receipt: Value,
}

impl Sigstore {
    /// An instance with new keys.
    pub fn new() -> Result<Self> {
        let (authority, name) = (Key::new()?, x509::name(AUTHORITY));
        let extensions = [
            critical_extension(x509::KEY_USAGE, &der(x509::BIT_STRING, &[1, 0b110])),
            critical_extension(x509::BASIC_CONSTRAINTS, &sequence(&[der(x509::BOOLEAN, &[0xff])])),
        ];
        let validity = ["240101000000Z", "491231000000Z"];
        let body = x509::to_be_signed(&name, validity, &name, &authority.public(), &extensions);
        let root_certificate = x509::certificate(&body, &authority.sign(&body)?);
        Ok(Self { authority, root_certificate, certificate_log: Key::new()?, log: Key::new()? })
    }

    /// Its `trusted_root.json`.
    pub fn trusted_root(&self) -> Value {
        let valid_for = json!({"start": "2024-01-01T00:00:00Z"});
        let log = |host: &str, key: &Key| {
            let public_key = json!({"rawBytes": base64(key.public()), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": valid_for});
            let (url, id) = (format!("https://{host}"), json!({"keyId": base64(key.id())}));
            json!({"baseUrl": url, "hashAlgorithm": "SHA2_256", "publicKey": public_key, "logId": id})
        };
        json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "certificateAuthorities": [{
                "uri": format!("https://{AUTHORITY}"),
                "certChain": {"certificates": [{"rawBytes": base64(&self.root_certificate)}]},
                "validFor": valid_for,
            }],
            "ctlogs": [log("ctlog.example.com", &self.certificate_log)],
            "tlogs": [log(LOG, &self.log)],
        })
    }

    /// Issues a certificate. `subject` is a URL or an email address.
    pub fn certify(&self, issuer: &str, subject: &str) -> Result<KeylessSigner<'_>> {
        let key = Key::new()?;
        let kind = if subject.contains("://") { x509::URI } else { x509::EMAIL };
        let mut extensions = vec![
            critical_extension(x509::KEY_USAGE, &der(x509::BIT_STRING, &[7, 0x80])),
            extension(x509::EXTENDED_KEY_USAGE, &sequence(&[der(x509::OID, x509::CODE_SIGNING)])),
            critical_extension(x509::SUBJECT_ALT_NAME, &sequence(&[der(kind, subject.as_bytes())])),
            extension(x509::OIDC_ISSUER, issuer.as_bytes()),
        ];
        let body = |extensions: &[_]| {
            x509::to_be_signed(&x509::name(AUTHORITY), VALIDITY, &sequence(&[]), &key.public(), extensions)
        };
        extensions.push(extension(x509::SCT_LIST, &self.certificate_timestamps(&body(&extensions))?));
        let body = body(&extensions);
        let certificate = x509::certificate(&body, &self.authority.sign(&body)?);
        let (issuer, subject) = (issuer.into(), subject.into());
        Ok(KeylessSigner { logged_in: self, logged_after: 60, issuer, subject, key, certificate })
    }

    /// A list of one signed certificate timestamp, as in section 3 of RFC 6962.
    fn certificate_timestamps(&self, precertificate: &[u8]) -> Result<Vec<u8>> {
        let sized = |width: usize, bytes: &[u8]| {
            [&bytes.len().to_be_bytes()[size_of::<usize>() - width..], bytes].concat()
        };
        let (time, log) = ((ISSUED_AT * 1000).to_be_bytes(), &self.certificate_log);
        let (version, no_extensions, ecdsa_sha256) = (&[0][..], &[0, 0], &[4, 3]);
        let entry = [&[0, 1], &*self.authority.id(), &sized(3, precertificate)].concat();
        let signature = log.sign(&[version, &[0], &time, &entry, no_extensions].concat())?;
        let timestamp =
            [version, &log.id(), &time, no_extensions, ecdsa_sha256, &sized(2, &signature)].concat();
        Ok(der(x509::OCTET_STRING, &sized(2, &sized(2, &timestamp))))
    }
}

impl KeylessSigner<'_> {
    /// Signs the manifest with this digest, in the bundle format.
    pub fn bundle(&self, digest: &str) -> Result<Value> {
        let statement = json!({
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [{"digest": {"sha256": digest.trim_start_matches("sha256:")}, "annotations": {}}],
            "predicateType": "https://sigstore.dev/cosign/sign/v1",
        });
        let (kind, statement) = ("application/vnd.in-toto+json", statement.to_string());
        let message = format!("DSSEv1 {} {kind} {} {statement}", kind.len(), statement.len());
        let signature = base64(self.key.sign(message.as_bytes())?);
        let envelope =
            json!({"payload": base64(&statement), "payloadType": kind, "signatures": [{"sig": signature}]});
        let spec = json!({
            "envelopeHash": hash(&envelope.to_string()),
            "payloadHash": hash(&statement),
            "signatures": [{"signature": signature, "verifier": base64(self.pem())}],
        });
        let body = json!({"apiVersion": "0.0.1", "kind": "dsse", "spec": spec}).to_string();

        // The log has only this entry, so the hash of its leaf is the root hash.
        let (log, root_hash) = (&self.logged_in.log, base64(sha256(&[&[0], body.as_bytes()].concat())));
        let note = format!("{LOG} - 1\n1\n{root_hash}\n");
        let checkpoint =
            format!("{note}\n— {LOG} {}\n", base64([&log.id()[..4], &log.sign(note.as_bytes())?].concat()));
        let entry = json!({
            "logIndex": "0",
            "logId": {"keyId": base64(log.id())},
            "kindVersion": {"kind": "dsse", "version": "0.0.1"},
            "integratedTime": (ISSUED_AT + self.logged_after).to_string(),
            "inclusionPromise": {"signedEntryTimestamp": self.receipt(&body)?["SignedEntryTimestamp"]},
            "inclusionProof":
                {"logIndex": "0", "treeSize": "1", "rootHash": root_hash, "hashes": [], "checkpoint": {"envelope": checkpoint}},
            "canonicalizedBody": base64(&body),
        });
        Ok(json!({
            "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
            "verificationMaterial": {"certificate": {"rawBytes": base64(&self.certificate)}, "tlogEntries": [entry]},
            "dsseEnvelope": envelope,
        }))
    }

    /// Signs the manifest with this digest, in the legacy format.
    pub fn legacy(&self, digest: &str) -> Result<LegacySignature> {
        let critical = json!({
            "identity": {"docker-reference": "registry.example.com/plugin"},
            "image": {"docker-manifest-digest": digest},
            "type": "cosign container image signature",
        });
        let payload = json!({"critical": critical, "optional": null}).to_string();
        let signature = base64(self.key.sign(payload.as_bytes())?);
        let spec = json!({
            "data": {"hash": hash(&payload)},
            "signature": {"content": signature, "publicKey": {"content": base64(self.pem())}},
        });
        let receipt =
            self.receipt(&json!({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": spec}).to_string())?;
        Ok(LegacySignature { payload, signature, certificate: self.pem(), receipt })
    }

    fn receipt(&self, body: &str) -> Result<Value> {
        let (log, time) = (&self.logged_in.log, ISSUED_AT + self.logged_after);
        // The log signs canonical JSON, whose keys are in this order.
        let entry = json!({"body": base64(body), "integratedTime": time, "logID": hex::encode(log.id()), "logIndex": 0});
        Ok(json!({"SignedEntryTimestamp": base64(log.sign(entry.to_string().as_bytes())?), "Payload": entry}))
    }

    fn pem(&self) -> String {
        let lines: Vec<_> = self.certificate.chunks(48).map(base64).collect();
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
    }
}

/// ECDSA P-256.
struct Key(EcdsaKeyPair);

impl Key {
    fn new() -> Result<Self> {
        let (algorithm, random) = (&ECDSA_P256_SHA256_ASN1_SIGNING, SystemRandom::new());
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(algorithm, &random).map_err(|error| anyhow!("{error}"))?;
        EcdsaKeyPair::from_pkcs8(algorithm, pkcs8.as_ref(), &random)
            .map(Self)
            .map_err(|error| anyhow!("{error}"))
    }

    fn public(&self) -> Vec<u8> {
        x509::public_key_info(self.0.public_key().as_ref())
    }

    fn id(&self) -> Vec<u8> {
        sha256(&self.public())
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        let signature = self.0.sign(&SystemRandom::new(), message).map_err(|error| anyhow!("{error}"))?;
        Ok(signature.as_ref().into())
    }
}

fn sha256(bytes: &[u8]) -> Vec<u8> {
    digest(&SHA256, bytes).as_ref().into()
}

fn hash(text: &str) -> Value {
    json!({"algorithm": "sha256", "value": hex::encode(sha256(text.as_bytes()))})
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}
