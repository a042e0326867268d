//! An API server in memory. docs/scenarios.md lists what it does not model.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use davit_engine::k8s::{ApiResource, Discovery, Object, ObjectRef, Query, group_of};
use davit_engine::ports::{ClusterError, Write};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::api::{Actor, ApiServer};
use super::apis::ApiOverrides;
use super::{managed_fields, rules};
use crate::clock::VirtualClock;
use crate::{schema, validation};

const CRD: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");

/// The group, kind, namespace and name.
type StorageKey = (String, String, String, String);

pub(crate) struct MemoryServer(Mutex<ObjectStorage>);

struct ObjectStorage {
    /// Part of every UID.
    number: usize,
    validates_schemas: bool,
    clock: VirtualClock,
    built_in: Discovery,
    overrides: ApiOverrides,
    served: Arc<Discovery>,
    objects: BTreeMap<StorageKey, Object>,
    /// By UID, what the host had last sent for a restored object, and what a real server had made of that.
    restored: BTreeMap<String, (Object, Object)>,
    /// Counts the changes. Resource versions and UIDs are derived from it.
    changes: u64,
    /// What [`ApiServer::take_changes`] has not returned yet.
    changed: Vec<ObjectRef>,
    caught_up: bool,
}

impl MemoryServer {
    /// Serves the `built_in` APIs and Davit's own, and has the usual namespaces.
    pub(crate) fn new(number: usize, built_in: &Discovery, clock: VirtualClock) -> Self {
        let built_in = with_davits_apis(built_in.clone());
        let served = Arc::new(built_in.clone());
        let mut storage = ObjectStorage {
            number,
            validates_schemas: true,
            changed: Vec::new(),
            clock,
            built_in,
            overrides: ApiOverrides::default(),
            served,
            objects: BTreeMap::new(),
            restored: BTreeMap::new(),
            changes: 1,
            caught_up: true,
        };
        for name in ["default", "kube-node-lease", "kube-public", "kube-system"] {
            let mut namespace = Object::named(&ObjectRef::new("v1", "Namespace", "", name));
            rules::fill_in_defaults(&mut namespace);
            storage.mark_as_new(&mut namespace);
            storage.commit(namespace);
        }
        Self(Mutex::new(storage))
    }

    /// Accepts objects that do not fit their schemas.
    pub(crate) fn without_schemas(mut self) -> Self {
        self.0.get_mut().validates_schemas = false;
        self
    }
}

#[async_trait]
impl ApiServer for MemoryServer {
    async fn discover(&self) -> Result<Arc<Discovery>, ClusterError> {
        Ok(self.0.lock().served.clone())
    }

    async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        Ok(self.0.lock().read(query))
    }

    async fn write(&self, actor: Actor, write: Write) -> Result<Option<Object>, ClusterError> {
        self.0.lock().write(actor, write)
    }

    async fn catch_up(&self) -> Result<(), ClusterError> {
        let mut storage = self.0.lock();
        while !std::mem::replace(&mut storage.caught_up, true) {
            storage.cascade_deletions();
            storage.establish_crds();
        }
        Ok(())
    }

    fn change_apis(&self, version: Option<&str>, apis: &ApiOverrides) -> Result<(), ClusterError> {
        let mut storage = self.0.lock();
        if let Some(version) = version {
            storage.built_in = with_davits_apis(Discovery::built_in(version));
        }
        storage.overrides.extend(apis);
        storage.establish_crds();
        Ok(())
    }

    fn restore(&self, mut object: Object, applied: Option<&Object>) -> Result<Option<Object>, ClusterError> {
        let mut storage = self.0.lock();
        rules::fill_in_defaults(&mut object);
        if object.uid().is_empty() {
            storage.mark_as_new(&mut object);
        }
        if let Some(applied) = applied {
            let blank = Object::named(&object.reference());
            let mut fresh = managed_fields::apply(&blank, applied, Actor::Host.field_manager());
            object.set(&["metadata", "managedFields"], fresh["metadata"]["managedFields"].take());
            storage.restored.insert(object.uid().into(), (applied.clone(), object.clone()));
        }
        Ok(storage.commit(object))
    }

    fn take_changes(&self) -> Option<Vec<ObjectRef>> {
        Some(std::mem::take(&mut self.0.lock().changed))
    }
}

