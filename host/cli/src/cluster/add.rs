//! `davit cluster add`.
//!
//! Every check comes before the first write, and every write is made only if it is still needed. So the command
//! can be interrupted at any point, and run again.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use davit_api::{API_VERSION, Interval};
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::ports::{Cluster, Write};
use jiff::Timestamp;
use kube::api::PostParams;
use kube::core::Request;
use tokio::time::{Instant, sleep, timeout};

use super::account::{self, Account};
use super::credentials::{self, Token, https_url};
use super::registration::{self, Registration};
use crate::hub::{self, FIELD_MANAGER, Hub};
use crate::table::sanitize;

/// How long to wait for a token controller, which not every cluster has, and then for its token to work.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(mut_arg("namespace", |arg| arg.help("The TargetCluster's namespace [default: the host's]")))]
#[command(mut_arg("context", |arg| arg.help("The hub's context [default: the current one]")))]
pub(crate) struct Args {
    /// The TargetCluster, as [NAMESPACE/]NAME
    name: String,
    /// The context of the cluster to add; its user must be an administrator there
    #[arg(long, value_name = "CONTEXT")]
    target_context: String,
    /// The kubeconfig that has that context [default: the hub's]
    #[arg(long, value_name = "FILE")]
    target_kubeconfig: Option<PathBuf>,
    /// A label for the TargetCluster; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// Where the host reaches the cluster [default: as in an earlier run, else as the context does]
    #[arg(long, value_name = "URL", value_parser = https_url)]
    server: Option<String>,
    /// A proxy in the host's configuration, through which the host reaches the cluster [default: as it was]
    #[arg(long, value_name = "NAME")]
    proxy: Option<String>,
    /// Overwrite a kubeconfig that leads to another cluster, or that this command did not write
    #[arg(long)]
    replace: bool,
    /// How long to wait for the host to reach the cluster; 0s does not wait
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    timeout: Interval,
    #[command(flatten)]
    hub: hub::Args,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write it like env=prod")
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let labels: BTreeMap<_, _> = args.labels.iter().cloned().collect();
    if let Some((key, _)) = args.labels.iter().find(|(key, value)| labels.get(key) != Some(value)) {
        bail!("--label gives {key} two values; give one");
    }
    let config = args.hub.connection.target_config(args.target_kubeconfig, &args.target_context).await?;
    let hub = args.hub.connect().await?;
    let target = TargetClient::connect(config, &args.target_context)?;

    let address = hub.reference("TargetCluster", &args.name);
    let stored = hub.find(&address).await?;
    let stored_secret = hub.find(&registration::secret_address(&address, stored.as_ref())).await?;
    let cluster_uid = target.uid().await?;
    let registration = Registration {
        address,
        labels,
        cluster_uid,
        server: args.server,
        proxy: args.proxy,
        stored,
        stored_secret,
    };
    registration.check(args.replace)?;
    let server = match registration.server() {
        Some(server) => server.into(),
        None => https_url(&target.config.cluster_url.to_string())
            .map_err(|_| anyhow!("{} has no plain https address; pass one with --server", target.name))?,
    };
    for object in registration.objects("") {
        let tried = hub.world.hub().write(Write::DryRun(object.clone())).await;
        tried.with_context(|| format!("the hub would refuse {}", object.reference()))?;
    }

    let account = Account::of(&hub.settings.installation);
    target.create(&account).await?;
    let token = target.token(&account, registration.stored_kubeconfig()).await?;
    // An address that was given for the host may be out of reach from here.
    if registration.server().is_none() {
        target.check_token(&account, &token).await?;
    }
    let writable = davit_controller::connect(hub.config.clone(), FIELD_MANAGER)?;
    for write in registration.writes(&credentials::kubeconfig(&target.config, &server, &token)) {
        make(writable.as_ref(), write, "the hub").await?;
    }

