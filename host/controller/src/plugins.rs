//! The loaded plugins, as reconciles read and watch them.

mod wanted;

use std::sync::Arc;

use davit_catalog::Snapshot;
use davit_engine::plugin::{Fetch, Plugin};
use parking_lot::Mutex;
use tokio::sync::watch;

use self::wanted::WantedVersions;
use crate::reconcile_context::{ReconcileContext, Watchers};

pub(crate) struct LoadedPlugins {
    updates: watch::Receiver<Arc<Snapshot>>,
    /// Reconciles read this and not `updates`. Otherwise one could see a snapshot that `refresh` skips, and
    /// would not be enqueued when a later snapshot undoes its change.
    current: Mutex<Arc<Snapshot>>,
    /// By plugin name. `None` watches the whole catalog.
    watchers: Watchers<Option<String>>,
    pub(crate) wanted: Arc<WantedVersions>,
}

impl LoadedPlugins {
    pub(crate) fn new(updates: watch::Receiver<Arc<Snapshot>>) -> Self {
        let current = Mutex::new(updates.borrow().clone());
        Self { updates, current, watchers: Watchers::default(), wanted: Arc::default() }
    }

    pub(crate) fn releases(&self, name: &str, ctx: &ReconcileContext) -> Vec<Arc<dyn Plugin>> {
        self.watchers.add(Some(name.into()), ctx);
        self.current.lock().releases(name)
    }

    /// Has `version` fetched, and kept for as long as `ctx` lives. See [`Snapshot::fetch`].
    pub(crate) fn fetch(&self, name: &str, version: &str, ctx: &ReconcileContext) -> Option<Fetch> {
        self.watchers.add(Some(name.into()), ctx);
        let fetch = self.current.lock().fetch(name, version)?;
        ctx.keep_alive(self.wanted.hold(name, version));
        Some(fetch)
    }

    pub(crate) fn all(&self, ctx: &ReconcileContext) -> Arc<Snapshot> {
        self.watchers.add(None, ctx);
        self.current.lock().clone()
    }

    /// Switches to the newest snapshot, and enqueues only the Addons whose plugin has changed.
    pub(crate) fn refresh(&self) {
        let new = self.updates.borrow().clone();
        let old = std::mem::replace(&mut *self.current.lock(), new.clone());
        self.watchers.enqueue_where(|name| {
            name.as_ref().is_none_or(|name| {
                !are_same(&old.releases(name), &new.releases(name)) || !old.has_same_fetches(&new, name)
            })
        });
    }

    pub(crate) async fn keep_current(&self) {
        let mut updates = self.updates.clone();
        loop {
            self.refresh();
            if updates.changed().await.is_err() {
                return;
            }
        }
    }
}

fn are_same(old: &[Arc<dyn Plugin>], new: &[Arc<dyn Plugin>]) -> bool {
    old.len() == new.len() && old.iter().zip(new).all(|(old, new)| Arc::ptr_eq(old, new))
}
