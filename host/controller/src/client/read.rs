//! Uncached reads. None sets a `resourceVersion`, so each sees every earlier write.

use serde::Deserialize;

use super::api::{ApiClient, ApiRequest, JSON};
use super::decode::{DecodedObject, DepthLimitedJson};
use super::error::ApiError;
use super::scope::QueryScope;

/// A whole page is parsed at once, and then takes about 20 kB per object.
const PAGE_SIZE: &str = "100";
pub(crate) const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Deserialize)]
struct ListPage {
    metadata: ListPosition,
    items: Option<Vec<DepthLimitedJson>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListPosition {
    #[serde(default)]
    resource_version: String,
    #[serde(default)]
    r#continue: String,
}

/// Every object in `scope`, or its metadata if the query asks only for that.
pub(crate) async fn objects(api: &ApiClient, scope: &QueryScope) -> Result<Vec<DecodedObject>, ApiError> {
    let (mut items, metadata_only) = (Vec::new(), scope.query.metadata_only);
    let (one, many) = if metadata_only { (METADATA, METADATA_LIST) } else { (JSON, JSON) };
    let mut add = |item: DecodedObject| items.push(if metadata_only { item.to_metadata() } else { item });
    match scope.key().map(|key| ApiRequest::get(scope.object_path(&key.name)).accepting(one)) {
        Some(request) => match api.fetch::<DepthLimitedJson>(request).await {
            Ok(found) => add(found.into_object(scope)?),
            Err(failure) if failure.is_missing_object() => {}
            Err(failure) => return Err(failure),
        },
        None => drop(list_as(many, api, scope, add).await?),
    }
    items.retain(|item| scope.query.matches(&item.object));
    Ok(items)
}

/// Calls `on_item` for each object, page by page, and returns the resource version of the list.
pub(crate) async fn list(
    api: &ApiClient,
    scope: &QueryScope,
    on_item: impl FnMut(DecodedObject),
) -> Result<String, ApiError> {
    list_as(JSON, api, scope, on_item).await
}

/// Like [`list`], but fetches only the metadata of each object.
pub(crate) async fn list_metadata(
    api: &ApiClient,
    scope: &QueryScope,
    on_item: impl FnMut(DecodedObject),
) -> Result<String, ApiError> {
    list_as(METADATA_LIST, api, scope, on_item).await
}

async fn list_as(
    accept: &'static str,
    api: &ApiClient,
    scope: &QueryScope,
    mut on_item: impl FnMut(DecodedObject),
) -> Result<String, ApiError> {
    let mut next = String::new();
    loop {
        let path = scope.list_path(&[("limit", PAGE_SIZE), ("continue", &next)]);
        let page: ListPage = api.fetch(ApiRequest::page(path).accepting(accept)).await?;
        for item in page.items.into_iter().flatten() {
            on_item(item.into_object(scope)?);
        }
        next = page.metadata.r#continue;
        if next.is_empty() {
            return Ok(page.metadata.resource_version);
        }
    }
}

/// The resource version from which a watch sees every later change. It fetches at most one object's
/// metadata.
pub(crate) async fn current_version(api: &ApiClient, scope: &QueryScope) -> Result<String, ApiError> {
    let request = ApiRequest::get(scope.list_path(&[("limit", "1")])).accepting(METADATA_LIST);
    Ok(api.fetch::<ListPage>(request).await?.metadata.resource_version)
}
