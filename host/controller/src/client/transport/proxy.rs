//! HTTP CONNECT and SOCKS5 proxies. Messages name a proxy by where it is configured, and never quote its URL
//! or its answers.

use std::error::Error;
use std::fmt::{self, Display};
use std::io::ErrorKind;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, StatusCode, Uri, header};
use hyper_util::client::legacy::connect::proxy::SocksV5;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls_platform_verifier::ConfigVerifierExt;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tower::{BoxError, ServiceExt, service_fn};

use super::dial::{self, Io, host_of, port_of};
use crate::client::error::root_cause;
use crate::task::BackgroundTask;

const URL_FORM: &str = "write it like http://USER:PASSWORD@HOST:PORT, or with https or socks5, and \
                        percent-encode any punctuation in the user and the password";
const CHECK_CREDENTIALS: &str = "check the user and the password in its URL";
const CHECK_ACCESS: &str = "check that it allows the API server's address and port, and can reach them";

/// A proxy in the host's configuration, which TargetClusters choose by its name.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct NamedProxy {
    proxy: Proxy,
    /// The namespaces, besides the host's, whose TargetClusters may use it.
    namespaces: Vec<String>,
}

impl NamedProxy {
    pub(crate) fn allows_namespace(&self, namespace: &str) -> bool {
        self.namespaces.iter().any(|allowed| allowed == namespace)
    }

    pub(crate) fn named(&self, name: &str) -> Proxy {
        Proxy { label: format!("the proxy {name:?}"), ..self.proxy.clone() }
    }
}

impl TryFrom<Value> for NamedProxy {
    type Error = String;

    fn try_from(entry: Value) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Fields {
            url: String,
            #[serde(default)]
            namespaces: Vec<String>,
        }
        // serde's own message could quote the URL.
        let Fields { url, namespaces } = Fields::deserialize(entry)
            .map_err(|_| "a proxy has a `url`, and may have a list of `namespaces`")?;
        Ok(Self { proxy: Proxy::parse("a proxy", &url)?, namespaces })
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Proxy {
    /// Such as `the proxy "bastion"`.
    label: String,
    protocol: Protocol,
    /// With a port, and without credentials.
    address: Uri,
    credentials: Option<(SecretString, SecretString)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Protocol {
    Http,
    Https,
    Socks5,
}

impl Proxy {
    /// As in Go, the scheme is `http` by default, and both SOCKS schemes leave names for the proxy to resolve.
    pub(super) fn parse(label: &str, url: &str) -> Result<Self, String> {
        Self::from_url(label, url.trim()).ok_or_else(|| format!("{label} has an unusable URL; {URL_FORM}"))
    }

    fn from_url(label: &str, url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (protocol, default_port) = match scheme.to_lowercase().as_str() {
            "http" => (Protocol::Http, 80),
            "https" => (Protocol::Https, 443),
            "socks5" | "socks5h" => (Protocol::Socks5, 1080),
            _ => return None,
        };
        let (userinfo, authority) = rest.rsplit_once('@').unwrap_or(("", rest));
        let authority: http::uri::Authority = authority.trim_end_matches('/').parse().ok()?;
        let host = Some(authority.host()).filter(|host| !host.is_empty())?;
        let port = if authority == host { default_port } else { authority.port_u16()? };
        let decode = |text: &str| {
            let text = percent_decode_str(text).decode_utf8().ok()?;
            // SOCKS5 gives each one byte for its length.
            (protocol != Protocol::Socks5 || text.len() <= 255).then(|| SecretString::from(&*text))
        };
        let credentials = match userinfo.split_once(':').unwrap_or((userinfo, "")) {
            ("", "") => None,
            (user, password) => Some((decode(user)?, decode(password)?)),
        };
        let address = format!("{scheme}://{host}:{port}").parse().ok()?;
        Some(Self { label: label.into(), protocol, address, credentials })
    }

    /// A byte stream to `server`. An error names the cause and the way out.
    pub(super) async fn tunnel_to(&self, server: &Uri) -> Result<Box<dyn Io>, String> {
        let unreachable = |error: &(dyn Error + 'static)| {
            format!("cannot reach {self}: {}; check its URL, and that it runs", root_cause(error))
        };
        let stream = dial::connect(&self.address).await.map_err(|error| unreachable(&error))?;
        match self.protocol {
            Protocol::Http => self.http_tunnel(stream, server).await,
            Protocol::Https => {
                let stream = self.start_tls(stream).await.map_err(|error| unreachable(&*error))?;
                self.http_tunnel(stream, server).await
            }
            Protocol::Socks5 => self.socks_tunnel(stream, server).await,
        }
    }

    /// Trusts the system's authorities, and not the cluster's.
    async fn start_tls(&self, stream: TcpStream) -> Result<TlsStream<TcpStream>, BoxError> {
        static CONFIG: LazyLock<Result<Arc<ClientConfig>, rustls::Error>> =
            LazyLock::new(|| ClientConfig::with_platform_verifier().map(Arc::new));
        let name = ServerName::try_from(host_of(&self.address).to_owned())?;
        Ok(TlsConnector::from(CONFIG.clone()?).connect(name, stream).await?)
    }

    /// hyper-util's `Tunnel` does not tell with which status a proxy has refused.
    async fn http_tunnel(&self, io: impl Io + 'static, server: &Uri) -> Result<Box<dyn Io>, String> {
        let broken = |error: hyper::Error| {
            format!("{self} gave no HTTP answer: {}; check the scheme of its URL", root_cause(&error))
        };
        let target = format!("{}:{}", server.host().unwrap_or_default(), port_of(server));
        let mut request = Request::connect(&target).header(header::HOST, &target);
        if let Some((user, password)) = &self.credentials {
            let pair = BASE64_STANDARD.encode([user.expose_secret(), password.expose_secret()].join(":"));
            request = request.header(header::PROXY_AUTHORIZATION, format!("Basic {pair}"));
        }
        let request = request.body(String::new()).map_err(|error| format!("cannot ask {self}: {error}"))?;
        let mut builder = hyper::client::conn::http1::Builder::new();
        let handshake = builder.title_case_headers(true).handshake(TokioIo::new(io));
        let (mut sender, connection) = handshake.await.map_err(broken)?;
        let _driver = BackgroundTask::spawn(async { drop(connection.with_upgrades().await) });
        let response = sender.send_request(request).await.map_err(broken)?;
        match response.status() {
            status if status.is_success() => {
                Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(broken)?)))
            }
            status @ (StatusCode::PROXY_AUTHENTICATION_REQUIRED | StatusCode::UNAUTHORIZED) => {
                Err(format!("{self} answered {status}; {CHECK_CREDENTIALS}"))
            }
            status => Err(format!("{self} answered {status}; {CHECK_ACCESS}")),
        }
    }

    async fn socks_tunnel(&self, io: TcpStream, server: &Uri) -> Result<Box<dyn Io>, String> {
        let mut io = Some(TokioIo::new(io));
        let connected =
            service_fn(move |_: Uri| std::future::ready(io.take().ok_or(ErrorKind::NotConnected)));
        let mut socks = SocksV5::new(self.address.clone(), connected);
        if let Some((user, password)) = &self.credentials {
            socks = socks.with_auth(user.expose_secret().into(), password.expose_secret().into());
        }
        match socks.oneshot(server.clone()).await {
            Ok(tunnel) => Ok(Box::new(tunnel.into_inner())),
            Err(error) => Err(format!("{self} refused: {error}; {CHECK_CREDENTIALS}, and {CHECK_ACCESS}")),
        }
    }
}

