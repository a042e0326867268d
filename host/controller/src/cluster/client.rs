//! One reconcile's client for one cluster. It chooses the cache for each read, and tells the caches about
//! each write.

use std::sync::Arc;

use async_trait::async_trait;
use davit_api::{API_VERSION, keys};
use davit_engine::k8s::{Discovery, Object, ObjectRef, Query, VersionId, group_of};
use davit_engine::ports::{CachedRead, Cluster, ClusterError, Write};
use serde::Serialize;
use serde_json::json;

use super::connection::ClusterConnection;
use crate::cache::{
    AddonIndexKey, Informer, QueryLookup, Store, StoreItem, StoreSelection, WatchScopeFallback, WatchState,
};
use crate::client::write::WriteResult;
use crate::client::{
    ApiClient, ApiError, DecodedObject, ObjectKey, QueryScope, SerializedObject, read, write,
};
use crate::reconcile_context::ReconcileContext;

pub(crate) struct ClusterClient {
    connection: Arc<ClusterConnection>,
    api: ApiClient,
    ctx: Arc<ReconcileContext>,
    /// If set, writes fail with this message.
    read_only_reason: Option<&'static str>,
    is_cached: bool,
}

struct ManagedLocation {
    object: QueryScope,
    selection: StoreSelection,
    /// Those of the stores that could have it, the widest first.
    scopes: Vec<QueryScope>,
}

impl ClusterClient {
    /// A client that acts as the connection's own user, and registers `ctx` as a watcher of its cached reads.
    pub(crate) fn new(connection: &Arc<ClusterConnection>, ctx: &Arc<ReconcileContext>) -> Self {
        let (connection, ctx) = (connection.clone(), ctx.clone());
        Self { api: connection.api.clone(), connection, ctx, read_only_reason: None, is_cached: true }
    }

    /// Impersonates the ServiceAccount with this namespace and name in every read and write, cached or not.
    pub(crate) fn impersonating(self, account: Option<(&str, &str)>) -> Self {
        let Some((namespace, name)) = account else { return self };
        Self { api: self.api.impersonating(namespace, name), ..self }
    }

    /// For an Addon's target. On the hub too, what it reads then counts against the cluster's memory limit.
    pub(crate) fn within_budget(self) -> Self {
        Self { api: self.api.with_budget(self.connection.budget().clone()), ..self }
    }

    /// Fails every write except a dry run, with this message.
    pub(crate) fn read_only(self, cause: &'static str) -> Self {
        Self { read_only_reason: Some(cause), ..self }
    }

    /// Sends every read to the API server, and so needs no permission to watch.
    pub(crate) fn uncached(self) -> Self {
        Self { is_cached: false, ..self }
    }

    /// Replaces the status of `object` if nothing has changed since it was read.
    pub(crate) async fn replace_status(
        &self,
        object: &Object,
        status: &impl Serialize,
    ) -> Result<(), ClusterError> {
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": object.resource_version()},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.write_to("/status", Write::JsonPatch(object.reference(), patch)).await.map(drop)
    }

    /// Deletes `object` if nothing has changed since it was read. Cached reads see that only once the watch does.
    pub(crate) async fn delete_if_unchanged(&self, object: &Object) -> Result<(), ClusterError> {
        self.check_writable()?;
        let scope = self.resolve_exact_version(&object.reference()).await?;
        match write::delete_if_unchanged(&self.api, &scope.object_path(object.name()), object).await {
            Ok(()) => Ok(()),
            Err(failure) => Err(self.to_cluster_error(&scope, failure).await),
        }
    }

    /// Reads and watches exactly the Addons with this index key. Call it only on a client that acts as the
    /// host itself.
    pub(crate) async fn watch_addons(&self, index_key: AddonIndexKey) -> Result<Vec<Object>, ClusterError> {
        let query = Query::all(API_VERSION, "Addon", index_key.namespace());
        let Some(scope) = self.resolve(&query).await? else { return Ok(Vec::new()) };
        let mut addons = match self.is_cached {
            true => self.read_davit_kind(&scope, StoreSelection::Indexed(index_key.clone())).await?,
            false => self.read(&query).await?,
        };
        addons.retain(|addon| AddonIndexKey::all_of(addon).contains(&index_key));
        Ok(addons)
    }

