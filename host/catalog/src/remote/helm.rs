//! One version of a chart in a Helm HTTP repository.

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Response, StatusCode, Url};

use super::index::IndexEntry;
use super::shared_index::SharedIndex;
use super::{PullConfig, PullError, Pulled, Source, oci, version};
use crate::http::{self, Http, Request, Throttle};
use crate::pulled::{Origin, PulledLayer};
use crate::registry::{Address, Credentials, digest};

pub(super) struct HelmChart {
    pub(super) chart: String,
    pub(super) version: String,
    pub(super) index: Arc<SharedIndex>,
    pub(super) config: PullConfig,
    pub(super) throttle: Throttle,
    pub(super) last_manifest: oci::LastManifest,
}

#[async_trait]
impl Source for HelmChart {
    async fn pull(&self, current: Option<Arc<PulledLayer>>) -> Result<Pulled, PullError> {
        version::check(&self.version)?;
        let repository = Repository::new(&self.config, &self.throttle)?;
        let max_age = self.config.source.interval.0;
        let (entry, age) = self.index.find(&repository, &self.chart, &self.version, max_age).await?;
        let layer = match current.filter(|current| current.revision == entry.revision()) {
            Some(current) => current,
            None => match self.download(&repository, &entry).await {
                Ok(layer) => Arc::new(layer),
                Err(why) => {
                    // The chart may have been replaced or moved since the index was read.
                    self.index.expire().await;
                    return Err(why.into());
                }
            },
        };
        Ok(Pulled { layer, age: Some(age) })
    }
}

impl HelmChart {
    async fn download(&self, repository: &Repository, entry: &IndexEntry) -> Result<PulledLayer, String> {
        let url = repository.resolve(entry.url.as_deref().ok_or("the index gives no URL for it")?)?;
        let layer = if url.scheme() == "oci" {
            self.pull_from_registry(repository, &url).await?
        } else {
            let request = Request { is_verified: entry.digest.is_some(), ..Request::get(url) };
            let response = repository.get(request, "the chart").await?;
            let limit = self.config.max_size();
            let bytes = http::read_body(response, limit)
                .await?
                .ok_or_else(|| format!("it holds more than {limit}; if that is right, raise maxSizeMiB"))?;
            PulledLayer {
                digest: digest(&bytes),
                revision: String::new(),
                origin: Origin::default(),
                bytes: bytes.into(),
            }
        };
        // For a chart in a registry, some indexes give the digest of the manifest.
        match entry.digest.as_ref().filter(|listed| ![&layer.digest, &layer.revision].contains(listed)) {
            Some(listed) => Err(format!(
                "its digest is {}, but the index gives {listed}; the repository's owner must index it again",
                layer.digest
            )),
            None => Ok(PulledLayer { revision: entry.revision(), ..layer }),
        }
    }

    async fn pull_from_registry(&self, repository: &Repository, url: &Url) -> Result<PulledLayer, String> {
        let address: Address =
            url.as_str().parse().map_err(|why| format!("its URL in the index is bad: {why}"))?;
        let is_same_host = address.host() == repository.url.authority()
            && self.config.source.plain_http == (repository.url.scheme() == "http");
        let credentials = repository.credentials.iter().filter(|_| is_same_host).cloned().collect();
        let registry = oci::connect(&address, credentials, &self.config, &self.throttle).await?;
        let layer =
            oci::pull_layer(&registry, address.reference(), &self.config, None, &self.last_manifest).await;
        layer.map(Arc::unwrap_or_clone).map_err(|why| format!("{address}: {why}"))
    }
}

/// A client for one repository.
pub(super) struct Repository {
    /// Its path ends in a slash.
    url: Url,
    credentials: Option<Credentials>,
    http: Http,
}

impl Repository {
    fn new(config: &PullConfig, throttle: &Throttle) -> Result<Self, String> {
        let source = &config.source;
        let url = Url::parse(&source.repository).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.ok_or("write the repository like https://charts.example.com or oci://HOST/PATH")?;
        if url.authority().contains('@') {
            return Err("the repository's URL has credentials in it; move them to pullSecretRef".into());
        }
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        let location = format!("{}{}", url.authority(), url.path());
        let credentials = Credentials::required(config.pull_secret.as_ref(), &location)?;
        // The source's `plainHttp` is for the registries that the index names.
        let plain_http = url.scheme() == "http";
        let http = Http::new(source.ca_bundle.as_bytes(), plain_http, throttle.for_user(&credentials))?;
        Ok(Self { url, credentials: credentials.into_iter().next(), http })
    }

