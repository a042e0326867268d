//! Credential commands, which only the host's own configuration can define.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use kube::config::AuthInfo;
use serde::Deserialize;
use serde_json::json;

use super::scope::ObjectKey;

const TIMEOUT: Duration = Duration::from_secs(30);

/// A program that prints an `ExecCredential`, as those that kubectl runs do.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CredentialCommand {
    /// The program and its arguments, which are run without a shell. `$(CLUSTER_NAME)` and
    /// `$(CLUSTER_NAMESPACE)` are replaced by the TargetCluster's name and namespace.
    command: Vec<String>,
    /// Added to the host's environment.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// The namespaces, besides the host's, whose TargetClusters may use this command. A TargetCluster
    /// chooses the server that the credentials are sent to, so listing a namespace gives its users the
    /// credentials.
    #[serde(default)]
    namespaces: Vec<String>,
}

pub(super) struct ExecCredentials {
    pub(super) user: AuthInfo,
    /// Halfway to their expiry.
    pub(crate) renew_at: Option<Timestamp>,
}

impl CredentialCommand {
    pub(crate) fn allows_namespace(&self, namespace: &str) -> bool {
        self.namespaces.iter().any(|allowed| allowed == namespace)
    }

    /// Errors are written to a status, so they never quote the output of the command.
    pub(super) async fn run(&self, cluster: &ObjectKey) -> Result<ExecCredentials, String> {
        let mut argv = self.command.iter().map(|argument| {
            argument
                .replace("$(CLUSTER_NAME)", &cluster.name)
                .replace("$(CLUSTER_NAMESPACE)", &cluster.namespace)
        });
        let mut command = tokio::process::Command::new(argv.next().ok_or("its `command` is empty")?);
        let request = json!({
            "apiVersion": "client.authentication.k8s.io/v1",
            "kind": "ExecCredential",
            "spec": {"interactive": false},
        });
        command.args(argv).env("KUBERNETES_EXEC_INFO", request.to_string()).envs(&self.env);
        let output = tokio::time::timeout(TIMEOUT, command.stdin(Stdio::null()).kill_on_drop(true).output())
            .await
            .map_err(|_| format!("it ran for more than {TIMEOUT:?}"))?
            .map_err(|error| format!("it cannot be started: {error}"))?;
        if !output.status.success() {
            let stderr: String = String::from_utf8_lossy(&output.stderr).chars().take(1000).collect();
            tracing::warn!(?stderr, "the credential command failed");
            return Err(format!("it ended with {}; see the host's log", output.status));
        }
        parse_output(&output.stdout, Timestamp::now())
            .ok_or_else(|| "it printed no ExecCredential with a token or a client certificate".into())
    }
}

/// Like client-go, it also takes YAML.
pub(super) fn parse_output(output: &[u8], now: Timestamp) -> Option<ExecCredentials> {
    let status =
        serde_json::from_slice(output).or_else(|_| davit_yaml::value(output)).ok()?.get_mut("status")?.take();
    let text = |field: &str| status[field].as_str().filter(|text| !text.is_empty());
    let pem = |field: &str| text(field).map(|pem| BASE64_STANDARD.encode(pem));
    let user = AuthInfo {
        token: text("token").map(Into::into),
        client_certificate_data: pem("clientCertificateData"),
        client_key_data: pem("clientKeyData").map(Into::into),
        ..AuthInfo::default()
    };
    let expiry = status["expirationTimestamp"].as_str().and_then(|text| text.parse::<Timestamp>().ok());
    let renew_at = expiry.and_then(|expiry| now.checked_add(now.duration_until(expiry) / 2).ok());
    (user.token.is_some() || user.client_certificate_data.is_some())
        .then_some(ExecCredentials { user, renew_at })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_renewed_halfway_to_their_expiry() {
        let output = br#"{"status": {"token": "t", "expirationTimestamp": "2030-01-01T00:10:00Z"}}"#;
        let credentials = parse_output(output, "2030-01-01T00:00:00Z".parse().unwrap()).unwrap();
        assert_eq!(credentials.renew_at, "2030-01-01T00:05:00Z".parse().ok());
    }

    #[test]
    fn output_without_credentials_is_refused() {
        for output in ["", "token", "[]", r#"{"status": {}}"#] {
            assert!(parse_output(output.as_bytes(), Timestamp::UNIX_EPOCH).is_none(), "{output}");
        }
    }
}
