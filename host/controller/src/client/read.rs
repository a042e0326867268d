//! Uncached reads. None sets a `resourceVersion`, so each sees every earlier write.

use super::api::{ApiClient, ApiRequest, JSON};
use super::decode::{DecodedObject, DepthLimitedJson};
use super::error::ApiError;
use super::scope::QueryScope;
use super::{body, page};

/// How many objects to ask for at once. After a page that does not fit in memory, the next size is used.
const PAGE_SIZES: [&str; 3] = ["100", "10", "1"];
pub(crate) const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Every object in `scope`, or its metadata if the query asks only for that.
pub(crate) async fn objects(api: &ApiClient, scope: &QueryScope) -> Result<Vec<DecodedObject>, ApiError> {
    let (mut items, metadata_only) = (Vec::new(), scope.query.metadata_only);
    let (one, many) = if metadata_only { (METADATA, METADATA_LIST) } else { (JSON, JSON) };
    let project = |item: DecodedObject| if metadata_only { item.to_metadata() } else { item };
    if let Some(key) = scope.key() {
        match api
            .fetch::<DepthLimitedJson>(ApiRequest::get(scope.object_path(&key.name)).accepting(one))
            .await
        {
            Ok(found) => items.push(project(found.into_object(scope)?)),
            Err(failure) if failure.is_missing_object() => {}
            Err(failure) => return Err(failure),
        }
    } else {
        let api = api.for_consumer(format_args!("the list of {}", scope.query));
        let mut charge = api.budget().charge();
        let add = |item| {
            let item = project(item);
            if api.budget().is_limited() {
                charge.grow(item.to_serialized().parsed_size())?;
            }
            items.push(item);
            Ok(())
        };
        list_as(many, &api, scope, add).await.inspect_err(|failure| api.budget().report(failure))?;
        api.budget().report_recovery();
    }
    items.retain(|item| scope.query.matches(&item.object));
    Ok(items)
}

/// Calls `on_item` for each object, page by page, and returns the resource version of the list.
pub(crate) async fn list(
    api: &ApiClient,
    scope: &QueryScope,
    on_item: impl FnMut(DecodedObject) -> Result<(), ApiError>,
) -> Result<String, ApiError> {
    list_as(JSON, api, scope, on_item).await
}

/// Like [`list`], but fetches only the metadata of each object.
pub(crate) async fn list_metadata(
    api: &ApiClient,
    scope: &QueryScope,
    on_item: impl FnMut(DecodedObject) -> Result<(), ApiError>,
) -> Result<String, ApiError> {
    list_as(METADATA_LIST, api, scope, on_item).await
}

async fn list_as(
    accept: &'static str,
    api: &ApiClient,
    scope: &QueryScope,
    mut on_item: impl FnMut(DecodedObject) -> Result<(), ApiError>,
) -> Result<String, ApiError> {
    let (mut next, mut size) = (String::new(), 0);
    loop {
        let path = scope.list_path(&[("limit", PAGE_SIZES[size]), ("continue", &next)]);
        let fetched = api.send(ApiRequest::get(path).accepting(accept)).await;
        let charged =
            fetched.and_then(|json| Ok((body::charge_parsed(&json, page::ITEM_DEPTH, api.budget())?, json)));
        let is_too_large = match &charged {
            // It would take the room of the cache that it is to fill.
            Ok((_, json)) => json.len() > api.budget().room_for_responses(),
            Err(failure) => matches!(failure, ApiError::TooLarge(_)),
        };
        if is_too_large && size + 1 < PAGE_SIZES.len() {
            size += 1;
            continue;
        }
        let (_parsed, json) = charged?;
        let position = page::decode(&json, |item| on_item(item.into_object(scope)?))?;
        next = position.r#continue;
        if next.is_empty() {
            return Ok(position.resource_version);
        }
    }
}

/// The resource version from which a watch sees every later change. It fetches at most one object's
/// metadata.
pub(crate) async fn current_version(api: &ApiClient, scope: &QueryScope) -> Result<String, ApiError> {
    let json = api.send(ApiRequest::get(scope.list_path(&[("limit", "1")])).accepting(METADATA_LIST)).await?;
    let _parsed = body::charge_parsed(&json, page::ITEM_DEPTH, api.budget())?;
    Ok(page::decode(&json, |_| Ok(()))?.resource_version)
}
