//! Pushes and pulls plugins in OCI registries. Errors are messages for a terminal or a status, and never
//! contain credentials.
//!
//! The requests are made here and not by `oci-client`, which hides response headers such as `Retry-After`,
//! answers only the challenge of `/v2/`, and takes no TLS configuration.

mod address;
mod artifact;
mod auth;
mod credentials;
mod signatures;

use bytes::Bytes;
use davit_sandbox::{Size, printable};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE, OciDescriptor,
};
use reqwest::header::LOCATION;
use reqwest::{Method, Response, StatusCode, Url};
use serde_json::Value;

pub use self::address::Address;
pub(crate) use self::artifact::{Manifest, digest};
use self::auth::Session;
pub use self::credentials::Credentials;
use crate::http::{self, Http, Request, Throttle};
use crate::package::Package;
use crate::remote::PullError;

/// The most that the OCI specification expects a registry to accept.
const MAX_MANIFEST_SIZE: Size = Size::mib(4);
/// For tokens and error messages.
const MAX_ANSWER_SIZE: Size = Size::mib(1);
const REFUSES_ACCESS: &str = "the registry refuses access; check the credentials and the repository's name";

/// How to reach a registry.
#[derive(Default)]
pub struct Access {
    /// Tried in turn. Empty for anonymous access.
    pub credentials: Vec<Credentials>,
    /// HTTP rather than HTTPS.
    pub plain_http: bool,
    /// PEM certificates to trust besides the system's.
    pub ca_bundle: Vec<u8>,
}

/// A client for one repository of one registry. Its calls have no timeout, so callers must set one.
pub struct Registry {
    session: Session,
    /// `/v2/REPOSITORY/`.
    base: Url,
}

impl Registry {
    pub(crate) async fn for_pull(
        address: &Address,
        access: Access,
        throttle: &Throttle,
    ) -> Result<Self, String> {
        Self::connect(address, access, "pull", throttle).await
    }

    async fn connect(
        address: &Address,
        access: Access,
        actions: &str,
        throttle: &Throttle,
    ) -> Result<Self, String> {
        let Access { credentials, plain_http, ca_bundle } = access;
        let (scheme, repository) = (if plain_http { "http" } else { "https" }, address.0.repository());
        let root = Url::parse(&format!("{scheme}://{}/v2/", address.0.resolve_registry()));
        let root = root.map_err(|error| format!("the registry's host is not valid: {error}"))?;
        let base = root.join(&format!("{repository}/")).map_err(|error| error.to_string())?;
        let http = Http::new(&ca_bundle, plain_http, throttle.for_user(&credentials))?;
        let session =
            Session::open(http, root, format!("repository:{repository}:{actions}"), credentials).await?;
        Ok(Self { session, base })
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
        let registry = Self::connect(&address, access, "pull,push", &Throttle::default()).await?;
        let (layer, config, manifest) = artifact::build(name, package);
        for blob in [layer.data, config.data] {
            registry.upload(blob).await.map_err(|error| error.to_string())?;
        }
        let manifest = serde_json::to_vec(&manifest).map_err(|error| error.to_string())?;
        let pinned = Address(address.0.clone_with_digest(digest(&manifest)));
        let request = registry.manifest_request(Method::PUT, address.reference())?;
        let request =
            Request { body: Some(manifest.into()), ..request.header("content-type", OCI_IMAGE_MEDIA_TYPE) };
        registry.send(request).await.map_err(|error| error.to_string())?;
        Ok(pinned)
    }

    /// In one piece, since some registries do not support chunks.
    async fn upload(&self, blob: Bytes) -> Result<(), PullError> {
        let start = Request { body: Some(Bytes::new()), ..self.request(Method::POST, "blobs/uploads/")? };
        let started = self.send(start).await?;
        let location =
            started.headers().get(LOCATION).and_then(|it| started.url().join(it.to_str().ok()?).ok());
        let mut url = location.ok_or("the registry does not say where to upload")?;
        url.query_pairs_mut().append_pair("digest", &digest(&blob));
        let request = Request::new(Method::PUT, url).header("content-type", "application/octet-stream");
        // The registry checks the blob against its digest.
        self.send(Request { body: Some(blob), is_verified: true, ..request }).await.map(drop)
    }