    /// As in Helm, a relative URL is below the repository's, wherever that redirects to, and takes its query.
    fn resolve(&self, reference: &str) -> Result<Url, String> {
        Url::parse(reference).or_else(|_| {
            let mut url = self.url.join(reference).map_err(|_| "its URL in the index is not a URL")?;
            if self.url.query().is_some() && url.origin() == self.url.origin() {
                url.set_query(self.url.query());
            }
            Ok(url)
        })
    }

    /// The response is a success, or 304 if `conditions` say that the index is unchanged.
    pub(super) async fn get_index(&self, conditions: HeaderMap) -> Result<Response, String> {
        let mut request = Request { headers: conditions, ..Request::get(self.resolve("index.yaml")?) };
        request.headers.insert("accept-encoding", HeaderValue::from_static("gzip"));
        self.get(request, "index.yaml").await
    }

    async fn get(&self, request: Request, what: &str) -> Result<Response, String> {
        let authorization = self.credentials.as_ref().and_then(Credentials::basic);
        let response = self.http.send(request.authorized(&self.url, authorization)).await?;
        let (status, host) = (response.status(), response.url().authority());
        let advice = match status {
            _ if status.is_success() || status == StatusCode::NOT_MODIFIED => return Ok(response),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                if response.url().origin() != self.url.origin() {
                    "; credentials are sent only to the repository's own scheme, host and port"
                } else if self.credentials.is_some() {
                    "; it refuses access, so check the credentials"
                } else {
                    "; it refuses access, and was asked without credentials"
                }
            }
            StatusCode::NOT_FOUND => "; check the repository's URL",
            _ => "",
        };
        Err(format!("{host} answers the request for {what} with HTTP status {}{advice}", status.as_u16()))
    }
}

#[cfg(test)]
mod tests {
    use davit_api::PluginSource;

    use super::*;

    fn resolve(repository: &str, reference: &str) -> Result<String, String> {
        let source = PluginSource { repository: repository.into(), ..PluginSource::default() };
        let repository =
            Repository::new(&PullConfig { source, ..PullConfig::default() }, &Throttle::default())?;
        repository.resolve(reference).map(String::from)
    }

    #[tokio::test]
    async fn plain_http_is_for_registries_and_does_not_weaken_an_https_repository() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = silent.local_addr().unwrap();
        let repository = format!("https://{address}");
        let source = PluginSource { repository, plain_http: true, ..PluginSource::default() };
        let repository =
            Repository::new(&PullConfig { source, ..PullConfig::default() }, &Throttle::default());
        let (repository, url) = (repository.unwrap(), Url::parse(&format!("http://{address}")).unwrap());
        let answer = repository.get(Request::get(url), "index.yaml");
        let answer = tokio::time::timeout(std::time::Duration::from_secs(5), answer).await;
        assert!(answer.expect("it was sent").unwrap_err().contains("from HTTPS to plain HTTP"));
    }

    #[test]
    fn a_chart_url_is_resolved_as_helm_does() {
        for (repository, reference, expected) in [
            ("https://a.example", "c.tgz", "https://a.example/c.tgz"),
            ("https://a.example/x", "y/c-1+2.tgz", "https://a.example/x/y/c-1+2.tgz"),
            ("https://a.example/x//", "../c.tgz", "https://a.example/c.tgz"),
            ("https://a.example/x%2Fy", "c.tgz", "https://a.example/x%2Fy/c.tgz"),
            ("https://a.example/x", "/c.tgz", "https://a.example/c.tgz"),
            ("https://a.example/x?key=1", "c.tgz", "https://a.example/x/c.tgz?key=1"),
            ("https://a.example/x?key=1", "https://b.example/c.tgz", "https://b.example/c.tgz"),
            // Helm would give the other host the query.
            ("https://a.example/x?key=1", "//b.example/c.tgz", "https://b.example/c.tgz"),
        ] {
            assert_eq!(resolve(repository, reference).as_deref(), Ok(expected));
        }
        assert!(resolve("https://me:secret@a.example", "c.tgz").unwrap_err().contains("pullSecretRef"));
        assert!(resolve("a.example", "c.tgz").unwrap_err().contains("write the repository like"));
    }
}
