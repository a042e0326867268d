//! The last objects that were read for each Addon. All browsers share them, and a slow cluster delays no page.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::anyhow;
use davit_engine::k8s::Object;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, timeout};

use crate::view::ObjectNode;

/// How long a result is used while its Addon does not change. Each failure in a row doubles it.
const MAX_AGE: Duration = Duration::from_secs(5);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// How long a page waits for a read that it has started.
const WAIT: Duration = Duration::from_secs(1);
/// An entry of this age belongs to no open page.
const FORGET_AFTER: Duration = Duration::from_secs(120);

/// By the Addon's UID.
#[derive(Default)]
pub(super) struct ObjectCache(Mutex<HashMap<String, watch::Sender<Entry>>>);

#[derive(Default)]
struct Entry {
    /// What the last read gave, and when it ended.
    last: Option<(Result<Vec<ObjectNode>, String>, Instant)>,
    /// The Addon's resourceVersion when the newest read began.
    version: String,
    is_reading: bool,
    failures: u32,
}

impl ObjectCache {
    /// The last result. If a new one is due, `read` runs in the background; it must end by itself.
    pub(super) async fn get(
        &self,
        addon: &Object,
        read: impl Future<Output = anyhow::Result<Vec<ObjectNode>>> + Send + 'static,
    ) -> anyhow::Result<Vec<ObjectNode>> {
        let entry = {
            let mut entries = self.0.lock().await;
            entries.retain(|_, entry| entry.borrow().age().is_none_or(|age| age < FORGET_AFTER));
            entries.entry(addon.uid().into()).or_default().clone()
        };
        if entry.send_if_modified(|entry| entry.start_if_due(addon.resource_version())) {
            let (has_failed, shared) = (entry.borrow().failures > 0, entry.clone());
            let task = tokio::spawn(async move {
                let result = read.await.map_err(|error| format!("{error:#}"));
                shared.send_modify(|entry| entry.finish(result));
            });
            if !has_failed {
                let _ = timeout(WAIT, task).await;
            }
        }
        let last = entry.borrow().last.clone();
        last.ok_or_else(|| anyhow!("the cluster has not answered yet"))?.0.map_err(anyhow::Error::msg)
    }
}

impl Entry {
    fn age(&self) -> Option<Duration> {
        self.last.as_ref().map(|(_, time)| time.elapsed())
    }

    fn start_if_due(&mut self, version: &str) -> bool {
        let max_age = MAX_AGE.saturating_mul(2_u32.saturating_pow(self.failures)).min(MAX_BACKOFF);
        let has_changed = self.failures == 0 && self.version != version;
        let is_due = !self.is_reading && (has_changed || self.age().is_none_or(|age| age >= max_age));
        if is_due {
            (self.is_reading, self.version) = (true, version.into());
        }
        is_due
    }

    fn finish(&mut self, result: Result<Vec<ObjectNode>, String>) {
        self.failures = if result.is_ok() { 0 } else { self.failures.saturating_add(1) };
        (self.last, self.is_reading) = (Some((result, Instant::now())), false);
    }
}
