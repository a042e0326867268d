//! Obeys `Retry-After`.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};
use reqwest::{Response, StatusCode, Url};
use tokio::time::Instant;

/// The length of Docker Hub's window. A server that asks for more is taken to be mistaken.
const MAX_WAIT: Duration = Duration::from_hours(6);

/// The servers that have asked to be left alone. Clones share them, so one answer holds back every source
/// that uses the same server with the same credentials.
#[derive(Clone, Default)]
pub(crate) struct Throttle {
    waits: Arc<Mutex<HashMap<(String, u64), Wait>>>,
    user: u64,
}

struct Wait {
    until: Instant,
    message: String,
}

impl Throttle {
    /// Limits are counted for each user, so signing in must end a wait that was meant for anonymous requests.
    pub(crate) fn for_user(&self, credentials: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        credentials.hash(&mut hasher);
        Self { user: hasher.finish(), ..self.clone() }
    }

    /// Fails while the server of `url` must not be asked.
    pub(super) fn check(&self, url: &Url) -> Result<(), String> {
        let mut waits = self.waits.lock();
        waits.retain(|_, wait| Instant::now() < wait.until);
        waits.get(&self.key(url)).map_or(Ok(()), |wait| Err(wait.message.clone()))
    }

    /// Fails if `response`, to a request that began at `url`, asks to wait.
    pub(super) fn observe(&self, url: &Url, response: &Response) -> Result<(), String> {
        let status = response.status();
        let wait = retry_after(response.headers()).filter(|_| status.as_u16() >= 400);
        let refusal = format!("{} answers with HTTP status {}", super::host(url), status.as_u16());
        match wait {
            Some(wait) => {
                let message = format!("{refusal}; it is not asked again before its Retry-After has passed");
                let wait = Wait { until: Instant::now() + wait.min(MAX_WAIT), message: message.clone() };
                self.waits.lock().insert(self.key(url), wait);
                Err(message)
            }
            None if status == StatusCode::TOO_MANY_REQUESTS => Err(format!("{refusal}: too many requests")),
            None => Ok(()),
        }
    }

    fn key(&self, url: &Url) -> (String, u64) {
        (url.origin().ascii_serialization(), self.user)
    }
}

/// The header is a number of seconds, or a time on the server's clock.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let time = |name| httpdate::parse_http_date(text(name)?).ok();
    let seconds = text(RETRY_AFTER)?.parse().ok().map(Duration::from_secs);
    seconds.or_else(|| time(RETRY_AFTER)?.duration_since(time(DATE).unwrap_or_else(SystemTime::now)).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_server_is_left_alone_for_as_long_as_it_asks() {
        let url = |text| Url::parse(text).unwrap();
        let (asked, other) = (url("https://a.example/one"), url("https://a.example/two"));
        for (status, header, seconds) in
            [(429, "600", 600), (503, "Thu, 01 Jan 2026 00:02:00 GMT", 120), (429, "99999999999", 6 * 3600)]
        {
            let response = axum::http::Response::builder().status(status).header(RETRY_AFTER, header);
            let response = response.header(DATE, "Thu, 01 Jan 2026 00:00:00 GMT").body("").unwrap();
            let throttle = Throttle::default();
            let refusal = throttle.observe(&asked, &response.into());
            tokio::time::advance(Duration::from_secs(seconds - 1)).await;
            assert!(refusal.is_err() && throttle.check(&other) == refusal);
            assert_eq!(throttle.check(&url("https://b.example")), Ok(()));
            assert_eq!(throttle.for_user("someone").check(&asked), Ok(()));
            tokio::time::advance(Duration::from_secs(1)).await;
            assert_eq!(throttle.check(&asked), Ok(()));
        }
    }
}
