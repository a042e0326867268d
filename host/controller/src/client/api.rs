//! Requests to one API server. Every request of the host goes through here, so each has a timeout and
//! counts against the server's concurrency limit, and each write checks the leader's fence.

use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use davit_engine::k8s::FIELD_MANAGER;
use davit_engine::ports::ClusterError;
use http::{Method, header};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::body;
use super::budget::MemoryBudget;
use super::continuity::{ClusterPosition, PositionCache};
use super::error::{ApiError, not_kubernetes};
use super::fence::WriteFence;
use super::transport::{HttpClient, ResponseBody};
use crate::concurrency::limit_requests;
use crate::metrics::Metrics;
use crate::reconcile_context::Trigger;

pub(super) const JSON: &str = "application/json";
/// Per API server, not counting watches and requests that hang.
const MAX_REQUESTS_IN_FLIGHT: usize = 48;
/// The deadline of a request that only asks whether the cluster is there.
pub(crate) const MAX_PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a request waits, at most, before the host checks that the server answers others.
const MAX_WAIT_BEFORE_PROBE: Duration = Duration::from_millis(2500);
/// A connection that breaks after this long a wait may have been cut by a load balancer's timeout.
const SLOW_RESPONSE: Duration = Duration::from_secs(5);

/// Settings for all requests to one API server.
#[derive(Clone)]
pub(crate) struct ClientOptions {
    pub(crate) timeout: Duration,
    pub(crate) field_manager: Arc<str>,
    /// `None` allows every write.
    pub(crate) fence: Option<WriteFence>,
    /// Notified when a request gets no response, or a 401.
    pub(crate) on_connection_error: Option<Trigger>,
    /// Whether a request that is slow is accompanied by a probe. See [`ApiClient::with_probe`].
    pub(crate) probes_when_slow: bool,
    /// The size of the [`MemoryBudget`] of each cluster. `None` means no limit.
    pub(crate) memory_limit: Option<usize>,
    pub(crate) metrics: Arc<Metrics>,
}

impl Default for ClientOptions {
    fn default() -> Self {
        let (timeout, field_manager) = (Duration::from_secs(30), FIELD_MANAGER.into());
        Self {
            timeout,
            field_manager,
            fence: None,
            on_connection_error: None,
            probes_when_slow: false,
            memory_limit: None,
            metrics: Arc::default(),
        }
    }
}

pub(crate) struct ApiRequest {
    method: Method,
    path: String,
    accept: &'static str,
    content_type: &'static str,
    body: Bytes,
}

impl ApiRequest {
    pub(crate) fn get(path: impl Into<String>) -> Self {
        Self { method: Method::GET, path: path.into(), accept: JSON, content_type: JSON, body: Bytes::new() }
    }

    pub(crate) fn new(method: Method, path: impl Into<String>, body: &Value) -> Self {
        Self { method, body: body.to_string().into(), ..Self::get(path) }
    }

    pub(crate) fn patch(content_type: &'static str, path: String, body: &Value) -> Self {
        Self { content_type, ..Self::new(Method::PATCH, path, body) }
    }

    pub(crate) fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }
}

/// A client for one API server, acting as one user.
#[derive(Clone)]
pub(crate) struct ApiClient {
    server: Arc<ApiServer>,
    /// The user to impersonate.
    account: Option<Arc<str>>,
    /// The deadline of each request.
    timeout: Duration,
    budget: MemoryBudget,
}

/// What the clients of all users of one API server share.
struct ApiServer {
    client: watch::Sender<HttpClient>,
    client_options: ClientOptions,
    in_flight: Semaphore,
    closed: CancellationToken,
    position: PositionCache,
}

impl ApiClient {
    pub(crate) fn new(client: HttpClient, client_options: ClientOptions) -> Self {
        let (client, in_flight) = (watch::Sender::new(client), Semaphore::new(MAX_REQUESTS_IN_FLIGHT));
        Self {
            timeout: client_options.timeout,
            server: Arc::new(ApiServer {
                client,
                client_options,
                in_flight,
                closed: CancellationToken::new(),
                position: PositionCache::default(),
            }),
            account: None,
            budget: MemoryBudget::default(),
        }
    }

    pub(crate) fn impersonating(&self, namespace: &str, service_account: &str) -> Self {
        let account = format!("system:serviceaccount:{namespace}:{service_account}");
        Self { account: Some(account.into()), ..self.clone() }
    }

    /// The same client, with a deadline of at most `timeout`.
    pub(crate) fn with_max_timeout(&self, timeout: Duration) -> Self {
        Self { timeout: self.timeout.min(timeout), ..self.clone() }
    }

