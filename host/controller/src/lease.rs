//! Leader election on a Lease.
//!
//! A leader may write until two thirds of the lease duration have passed since it *began* its last renewal.
//! A standby takes over only after it has seen no renewal for the whole duration. Each measures on its own
//! clock, so clock skew does not matter. The last third is the margin for writes that are in flight.

use std::sync::Arc;
use std::time::Duration;

use davit_engine::k8s::Query;
use http::Method;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::client::{ApiClient, ApiError, ApiRequest, ClockReading, QueryScope, WriteFence};
use crate::outage::{MAX_SILENCE, OutageTracker};

/// The annotation of the Lease in which a leader tells the next one when the hub's last outage ended.
const OBSERVING_SINCE: &str = "davit.dev/observing-since";
/// How late a renewal may be without counting as an outage, however long the lease duration is.
const RENEWAL_MARGIN: Duration = Duration::from_secs(2);

/// Acquires and renews the Lease for this host.
pub(crate) struct LeaderElector {
    api: ApiClient,
    leases: QueryScope,
    name: String,
    identity: String,
    duration: Duration,
    /// The Lease as last read, or null if there was none, and when this host first saw it in that state.
    observed: Option<(Value, Instant)>,
    /// Each period of leadership has its own fence, so that tasks left over from an earlier one can never
    /// write.
    fence: WriteFence,
    /// The gaps between this leader's renewals.
    outages: OutageTracker,
    election_health: ElectionHealth,
}

/// When the elector last tried to read or renew the Lease, and when it last succeeded.
#[derive(Clone, Default)]
pub(crate) struct ElectionHealth(Arc<Mutex<ElectionTimes>>);

#[derive(Default)]
struct ElectionTimes {
    last_attempt: Option<Instant>,
    last_success: Option<Instant>,
}

impl ElectionHealth {
    /// Also true before the first attempt.
    pub(crate) fn attempted_within(&self, time: Duration) -> bool {
        self.0.lock().last_attempt.is_none_or(|at| at.elapsed() < time)
    }

    pub(crate) fn has_started(&self) -> bool {
        self.0.lock().last_attempt.is_some()
    }

    pub(crate) fn succeeded_within(&self, time: Duration) -> bool {
        self.0.lock().last_success.is_some_and(|at| at.elapsed() < time)
    }

    fn record<T>(&self, result: &Result<T, ApiError>) {
        let (mut times, now) = (self.0.lock(), Some(Instant::now()));
        times.last_attempt = now;
        if result.is_ok() {
            times.last_success = now;
        }
    }
}

