//! Caches the results of the queries that reconciles watch.
//!
//! A metadata-only watch over a wider scope invalidates the results. So any number of watched objects share
//! one watch request, and objects that nobody asked for, above all Secrets, are never held in memory.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use davit_engine::k8s::{Object, Query};
use parking_lot::Mutex;

use super::informer::{ObjectChange, WatchHandler};
use crate::client::write::WriteResult;
use crate::client::{DecodedObject, ObjectKey, SerializedObject};
use crate::reconcile_context::{ReconcileContext, Watchers};

#[derive(Default)]
pub(crate) struct QueryCache {
    /// By the object name that the query selects, if any.
    entries: Mutex<HashMap<Option<String>, Vec<Weak<CachedQuery>>>>,
}

/// The result of one query. It lives for as long as a reconcile watches it.
pub(crate) struct CachedQuery {
    query: Query,
    state: Mutex<CachedQueryState>,
    watchers: Watchers,
}

#[derive(Default)]
struct CachedQueryState {
    /// Counts invalidations, so that a read that raced with a change is not cached.
    epoch: u64,
    objects: Option<Vec<(ObjectKey, SerializedObject)>>,
}

pub(crate) enum QueryLookup {
    Hit(Vec<SerializedObject>),
    /// Read from the API server, and pass this epoch to [`CachedQuery::fill`].
    Miss(u64),
}

impl QueryCache {
    /// The entry for `query`, which is created empty if there is none.
    pub(crate) fn entry(&self, query: &Query) -> Arc<CachedQuery> {
        let mut entries = self.entries.lock();
        let same_name = entries.entry(query.name.clone()).or_default();
        let existing = same_name.iter().filter_map(Weak::upgrade).find(|entry| entry.query == *query);
        existing.unwrap_or_else(|| {
            let entry = Arc::new(CachedQuery {
                query: query.clone(),
                state: Mutex::default(),
                watchers: Watchers::default(),
            });
            same_name.push(Arc::downgrade(&entry));
            entry
        })
    }

    /// Invalidates the results that one of this host's writes affects, so that later reads see the write.
    pub(super) fn record_write(&self, key: &ObjectKey, result: &WriteResult) {
        let object = match result {
            WriteResult::Stored(item) => Some(&item.object),
            WriteResult::Gone { .. } => None,
        };
        self.invalidate_for(key, object);
    }

    /// Drops the entries that no reconcile watches.
    pub(super) fn sweep(&self) {
        self.entries.lock().retain(|_, same_name| {
            same_name.retain(|entry| entry.strong_count() > 0);
            !same_name.is_empty()
        });
    }

    /// Invalidates the results that a change to one object may affect, and enqueues their watchers.
    fn invalidate_for(&self, key: &ObjectKey, current: Option<&Object>) {
        let entries = self.entries.lock();
        let candidates = [Some(key.name.clone()), None].into_iter().filter_map(|name| entries.get(&name));
        for entry in candidates.flatten().filter_map(Weak::upgrade) {
            // If no result is cached, assume that the object was in it.
            let was_in_result =
                entry.state.lock().objects.as_ref().map(|all| all.iter().any(|(cached, _)| cached == key));
            if was_in_result.unwrap_or(true) || current.is_some_and(|object| entry.query.matches(object)) {
                entry.invalidate();
            }
        }
    }
}

impl CachedQuery {
    /// Registers the reconcile as a watcher, which keeps this entry alive. Returns whether that is new.
    pub(crate) fn watch(self: &Arc<Self>, ctx: &ReconcileContext) -> bool {
        let is_new = self.watchers.add((), ctx);
        if is_new {
            ctx.keep_alive(self.clone());
        }
        is_new
    }

    pub(crate) fn lookup(&self) -> QueryLookup {
        let state = self.state.lock();
        match &state.objects {
            Some(objects) => {
                QueryLookup::Hit(objects.iter().map(|(_, serialized)| serialized.clone()).collect())
            }
            None => QueryLookup::Miss(state.epoch),
        }
    }

    pub(crate) fn fill(&self, epoch: u64, items: &[DecodedObject]) {
        let objects = items.iter().map(|item| (ObjectKey::of(&item.object), item.to_serialized())).collect();
        let mut state = self.state.lock();
        if state.epoch == epoch {
            state.objects = Some(objects);
        }
    }

    fn invalidate(&self) {
        let mut state = self.state.lock();
        *state = CachedQueryState { epoch: state.epoch + 1, objects: None };
        drop(state);
        self.watchers.enqueue_all();
    }
}

impl WatchHandler for QueryCache {
    fn on_change(&self, change: ObjectChange) {
        self.invalidate_for(&ObjectKey::of(&change.item.object), Some(&change.item.object));
    }

    fn on_gap(&self) {
        self.entries.lock().values().flatten().filter_map(Weak::upgrade).for_each(|entry| entry.invalidate());
    }
}

#[cfg(test)]
mod tests {
    use davit_engine::k8s::ObjectRef;

    use super::*;
    use crate::cache::informer::ChangeKind;
    use crate::reconcile_context::{Trigger, take_notification};

    fn pod(name: &str, app: &str) -> DecodedObject {
        let mut object = Object::named(&ObjectRef::new("v1", "Pod", "ns", name));
        object.set(&["metadata", "labels", "app"], app);
        DecodedObject { object, is_complete: true }
    }

    fn web_pods() -> Query {
        Query::all("v1", "Pod", "ns").labelled("app", "web")
    }

    #[test]
    fn a_result_is_invalidated_only_by_objects_that_enter_or_leave_it() {
        for (changed, invalidates) in
            [(pod("a", "db"), true), (pod("b", "web"), true), (pod("b", "db"), false)]
        {
            let (query_cache, trigger) = (QueryCache::default(), Trigger::default());
            let ctx = ReconcileContext::new(&trigger);
            let entry = query_cache.entry(&web_pods());
            entry.watch(&ctx);
            entry.fill(0, &[pod("a", "web")]);

            query_cache.on_change(ObjectChange { item: changed, kind: ChangeKind::Updated });

            assert_eq!(matches!(entry.lookup(), QueryLookup::Miss(_)), invalidates);
            assert_eq!(take_notification(&trigger), invalidates);
        }
    }

    #[test]
    fn a_read_that_raced_with_a_change_is_not_cached() {
        let query_cache = QueryCache::default();
        let entry = query_cache.entry(&web_pods());
        query_cache.on_change(ObjectChange { item: pod("a", "db"), kind: ChangeKind::Updated });
        entry.fill(0, &[pod("a", "web")]);
        assert!(matches!(entry.lookup(), QueryLookup::Miss(1)));
    }

    #[test]
    fn nothing_is_kept_for_a_query_that_nobody_watches() {
        let (query_cache, ctx) = (QueryCache::default(), ReconcileContext::new(&Trigger::default()));
        query_cache.entry(&web_pods()).watch(&ctx);
        query_cache.sweep();
        assert_eq!(query_cache.entries.lock().len(), 1);
        drop(ctx);
        query_cache.sweep();
        assert!(query_cache.entries.lock().is_empty());
    }
}
