//! One HTTP/2 or HTTP/1.1 connection. It counts its streams, and closes when it is idle or dead.
//!
//! HTTP/2 is spoken through h2, because hyper neither tells a sender the server's limit of streams nor pings on
//! demand.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, Uri, header};
use http_body_util::Full;
use hyper::body::{Body, Frame, Incoming};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use super::dial::{Io, Socket};
use crate::task::BackgroundTask;

/// A ping follows this much silence. Load balancers and NATs seldom cut a connection that is idle for less.
const PING_INTERVAL: Duration = Duration::from_secs(15);
/// A request that waits this long for its answer causes a ping at once.
const SLOW_REQUEST: Duration = Duration::from_secs(1);
/// A connection that is silent for this long after a ping gets no new requests, until it answers.
const LATE_PONG: Duration = Duration::from_secs(3);
/// After this long it is closed, as in client-go.
const PING_TIMEOUT: Duration = Duration::from_secs(15);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// How much the server may send that has not been read yet. Nothing is allocated for a window in advance. That
/// of the connection is several streams' worth, so that one response that is read slowly holds up no other.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 8 << 20;
const MAX_HEADER_BYTES: u32 = 1 << 20;

/// It is closed when this, and every [`Stream`] of it, has been dropped.
pub(super) struct Connection {
    sender: Sender,
    activity: Arc<Activity>,
    _driver: BackgroundTask,
}

enum Sender {
    Http1(tokio::sync::Mutex<http1::SendRequest<Full<Bytes>>>),
    Http2(h2::client::SendRequest<Bytes>),
}

/// What a connection shares with the task that drives it.
struct Activity {
    state: Mutex<ActivityState>,
    ping_now: Notify,
}

struct ActivityState {
    streams: usize,
    /// When a stream last ended.
    last_used: Instant,
    /// When the server last sent a pong or a part of a response.
    last_heard: Instant,
    /// When the ping that is still unanswered was sent.
    pinged_at: Option<Instant>,
    /// Whether it takes no more requests. Those in flight may still finish.
    is_closed: bool,
    is_dead: bool,
}

/// The right to one request on a connection. It is held until the response has been dropped.
pub(super) struct Stream(Arc<Connection>);

pub(super) struct SendError {
    pub(super) cause: io::Error,
    pub(super) may_be_processed: bool,
}

/// The body of a response. Dropping it cancels the request.
pub(crate) struct ResponseBody {
    receiver: Receiver,
    stream: Stream,
}

enum Receiver {
    Http1(Incoming),
    Http2(h2::RecvStream),
}

impl Connection {
    /// Also returns the first stream, which no other request can take away.
    pub(super) async fn open(socket: Socket) -> io::Result<(Arc<Self>, Stream)> {
        let activity = Arc::new(Activity::with_one_stream());
        let (sender, driver) = match socket {
            Socket::Http1(io) => {
                let (sender, connection) =
                    http1::handshake(TokioIo::new(io)).await.map_err(io::Error::other)?;
                (Sender::Http1(sender.into()), activity.drive(async { drop(connection.await) }))
            }
            Socket::Http2(io) => open_http2(io, &activity).await.map_err(io::Error::other)?,
        };
        let connection = Arc::new(Self { sender, activity, _driver: driver });
        Ok((connection.clone(), Stream(connection)))
    }

    pub(super) fn is_closed(&self) -> bool {
        self.activity.state.lock().is_closed
    }

    /// `None` if the connection is full, closed, or late to answer a ping.
    pub(super) fn reserve(self: &Arc<Self>) -> Option<Stream> {
        let max_streams = match &self.sender {
            Sender::Http1(_) => 1,
            Sender::Http2(sender) => sender.current_max_send_streams(),
        };
        let mut state = self.activity.state.lock();
        let is_late = state.pinged_at.is_some_and(|at| at.max(state.last_heard).elapsed() >= LATE_PONG);
        if state.is_closed || is_late || state.streams >= max_streams {
            return None;
        }
        state.streams += 1;
        Some(Stream(self.clone()))
    }
}

async fn open_http2(
    io: Box<dyn Io>,
    activity: &Arc<Activity>,
) -> Result<(Sender, BackgroundTask), h2::Error> {
    let (sender, mut connection) = h2::client::Builder::new()
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(MAX_HEADER_BYTES)
        .enable_push(false)
        .handshake(io)
        .await?;
    let mut pings = connection.ping_pong().ok_or(h2::Reason::INTERNAL_ERROR)?;
    // The server's settings come before its first pong, so after that its limit of streams is known.
    tokio::select! {
        biased;
        ended = &mut connection => return Err(ended.err().unwrap_or_else(|| h2::Reason::CONNECT_ERROR.into())),
        pong = pings.ping(h2::Ping::opaque()) => pong.map(drop)?,
    }
    let watched = activity.clone();
    let driver = activity.drive(async move {
        tokio::select! {
            biased;
            _ = &mut connection => {}
            () = watched.until_dead(pings) => {}
        }
    });
    Ok((Sender::Http2(sender), driver))
}

impl Activity {
    fn with_one_stream() -> Self {
        let now = Instant::now();
        let state = ActivityState {
            streams: 1,
            last_used: now,
            last_heard: now,
            pinged_at: None,
            is_closed: false,
            is_dead: false,
        };
        Self { state: Mutex::new(state), ping_now: Notify::new() }
    }