    /// The same client, whose responses count against `budget`.
    pub(crate) fn with_budget(&self, budget: MemoryBudget) -> Self {
        Self { budget, ..self.clone() }
    }

    /// The same client, whose responses count as this consumer of its budget.
    pub(crate) fn for_consumer(&self, name: impl Display) -> Self {
        let user = self.account.as_ref().map(|account| format!(" as {account}")).unwrap_or_default();
        self.with_budget(self.budget.for_consumer(format_args!("{name}{user}")))
    }

    pub(crate) fn budget(&self) -> &MemoryBudget {
        &self.budget
    }

    pub(crate) fn account(&self) -> Option<&Arc<str>> {
        self.account.as_ref()
    }

    pub(crate) fn client_options(&self) -> &ClientOptions {
        &self.server.client_options
    }

    /// Switches later requests and running watches to `client`, which must point to the same cluster.
    pub(crate) fn rotate(&self, client: HttpClient) {
        self.server.client.send_replace(client);
    }

    /// Completes at the first rotation after this call.
    pub(crate) fn rotated(&self) -> impl Future<Output = ()> + use<> {
        let mut clients = self.server.client.subscribe();
        async move {
            let _ = clients.changed().await;
        }
    }

    /// Fails all requests, including those in flight.
    pub(crate) fn close(&self) {
        self.server.closed.cancel();
    }

    /// The body of a successful response.
    pub(crate) async fn send(&self, request: ApiRequest) -> Result<Bytes, ApiError> {
        let work = async { body::collect(self.send_with_retries(&request).await?, &self.budget).await };
        limit_requests(&self.server.in_flight, pin!(self.with_probe(self.with_limits(&request, work)))).await
    }

    pub(crate) async fn fetch<T: DeserializeOwned>(&self, request: ApiRequest) -> Result<T, ApiError> {
        let parsed = self.send(request).await.and_then(|json| body::parse(&json, &self.budget));
        parsed.inspect_err(|failure| self.budget.report(failure))
    }

    /// Such as `v1.34.3`.
    pub(crate) async fn kubernetes_version(&self) -> Result<String, ApiError> {
        let version: Value = self.fetch(ApiRequest::get("/version")).await?;
        super::version::of_server(&version).ok_or_else(not_kubernetes)
    }

    /// Where the cluster was at some time since `not_before`. `None` if the credentials may not find out.
    pub(crate) async fn position(
        &self,
        not_before: Option<Instant>,
    ) -> Result<Option<ClusterPosition>, ApiError> {
        let own = Self { account: None, budget: MemoryBudget::for_probes(), ..self.clone() };
        let position = tokio::time::timeout(MAX_PROBE_TIMEOUT, self.server.position.get(&own, not_before));
        position.await.unwrap_or_else(|_| Err(self.timed_out(MAX_PROBE_TIMEOUT)))
    }

    /// The unread body of a successful response. The timeout applies only until the headers arrive.
    pub(crate) async fn stream(&self, request: ApiRequest) -> Result<ResponseBody, ApiError> {
        self.with_probe(self.with_limits(&request, self.send_with_retries(&request))).await
    }

    /// What a failure means for the core. If either the request or the whole cluster may be at fault, it
    /// asks the server something else to tell which.
    pub(crate) async fn classify(&self, failure: ApiError) -> ClusterError {
        if !failure.is_ambiguous() {
            return failure.into();
        }
        // A server that reports on a webhook has just shown that it works.
        if !failure.names_webhook() && !self.is_answering().await {
            return ClusterError::Unreachable(failure.to_string());
        }
        match failure.is_timeout() {
            true => ClusterError::Timeout(failure.to_string()),
            false => ClusterError::Transient(failure.to_string()),
        }
    }

    /// Reads an object that needs etcd and no webhook. A refusal is an answer too. It takes no permit,
    /// because requests that hang may hold them all.
    async fn is_answering(&self) -> bool {
        let own = Self { account: None, ..self.with_max_timeout(MAX_PROBE_TIMEOUT) };
        let request = ApiRequest::get("/api/v1/namespaces/kube-system");
        match own.with_limits(&request, own.send_with_retries(&request)).await {
            Ok(_) => true,
            Err(failure) => matches!(failure.code(), Some(403 | 404)),
        }
    }

