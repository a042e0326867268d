//! Builds a client for a TargetCluster, asks the cluster to identify itself, and explains failures.

use davit_engine::ports::ClusterError;
use davit_engine::text::printable;
use jiff::Timestamp;
use serde_json::Value;

use super::api::{ApiClient, ApiRequest};
use super::credentials::CredentialCommand;
use super::error::ApiError;
use super::kubeconfig;
use super::scope::ObjectKey;
use super::transport::{HttpClient, Proxy};

/// Text from the remote server is written to a status, so it must stay small enough for the hub to store.
const MAX_FIELD_LENGTH: usize = 100;
const MAX_MESSAGE_LENGTH: usize = 1000;

/// The reasons of a TargetCluster's `Reachable` condition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReachableReason {
    Connected,
    InvalidSpec,
    KubeconfigMissing,
    InvalidKubeconfig,
    CredentialCommandFailed,
    ProxyFailed,
    Unauthorized,
    NotInitialized,
    NoAnswer,
}

impl ReachableReason {
    /// The name in the condition. Users match on it, so it must never change.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Connected => "Connected",
            Self::InvalidSpec => "InvalidSpec",
            Self::KubeconfigMissing => "KubeconfigMissing",
            Self::InvalidKubeconfig => "InvalidKubeconfig",
            Self::CredentialCommandFailed => "CredentialCommandFailed",
            Self::ProxyFailed => "ProxyFailed",
            Self::Unauthorized => "Unauthorized",
            Self::NotInitialized => "NotInitialized",
            Self::NoAnswer => "NoAnswer",
        }
    }
}

/// Why a cluster is unreachable, as its `Reachable` condition reports it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ProbeError {
    pub(crate) reason: ReachableReason,
    pub(crate) message: String,
}

/// What a cluster reports about itself.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ClusterInfo {
    pub(crate) kubernetes_version: String,
    /// Empty if the credentials may not read the namespace kube-system.
    pub(crate) cluster_uid: String,
}

/// What is needed to connect to a TargetCluster.
pub(crate) struct ClusterAccess<'a> {
    pub(crate) kubeconfig: Vec<u8>,
    /// The name of the Secret that the kubeconfig came from.
    pub(crate) secret: &'a str,
    /// The credential command, if any, and its name.
    pub(crate) command: Option<(&'a str, &'a CredentialCommand)>,
    /// The proxy that `spec.proxy` names, if any.
    pub(crate) proxy: Option<Proxy>,
}

impl ClusterAccess<'_> {
    /// Returns the client, and when to renew its credentials.
    pub(crate) async fn build_client(
        &self,
        cluster: &ObjectKey,
    ) -> Result<(HttpClient, Option<Timestamp>), ProbeError> {
        let invalid = |cause| ProbeError::invalid_kubeconfig(self.secret, cause);
        let (mut config, mut renew_at) = (kubeconfig::parse(&self.kubeconfig).map_err(invalid)?, None);
        if let Some((name, command)) = self.command {
            let credentials =
                command.run(cluster).await.map_err(|cause| ProbeError::command(name, &cause))?;
            (config.auth_info, renew_at) = (credentials.user, credentials.renew_at);
        }
        match HttpClient::through(config, self.proxy.clone()) {
            Ok(client) => Ok((client, renew_at)),
            Err(failure @ ApiError::Proxy(_)) => Err(failure.into()),
            Err(failure) => Err(invalid(failure.to_string())),
        }
    }
}

/// Fails if the cluster has not finished initialising. That check is skipped if its UID is `known_uid`.
pub(crate) async fn fetch_cluster_info(
    api: &ApiClient,
    known_uid: Option<&str>,
) -> Result<ClusterInfo, ProbeError> {
    let (kubernetes_version, cluster_uid) = tokio::try_join!(
        async { Ok(api.kubernetes_version().await?) },
        fetch_uid(api, "/api/v1/namespaces/kube-system")
    )?;
    if known_uid != Some(&cluster_uid) {
        // Wait for this Service to exist. Until then, an addon's Service could be given its cluster IP.
        fetch_uid(api, "/api/v1/namespaces/default/services/kubernetes").await?;
    }
    Ok(ClusterInfo { kubernetes_version: printable(&kubernetes_version, MAX_FIELD_LENGTH), cluster_uid })
}

/// The UID of an object that every cluster creates at startup. Empty if the credentials may not read it.
async fn fetch_uid(api: &ApiClient, path: &str) -> Result<String, ProbeError> {
    match api.fetch::<Value>(ApiRequest::get(path)).await {
        Ok(object) => Ok(printable(object["metadata"]["uid"].as_str().unwrap_or_default(), MAX_FIELD_LENGTH)),
        Err(failure) if failure.code() == Some(403) && !failure.to_string().contains("system:anonymous") => {
            Ok(String::new())
        }
        Err(failure) => Err(failure.into()),
    }
}

impl ProbeError {
    /// The message for the status of the cluster's Addons.
    pub(crate) fn describe(&self, cluster: &ObjectKey) -> String {
        format!("TargetCluster {}: {}", cluster.name, self.message)
    }

    pub(crate) fn invalid_kubeconfig(secret: &str, cause: String) -> Self {
        Self { reason: ReachableReason::InvalidKubeconfig, message: format!("Secret {secret}: {cause}") }
    }

    pub(crate) fn command(name: &str, cause: &str) -> Self {
        Self {
            reason: ReachableReason::CredentialCommandFailed,
            message: format!("credential command {name:?}: {cause}"),
        }
    }

    pub(crate) fn unknown_proxy(name: &str) -> Self {
        let message = format!(
            "the host's configuration offers no proxy {name:?} to this namespace; correct spec.proxy, or list \
             the proxy and the namespace under `proxies` in the file of --config"
        );
        Self { reason: ReachableReason::ProxyFailed, message }
    }

    pub(crate) fn unreadable_secret(secret: &str, error: Option<ClusterError>) -> Self {
        let message = match error {
            Some(error) => format!("cannot read Secret {secret}: {error}"),
            None => format!("Secret {secret} does not exist; create it with the cluster's kubeconfig"),
        };
        Self { reason: ReachableReason::KubeconfigMissing, message }
    }
}

impl From<ApiError> for ProbeError {
    fn from(failure: ApiError) -> Self {
        let message = printable(&failure.to_string(), MAX_MESSAGE_LENGTH);
        match failure.code() {
            None if matches!(failure, ApiError::Proxy(_)) => {
                Self { reason: ReachableReason::ProxyFailed, message }
            }
            Some(401 | 403) => Self { reason: ReachableReason::Unauthorized, message },
            Some(404) => Self {
                reason: ReachableReason::NotInitialized,
                message: format!("the cluster is not ready: {message}"),
            },
            _ => Self { reason: ReachableReason::NoAnswer, message },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_message_is_truncated_and_sanitised_for_the_status() {
        let error = ProbeError::from(ApiError::NoAnswer("\u{1b}[2J".repeat(1 << 20)));
        assert!(error.message.len() < 2 * MAX_MESSAGE_LENGTH && !error.message.contains('\u{1b}'));
    }
}
