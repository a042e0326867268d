//! A cache of every object in a scope, in which this host's own writes are visible at once. For an object
//! of another worker that no reconcile here watches, only the key is kept.
//!
//! A store that does not fit in its cluster's memory limit drops all its objects, and answers no read until a
//! list has fitted. It never holds only some of them, since the others would seem to be absent.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use async_trait::async_trait;
use davit_api::keys;
use davit_engine::k8s::{Object, ObjectRef, VersionId};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::indexer::{AddonIndexKey, Indexer};
use super::informer::{ChangeKind, ObjectChange, WatchHandler};
use super::shard::ShardFilter;
use crate::client::write::WriteResult;
use crate::client::{
    ApiClient, ApiError, CACHE_ENTRY_BYTES, Charge, DecodedObject, ObjectKey, QueryScope, SerializedObject,
    read,
};
use crate::reconcile_context::{ReconcileContext, Watchers};

/// No live watch lags this far, so a write that it has not delivered by then will never be delivered.
const MAX_WATCH_LAG: std::time::Duration = std::time::Duration::from_secs(600);

/// The topic of the watchers of the whole store.
const EVERYTHING: u64 = 0;

pub(crate) struct Store {
    scope: QueryScope,
    filter: ShardFilter,
    state: Mutex<StoreState>,
    /// By the hash of their [`StoreSelection`], which takes a tenth of the memory. A collision only causes
    /// a needless reconcile.
    watchers: Watchers<u64>,
    hasher: RandomState,
}

/// A part of a store that can be read and watched.
#[derive(Hash)]
pub(crate) enum StoreSelection {
    One(ObjectKey),
    Namespace(String),
    Indexed(AddonIndexKey),
}

#[derive(Default)]
struct StoreState {
    objects: HashMap<ObjectKey, StoreEntry>,
    /// Covers `objects`.
    charge: Charge,
    contents: Contents,
    /// The resource version that the watch has reached. `None` if the server's versions are not numbers.
    version: Option<u64>,
    /// This host's writes that the watch has not delivered yet, and when each was made.
    pending: HashMap<ObjectKey, (PendingWrite, Instant)>,
    indexer: Indexer,
    /// The UIDs of the objects that were seen being deleted with `--cascade=orphan`, until they are gone.
    orphaning: HashSet<String>,
    new_keys: Vec<mpsc::UnboundedSender<ObjectKey>>,
}

#[derive(Default)]
enum Contents {
    #[default]
    Complete,
    /// The objects were dropped to make room for a new list, which has not completed.
    Listing,
    /// The objects were dropped because of this refusal.
    TooLarge(ApiError),
}

enum StoreEntry {
    Full(SerializedObject),
    /// The shard filter excludes the object, so only its resource version is kept.
    Omitted(Option<u64>),
}

impl StoreEntry {
    fn size(&self, key: &ObjectKey) -> usize {
        let object = if let Self::Full(object) = self { object.cached_size() } else { CACHE_ENTRY_BYTES };
        object + key.namespace.len() + key.name.len()
    }
}

/// What a store returns for one object.
pub(crate) enum StoreItem {
    Full(SerializedObject),
    /// The object is omitted. Read it from the API server, and pass it to [`Store::fill_omitted`].
    Omitted(ObjectKey),
}

enum PendingWrite {
    /// Until the watch reaches this version, reads return the write's result. `None` if the write took the
    /// object out of the store's scope.
    Known(u64, Option<SerializedObject>),
    /// Until the watch reaches this version, reads must go to the API server: the write used another API
    /// version, its resource version is not a number, or the store has dropped its objects.
    Unknown(u64),
    /// A deletion has no resource version, so the object with this UID is hidden until the watch reports it
    /// deleted.
    Deleted(String),
}

impl Store {
    pub(super) fn new(scope: QueryScope, filter: ShardFilter) -> Self {
        let (state, watchers, hasher) = Default::default();
        Self { scope, filter, state, watchers, hasher }
    }

    /// The scope in which to read one object as this store would return it.
    pub(crate) fn scope_of(&self, key: &ObjectKey) -> QueryScope {
        self.scope.at(key)
    }

    /// Registers the reconcile as a watcher of `selection`. Returns whether the registration is new.
    pub(crate) fn watch(&self, selection: &StoreSelection, ctx: &ReconcileContext) -> bool {
        self.watchers.add(self.hasher.hash_one(selection), ctx)
    }

    /// Registers the reconcile as a watcher of every object.
    pub(crate) fn watch_all(&self, ctx: &ReconcileContext) {
        self.watchers.add(EVERYTHING, ctx);
    }

    /// Whether no object exists, according to the watch.
    pub(crate) fn is_empty(&self) -> bool {
        self.state.lock().objects.is_empty()
    }