impl ObjectStorage {
    /// Like the host's own client, it falls back to another version of the group if the one asked for is gone.
    fn read(&self, query: &Query) -> Vec<Object> {
        let Some((api_version, resource)) = self.served.any_version(&query.api_version, &query.kind) else {
            return Vec::new();
        };
        let namespace = if resource.namespaced { query.namespace.as_str() } else { "" };
        let is_across_namespaces = resource.namespaced && namespace.is_empty();
        let name = if is_across_namespaces { "" } else { query.name.as_deref().unwrap_or_default() };
        let found = self.range(group_of(&query.api_version), &query.kind, namespace, name);
        found.filter(|it| query.matches(it)).map(|it| at_api_version(it, api_version)).collect()
    }

    /// The objects of a kind. An empty namespace or name selects all; a name needs its namespace, if it has one.
    fn range<'a>(
        &'a self,
        group: &'a str,
        kind: &'a str,
        namespace: &'a str,
        name: &'a str,
    ) -> impl Iterator<Item = &'a Object> {
        let first: StorageKey = (group.into(), kind.into(), namespace.into(), name.into());
        let is_selected = move |key: &StorageKey| {
            key.0 == group
                && key.1 == kind
                && (namespace.is_empty() || key.2 == namespace)
                && (name.is_empty() || key.3 == name)
        };
        self.objects.range(first..).take_while(move |(key, _)| is_selected(key)).map(|(_, object)| object)
    }

    fn write(&mut self, actor: Actor, write: Write) -> Result<Option<Object>, ClusterError> {
        let mut target = write.target();
        let unserved = || ClusterError::NotServed(format!("{} {}", target.api_version, target.kind));
        if !self.served.resource(&target.api_version, &target.kind).ok_or_else(unserved)?.namespaced {
            target.namespace.clear();
        }
        let live = self.objects.get(&key(&target)).map(|live| at_api_version(live, &target.api_version));
        let existing = || live.as_ref().ok_or_else(|| ClusterError::NotFound(format!("{target} not found")));
        let is_dry_run = write.is_dry_run();
        let next = match write {
            Write::Create(_) if live.is_some() => return Err(conflict(&target, "it already exists")),
            Write::Create(wanted) | Write::Apply(wanted) | Write::DryRun(wanted) => {
                self.applied(&target, live.as_ref(), &wanted, actor)?
            }
            Write::JsonPatch(_, patch) | Write::DryRunPatch(_, patch) => {
                let patched = schema::json_patched(existing()?.json(), &patch);
                self.patched(existing()?, patched.map_err(|cause| invalid(&target, &cause))?, actor)?
            }
            Write::MergePatch(_, patch) => {
                let mut patched = existing()?.json().clone();
                json_patch::merge(&mut patched, &patch);
                self.patched(existing()?, patched, actor)?
            }
            Write::Status { uid, status, .. } => {
                let mut next = require_uid(existing()?, &uid)?.clone();
                next.set(&["status"], status);
                refuse_for(&next, self.schema_violations(&next))?;
                next
            }
            Write::Delete { uid, .. } => match &live {
                Some(live) => self.terminating(require_uid(live, &uid)?),
                None => return Ok(None),
            },
        };
        Ok(if is_dry_run || live.as_ref() == Some(&next) { Some(next) } else { self.commit(next) })
    }

    fn applied(
        &self,
        target: &ObjectRef,
        live: Option<&Object>,
        wanted: &Object,
        actor: Actor,
    ) -> Result<Object, ClusterError> {
        let blank = Object::named(target);
        let before = live.unwrap_or(&blank);
        if !wanted.uid().is_empty() {
            require_uid(before, wanted.uid())?;
        }
        let mut merged = managed_fields::apply(before, wanted, actor.field_manager());
        if let Some((applied, stored)) = self.restored.get(before.uid()) {
            rules::default_as_before(&mut merged, wanted.json(), applied.json(), stored.json());
        }
        let mut next = into_object(target, merged)?;
        rules::drop_fields_of_old_type(before, &mut next);
        if let Err(refusal) = self.validate(actor, live, &next) {
            // A real server merges a list's items, so an apply may leave out a field that someone else has set.
            let mut completed = Value::from(next);
            managed_fields::complete_items(before, &mut completed, actor.field_manager());
            next = into_object(target, completed)?;
            self.validate(actor, live, &next).map_err(|_| refusal)?;
        }
        rules::fill_in_defaults(&mut next);
        match live {
            Some(live) => checked_update(require_resource_version(live, wanted.resource_version())?, next),
            None => {
                self.require_namespace(target)?;
                self.mark_as_new(&mut next);
                Ok(next)
            }
        }
    }

    fn patched(&self, live: &Object, patched: Value, actor: Actor) -> Result<Object, ClusterError> {
        let mut next = into_object(&live.reference(), patched)?;
        require_resource_version(live, next.resource_version())?;
        require_uid(live, next.uid())?;
        next.remove(&["status"]);
        if let Some(status) = live.json().get("status") {
            next.set(&["status"], status.clone());
        }
        rules::drop_fields_of_old_type(live, &mut next);
        self.validate(actor, Some(live), &next)?;
        rules::fill_in_defaults(&mut next);
        managed_fields::record_update(live, &mut next, actor.field_manager());
        checked_update(live, next)
    }

    fn terminating(&self, live: &Object) -> Object {
        let mut next = live.clone();
        if !live.is_terminating() {
            next.set(&["metadata", "deletionTimestamp"], self.clock.stamp());
            next_generation(&mut next);
        }
        next
    }

    /// A test may sketch its own objects, so those need only fit their schemas. The host is held to all of a
    /// server's rules, apart from those that the `live` object already breaks.
    fn validate(&self, actor: Actor, live: Option<&Object>, next: &Object) -> Result<(), ClusterError> {
        // The digest of a native test plugin need not have the form that an Addon's schema demands.
        if actor == Actor::User || !self.validates_schemas || next.api_version() == davit_api::API_VERSION {
            return refuse_for(next, self.schema_violations(next));
        }
        let minor = self.served.minor_version().unwrap_or(u32::MAX);
        let mut refusals = validation::refusals_in(minor, next, self.crds());
        if let Some(live) = live.filter(|_| !refusals.is_empty()) {
            let known = validation::refusals_in(minor, live, self.crds());
            refusals.retain(|refusal| !known.contains(refusal));
        }
        refuse_for(next, refusals)
    }

    fn schema_violations(&self, object: &Object) -> Vec<String> {
        let found = if self.validates_schemas { schema::violations(object, self.crds()) } else { Vec::new() };
        found.into_iter().chain(rules::selector_mismatch(object)).collect()
    }

    fn require_namespace(&self, target: &ObjectRef) -> Result<(), ClusterError> {
        let namespaced =
            self.served.resource(&target.api_version, &target.kind).is_some_and(|kind| kind.namespaced);
        let name = &target.namespace;
        match self.objects.get(&key(&ObjectRef::new("v1", "Namespace", "", name))) {
            None if namespaced => Err(ClusterError::NotFound(format!("namespaces {name:?} not found"))),
            Some(namespace) if namespace.is_terminating() => Err(ClusterError::Refused(format!(
                "unable to create new content in namespace {name} because it is being terminated"
            ))),
            _ => Ok(()),
        }
    }

    fn mark_as_new(&self, object: &mut Object) {
        object.set(&["metadata", "uid"], format!("{:08}-0000-4000-8000-{:012}", self.number, self.changes));
        object.set(&["metadata", "creationTimestamp"], self.clock.stamp());
        if rules::has_generation(object) {
            object.set(&["metadata", "generation"], 1);
        }
    }

    /// Stores the object, or removes it if it is terminating and has neither finalizers nor contents left.
    fn commit(&mut self, mut object: Object) -> Option<Object> {
        self.changes += 1;
        self.caught_up &= !object.is_terminating() && !object.is(CRD.0, CRD.1);
        let key = key(&object.reference());
        self.changed.push(object.reference());
        if self.is_finalized(&object) {
            self.objects.remove(&key);
            return None;
        }
        object.set(&["metadata", "resourceVersion"], self.changes.to_string());
        self.objects.insert(key, object.clone());
        Some(object)
    }

    fn is_finalized(&self, object: &Object) -> bool {
        object.is_terminating()
            && object.items("/metadata/finalizers").is_empty()
            && !(is_container(object) && self.objects.values().any(|other| contains(object, other)))
    }

    fn cascade_deletions(&mut self) {
        let deleted: Vec<_> =
            self.objects.values().filter(|it| it.is_terminating() && is_container(it)).cloned().collect();
        for container in deleted {
            let contents =
                self.objects.values().filter(|other| contains(&container, other) && !other.is_terminating());
            for object in contents.map(|object| self.terminating(object)).collect::<Vec<_>>() {
                self.commit(object);
            }
            if self.is_finalized(&container) {
                self.commit(container);
            }
        }
    }

    fn establish_crds(&mut self) {
        let mut served = self.built_in.clone();
        for mut crd in self.crds().cloned().collect::<Vec<_>>() {
            serve(&mut served, &crd);
            let mut stored = crd.items("/status/storedVersions").to_vec();
            let storing = crd.items("/spec/versions").iter().find(|version| version["storage"] == true);
            stored
                .extend(storing.map(|version| version["name"].clone()).filter(|name| !stored.contains(name)));
            let status = json!({
                "acceptedNames": crd.at("/spec/names"),
                "conditions": [
                    {"type": "NamesAccepted", "status": "True", "reason": "NoConflicts"},
                    {"type": "Established", "status": "True", "reason": "InitialNamesAccepted"},
                ],
                "storedVersions": stored,
            });
            if *crd.at("/status") != status {
                crd.set(&["status"], status);
                self.commit(crd);
            }
        }
        self.overrides.apply_to(&mut served);
        if *self.served != served {
            self.served = Arc::new(served);
        }
    }

    fn crds(&self) -> impl Iterator<Item = &Object> {
        self.range(CRD.0, CRD.1, "", "")
    }
}

