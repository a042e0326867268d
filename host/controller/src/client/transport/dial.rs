//! Opens a socket to an API server: TCP or a proxy's tunnel, and then TLS.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use http::uri::Scheme;
use hyper_util::client::legacy::connect::HttpConnector;
use kube::client::ConfigExt;
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tower::ServiceExt;

use super::proxy::Proxy;
use super::tls::{self, ClientCertificate};
use crate::client::error::ApiError;

/// HTTP/1.1 has no pings, so there only TCP's own probes notice a dead peer and keep a NAT's entry alive.
const TCP_KEEPALIVE: Duration = Duration::from_secs(15);
const HTTP2: &[u8] = b"h2";

pub(super) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// A socket, by the protocol that the server has chosen.
pub(super) enum Socket {
    Http1(Box<dyn Io>),
    Http2(Box<dyn Io>),
}

pub(super) struct Dialer {
    server: Uri,
    proxy: Option<Proxy>,
    /// With the name that the server's certificate must have. `None` for plain HTTP.
    tls: Option<(ClientConfig, ServerName<'static>)>,
}

impl Dialer {
    pub(super) fn new(mut config: kube::Config, proxy: Option<Proxy>) -> Result<Self, String> {
        let server = config.cluster_url.clone();
        if server.scheme() != Some(&Scheme::HTTPS) {
            return Ok(Self { server, proxy, tls: None });
        }
        // Otherwise kube would load the credentials again.
        config.auth_info = Default::default();
        let mut tls = config.rustls_client_config().map_err(|error| error.to_string())?;
        tls.alpn_protocols = vec![HTTP2.into(), b"http/1.1".into()];
        // A resumed session would keep an earlier client certificate, and skip a rotated authority.
        tls.resumption = Resumption::disabled();
        let name = config.tls_server_name.unwrap_or_else(|| host_of(&server).into());
        let name = name.try_into().map_err(|_| "its `tls-server-name` or `server` has no valid host name")?;
        Ok(Self { server, proxy, tls: Some((tls, name)) })
    }

    pub(super) fn proxy(&self) -> Option<&Proxy> {
        self.proxy.as_ref()
    }

    pub(super) async fn dial(
        self: Arc<Self>,
        certificate: Option<ClientCertificate>,
    ) -> Result<Socket, ApiError> {
        let io: Box<dyn Io> = match &self.proxy {
            Some(proxy) => proxy.tunnel_to(&self.server).await.map_err(ApiError::Proxy)?,
            None => Box::new(connect(&self.server).await.map_err(|error| ApiError::from_transport(&error))?),
        };
        let Some((mut config, name)) = self.tls.clone() else { return Ok(Socket::Http1(io)) };
        if let Some(certificate) = certificate {
            certificate.add_to(&mut config);
        }
        let stream = TlsConnector::from(Arc::new(config)).connect(name, io).await;
        let stream = Box::new(stream.map_err(|error| ApiError::from_transport(&tls::explain(error)))?);
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(HTTP2);
        Ok(if is_http2 { Socket::Http2(stream) } else { Socket::Http1(stream) })
    }
}

/// Tries the host's IPv4 and IPv6 addresses side by side.
pub(super) async fn connect(address: &Uri) -> io::Result<TcpStream> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(TCP_KEEPALIVE));
    connector.set_keepalive_interval(Some(TCP_KEEPALIVE));
    Ok(connector.oneshot(address.clone()).await.map_err(io::Error::other)?.into_inner())
}

/// Without the brackets of an IPv6 address.
pub(super) fn host_of(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub(super) fn port_of(server: &Uri) -> u16 {
    server.port_u16().unwrap_or(if server.scheme() == Some(&Scheme::HTTP) { 80 } else { 443 })
}
