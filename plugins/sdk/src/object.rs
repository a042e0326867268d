//! Kubernetes objects as JSON, and the options that a plugin can set on them.

use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde_json::{Value, json};

/// An [`Object`] from the syntax of [`json!`](crate::json). Fields that are `None` or null are left out.
#[macro_export]
macro_rules! object {
    ($($json:tt)+) => {
        $crate::Object::from($crate::json!($($json)+)).without_nulls()
    };
}

/// A Kubernetes object. It reads and edits like the [`Value`] that it holds: `object["spec"]["replicas"]`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[must_use]
pub struct Object(Value);

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self(value)
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl DerefMut for Object {
    fn deref_mut(&mut self) -> &mut Value {
        &mut self.0
    }
}

impl Object {
    /// Such as `Deployment`.
    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    /// `metadata.name`.
    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// The string at a JSON pointer; empty if there is none.
    pub fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    /// The integer at a JSON pointer; 0 if there is none, which is how Kubernetes writes a count of 0.
    pub fn count(&self, pointer: &str) -> i64 {
        self.pointer(pointer).and_then(Value::as_i64).unwrap_or_default()
    }

    /// The items of the array at a JSON pointer; none if there is no array.
    pub fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// Where to find this object.
    pub fn reference(&self) -> ObjectRef {
        let reference = ObjectRef::new(self.text("/apiVersion"), self.kind(), self.name());
        match self.text("/metadata/namespace") {
            "" => reference,
            namespace => reference.in_namespace(namespace),
        }
    }

    /// Checks that it has an `apiVersion`, a `kind` and a name. The host checks that too, but cannot say which file
    /// an object came from.
    pub fn check_identity(&self) -> Result<(), String> {
        match ["/apiVersion", "/kind", "/metadata/name"].into_iter().find(|field| self.text(field).is_empty())
        {
            Some(field) => Err(format!(
                "this is not a Kubernetes object: `{}` must be a non-empty string",
                field[1..].replace('/', ".")
            )),
            None => Ok(()),
        }
    }

    /// Drops every field whose value is null, at any depth.
    pub fn without_nulls(mut self) -> Self {
        drop_nulls(&mut self.0);
        self
    }

    /// Sets one annotation.
    pub fn annotated(mut self, key: &str, value: impl Into<String>) -> Self {
        self.0["metadata"]["annotations"][key] = value.into().into();
        self
    }

    /// Applies the object once all lower waves are healthy. The default wave is 0.
    pub fn wave(self, wave: i32) -> Self {
        self.annotated("davit.dev/wave", wave.to_string())
    }

    /// Makes the object a hook: it runs at these points of the lifecycle, once per attempt, and its drift is
    /// never repaired.
    pub fn hook(self, moments: impl IntoIterator<Item = Hook>) -> Self {
        let names: Vec<_> = moments.into_iter().map(Hook::name).collect();
        self.annotated("davit.dev/hook", names.join(","))
    }

    /// Deletes this hook once all hooks of the same kind, such as `pre-upgrade`, have succeeded.
    pub fn delete_after_success(self) -> Self {
        self.annotated("davit.dev/hook-cleanup", "true")
    }

    /// Leaves the object in the cluster when it is no longer wanted.
    pub fn never_prune(self) -> Self {
        self.annotated("davit.dev/prune", "false")
    }

    /// Deletes the object when it is no longer wanted, even if its kind is kept by default.
    pub fn always_prune(self) -> Self {
        self.annotated("davit.dev/prune", "true")
    }

    /// Creates the object if it is absent, and never updates it.
    pub fn create_only(self) -> Self {
        self.annotated("davit.dev/update", "create-only")
    }

    /// Deletes the object and creates it again when an immutable field changes.
    pub fn recreate_if_immutable(self) -> Self {
        self.annotated("davit.dev/update", "recreate")
    }

    /// Names an object that the addon's pods create. It is never applied, only removed with the addon.
    pub fn created_by_workload(target: ObjectRef) -> Self {
        let metadata = json!({"name": target.name, "namespace": target.namespace});
        object!({"apiVersion": target.api_version, "kind": target.kind, "metadata": metadata})
            .annotated("davit.dev/created-by-workload", "true")
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// When a hook runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
#[non_exhaustive]
pub enum Hook {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
}

impl Hook {
    fn name(self) -> &'static str {
        match self {
            Self::PreInstall => "pre-install",
            Self::PostInstall => "post-install",
            Self::PreUpgrade => "pre-upgrade",
            Self::PostUpgrade => "post-upgrade",
            Self::PreRollback => "pre-rollback",
            Self::PostRollback => "post-rollback",
            Self::PreDelete => "pre-delete",
            Self::PostDelete => "post-delete",
        }
    }
}

/// A reference to one object.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct ObjectRef {
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// None means the target namespace. Ignored for a cluster-scoped kind.
    pub namespace: Option<String>,
    /// `metadata.name`.
    pub name: String,
}

impl ObjectRef {
    /// An object in the target namespace, or a cluster-scoped one.
    pub fn new(api_version: impl Into<String>, kind: impl Into<String>, name: impl Into<String>) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), namespace: None, name: name.into() }
    }

    /// The same name in another namespace.
    pub fn in_namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_that_are_none_are_left_out_but_empty_ones_stay() {
        let object = object!({"a": None::<u8>, "b": [{"c": null, "d": {}}]});
        assert_eq!(*object, json!({"b": [{"d": {}}]}));
    }

    #[test]
    fn options_become_annotations_beside_those_already_there() {
        let job = object!({"metadata": {"annotations": {"a": "b"}}})
            .wave(-1)
            .hook([Hook::PreInstall, Hook::PostUpgrade])
            .delete_after_success()
            .never_prune()
            .create_only();
        let expected = json!({
            "a": "b",
            "davit.dev/wave": "-1",
            "davit.dev/hook": "pre-install,post-upgrade",
            "davit.dev/hook-cleanup": "true",
            "davit.dev/prune": "false",
            "davit.dev/update": "create-only",
        });
        assert_eq!(job["metadata"]["annotations"], expected);
    }
}
