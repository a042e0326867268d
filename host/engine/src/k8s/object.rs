//! Untyped Kubernetes objects, and references and queries that select them.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use davit_api::keys;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

/// A JSON object that has an `apiVersion`, a `kind` and a `metadata.name`.
///
/// Clones share their content until one is changed, since an object such as a CRD may be large.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct Object {
    /// It lacks [`SCHEMAS`] if `whole` is set.
    known: Arc<Value>,
    whole: Option<Arc<Deferred>>,
}

/// An object that is loaded when it is first needed.
type Deferred = LazyLock<Object, Box<dyn FnOnce() -> Object + Send>>;

/// Nearly all of a CRD.
const SCHEMAS: &str = "/spec/versions";

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.json(), other.json()) || self.json() == other.json()
    }
}

impl Eq for Object {}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json().serialize(serializer)
    }
}

/// Tells one stored version of an object from all others. It has a meaning only within one process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct VersionId(u64);

/// Why a JSON value is not an [`Object`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("it is not a Kubernetes object: `{0}` must be a non-empty string")]
pub struct NotAnObject(&'static str);

impl TryFrom<Value> for Object {
    type Error = NotAnObject;

    fn try_from(value: Value) -> Result<Self, NotAnObject> {
        let object = Self::new(value);
        let required =
            [("apiVersion", object.api_version()), ("kind", object.kind()), ("metadata.name", object.name())];
        match required.iter().find(|(_, text)| text.is_empty()) {
            Some((field, _)) => Err(NotAnObject(field)),
            None => Ok(object),
        }
    }
}

impl From<Object> for Value {
    fn from(mut object: Object) -> Self {
        object.json_mut().take()
    }
}

/// Shows only the kind and the name, because the object may be a Secret.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Object({})", self.reference())
    }
}

impl Object {
    /// An object with only the API version, kind, namespace and name of `target`.
    pub fn named(target: &ObjectRef) -> Self {
        let mut object = Self::new(serde_json::json!({
            "apiVersion": target.api_version,
            "kind": target.kind,
            "metadata": {"name": target.name},
        }));
        object.set_namespace(&target.namespace);
        object
    }

    /// The whole object.
    pub fn json(&self) -> &Value {
        self.whole.as_ref().map_or(&self.known, |whole| whole.json())
    }

    /// The value at a JSON pointer; null if there is none.
    pub fn at(&self, pointer: &str) -> &Value {
        let needs_schemas = SCHEMAS.starts_with(pointer) || pointer.starts_with(SCHEMAS);
        let root = if needs_schemas { self.json() } else { &self.known };
        if pointer.contains('~') || !pointer.starts_with('/') {
            return root.pointer(pointer).unwrap_or(&Value::Null);
        }
        // `Value::pointer` would allocate twice for each segment, to undo escapes.
        pointer.split('/').skip(1).fold(root, |parent, segment| match parent {
            Value::Array(items) => {
                segment.parse().ok().and_then(|it: usize| items.get(it)).unwrap_or(&Value::Null)
            }
            _ => &parent[segment],
        })
    }

    /// The string at a JSON pointer; empty if there is none.
    pub fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    /// The items of the array at a JSON pointer; none if there is no array.
    pub fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    /// Such as `apps/v1`.
    pub fn api_version(&self) -> &str {
        self.known["apiVersion"].as_str().unwrap_or_default()
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        group_of(self.api_version())
    }

    /// Such as `Deployment`.
    pub fn kind(&self) -> &str {
        self.known["kind"].as_str().unwrap_or_default()
    }

    /// Whether the object is of this group and kind.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    /// `metadata.name`.
    pub fn name(&self) -> &str {
        self.metadata("name")
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self.metadata("namespace")
    }

    /// Empty unless the object came from a cluster.
    pub fn uid(&self) -> &str {
        self.metadata("uid")
    }

    /// Empty unless the object came from a cluster.
    pub fn resource_version(&self) -> &str {
        self.metadata("resourceVersion")
    }

    /// None unless the object came from a cluster.
    pub fn version_id(&self) -> Option<VersionId> {
        let mut hasher = DefaultHasher::new();
        (self.uid(), self.resource_version()).hash(&mut hasher);
        (!self.resource_version().is_empty()).then(|| VersionId(hasher.finish()))
    }

    /// `metadata.generation`.
    pub fn generation(&self) -> Option<i64> {
        self.known["metadata"]["generation"].as_i64()
    }

