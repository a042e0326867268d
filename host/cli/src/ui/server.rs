//! HTTP. Each URL gives a whole page, or, to an `EventSource`, that page's content whenever it changes.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;

use super::location::{Location, Route};
use super::visit::{Site, Visit};

/// The path, media type and content of each file.
const ASSETS: [(&str, &str, &str); 3] = [
    ("/page.css", "text/css; charset=utf-8", include_str!("../../assets/page.css")),
    ("/page.js", "text/javascript; charset=utf-8", include_str!("../../assets/page.js")),
    ("/icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

/// `listen` is the address that the server is bound to.
pub(super) fn router(site: Arc<Site>, listen: IpAddr) -> Router {
    let mut router = Router::new();
    for (path, media_type, content) in ASSETS {
        router = router.route(path, get(async move || ([(header::CONTENT_TYPE, media_type)], content)));
    }
    router.fallback(get(page)).layer(middleware::from_fn_with_state(listen, guard)).with_state(site)
}

async fn guard(State(listen): State<IpAddr>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let mut response = match host.is_some_and(|host| is_own_host(host, listen)) {
        true => next.run(request).await,
        false => (StatusCode::FORBIDDEN, "This Host is refused. Use the address that `davit ui` printed.\n")
            .into_response(),
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// A web site could point a name of its own at this address, and then read the page. So the only name allowed is
/// `localhost`. Any port is, since a tunnel may change it.
pub(super) fn is_own_host(host: &str, listen: IpAddr) -> bool {
    let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else {
        return false;
    };
    match authority.host().trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.is_loopback() || address == listen || listen.is_unspecified(),
        Err(_) => authority.host().eq_ignore_ascii_case("localhost"),
    }
}

async fn page(State(site): State<Arc<Site>>, uri: Uri, headers: HeaderMap) -> Response {
    let location = Location::parse(uri.path_and_query().map_or("/", |target| target.as_str()));
    let status = if location.route == Route::Unknown { StatusCode::NOT_FOUND } else { StatusCode::OK };
    let mut visit = Visit::new(site, location);
    if headers.get(header::ACCEPT).is_some_and(|accept| accept == "text/event-stream") {
        let events = futures::stream::unfold(visit, async |mut visit| {
            // As JSON, since an event's data cannot hold every line ending.
            let content = visit.next_content().await.map(|it| serde_json::Value::from(it).to_string());
            Some((content.map(|content| Event::default().data(content)), visit))
        });
        return Sse::new(events).keep_alive(KeepAlive::default()).into_response();
    }
    match visit.document().await {
        Ok(document) => (status, Html(document)).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