fn with_davits_apis(mut discovery: Discovery) -> Discovery {
    schema::davit_crds().iter().for_each(|crd| serve(&mut discovery, crd));
    discovery
}

/// Adds the kind that a CustomResourceDefinition defines.
fn serve(discovery: &mut Discovery, crd: &Object) {
    let resource = ApiResource {
        plural: crd.text("/spec/names/plural").into(),
        namespaced: crd.text("/spec/scope") == "Namespaced",
    };
    let served = crd.items("/spec/versions").iter().filter(|version| version["served"] == true);
    for version in
        served.filter_map(|version| version["name"].as_str()).chain(crd.at("/spec/version").as_str())
    {
        let kinds = discovery.resources.entry(format!("{}/{version}", crd.text("/spec/group"))).or_default();
        kinds.insert(crd.text("/spec/names/kind").into(), resource.clone());
    }
}

fn is_container(object: &Object) -> bool {
    object.is("", "Namespace") || object.is(CRD.0, CRD.1)
}

/// Whether deleting `container` deletes `object`.
fn contains(container: &Object, object: &Object) -> bool {
    match (container.group(), container.kind()) {
        ("", "Namespace") => object.namespace() == container.name(),
        CRD => object.is(container.text("/spec/group"), container.text("/spec/names/kind")),
        _ => false,
    }
}

