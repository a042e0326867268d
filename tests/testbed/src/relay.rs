//! A TCP relay on loopback, which a test puts between a host and an API server.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::User;

/// It closes every connection when it is dropped.
pub struct Relay {
    address: SocketAddr,
    user: User,
    is_hanging: watch::Sender<bool>,
    _listener: JoinSet<()>,
}

impl Relay {
    /// Starts a relay to the API server in `user`'s kubeconfig.
    pub async fn start(user: &User) -> Result<Self> {
        let kubeconfig: Value = serde_json::from_str(user.kubeconfig())?;
        let server = &kubeconfig["clusters"][0]["cluster"]["server"];
        let upstream = server.as_str().context("no server")?.trim_start_matches("https://").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let user = user.through(&format!("https://{address}"))?;

        let (is_hanging, mut tasks) = (watch::Sender::new(false), JoinSet::new());
        let modes = is_hanging.subscribe();
        tasks.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(forward(client, upstream.clone(), modes.clone()));
            }
        });
        Ok(Self { address, user, is_hanging, _listener: tasks })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The same user, through the relay.
    pub fn user(&self) -> &User {
        &self.user
    }

    /// That user's kubeconfig.
    pub fn kubeconfig(&self) -> &str {
        self.user.kubeconfig()
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        // The listener has a receiver too.
        self.is_hanging.receiver_count() - 1
    }

    /// Connections stay open and new ones are accepted, but nothing passes.
    pub fn hang(&self) {
        self.is_hanging.send_replace(true);
    }

    /// Closes the connections that hung, and serves new ones.
    pub fn recover(&self) {
        self.is_hanging.send_replace(false);
    }
}

async fn forward(
    mut client: TcpStream,
    upstream: String,
    mut is_hanging: watch::Receiver<bool>,
) -> Result<()> {
    let mut server = TcpStream::connect(upstream).await?;
    tokio::select! {
        biased;
        _ = is_hanging.wait_for(|is_hanging| *is_hanging) => {}
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => return Ok(()),
    }
    is_hanging.wait_for(|is_hanging| !is_hanging).await?;
    Ok(())
}