    /// Runs `connection`, which owns the socket, until it ends or falls idle.
    fn drive(self: &Arc<Self>, connection: impl Future<Output = ()> + Send + 'static) -> BackgroundTask {
        // Boxed, or else the task would have room for it twice.
        let (activity, connection) = (self.clone(), Box::pin(connection));
        BackgroundTask::spawn(async move {
            tokio::select! {
                () = connection => activity.state.lock().is_closed = true,
                () = activity.until_idle() => {}
            }
        })
    }

    async fn until_idle(&self) {
        loop {
            let idle_since = {
                let mut state = self.state.lock();
                if state.streams == 0 && state.last_used.elapsed() >= IDLE_TIMEOUT {
                    state.is_closed = true;
                    return;
                }
                if state.streams == 0 { state.last_used } else { Instant::now() }
            };
            sleep_until(idle_since + IDLE_TIMEOUT).await;
        }
    }

    async fn until_dead(&self, mut pings: h2::PingPong) {
        loop {
            tokio::select! {
                () = self.silence(PING_INTERVAL) => {}
                () = self.ping_now.notified() => {}
            }
            self.state.lock().pinged_at = Some(Instant::now());
            // On a slow link the pong may be behind a long response, so any data counts as a sign of life.
            let give_up = async {
                tokio::time::sleep(PING_TIMEOUT).await;
                self.silence(PING_TIMEOUT).await;
            };
            let is_alive = tokio::select! {
                biased;
                pong = pings.ping(h2::Ping::opaque()) => pong.is_ok(),
                () = give_up => false,
            };
            let mut state = self.state.lock();
            (state.pinged_at, state.last_heard, state.is_dead) = (None, Instant::now(), !is_alive);
            if !is_alive {
                return;
            }
        }
    }

    /// Completes once nothing has been heard for this long.
    async fn silence(&self, length: Duration) {
        let end = || self.state.lock().last_heard + length;
        while Instant::now() < end() {
            sleep_until(end()).await;
        }
    }

    fn record_heard(&self) {
        self.state.lock().last_heard = Instant::now();
    }

    fn explain(&self, error: h2::Error) -> io::Error {
        match self.state.lock().is_dead {
            true => io::Error::other(format!("the connection did not answer a ping within {PING_TIMEOUT:?}")),
            false => io::Error::other(error),
        }
    }
}

impl Stream {
    pub(super) async fn send(self, request: Request<Bytes>) -> Result<Response<ResponseBody>, SendError> {
        let activity = &self.0.activity;
        let sent = match &self.0.sender {
            Sender::Http1(sender) => send_http1(&mut *sender.lock().await, request).await,
            Sender::Http2(sender) => send_http2(sender.clone(), activity, request).await,
        };
        // Such a connection is closing, as after a GOAWAY.
        let response = sent.inspect_err(|it| activity.state.lock().is_closed |= !it.may_be_processed)?;
        activity.record_heard();
        Ok(response.map(|receiver| ResponseBody { receiver, stream: self }))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let mut state = self.0.activity.state.lock();
        state.streams -= 1;
        state.last_used = Instant::now();
    }
}

async fn send_http1(
    sender: &mut http1::SendRequest<Full<Bytes>>,
    request: Request<Bytes>,
) -> Result<Response<Receiver>, SendError> {
    let failure = |error, may_be_processed| SendError { cause: io::Error::other(error), may_be_processed };
    let (mut head, body) = request.into_parts();
    if let Some(host) = head.uri.authority().and_then(|authority| authority.as_str().parse().ok()) {
        head.headers.insert(header::HOST, host);
    }
    head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    sender.ready().await.map_err(|error| failure(error, false))?;
    match sender.try_send_request(Request::from_parts(head, Full::new(body))).await {
        Ok(response) => Ok(response.map(Receiver::Http1)),
        Err(mut error) => {
            let was_sent = error.take_message().is_none();
            Err(failure(error.into_error(), was_sent))
        }
    }
}

async fn send_http2(
    sender: h2::client::SendRequest<Bytes>,
    activity: &Activity,
    request: Request<Bytes>,
) -> Result<Response<Receiver>, SendError> {
    let unsent = |error| SendError { cause: activity.explain(error), may_be_processed: false };
    let (mut head, body) = request.into_parts();
    if !body.is_empty() {
        head.headers.insert(header::CONTENT_LENGTH, body.len().into());
    }
    let mut sender = sender.ready().await.map_err(unsent)?;
    let (response, mut upload) =
        sender.send_request(Request::from_parts(head, ()), body.is_empty()).map_err(unsent)?;
    if !body.is_empty() {
        // If the stream has already ended, the response tells why.
        let _ = upload.send_data(body, true);
    }
    let mut response = pin!(response);
    let response = match timeout(SLOW_REQUEST, &mut response).await {
        Ok(response) => response,
        Err(_) => {
            activity.ping_now.notify_one();
            response.await
        }
    };
    response.map(|response| response.map(Receiver::Http2)).map_err(|error| {
        // A GOAWAY fails only the streams that the server has not begun (RFC 9113, section 8.7).
        let is_refused =
            error.is_remote() && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM));
        SendError { cause: activity.explain(error), may_be_processed: !is_refused }
    })
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Self { receiver, stream } = self.get_mut();
        let activity = &stream.0.activity;
        let receiver = match receiver {
            Receiver::Http1(body) => return Pin::new(body).poll_frame(context).map_err(io::Error::other),
            Receiver::Http2(receiver) => receiver,
        };
        Poll::Ready(ready!(receiver.poll_data(context)).map(|data| {
            let data = data.map_err(|error| activity.explain(error))?;
            activity.record_heard();
            // This fails only for more than was received.
            let _ = receiver.flow_control().release_capacity(data.len());
            Ok(Frame::data(data))
        }))
    }
}
