//! The command lines of etcd and the Kubernetes servers. All file names are relative to one private folder.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};

use crate::paths;
use crate::process::Process;

pub(crate) const TOKENS: &str = "tokens.csv";
pub(crate) const AUDIT_POLICY: &str = "audit-policy.json";
pub(crate) const AUDIT_LOG: &str = "audit.log";
/// The API server makes this certificate at its first start.
pub(crate) const CERTIFICATE: &str = "certs/apiserver.crt";

/// etcd has no authentication here, so it listens on sockets in the private folder and not on a port.
/// It insists on the form `host:port`, and takes all of that as the socket's name.
const ETCD_CLIENTS: &str = "unix://etcd:2379";
const ETCD_PEERS: &str = "unix://etcd:2380";

/// The controllers that addons rely on. The node controllers are left out: they would mark the simulated node
/// as lost. These are the names that old versions know too.
const CONTROLLERS: &[&str] = &[
    "clusterrole-aggregation",
    "cronjob",
    "daemonset",
    "deployment",
    "garbagecollector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "pv-protection",
    "pvc-protection",
    "replicaset",
    "resourcequota",
    "serviceaccount",
    "serviceaccount-token",
    "statefulset",
    "ttl-after-finished",
];

/// The minor version of an old Kubernetes 1.x, or `None` for the usual one.
pub(crate) type OldVersion = Option<u32>;

/// A free port below those that the kernel gives to outgoing connections, so that it is still free when
/// the API server restarts.
pub(crate) fn free_port() -> Result<u16> {
    for _ in 0..100 {
        let port = 20_000 + u16::try_from(getrandom::u32()? % 12_000)?;
        if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            return Ok(port);
        }
    }
    bail!("found no free port on 127.0.0.1 between 20000 and 32000")
}

pub(crate) fn etcd(folder: &Path) -> Result<Process> {
    let flags = [
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        &format!("--listen-client-urls={ETCD_CLIENTS}"),
        &format!("--advertise-client-urls={ETCD_CLIENTS}"),
        &format!("--listen-peer-urls={ETCD_PEERS}"),
        &format!("--initial-advertise-peer-urls={ETCD_PEERS}"),
        &format!("--initial-cluster=default={ETCD_PEERS}"),
    ];
    start("etcd", None, &flags, folder)
}

pub(crate) fn api_server(version: OldVersion, folder: &Path, port: u16) -> Result<Process> {
    let flags = [
        &format!("--etcd-servers={ETCD_CLIENTS}"),
        &format!("--secure-port={port}"),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--cert-dir=certs",
        // The server makes its serving key before it reads these, so no other key need be generated.
        "--service-account-key-file=certs/apiserver.key",
        "--service-account-signing-key-file=certs/apiserver.key",
        "--service-account-issuer=https://kubernetes.default.svc",
        &format!("--token-auth-file={TOKENS}"),
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--disable-admission-plugins=TaintNodesByCondition",
        &format!("--audit-policy-file={AUDIT_POLICY}"),
        &format!("--audit-log-path={AUDIT_LOG}"),
        // In megabytes: readers keep an offset, so the log must never rotate.
        "--audit-log-maxsize=1000000",
        "--enable-priority-and-fairness=false",
        "--profiling=false",
    ];
    start("kube-apiserver", version, &flags, folder)
}

pub(crate) fn controller_manager(version: OldVersion, folder: &Path, kubeconfig: &Path) -> Result<Process> {
    let flags = [
        &format!("--kubeconfig={}", kubeconfig.display()),
        &format!("--controllers={}", CONTROLLERS.join(",")),
        "--service-account-private-key-file=certs/apiserver.key",
        "--secure-port=0",
        "--leader-elect=false",
        "--enable-dynamic-provisioning=false",
        "--flex-volume-plugin-dir=volume-plugins",
        "--kube-api-qps=5000",
        "--kube-api-burst=5000",
    ];
    // By default, old versions also serve plain HTTP on every address.
    let no_insecure_port = version.is_some_and(|minor| minor < 22).then_some("--port=0");
    start("kube-controller-manager", version, &[&flags, no_insecure_port.as_slice()].concat(), folder)
}

fn start(program: &str, version: OldVersion, flags: &[&str], folder: &Path) -> Result<Process> {
    let mut command = Command::new(match version {
        Some(minor) => paths::old_kubernetes(&format!("1.{minor}"), program)?,
        None => paths::kubernetes(program)?,
    });
    // No ambient ETCD_*, KUBECONFIG or proxy setting applies. Collecting garbage less often saves CPU.
    command.args(flags).current_dir(folder).env_clear().env("GOGC", "300");
    command.envs(std::env::var_os("GOMAXPROCS").map(|cores| ("GOMAXPROCS", cores)));
    Process::start(&mut command, folder.join(format!("{program}.log")))
}
