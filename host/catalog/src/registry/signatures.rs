//! Finds the cosign signatures of a manifest, and has them verified one at a time.

use std::collections::BTreeSet;

use davit_sandbox::Size;
use oci_client::manifest::{OCI_IMAGE_INDEX_MEDIA_TYPE, OciDescriptor};
use reqwest::header::LINK;
use reqwest::{Method, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{MAX_MANIFEST_SIZE, Registry};
use crate::http::{self, Request};
use crate::remote::PullError;
use crate::signature::{Rejection, SIGN_PREDICATE, Signature, Signer, Trust};

/// The most signatures of each format that are downloaded for one manifest.
const MAX_SIGNATURES: usize = 32;
/// The most referrers whose manifests are read. In an index, an attestation may look like a signature.
const MAX_REFERRERS: usize = 128;
/// A keyless bundle with its proofs has about 10 KiB.
const MAX_SIGNATURE_SIZE: Size = Size(256 << 10);
const MAX_REFERRER_PAGES: usize = 8;
/// The most causes that one message lists.
const MAX_CAUSES: usize = 4;

/// What the media type of every version of a bundle starts with.
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const LEGACY_LAYER: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const LEGACY_REFERRER: &str = "application/vnd.dev.cosign.artifact.sig.v1+json";
/// The artifact type that cosign gives a bundle in the index of a registry with no referrers API.
const EMPTY: &str = "application/vnd.oci.empty.v1+json";
/// How registries without the referrers API answer a request to it.
const NO_REFERRERS_API: [u16; 5] = [400, 404, 405, 406, 501];

impl Registry {
    /// Returns the maker of a signature of the manifest `digest` that `trust` accepts.
    pub(crate) async fn verify(&self, digest: &str, trust: &Trust) -> Result<Signer, String> {
        let mut search = Search {
            registry: self,
            digest,
            trust,
            referrers: Vec::new(),
            signatures: 0,
            rejections: BTreeSet::new(),
            gap: None,
        };
        let signer = match search.referrers().await {
            Some(signer) => Some(signer),
            None => search.legacy_tag().await,
        };
        signer.ok_or_else(|| search.explain())
    }
}

#[derive(Deserialize)]
struct Index {
    manifests: Option<Vec<IndexEntry>>,
}

/// It has only the fields that matter here, and needs a digest, so that a page takes little more memory than
/// its text.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IndexEntry {
    digest: String,
    artifact_type: Option<String>,
    annotations: Option<Annotations>,
}

#[derive(Deserialize)]
struct SignatureManifest {
    annotations: Option<Annotations>,
    layers: Option<Vec<OciDescriptor>>,
}

#[derive(Deserialize)]
struct Annotations {
    #[serde(rename = "dev.sigstore.bundle.predicateType")]
    predicate_type: Option<String>,
}

/// No failure ends the search, since a broken signature may stand beside a good one.
struct Search<'a> {
    registry: &'a Registry,
    digest: &'a str,
    trust: &'a Trust,
    /// The digests of the referrers that may be signatures, in the order in which they were listed.
    referrers: Vec<String>,
    /// How many signatures of the present format have been found.
    signatures: usize,
    rejections: BTreeSet<Rejection>,
    /// The first reason why the search is incomplete. With one, the artifact is not known to be unsigned.
    gap: Option<String>,
}

