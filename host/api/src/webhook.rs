//! HTTP calls that a rollout waits for.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Interval;

/// An HTTP request that must succeed before the rollout continues. It is retried until it does.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    /// The point in the rollout at which the webhook is called.
    #[serde(rename = "type")]
    pub kind: WebhookType,
    /// Identifies the webhook in statuses and events, which never show its URL.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// An http or https URL. Davit's configuration must allow its host. Redirects are not followed.
    #[schemars(length(max = 2048), pattern("^https?://"))]
    pub url: String,
    /// POST (the default), GET or PUT.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<WebhookMethod>,
    /// The HTTP status codes that count as success. If empty, 200 to 299.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(range(min = 100, max = 599)))]
    pub expected_status: Vec<i32>,
    /// Key-value pairs that are sent in the request's body.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
    /// How long to wait for the response: 10s by default, and at most 1m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Interval>,
}

impl Webhook {
    /// The upper limit of `timeout`.
    pub const MAX_TIMEOUT: Duration = Duration::from_mins(1);

    /// `timeout`, or its default.
    pub fn timeout(&self) -> Duration {
        self.timeout.map_or(Duration::from_secs(10), |interval| interval.0.min(Self::MAX_TIMEOUT))
    }
}

/// The points in a rollout at which webhooks are called.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the names are the values")]
pub enum WebhookType {
    InitializeRollout,
    PreBatchRollout,
    PostBatchRollout,
    FinalizeRollout,
}

/// An HTTP method.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[expect(missing_docs, reason = "the names are the values")]
pub enum WebhookMethod {
    #[default]
    Post,
    Get,
    Put,
}

impl fmt::Display for WebhookType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