    /// The `spec`, read as its type.
    pub fn spec<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        T::deserialize(self.at("/spec"))
    }

    /// The `status`, read as its type. Returns the default if the status is absent or cannot be parsed.
    pub fn status<T: DeserializeOwned + Default>(&self) -> T {
        T::deserialize(&self.known["status"]).unwrap_or_default()
    }

    /// Whether the object has a `deletionTimestamp`: it is being deleted, and waits for a finalizer.
    pub fn is_terminating(&self) -> bool {
        !self.metadata("deletionTimestamp").is_empty()
    }

    /// The item of `status.conditions` of this type; null if there is none.
    pub(crate) fn condition(&self, kind: &str) -> &Value {
        self.items("/status/conditions").iter().find(|it| it["type"] == kind).unwrap_or(&Value::Null)
    }

    pub(crate) fn has_finalizer(&self, name: &str) -> bool {
        self.items("/metadata/finalizers").iter().any(|finalizer| finalizer == name)
    }

    /// The value of one label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.known["metadata"]["labels"][key].as_str()
    }

    /// The value of one annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.known["metadata"]["annotations"][key].as_str()
    }

    /// Whether the object's annotations ask to keep it (true) or to delete it (false) when it would be
    /// pruned. None if they say neither.
    pub fn keep_annotation(&self) -> Option<bool> {
        let helm_keeps = |policy: &str| policy.trim().eq_ignore_ascii_case("keep").then_some(true);
        let own = self.annotation(keys::PRUNE).map(|prune| prune == "false");
        own.or_else(|| helm_keeps(self.annotation(keys::HELM_RESOURCE_POLICY)?))
    }

    /// Whether the resource has the hold annotation, which stops every write that Davit would make for it.
    pub(crate) fn is_held(&self) -> bool {
        self.annotation(keys::HOLD).is_some_and(|value| value != "false")
    }

    /// A reference to this object.
    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new(self.api_version(), self.kind(), self.namespace(), self.name())
    }

    /// The API version, the kind, and the metadata that stays the same when only the rest of the object changes.
    pub fn to_metadata(&self) -> Self {
        let fields = self.known["metadata"].as_object().into_iter().flatten();
        let lasting = fields
            .filter(|(key, _)| !["generation", "managedFields", "resourceVersion"].contains(&key.as_str()));
        let mut metadata: Map<_, _> = lasting.map(|(key, value)| (key.clone(), value.clone())).collect();
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            // It is a copy of the whole object, with a Secret's data too.
            annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
            if annotations.is_empty() {
                metadata.remove("annotations");
            }
        }
        Self::new(
            serde_json::json!({"apiVersion": self.api_version(), "kind": self.kind(), "metadata": metadata}),
        )
    }

    /// Sets the field at `path`. A parent that is missing or is not a map is replaced by a map.
    pub fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        let value = value.into();
        if self.get(path) == Some(&value) {
            return;
        }
        let slot = path.iter().fold(self.json_mut(), |parent, key| {
            if !parent.is_object() {
                *parent = Value::Object(Map::new());
            }
            &mut parent[*key]
        });
        *slot = value;
    }

    /// Removes the field at `path`, and returns its value.
    pub fn remove(&mut self, path: &[&str]) -> Option<Value> {
        self.get(path)?;
        let (last, parents) = path.split_last()?;
        let parent = parents.iter().try_fold(self.json_mut(), |parent, key| parent.get_mut(*key))?;
        parent.as_object_mut()?.remove(*last)
    }

    /// Sets `metadata.namespace`, or removes it if `namespace` is empty.
    pub fn set_namespace(&mut self, namespace: &str) {
        if namespace.is_empty() {
            self.remove(&["metadata", "namespace"]);
        } else {
            self.set(&["metadata", "namespace"], namespace);
        }
    }

    /// The whole object, for editing. The caller must not remove the API version, the kind or the name.
    pub(crate) fn json_mut(&mut self) -> &mut Value {
        if let Some(whole) = self.whole.take() {
            self.known = Arc::new(whole.json().clone());
        }
        Arc::make_mut(&mut self.known)
    }

    /// A CRD without its schemas, which is of use only for [`Self::completed_by`].
    pub(crate) fn without_schemas(&self) -> Self {
        let without = |map: &Value, key: &str| -> Value {
            let fields = map.as_object().into_iter().flatten().filter(|(name, _)| *name != key);
            fields.map(|(name, value)| (name.clone(), value.clone())).collect()
        };
        let mut outline = without(self.json(), "spec");
        outline["spec"] = without(self.at("/spec"), "versions");
        Self::new(outline)
    }

    /// The CRD that [`Self::without_schemas`] made this from. `load` gives that, once its schemas are read.
    pub(crate) fn completed_by(&self, load: impl FnOnce() -> Self + Send + 'static) -> Self {
        Self { known: self.known.clone(), whole: Some(Arc::new(LazyLock::new(Box::new(load)))) }
    }

    fn new(json: Value) -> Self {
        Self { known: Arc::new(json), whole: None }
    }

    /// Lets an edit that would change nothing leave the content shared.
    fn get(&self, path: &[&str]) -> Option<&Value> {
        path.iter().try_fold(self.json(), |parent, key| parent.get(*key))
    }

    fn metadata(&self, key: &str) -> &str {
        self.known["metadata"][key].as_str().unwrap_or_default()
    }
}