    /// Makes `addons` cache the Addons with this index key, whatever their worker labels, for as long as
    /// the reconcile watches them.
    pub(crate) async fn cache_addons(
        &self,
        addons: &Informer<Store>,
        index_key: AddonIndexKey,
    ) -> Result<(), ClusterError> {
        addons.watch(&StoreSelection::Indexed(index_key.clone()), &self.ctx);
        addons.state().await;
        for key in addons.omitted(&index_key) {
            self.fill_omitted(addons, &key).await?;
        }
        Ok(())
    }

    /// Reads and watches one object.
    pub(crate) async fn watch_one(&self, target: &ObjectRef) -> Result<Option<Object>, ClusterError> {
        Ok(self.watch(&target.into()).await?.pop())
    }

    /// Resolves a read against discovery, at any served API version. `None` if no object can match.
    async fn resolve(&self, query: &Query) -> Result<Option<QueryScope>, ClusterError> {
        let find = |discovery: &Discovery| {
            let (api_version, resource) = discovery.any_version(&query.api_version, &query.kind)?;
            Some(QueryScope::new(Query { api_version: api_version.into(), ..query.clone() }, resource))
        };
        let scope = match self.connection.discovery.last().and_then(|last| find(&last)) {
            Some(scope) => Some(scope),
            None => {
                let discovery = self.discover().await?;
                let scope = find(&discovery);
                if scope.is_none() {
                    confirm_absent(&discovery, query)?;
                }
                scope
            }
        };
        Ok(scope.filter(QueryScope::is_addressable))
    }

    /// Resolves a write against discovery. The API version must match exactly, because the body is written
    /// for it.
    async fn resolve_exact_version(&self, target: &ObjectRef) -> Result<QueryScope, ClusterError> {
        let find = |discovery: &Discovery| {
            Some(QueryScope::new(target.into(), discovery.resource(&target.api_version, &target.kind)?))
        };
        if let Some(scope) = self.connection.discovery.last().and_then(|last| find(&last)) {
            return Ok(scope);
        }
        self.connection.discovery.invalidate();
        let discovery = self.discover().await?;
        match find(&discovery) {
            Some(scope) => Ok(scope),
            None => confirm_absent(&discovery, &target.into()).and(Err(not_served(target))),
        }
    }

    /// Whether `failure` is a 404 for the whole resource, and fresh discovery confirms that the kind is
    /// gone.
    async fn is_no_longer_served(
        &self,
        scope: &QueryScope,
        failure: &ApiError,
    ) -> Result<bool, ClusterError> {
        if failure.code() != Some(404) || failure.is_missing_object() {
            return Ok(false);
        }
        self.connection.discovery.invalidate();
        let (discovery, Query { api_version, kind, .. }) = (self.discover().await?, &scope.query);
        Ok(discovery.any_version(api_version, kind).is_none()
            && confirm_absent(&discovery, &scope.query).is_ok())
    }

    async fn read_from_server(&self, scope: &QueryScope) -> Result<Vec<DecodedObject>, ClusterError> {
        match read::objects(&self.api, scope).await {
            Ok(items) => Ok(items),
            Err(failure) if self.is_no_longer_served(scope, &failure).await? => Ok(Vec::new()),
            Err(failure) => {
                self.ctx.retry_later();
                Err(self.to_cluster_error(scope, failure).await)
            }
        }
    }

    async fn read_davit_kind(
        &self,
        scope: &QueryScope,
        selection: StoreSelection,
    ) -> Result<Vec<Object>, ClusterError> {
        self.read_from_store(scope, selection, &[scope.whole_kind(), scope.whole_namespace()]).await
    }