    /// Awaits `response`, which counts as [`ApiError::TimedOut`] only if the server answered a probe in the
    /// meantime. A probe afterwards is not enough: a server that was starting may answer by then.
    async fn with_probe<T>(
        &self,
        response: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        if !self.client_options().probes_when_slow {
            return response.await;
        }
        let (mut response, mut has_answered) = (pin!(response), false);
        let probe = async {
            tokio::time::sleep(MAX_WAIT_BEFORE_PROBE.min(self.timeout / 4)).await;
            // Boxed, because most requests never need it.
            Box::pin(self.with_max_timeout(self.timeout / 2).is_answering()).await
        };
        let result = tokio::select! {
            result = &mut response => result,
            answered = probe => {
                has_answered = answered;
                response.await
            }
        };
        match result {
            Err(ApiError::TimedOut(message)) if !has_answered => Err(ApiError::NoAnswer(message)),
            result => result,
        }
    }

    /// Runs `work` under the timeout and the fence, and records its result.
    async fn with_limits<T>(
        &self,
        request: &ApiRequest,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let ApiServer { client_options, closed, .. } = &*self.server;
        let fence = if request.method == Method::GET { None } else { client_options.fence.as_ref() };
        let mut work = pin!(work);
        // Check the fence at every poll, because the process may be suspended while it connects or waits to
        // retry.
        let fenced = std::future::poll_fn(|context| match fence {
            Some(fence) if !fence.is_open() => Poll::Ready(Err(ApiError::NoAnswer(
                "this host's lease has run out, so it may not write".into(),
            ))),
            _ => work.as_mut().poll(context),
        });
        let result = tokio::select! {
            biased;
            () = closed.cancelled() => return Err(ApiError::NoAnswer("contact with the cluster is lost".into())),
            result = tokio::time::timeout(self.timeout, fenced) => result.unwrap_or_else(|_| Err(self.timed_out(self.timeout))),
        };
        client_options
            .metrics
            .requested(&request.method, result.as_ref().map_or_else(ApiError::code, |_| Some(200)));
        if let (Some(on_connection_error), Err(failure)) = (&client_options.on_connection_error, &result)
            && matches!(failure.code(), None | Some(401))
            && !matches!(failure, ApiError::TooLarge(_))
        {
            on_connection_error.notify_one();
        }
        result
    }

    fn timed_out(&self, timeout: Duration) -> ApiError {
        let route = self.server.client.borrow().proxy().map(|proxy| format!(" through {proxy}"));
        let route = route.unwrap_or_default();
        ApiError::TimedOut(format!("the API server did not answer{route} within {timeout:?}"))
    }

    /// Retries only after a 429, which means that the server did not process the request. One that blames a
    /// webhook is not retried: it lasts until someone repairs the webhook.
    async fn send_with_retries(&self, request: &ApiRequest) -> Result<ResponseBody, ApiError> {
        let mut retry_budget = self.timeout / 2;
        loop {
            let (client, started) = (self.server.client.borrow().clone(), Instant::now());
            let sent = client.send(self.build(request, &client)?).await;
            let (head, body) =
                sent.map_err(|error| transport_failure(error, started.elapsed()))?.into_parts();
            if head.status.is_success() {
                return Ok(body);
            }
            let json = body::collect(body, &self.budget).await?;
            body::charge_parsed(&json, 0, &self.budget)?;
            let failure = ApiError::from_response(head.status.as_u16(), &json);
            let retry_after =
                head.headers.get(header::RETRY_AFTER).and_then(|text| text.to_str().ok()?.parse().ok());
            let delay = Duration::from_secs(retry_after.unwrap_or(1).max(1));
            match retry_budget.checked_sub(delay) {
                Some(left) if failure.code() == Some(429) && !failure.names_webhook() => retry_budget = left,
                _ => return Err(failure),
            }
            tokio::time::sleep(delay).await;
        }
    }

    fn build(&self, request: &ApiRequest, client: &HttpClient) -> Result<http::Request<Bytes>, ApiError> {
        let mut builder = http::Request::builder()
            .method(&request.method)
            .uri(&request.path)
            .header(header::USER_AGENT, concat!("davit/", env!("CARGO_PKG_VERSION")))
            .header(header::ACCEPT, request.accept)
            .header(header::CONTENT_TYPE, request.content_type);
        if let Some(account) = &self.account {
            // The kubeconfig's own impersonation headers would replace this user or add groups to it.
            if client.impersonates() {
                return Err(ApiError::NoAnswer(format!(
                    "cannot act as {account}: remove `as` and `as-groups` from the kubeconfig"
                )));
            }
            builder = builder.header("impersonate-user", &**account);
        }
        let built = builder.body(request.body.clone());
        built.map_err(|error| ApiError::NoAnswer(format!("cannot form the request: {error}")))
    }
}

fn transport_failure(failure: ApiError, waited: Duration) -> ApiError {
    match failure {
        ApiError::NoAnswer(message) if waited >= SLOW_RESPONSE => ApiError::TimedOut(message),
        failure => failure,
    }
}
