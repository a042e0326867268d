//! The pool against an HTTP/2 server in memory, on a paused clock.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::io::DuplexStream;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::client::transport::dial::Socket;
use crate::client::transport::pool::Pool;
use crate::client::{ApiError, ResponseBody};

/// Larger than any flow-control window.
const LARGE: usize = 9 << 20;

/// Echoes the body of each request. `/watch` never ends, `/large` is [`LARGE`], and `/break` closes the
/// connection.
#[derive(Default)]
struct Server {
    dialed: Mutex<usize>,
    open: Mutex<usize>,
    paths: Mutex<Vec<String>>,
    /// Makes the open connections stop reading.
    freeze: Notify,
    go_away: Notify,
}

impl Server {
    fn start(max_streams: u32) -> (Arc<Self>, Pool) {
        let server = Arc::<Self>::default();
        let shared = server.clone();
        let pool = Pool::new(move || {
            let (server, (near, far)) = (shared.clone(), tokio::io::duplex(1 << 16));
            async move {
                *server.dialed.lock() += 1;
                sleep(Duration::from_millis(50)).await;
                tokio::spawn(server.serve(far, max_streams));
                Ok(Socket::Http2(Box::new(near)))
            }
        });
        (server, pool)
    }

    async fn serve(self: Arc<Self>, io: DuplexStream, max_streams: u32) {
        *self.open.lock() += 1;
        let handshake = h2::server::Builder::new().max_concurrent_streams(max_streams).handshake(io);
        let mut connection = handshake.await.unwrap();
        loop {
            let accepted = tokio::select! {
                () = self.freeze.notified() => std::future::pending().await,
                () = self.go_away.notified() => {
                    connection.graceful_shutdown();
                    continue;
                }
                accepted = connection.accept() => accepted,
            };
            let Some(Ok((request, responder))) = accepted else { break };
            self.paths.lock().push(request.uri().path().into());
            if request.uri().path() == "/break" {
                break;
            }
            tokio::spawn(respond(request, responder));
        }
        *self.open.lock() -= 1;
    }
}

async fn respond(mut request: Request<h2::RecvStream>, mut responder: h2::server::SendResponse<Bytes>) {
    let mut body = responder.send_response(Response::new(()), false).unwrap();
    while let Some(Ok(data)) = request.body_mut().data().await {
        request.body_mut().flow_control().release_capacity(data.len()).unwrap();
        body.send_data(data, false).unwrap();
    }
    match request.uri().path() {
        "/watch" => drop(std::future::poll_fn(|context| body.poll_reset(context)).await),
        "/large" => body.send_data(vec![0; LARGE].into(), true).unwrap(),
        _ => body.send_data(Bytes::new(), true).unwrap(),
    }
}

async fn send(pool: &Pool, method: Method, path: &str, body: Vec<u8>) -> Result<ResponseBody, ApiError> {
    let request = Request::builder().method(method).uri(format!("https://server{path}")).body(body.into());
    let response = timeout(Duration::from_secs(5), pool.send(&request.unwrap())).await;
    Ok(response.map_err(|_| ApiError::TimedOut(path.into()))??.into_body())
}

async fn get(pool: &Pool, path: &str) -> ResponseBody {
    send(pool, Method::GET, path, Vec::new()).await.unwrap()
}

async fn echoed_length(pool: &Pool, length: usize) -> Result<usize, ApiError> {
    let body = send(pool, Method::PUT, "/echo", vec![0; length]).await?;
    Ok(body.collect().await.unwrap().to_bytes().len())
}

async fn is_open_after(watch: &mut ResponseBody, seconds: u64) -> bool {
    timeout(Duration::from_secs(seconds), watch.frame()).await.is_err()
}

#[tokio::test(start_paused = true)]
async fn requests_that_start_together_on_a_cold_client_share_one_connection() {
    let (server, pool) = Server::start(250);
    let _watches = join_all((0..200).map(|_| get(&pool, "/watch"))).await;
    assert_eq!(*server.dialed.lock(), 1);
}

#[tokio::test(start_paused = true)]
async fn watches_beyond_the_servers_limit_starve_nothing_and_their_connections_close_afterwards() {
    let (server, pool) = Server::start(3);
    let watches = join_all((0..9).map(|_| get(&pool, "/watch"))).await;
    assert_eq!(*server.open.lock(), 3);
    assert_eq!(echoed_length(&pool, 1).await, Ok(1));

    drop(watches);
    for _ in 0..7 {
        sleep(Duration::from_secs(10)).await;
        assert_eq!(echoed_length(&pool, 1).await, Ok(1));
    }
    assert_eq!((*server.dialed.lock(), *server.open.lock()), (4, 1));
}

#[tokio::test(start_paused = true)]
async fn a_quiet_connection_stays_open_and_a_dead_one_fails_its_watches() {
    let (server, pool) = Server::start(100);
    let mut watch = get(&pool, "/watch").await;
    assert!(is_open_after(&mut watch, 601).await);

    server.freeze.notify_waiters();
    let error = timeout(Duration::from_secs(30), watch.frame()).await.unwrap().unwrap().unwrap_err();
    assert!(error.to_string().contains("did not answer a ping"), "{error}");
    assert_eq!(echoed_length(&pool, 1).await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn the_request_after_one_that_hung_does_not_wait_for_the_dead_connection_to_close() {
    let (server, pool) = Server::start(100);
    assert_eq!(echoed_length(&pool, 1).await, Ok(1));
    server.freeze.notify_waiters();
    sleep(Duration::from_millis(1)).await;
    assert!(echoed_length(&pool, 1).await.is_err());
    assert_eq!(echoed_length(&pool, 1).await, Ok(1));
}

#[tokio::test(start_paused = true)]
async fn after_a_goaway_writes_move_to_a_new_connection_and_watches_go_on() {
    let (server, pool) = Server::start(100);
    let mut watch = get(&pool, "/watch").await;
    server.go_away.notify_waiters();
    assert!(is_open_after(&mut watch, 1).await);
    assert_eq!(echoed_length(&pool, 1).await, Ok(1));
    assert!(is_open_after(&mut watch, 100).await);
    assert_eq!(*server.paths.lock(), ["/watch", "/echo"]);
}

#[tokio::test(start_paused = true)]
async fn only_a_read_is_repeated_when_its_connection_breaks() {
    for (method, times) in [(Method::GET, 2), (Method::PATCH, 1)] {
        let (server, pool) = Server::start(100);
        get(&pool, "/echo").await;
        assert!(send(&pool, method, "/break", Vec::new()).await.is_err());
        assert_eq!(server.paths.lock().iter().filter(|path| *path == "/break").count(), times);
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_that_is_not_read_holds_up_no_other() {
    let (_server, pool) = Server::start(100);
    let unread = get(&pool, "/large").await;
    sleep(Duration::from_secs(1)).await;
    assert_eq!(timeout(Duration::from_secs(5), echoed_length(&pool, 2 << 20)).await, Ok(Ok(2 << 20)));
    assert_eq!(unread.collect().await.unwrap().to_bytes().len(), LARGE);
}

#[tokio::test(start_paused = true)]
async fn requests_that_wait_for_a_connection_share_its_failure() {
    let pool = Pool::new(|| async {
        sleep(Duration::from_secs(1)).await;
        Err(ApiError::NoAnswer("refused".into()))
    });
    let started = Instant::now();
    let results = join_all((0..10).map(|_| echoed_length(&pool, 1))).await;
    assert_eq!(results, vec![Err(ApiError::NoAnswer("refused".into())); 10]);
    assert_eq!(started.elapsed().as_secs(), 1);
}
