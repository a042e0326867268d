//! Selects objects in a cluster, and builds their URLs. All text in a URL is escaped here.

use davit_engine::k8s::{ApiResource, Object, Query, group_of};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The namespace and name of an object.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectKey {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl ObjectKey {
    pub(crate) fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub(crate) fn of(object: &Object) -> Self {
        Self::new(object.namespace(), object.name())
    }

    pub(crate) fn of_resource(resource: &impl kube::Resource) -> Self {
        let meta = resource.meta();
        Self::new(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
    }
}

/// A query that is resolved against discovery: its API version is served, its plural is known, and it has
/// no namespace if the kind is cluster-scoped.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct QueryScope {
    pub(crate) query: Query,
    plural: String,
    /// Whether the name and namespace select at most one object.
    is_single: bool,
    /// A label that objects must have, with any value.
    having_label: Option<String>,
}

impl QueryScope {
    pub(crate) fn new(mut query: Query, resource: &ApiResource) -> Self {
        if !resource.namespaced {
            query.namespace.clear();
        }
        let is_single = query.name.is_some() && !(resource.namespaced && query.namespace.is_empty());
        Self { query, plural: resource.plural.clone(), is_single, having_label: None }
    }

    /// For a kind whose plural and API version are known without discovery.
    pub(crate) fn known(query: Query, plural: &str) -> Self {
        Self { is_single: query.name.is_some(), query, plural: plural.into(), having_label: None }
    }

    /// The same kind, without a namespace, a name or labels.
    pub(crate) fn whole_kind(&self) -> Self {
        self.within("")
    }

    /// The same kind and namespace, without a name or labels.
    pub(crate) fn whole_namespace(&self) -> Self {
        self.within(&self.query.namespace)
    }

    fn within(&self, namespace: &str) -> Self {
        Self::known(Query::all(&self.query.api_version, &self.query.kind, namespace), &self.plural)
    }

    pub(crate) fn labelled(self, key: &str, value: &str) -> Self {
        Self { query: self.query.labelled(key, value), ..self }
    }

    pub(crate) fn having_label(self, label: &str) -> Self {
        Self { having_label: Some(label.into()), ..self }
    }

    /// Narrows the scope to one object.
    pub(crate) fn at(&self, key: &ObjectKey) -> Self {
        let (namespace, name) = (key.namespace.clone(), Some(key.name.clone()));
        Self::known(Query { namespace, name, ..self.query.clone() }, &self.plural)
    }

    pub(crate) fn is_of(&self, group: &str, kind: &str) -> bool {
        self.query.kind == kind && self.group() == group
    }

    pub(crate) fn group(&self) -> &str {
        group_of(&self.query.api_version)
    }

    /// Whether an object could have this namespace and name. The API server unescapes a path before routing
    /// it, so even when escaped, `a/status` or `..` would address something else.
    pub(crate) fn is_addressable(&self) -> bool {
        let is_segment = |text: &str| !matches!(text, "" | "." | "..") && !text.contains(['/', '%']);
        (self.query.namespace.is_empty() || is_segment(&self.query.namespace))
            && self.query.name.as_deref().is_none_or(is_segment)
    }

    /// The key of the only object that the scope can select, if it selects at most one.
    pub(crate) fn key(&self) -> Option<ObjectKey> {
        let name = self.query.name.as_ref()?;
        self.is_single.then(|| ObjectKey::new(&self.query.namespace, name))
    }

    pub(crate) fn collection_path(&self) -> String {
        let mut path = version_path(&self.query.api_version);
        if !self.query.namespace.is_empty() {
            path += &format!("/namespaces/{}", escape(&self.query.namespace));
        }
        format!("{path}/{}", escape(&self.plural))
    }

    pub(crate) fn object_path(&self, name: &str) -> String {
        format!("{}/{}", self.collection_path(), escape(name))
    }

    /// The URL that lists or watches the scope.
    pub(crate) fn list_path(&self, parameters: &[(&str, &str)]) -> String {
        let (labels, name) = (self.label_selector(), self.query.name.as_deref());
        let fields = name.map(name_selector).unwrap_or_default();
        let selectors = [("labelSelector", labels.as_str()), ("fieldSelector", fields.as_str())];
        let pairs = parameters.iter().chain(&selectors).filter(|(_, value)| !value.is_empty());
        let pairs: Vec<_> = pairs.map(|(key, value)| format!("{key}={}", escape(value))).collect();
        format!("{}?{}", self.collection_path(), pairs.join("&"))
    }

    /// Label selectors have no escaping, so readers check the returned objects against the query.
    fn label_selector(&self) -> String {
        let exact = self.query.labels.iter().map(|(key, value)| format!("{key}={value}"));
        exact.chain(self.having_label.clone()).collect::<Vec<_>>().join(",")
    }
}

/// The discovery URL that lists the resources of an API version.
pub(super) fn version_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

fn name_selector(name: &str) -> String {
    format!("metadata.name={}", name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="))
}

pub(super) fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

#[cfg(test)]
mod tests {
    use davit_engine::k8s::ObjectRef;

    use super::*;

    fn role(namespace: &str, name: &str) -> QueryScope {
        QueryScope::known(Query::from(&ObjectRef::new("rbac/v1", "Role", namespace, name)), "roles")
    }

    #[test]
    fn names_are_escaped_in_paths_and_selectors() {
        let scope = role("ns", "a?b,c");
        assert_eq!(scope.object_path("a?b#c"), "/apis/rbac/v1/namespaces/ns/roles/a%3Fb%23c");
        assert_eq!(
            scope.labelled("k", "v&w").list_path(&[("limit", "1"), ("continue", "")]),
            "/apis/rbac/v1/namespaces/ns/roles?limit=1&labelSelector=k%3Dv%26w\
             &fieldSelector=metadata.name%3Da%3Fb%5C%2Cc"
        );
    }

    #[test]
    fn a_name_that_would_reach_another_path_is_not_addressable() {
        assert!(role("ns", "system:a.b").is_addressable());
        for (namespace, name) in [("ns", "a/status"), ("ns", ".."), ("ns", ""), ("a/b", "c"), ("ns", "%2F")] {
            assert!(!role(namespace, name).is_addressable(), "{namespace} {name}");
        }
    }
}