impl LeaderElector {
    pub(crate) fn new(
        api: ApiClient,
        namespace: &str,
        name: String,
        duration: Duration,
        election_health: ElectionHealth,
    ) -> Self {
        let leases = QueryScope::known(Query::all("coordination.k8s.io/v1", "Lease", namespace), "leases");
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "davit".into());
        let identity = format!("{host}_{:016x}", rand::random::<u64>());
        Self {
            api,
            leases,
            name,
            identity,
            duration,
            observed: None,
            fence: WriteFence::default(),
            outages: OutageTracker::since(Timestamp::now()),
            election_health,
        }
    }

    /// Waits to become the leader, and returns the fence for this period of leadership.
    pub(crate) async fn acquire(&mut self) -> WriteFence {
        self.fence = WriteFence::default();
        let mut logged = String::new();
        loop {
            let message = match self.try_acquire_or_renew(Self::is_free).await {
                Ok(true) => return self.fence.clone(),
                Ok(false) => format!("standing by: {} holds the Lease {}", self.holder(), self.name),
                Err(failure) => format!("cannot stand for the Lease {}: {failure}", self.name),
            };
            if message != logged {
                tracing::info!("{message}");
                logged = message;
            }
            sleep(self.interval().min(Duration::from_secs(1))).await;
        }
    }

    /// The outages of the hub as renewals see them, for the period of leadership that `acquire` began.
    pub(crate) fn outages(&self) -> OutageTracker {
        self.outages.clone()
    }

    /// Renews the Lease, and returns once another host has held it. While renewals fail, the fence closes
    /// by itself. It opens again only if no other host has led in the meantime.
    pub(crate) async fn keep_renewing(&mut self) {
        let mut delay = self.interval();
        loop {
            sleep(delay).await;
            delay = match self.try_acquire_or_renew(Self::is_ours).await {
                Ok(true) => self.interval(),
                Ok(false) => return self.fence.close(),
                Err(failure) => {
                    tracing::warn!(%failure, may_write = self.fence.is_open(), "cannot renew the Lease");
                    self.interval() / 3
                }
            };
        }
    }

    /// Stops all writes, and lets a standby take over at once.
    pub(crate) async fn step_down(&mut self) -> Result<(), ApiError> {
        self.fence.close();
        self.fetch_lease().await?;
        if self.is_ours()
            && let Some((mut lease, _)) = self.observed.clone()
        {
            lease["spec"]["holderIdentity"] = Value::Null;
            self.api.send(ApiRequest::new(Method::PUT, self.leases.object_path(&self.name), &lease)).await?;
        }
        Ok(())
    }

    /// Reads the Lease, and writes it if `may_acquire` allows. Returns whether this host now holds it.
    async fn try_acquire_or_renew(&mut self, may_acquire: fn(&Self) -> bool) -> Result<bool, ApiError> {
        let outcome = async {
            self.fetch_lease().await?;
            if !may_acquire(self) {
                return Ok(false);
            }
            self.write_lease().await.map(|()| true)
        };
        let outcome = outcome.await;
        self.election_health.record(&outcome);
        outcome
    }

    async fn fetch_lease(&mut self) -> Result<(), ApiError> {
        let lease = match self.api.fetch::<Value>(ApiRequest::get(self.leases.object_path(&self.name))).await
        {
            Err(failure) if failure.is_missing_object() => Value::Null,
            found => found?,
        };
        let has_changed = match &self.observed {
            // The holder of a deleted Lease may still write until it expires, so keep waiting for that.
            Some((observed, _)) if lease.is_null() && !observed.is_null() => {
                self.observed =
                    self.observed.take().map(|(observed, since)| (json!({"spec": observed["spec"]}), since));
                false
            }
            Some((observed, _)) => {
                observed["spec"] != lease["spec"] || observed["metadata"] != lease["metadata"]
            }
            None => true,
        };
        if has_changed {
            self.observed = Some((lease, Instant::now()));
        }
        Ok(())
    }

    /// Names this host as the holder. It fails with a conflict if the Lease has changed since it was read.
    async fn write_lease(&mut self) -> Result<(), ApiError> {
        let (began, now) = (ClockReading::now(), Timestamp::now());
        let old = self.observed.as_ref().map_or(&Value::Null, |(lease, _)| lease);
        let (is_ours, transitions) = (self.is_ours(), old["spec"]["leaseTransitions"].as_i64());
        if !is_ours {
            self.outages = OutageTracker::since(inherited_observing_since(old, now, self.max_silence()));
        }
        let mut metadata =
            if old["metadata"].is_object() { old["metadata"].clone() } else { json!({"name": self.name}) };
        let mut annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
        annotations.insert(OBSERVING_SINCE.into(), self.outages.observing_since(now).to_string().into());
        metadata["annotations"] = annotations.into();
        let now = format!("{now:.6}");
        let spec = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.duration.as_secs_f64().ceil() as i64,
            "acquireTime": if is_ours { old["spec"]["acquireTime"].clone() } else { now.as_str().into() },
            "renewTime": now,
            "leaseTransitions": transitions.map_or(0, |count| count + i64::from(!is_ours)),
        });
        let lease = json!({"metadata": metadata, "spec": spec});
        let request = match &old["metadata"] {
            Value::Null => ApiRequest::new(Method::POST, self.leases.collection_path(), &lease),
            _ => ApiRequest::new(Method::PUT, self.leases.object_path(&self.name), &lease),
        };
        self.observed = Some((self.api.fetch(request).await?, Instant::now()));
        self.outages.record_contact(Timestamp::now());
        self.outages.record_silence(Timestamp::now(), self.max_silence());
        self.fence.extend(began, self.duration);
        Ok(())
    }

    fn holder(&self) -> &str {
        self.observed
            .as_ref()
            .and_then(|(lease, _)| lease["spec"]["holderIdentity"].as_str())
            .unwrap_or_default()
    }

    fn is_ours(&self) -> bool {
        self.holder() == self.identity
    }

    fn is_free(&self) -> bool {
        let has_expired = self.observed.as_ref().is_some_and(|(lease, since)| {
            let declared = lease["spec"]["leaseDurationSeconds"].as_u64().map(Duration::from_secs);
            since.elapsed() >= declared.unwrap_or(self.duration)
        });
        self.holder().is_empty() || self.is_ours() || has_expired
    }

    fn interval(&self) -> Duration {
        self.duration / 5
    }

    /// The longest time between two renewals that is not an outage.
    fn max_silence(&self) -> Duration {
        MAX_SILENCE.max(self.interval() + RENEWAL_MARGIN)
    }
}

/// Since when the hub has been observed, for a host that takes `lease` over from another at `now`.
///
/// This compares the clocks of two hosts. If they disagree it finds an outage, which only delays a timeout.
fn inherited_observing_since(lease: &Value, now: Timestamp, max_silence: Duration) -> Timestamp {
    let time = |text: &Value| text.as_str()?.parse::<Timestamp>().ok();
    match time(&lease["spec"]["renewTime"]) {
        Some(renewed_at) if now.duration_since(renewed_at).unsigned_abs() <= max_silence => {
            let recorded = time(&lease["metadata"]["annotations"][OBSERVING_SINCE]);
            recorded.or_else(|| time(&lease["spec"]["acquireTime"])).map_or(now, |since| since.min(now))
        }
        _ => now,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_leader_continues_the_last_ones_observation_only_after_a_prompt_handover() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut lease = json!({"spec": {"acquireTime": at(10), "renewTime": at(100)}});
        assert_eq!(inherited_observing_since(&lease, at(104), MAX_SILENCE), at(10));

        lease["metadata"] = json!({"annotations": {OBSERVING_SINCE: at(50)}});
        assert_eq!(inherited_observing_since(&lease, at(104), MAX_SILENCE), at(50));
        assert_eq!(inherited_observing_since(&lease, at(106), MAX_SILENCE), at(106));
        assert_eq!(inherited_observing_since(&lease, at(90), MAX_SILENCE), at(90));
        assert_eq!(inherited_observing_since(&Value::Null, at(104), MAX_SILENCE), at(104));
    }
}
