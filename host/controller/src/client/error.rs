//! Why a request failed, and how that maps to the errors of the reconciler core.

use davit_engine::ports::ClusterError;
use serde_json::Value;

/// Of an error's message, and of its details. A watch keeps its last error, outside the cluster's memory limit.
const MAX_STATUS_BYTES: usize = 256 << 10;
/// How server-side apply reports a field of the wrong name or type.
const SCHEMA_ERROR: &str = "failed to create typed patch object";
/// How it reports a value that does not parse, such as a quantity or base64.
const CONVERSION_ERROR: &str = "failed to convert new object";
/// How the API server reports an admission webhook that it cannot call. The webhook's name follows.
const WEBHOOK_ERROR: &str = "failed calling webhook \"";
/// How it reports, with a 429, that its watch cache for one kind is not ready.
const WATCH_CACHE_ERROR: &str = "storage is (re)initializing";
/// How it reports, with a 503, that it is still starting.
const STARTING_ERROR: &str = "before all known HTTP paths have been installed";

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub(crate) enum ApiError {
    /// The request was not sent, or nothing usable came back.
    #[error("{0}")]
    NoAnswer(String),
    /// The host, or a load balancer on the way, gave up waiting for the response.
    #[error("{0}")]
    TimedOut(String),
    /// The proxy is misconfigured or cannot be reached, or it gives no tunnel to the API server.
    #[error("{0}")]
    Proxy(String),
    /// The response does not fit in the memory that the host allows it. A write may have taken effect.
    #[error("{0}")]
    TooLarge(String),
    #[error("{}", .0.message)]
    Status(ErrorStatus),
}

/// An error response.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ErrorStatus {
    pub(crate) code: u16,
    message: String,
    details: Value,
}

impl ApiError {
    /// A body that is not a Kubernetes `Status` is never quoted, because a kubeconfig may point to any
    /// server.
    pub(super) fn from_response(code: u16, body: &[u8]) -> Self {
        Self::from_status(code, serde_json::from_slice(body).unwrap_or_default())
    }

    pub(crate) fn from_status(code: u16, status: Value) -> Self {
        let is_status = status["kind"] == "Status";
        let message: String = match status["message"].as_str() {
            _ if code == 401 => "the server rejected the credentials; renew them".into(),
            Some(message) if is_status => message[..message.floor_char_boundary(MAX_STATUS_BYTES)].into(),
            _ => match http::StatusCode::from_u16(code) {
                Ok(code) => format!("the server answered {code}"),
                Err(_) => "the server reported an error".into(),
            },
        };
        // The API server reports these as 500, but the object is invalid and no retry can fix it.
        let is_malformed = message.starts_with(SCHEMA_ERROR)
            || message.starts_with(CONVERSION_ERROR) && !message.contains("webhook");
        let code = if code == 500 && is_malformed { 400 } else { code };
        let details = &status["details"];
        let is_kept = is_status && details.to_string().len() <= MAX_STATUS_BYTES;
        let details = if is_kept { details.clone() } else { Value::Null };
        Self::Status(ErrorStatus { code, message, details })
    }

    pub(crate) fn from_transport(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::NoAnswer(format!("cannot reach the API server: {}", root_cause(error)))
    }

    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            Self::NoAnswer(_) | Self::TimedOut(_) | Self::Proxy(_) | Self::TooLarge(_) => None,
            Self::Status(status) => Some(status.code),
        }
    }

    /// Whether this is a 404 that names an object. A 404 that names none means that the resource is not
    /// served.
    pub(crate) fn is_missing_object(&self) -> bool {
        matches!(self, Self::Status(status) if status.code == 404 && status.details["name"].is_string())
    }

    /// Whether a server that is unreachable, overloaded or rejects the credentials fails in this way.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(self.code(), None | Some(401 | 429 | 502..=504))
    }

    pub(crate) fn is_timeout(&self) -> bool {
        matches!(self, Self::TimedOut(_)) || self.code() == Some(504)
    }

    /// Whether the server blames an admission or conversion webhook.
    pub(crate) fn names_webhook(&self) -> bool {
        matches!(self, Self::Status(status) if status.message.contains("webhook"))
    }

    /// Whether a working cluster can fail one request in this way, just as a lost cluster fails them all.
    pub(super) fn is_ambiguous(&self) -> bool {
        match self {
            Self::NoAnswer(_) | Self::Proxy(_) | Self::TooLarge(_) => false,
            Self::TimedOut(_) => true,
            Self::Status(ErrorStatus { code: 429, message, .. }) => {
                self.names_webhook() || message.contains(WATCH_CACHE_ERROR)
            }
            Self::Status(ErrorStatus { code, message, .. }) => {
                *code >= 500 && !message.contains(STARTING_ERROR)
            }
        }
    }

    /// Removes any text that could quote the object that was sent, and keeps the names of the invalid
    /// fields.
    pub(super) fn without_values(self) -> Self {
        let Self::Status(mut status) = self else { return self };
        if matches!(status.code, 400 | 422 | 500) {
            let causes = status.details["causes"].as_array().into_iter().flatten();
            let field_errors: Vec<_> = causes.filter_map(field_error_without_value).collect();
            status.message = if let Some(failed_call) = webhook_error_without_response(&status.message) {
                failed_call
            } else if !field_errors.is_empty() {
                field_errors.join("; ")
            } else if status.message.starts_with(SCHEMA_ERROR) {
                format!("{SCHEMA_ERROR}: a field is unknown, or a value is not a string")
            } else if status.message.contains("illegal base64") {
                "a value under `data` is not base64; encode it, or use `stringData`".into()
            } else {
                format!("refused with code {}; the message is withheld, as it may quote a value", status.code)
            };
        }
        Self::Status(status)
    }
}