    for warning in warnings(&hub, &registration, &target.config, &token).await {
        eprintln!("warning: {}", sanitize(&warning));
    }
    if !args.timeout.0.is_zero() {
        wait_until_reachable(&hub, &registration, &server, args.timeout).await?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn warnings(
    hub: &Hub,
    registration: &Registration,
    config: &kube::Config,
    token: &Token,
) -> Vec<String> {
    let ObjectRef { kind, namespace, name, .. } = &registration.address;
    // The user need not be allowed to list them.
    let all = hub.world.hub().read(&Query::all(API_VERSION, kind, namespace)).await.unwrap_or_default();
    let twins = all
        .iter()
        .filter(|it| it.name() != name && it.text("/status/clusterUid") == registration.cluster_uid);
    let twins =
        twins.map(|twin| format!("{} is the same cluster, so their addons may conflict", twin.reference()));
    let expiry = token.expiry().map(|at| format!("the token expires at {at}; run this again before then"));
    let unverified = "like the context, the host will not verify the cluster's certificate";
    let moved =
        "the address has changed, and Reachable may still describe the old one; look again in a minute";
    let unproxied =
        "the context's proxy-url is not passed on; if the host needs a proxy too, name one with --proxy";
    let others = [
        config.accept_invalid_certs.then_some(unverified),
        registration.changes_server().then_some(moved),
        (config.proxy_url.is_some() && !registration.has_proxy()).then_some(unproxied),
    ];
    twins.chain(expiry).chain(others.into_iter().flatten().map(String::from)).collect()
}

async fn wait_until_reachable(
    hub: &Hub,
    registration: &Registration,
    server: &str,
    limit: Interval,
) -> anyhow::Result<()> {
    let address = &registration.address;
    let reached = async || registration.reached(&hub.find(address).await?.context("it has been deleted")?);
    let version = poll(limit.0, reached).await.with_context(|| {
        format!("{address} is stored, but not Reachable after {limit} (the host uses {server}; --server changes that)")
    })?;
    println!("{address} is Reachable, and runs Kubernetes {}", sanitize(&version));
    Ok(())
}

/// The cluster to add, with the user's own credentials.
struct TargetClient {
    config: kube::Config,
    cluster: Arc<dyn Cluster>,
    /// Such as `the context edge-1`.
    name: String,
}

impl TargetClient {
    fn connect(config: kube::Config, context: &str) -> anyhow::Result<Self> {
        let name = format!("the context {context}");
        let cluster = davit_controller::connect(config.clone(), FIELD_MANAGER);
        Ok(Self { cluster: cluster.with_context(|| format!("cannot use {name}"))?, config, name })
    }

    async fn find(&self, target: &ObjectRef) -> anyhow::Result<Option<Object>> {
        let found = self.cluster.read(&target.into()).await;
        Ok(found.with_context(|| format!("cannot read {target} on {}", self.name))?.pop())
    }

    async fn get(&self, target: &ObjectRef) -> anyhow::Result<Object> {
        self.find(target).await?.with_context(|| format!("{} has no {target}", self.name))
    }

    async fn uid(&self) -> anyhow::Result<String> {
        Ok(self.get(&ObjectRef::new("v1", "Namespace", "", "kube-system")).await?.uid().into())
    }

    async fn create(&self, account: &Account) -> anyhow::Result<()> {
        let mut writes = Vec::new();
        for wanted in account.objects() {
            let live = self.find(&wanted.reference()).await?;
            let write =
                account.write(wanted.clone(), live.as_ref()).with_context(|| format!("on {}", self.name))?;
            if let Some(write) = write {
                let tried = self.cluster.write(Write::DryRun(wanted)).await;
                tried.with_context(|| format!("{} would refuse {}", self.name, write.target()))?;
                writes.push(write);
            }
        }
        for write in writes {
            make(self.cluster.as_ref(), write, &self.name).await?;
        }
        Ok(())
    }

    /// The token in the account's Secret, which never expires. With no token controller, a requested one.
    async fn token(&self, account: &Account, stored_kubeconfig: Option<Vec<u8>>) -> anyhow::Result<Token> {
        let address = account.token_secret();
        let secret = self.get(&address).await?;
        let stored = stored_kubeconfig.and_then(|kubeconfig| Token::in_kubeconfig(&kubeconfig));
        let stored = stored.filter(|token| token.is_still_good(&secret, Timestamp::now()));
        if let Some(token) = Token::in_secret(&secret).or(stored) {
            return Ok(token);
        }
        let filled_in = async || Token::in_secret(&self.get(&address).await?).context("it has no token");
        match poll(TOKEN_TIMEOUT, filled_in).await {
            Ok(token) => Ok(token),
            Err(_) => (self.request_token(account, &secret).await).with_context(|| {
                format!("{} issues no token for the ServiceAccount {}", self.name, account.name)
            }),
        }
    }

    async fn request_token(&self, account: &Account, secret: &Object) -> anyhow::Result<Token> {
        let accounts = Request::new(format!("/api/v1/namespaces/{}/serviceaccounts", account::NAMESPACE));
        let body = Account::token_request(secret).to_string().into();
        let request = accounts.create_subresource("token", &account.name, &PostParams::default(), body)?;
        let client = davit_controller::kube_client(self.config.clone())?;
        let answer = timeout(REQUEST_TIMEOUT, client.request(request)).await??;
        Token::in_answer(&answer).context("the answer holds none")
    }

    /// So that a token that does not work never replaces one that does.
    async fn check_token(&self, account: &Account, token: &Token) -> anyhow::Result<()> {
        let cluster = davit_controller::connect(token.config(&self.config), FIELD_MANAGER)?;
        poll(TOKEN_TIMEOUT, async || Ok(cluster.discover().await?)).await.map(drop).with_context(|| {
            format!(
                "{} does not accept the ServiceAccount's token. If it goes through a proxy that logs users in, pass \
                 the API server's own address with --server. Otherwise delete {} there, and run this again",
                self.name,
                account.token_secret()
            )
        })
    }
}

/// Makes one write, and says so.
async fn make(cluster: &dyn Cluster, write: Write, place: &str) -> anyhow::Result<()> {
    let (target, done) =
        (write.target(), if matches!(write, Write::Create(_)) { "created" } else { "updated" });
    let written = cluster.write(write).await;
    written.with_context(|| format!("cannot write {target} on {place} (it is safe to run this again)"))?;
    println!("{}", sanitize(&format!("{done} {target} on {place}")));
    Ok(())
}

/// The first success of `attempt`, or its last failure once `limit` has passed.
async fn poll<T>(limit: Duration, mut attempt: impl AsyncFnMut() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Err(_) if started.elapsed() < limit => sleep(POLL_INTERVAL).await,
            outcome => return outcome,
        }
    }
}