impl Search<'_> {
    async fn referrers(&mut self) -> Option<Signer> {
        let listed = self.list_referrers().await;
        self.or_gap(listed);
        // This tag stands in for the API. A registry that has gained the API may still have signatures there.
        if let Some(index) = self.manifest(&self.tag("")).await {
            self.add_referrers(index);
        }
        // The last comes first, because cosign appends.
        while self.signatures <= MAX_SIGNATURES
            && let Some(digest) = self.referrers.pop()
        {
            if let Some(manifest) = self.manifest::<SignatureManifest>(&digest).await
                && !self.is_attestation(manifest.annotations.as_ref())
                && let Some(signer) = self.check_layers(manifest).await
            {
                return Some(signer);
            }
        }
        None
    }

    /// Keeps only what will be read, so that memory does not grow from page to page.
    fn add_referrers(&mut self, index: Index) {
        for entry in index.manifests.unwrap_or_default() {
            if may_be_signature(&entry) && !self.is_attestation(entry.annotations.as_ref()) {
                self.referrers.push(entry.digest);
            }
        }
        let mut seen = BTreeSet::new();
        self.referrers.retain(|digest| seen.insert(digest.clone()));
        if self.referrers.len() > MAX_REFERRERS {
            self.gap.get_or_insert(format!("more than {MAX_REFERRERS} artifacts refer to it; remove some"));
            self.referrers = self.referrers.split_off(self.referrers.len() - MAX_REFERRERS);
        }
    }

    async fn list_referrers(&mut self) -> Result<(), String> {
        let mut url = self.registry.request(Method::GET, &format!("referrers/{}", self.digest))?.url;
        for page in 0..MAX_REFERRER_PAGES {
            let request = Request::get(url.clone()).header("accept", OCI_IMAGE_INDEX_MEDIA_TYPE);
            let response = self.registry.session.send(request).await?;
            match response.status().as_u16() {
                200 => {}
                status if page == 0 && NO_REFERRERS_API.contains(&status) => return Ok(()),
                status => return Err(format!("the registry answers with HTTP status {status}")),
            }
            let next = next_page(&response).map(|link| url.join(link));
            let body = http::read_body(response, MAX_MANIFEST_SIZE).await?;
            let body = body.ok_or_else(|| format!("their list holds more than {MAX_MANIFEST_SIZE}"))?;
            self.add_referrers(parse(&body)?);
            match next {
                None => return Ok(()),
                Some(Ok(next)) if next.origin() == url.origin() => url = next,
                Some(_) => return Err("their list continues outside the registry".into()),
            }
        }
        Err(format!("their list has more than {MAX_REFERRER_PAGES} pages"))
    }

    async fn legacy_tag(&mut self) -> Option<Signer> {
        self.signatures = 0;
        let manifest = self.manifest(&self.tag(".sig")).await?;
        self.check_layers(manifest).await
    }

    async fn check_layers(&mut self, manifest: SignatureManifest) -> Option<Signer> {
        let mut layers = manifest.layers?;
        layers.retain(|it| it.media_type.starts_with(BUNDLE) || it.media_type == LEGACY_LAYER);
        for layer in layers.iter().rev() {
            self.signatures += 1;
            if self.signatures > MAX_SIGNATURES {
                self.gap.get_or_insert(format!("there are more than {MAX_SIGNATURES}; remove some"));
                break;
            }
            if let Some(signer) = self.check(layer).await {
                return Some(signer);
            }
        }
        None
    }

    async fn check(&mut self, layer: &OciDescriptor) -> Option<Signer> {
        let signature = if usize::try_from(layer.size).is_ok_and(|size| size <= MAX_SIGNATURE_SIZE.0) {
            let downloaded = self.registry.download(layer, MAX_SIGNATURE_SIZE).await;
            match self.or_gap(downloaded)? {
                bytes if layer.media_type.starts_with(BUNDLE) => Signature::bundle(&bytes),
                bytes => Signature::legacy(bytes, layer.annotations.clone().unwrap_or_default()),
            }
        } else {
            Err(Rejection::malformed(format!("it is larger than {MAX_SIGNATURE_SIZE}")))
        };
        let verified = signature.and_then(|signature| self.trust.verify(&signature, self.digest));
        verified.map_err(|rejection| self.reject(rejection)).ok()
    }

    /// `None` if there is none, or it cannot be read.
    async fn manifest<T: DeserializeOwned>(&mut self, reference: &str) -> Option<T> {
        let read = match self.registry.manifest(reference).await {
            Ok(manifest) => parse(&manifest.bytes),
            Err(PullError::NotFound(_)) => return None,
            Err(error) => Err(error.to_string()),
        };
        self.or_gap(read)
    }

    fn tag(&self, suffix: &str) -> String {
        self.digest.replace(':', "-") + suffix
    }

    fn or_gap<T>(&mut self, result: Result<T, String>) -> Option<T> {
        result.map_err(|why| self.gap.get_or_insert(why)).ok()
    }

    /// An attestation may be large, so it is not downloaded if its annotation gives it away. The annotation
    /// is not signed, so [`Trust::verify`] checks the signed type as well.
    fn is_attestation(&mut self, annotations: Option<&Annotations>) -> bool {
        let kind = annotations.and_then(|annotations| annotations.predicate_type.as_deref());
        let Some(other) = kind.filter(|kind| *kind != SIGN_PREDICATE) else { return false };
        self.reject(Rejection::attestation(other));
        true
    }

    /// Keeps only as many causes as a message lists.
    fn reject(&mut self, rejection: Rejection) {
        self.rejections.insert(rejection);
        if self.rejections.len() > MAX_CAUSES {
            self.rejections.pop_last();
        }
    }

    fn explain(&self) -> String {
        let gap = self.gap.iter().map(|why| format!("not all of its signatures could be read: {why}"));
        let causes: Vec<_> =
            gap.chain(self.rejections.iter().map(Rejection::to_string)).take(MAX_CAUSES).collect();
        match (self.digest, causes.join("; ")) {
            (digest, causes) if causes.is_empty() => {
                format!(
                    "{digest} is not signed; sign it with `cosign sign`, or copy its signatures to this registry"
                )
            }
            (digest, causes) => format!("{digest} is not verified: {causes}"),
        }
    }
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    serde_json::from_slice(json).map_err(|_| "the registry sends a manifest that is not valid".into())
}

fn may_be_signature(entry: &IndexEntry) -> bool {
    // The digest becomes part of a URL.
    let is_digest = entry.digest.split_once(':').is_some_and(|(algorithm, hex)| {
        [algorithm, hex]
            .iter()
            .all(|it| it.len() <= 128 && it.bytes().all(|byte| byte.is_ascii_alphanumeric()))
    });
    let kind = entry.artifact_type.as_deref().unwrap_or_default();
    is_digest && (kind.starts_with(BUNDLE) || ["", LEGACY_REFERRER, EMPTY].contains(&kind))
}

/// The target of `Link: <URL>; rel="next"`.
fn next_page(response: &Response) -> Option<&str> {
    let links = response.headers().get_all(LINK).iter().filter_map(|value| value.to_str().ok());
    let mut links = links.flat_map(|links| links.split('<')).filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.contains("next")).map(|(url, _)| url)
}