    /// Watches `selection` in a store on the first of `scopes` that this user may watch. None unless that is live.
    async fn live_store(
        &self,
        selection: &StoreSelection,
        scopes: &[QueryScope],
    ) -> Result<Option<Arc<Informer<Store>>>, ClusterError> {
        let (mut fallback, mut live) = (WatchScopeFallback::new(scopes), None);
        while let Some(watched) = fallback.next()? {
            let store = self.connection.caches.store(&self.api, watched);
            if store.watch(selection, &self.ctx) {
                self.ctx.keep_alive(store.clone());
            }
            fallback.record(store.state().await);
            live = fallback.is_live().then_some(store);
        }
        if fallback.needs_polling() {
            self.ctx.retry_later();
        }
        Ok(live)
    }

    /// Where the managed object `target` is cached. None if it cannot exist.
    async fn locate_managed(&self, target: &ObjectRef) -> Result<Option<ManagedLocation>, ClusterError> {
        let resolved = self.resolve(&target.into()).await?;
        let Some((key, scope)) = resolved.and_then(|scope| Some((scope.key()?, scope))) else {
            return Ok(None);
        };
        // Skip the cluster-wide watch for a ServiceAccount. It is seldom allowed, and would cache a second
        // copy of every managed object.
        let widest = self.api.account().is_none().then(|| scope.whole_kind());
        let scopes = widest.into_iter().chain([scope.whole_namespace(), scope.clone()]);
        Ok(Some(ManagedLocation {
            scopes: scopes.map(|watched| watched.labelled(keys::MANAGED, "true")).collect(),
            object: scope.labelled(keys::MANAGED, "true"),
            selection: StoreSelection::One(key),
        }))
    }

    /// The live store that has the managed object `target`. A failure is left for a read to report.
    async fn store_of_managed(&self, target: &ObjectRef) -> Option<Arc<Informer<Store>>> {
        let ManagedLocation { selection, scopes, .. } = self.locate_managed(target).await.ok()??;
        self.live_store(&selection, &scopes).await.ok()?
    }

    /// Reads from a store on the first of `scopes` that this user may watch. If the store cannot answer at
    /// the moment, reads `scope` from the API server.
    async fn read_from_store(
        &self,
        scope: &QueryScope,
        selection: StoreSelection,
        scopes: &[QueryScope],
    ) -> Result<Vec<Object>, ClusterError> {
        let store = self.live_store(&selection, scopes).await?;
        let Some((entries, store)) = store.and_then(|store| Some((store.get(&selection)?, store))) else {
            return self
                .read_from_server(scope)
                .await?
                .into_iter()
                .map(DecodedObject::into_complete)
                .collect();
        };
        let mut objects = Vec::new();
        for entry in entries {
            match entry {
                StoreItem::Full(serialized) => objects.push(serialized.to_object()?),
                StoreItem::Omitted(key) => objects.extend(
                    self.fill_omitted(&store, &key).await?.map(DecodedObject::into_complete).transpose()?,
                ),
            }
        }
        Ok(objects)
    }

    /// Reads an object that `store` has omitted, and caches it there.
    async fn fill_omitted(
        &self,
        store: &Store,
        key: &ObjectKey,
    ) -> Result<Option<DecodedObject>, ClusterError> {
        Ok(self.read_from_server(&store.scope_of(key)).await?.pop().inspect(|item| store.fill_omitted(item)))
    }

    /// Reads from the query cache, and fills it from the API server on a miss.
    async fn read_from_query_cache(&self, scope: &QueryScope) -> Result<Vec<Object>, ClusterError> {
        let scopes = [scope.whole_namespace(), scope.clone()];
        let (mut fallback, mut live_entry) = (WatchScopeFallback::new(&scopes), None);
        while let Some(watched) = fallback.next()? {
            let query_cache = self.connection.caches.query_cache(&self.api, watched);
            let entry = query_cache.entry(&scope.query, self.api.budget());
            if entry.watch(&self.ctx) {
                self.ctx.keep_alive(query_cache.clone());
            }
            fallback.record(query_cache.state().await);
            live_entry = fallback.is_live().then_some(entry);
        }
        if fallback.needs_polling() {
            self.ctx.retry_later();
        }
        let items = match live_entry.map(|entry| (entry.lookup(), entry)) {
            Some((QueryLookup::Hit(objects), _)) => {
                return objects.iter().map(SerializedObject::to_object).collect();
            }
            Some((QueryLookup::Miss(epoch), entry)) => {
                let items = self.read_from_server(scope).await?;
                if entry.fill(epoch, &items).is_err() {
                    self.ctx.retry_later();
                }
                items
            }
            None => self.read_from_server(scope).await?,
        };
        items.into_iter().map(DecodedObject::into_complete).collect()
    }

