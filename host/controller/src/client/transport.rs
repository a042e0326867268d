//! Carries requests to one API server, with the credentials and through the proxy that apply to it.
//!
//! kube's own client speaks only HTTP/1.1, on which each watch takes a connection. hyper-util's pool is not
//! used either: it keeps one HTTP/2 connection whatever the server's limit of streams, so watches could
//! starve every other request.

mod auth;
mod connection;
mod dial;
mod environment;
mod exec;
mod pool;
mod proxy;
#[cfg(test)]
mod tests;
mod tls;

use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response, StatusCode, header};
use kube::client::ConfigExt;
use kube::client::middleware::{AuthLayer, BaseUriLayer, ExtraHeadersLayer};
use parking_lot::Mutex;
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn};

use self::auth::{Authenticator, Credentials};
pub(crate) use self::connection::ResponseBody;
use self::dial::Dialer;
use self::environment::ProxyEnvironment;
use self::pool::Pool;
pub(crate) use self::proxy::{NamedProxy, Proxy};
use self::tls::ClientCertificate;
use super::error::ApiError;
use super::normalise::check_config;

/// The address of an API server, the credentials for it, and the connections to it. Clones share them all.
#[derive(Clone)]
pub(crate) struct HttpClient {
    endpoint: Arc<Endpoint>,
    pool: Arc<Mutex<Option<CertifiedPool>>>,
}

struct Endpoint {
    dialer: Arc<Dialer>,
    authenticator: Arc<Authenticator>,
    base_uri: BaseUriLayer,
    extra_headers: ExtraHeadersLayer,
    /// For the credentials that kube handles: a fixed token, a password or an `auth-provider`.
    auth: Option<AuthLayer>,
    impersonates: bool,
}

/// Connections, and the client certificate that they were opened with.
struct CertifiedPool {
    certificate: Option<ClientCertificate>,
    pool: Arc<Pool>,
}

impl HttpClient {
    /// Connects through the kubeconfig's `proxy-url`, or else as `HTTPS_PROXY` and `NO_PROXY` say. Blocks while
    /// the kubeconfig's `exec` command runs, if it has one.
    pub(crate) fn new(config: kube::Config) -> Result<Self, ApiError> {
        Self::through(config, None)
    }

    /// Like [`Self::new`], but `proxy` overrides the others.
    pub(crate) fn through(mut config: kube::Config, proxy: Option<Proxy>) -> Result<Self, ApiError> {
        check_config(&mut config).map_err(unusable)?;
        let proxy = match (proxy, &config.proxy_url) {
            (Some(proxy), _) => Some(proxy),
            (None, Some(url)) => {
                Some(Proxy::parse("the kubeconfig's proxy-url", &url.to_string()).map_err(ApiError::Proxy)?)
            }
            (None, None) => {
                ProxyEnvironment::read().proxy_for(&config.cluster_url).map_err(ApiError::Proxy)?
            }
        };
        let user = &mut config.auth_info;
        let endpoint = Endpoint {
            impersonates: user.impersonate.is_some() || user.impersonate_groups.is_some(),
            authenticator: Authenticator::take_from(user).map_err(unusable)?,
            base_uri: config.base_uri_layer(),
            extra_headers: config.extra_headers_layer().map_err(unusable)?,
            // The message of this error may contain the output of the provider's command.
            auth: config.auth_layer().map_err(|_| {
                unusable("its `auth-provider` is not supported, or gave no token; use an `exec` plugin")
            })?,
            dialer: Arc::new(Dialer::new(config, proxy).map_err(unusable)?),
        };
        Ok(Self { endpoint: Arc::new(endpoint), pool: Arc::default() })
    }

    /// The same server and credentials, on connections that are not shared with this client.
    pub(crate) fn with_own_connections(&self) -> Self {
        Self { endpoint: self.endpoint.clone(), pool: Arc::default() }
    }

    /// Whether the kubeconfig has `as` or `as-groups`.
    pub(super) fn impersonates(&self) -> bool {
        self.endpoint.impersonates
    }

    pub(super) fn proxy(&self) -> Option<&Proxy> {
        self.endpoint.dialer.proxy()
    }

    /// Sends a request whose URI is only a path and a query. After a 401 it renews the credentials if it can,
    /// and then sends the request once more. It has no deadline.
    pub(crate) async fn send(&self, request: Request<Bytes>) -> Result<Response<ResponseBody>, ApiError> {
        let prepared = self.endpoint.prepare(request).await;
        // The message of this error may contain the output of a command.
        let request = prepared
            .map_err(|_| ApiError::NoAnswer("the kubeconfig's credentials cannot be renewed".into()))?;
        let credentials = self.endpoint.authenticator.current();
        let response = self.send_as(&credentials, request.clone()).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(renewed) = self.endpoint.authenticator.replace_rejected(&credentials).await
        {
            drop(response);
            return self.send_as(&renewed, request).await;
        }
        Ok(response)
    }

    async fn send_as(
        &self,
        credentials: &Credentials,
        mut request: Request<Bytes>,
    ) -> Result<Response<ResponseBody>, ApiError> {
        if let Some(authorization) = &credentials.authorization {
            request.headers_mut().insert(header::AUTHORIZATION, authorization.clone());
        }
        self.pool_for(&credentials.certificate).send(&request).await
    }

    /// A certificate is presented only when a connection is opened, so a new one needs new connections. The old
    /// ones close when their responses end.
    fn pool_for(&self, certificate: &Option<ClientCertificate>) -> Arc<Pool> {
        let mut current = self.pool.lock();
        current.take_if(|current| current.certificate != *certificate);
        let new = || {
            let (dialer, presented) = (self.endpoint.dialer.clone(), certificate.clone());
            let pool = Pool::new(move || dialer.clone().dial(presented.clone()));
            CertifiedPool { certificate: certificate.clone(), pool: Arc::new(pool) }
        };
        current.get_or_insert_with(new).pool.clone()
    }
}

impl Endpoint {
    /// Adds the server's address and the kubeconfig's headers. kube offers those only as layers, so they wrap a
    /// service that hands the request back.
    fn prepare(&self, request: Request<Bytes>) -> BoxFuture<'static, Result<Request<Bytes>, BoxError>> {
        let echo =
            service_fn(|request: Request<()>| std::future::ready(Ok::<_, BoxError>(Response::new(request))));
        let layers = ServiceBuilder::new()
            .layer(&self.base_uri)
            .layer(&self.extra_headers)
            .option_layer(self.auth.as_ref())
            .map_request(|request: Request<String>| request.map(drop));
        let (head, body) = request.into_parts();
        let echoed: BoxFuture<'static, _> =
            Box::pin(layers.service(echo).oneshot(Request::from_parts(head, String::new())));
        Box::pin(async move { Ok(echoed.await?.into_body().map(|()| body)) })
    }
}

fn unusable(cause: impl Display) -> ApiError {
    ApiError::NoAnswer(format!("the kubeconfig is unusable: {cause}"))
}
