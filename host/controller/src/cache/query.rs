//! Caches the results of the queries that reconciles watch.
//!
//! A metadata-only watch over a wider scope invalidates the results. So any number of watched objects share
//! one watch request, and objects that nobody asked for, above all Secrets, are never held in memory.
//!
//! A query for metadata only is compared with each event, and stays valid unless the event changes its result.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use davit_engine::k8s::Query;
use parking_lot::{Mutex, MutexGuard};

use super::informer::{ChangeKind, ObjectChange, WatchHandler};
use crate::client::write::WriteResult;
use crate::client::{ApiError, Charge, DecodedObject, MemoryBudget, ObjectKey, SerializedObject};
use crate::reconcile_context::{ReconcileContext, Watchers};

/// Bounds the events that are kept for a query whose reads keep failing.
const MAX_UNCHECKED: usize = 10_000;

#[derive(Default)]
pub(crate) struct QueryCache {
    /// By the object name that the query selects, if any.
    entries: Mutex<HashMap<Option<String>, Vec<Weak<CachedQuery>>>>,
}

/// The result of one query. It lives for as long as a reconcile watches it.
pub(crate) struct CachedQuery {
    query: Query,
    budget: MemoryBudget,
    state: Mutex<CachedQueryState>,
    watchers: Watchers,
}

#[derive(Default)]
struct CachedQueryState {
    /// Counts invalidations, so that a read that raced with a change is not cached.
    epoch: u64,
    objects: Option<BTreeMap<ObjectKey, SerializedObject>>,
    /// While no metadata is cached: what the last event of each object says that the result has for it.
    ///
    /// If these events invalidated the query, the heartbeats of a few hundred Nodes would outrun every read.
    unchecked: BTreeMap<ObjectKey, Option<SerializedObject>>,
    /// Covers `objects` and `unchecked`.
    charge: Option<Charge>,
}

pub(crate) enum QueryLookup {
    Hit(Vec<SerializedObject>),
    /// Read from the API server, and pass this epoch to [`CachedQuery::fill`].
    Miss(u64),
}

impl QueryCache {
    /// The entry for `query`, which is created empty, and within `budget`, if there is none.
    pub(crate) fn entry(&self, query: &Query, budget: &MemoryBudget) -> Arc<CachedQuery> {
        let mut entries = self.entries.lock();
        let same_name = entries.entry(query.name.clone()).or_default();
        let existing = same_name.iter().filter_map(Weak::upgrade).find(|entry| entry.query == *query);
        existing.unwrap_or_else(|| {
            let entry = Arc::new(CachedQuery {
                query: query.clone(),
                budget: budget.for_consumer(format_args!("the cached read of {query}")),
                state: Mutex::default(),
                watchers: Watchers::default(),
            });
            same_name.push(Arc::downgrade(&entry));
            entry
        })
    }

    /// Invalidates the results that one of this host's writes affects, so that later reads see the write.
    pub(super) fn record_write(&self, key: &ObjectKey, result: &WriteResult) {
        let current = match result {
            WriteResult::Stored(item) => Some(item),
            WriteResult::Gone { .. } => None,
        };
        self.for_each_candidate(key, |entry| entry.invalidate_for(key, current));
    }

    /// Drops the entries that no reconcile watches.
    pub(super) fn sweep(&self) {
        self.entries.lock().retain(|_, same_name| {
            same_name.retain(|entry| entry.strong_count() > 0);
            !same_name.is_empty()
        });
    }

