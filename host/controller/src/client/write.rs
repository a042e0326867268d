//! The requests that change a cluster.

use davit_engine::k8s::Object;
use davit_engine::ports::Write;
use http::Method;
use serde_json::json;

use super::api::{ApiClient, ApiRequest};
use super::decode::{DecodedObject, DepthLimitedJson};
use super::error::ApiError;
use super::read;
use super::scope::{QueryScope, escape};

const APPLY: &str = "application/apply-patch+yaml";
const JSON_PATCH: &str = "application/json-patch+json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// As a `resourceVersion`, this makes an apply create-only. No existing object has this version, and the API
/// server ignores it if the object does not exist.
const ABSENT_VERSION: &str = "1";
/// How the API server refuses to create an object where it does not ignore the version, as for a Service
/// before Kubernetes 1.23.
const VERSION_SET_ON_CREATE: &str = "resourceVersion should not be set on objects to be created";
/// Does the same as [`ABSENT_VERSION`] there: the server creates an object whose version is not a number, and
/// refuses to update one.
const UNPARSABLE_VERSION: &str = "absent";

/// The state of the object after a write.
pub(crate) enum WriteResult {
    Stored(DecodedObject),
    Gone { uid: String },
}

/// Sends `write` to `path`. `scope` must select exactly the object that is written.
pub(crate) async fn send(
    api: &ApiClient,
    scope: &QueryScope,
    path: &str,
    write: &Write,
) -> Result<WriteResult, ApiError> {
    let send = |absent_version| {
        api.fetch::<DepthLimitedJson>(request(
            path,
            &api.client_options().field_manager,
            write,
            absent_version,
        ))
    };
    let mut response = send(ABSENT_VERSION).await;
    if matches!(write, Write::Create(_)) && fails_with(&response, VERSION_SET_ON_CREATE) {
        response = send(UNPARSABLE_VERSION).await;
        if fails_with(&response, &format!("parsing {UNPARSABLE_VERSION:?}")) {
            return Err(conflict(format!("{} already exists", write.target())));
        }
    }
    let stored = match (write, response) {
        (Write::Delete { uid, .. }, response) => {
            let terminating = match response {
                Ok(status) if status.value["kind"] == "Status" => None,
                // Some kinds return the object even though it is already gone.
                Ok(object) => Some(object.into_object(scope)?).filter(|item| item.object.is_terminating()),
                Err(failure) if failure.is_missing_object() => None,
                Err(failure) => return Err(failure),
            };
            let Some(terminating) = terminating else { return Ok(WriteResult::Gone { uid: uid.clone() }) };
            terminating
        }
        // A failed `test` of the UID gives the same 422 as any invalid patch, so read the object to tell
        // them apart.
        (Write::Status { uid, target, .. }, Err(failure)) if failure.code() == Some(422) => {
            let is_same = read::objects(api, scope).await?.iter().any(|live| live.object.uid() == uid);
            return Err(if is_same { failure } else { conflict(format!("{target} has been replaced")) });
        }
        (_, Err(failure)) if scope.is_of("", "Secret") => return Err(failure.without_values()),
        (_, response) => response?.into_object(scope)?,
    };
    Ok(if is_gone(&stored.object) {
        WriteResult::Gone { uid: stored.object.uid().into() }
    } else {
        WriteResult::Stored(stored)
    })
}

/// Deletes `object` at `path`. It fails with a conflict if the object has changed since it was read.
pub(crate) async fn delete_if_unchanged(
    api: &ApiClient,
    path: &str,
    object: &Object,
) -> Result<(), ApiError> {
    let preconditions = json!({"uid": object.uid(), "resourceVersion": object.resource_version()});
    match api.send(ApiRequest::new(Method::DELETE, path, &json!({"preconditions": preconditions}))).await {
        Err(failure) if !failure.is_missing_object() => Err(failure),
        _ => Ok(()),
    }
}

fn fails_with<T>(response: &Result<T, ApiError>, text: &str) -> bool {
    response.as_ref().is_err_and(|failure| failure.to_string().contains(text))
}

fn conflict(message: String) -> ApiError {
    ApiError::from_status(409, json!({"kind": "Status", "message": message}))
}

fn request(path: &str, manager: &str, write: &Write, absent_version: &str) -> ApiRequest {
    let manager = escape(manager);
    let managed = format!("{path}?fieldManager={manager}");
    let applied = format!("{managed}&force=true&fieldValidation=Strict");
    match write {
        Write::Create(object) => {
            let mut object = object.clone();
            object.set(&["metadata", "resourceVersion"], absent_version);
            ApiRequest::patch(APPLY, applied, object.json())
        }
        Write::Apply(object) => ApiRequest::patch(APPLY, applied, object.json()),
        Write::DryRun(object) => ApiRequest::patch(APPLY, applied + "&dryRun=All", object.json()),
        Write::DryRunPatch(_, patch) => ApiRequest::patch(JSON_PATCH, managed + "&dryRun=All", patch),
        Write::JsonPatch(_, patch) => ApiRequest::patch(JSON_PATCH, managed, patch),
        Write::MergePatch(_, patch) => ApiRequest::patch(MERGE_PATCH, managed, patch),
        Write::Status { uid, status, .. } => {
            let patch = json!([
                {"op": "test", "path": "/metadata/uid", "value": uid},
                {"op": "add", "path": "/status", "value": status},
            ]);
            ApiRequest::patch(JSON_PATCH, format!("{path}/status?fieldManager={manager}"), &patch)
        }
        Write::Delete { uid, .. } => {
            let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
            ApiRequest::new(Method::DELETE, path, &options)
        }
    }
}

/// Whether a write that returned this object has completed its deletion.
fn is_gone(object: &Object) -> bool {
    object.is_terminating()
        && object.items("/metadata/finalizers").is_empty()
        && object.at("/metadata/deletionGracePeriodSeconds").as_i64().unwrap_or(0) == 0
        && (!object.is("", "Namespace") || object.items("/spec/finalizers").is_empty())
}