impl Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_url_gets_its_defaults_and_its_credentials_are_decoded() {
        for (url, protocol, address, password) in [
            ("proxy.example:3128\r\n", Protocol::Http, "proxy.example:3128", None),
            ("HTTPS://proxy.example/", Protocol::Https, "proxy.example:443", None),
            ("socks5h://u:p%40ss:w@rd@[::1]", Protocol::Socks5, "[::1]:1080", Some("p@ss:w@rd")),
            ("http://token@proxy.example", Protocol::Http, "proxy.example:80", Some("")),
        ] {
            let proxy = Proxy::parse("p", url).unwrap();
            assert_eq!((proxy.protocol, proxy.address.authority().unwrap().as_str()), (protocol, address));
            assert_eq!(proxy.credentials.as_ref().map(|(_, password)| password.expose_secret()), password);
        }
    }

    #[test]
    fn nothing_quotes_the_password() {
        let long = format!("socks5://u:{}@p", "hunter2".repeat(40));
        let urls = ["ftp://u:hunter2@p", "http://u:hunter2@", "u:hunter2", "u:hunter2@p:99999", "", &long];
        let malformed = [json!("http://u:hunter2@p"), json!({"url": "p", "namespaces": "hunter2"})];
        for entry in urls.map(|url| json!({"url": url})).into_iter().chain(malformed) {
            let error = NamedProxy::deserialize(&entry).unwrap_err().to_string();
            assert!(!error.contains("hunter2"), "{error}");
        }
        let proxy = Proxy::parse("p", "http://u:hunter2@p").unwrap();
        assert!(!format!("{proxy} {proxy:?}").contains("hunter2"));
    }
}
