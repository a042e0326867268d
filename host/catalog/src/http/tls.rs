//! Trusts the system's certificates and a CA bundle, as Go does, and so Helm and the kubelet.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_platform_verifier::Verifier;

pub(super) fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    let found = found.ok().filter(|found| found.is_empty() == pem.is_empty());
    found.ok_or_else(|| "the CA bundle is not a list of PEM certificates".into())
}

/// It reads files, and so blocks.
pub(super) fn config(bundle: Vec<CertificateDer<'static>>) -> Result<ClientConfig, String> {
    #[expect(deprecated, reason = "the Kubernetes client uses ring, and one provider is enough")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let chains = match Verifier::new_with_extra_roots(bundle.clone(), provider.clone()) {
        Ok(verifier) => Some(verifier),
        // The system has no certificates. Plain HTTP needs none.
        Err(_) if bundle.is_empty() => None,
        Err(error) => return Err(format!("the CA bundle cannot be used: {error}")),
    };
    let verifier = Arc::new(BundleVerifier { chains, bundle, provider: provider.clone() });
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

/// Also accepts a server whose own certificate is in the bundle. `openssl req -x509` marks a self-signed
/// certificate as a CA, and webpki refuses a CA's certificate for a server.
#[derive(Debug)]
struct BundleVerifier {
    chains: Option<Verifier>,
    bundle: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for BundleVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let chains = self.chains.as_ref().ok_or_else(|| {
            Error::General("this system has no CA certificates; name a file of them in SSL_CERT_FILE".into())
        })?;
        match chains.verify_server_cert(certificate, intermediates, name, ocsp_response, now) {
            Err(Error::InvalidCertificate(cause))
                if lacks_only_a_chain(&cause) && self.bundle.contains(certificate) =>
            {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

/// webpki gives these errors only for a certificate that is within its period of validity.
fn lacks_only_a_chain(cause: &CertificateError) -> bool {
    match cause {
        CertificateError::UnknownIssuer => true,
        CertificateError::Other(other) => {
            matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
        }
        _ => false,
    }
}