/// The innermost cause. The errors that wrap it only repeat that a request failed.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// Keeps the name of a webhook that could not be called. The cause is kept only if the connection failed,
/// because any other may quote the webhook's response.
fn webhook_error_without_response(message: &str) -> Option<String> {
    let rest = message.strip_prefix("Internal error occurred: ")?.strip_prefix(WEBHOOK_ERROR)?;
    let (name, cause) = rest.split_once("\": ")?;
    let is_connection_error = cause.trim_start_matches("failed to call webhook: ").starts_with("Post \"");
    let cause = if is_connection_error { cause } else { "the cause is withheld, as it may quote a value" };
    Some(format!("{WEBHOOK_ERROR}{name}\": {cause}"))
}

fn field_error_without_value(cause: &Value) -> Option<String> {
    let (field, message) = (cause["field"].as_str()?, cause["message"].as_str()?);
    let summary = if message.contains("field is immutable") {
        "field is immutable"
    } else {
        message.split(':').next().unwrap_or_default()
    };
    Some(format!("{field}: {summary}"))
}

/// Takes what may be an outage for one. `ApiClient::classify` finds out.
impl From<ApiError> for ClusterError {
    fn from(failure: ApiError) -> Self {
        let message = failure.to_string();
        match failure.code() {
            _ if failure.is_outage() => Self::Unreachable(message),
            Some(404) => Self::NotFound(message),
            Some(409) => Self::Conflict(message),
            // An apply with the UID of an earlier object of the same name fails validation, not a
            // precondition.
            Some(422) if message.contains("metadata.uid: ") => Self::Conflict(message),
            Some(400 | 413 | 422) => Self::Invalid(message),
            Some(500..) => Self::Transient(message),
            _ => Self::Refused(message),
        }
    }
}

pub(super) fn too_long(limit: usize) -> ApiError {
    ApiError::TooLarge(format!("the server's answer is longer than {} MiB", limit >> 20))
}

pub(crate) fn not_kubernetes() -> ApiError {
    ApiError::NoAnswer("the answer is not a Kubernetes API server's; check the kubeconfig's server".into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(code: u16, message: &str, details: Value) -> ApiError {
        ApiError::from_status(code, json!({"kind": "Status", "message": message, "details": details}))
    }

    #[test]
    fn a_body_that_is_not_a_status_is_not_quoted() {
        for body in [r#"{"message": "private"}"#, "<html>private</html>"] {
            let failure = ApiError::from_response(403, body.as_bytes());
            assert_eq!(failure.to_string(), "the server answered 403 Forbidden");
        }
    }

    #[test]
    fn only_a_404_that_names_an_object_proves_it_missing() {
        assert!(status(404, "", json!({"name": "a"})).is_missing_object());
        assert!(!status(404, "", json!({})).is_missing_object());
        assert!(!ApiError::from_response(404, b"404 page not found").is_missing_object());
    }

    #[test]
    fn an_error_without_values_names_the_webhook_that_failed() {
        let after = |cause: &str| {
            let failed_call = format!(r#"failed calling webhook "a.b.c": failed to call webhook: {cause}"#);
            let details = json!({"causes": [{"message": failed_call}]});
            match status(500, &format!("Internal error occurred: {failed_call}"), details)
                .without_values()
                .into()
            {
                ClusterError::Transient(message) => message,
                other => panic!("{other:?}"),
            }
        };
        let (refused, echoed) =
            (after(r#"Post "https://a": connection refused"#), after("bad value hunter2"));
        assert!(refused.starts_with(r#"failed calling webhook "a.b.c""#) && refused.ends_with("refused"));
        assert!(echoed.starts_with(r#"failed calling webhook "a.b.c""#) && !echoed.contains("hunter2"));
    }

    #[test]
    fn an_error_without_values_keeps_its_fields_and_its_kind() {
        let cause = json!({"field": "type", "message": "Invalid value: \"hunter2\": field is immutable"});
        let invalid = status(422, "hunter2", json!({"causes": [cause]})).without_values();
        assert_eq!(ClusterError::from(invalid), ClusterError::Invalid("type: field is immutable".into()));

        let untyped = status(500, &format!("{SCHEMA_ERROR}: got hunter2"), Value::Null).without_values();
        assert!(matches!(untyped.into(), ClusterError::Invalid(message) if !message.contains("hunter2")));
        assert!(!status(400, "hunter2", Value::Null).without_values().to_string().contains("hunter2"));
    }
}
