//! Waiting for a condition.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep, timeout};

/// How long a wait lasts. Only a failing test takes this long, so it allows for a heavily loaded machine.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

/// Repeats `attempt` until it succeeds. Once [`WAIT_TIMEOUT`] runs out, returns its last error.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    let mut pause = Duration::from_millis(20);
    loop {
        match timeout(WAIT_TIMEOUT, attempt()).await.unwrap_or_else(|silence| Err(silence.into())) {
            Ok(value) => return Ok(value),
            Err(error) if Instant::now() >= deadline => {
                return Err(error.context(format!("waited {WAIT_TIMEOUT:?} for {what}")));
            }
            Err(_) => sleep(pause).await,
        }
        pause = (pause * 3 / 2).min(Duration::from_millis(200));
    }
}