fn checked_update(live: &Object, mut next: Object) -> Result<Object, ClusterError> {
    if let Some(cause) = rules::forbidden_change(live, &next) {
        return Err(invalid(&live.reference(), &cause));
    }
    if rules::is_new_generation(live, &next) {
        next_generation(&mut next);
    }
    Ok(next)
}

fn next_generation(object: &mut Object) {
    if let Some(generation) = object.at("/metadata/generation").as_i64() {
        object.set(&["metadata", "generation"], generation.saturating_add(1));
    }
}

fn require_uid<'a>(live: &'a Object, uid: &str) -> Result<&'a Object, ClusterError> {
    if live.uid() == uid {
        Ok(live)
    } else {
        Err(conflict(&live.reference(), "its UID is not the one expected"))
    }
}

fn require_resource_version<'a>(live: &'a Object, version: &str) -> Result<&'a Object, ClusterError> {
    let current = version.is_empty() || version == live.resource_version();
    if current { Ok(live) } else { Err(conflict(&live.reference(), "the object has been modified")) }
}

fn into_object(target: &ObjectRef, value: Value) -> Result<Object, ClusterError> {
    let object = Object::try_from(value).ok().filter(|object| object.reference() == *target);
    object.ok_or_else(|| invalid(target, "its apiVersion, kind, namespace and name cannot change"))
}

/// Changes only `apiVersion`: this server does not convert between the versions of a kind.
fn at_api_version(object: &Object, api_version: &str) -> Object {
    let mut object = object.clone();
    if object.api_version() != api_version {
        object.set(&["apiVersion"], api_version);
    }
    object
}

fn key(target: &ObjectRef) -> StorageKey {
    (target.group().into(), target.kind.clone(), target.namespace.clone(), target.name.clone())
}

fn refuse_for(object: &Object, violations: Vec<String>) -> Result<(), ClusterError> {
    if violations.is_empty() { Ok(()) } else { Err(invalid(&object.reference(), &violations.join("; "))) }
}

fn invalid(target: &ObjectRef, cause: &str) -> ClusterError {
    ClusterError::Invalid(format!("{} {:?} is invalid: {cause}", target.kind, target.name))
}

fn conflict(target: &ObjectRef, cause: &str) -> ClusterError {
    ClusterError::Conflict(format!("Operation cannot be fulfilled on {target}: {cause}"))
}
