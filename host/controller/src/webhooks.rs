//! Calls the webhooks of rollouts. Tenants choose the URLs, and must not get access to the host's network.
//! So a request goes only to a host that the operator has allowed, and only the status code is returned.

use std::error::Error;
use std::fmt;
use std::str::FromStr;

use async_trait::async_trait;
use davit_api::{Interval, WebhookMethod};
use davit_engine::batch::webhooks::{WebhookCaller, WebhookRequest};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, Url};
use tokio::sync::OnceCell;

/// `HOST:PORT`, or `HOST` for the default ports of http and https.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WebhookHost {
    host: String,
    port: Option<u16>,
}

impl FromStr for WebhookHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte));
            if !is_plain {
                return None;
            }
            // Use the parser that reads webhook URLs, so that both normalise a host name in the same way.
            let url = Url::parse(&format!("http://{text}")).ok()?;
            let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            let port = if has_port { url.port_or_known_default() } else { None };
            Some(Self { host: url.host_str()?.into(), port })
        };
        parse().ok_or("write HOST or HOST:PORT, with no scheme, path or wildcard")
    }
}

impl fmt::Display for WebhookHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl WebhookHost {
    fn matches(&self, url: &Url) -> bool {
        let port = if self.port.is_some() { url.port_or_known_default() } else { url.port() };
        url.host_str() == Some(&self.host) && port == self.port
    }
}

pub(crate) struct WebhookClient {
    allowed: Vec<WebhookHost>,
    /// Separate from `https`, because that client cannot be built on a machine with no root certificates.
    http: OnceCell<Client>,
    https: OnceCell<Client>,
}

impl WebhookClient {
    pub(crate) fn new(allowed: Vec<WebhookHost>) -> Self {
        Self { allowed, http: OnceCell::new(), https: OnceCell::new() }
    }

    fn parse_allowed(&self, url: &str) -> Result<Url, String> {
        let url = Url::parse(url).map_err(|error| format!("its URL is not valid: {error}"))?;
        let (Some(host), "http" | "https") = (url.host_str(), url.scheme()) else {
            return Err("its URL must start with http:// or https://".into());
        };
        if self.allowed.iter().any(|allowed| allowed.matches(&url)) {
            return Ok(url);
        }
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Err(format!(
            "its host is not allowed; the operator can pass --allow-webhook-host={host}{port} to davit run"
        ))
    }

    async fn client(&self, url: &Url) -> reqwest::Result<&Client> {
        // It fails only if a provider is installed already.
        #[expect(deprecated, reason = "the Kubernetes client uses ring, and a process has one provider")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = || {
            let agent = concat!("davit/", env!("CARGO_PKG_VERSION"));
            Client::builder().redirect(Policy::none()).no_proxy().pool_max_idle_per_host(0).user_agent(agent)
        };
        match url.scheme() {
            "https" => self.https.get_or_try_init(async || builder().build()).await,
            _ => self.http.get_or_try_init(async || builder().tls_certs_only([]).build()).await,
        }
    }
}

#[async_trait]
impl WebhookCaller for WebhookClient {
    fn check(&self, url: &str) -> Result<(), String> {
        self.parse_allowed(url).map(drop)
    }

    async fn call(&self, request: WebhookRequest<'_>) -> Result<u16, String> {
        let url = self.parse_allowed(request.url)?;
        let method = match request.method {
            WebhookMethod::Post => Method::POST,
            WebhookMethod::Get => Method::GET,
            WebhookMethod::Put => Method::PUT,
        };
        let exchange = async {
            let client = self.client(&url).await?;
            client.request(method, url).json(&request.body).timeout(request.timeout).send().await
        };
        match exchange.await {
            Ok(response) => Ok(response.status().as_u16()),
            Err(error) if error.is_timeout() => {
                Err(format!("no answer within {}", Interval(request.timeout)))
            }
            Err(error) => Err(root_cause(&error.without_url())),
        }
    }
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;
    use std::sync::Arc;
    use std::time::Duration;

