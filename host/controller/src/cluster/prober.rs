//! Probes one remote cluster, and keeps a connection to it open while it responds.

use std::sync::Arc;

use jiff::Timestamp;

use super::connection::ClusterConnection;
use crate::client::{
    ApiClient, ClientOptions, ClusterAccess, ClusterInfo, HttpClient, MAX_PROBE_TIMEOUT, MemoryBudget,
    ObjectKey, ProbeError, ReachableReason, fetch_cluster_info,
};

#[derive(Default)]
pub(crate) struct ClusterProber {
    cached: Option<CachedClient>,
    open: Option<OpenConnection>,
    /// The number of consecutive failed probes.
    failures: u32,
    pub(crate) last_contact: Option<Timestamp>,
}

/// A client, kept until its kubeconfig, credential command or proxy changes or its credentials are due for
/// renewal.
struct CachedClient {
    client: HttpClient,
    /// The kubeconfig, and the names of the credential command and the proxy, that the client was built from.
    source: (Vec<u8>, Option<String>, Option<String>),
    renew_at: Option<Timestamp>,
    /// Whether the open connection, if any, still has to be switched to this client.
    is_new: bool,
}

struct OpenConnection {
    connection: Arc<ClusterConnection>,
    info: ClusterInfo,
}

impl Drop for OpenConnection {
    fn drop(&mut self) {
        self.connection.close();
    }
}

impl ClusterProber {
    /// Checks that the cluster responds. If a connection is open, one failed probe is tolerated, and a
    /// second in a row closes it.
    pub(crate) async fn probe(
        &mut self,
        cluster: &ObjectKey,
        access: Result<ClusterAccess<'_>, ProbeError>,
        client_options: &ClientOptions,
    ) -> Result<(Arc<ClusterConnection>, ClusterInfo), ProbeError> {
        let result = async { self.try_probe(cluster, access?, client_options).await }.await;
        self.failures = if result.is_ok() { 0 } else { self.failures.saturating_add(1) };
        match (result, &self.open) {
            (Err(_), Some(open)) if self.failures == 1 => Ok((open.connection.clone(), open.info.clone())),
            (result, _) => result.inspect_err(|_| self.open = None),
        }
    }

    pub(crate) fn failures(&self) -> u32 {
        self.failures
    }

    async fn try_probe(
        &mut self,
        cluster: &ObjectKey,
        access: ClusterAccess<'_>,
        client_options: &ClientOptions,
    ) -> Result<(Arc<ClusterConnection>, ClusterInfo), ProbeError> {
        let (command, proxy) = (access.command.map(|(name, _)| name.to_owned()), access.proxy.as_ref());
        let source = (access.kubeconfig.clone(), command, proxy.map(ToString::to_string));
        let is_due = |cached: &CachedClient| cached.renew_at.is_some_and(|at| at <= Timestamp::now());
        let cached = match self.cached.take().filter(|cached| cached.source == source) {
            Some(cached) if !is_due(&cached) => cached,
            old => match (access.build_client(cluster).await, old) {
                (Ok((client, renew_at)), _) => CachedClient { client, source, renew_at, is_new: true },
                // Credentials are renewed before they expire, so use the old ones until the cluster rejects
                // them.
                (Err(error), Some(old)) => {
                    tracing::warn!(cause = error.message, "the credentials are not renewed yet");
                    old
                }
                (Err(error), None) => return Err(error),
            },
        };
        let cached = self.cached.insert(cached);

        // A separate client, so that the probe does not queue behind other requests, and its failure does
        // not enqueue another probe.
        let probe_options = ClientOptions {
            timeout: client_options.timeout.min(MAX_PROBE_TIMEOUT),
            on_connection_error: None,
            ..client_options.clone()
        };
        let api =
            ApiClient::new(cached.client.clone(), probe_options).with_budget(MemoryBudget::for_probes());
        let known_uid = self.open.as_ref().map(|open| &*open.info.cluster_uid);
        let info = match fetch_cluster_info(&api, known_uid).await {
            Ok(info) => info,
            Err(error) => {
                if error.reason == ReachableReason::Unauthorized {
                    self.cached = None;
                }
                return Err(error);
            }
        };
        self.last_contact = Some(Timestamp::now());

        // Keep the connection across a change of client only if the new client provably points to the same
        // cluster. Otherwise it is closed, so that a reconcile that still holds it, and its cluster's UID,
        // can send nothing to the new address.
        let is_new = std::mem::take(&mut cached.is_new);
        let is_same_cluster =
            known_uid == Some(&info.cluster_uid) && !(is_new && info.cluster_uid.is_empty());
        match &mut self.open {
            Some(open) if is_same_cluster => {
                if is_new {
                    open.connection.rotate(cached.client.clone());
                }
                open.info = info.clone();
                Ok((open.connection.clone(), info))
            }
            slot => {
                let connection = ClusterConnection::open_remote(
                    cached.client.clone(),
                    client_options.clone(),
                    info.cluster_uid.clone(),
                );
                *slot = Some(OpenConnection { connection: connection.clone(), info: info.clone() });
                Ok((connection, info))
            }
        }
    }
}
