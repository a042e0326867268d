//! Fetches API discovery. A group whose discovery fails does not affect the others.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use davit_engine::k8s::{ApiResource, Discovery, group_of};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResourceList, APIVersions};
use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscoveryList, APIVersionDiscovery};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::api::{ApiClient, ApiRequest};
use super::budget::Charge;
use super::decode::CACHE_ENTRY_BYTES;
use super::error::{ApiError, not_kubernetes};
use super::lenient;
use super::scope::version_path;

/// Keeps an aggregated API server that hangs from delaying discovery for a whole request timeout.
const GROUP_TIMEOUT: Duration = Duration::from_secs(5);
/// How many API versions are fetched at once from a server that has no aggregated discovery.
const MAX_GROUPS_AT_ONCE: usize = 32;

type ResourcesByKind = BTreeMap<String, ApiResource>;

/// What is known of one API version.
#[derive(Debug, PartialEq)]
enum VersionListing {
    Served(ResourcesByKind),
    Failing,
    Absent,
    /// The index did not list its resources, so it needs a request of its own.
    NotFetched,
    /// The index has left it out, although it was served before. It needs a request of its own too.
    Unlisted,
}

/// Fetches what the server serves. A group that is failing keeps its resources from `last`. The charge covers
/// the result.
pub(crate) async fn discover(
    api: &ApiClient,
    last: Option<&Discovery>,
) -> Result<(Discovery, Charge), ApiError> {
    let charge = Mutex::new(api.budget().charge());
    let index = async |path| {
        let index = api.fetch(ApiRequest::get(path).accepting(ACCEPT_AGGREGATED_DISCOVERY_V2)).await?;
        let listings = parse_index(&index)?;
        charge.lock().grow(listings.iter().map(|(name, listing)| size_of(name, listing.kinds())).sum())?;
        Ok(listings)
    };
    let (version, core, groups) = tokio::try_join!(api.kubernetes_version(), index("/api"), index("/apis"))?;
    let mut listings: BTreeMap<_, _> = core.into_iter().chain(groups).collect();
    if !listings.contains_key("v1") {
        return Err(not_kubernetes());
    }
    // An API server that is starting omits groups from its index, so check each version that has
    // disappeared.
    for api_version in last.iter().flat_map(|last| last.resources.keys()) {
        listings.entry(api_version.clone()).or_insert(VersionListing::Unlisted);
    }
    let complete = async |(api_version, listing): (String, VersionListing)| {
        if !matches!(listing, VersionListing::NotFetched | VersionListing::Unlisted) {
            return Ok((api_version, listing));
        }
        let listing = match fetch_listing(api, &api_version).await {
            // The 404 comes from a backend that is not ready.
            VersionListing::Absent if listing == VersionListing::NotFetched => VersionListing::Failing,
            fetched => fetched,
        };
        charge.lock().grow(size_of(&api_version, listing.kinds())).map(|()| (api_version, listing))
    };
    let listings = stream::iter(listings).map(complete).buffer_unordered(MAX_GROUPS_AT_ONCE).try_collect();
    let (discovery, mut charge) = (assemble(version, listings.await?, last), charge.into_inner());
    let resources = discovery.resources.iter().map(|(name, kinds)| size_of(name, Some(kinds)));
    let failing = discovery.failing_groups.iter().map(|name| size_of(name, None));
    charge.resize(resources.chain(failing).sum::<usize>() + discovery.kubernetes_version.len())?;
    Ok((discovery, charge))
}

impl VersionListing {
    fn kinds(&self) -> Option<&ResourcesByKind> {
        if let Self::Served(kinds) = self { Some(kinds) } else { None }
    }
}

/// About how much memory one API version takes.
fn size_of(api_version: &str, kinds: Option<&ResourcesByKind>) -> usize {
    let names = kinds.into_iter().flatten().map(|(kind, resource)| kind.len() + resource.plural.len());
    names.chain([api_version.len()]).map(|length| length + CACHE_ENTRY_BYTES).sum()
}

/// The resources and subresources of one API version.
pub(crate) async fn resource_list(api: &ApiClient, api_version: &str) -> Result<APIResourceList, ApiError> {
    parse(&api.fetch(ApiRequest::get(version_path(api_version))).await?)
}

async fn fetch_listing(api: &ApiClient, api_version: &str) -> VersionListing {
    match tokio::time::timeout(GROUP_TIMEOUT, resource_list(api, api_version)).await {
        Ok(Ok(list)) => served(list.resources.into_iter().map(|resource| {
            (resource.kind, ApiResource { plural: resource.name, namespaced: resource.namespaced })
        })),
        Ok(Err(failure)) if failure.code() == Some(404) => VersionListing::Absent,
        _ => VersionListing::Failing,
    }
}