    fn check_writable(&self) -> Result<(), ClusterError> {
        self.read_only_reason.map_or(Ok(()), |cause| Err(ClusterError::Unreachable(cause.into())))
    }

    async fn write_to(&self, subresource: &str, write: Write) -> Result<Option<Object>, ClusterError> {
        let is_dry_run = write.is_dry_run();
        if !is_dry_run {
            self.check_writable()?;
        }
        let (target, is_delete) = (write.target(), matches!(write, Write::Delete { .. }));
        let scope = if is_delete {
            let Some(scope) = self.resolve(&(&target).into()).await? else { return Ok(None) };
            scope
        } else {
            self.resolve_exact_version(&target).await?
        };
        let key = if scope.is_addressable() { scope.key() } else { None };
        let Some(key) = key else {
            let rule = "a name has no `/` or `%`, and an object of a namespaced kind has a namespace";
            return Err(ClusterError::Invalid(format!("{target} has no valid address: {rule}")));
        };
        let path = scope.object_path(&key.name) + subresource;
        let result = match write::send(&self.api, &scope, &path, &write).await {
            Ok(result) => result,
            Err(failure) if self.is_no_longer_served(&scope, &failure).await? => {
                return if is_delete { Ok(None) } else { Err(not_served(&target)) };
            }
            Err(failure) => return Err(self.to_cluster_error(&scope, failure).await),
        };
        if !is_dry_run {
            if !is_delete && let WriteResult::Stored(item) = &result {
                self.connection.caches.wait_for_deletion_event(&scope, &item.object).await;
            }
            self.connection.caches.record_write(&scope, &key, &result);
            self.connection.discovery.record_write(&scope);
        }
        match result {
            WriteResult::Stored(item) => item.into_complete().map(Some),
            WriteResult::Gone { .. } => Ok(None),
        }
    }

    async fn to_cluster_error(&self, scope: &QueryScope, failure: ApiError) -> ClusterError {
        let is_group_failing = |last: Arc<Discovery>| last.failing_groups.contains(scope.group());
        // A 503 from an aggregated API whose backend is down does not mean that the cluster is unreachable.
        if failure.code() == Some(503) && self.connection.discovery.last().is_some_and(is_group_failing) {
            return ClusterError::group_is_failing(scope.group());
        }
        if failure.is_outage() {
            self.ctx.retry_later();
        }
        self.api.classify(failure).await
    }
}

#[async_trait]
impl Cluster for ClusterClient {
    fn uid(&self) -> String {
        self.connection.remote_uid.clone().unwrap_or_default()
    }

    async fn discover(&self) -> Result<Arc<Discovery>, ClusterError> {
        self.connection.discovery.watch(&self.ctx);
        if !self.ctx.can_be_enqueued() {
            self.connection.discovery.invalidate();
        }
        match self.connection.discovery.current().await {
            Ok(discovery) => Ok(discovery),
            Err(failure) => {
                self.ctx.retry_later();
                Err(self.api.classify(failure).await)
            }
        }
    }

