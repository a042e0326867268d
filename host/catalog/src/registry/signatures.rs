//! Finds the cosign signatures of a manifest, and has them verified one at a time.

use std::collections::{BTreeMap, BTreeSet};

use davit_sandbox::Size;
use oci_client::manifest::{OCI_IMAGE_INDEX_MEDIA_TYPE, OciDescriptor};
use reqwest::header::LINK;
use reqwest::{Method, Response};
use serde::Deserialize;

use super::{MAX_MANIFEST_SIZE, Registry};
use crate::http::{self, Request};
use crate::remote::PullError;
use crate::signature::{Rejection, SIGN_PREDICATE, Signature, Signer, Trust};

/// The most signatures of each format that are read for one manifest. Each costs up to two requests.
const MAX_SIGNATURES: usize = 32;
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
const PREDICATE_TYPE: &str = "dev.sigstore.bundle.predicateType";
/// How registries without the referrers API answer a request to it.
const NO_REFERRERS_API: [u16; 5] = [400, 404, 405, 406, 501];

impl Registry {
    /// Returns the maker of a signature of the manifest `digest` that `trust` accepts.
    pub(crate) async fn verify(&self, digest: &str, trust: &Trust) -> Result<Signer, String> {
        let mut search = Search { registry: self, digest, trust, rejections: BTreeSet::new(), gap: None };
        let signer = match search.referrers().await {
            Some(signer) => Some(signer),
            None => search.legacy_tag().await,
        };
        signer.ok_or_else(|| search.explain())
    }
}

/// The fields that matter here of an index, an entry of an index, or a manifest.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    digest: String,
    artifact_type: Option<String>,
    annotations: Option<BTreeMap<String, String>>,
    manifests: Option<Vec<Node>>,
    layers: Option<Vec<OciDescriptor>>,
}

/// No failure ends the search, since a broken signature may stand beside a good one.
struct Search<'a> {
    registry: &'a Registry,
    digest: &'a str,
    trust: &'a Trust,
    rejections: BTreeSet<Rejection>,
    /// The first reason why the search is incomplete. With one, the artifact is not known to be unsigned.
    gap: Option<String>,
}

impl Search<'_> {
    async fn referrers(&mut self) -> Option<Signer> {
        let mut entries = Vec::new();
        let listed = self.list_referrers(&mut entries).await;
        self.or_gap(listed);
        // This tag stands in for the API. A registry that has gained the API may still have signatures there.
        entries
            .extend(self.manifest(&self.tag("")).await.and_then(|index| index.manifests).unwrap_or_default());

        let mut seen = BTreeSet::new();
        entries.retain(|entry| {
            may_be_signature(entry) && !self.is_attestation(entry) && seen.insert(entry.digest.clone())
        });
        for entry in self.last_few(entries) {
            if let Some(manifest) = self.manifest(&entry.digest).await
                && !self.is_attestation(&manifest)
                && let Some(layer) = manifest.layers.iter().flatten().next()
                && let Some(signer) = self.check(layer).await
            {
                return Some(signer);
            }
        }
        None
    }

    async fn list_referrers(&self, entries: &mut Vec<Node>) -> Result<(), String> {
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
            entries.extend(parse(&body)?.manifests.unwrap_or_default());
            match next {
                None => return Ok(()),
                Some(Ok(next)) if next.origin() == url.origin() => url = next,
                Some(_) => return Err("their list continues outside the registry".into()),
            }
        }
        Err(format!("their list has more than {MAX_REFERRER_PAGES} pages"))
    }

    async fn legacy_tag(&mut self) -> Option<Signer> {
        let layers = self.manifest(&self.tag(".sig")).await?.layers?;
        for layer in self.last_few(layers) {
            if let Some(signer) = self.check(&layer).await {
                return Some(signer);
            }
        }
        None
    }

    async fn check(&mut self, layer: &OciDescriptor) -> Option<Signer> {
        let is_bundle = layer.media_type.starts_with(BUNDLE);
        if !is_bundle && layer.media_type != LEGACY_LAYER {
            return None;
        }
        let signature = if usize::try_from(layer.size).is_ok_and(|size| size <= MAX_SIGNATURE_SIZE.0) {
            let downloaded = self.registry.download(layer, MAX_SIGNATURE_SIZE).await;
            match self.or_gap(downloaded)? {
                bytes if is_bundle => Signature::bundle(&bytes),
                bytes => Signature::legacy(bytes, layer.annotations.clone().unwrap_or_default()),
            }
        } else {
            Err(Rejection::malformed(format!("it is larger than {MAX_SIGNATURE_SIZE}")))
        };
        let verified = signature.and_then(|signature| self.trust.verify(&signature, self.digest));
        verified.map_err(|rejection| self.rejections.insert(rejection)).ok()
    }

    /// `None` if there is none, or it cannot be read.
    async fn manifest(&mut self, reference: &str) -> Option<Node> {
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
    fn is_attestation(&mut self, node: &Node) -> bool {
        let kind = node.annotations.as_ref().and_then(|annotations| annotations.get(PREDICATE_TYPE));
        let other = kind.filter(|kind| *kind != SIGN_PREDICATE);
        self.rejections.extend(other.map(|kind| Rejection::attestation(kind)));
        other.is_some()
    }

    /// The items that are read, last first, because cosign appends.
    fn last_few<T>(&mut self, items: Vec<T>) -> Vec<T> {
        if items.len() > MAX_SIGNATURES {
            self.gap.get_or_insert(format!("there are more than {MAX_SIGNATURES}; remove some"));
        }
        items.into_iter().rev().take(MAX_SIGNATURES).collect()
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

fn parse(json: &[u8]) -> Result<Node, String> {
    serde_json::from_slice(json).map_err(|_| "the registry sends a manifest that is not valid".into())
}

fn may_be_signature(entry: &Node) -> bool {
    // The digest becomes part of a URL.
    let is_digest = entry.digest.split_once(':').is_some_and(|(algorithm, hex)| {
        algorithm.bytes().chain(hex.bytes()).all(|byte| byte.is_ascii_alphanumeric())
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