    /// `None` if the read must go to the API server. Pending writes are not indexed, so a read by index
    /// also returns every Addon in the namespace that has one.
    pub(crate) fn get(&self, selection: &StoreSelection) -> Option<Vec<StoreItem>> {
        let state = self.state.lock();
        let written = state.pending.keys();
        state.get(match selection {
            StoreSelection::One(key) => [key].into(),
            StoreSelection::Namespace(name) => {
                state.objects.keys().chain(written).filter(|key| key.namespace == *name).collect()
            }
            StoreSelection::Indexed(index_key) => state
                .indexer
                .addons(index_key)
                .chain(written.filter(|key| key.namespace == index_key.namespace()))
                .collect(),
        })
    }

    /// Whether the scope includes `target`, labels aside.
    pub(crate) fn covers(&self, target: &ObjectRef) -> bool {
        let query = &self.scope.query;
        (&query.api_version, &query.kind) == (&target.api_version, &target.kind)
            && (query.namespace.is_empty() || query.namespace == target.namespace)
            && query.name.as_ref().is_none_or(|name| *name == target.name)
    }

    /// Watches `target`, and says whether a read would return this version of it.
    pub(crate) fn watch_is_at(&self, target: &ObjectRef, version: VersionId, ctx: &ReconcileContext) -> bool {
        let selection = StoreSelection::One(ObjectKey::new(&target.namespace, &target.name));
        self.watch(&selection, ctx);
        let (StoreSelection::One(key), state) = (&selection, self.state.lock()) else { return false };
        let cached = match state.pending.get(key) {
            Some((PendingWrite::Known(_, written), _)) => written.as_ref(),
            Some(_) => None,
            None => state.full(key),
        };
        state.is_complete() && cached.is_some_and(|cached| cached.version == Some(version))
    }

    /// Whether the object exists, according to the watch.
    pub(crate) fn contains(&self, key: &ObjectKey) -> bool {
        self.state.lock().objects.contains_key(key)
    }

    /// Whether the watch has ever delivered this object as being deleted with the finalizer `orphan`.
    pub(crate) fn saw_orphan_finalizer(&self, uid: &str) -> bool {
        self.state.lock().orphaning.contains(uid)
    }

    /// The object as the watch last delivered it. It may be stale, and this registers no watcher, so use it
    /// only as a hint.
    pub(crate) fn peek(&self, key: &ObjectKey) -> Option<Object> {
        let serialized = self.state.lock().full(key).cloned();
        serialized?.to_object().ok()
    }

    /// Yields the key of every object that is cached in full: first the present ones, then each as it is
    /// added.
    pub(crate) fn new_keys(&self) -> mpsc::UnboundedReceiver<ObjectKey> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let mut state = self.state.lock();
        let present = state.objects.keys().filter(|key| state.full(key).is_some());
        present.for_each(|key| drop(sender.send(key.clone())));
        state.new_keys.push(sender);
        receiver
    }

    /// The Addons with this index key that the shard filter has omitted.
    pub(crate) fn omitted(&self, index_key: &AddonIndexKey) -> Vec<ObjectKey> {
        let state = self.state.lock();
        state.indexer.addons(index_key).filter(|key| state.is_omitted(key)).cloned().collect()
    }

    pub(super) fn is_omitted(&self, key: &ObjectKey) -> bool {
        self.state.lock().is_omitted(key)
    }

    /// Caches an object that was omitted, if it is at the version that the watch last delivered. Any other
    /// version is left for the watch to deliver.
    pub(crate) fn fill_omitted(&self, item: &DecodedObject) {
        let (key, version) = (ObjectKey::of(&item.object), version_of(item));
        let mut state = self.state.lock();
        if matches!(state.objects.get(&key), Some(StoreEntry::Omitted(cached @ Some(_))) if *cached == version)
        {
            state.insert(key, StoreEntry::Full(serialize_trimmed(item.clone())));
        }
    }

    /// Nobody asks this of an addon's objects, and their cluster must not be able to fill the set.
    fn is_orphaning(&self, object: &Object) -> bool {
        !self.scope.query.labels.contains_key(keys::MANAGED)
            && object.is_terminating()
            && object.items("/metadata/finalizers").iter().any(|name| name == "orphan")
    }

    fn entry(&self, item: DecodedObject, index_keys: &[AddonIndexKey]) -> StoreEntry {
        let is_watched = |topic| self.watchers.has(&topic);
        if self.filter.includes(&item.object)
            || self.topics(ObjectKey::of(&item.object), index_keys).any(is_watched)
        {
            StoreEntry::Full(serialize_trimmed(item))
        } else {
            StoreEntry::Omitted(version_of(&item))
        }
    }

    /// The hash of every selection that contains the object.
    fn topics(&self, key: ObjectKey, index_keys: &[AddonIndexKey]) -> impl Iterator<Item = u64> {
        let by_key = [StoreSelection::Namespace(key.namespace.clone()), StoreSelection::One(key)];
        let selections = index_keys.iter().cloned().map(StoreSelection::Indexed).chain(by_key);
        selections.map(|selection| self.hasher.hash_one(selection))
    }

    /// Records one of this host's writes, so that later reads see it even before the watch delivers it.
    pub(super) fn record_write(&self, key: &ObjectKey, result: &WriteResult) {
        let query = &self.scope.query;
        let is_elsewhere = !query.namespace.is_empty() && query.namespace != key.namespace;
        if is_elsewhere || query.name.as_ref().is_some_and(|name| *name != key.name) {
            return;
        }
        let is_complete = self.state.lock().is_complete();
        let pending = match result {
            WriteResult::Gone { uid } => PendingWrite::Deleted(uid.clone()),
            WriteResult::Stored(item) => match item.object.resource_version().parse() {
                Ok(version) if is_complete && item.object.api_version() == query.api_version => {
                    PendingWrite::Known(
                        version,
                        query.matches(&item.object).then(|| serialize_trimmed(item.clone())),
                    )
                }
                version => PendingWrite::Unknown(version.unwrap_or(u64::MAX)),
            },
        };
        let mut state = self.state.lock();
        let is_superseded = |(earlier, _): &(PendingWrite, _)| earlier.version() > pending.version();
        if pending.version().is_some() && state.pending.get(key).is_some_and(is_superseded) {
            return;
        }
        if pending.is_observed_at(state.version) {
            state.pending.remove(key);
        } else {
            state.pending.insert(key.clone(), (pending, Instant::now()));
        }
    }
}

