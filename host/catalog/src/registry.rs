//! Pushes and pulls plugins in OCI registries. Errors are messages for a terminal or a status, and never
//! contain credentials.

mod address;
mod artifact;
mod credentials;

use std::error::Error;

use davit_sandbox::{Size, printable};
use futures::TryStreamExt;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, RegistryOperation};

pub use self::address::Address;
pub use self::credentials::Credentials;
use crate::package::Package;

/// How to reach a registry.
#[derive(Default)]
pub struct Access {
    /// None for anonymous access.
    pub credentials: Option<Credentials>,
    /// HTTP rather than HTTPS.
    pub plain_http: bool,
    /// PEM certificates to trust besides the system's.
    pub ca_bundle: Vec<u8>,
}

/// An authenticated client for one artifact in one registry. Its calls have no timeout, so callers must set
/// one.
pub struct Registry {
    client: Client,
    address: Address,
}

impl Registry {
    /// Authenticates for pulling.
    pub(crate) async fn for_pull(address: Address, access: Access) -> Result<Self, String> {
        Self::authenticate(address, access, RegistryOperation::Pull).await
    }

    /// Stores a plugin under the address's tag, and returns the address by digest.
    pub async fn push(
        address: Address,
        access: Access,
        name: &str,
        package: Package,
    ) -> Result<Address, String> {
        if address.is_pinned() {
            return Err("a digest follows from the content; push to a tag, such as :1.0.0".into());
        }
        let Self { client, address } = Self::authenticate(address, access, RegistryOperation::Push).await?;
        let (layer, config, manifest) = artifact::build(name, package);
        for (bytes, blob) in [(layer.data, &manifest.layers[0]), (config.data, &manifest.config)] {
            client.push_blob(&address.0, bytes, &blob.digest).await.map_err(explain)?;
        }
        let manifest = serde_json::to_vec(&manifest).map_err(|error| error.to_string())?;
        let pinned = Address(address.0.clone_with_digest(artifact::digest(&manifest)));
        let media_type = OCI_IMAGE_MEDIA_TYPE.parse().map_err(|_| "the media type is no header")?;
        client.push_manifest_raw(&address.0, manifest, media_type).await.map_err(explain)?;
        Ok(pinned)
    }

    async fn authenticate(
        address: Address,
        access: Access,
        operation: RegistryOperation,
    ) -> Result<Self, String> {
        let Access { credentials, plain_http, ca_bundle } = access;
        let config = ClientConfig {
            protocol: if plain_http { ClientProtocol::Http } else { ClientProtocol::Https },
            extra_root_certificates: certificates(&ca_bundle)?,
            // Some registries do not support chunked uploads.
            use_monolithic_push: true,
            user_agent: concat!("davit/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        // This fails only if a default provider is already installed.
        #[expect(deprecated, reason = "the Kubernetes client uses ring, and one provider is enough")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // This reads the system's certificates, and panics if there are none.
        let client = tokio::task::spawn_blocking(|| Client::try_from(config))
            .await
            .map_err(|_| "this system has no CA certificates; name a file of them in SSL_CERT_FILE")?
            .map_err(explain)?;
        let auth = credentials.map_or(RegistryAuth::Anonymous, |Credentials { username, password }| {
            RegistryAuth::Basic(username, password)
        });
        client.auth(&address.0, &auth, operation).await.map_err(explain)?;
        Ok(Self { client, address })
    }

    /// Fetches the manifest, and returns the descriptor of the layer that holds the plugin.
    pub(crate) async fn resolve(&self) -> Result<OciDescriptor, String> {
        // The client ignores `Anonymous` here and reuses the credentials that it authenticated with. It also
        // verifies a pinned digest.
        match self.client.pull_manifest(&self.address.0, &RegistryAuth::Anonymous).await.map_err(explain)? {
            (OciManifest::Image(manifest), _) => artifact::plugin_layer(manifest),
            (OciManifest::ImageIndex(_), _) => Err(artifact::NOT_A_PLUGIN.into()),
        }
    }

    /// The layer's bytes, verified against its digest.
    pub(crate) async fn download(&self, layer: &OciDescriptor, limit: Size) -> Result<Vec<u8>, String> {
        let size = usize::try_from(layer.size).ok().filter(|size| *size <= limit.0).ok_or_else(|| {
            format!("it holds {} bytes, more than {limit}; if that is right, raise maxSizeMiB", layer.size)
        })?;
        // Pass only the digest: a descriptor may list URLs, which would let a registry make the host request
        // any address.
        let blob = self.client.pull_blob_stream(&self.address.0, layer.digest.as_str()).await;
        let (mut chunks, mut bytes) = (blob.map_err(explain)?.stream, Vec::with_capacity(size));
        while let Some(chunk) = chunks.try_next().await.map_err(|error| root_cause(&error))? {
            if bytes.len() + chunk.len() > size {
                return Err("the registry sends more than its manifest announces".into());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<Certificate>, String> {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    let as_der = |der: CertificateDer| Certificate { encoding: CertificateEncoding::Der, data: der.to_vec() };
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).map(|der| der.map(as_der)).collect();
    let found = found.ok().filter(|found| found.is_empty() == pem.is_empty());
    found.ok_or_else(|| "the CA bundle is not a list of PEM certificates".into())
}

/// A message for `error` that is the same on every attempt, so that retries do not keep changing the status.
fn explain(error: OciDistributionError) -> String {
    use OciDistributionError::{
        AuthenticationFailure, RegistryError, RequestError, ServerError, UnauthorizedError,
    };
    match error {
        AuthenticationFailure(_) | UnauthorizedError { .. } | ServerError { code: 401 | 403, .. } => {
            "the registry refuses access; check the credentials and the repository's name".into()
        }
        ServerError { code, .. } => format!("the registry answers with HTTP status {code}"),
        RegistryError { envelope, .. } => {
            let messages: Vec<_> = envelope.errors.iter().map(|error| error.message.as_str()).collect();
            format!("the registry says: {}", printable(&messages.join("; "), 300))
        }
        RequestError(error) => match root_cause(&error) {
            cause if cause.contains("corrupt message") => {
                "the registry does not speak TLS; if that is right, ask for plain HTTP, with --plain-http or plainHttp".into()
            }
            cause => format!("the registry cannot be reached: {cause}"),
        },
        other => printable(&other.to_string(), 300),
    }
}

/// The innermost cause only. The outer errors quote the URL, which after a redirect may contain a signature.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last();
    printable(&root.unwrap_or(error).to_string(), 300)
}