/// The group of an API version: `apps` for `apps/v1`, empty for `v1`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// A reference to one object.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// Empty for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// `metadata.name`.
    pub name: String,
}

impl ObjectRef {
    /// `namespace` is empty for a cluster-scoped object.
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// The group, kind, namespace and name, which identify an object regardless of its API version.
    pub fn identity(&self) -> (&str, &str, &str, &str) {
        (self.group(), &self.kind, &self.namespace, &self.name)
    }

    /// Whether this refers to `object`, regardless of the API version.
    pub fn refers_to(&self, object: &Object) -> bool {
        self.identity() == (object.group(), object.kind(), object.namespace(), object.name())
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// Selects objects of one kind.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Query {
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// Empty for every namespace, and for a cluster-scoped kind.
    pub namespace: String,
    /// Only the object of this name.
    pub name: Option<String>,
    /// Only objects with all of these labels.
    pub labels: BTreeMap<String, String>,
    /// Whether the result is only [`Object::to_metadata`] of each object.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub metadata_only: bool,
}

impl Query {
    /// Every object of a kind in `namespace`, or anywhere if that is empty.
    pub fn all(api_version: &str, kind: &str, namespace: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: None,
            labels: BTreeMap::new(),
            metadata_only: false,
        }
    }

    /// Narrows the query to objects with this label.
    pub fn labelled(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Asks only for the metadata of the objects.
    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    /// The part of each of the `found` objects that the query asks for.
    pub fn project(&self, found: Vec<Object>) -> Vec<Object> {
        if self.metadata_only { found.iter().map(Object::to_metadata).collect() } else { found }
    }

    /// Whether the query selects `object`.
    pub fn matches(&self, object: &Object) -> bool {
        object.is(group_of(&self.api_version), &self.kind)
            && (self.namespace.is_empty()
                || object.namespace().is_empty()
                || self.namespace == object.namespace())
            && self.name.as_ref().is_none_or(|name| name == object.name())
            && self.labels.iter().all(|(key, value)| object.label(key) == Some(value))
    }
}

impl From<&ObjectRef> for Query {
    fn from(target: &ObjectRef) -> Self {
        Self {
            name: Some(target.name.clone()),
            ..Self::all(&target.api_version, &target.kind, &target.namespace)
        }
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ObjectRef::new(&self.api_version, &self.kind, &self.namespace, self.name.as_deref().unwrap_or("*"))
            .fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_without_a_name_is_refused_by_field() {
        let error = Object::try_from(json!({"apiVersion": "v1", "kind": "Pod", "metadata": 3})).unwrap_err();
        assert_eq!(error, NotAnObject("metadata.name"));
        assert_eq!(Object::try_from(json!([1])).unwrap_err(), NotAnObject("apiVersion"));
    }

    #[test]
    fn setting_a_field_replaces_a_parent_that_is_not_a_map() {
        let mut object = Object::named(&ObjectRef::new("v1", "Pod", "", "p"));
        object.set(&["spec"], "text");
        object.set(&["spec", "a"], 1);
        assert_eq!(object.at("/spec"), &json!({"a": 1}));
    }

    #[test]
    fn metadata_leaves_out_whatever_follows_the_rest_of_the_object() {
        let mut secret = Object::named(&ObjectRef::new("v1", "Secret", "ns", "s"));
        secret.set(&["metadata", "labels", "a"], "b");
        let expected = secret.clone();
        secret.set(&["data", "password"], "hunter2");
        secret
            .set(&["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"], "hunter2");
        for field in ["generation", "managedFields", "resourceVersion"] {
            secret.set(&["metadata", field], 1);
        }
        assert_eq!(secret.to_metadata().json(), expected.json());
    }

    #[test]
    fn a_query_for_whole_objects_is_stored_as_release_0_1_0_stored_it() {
        let stored = json!({"apiVersion": "v1", "kind": "Pod", "namespace": "", "name": null, "labels": {}});
        assert_eq!(json!(Query::all("v1", "Pod", "")), stored);
        assert_eq!(Query::deserialize(stored).unwrap(), Query::all("v1", "Pod", ""));
    }

    #[test]
    fn debug_output_holds_no_content() {
        let mut secret = Object::named(&ObjectRef::new("v1", "Secret", "ns", "s"));
        secret.set(&["data", "password"], "hunter2");
        assert_eq!(format!("{secret:?}"), "Object(Secret ns/s)");
    }
}