impl PendingWrite {
    fn version(&self) -> Option<u64> {
        match self {
            Self::Known(version, _) | Self::Unknown(version) => Some(*version),
            Self::Deleted(_) => None,
        }
    }

    fn is_observed_at(&self, watched: Option<u64>) -> bool {
        self.version().is_some_and(|version| Some(version) <= watched)
    }
}

impl StoreState {
    fn is_complete(&self) -> bool {
        matches!(self.contents, Contents::Complete)
    }

    fn drop_objects(&mut self, contents: Contents) {
        (self.objects, self.indexer, self.charge) = Default::default();
        self.contents = contents;
    }

    fn get(&self, keys: BTreeSet<&ObjectKey>) -> Option<Vec<StoreItem>> {
        if !self.is_complete() {
            return None;
        }
        let mut found = Vec::new();
        for key in keys {
            match (self.pending.get(key).map(|(pending, _)| pending), self.objects.get(key)) {
                (Some(PendingWrite::Known(_, object)), _) => {
                    found.extend(object.clone().map(StoreItem::Full))
                }
                (None, Some(StoreEntry::Full(cached))) => found.push(StoreItem::Full(cached.clone())),
                (None, Some(StoreEntry::Omitted(_))) => found.push(StoreItem::Omitted(key.clone())),
                (None | Some(PendingWrite::Deleted(_)), None) => {}
                (Some(PendingWrite::Deleted(uid)), Some(StoreEntry::Full(cached))) if cached.has_uid(uid) => {
                }
                // An object with the same name as a deleted one may be older or newer than the deletion.
                (Some(PendingWrite::Deleted(_) | PendingWrite::Unknown(_)), _) => return None,
            }
        }
        Some(found)
    }

    fn full(&self, key: &ObjectKey) -> Option<&SerializedObject> {
        match self.objects.get(key)? {
            StoreEntry::Full(serialized) => Some(serialized),
            StoreEntry::Omitted(_) => None,
        }
    }

    fn is_omitted(&self, key: &ObjectKey) -> bool {
        matches!(self.objects.get(key), Some(StoreEntry::Omitted(_)))
    }

    fn insert(&mut self, key: ObjectKey, entry: StoreEntry) {
        if self.resize_for(&key, entry.size(&key)) {
            self.announce_if_new(&key, &entry);
            self.objects.insert(key, entry);
        }
    }

    fn remove(&mut self, key: &ObjectKey) {
        self.resize_for(key, 0);
        self.objects.remove(key);
    }

    /// Charges for the object at its new size. Returns whether the store is still complete.
    fn resize_for(&mut self, key: &ObjectKey, size: usize) -> bool {
        let old_size = self.objects.get(key).map_or(0, |entry| entry.size(key));
        if self.is_complete()
            && let Err(refusal) = self.charge.resize(self.charge.bytes() - old_size + size)
        {
            self.drop_objects(Contents::TooLarge(refusal));
        }
        self.is_complete()
    }

