//! One running cluster.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::control_plane::{self, AUDIT_LOG, AUDIT_POLICY, OldVersion, TOKENS};
use crate::kubelet::Kubelet;
use crate::process::{Process, Scratch, tail, while_running};
use crate::{Audit, Usage, User, audit};

const ADMIN: &str = "admin";
/// The controller manager and the stand-in for the kubelet.
const SYSTEM: &str = "testbed:system";

/// A cluster with one simulated node. It stops, and its files go, when it is dropped.
pub struct Testbed {
    admin: User,
    port: u16,
    version: OldVersion,
    kubelet: Kubelet,
    _controller_manager: Process,
    api_server: Option<Process>,
    _etcd: Process,
    // Last, so that it is dropped after all that write to it.
    scratch: Scratch,
}

impl Testbed {
    /// Returns once the API server is ready and the controllers run.
    pub async fn start() -> Result<Self> {
        Self::start_at(None).await
    }

    /// [`Self::start`], with the servers of Kubernetes 1.`minor`, which `make test-oldest` fetches.
    pub async fn start_old(minor: u32) -> Result<Self> {
        Self::start_at(Some(minor)).await
    }

    async fn start_at(version: OldVersion) -> Result<Self> {
        let scratch = Scratch::new()?;
        let folder = scratch.path();
        let (admin_token, system_token) = (random_token()?, random_token()?);
        let tokens = [(&admin_token, ADMIN), (&system_token, SYSTEM)]
            .map(|(token, user)| format!("{token},{user},{user},system:masters\n"));
        fs::write(folder.join(TOKENS), tokens.concat())?;
        fs::write(folder.join(AUDIT_POLICY), audit::policy(&[SYSTEM, "system:apiserver"]).to_string())?;

        let port = control_plane::free_port()?;
        let etcd = control_plane::etcd(folder)?;
        let api_server = control_plane::api_server(version, folder, port)?;
        let system = while_running(&[&etcd, &api_server], "the API server", async || {
            let system = User::new(SYSTEM, &system_token, folder, port)?;
            get(&system.client().await?, "/readyz").await?;
            Ok(system)
        })
        .await
        .with_context(|| tail(&folder.join("kube-apiserver.log"), 5))?;

        let controller_manager =
            control_plane::controller_manager(version, folder, system.kubeconfig_path())?;
        let client = system.client().await?;
        bootstrap(&client).await?;
        while_running(&[&controller_manager], "the controller manager", async || {
            get(&client, "/api/v1/namespaces/default/serviceaccounts/default").await
        })
        .await?;

        Ok(Self {
            admin: User::new(ADMIN, &admin_token, folder, port)?,
            port,
            version,
            kubelet: Kubelet::start(system.config().await?)?,
            _controller_manager: controller_manager,
            api_server: Some(api_server),
            _etcd: etcd,
            scratch,
        })
    }

    /// The user who may do anything.
    pub fn admin(&self) -> &User {
        &self.admin
    }

    /// A new client for [`Self::admin`].
    pub async fn client(&self) -> Result<Client> {
        self.admin.client().await
    }

    /// Another user who may do anything, and whose requests [`Self::audit`] can tell apart.
    pub async fn add_admin(&self, name: &str) -> Result<User> {
        self.service_account("testbed", name).await
    }

    /// The user of a ServiceAccount, which is created if it is missing. It has the rights that it is given.
    pub async fn service_account(&self, namespace: &str, name: &str) -> Result<User> {
        let client = self.client().await?;
        let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
        let account =
            Patch::Apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}));
        accounts.patch(name, &PatchParams::apply("testbed"), &account).await?;
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let issued = post(&client, &path, &json!({"spec": {"expirationSeconds": 30 * 24 * 3600}})).await?;
        let token = issued["status"]["token"].as_str().context("the API server issued no token")?;
        User::new(&format!("system:serviceaccount:{namespace}:{name}"), token, self.folder(), self.port)
    }

    /// What `user` asks of the API server from now on.
    pub fn audit(&self, user: &User) -> Audit {
        Audit::from_now(self.folder().join(AUDIT_LOG), Some(user.name()))
    }

    /// What anyone but the cluster's own components asks of the API server from now on.
    pub fn audit_everyone(&self) -> Audit {
        Audit::from_now(self.folder().join(AUDIT_LOG), None)
    }

    /// Puts every pod with exactly this image, running or yet to come, into `ImagePullBackOff`.
    ///
    /// An image with `broken` in its name always fails that way, and one with `crashing` in it exits with an
    /// error. All other pods become ready at once, or succeed if they are meant to end, as a Job's are.
    pub fn break_image(&self, image: &str) {
        self.kubelet.broken_images.send_if_modified(|images| images.insert(image.into()));
    }

    /// Undoes every [`Self::break_image`].
    pub fn fix_images(&self) {
        self.kubelet.broken_images.send_if_modified(|images| !std::mem::take(images).is_empty());
    }

    /// Kills the API server. etcd keeps the data.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Starts the API server again at the same address, and waits until it is ready.
    pub async fn restart_api_server(&mut self) -> Result<()> {
        self.stop_api_server();
        let api_server = control_plane::api_server(self.version, self.folder(), self.port)?;
        let client = self.client().await?;
        while_running(&[&api_server], "the API server", async || get(&client, "/readyz").await).await?;
        self.api_server = Some(api_server);
        Ok(())
    }

    /// What the API server has used since it last started.
    pub fn api_server_usage(&self) -> Result<Usage> {
        self.api_server.as_ref().context("the API server is stopped")?.usage()
    }

    /// The private folder with the servers' logs and the kubeconfigs.
    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }
}

/// Adds the node, which gives DaemonSets a pod, and the namespace whose ServiceAccounts are administrators.
async fn bootstrap(client: &Client) -> Result<()> {
    let node = json!({
        "metadata": {"name": "testbed", "labels": {"kubernetes.io/hostname": "testbed", "kubernetes.io/os": "linux"}},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    let binding = json!({
        "metadata": {"name": "testbed-admins"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "Group", "name": "system:serviceaccounts:testbed"}],
    });
    post(client, "/api/v1/nodes", &node).await?;
    post(client, "/api/v1/namespaces", &json!({"metadata": {"name": "testbed"}})).await?;
    post(client, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding).await?;
    Ok(())
}

async fn get(client: &Client, path: &str) -> Result<()> {
    client.request_text(http::Request::get(path).body(Vec::new())?).await?;
    Ok(())
}

async fn post(client: &Client, path: &str, object: &Value) -> Result<Value> {
    let request = http::Request::post(path).header("content-type", "application/json");
    client.request(request.body(serde_json::to_vec(object)?)?).await.with_context(|| format!("POST {path}"))
}

fn random_token() -> Result<String> {
    Ok(format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
}
