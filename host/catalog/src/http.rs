//! The HTTP client for registries and repositories. Its errors never quote a URL's path or query, which after
//! a redirect may hold a signature.

mod throttle;
mod tls;

use std::error::Error;

use bytes::Bytes;
use davit_sandbox::{Size, printable};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Client, Method, Response, Url, redirect};
use rustls::pki_types::CertificateDer;
use tokio::sync::OnceCell;

pub(crate) use self::throttle::Throttle;

/// As many as Helm follows.
const MAX_REDIRECTS: usize = 10;

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    /// Sent only to the scheme, host and port of this URL.
    pub(crate) authorization: Option<(Url, HeaderValue)>,
    pub(crate) body: Option<Bytes>,
    /// Whether the caller checks the response against a digest, so that it may come over plain HTTP.
    pub(crate) is_verified: bool,
}

impl Request {
    pub(crate) fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: HeaderMap::new(), authorization: None, body: None, is_verified: false }
    }

    pub(crate) fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    pub(crate) fn header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.append(name, HeaderValue::from_static(value));
        self
    }

    pub(crate) fn authorized(self, origin: &Url, authorization: Option<HeaderValue>) -> Self {
        Self { authorization: authorization.map(|value| (origin.clone(), value)), ..self }
    }

    fn authorization_for(&self, url: &Url) -> Option<HeaderValue> {
        let (_, value) = self.authorization.as_ref().filter(|(origin, _)| origin.origin() == url.origin())?;
        let mut value = value.clone();
        value.set_sensitive(true);
        Some(value)
    }
}

/// Its calls have no timeout, so callers must set one.
pub(crate) struct Http {
    authorities: Vec<CertificateDer<'static>>,
    plain_http: bool,
    throttle: Throttle,
    /// Made on first use, since that reads the system's certificates.
    client: OnceCell<Client>,
}

impl Http {
    /// `ca_bundle` has PEM certificates to trust besides the system's.
    pub(crate) fn new(ca_bundle: &[u8], plain_http: bool, throttle: Throttle) -> Result<Self, String> {
        Ok(Self { authorities: tls::certificates(ca_bundle)?, plain_http, throttle, client: OnceCell::new() })
    }

    /// Follows redirects. A request to wait is an error; any other status is the caller's to judge.
    pub(crate) async fn send(&self, request: Request) -> Result<Response, String> {
        let mut url = request.url.clone();
        self.throttle.check(&url)?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_to(&url, &request).await?;
            self.throttle.observe(&request.url, &response)?;
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let Some(location) = location else { return Ok(response) };
            let next = url.join(&String::from_utf8_lossy(location.as_bytes())).ok();
            // The body of a POST may hold a token.
            url = next
                .filter(|next| request.method != Method::POST || next.origin() == url.origin())
                .ok_or_else(|| format!("{} gives a redirect that cannot be followed", host(&url)))?;
        }
        Err(format!("{} redirects more than {MAX_REDIRECTS} times", host(&request.url)))
    }

    async fn send_to(&self, url: &Url, request: &Request) -> Result<Response, String> {
        match url.scheme() {
            "https" => {}
            "http" if self.plain_http || request.is_verified => {}
            "http" => return Err(format!("it leads from HTTPS to plain HTTP, at {}", host(url))),
            other => {
                return Err(format!("it leads to a URL with the scheme {other}, which is not supported"));
            }
        }
        let mut headers = request.headers.clone();
        headers.extend(request.authorization_for(url).map(|value| (AUTHORIZATION, value)));
        let mut builder = self.client().await?.request(request.method.clone(), url.clone()).headers(headers);
        if let Some(body) = &request.body {
            builder = builder.header("content-length", body.len()).body(body.clone());
        }
        builder.send().await.map_err(|error| match root_cause(&error) {
            cause if cause.contains("corrupt message") => format!(
                "{} does not speak TLS; if that is right, ask for plain HTTP, with --plain-http or plainHttp \
                 for a registry, or with http:// for a repository",
                host(url)
            ),
            cause if cause.contains("UnknownIssuer") || cause.contains("CaUsedAsEndEntity") => format!(
                "{} has a certificate that is not trusted; give its CA in caBundle or --ca-file",
                host(url)
            ),
            // These quote the time, which would change the status on every attempt.
            cause if cause.contains("verification time") => {
                format!("{} has a certificate that has expired or is not valid yet", host(url))
            }
            cause => format!("{} cannot be reached: {cause}", host(url)),
        })
    }

    async fn client(&self) -> Result<&Client, String> {
        let build = async || {
            let authorities = self.authorities.clone();
            let tls = tokio::task::spawn_blocking(|| tls::config(authorities)).await;
            let builder = Client::builder()
                .tls_backend_preconfigured(tls.map_err(|error| error.to_string())??)
                .redirect(redirect::Policy::none())
                .user_agent(concat!("davit/", env!("CARGO_PKG_VERSION")));
            builder.build().map_err(|error| root_cause(&error))
        };
        self.client.get_or_try_init(build).await
    }
}

/// None if the body is longer than `limit`.
pub(crate) async fn read_body(mut response: Response, limit: Size) -> Result<Option<Vec<u8>>, String> {
    let announced = usize::try_from(response.content_length().unwrap_or(0)).ok();
    let Some(announced) = announced.filter(|size| *size <= limit.0) else { return Ok(None) };
    let mut bytes = Vec::with_capacity(announced);
    while let Some(chunk) = response.chunk().await.map_err(|error| broke_off(&error))? {
        if bytes.len() + chunk.len() > limit.0 {
            return Ok(None);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(bytes))
}

pub(crate) fn broke_off(error: &reqwest::Error) -> String {
    format!("the download broke off: {}", root_cause(error))
}

/// The host and port, without any credentials that the URL has.
fn host(url: &Url) -> &str {
    url.authority().rsplit('@').next().unwrap_or_default()
}

/// The innermost cause only, since the outer errors quote the URL.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last();
    printable(&root.unwrap_or(error).to_string(), 300)
}