    async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        let Some(scope) = self.resolve(query).await? else { return Ok(Vec::new()) };
        self.read_from_server(&scope).await?.into_iter().map(DecodedObject::into_complete).collect()
    }

    async fn read_by_index(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        let (Some(scope), Some((label, value))) =
            (self.resolve(query).await?, query.labels.first_key_value())
        else {
            return self.read(query).await;
        };
        let index = self.is_cached.then(|| self.connection.caches.label_index(&self.api, &scope, label));
        let names = match index {
            Some(index) if index.state().await == WatchState::Live => index.names(value),
            _ => return self.read(query).await,
        };
        let mut found = Vec::new();
        for name in names {
            found.extend(
                self.read_from_server(&scope.at(&ObjectKey::new(&scope.query.namespace, &name))).await?,
            );
        }
        found.into_iter().map(DecodedObject::into_complete).collect()
    }

    async fn watch(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        if !self.is_cached {
            return self.read(query).await;
        }
        let Some(scope) = self.resolve(query).await? else { return Ok(Vec::new()) };
        let is_davit_kind_as_host = self.api.account().is_none() && scope.group() == group_of(API_VERSION);
        let is_cluster_wide = scope.key().is_none() && scope.query.namespace.is_empty();
        if !is_davit_kind_as_host || is_cluster_wide || query.metadata_only {
            return self.read_from_query_cache(&scope).await;
        }
        let namespace = &scope.query.namespace;
        let selection = match (scope.key(), query.labels.get(keys::SET)) {
            (Some(key), _) => StoreSelection::One(key),
            (None, Some(set)) if query.kind == "Addon" => {
                StoreSelection::Indexed(AddonIndexKey::Set(ObjectKey::new(namespace, set)))
            }
            (None, _) => StoreSelection::Namespace(namespace.clone()),
        };
        let mut found = self.read_davit_kind(&scope, selection).await?;
        found.retain(|object| query.matches(object));
        Ok(found)
    }

    async fn watch_dependents(&self, addon: &ObjectRef) -> Result<Vec<Object>, ClusterError> {
        self.watch_addons(AddonIndexKey::Dependency(ObjectKey::new(&addon.namespace, &addon.name))).await
    }

    async fn read_cached(&self, target: &ObjectRef) -> Result<Option<Object>, ClusterError> {
        if !self.is_cached {
            return Ok(self.read(&Query::from(target).labelled(keys::MANAGED, "true")).await?.pop());
        }
        let Some(ManagedLocation { object, selection, scopes }) = self.locate_managed(target).await? else {
            return Ok(None);
        };
        Ok(self.read_from_store(&object, selection, &scopes).await?.pop())
    }

    async fn read_changed(&self, targets: &[(ObjectRef, Option<VersionId>)]) -> Vec<CachedRead> {
        let mut reads = Vec::with_capacity(targets.len());
        // Finding a store takes far longer than looking into it, and a manifest is sorted by kind.
        let mut store: Option<Arc<Informer<Store>>> = None;
        for (target, known) in targets {
            if let Some(outage) = CachedRead::after(reads.last()) {
                reads.push(outage);
                continue;
            }
            store.take_if(|store| !store.covers(target));
            if store.is_none() && known.is_some() && self.is_cached {
                store = self.store_of_managed(target).await;
            }
            let is_unchanged = store
                .as_ref()
                .zip(*known)
                .is_some_and(|(store, known)| store.watch_is_at(target, known, &self.ctx));
            reads.push(match is_unchanged {
                true => CachedRead::Unchanged,
                false => CachedRead::of(self.read_cached(target).await, *known),
            });
        }
        reads
    }

    fn saw_orphan_finalizer(&self, uid: &str) -> bool {
        self.connection.caches.saw_orphan_finalizer(uid)
    }

    async fn write(&self, write: Write) -> Result<Option<Object>, ClusterError> {
        self.write_to("", write).await
    }
}

/// Fails if the group's discovery is failing, because a missing kind then proves nothing.
fn confirm_absent(discovery: &Discovery, query: &Query) -> Result<(), ClusterError> {
    let group = group_of(&query.api_version);
    if discovery.failing_groups.contains(group) { Err(ClusterError::group_is_failing(group)) } else { Ok(()) }
}

fn not_served(target: &ObjectRef) -> ClusterError {
    ClusterError::NotServed(format!("{} {}", target.api_version, target.kind))
}