    /// Visits the queries that could select an object of this name.
    fn for_each_candidate(&self, key: &ObjectKey, visit: impl Fn(&CachedQuery)) {
        let entries = self.entries.lock();
        let candidates = [Some(key.name.clone()), None].into_iter().filter_map(|name| entries.get(&name));
        candidates.flatten().filter_map(Weak::upgrade).for_each(|entry| visit(&entry));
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
            Some(objects) => QueryLookup::Hit(objects.values().cloned().collect()),
            None => QueryLookup::Miss(state.epoch),
        }
    }

    /// Fails if the result does not fit in memory. A change may then go unreported, so the reader must poll.
    pub(crate) fn fill(&self, epoch: u64, items: &[DecodedObject]) -> Result<(), ApiError> {
        let objects: BTreeMap<_, _> =
            items.iter().map(|item| (ObjectKey::of(&item.object), item.to_serialized())).collect();
        let mut state = self.state.lock();
        if state.epoch != epoch {
            return Ok(());
        }
        let unchecked = std::mem::take(&mut state.unchecked);
        // Another reconcile may have filled it since, and so used up an event that this read came too early for.
        let is_outdated = state.objects.as_ref().is_some_and(|cached| *cached != objects)
            || unchecked.iter().any(|(key, seen)| objects.get(key) != seen.as_ref());
        if is_outdated {
            self.invalidate_locked(state);
            return Ok(());
        }
        let size = objects.values().map(SerializedObject::cached_size).sum();
        self.charge(&mut state).resize(size).inspect_err(|refusal| self.budget.report(refusal))?;
        self.budget.report_recovery();
        state.objects = Some(objects);
        Ok(())
    }

    fn charge<'a>(&self, state: &'a mut CachedQueryState) -> &'a mut Charge {
        state.charge.get_or_insert_with(|| self.budget.cache_charge())
    }

    /// Takes in a watch event. `current` is None if the object was deleted.
    fn observe(&self, key: &ObjectKey, current: Option<&DecodedObject>) {
        let mut state = self.state.lock();
        if self.query.metadata_only && state.objects.is_none() && state.unchecked.len() < MAX_UNCHECKED {
            let metadata = self.metadata_of(current);
            let size = metadata.as_ref().map_or(key.name.len(), SerializedObject::cached_size);
            if self.charge(&mut state).grow(size).is_ok() {
                state.unchecked.insert(key.clone(), metadata);
                return;
            }
        }
        drop(state);
        self.invalidate_for(key, current);
    }

    /// Invalidates the result if a change to one object may affect it.
    fn invalidate_for(&self, key: &ObjectKey, current: Option<&DecodedObject>) {
        let state = self.state.lock();
        let is_affected = match &state.objects {
            // Assume that the object was in it.
            None => true,
            Some(cached) if self.query.metadata_only => cached.get(key) != self.metadata_of(current).as_ref(),
            Some(cached) => {
                cached.contains_key(key) || current.is_some_and(|it| self.query.matches(&it.object))
            }
        };
        if is_affected {
            self.invalidate_locked(state);
        }
    }

    /// What the result of a query for metadata has for this object.
    fn metadata_of(&self, current: Option<&DecodedObject>) -> Option<SerializedObject> {
        current.filter(|it| self.query.matches(&it.object)).map(|it| it.to_metadata().to_serialized())
    }

    /// Drops the result, and enqueues its watchers.
    fn invalidate(&self) {
        self.invalidate_locked(self.state.lock());
    }

    fn invalidate_locked(&self, mut state: MutexGuard<'_, CachedQueryState>) {
        *state = CachedQueryState { epoch: state.epoch + 1, ..CachedQueryState::default() };
        drop(state);
        self.watchers.enqueue_all();
    }
}

impl WatchHandler for QueryCache {
    fn on_change(&self, ObjectChange { item, kind }: ObjectChange) {
        let (key, current) = (ObjectKey::of(&item.object), (kind == ChangeKind::Updated).then_some(&item));
        self.for_each_candidate(&key, |entry| entry.observe(&key, current));
    }

    fn on_gap(&self) {
        self.entries.lock().values().flatten().filter_map(Weak::upgrade).for_each(|entry| entry.invalidate());
    }
}

#[cfg(test)]
mod tests {
    use davit_engine::k8s::{Object, ObjectRef};

    use super::*;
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
            let entry = query_cache.entry(&web_pods(), &MemoryBudget::default());
            entry.watch(&ctx);
            entry.fill(0, &[pod("a", "web")]).unwrap();

            query_cache.on_change(ObjectChange { item: changed, kind: ChangeKind::Updated });

