//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use davit_catalog::Snapshot;
use http::{StatusCode, header};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::cache::{Informer, Store};
use crate::lease::ElectionHealth;
use crate::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the endpoints report.
pub(crate) struct HostHealth {
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) election_health: ElectionHealth,
    pub(crate) lease_duration: Duration,
    /// Set once the plugin directories are listed.
    pub(crate) plugins: OnceLock<watch::Receiver<Arc<Snapshot>>>,
    /// The informer for Addons, while this host is the leader.
    pub(crate) addons: Mutex<Weak<Informer<Store>>>,
}

impl HostHealth {
    /// An outage of the hub does not fail this check, because a restart would not fix it.
    fn liveness(&self) -> Result<(), &'static str> {
        let is_running =
            self.election_health.attempted_within(Duration::from_secs(60) + self.lease_duration * 2);
        is_running.then_some(()).ok_or("the election loop has stopped")
    }

    /// A standby counts as ready. Otherwise a rolling update of the host would never finish.
    ///
    /// A host that is loading its plugins does not, even if it leads. So a rolling update keeps the old Pods
    /// until a new one can do more than repair.
    fn readiness(&self) -> Result<(), &'static str> {
        if !self.election_health.has_started() {
            return Err("the host is starting");
        }
        if self.plugins.get().is_none_or(|plugins| plugins.borrow().is_starting()) {
            return Err("the host is still loading its plugins");
        }
        if !self.reaches_lease() {
            return Err("the Lease cannot be read or renewed");
        }
        match self.addons.lock().upgrade() {
            Some(addons) if !addons.is_live() => Err("the watch on Addons is not live"),
            _ => Ok(()),
        }
    }

    fn reaches_lease(&self) -> bool {
        self.election_health.succeeded_within(self.lease_duration)
    }

    fn metrics_page(&self) -> String {
        if self.reaches_lease() { self.metrics.encode() } else { self.metrics.encode_cut_off() }
    }
}

pub(crate) async fn serve(listener: TcpListener, health: Arc<HostHealth>) {
    type HealthState = State<Arc<HostHealth>>;
    let router = Router::new()
        .route("/healthz", get(async |health: HealthState| response(health.liveness())))
        .route("/readyz", get(async |health: HealthState| response(health.readiness())))
        .route(
            "/metrics",
            get(async |health: HealthState| ([(header::CONTENT_TYPE, OPEN_METRICS)], health.metrics_page())),
        );
    if let Err(error) = axum::serve(listener, router.with_state(health)).await {
        tracing::error!(%error, "the health and metrics endpoints have stopped");
    }
}

fn response(check: Result<(), &str>) -> (StatusCode, String) {
    match check {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")),
    }
}
