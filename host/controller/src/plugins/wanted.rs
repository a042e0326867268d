//! The versions that reconciles have asked for from repositories.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use davit_catalog::PluginVersions;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::reconcile_context::{ReconcileContext, Watchers};

/// How long a version is kept after its last holder has gone. A reconcile that fails early asks for nothing,
/// and that must not unload a version which the repository may not be able to serve again.
const GRACE_PERIOD: Duration = Duration::from_secs(15);

/// A plugin's name, and a version.
type Key = (String, String);

#[derive(Default)]
pub(crate) struct WantedVersions {
    table: Mutex<BTreeMap<Key, Usage>>,
    watchers: Watchers,
}

#[derive(Default)]
struct Usage {
    holders: usize,
    /// Set while there is no holder.
    expires_at: Option<Instant>,
}

/// Keeps a version wanted until it is dropped.
pub(super) struct Hold {
    versions: Arc<WantedVersions>,
    key: Key,
}

impl WantedVersions {
    pub(super) fn hold(self: &Arc<Self>, plugin: &str, version: &str) -> Hold {
        let (key, mut table) = ((plugin.to_owned(), version.to_owned()), self.table.lock());
        if !table.contains_key(&key) {
            self.watchers.enqueue_all();
        }
        let usage = table.entry(key.clone()).or_default();
        *usage = Usage { holders: usage.holders + 1, expires_at: None };
        Hold { versions: Arc::clone(self), key }
    }

    /// The versions that are wanted now, and how long it is until one of them expires. Watches them.
    pub(crate) fn current(&self, ctx: &ReconcileContext) -> (PluginVersions, Option<Duration>) {
        self.watchers.add((), ctx);
        let (now, mut table, mut versions) = (Instant::now(), self.table.lock(), PluginVersions::new());
        table.retain(|_, usage| usage.expires_at.is_none_or(|time| now < time));
        for (plugin, version) in table.keys().cloned() {
            versions.entry(plugin).or_default().insert(version);
        }
        (versions, table.values().filter_map(|usage| usage.expires_at).min().map(|time| time - now))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut table = self.versions.table.lock();
        let Some(usage) = table.get_mut(&self.key) else { return };
        usage.holders -= 1;
        if usage.holders == 0 {
            usage.expires_at = Some(Instant::now() + GRACE_PERIOD);
            self.versions.watchers.enqueue_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reconcile_context::{Trigger, take_notification};

    #[tokio::test(start_paused = true)]
    async fn a_version_is_wanted_until_a_while_after_its_last_holder_has_gone() {
        let (wanted, trigger) = (Arc::<WantedVersions>::default(), Trigger::default());
        let ctx = ReconcileContext::new(&trigger);
        assert_eq!(wanted.current(&ctx), (PluginVersions::new(), None));
        let one = PluginVersions::from([("web".into(), ["1.0.0".into()].into())]);

        let first = wanted.hold("web", "1.0.0");
        assert!(take_notification(&trigger));
        let second = wanted.hold("web", "1.0.0");
        drop(first);
        assert!(!take_notification(&trigger), "one reconcile that follows another changes nothing");
        assert_eq!(wanted.current(&ctx), (one.clone(), None));

        drop(second);
        assert!(take_notification(&trigger));
        assert_eq!(wanted.current(&ctx), (one.clone(), Some(GRACE_PERIOD)));
        let third = wanted.hold("web", "1.0.0");
        tokio::time::advance(GRACE_PERIOD).await;
        assert_eq!(wanted.current(&ctx), (one, None));
        drop(third);
        tokio::time::advance(GRACE_PERIOD).await;
        assert_eq!(wanted.current(&ctx), (PluginVersions::new(), None));
    }
}
