//! Many TargetClusters, each with a client of its own, over a few real API servers.
//!
//! Each one's credentials reach one namespace. Otherwise every client would watch the objects of all the
//! others on its server, which separate clusters never do.

use anyhow::Result;
use davit_api::API_VERSION;
use davit_testbed::{Host, Relay};
use serde_json::{Value, json};

use crate::addon;
use crate::cluster::{BenchCluster, namespace};
use crate::install::install;
use crate::samples::{Figure, Samples};

const API_SERVERS: usize = 2;
const ADDONS_EACH: usize = 20;
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub(crate) async fn measure(clusters: usize, samples: &mut Samples) -> Result<()> {
    let (time_per_addon, memory) = run(clusters, 0).await?;
    samples.add(Figure::FleetTimePerAddon, time_per_addon);
    samples.add(Figure::FleetMemory, memory);
    samples.add(Figure::HangingFleetTimePerAddon, run(clusters, clusters / 10).await?.0);
    Ok(())
}

/// The seconds per Addon of a cluster that answers, and the host's peak memory.
async fn run(clusters: usize, hanging: usize) -> Result<(f64, f64)> {
    let (hub, mut servers) = (BenchCluster::hub().await?, Vec::new());
    for _ in 0..API_SERVERS {
        let server = BenchCluster::start().await?;
        server.apply_all(discovery_rbac()).await?;
        servers.push(server);
    }
    let mut hanging_relays = Vec::new();
    for (index, server) in (0..clusters).zip(servers.iter().cycle()) {
        let name = format!("edge-{index}");
        server.apply(namespace(&name)).await?;
        let user = server.testbed.service_account(&name, "davit").await?;
        server
            .apply(binding(
                "RoleBinding",
                &name,
                "cluster-admin",
                json!({"kind": "User", "name": user.name()}),
            ))
            .await?;
        let mut kubeconfig = user.kubeconfig().to_owned();
        if index < hanging {
            let relay = Relay::start(&user).await?;
            relay.hang();
            kubeconfig = relay.kubeconfig().into();
            hanging_relays.push(relay);
        }
        let addons = (0..ADDONS_EACH).map(|each| addon::resource(&format!("{name}-{each}"), &name, &name));
        hub.apply_all(registration(&name, &kubeconfig).into_iter().chain(addons)).await?;
    }
    let (mut host, count) = (hub.host().await?, (clusters - hanging) * ADDONS_EACH);
    let time = install(&hub, &mut host, count).await?;
    Ok((time.as_secs_f64() / count as f64, host.usage()?.peak_memory as f64))
}

fn registration(name: &str, kubeconfig: &str) -> [Value; 2] {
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
