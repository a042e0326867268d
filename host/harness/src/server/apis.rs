//! Which APIs an in-memory cluster serves, beyond or short of those of its Kubernetes version.

use std::borrow::Cow;
use std::collections::BTreeMap;

use davit_engine::k8s::{ApiResource, Discovery, group_of};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An API version such as `example.com/v1`, or one of its kinds, such as `example.com/v1/Widget`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Api {
    pub(crate) api_version: String,
    pub(crate) kind: Option<String>,
}

impl TryFrom<String> for Api {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (api_version, kind) = match text.rsplit_once('/') {
            Some((api_version, kind))
                if api_version.contains('/') || kind.starts_with(char::is_uppercase) =>
            {
                (api_version, Some(kind))
            }
            _ => (text.as_str(), None),
        };
        if text.split('/').any(str::is_empty) || api_version.split('/').count() > 2 {
            return Err("write an API like example.com/v1 or example.com/v1/Widget");
        }
        if group_of(api_version) == "davit.dev" {
            return Err("Davit's own APIs are always served");
        }
        Ok(Self { api_version: api_version.into(), kind: kind.map(String::from) })
    }
}

impl From<Api> for String {
    fn from(Api { api_version, kind }: Api) -> Self {
        kind.iter().fold(api_version, |api_version, kind| format!("{api_version}/{kind}"))
    }
}

/// Whether an API is served, and if it is a kind, with which scope.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub(crate) enum Served {
    No,
    Namespaced,
    ClusterScoped,
}

impl Served {
    pub(crate) fn with_scope(namespaced: bool) -> Self {
        if namespaced { Self::Namespaced } else { Self::ClusterScoped }
    }
}

impl TryFrom<Value> for Served {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let mut all = [Self::No, Self::Namespaced, Self::ClusterScoped].into_iter();
        all.find(|it| Value::from(*it) == value).ok_or("expected `true`, `false` or `clusterScoped`")
    }
}

impl From<Served> for Value {
    fn from(served: Served) -> Self {
        match served {
            Served::ClusterScoped => "clusterScoped".into(),
            _ => (served == Served::Namespaced).into(),
        }
    }
}

impl JsonSchema for Served {
    fn schema_name() -> Cow<'static, str> {
        "Served".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"enum": [true, false, "clusterScoped"]})
    }
}

/// Exceptions to what a cluster would serve by its version and its CRDs.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, description = "")]
pub(crate) struct ApiOverrides(
    #[schemars(with = "BTreeMap<String, Served>")] pub(crate) BTreeMap<Api, Served>,
);

impl ApiOverrides {
    /// What `served` has more or less than its version has by default.
    pub(crate) fn of(served: &Discovery) -> Self {
        let default = Discovery::built_in(&served.kubernetes_version).api_versions();
        let actual = served.api_versions();
        let apis = actual
            .symmetric_difference(&default)
            .filter_map(|api| Some((Api::try_from(api.clone()).ok()?, api)));
        let entries = apis.filter_map(|(api, text)| {
            let kinds = served.resources.get(&api.api_version);
            let is_served = match (&api.kind, kinds) {
                // The word on its API version or on its kinds says it all.
                (Some(_), None) => return None,
                (None, Some(kinds)) if !kinds.is_empty() => return None,
                _ if !actual.contains(text) => Served::No,
                (kind, kinds) => Served::with_scope(
                    kind.as_ref().and_then(|it| kinds?.get(it)).is_none_or(|it| it.namespaced),
                ),
            };
            Some((api, is_served))
        });
        Self(entries.collect())
    }

    /// Lets `later` win. Its word on an API version replaces all that was said of that version's kinds.
    pub(super) fn extend(&mut self, later: &Self) {
        let is_replaced = |api: &Api| later.0.contains_key(&Api { kind: None, ..api.clone() });
        self.0.retain(|api, _| !is_replaced(api));
        self.0.extend(later.0.clone());
    }

    /// An API version sorts before its kinds, so the word on a kind wins.
    pub(super) fn apply_to(&self, discovery: &mut Discovery) {
        let resources = &mut discovery.resources;
        for (Api { api_version, kind }, served) in &self.0 {
            match (kind, served) {
                (None, Served::No) => drop(resources.remove(api_version)),
                (Some(kind), Served::No) => drop(resources.get_mut(api_version).map(|it| it.remove(kind))),
                (None, _) => drop(resources.entry(api_version.clone()).or_default()),
                (Some(kind), _) => {
                    let resource = || ApiResource::of_kind(kind, *served == Served::Namespaced);
                    resources
                        .entry(api_version.clone())
                        .or_default()
                        .entry(kind.clone())
                        .or_insert_with(resource);
                }
            }
        }
    }
}
