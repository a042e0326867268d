//! The informers of one cluster, started on demand and stopped when unused.
//!
//! Each watches as one user and serves only that user. So the API server's RBAC, not the host, decides what
//! a tenant can see.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use davit_api::{API_VERSION, keys};
use davit_engine::k8s::{Object, Query};
use parking_lot::Mutex;

use super::informer::{Informer, WatchHandler};
use super::label_index::LabelIndex;
use super::query::QueryCache;
use super::shard::ShardFilter;
use super::store::Store;
use crate::client::write::WriteResult;
use crate::client::{ApiClient, ObjectKey, QueryScope};

/// An unused informer is kept for one or two of these intervals, so that deleting and recreating an Addon
/// causes no relist.
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);
/// The kinds and plurals for which `--cascade=orphan` is heeded.
const ORPHANING_KINDS: [(&str, &str); 2] = [("Addon", "addons"), ("AddonSet", "addonsets")];
/// How often, and how many times, to look whether a watch has caught up with a write.
const CATCH_UP_INTERVAL: Duration = Duration::from_millis(20);
const MAX_CATCH_UP_CHECKS: u32 = 500;

#[derive(Default)]
pub(crate) struct ClusterCaches {
    stores: Mutex<WatchRegistry<Store>>,
    query_caches: Mutex<WatchRegistry<QueryCache>>,
    label_indexes: Mutex<WatchRegistry<LabelIndex>>,
    /// The informer for Addons, on a worker's connection to the hub. An object that an Addon manages is
    /// cached only if that Addon is.
    addons: OnceLock<Arc<Informer<Store>>>,
}

impl ClusterCaches {
    /// From now on, stores omit other workers' Addons and the objects that those manage.
    pub(crate) fn restrict_to(&self, worker: &str, api: &ApiClient, addons: &QueryScope) {
        let handler = || Store::new(addons.clone(), ShardFilter::Labelled(worker.into()));
        self.addons.get_or_init(|| self.stores.lock().get(api, addons, handler));
    }

    pub(crate) fn store(&self, api: &ApiClient, scope: &QueryScope) -> Arc<Informer<Store>> {
        let handler = || {
            let filter = match self.addons.get().cloned() {
                Some(addons) if scope.query.labels.contains_key(keys::MANAGED) => {
                    ShardFilter::ByOwner { is_omitted: Box::new(move |addon| addons.is_omitted(addon)) }
                }
                _ => ShardFilter::All,
            };
            Store::new(scope.clone(), filter)
        };
        self.stores.lock().get(api, scope, handler)
    }

    pub(crate) fn query_cache(&self, api: &ApiClient, scope: &QueryScope) -> Arc<Informer<QueryCache>> {
        self.query_caches.lock().get(api, scope, QueryCache::default)
    }

    pub(crate) fn label_index(
        &self,
        api: &ApiClient,
        scope: &QueryScope,
        label: &str,
    ) -> Arc<Informer<LabelIndex>> {
        self.label_indexes
            .lock()
            .get(api, &scope.whole_namespace().having_label(label), || LabelIndex::new(label))
    }

    /// Tells the caches of a kind about a write. A cache that starts later lists later, and so sees the
    /// write anyway.
    pub(crate) fn record_write(&self, scope: &QueryScope, key: &ObjectKey, result: &WriteResult) {
        let (stores, query_caches) =
            (self.stores.lock().covering(scope), self.query_caches.lock().covering(scope));
        stores.iter().for_each(|store| store.record_write(key, result));
        query_caches.iter().for_each(|query_cache| query_cache.record_write(key, result));
    }

    /// Whether a watch has delivered the Addon or AddonSet with this UID with the finalizer `orphan`.
    pub(crate) fn saw_orphan_finalizer(&self, uid: &str) -> bool {
        ORPHANING_KINDS.iter().any(|(kind, plural)| {
            let scope = QueryScope::known(Query::all(API_VERSION, kind, ""), plural);
            let stores = self.stores.lock().covering(&scope);
            stores.iter().any(|store| store.saw_orphan_finalizer(uid))
        })
    }

    /// If a write has returned an Addon or AddonSet that is being deleted, waits until the watch shows that
    /// too. Otherwise a reconcile could act on the deletion before [`Self::saw_orphan_finalizer`] knows of it.
    pub(crate) async fn wait_for_deletion_event(&self, scope: &QueryScope, written: &Object) {
        let is_orphanable = ORPHANING_KINDS.iter().any(|(kind, _)| written.kind() == *kind);
        if !is_orphanable || written.api_version() != API_VERSION || !written.is_terminating() {
            return;
        }
        let (stores, key) = (self.stores.lock().covering(scope), ObjectKey::of(written));
        let lags = |store: &Arc<Informer<Store>>| {
            store.is_live()
                && store.peek(&key).is_some_and(|it| it.uid() == written.uid() && !it.is_terminating())
        };
        for _ in 0..MAX_CATCH_UP_CHECKS {
            if !stores.iter().any(lags) {
                return;
            }
            tokio::time::sleep(CATCH_UP_INTERVAL).await;
        }
    }

    pub(crate) async fn keep_sweeping(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            self.stores.lock().sweep();
            self.label_indexes.lock().sweep();
            let mut query_caches = self.query_caches.lock();
            query_caches.sweep();
            query_caches.0.values().flat_map(HashMap::values).for_each(|entry| entry.informer.sweep());
        }
    }
}

/// The namespace is empty for a watch on all namespaces.
type KindAndNamespace = (String, String);
/// The user is `None` for the host itself.
type ScopeAndUser = (QueryScope, Option<Arc<str>>);

struct WatchRegistry<H>(HashMap<KindAndNamespace, HashMap<ScopeAndUser, RegisteredInformer<H>>>);

struct RegisteredInformer<H> {
    informer: Arc<Informer<H>>,
    was_used: bool,
}

impl<H> Default for WatchRegistry<H> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<H: WatchHandler> WatchRegistry<H> {
    fn get(&mut self, api: &ApiClient, scope: &QueryScope, handler: impl FnOnce() -> H) -> Arc<Informer<H>> {
        let bucket = self.0.entry((scope.query.kind.clone(), scope.query.namespace.clone())).or_default();
        let entry =
            bucket.entry((scope.clone(), api.account().cloned())).or_insert_with(|| RegisteredInformer {
                informer: Arc::new(Informer::start(api.clone(), scope.clone(), handler())),
                was_used: true,
            });
        entry.was_used = true;
        entry.informer.clone()
    }

    /// The informers that may cover an object, at any API version and as any user.
    fn covering(&self, object: &QueryScope) -> Vec<Arc<Informer<H>>> {
        let mut namespaces = vec!["", &object.query.namespace];
        namespaces.dedup();
        let bucket = |namespace: &str| self.0.get(&(object.query.kind.clone(), namespace.to_owned()));
        let entries = namespaces.into_iter().filter_map(bucket).flatten();
        let of_group = entries.filter(|((scope, _), _)| scope.group() == object.group());
        of_group.map(|(_, entry)| entry.informer.clone()).collect()
    }

    fn sweep(&mut self) {
        self.0.retain(|_, bucket| {
            bucket.retain(|_, entry| {
                let is_held = Arc::strong_count(&entry.informer) > 1;
                std::mem::replace(&mut entry.was_used, is_held) || is_held
            });
            !bucket.is_empty()
        });
    }
}
