//! Reads a TargetCluster's kubeconfig Secret, and chooses its credential command.

use std::collections::BTreeMap;

use davit_api::TargetClusterSpec;
use davit_engine::k8s::ObjectRef;
use davit_engine::ports::{Cluster, ClusterError};

use super::client::ClusterClient;
use crate::client::{ClusterAccess, CredentialCommand, ObjectKey, ProbeError, kubeconfig};

/// The credential commands in the host's configuration.
pub(crate) struct CredentialCommands<'a> {
    pub(crate) by_name: &'a BTreeMap<String, CredentialCommand>,
    /// TargetClusters in this namespace may use every command.
    pub(crate) host_namespace: &'a str,
}

/// Where to read the kubeconfig Secret from. It is watched in either case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SecretRead {
    Cached,
    /// From the API server, in case the cached copy is stale.
    Live,
}

/// The outer error means that the hub failed. The inner one belongs in the TargetCluster's status.
pub(crate) async fn read_access<'a>(
    hub: &ClusterClient,
    cluster: &ObjectKey,
    spec: &'a TargetClusterSpec,
    commands: CredentialCommands<'a>,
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
    let name = spec.credential_command.as_str();
    let command = match commands.by_name.get(name) {
        _ if name.is_empty() => None,
        Some(command)
            if cluster.namespace == commands.host_namespace
                || command.allows_namespace(&cluster.namespace) =>
        {
            Some((name, command))
        }
        _ => {
            let cause = "it runs only in a host whose configuration offers it to this namespace";
            return Ok(Err(ProbeError::command(name, cause)));
        }
    };
    Ok(kubeconfig::extract(&secret, reference)
        .map(|kubeconfig| ClusterAccess { kubeconfig, secret: &reference.name, command })
        .map_err(|cause| ProbeError::invalid_kubeconfig(&reference.name, cause)))
}
