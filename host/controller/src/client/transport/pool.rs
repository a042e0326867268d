//! The connections to one API server. Over HTTP/2 there is one, and more only while its streams are all taken
//! or it does not answer a ping. Over HTTP/1.1 there is one for each request in flight.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Method, Request, Response};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::connection::{Connection, ResponseBody, SendError, Stream};
use super::dial::Socket;
use crate::client::error::ApiError;

/// For TCP, the proxy, TLS and the HTTP/2 settings together. Other requests wait for a connection that is being
/// opened, so one that hangs must soon make way for a new attempt.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// How many times a request is sent if its connections turn out to be closing.
const MAX_ATTEMPTS: u32 = 3;
/// A connection that breaks this soon after a request was sent had probably been cut before.
const STALE_CONNECTION_DELAY: Duration = Duration::from_secs(1);

type Dial = dyn Fn() -> BoxFuture<'static, Result<Socket, ApiError>> + Send + Sync;

pub(super) struct Pool {
    dial: Box<Dial>,
    /// The oldest first. They are used in this order, so the others fall idle and close.
    connections: Mutex<Vec<Arc<Connection>>>,
    /// Whether the last connection was HTTP/1.1, so that waiting for another request's is no use.
    is_http1: AtomicBool,
    /// The last failure to connect, and its time. It is locked while a connection is being opened.
    connecting: tokio::sync::Mutex<Option<(Instant, ApiError)>>,
}

impl Pool {
    pub(super) fn new<F>(dial: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Socket, ApiError>> + Send + 'static,
    {
        let (connections, is_http1, connecting) = Default::default();
        Self { dial: Box::new(move || Box::pin(dial())), connections, is_http1, connecting }
    }

    /// A write is sent again only if the server has certainly not processed it.
    pub(super) async fn send(&self, request: &Request<Bytes>) -> Result<Response<ResponseBody>, ApiError> {
        let mut attempts = 0;
        loop {
            let (stream, is_reused) = match self.free_stream() {
                Some(stream) => (stream, true),
                // Boxed, because most requests never need it.
                None => (Box::pin(self.new_stream()).await?, false),
            };
            let sent_at = Instant::now();
            let SendError { cause, may_be_processed } = match stream.send(request.clone()).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            let was_stale = is_reused && sent_at.elapsed() < STALE_CONNECTION_DELAY;
            let may_repeat = !may_be_processed || was_stale && request.method() == Method::GET;
            attempts += 1;
            if !may_repeat || attempts == MAX_ATTEMPTS {
                return Err(ApiError::from_transport(&cause));
            }
        }
    }

    fn free_stream(&self) -> Option<Stream> {
        let mut connections = self.connections.lock();
        connections.retain(|connection| !connection.is_closed());
        connections.iter().find_map(Connection::reserve)
    }

    /// Requests that arrive while a connection is being opened share it, or its failure.
    async fn new_stream(&self) -> Result<Stream, ApiError> {
        let waiting_since = Instant::now();
        let mut last_failure = self.connecting.lock().await;
        if let Some(stream) = self.free_stream() {
            return Ok(stream);
        }
        if self.is_http1.load(Ordering::Relaxed) {
            drop(last_failure);
            return self.connect().await;
        }
        match &*last_failure {
            Some((failed_at, failure)) if *failed_at > waiting_since => Err(failure.clone()),
            _ => self.connect().await.inspect_err(|it| *last_failure = Some((Instant::now(), it.clone()))),
        }
    }

    async fn connect(&self) -> Result<Stream, ApiError> {
        let open = async {
            let socket = (self.dial)().await?;
            self.is_http1.store(matches!(socket, Socket::Http1(_)), Ordering::Relaxed);
            Connection::open(socket).await.map_err(|error| ApiError::from_transport(&error))
        };
        let (connection, stream) = timeout(CONNECT_TIMEOUT, open).await.map_err(|_| {
            ApiError::NoAnswer(format!("the API server did not answer within {CONNECT_TIMEOUT:?}"))
        })??;
        self.connections.lock().push(connection);
        Ok(stream)
    }
}
