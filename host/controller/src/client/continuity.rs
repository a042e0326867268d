//! Tells whether the cluster behind an address is still the one that a watch was following.
//!
//! An API server accepts a watch from a resource version that it has not reached, and then sends nothing. So a
//! watch that resumed on a restored or a different cluster would leave its cache wrong, with no error.

use std::time::Duration;

use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::api::{ApiClient, ApiRequest};
use super::error::ApiError;

/// A list, because only a list has the cluster's present resource version.
const KUBE_SYSTEM: &str = "/api/v1/namespaces?fieldSelector=metadata.name%3Dkube-system";
/// After this long, credentials that were refused may have been given the right.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(60);

/// A point in the history of one cluster.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ClusterPosition {
    /// The UID of the namespace kube-system.
    pub(crate) cluster_uid: String,
    pub(crate) resource_version: u64,
}

impl ClusterPosition {
    /// Whether this can be the same cluster as `earlier`, at the same time or later.
    pub(crate) fn follows(&self, earlier: &Self) -> bool {
        self.cluster_uid == earlier.cluster_uid && self.resource_version >= earlier.resource_version
    }

    fn of_list(list: &Value) -> Option<Self> {
        Some(Self {
            cluster_uid: list["items"][0]["metadata"]["uid"].as_str()?.into(),
            resource_version: list["metadata"]["resourceVersion"].as_str()?.parse().ok()?,
        })
    }
}

/// The last answer, so that all the watches of a connection that is cut share one request.
#[derive(Default)]
pub(super) struct PositionCache(Mutex<Option<Answer>>);

struct Answer {
    asked_at: Instant,
    ended_at: Instant,
    position: Result<Option<ClusterPosition>, ApiError>,
}

impl PositionCache {
    pub(super) async fn get(
        &self,
        api: &ApiClient,
        not_before: Option<Instant>,
    ) -> Result<Option<ClusterPosition>, ApiError> {
        let called_at = Instant::now();
        let mut cached = self.0.lock().await;
        let is_fresh = |answer: &&Answer| match answer.position {
            Ok(Some(_)) => Some(answer.asked_at) >= not_before,
            Ok(None) => answer.ended_at.elapsed() < REFUSAL_LIFETIME,
            Err(_) => answer.ended_at >= called_at,
        };
        if let Some(answer) = cached.as_ref().filter(is_fresh) {
            return answer.position.clone();
        }
        let asked_at = Instant::now();
        let position = match api.fetch(ApiRequest::get(KUBE_SYSTEM)).await {
            Err(failure) if matches!(failure.code(), Some(403 | 404)) => Ok(None),
            list => list.map(|list| ClusterPosition::of_list(&list)),
        };
        cached.insert(Answer { asked_at, ended_at: Instant::now(), position }).position.clone()
    }
}