    /// The digest of the manifest that `reference` names, if a HEAD request tells it.
    pub(crate) async fn digest_of(&self, reference: &str) -> Result<Option<String>, PullError> {
        let response = self.session.send(self.manifest_request(Method::HEAD, reference)?).await?;
        let digest =
            response.headers().get("docker-content-digest").filter(|_| response.status().is_success());
        Ok(digest.and_then(|digest| digest.to_str().ok()).map(str::to_owned))
    }

    /// The manifest or index that `reference` names. If that is a digest, the content is verified against it.
    pub(crate) async fn manifest(&self, reference: &str) -> Result<Manifest, PullError> {
        let response = self.send(self.manifest_request(Method::GET, reference)?).await?;
        let bytes = http::read_body(response, MAX_MANIFEST_SIZE).await?;
        let bytes = bytes.ok_or_else(|| format!("its manifest holds more than {MAX_MANIFEST_SIZE}"))?;
        let digest = match reference.contains(':') {
            true => artifact::verify(&bytes, reference).map(|()| reference.into())?,
            false => digest(&bytes),
        };
        Ok(Manifest { digest, bytes })
    }

    /// The layer's bytes, verified against its digest. URLs in the descriptor are not used, or a registry
    /// could make the host request any address.
    pub(crate) async fn download(&self, layer: &OciDescriptor, limit: Size) -> Result<Vec<u8>, String> {
        let size = usize::try_from(layer.size).ok().filter(|size| *size <= limit.0).ok_or_else(|| {
            format!("it holds {} bytes, more than {limit}; if that is right, raise maxSizeMiB", layer.size)
        })?;
        if !layer.digest.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b':') {
            return Err("its manifest has a digest that is not valid".into());
        }
        let request =
            Request { is_verified: true, ..self.request(Method::GET, &format!("blobs/{}", layer.digest))? };
        let response = self.send(request).await.map_err(|error| error.to_string())?;
        let bytes = http::read_body(response, Size(size)).await?;
        let bytes = bytes.ok_or("the registry sends more than its manifest announces")?;
        artifact::verify(&bytes, &layer.digest).map(|()| bytes)
    }

    /// A request for `path` below the repository, such as `blobs/DIGEST`.
    pub(crate) fn request(&self, method: Method, path: &str) -> Result<Request, String> {
        Ok(Request::new(method, self.base.join(path).map_err(|error| error.to_string())?))
    }

    fn manifest_request(&self, method: Method, reference: &str) -> Result<Request, String> {
        let types = [
            OCI_IMAGE_MEDIA_TYPE,
            IMAGE_MANIFEST_MEDIA_TYPE,
            OCI_IMAGE_INDEX_MEDIA_TYPE,
            IMAGE_MANIFEST_LIST_MEDIA_TYPE,
        ];
        let mut request = self.request(method, &format!("manifests/{reference}"))?;
        request.headers.extend(types.join(", ").parse().ok().map(|types| (reqwest::header::ACCEPT, types)));
        Ok(request)
    }

    /// Any status but a success is an error, and 404 is [`PullError::NotFound`] if it lists OCI errors. A bare
    /// 404 may come from a proxy whose registry is down. The answer to a HEAD has no body, and so is never that.
    pub(crate) async fn send(&self, request: Request) -> Result<Response, PullError> {
        let response = self.session.send(request).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        if auth::is_refusal(status) {
            return Err(REFUSES_ACCESS.into());
        }
        let answer = read_json(response).await.unwrap_or_default();
        let errors = answer["errors"].as_array().into_iter().flatten();
        let message =
            match errors.filter_map(|error| error["message"].as_str()).collect::<Vec<_>>().join("; ") {
                said if said.is_empty() => {
                    format!("the registry answers with HTTP status {}", status.as_u16())
                }
                said => format!("the registry says: {}", printable(&said, 300)),
            };
        let is_not_found = status == StatusCode::NOT_FOUND && answer["errors"][0].is_object();
        Err(if is_not_found { PullError::NotFound(message) } else { message.into() })
    }
}

async fn read_json(response: Response) -> Option<Value> {
    serde_json::from_slice(&http::read_body(response, MAX_ANSWER_SIZE).await.ok()??).ok()
}
