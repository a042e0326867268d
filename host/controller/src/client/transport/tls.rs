//! Client certificates, and advice for the handshakes that the TLS library cannot make.

use std::io;
use std::sync::Arc;

use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{AlertDescription, CertificateError, ClientConfig, Error, InconsistentKeys};

#[derive(Clone)]
pub(super) struct ClientCertificate(Arc<CertifiedKey>);

impl ClientCertificate {
    pub(super) fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, &'static str> {
        let [chain, key] = [chain, key].map(|pem| pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem));
        let chain: Vec<_> =
            CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().unwrap_or_default();
        if chain.is_empty() {
            return Err("its client certificate is not in PEM form");
        }
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| "its client key is not an unencrypted private key in PEM form")?;
        let key = any_supported_type(&key).map_err(|_| {
            "its client key is of a type that Davit cannot use, such as ECDSA P-521; use a token, or a \
             certificate with an RSA (2048 to 4096 bits), P-256, P-384 or Ed25519 key"
        })?;
        let certified = CertifiedKey::new(chain, key);
        // Any other error means that rustls cannot parse the certificate, as with the X.509 v1 ones of
        // MicroK8s. Only the server has to.
        match certified.keys_match() {
            Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
                Err("its client key does not belong to its client certificate")
            }
            _ => Ok(Self(Arc::new(certified))),
        }
    }

    pub(super) fn add_to(self, config: &mut ClientConfig) {
        config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(self.0));
    }
}

impl PartialEq for ClientCertificate {
    fn eq(&self, other: &Self) -> bool {
        self.0.cert == other.0.cert
    }
}

/// The error of a handshake, with the remedy if a P-521 key on the server's side fails in this way.
pub(super) fn explain(error: io::Error) -> io::Error {
    let is_unsupported = matches!(
        error.get_ref().and_then(|cause| cause.downcast_ref()),
        Some(
            Error::AlertReceived(AlertDescription::HandshakeFailure)
                | Error::InvalidCertificate(
                    CertificateError::UnsupportedSignatureAlgorithmContext { .. }
                        | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. }
                )
        )
    );
    if !is_unsupported {
        return error;
    }
    io::Error::other(
        "the TLS handshake found no algorithm in common; if the server's certificate or its authority has an \
         ECDSA P-521 key, issue one with an RSA, P-256, P-384 or Ed25519 key",
    )
}
