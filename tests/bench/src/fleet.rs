//! Many TargetClusters, each with a client of its own, over a few real API servers.
//!
//! Each one's credentials reach one namespace. Otherwise every client would watch the objects of all the
//! others on its server, which separate clusters never do.

use std::time::Duration;

use anyhow::Result;
use davit_api::API_VERSION;
use davit_testbed::{Host, Relay};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::cluster::{BenchCluster, namespace};
use crate::install::install;
use crate::samples::{Figure, Samples};
use crate::{addon, settled};

const API_SERVERS: usize = 2;
const ADDONS_EACH: usize = 10;
/// How many clusters are set up at once.
const AT_ONCE: usize = 8;
/// Three probes of each cluster.
const REST: Duration = Duration::from_secs(30);
const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// What a fleet takes while all its Addons are installed at once, and then at rest.
pub(crate) async fn measure(clusters: usize, samples: &mut Samples) -> Result<()> {
    let fleet = Fleet::start(clusters, 0).await?;
    let mut host = fleet.hub.host().await?;
    install(&fleet.hub, &mut host, clusters * ADDONS_EACH).await?;
    settled::until_quiet(&host).await?;

    let (before, requests_before) = (host.usage()?, host.metric("davit_api_requests_total").await?);
    tokio::time::sleep(REST).await;
    let (usage, requests) = (host.usage()?, host.metric("davit_api_requests_total").await? - requests_before);
    let per_minute = 60.0 / REST.as_secs_f64();
    samples.add(Figure::FleetMemory, usage.peak_memory as f64);
    samples.add(Figure::FleetSettledMemory, usage.memory as f64);
    samples.add(Figure::FleetOpenFiles, usage.descriptors as f64 / clusters as f64);
    samples.add(Figure::FleetCpuAtRest, (usage.cpu - before.cpu).as_secs_f64() * per_minute);
    samples.add(Figure::FleetRequestsAtRest, requests * per_minute / clusters as f64);
    Ok(())
}

/// The time per Addon of a cluster that answers, while no cluster hangs and while a tenth of them do.
pub(crate) async fn measure_hanging(clusters: usize, samples: &mut Samples) -> Result<()> {
    for (figure, hanging) in
        [(Figure::FleetTimePerAddon, 0), (Figure::HangingFleetTimePerAddon, clusters / 10)]
    {
        let (fleet, count) = (Fleet::start(clusters, hanging).await?, (clusters - hanging) * ADDONS_EACH);
        let time = install(&fleet.hub, &mut fleet.hub.host().await?, count).await?;
        samples.add(figure, time.as_secs_f64() / count as f64);
    }
    Ok(())
}

/// A hub with TargetClusters and their Addons, and no host yet.
struct Fleet {
    hub: BenchCluster,
    _servers: Vec<BenchCluster>,
    _hanging_relays: Vec<Option<Relay>>,
}

impl Fleet {
    async fn start(clusters: usize, hanging: usize) -> Result<Self> {
        let (hub, mut servers) = (BenchCluster::hub().await?, Vec::new());
        for _ in 0..API_SERVERS {
            let server = BenchCluster::start().await?;
            server.apply_all(discovery_rbac()).await?;
            servers.push(server);
        }
        let relays = stream::iter((0..clusters).zip(servers.iter().cycle()))
            .map(|(index, server)| add_cluster(&hub, server, format!("edge-{index}"), index < hanging))
            .buffer_unordered(AT_ONCE)
            .try_collect()
            .await?;
        Ok(Self { hub, _servers: servers, _hanging_relays: relays })
    }
}

/// A cluster that hangs does so for as long as the returned relay lives.
async fn add_cluster(
    hub: &BenchCluster,
    server: &BenchCluster,
    name: String,
    hangs: bool,
) -> Result<Option<Relay>> {
    server.apply(namespace(&name)).await?;
    let user = server.testbed.service_account(&name, "davit").await?;
    let subject = json!({"kind": "User", "name": user.name()});
    server.apply(binding("RoleBinding", &name, "cluster-admin", subject)).await?;
    let relay = if hangs { Some(Relay::start(&user).await?) } else { None };
    let kubeconfig =
        relay.as_ref().inspect(|relay| relay.hang()).map_or(user.kubeconfig(), Relay::kubeconfig);
    let addons = (0..ADDONS_EACH).map(|each| addon::resource(&format!("{name}-{each}"), &name, &name));
    hub.apply_all(registration(&name, kubeconfig).into_iter().chain(addons)).await?;
    Ok(relay)
}

pub(crate) fn registration(name: &str, kubeconfig: &str) -> [Value; 2] {
    let metadata = json!({"name": name, "namespace": Host::NAMESPACE});
    let spec = json!({"kubeconfigSecretRef": {"name": name}});
    [
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"value": kubeconfig}}),
        json!({"apiVersion": API_VERSION, "kind": "TargetCluster", "metadata": metadata, "spec": spec}),
    ]
}

/// Lets each client watch for changes to the served APIs, as an administrator's client would.
fn discovery_rbac() -> [Value; 2] {
    let rule = json!({
        "apiGroups": ["", "apiextensions.k8s.io", "apiregistration.k8s.io"],
        "resources": ["namespaces", "customresourcedefinitions", "apiservices"],
        "verbs": ["get", "list", "watch"],
    });
    [
        json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": "discover"}, "rules": [rule]}),
        binding(
            "ClusterRoleBinding",
            "",
            "discover",
            json!({"kind": "Group", "name": "system:serviceaccounts"}),
        ),
    ]
}

fn binding(kind: &str, namespace: &str, role: &str, subject: Value) -> Value {
    json!({
        "apiVersion": RBAC, "kind": kind, "metadata": {"name": "davit", "namespace": namespace},
        "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [subject],
    })
}