    use axum::Router;
    use axum::http::StatusCode;
    use axum::response::Redirect;
    use axum::routing::any;
    use parking_lot::Mutex;
    use serde_json::json;

    use super::*;
    use crate::task::BackgroundTask;

    struct TestServer {
        address: SocketAddr,
        /// The method and body of each request for `/ok`.
        seen: Arc<Mutex<Vec<String>>>,
        _task: BackgroundTask,
    }

    impl TestServer {
        async fn start() -> Self {
            let seen = Arc::<Mutex<Vec<String>>>::default();
            let log = seen.clone();
            let ok = move |method: Method, body: String| async move {
                log.lock().push(format!("{method} {body}"));
                StatusCode::NO_CONTENT
            };
            let routes = Router::new()
                .route("/ok", any(ok))
                .route("/moved", any(async || Redirect::temporary("/ok")))
                .route("/hang", any(std::future::pending::<()>));
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            Self {
                address,
                seen,
                _task: BackgroundTask::spawn(async { axum::serve(listener, routes).await.unwrap() }),
            }
        }

        fn allowed(&self) -> WebhookClient {
            allowing(&[&self.address.to_string()])
        }

        async fn put(&self, webhooks: &WebhookClient, path: &str, timeout: Duration) -> Result<u16, String> {
            let url = &format!("http://{}{path}?token=hunter2", self.address);
            webhooks
                .call(WebhookRequest { method: WebhookMethod::Put, url, body: json!({"a": 1}), timeout })
                .await
        }
    }

    const LONG_TIMEOUT: Duration = Duration::from_secs(60);

    fn allowing(hosts: &[&str]) -> WebhookClient {
        WebhookClient::new(hosts.iter().map(|host| host.parse().unwrap()).collect())
    }

    #[tokio::test]
    async fn only_an_allowed_host_gets_a_request() {
        let server = TestServer::start().await;
        for webhooks in [allowing(&[]), allowing(&["127.0.0.1"])] {
            let error = server.put(&webhooks, "/ok", LONG_TIMEOUT).await.unwrap_err();
            assert!(error.contains(&format!("--allow-webhook-host={}", server.address)), "{error}");
            assert!(!error.contains("hunter2"));
        }
        assert_eq!(server.put(&server.allowed(), "/ok", LONG_TIMEOUT).await, Ok(204));
        assert_eq!(*server.seen.lock(), [r#"PUT {"a":1}"#]);
    }

    #[tokio::test]
    async fn a_redirect_is_not_followed() {
        let server = TestServer::start().await;
        assert_eq!(server.put(&server.allowed(), "/moved", LONG_TIMEOUT).await, Ok(307));
        assert!(server.seen.lock().is_empty());
    }

    #[tokio::test]
    async fn a_request_to_a_server_that_never_responds_times_out() {
        let server = TestServer::start().await;
        let outcome = server.put(&server.allowed(), "/hang", Duration::from_millis(200)).await;
        assert_eq!(outcome, Err("no answer within 200ms".into()));
    }

    #[test]
    fn a_host_matches_whole_and_with_its_port() {
        let webhooks = allowing(&["Gate.test", "ci.test:80"]);
        for url in ["https://gate.test/a", "http://GATE.test:80", "http://ci.test", "https://ci.test:80"] {
            assert_eq!(webhooks.check(url), Ok(()), "{url}");
        }
        for url in [
            "http://gate.test:8080",
            "https://ci.test",
            "http://gate.test.other.test",
            "http://gate.test@other.test",
            "ftp://gate.test",
            "gate.test",
        ] {
            assert!(webhooks.check(url).is_err(), "{url}");
        }
    }

    #[test]
    fn an_allowed_host_is_a_host_and_no_more() {
        for text in ["", "*.test", "https://gate.test", "gate.test/path", "a@gate.test", "gate.test:http"] {
            assert!(text.parse::<WebhookHost>().is_err(), "{text}");
        }
        assert_eq!("[::1]".parse(), Ok(WebhookHost { host: "[::1]".into(), port: None }));
    }
}
