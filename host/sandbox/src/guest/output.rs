//! What a guest prints, on stdout, on stderr or through `log`.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::text;

/// How many bytes of one call's output are kept, and how many of their lines are logged.
const CAPACITY: usize = 16 << 10;
const MAX_LINES: usize = 100;
/// How many bytes from the end of the output are quoted in a trap's message.
const TRAP_EXCERPT_BYTES: usize = 512;

/// A ring buffer with the end of a call's output. A write never blocks or fails: it drops the oldest bytes.
#[derive(Clone, Default)]
pub(super) struct GuestOutput(Arc<Mutex<VecDeque<u8>>>);

impl GuestOutput {
    pub(super) fn push(&self, bytes: &[u8]) {
        let mut tail = self.0.lock();
        tail.extend(last(bytes, CAPACITY));
        let excess = tail.len().saturating_sub(CAPACITY);
        tail.drain(..excess);
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let output = self.tail(CAPACITY);
        let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
        last(&lines, MAX_LINES).iter().map(|line| text::printable(line, text::MAX_MESSAGE_LENGTH)).collect()
    }

    /// A cut is marked, so that the rest of a secret that it went through can be masked.
    pub(super) fn trap_excerpt(&self) -> Option<String> {
        let mark = if self.0.lock().len() > TRAP_EXCERPT_BYTES { "…" } else { "" };
        let excerpt = text::printable(&self.tail(TRAP_EXCERPT_BYTES), TRAP_EXCERPT_BYTES);
        (!excerpt.is_empty()).then(|| format!("{mark}{excerpt}"))
    }

    fn tail(&self, bytes: usize) -> String {
        String::from_utf8_lossy(last(self.0.lock().make_contiguous(), bytes)).into_owned()
    }
}

fn last<T>(items: &[T], count: usize) -> &[T] {
    &items[items.len().saturating_sub(count)..]
}

impl IsTerminal for GuestOutput {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for GuestOutput {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl OutputStream for GuestOutput {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.push(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(CAPACITY)
    }
}

#[async_trait]
impl Pollable for GuestOutput {
    async fn ready(&mut self) {}
}

impl AsyncWrite for GuestOutput {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.push(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_end_of_a_flood_is_kept() {
        let output = GuestOutput::default();
        (0..10_000).for_each(|number| output.push(format!("line {number}\n").as_bytes()));
        assert_eq!(output.0.lock().len(), CAPACITY);
        assert_eq!(output.lines(), (9900..10_000).map(|number| format!("line {number}")).collect::<Vec<_>>());
        let excerpt = output.trap_excerpt().unwrap();
        assert!(excerpt.starts_with('…') && excerpt.ends_with("line 9998 line 9999"));
    }
}
