//! `davit ui`: a read-only page, served with the user's own kubeconfig and rights.
//!
//! Watches fill a `store`, whose snapshots the `pages` turn into HTML. The browser holds no model: the `server`
//! sends it a page again whenever that has changed. Only `watch`, `visit`, `objects` and `server` do I/O.

mod advice;
mod location;
mod objects;
mod pages;
mod parts;
mod reason;
mod server;
mod store;
#[cfg(test)]
mod tests;
mod visit;
mod watch;

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpListener;

use self::advice::Commands;
use self::visit::Site;
use crate::hub;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to serve the page; port 0 takes a free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8642")]
    listen: SocketAddr,
    #[command(flatten)]
    hub: hub::Args,
}

pub(crate) async fn run(Args { listen, mut hub }: Args) -> anyhow::Result<ExitCode> {
    hub.connection.pin_context()?;
    let connection = hub.connection.flags();
    let mut hub = hub.connect().await?;
    let listener = (TcpListener::bind(listen).await)
        .with_context(|| format!("cannot listen on {listen}; pass another address with --listen"))?;
    let address = listener.local_addr()?;
    let client = davit_controller::kube_client(hub.config.clone())?;
    if hub.scope.is_none() && watch::is_refused_all_namespaces(&client).await {
        let namespace = hub.config.default_namespace.clone();
        eprintln!("warning: you may not list every namespace; trying only {namespace:?}, the context's");
        hub.scope = Some(namespace);
    }
    let snapshots = watch::start(client.clone(), hub.scope.clone());
    let commands = Commands { connection, settings: hub.settings.clone() };
    let site = Arc::new(Site::new(hub, client, commands, snapshots));

    println!("Davit's page is at http://{address}");
    if !address.ip().is_loopback() {
        eprintln!("warning: the page has no login, so whoever can reach {address} reads it with your rights");
    }
    axum::serve(listener, server::router(site, address.ip())).await?;
    Ok(ExitCode::SUCCESS)
}
