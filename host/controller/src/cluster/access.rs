//! Reads a TargetCluster's kubeconfig Secret, and chooses its credential command and its proxy.

use std::collections::BTreeMap;

use davit_api::TargetClusterSpec;
use davit_engine::k8s::ObjectRef;
use davit_engine::ports::{Cluster, ClusterError};
use serde::Deserialize;

use super::client::ClusterClient;
use crate::client::{ClusterAccess, CredentialCommand, NamedProxy, ObjectKey, ProbeError, kubeconfig};

/// What a TargetCluster can name, in the host's configuration.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AccessConfig {
    /// By the name in `spec.credentialCommand`.
    #[serde(default)]
    credential_commands: BTreeMap<String, CredentialCommand>,
    /// By the name in `spec.proxy`.
    #[serde(default)]
    proxies: BTreeMap<String, NamedProxy>,
}

/// Where to read the kubeconfig Secret from. It is watched in either case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SecretRead {
    Cached,
    /// From the API server, in case the cached copy is stale.
    Live,
}

/// The outer error means that the hub failed. The inner one belongs in the TargetCluster's status.
/// TargetClusters in `host_namespace` may use all that is in `config`.
pub(crate) async fn read_access<'a>(
    hub: &ClusterClient,
    cluster: &ObjectKey,
    spec: &'a TargetClusterSpec,
    config: &'a AccessConfig,
    host_namespace: &str,
    secret_read: SecretRead,
) -> Result<Result<ClusterAccess<'a>, ProbeError>, ClusterError> {
    let reference = &spec.kubeconfig_secret_ref;
    let target = ObjectRef::new("v1", "Secret", &cluster.namespace, &reference.name);
    let secret = match hub.watch_one(&target).await {
        Ok(Some(_)) if secret_read == SecretRead::Live => hub.read(&(&target).into()).await?.pop(),
        Ok(secret) => secret,
        Err(
            error @ (ClusterError::Unreachable(_) | ClusterError::Transient(_) | ClusterError::Timeout(_)),
        ) => return Err(error),
        Err(error) => return Ok(Err(ProbeError::unreadable_secret(&reference.name, Some(error)))),
    };
    let Some(secret) = secret else { return Ok(Err(ProbeError::unreadable_secret(&reference.name, None))) };
    let is_trusted = cluster.namespace == host_namespace;
    let proxy = match config.proxies.get(&spec.proxy) {
        _ if spec.proxy.is_empty() => None,
        Some(proxy) if is_trusted || proxy.allows_namespace(&cluster.namespace) => {
            Some(proxy.named(&spec.proxy))
        }
        _ => return Ok(Err(ProbeError::unknown_proxy(&spec.proxy))),
    };
    let name = spec.credential_command.as_str();
    let command = match config.credential_commands.get(name) {
        _ if name.is_empty() => None,
        Some(command) if is_trusted || command.allows_namespace(&cluster.namespace) => Some((name, command)),
        _ => {
            let cause = "it runs only in a host whose configuration offers it to this namespace";
            return Ok(Err(ProbeError::command(name, cause)));
        }
    };
    Ok(kubeconfig::extract(&secret, reference)
        .map(|kubeconfig| ClusterAccess { kubeconfig, secret: &reference.name, command, proxy })
        .map_err(|cause| ProbeError::invalid_kubeconfig(&reference.name, cause)))
}