            assert_eq!(matches!(entry.lookup(), QueryLookup::Miss(_)), invalidates);
            assert_eq!(take_notification(&trigger), invalidates);
        }
    }

    #[test]
    fn a_read_that_raced_with_a_change_is_not_cached() {
        let query_cache = QueryCache::default();
        let entry = query_cache.entry(&web_pods(), &MemoryBudget::default());
        query_cache.on_change(ObjectChange { item: pod("a", "db"), kind: ChangeKind::Updated });
        entry.fill(0, &[pod("a", "web")]).unwrap();
        assert!(matches!(entry.lookup(), QueryLookup::Miss(1)));
    }

    #[test]
    fn metadata_is_invalidated_only_by_a_change_to_it_whether_that_comes_during_the_read_or_after() {
        let mut heartbeat = pod("a", "web");
        heartbeat.object.set(&["metadata", "resourceVersion"], "2");
        let mut annotated = heartbeat.clone();
        annotated.object.set(&["metadata", "annotations", "a"], "b");
        let events = [
            (heartbeat, ChangeKind::Updated, false),
            (pod("b", "db"), ChangeKind::Updated, false),
            (annotated, ChangeKind::Updated, true),
            (pod("a", "db"), ChangeKind::Updated, true),
            (pod("b", "web"), ChangeKind::Updated, true),
            (pod("a", "web"), ChangeKind::Deleted, true),
        ];
        for (item, kind, invalidates) in events {
            for is_during_read in [true, false] {
                let (query_cache, trigger) = (QueryCache::default(), Trigger::default());
                let (ctx, entry) = (
                    ReconcileContext::new(&trigger),
                    query_cache.entry(&web_pods().metadata_only(), &MemoryBudget::default()),
                );
                entry.watch(&ctx);
                let fill = || entry.fill(0, &[pod("a", "web")]).unwrap();
                let change = || query_cache.on_change(ObjectChange { item: item.clone(), kind });
                if is_during_read {
                    (change(), fill())
                } else {
                    (fill(), change())
                };

                assert_eq!(matches!(entry.lookup(), QueryLookup::Miss(_)), invalidates);
                assert_eq!(take_notification(&trigger), invalidates);
            }
        }
    }

    #[test]
    fn of_two_reads_of_metadata_the_earlier_does_not_replace_the_later() {
        let query_cache = QueryCache::default();
        let entry = query_cache.entry(&web_pods().metadata_only(), &MemoryBudget::default());
        query_cache.on_change(ObjectChange { item: pod("a", "db"), kind: ChangeKind::Updated });
        entry.fill(0, &[]).unwrap();
        assert!(matches!(entry.lookup(), QueryLookup::Hit(_)));
        entry.fill(0, &[pod("a", "web")]).unwrap();
        assert!(matches!(entry.lookup(), QueryLookup::Miss(1)));
    }

    #[test]
    fn a_result_counts_against_the_budget_while_it_is_cached_and_one_that_does_not_fit_is_not() {
        let (query_cache, budget) = (QueryCache::default(), MemoryBudget::new(Some(2000)));
        let entry = query_cache.entry(&web_pods(), &budget);
        let pods: Vec<_> = (0..10).map(|index| pod(&index.to_string(), "web")).collect();
        assert!(entry.fill(0, &pods).is_err() && matches!(entry.lookup(), QueryLookup::Miss(0)));
        assert!(budget.excess().unwrap().contains("the cached read of Pod ns/*"));

        entry.fill(0, &pods[..2]).unwrap();
        assert!(budget.used() > 0 && budget.excess().is_none());
        query_cache.on_gap();
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn nothing_is_kept_for_a_query_that_nobody_watches() {
        let (query_cache, ctx) = (QueryCache::default(), ReconcileContext::new(&Trigger::default()));
        query_cache.entry(&web_pods(), &MemoryBudget::default()).watch(&ctx);
        query_cache.sweep();
        assert_eq!(query_cache.entries.lock().len(), 1);
        drop(ctx);
        query_cache.sweep();
        assert!(query_cache.entries.lock().is_empty());
    }
}
