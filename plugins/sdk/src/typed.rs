//! Conversions to and from the types of `k8s-openapi`.

use k8s_openapi::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Object, ObjectRef, Query, Result, json};

impl Object {
    /// The object that `typed` stands for.
    ///
    /// ```
    /// # use davit_sdk::prelude::*;
    /// use davit_sdk::k8s_openapi::api::core::v1::ConfigMap;
    ///
    /// let mut typed = ConfigMap::default();
    /// typed.metadata.name = Some("settings".into());
    /// let object = Object::from_typed(&typed).wave(1);
    /// assert_eq!(object.reference(), ObjectRef::of::<ConfigMap>("settings"));
    /// assert_eq!(object.to_typed::<ConfigMap>()?.metadata.name, typed.metadata.name);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_typed<K: Resource + Serialize>(typed: &K) -> Self {
        json!(typed).into()
    }

    /// The object as a `K`, without the fields that `K` lacks. An error names the field, but never its value.
    pub fn to_typed<K: Resource + DeserializeOwned>(&self) -> Result<K> {
        let invalid = |cause: String| {
            let (kind, name) = (self.kind(), self.name());
            Error::new(
                "InvalidObject",
                format!("{kind} {name} cannot be read as a {} of {}: {cause}", K::KIND, K::API_VERSION),
            )
        };
        if (self.text("/apiVersion"), self.kind()) != (K::API_VERSION, K::KIND) {
            return Err(invalid("it has another kind or API version".into()));
        }
        serde_path_to_error::deserialize(&**self)
            .map_err(|error| invalid(format!("{} is malformed", error.path())))
    }
}

impl ObjectRef {
    /// The `K` of this name: in the target namespace, or cluster-scoped.
    pub fn of<K: Resource>(name: impl Into<String>) -> Self {
        Self::new(K::API_VERSION, K::KIND, name)
    }
}

impl Query {
    /// Every `K`, in all namespaces.
    pub fn of<K: Resource>() -> Self {
        Self::all(K::API_VERSION, K::KIND)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{ConfigMap, Secret};

    use super::*;
    use crate::object;

    fn secret(password: &str) -> Object {
        object!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": {"password": password}})
    }

    #[test]
    fn an_object_converts_both_ways() {
        let typed: Secret = secret("YWhveQ==").to_typed().unwrap();
        assert_eq!(typed.data.as_ref().unwrap()["password"].0, b"ahoy");
        assert_eq!(Object::from_typed(&typed), secret("YWhveQ=="));
        assert_eq!(Query::of::<Secret>(), Query::all("v1", "Secret"));
    }

    #[test]
    fn an_error_names_the_object_and_the_field_but_not_the_value() {
        let error = secret("hunter2!").to_typed::<Secret>().unwrap_err();
        assert_eq!(error.message, "Secret a cannot be read as a Secret of v1: data.password is malformed");
        assert!(secret("").to_typed::<ConfigMap>().unwrap_err().message.contains("another kind"));
    }
}