/// Parses the response from `/api` or `/apis`: aggregated discovery, or the plain lists of versions that
/// servers before 1.27 return.
fn parse_index(index: &Value) -> Result<Vec<(String, VersionListing)>, ApiError> {
    let mut listings = Vec::new();
    for group in parse::<APIGroupDiscoveryList>(index)?.items {
        let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
        for version in group.versions {
            let api_version = format!("{name}/{}", version.version.as_deref().unwrap_or_default());
            listings.push((api_version.trim_start_matches('/').to_owned(), aggregated_listing(version)));
        }
    }
    let core = parse::<APIVersions>(index)?.versions.into_iter();
    let grouped = parse::<APIGroupList>(index)?.groups.into_iter().flat_map(|group| group.versions);
    let plain = core.chain(grouped.map(|version| version.group_version));
    listings.extend(plain.map(|api_version| (api_version, VersionListing::NotFetched)));
    Ok(listings)
}

fn aggregated_listing(version: APIVersionDiscovery) -> VersionListing {
    if version.freshness.as_deref() == Some("Stale") {
        return VersionListing::Failing;
    }
    served(version.resources.into_iter().map(|resource| {
        let kind = resource.response_kind.and_then(|response| response.kind).unwrap_or_default();
        let namespaced = resource.scope.as_deref() == Some("Namespaced");
        (kind, ApiResource { plural: resource.resource.unwrap_or_default(), namespaced })
    }))
}

/// Leaves out subresources, and entries that have no kind.
fn served(resources: impl Iterator<Item = (String, ApiResource)>) -> VersionListing {
    VersionListing::Served(
        resources.filter(|(kind, resource)| !kind.is_empty() && !resource.plural.contains('/')).collect(),
    )
}

/// Lenient, because API servers send null for an empty list, and an aggregated one may send anything.
fn parse<T: DeserializeOwned>(document: &Value) -> Result<T, ApiError> {
    lenient::parse(document).map_err(|_| not_kubernetes())
}

fn assemble(
    kubernetes_version: String,
    listings: BTreeMap<String, VersionListing>,
    last: Option<&Discovery>,
) -> Discovery {
    let (mut resources, mut failing_groups) = (BTreeMap::new(), BTreeSet::new());
    for (api_version, listing) in listings {
        let kinds = match listing {
            VersionListing::Served(kinds) => Some(kinds),
            VersionListing::Absent => None,
            VersionListing::Failing | VersionListing::NotFetched | VersionListing::Unlisted => {
                failing_groups.insert(group_of(&api_version).to_owned());
                last.and_then(|last| last.resources.get(&api_version)).cloned()
            }
        };
        resources.extend(kinds.map(|kinds| (api_version, kinds)));
    }
    Discovery { kubernetes_version, resources, failing_groups }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn index(freshness: &str, resources: Value) -> BTreeMap<String, VersionListing> {
        let version = json!({"version": "v1", "freshness": freshness, "resources": resources});
        let index = json!({"items": [{"metadata": {"name": "metrics"}, "versions": [version]}]});
        parse_index(&index).unwrap().into_iter().collect()
    }

    #[test]
    fn a_failing_group_keeps_its_last_known_contents() {
        let gauges =
            json!([{"resource": "gauges", "responseKind": {"kind": "Gauge"}, "scope": "Namespaced"}]);
        let healthy = assemble("v1.34.0".into(), index("Current", gauges), None);
        let failing = assemble("v1.34.0".into(), index("Stale", Value::Null), Some(&healthy));

        let gauge = ApiResource { plural: "gauges".into(), namespaced: true };
        assert_eq!(failing.resource("metrics/v1", "Gauge"), Some(&gauge));
        assert!(healthy.failing_groups.is_empty());
        assert_eq!(failing.failing_groups, BTreeSet::from(["metrics".into()]));
    }

    #[test]
    fn the_versions_in_an_old_servers_index_are_fetched_one_by_one() {
        let groups = json!({"groups": [{"versions": [{"groupVersion": "apps/v1"}]}]});
        assert_eq!(parse_index(&groups).unwrap(), [("apps/v1".into(), VersionListing::NotFetched)]);
        assert_eq!(
            parse_index(&json!({"versions": ["v1"]})).unwrap(),
            [("v1".into(), VersionListing::NotFetched)]
        );
    }

    #[test]
    fn null_and_mistyped_fields_do_not_hide_a_resource() {
        let resources = json!([
            7,
            {"resource": "nameless", "responseKind": null},
            {"resource": "gauges", "responseKind": {"kind": "Gauge"}, "verbs": null, "shortNames": "g"},
        ]);
        let gauge = ApiResource { plural: "gauges".into(), namespaced: false };
        assert_eq!(
            index("Current", resources)["metrics/v1"],
            VersionListing::Served([("Gauge".into(), gauge)].into())
        );

        let list =
            json!({"kind": "Other", "resources": [{"name": "gauges", "kind": "Gauge", "namespaced": "no"}]});
        let resource = parse::<APIResourceList>(&list).unwrap().resources.remove(0);
        assert_eq!((&*resource.name, &*resource.kind, resource.namespaced), ("gauges", "Gauge", false));
    }

    #[test]
    fn an_index_is_read_whatever_its_kind_and_metadata() {
        let group = json!({"metadata": {"creationTimestamp": "2030-01-01T00:00:00Z"}, "versions": [{"version": "v1"}]});
        let core = json!({"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "items": [group]});
        assert_eq!(
            parse_index(&core).unwrap(),
            [("v1".into(), VersionListing::Served(ResourcesByKind::new()))]
        );
        assert_eq!(parse_index(&json!([])).unwrap(), []);
    }
}