    /// Call this before storing `entry`. It sends the key to `new_keys` if the object was not cached in
    /// full before.
    fn announce_if_new(&self, key: &ObjectKey, entry: &StoreEntry) {
        if matches!(entry, StoreEntry::Omitted(_)) || self.full(key).is_some() {
            return;
        }
        for new_keys in &self.new_keys {
            // The receiver may have been dropped.
            let _ = new_keys.send(key.clone());
        }
    }
}

#[async_trait]
impl WatchHandler for Store {
    const ACCEPT: &str = "application/json";
    const NAME: &str = "watch";

    async fn relist(&self, api: &ApiClient, scope: &QueryScope) -> Result<String, ApiError> {
        let (started, mut objects, mut indexer) = (Instant::now(), HashMap::new(), Indexer::default());
        let (mut orphaning, mut charge) = (HashSet::new(), api.budget().cache_charge());
        // Otherwise a store that takes half of the limit could never be listed again.
        if api.budget().is_limited() {
            self.state.lock().drop_objects(Contents::Listing);
        }
        let on_item = |item: DecodedObject| {
            if self.is_orphaning(&item.object) || self.saw_orphan_finalizer(item.object.uid()) {
                orphaning.insert(item.object.uid().to_owned());
            }
            let (key, object_keys) = (ObjectKey::of(&item.object), AddonIndexKey::all_of(&item.object));
            indexer.replace(&key, &object_keys);
            let entry = self.entry(item, &object_keys);
            charge.grow(entry.size(&key))?;
            objects.insert(key, entry);
            Ok(())
        };
        let version = read::list(api, scope, on_item).await?;
        let mut state = self.state.lock();
        objects.iter().for_each(|(key, entry)| state.announce_if_new(key, entry));
        (state.objects, state.indexer, state.orphaning) = (objects, indexer, orphaning);
        (state.charge, state.contents) = (charge, Contents::Complete);
        state.pending.retain(|_, (_, written_at)| *written_at >= started);
        drop(state);
        self.on_bookmark(&version);
        Ok(version)
    }

    fn on_change(&self, ObjectChange { item, kind }: ObjectChange) {
        let is_deletion = kind == ChangeKind::Deleted;
        let (key, version) = (ObjectKey::of(&item.object), version_of(&item));
        let gone_uid = is_deletion.then(|| item.object.uid().to_owned());
        let orphaning_uid = self.is_orphaning(&item.object).then(|| item.object.uid().to_owned());
        let index_keys = if is_deletion { Vec::new() } else { AddonIndexKey::all_of(&item.object) };
        let entry = (!is_deletion).then(|| self.entry(item, &index_keys));
        let mut state = self.state.lock();
        // The watchers are about to read, and must not get the result of a write that this event
        // supersedes.
        let is_observed = |(pending, _): &(PendingWrite, _)| match pending {
            PendingWrite::Deleted(uid) => Some(uid) == gone_uid.as_ref(),
            _ => pending.is_observed_at(version),
        };
        if state.pending.get(&key).is_some_and(is_observed) {
            state.pending.remove(&key);
        }
        state.version = version;
        match &gone_uid {
            Some(uid) => drop(state.orphaning.remove(uid)),
            None => state.orphaning.extend(orphaning_uid),
        }
        match entry {
            None => state.remove(&key),
            Some(entry) => state.insert(key.clone(), entry),
        }
        let previous_keys = state.indexer.replace(&key, &index_keys);
        drop(state);
        self.topics(key, &[index_keys, previous_keys].concat())
            .chain([EVERYTHING])
            .for_each(|topic| self.watchers.enqueue(&topic));
    }

    fn check_memory(&self) -> Result<(), ApiError> {
        match &self.state.lock().contents {
            Contents::TooLarge(refusal) => Err(refusal.clone()),
            Contents::Complete | Contents::Listing => Ok(()),
        }
    }

    fn on_bookmark(&self, version: &str) {
        let (mut state, version, now) = (self.state.lock(), version.parse().ok(), Instant::now());
        state.version = version;
        state.pending.retain(|_, (pending, written_at)| {
            !pending.is_observed_at(version) && now - *written_at < MAX_WATCH_LAG
        });
        state.pending.shrink_to_fit();
    }

    fn on_gap(&self) {
        self.watchers.enqueue_all();
    }
}

fn version_of(item: &DecodedObject) -> Option<u64> {
    item.object.resource_version().parse().ok()
}

/// Drops `managedFields`, which is often half of an object. A managed object loses only the entries for its
/// status, because drift detection and upgrades need the others.
fn serialize_trimmed(mut item: DecodedObject) -> SerializedObject {
    const PATH: [&str; 2] = ["metadata", "managedFields"];
    if let Some(Value::Array(mut entries)) = item.object.remove(&PATH)
        && item.object.label(keys::MANAGED).is_some()
    {
        entries.retain(|entry| entry["subresource"] != "status");
        item.object.set(&PATH, entries);
    }
    item.to_serialized()
}
