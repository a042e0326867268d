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
    let verifier = Arc::new(BundleVerifier::new(bundle)?);
    let builder =
        ClientConfig::builder_with_provider(verifier.provider.clone()).with_safe_default_protocol_versions();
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

impl BundleVerifier {
    fn new(bundle: Vec<CertificateDer<'static>>) -> Result<Self, String> {
        #[expect(deprecated, reason = "the Kubernetes client uses ring, and one provider is enough")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let chains = match Verifier::new_with_extra_roots(bundle.clone(), provider.clone()) {
            Ok(verifier) => Some(verifier),
            // The system has no certificates. Plain HTTP needs none.
            Err(_) if bundle.is_empty() => None,
            Err(error) => return Err(format!("the CA bundle cannot be used: {error}")),
        };
        Ok(Self { chains, bundle, provider })
    }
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// From `openssl req -x509`, for registry.example. It is valid for 30 days, the second of which is `NOW`.
    const SELF_SIGNED: &str = "\
-----BEGIN CERTIFICATE-----
MIIBrjCCAVSgAwIBAgIUbt95dAzzRmr329PYOQkKOyVeeIYwCgYIKoZIzj0EAwIw
GzEZMBcGA1UEAwwQcmVnaXN0cnkuZXhhbXBsZTAeFw0yNjEyMzExNTE4NThaFw0y
NzAxMzAxNTE4NThaMBsxGTAXBgNVBAMMEHJlZ2lzdHJ5LmV4YW1wbGUwWTATBgcq
hkjOPQIBBggqhkjOPQMBBwNCAAQkMKABaLTA4Io2Y3sKMXmyWqff/aIvnA1UwyUY
HPxYLwQxktKqYf6uFHoxktwsPjmrba5j2mFa31dhAZ5yOFP1o3YwdDAdBgNVHQ4E
FgQUBBMnVDwKnKktwscVHkzqThMrM2kwHwYDVR0jBBgwFoAUBBMnVDwKnKktwscV
HkzqThMrM2kwDwYDVR0TAQH/BAUwAwEB/zAhBgNVHREEGjAYghByZWdpc3RyeS5l
eGFtcGxlhwR/AAABMAoGCCqGSM49BAMCA0gAMEUCIAMfqvWZxFuYk9CqO9SfKRDT
XTVEgGgcC1L+2M+R2I1KAiEAlQIWRKrbS0wpA8bNXmQtGM2WokDnyOj+UIXjfN0J
ra8=
-----END CERTIFICATE-----
";
    const ANOTHER: &str = "\
-----BEGIN CERTIFICATE-----
MIIBdDCCARugAwIBAgIUJ6R6rZ/xrJAE3KZD+4G/mWNBAxUwCgYIKoZIzj0EAwIw
EDEOMAwGA1UEAwwFb3RoZXIwHhcNMjYxMjMxMTUxODU5WhcNMjcwMTMwMTUxODU5
WjAQMQ4wDAYDVQQDDAVvdGhlcjBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABE9w
1PDYNUzFbZ0uMegvybaGIR4jJOetZE+Cf1dHQW4UE2nTj0iA3n6XWQfwgkmTwoo3
E/BtfLytZ2qcLaPiRu6jUzBRMB0GA1UdDgQWBBQj8VCkF5Z1rO/19r5Vzys0RujB
ozAfBgNVHSMEGDAWgBQj8VCkF5Z1rO/19r5Vzys0RujBozAPBgNVHRMBAf8EBTAD
AQH/MAoGCCqGSM49BAMCA0cAMEQCIBmhCAcgio74wA6Z36gNg2TKTFBc4f5m2aiE
GzFNo5AEAiAFv+TWm+w99mGDXZzhbZdrjgD9QBFQopMIEJnOpwcgeQ==
-----END CERTIFICATE-----
";
    const NOW: Duration = Duration::from_secs(1798830516);

    #[test]
    fn a_self_signed_certificate_in_the_bundle_is_trusted_for_its_own_name_and_time() {
        let certificate = &certificates(SELF_SIGNED.as_bytes()).unwrap()[0];
        let is_trusted = |bundle: &str, name: &'static str, time| {
            let verifier = BundleVerifier::new(certificates(bundle.as_bytes()).unwrap()).unwrap();
            let (name, time) = (name.try_into().unwrap(), UnixTime::since_unix_epoch(time));
            verifier.verify_server_cert(certificate, &[], &name, &[], time).is_ok()
        };
        let month = Duration::from_hours(31 * 24);
        assert!(is_trusted(&format!("{ANOTHER}{SELF_SIGNED}"), "registry.example", NOW));
        assert!(!is_trusted(ANOTHER, "registry.example", NOW));
        assert!(!is_trusted(SELF_SIGNED, "other.example", NOW));
        assert!(!is_trusted(SELF_SIGNED, "registry.example", NOW + month));
        assert!(!is_trusted(SELF_SIGNED, "registry.example", NOW - month));
    }
}
