//! Keeps the store up to date with one watch for each kind, however many browsers are open.

use std::sync::Arc;
use std::time::Duration;

use davit_api::API_VERSION;
use davit_engine::k8s::{Object, group_of};
use futures::StreamExt;
use kube::api::{Api, ApiResource, DynamicObject, ListParams};
use kube::runtime::watcher::{self, Event};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, sleep, timeout};

use super::store::{Failure, Kind, Snapshot, Store, Update};

/// Changes within this time make one snapshot.
const SNAPSHOT_INTERVAL: Duration = Duration::from_millis(500);
const RETRY_DELAY: Duration = Duration::from_secs(3);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
const FORBIDDEN_RETRY_DELAY: Duration = Duration::from_secs(15);
/// The time between two probes, and the time that each may take.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const QUEUE_LENGTH: usize = 256;

/// Watches `namespace`, or all, for as long as the process runs.
pub(super) fn start(client: kube::Client, namespace: Option<String>) -> watch::Receiver<Arc<Snapshot>> {
    let (updates, queue) = mpsc::channel(QUEUE_LENGTH);
    for kind in Kind::ALL {
        let resource = resource_of(kind);
        let api = match namespace.as_deref() {
            Some(namespace) if kind != Kind::AddonPlugin => {
                Api::namespaced_with(client.clone(), namespace, &resource)
            }
            _ => Api::all_with(client.clone(), &resource),
        };
        tokio::spawn(follow(kind, api, updates.clone()));
    }
    tokio::spawn(probe(client, updates));
    let (snapshots, receiver) = watch::channel(Arc::default());
    tokio::spawn(publish(queue, snapshots));
    receiver
}

/// Whether the hub denies a list of the Addons of all namespaces. The watches report any other failure.
pub(super) async fn is_refused_all_namespaces(client: &kube::Client) -> bool {
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource_of(Kind::Addon));
    let answer = timeout(PROBE_INTERVAL, api.list(&ListParams::default().limit(1))).await;
    matches!(answer, Ok(Err(kube::Error::Api(status))) if status.code == 403)
}

fn resource_of(kind: Kind) -> ApiResource {
    ApiResource {
        group: group_of(API_VERSION).into(),
        version: API_VERSION.rsplit('/').next().unwrap_or_default().into(),
        api_version: API_VERSION.into(),
        kind: format!("{kind:?}"),
        plural: kind.plural(),
    }
}

async fn publish(mut queue: mpsc::Receiver<Update>, snapshots: watch::Sender<Arc<Snapshot>>) {
    let (mut store, mut has_changed) = (Store::default(), false);
    let mut ticks = tokio::time::interval(SNAPSHOT_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            update = queue.recv() => match update {
                Some(update) => has_changed |= store.apply(update),
                None => return,
            },
            _ = ticks.tick(), if has_changed => {
                snapshots.send_replace(Arc::new(store.snapshot()));
                has_changed = false;
                ticks.reset();
            }
        }
    }
}

/// Starts again with a list after any error, because a watch that resumes gives no sign that it has recovered.
async fn follow(kind: Kind, api: Api<DynamicObject>, updates: mpsc::Sender<Update>) -> Option<()> {
    let object = |object: DynamicObject| {
        let mut json = serde_json::to_value(object).ok()?;
        (json["apiVersion"], json["kind"]) = (API_VERSION.into(), format!("{kind:?}").into());
        Object::try_from(json).ok()
    };
    let mut delay = Duration::ZERO;
    loop {
        let mut listed_at = None;
        let mut events = watcher::watcher(api.clone(), watcher::Config::default()).boxed();
        let error = loop {
            let update = match events.next().await? {
                Ok(Event::Init) => Some(Update::ListStarted(kind)),
                Ok(Event::InitApply(it)) => object(it).map(|it| Update::Listed(kind, it)),
                Ok(Event::InitDone) => {
                    listed_at = Some(Instant::now());
                    Some(Update::ListEnded(kind))
                }
                Ok(Event::Apply(it)) => object(it).map(|it| Update::Applied(kind, it)),
                Ok(Event::Delete(it)) => object(it).map(|it| Update::Deleted(kind, it)),
                Err(error) => break error,
            };
            if let Some(update) = update {
                updates.send(update).await.ok()?;
            }
        };
        let is_forbidden = match error {
            watcher::Error::InitialListFailed(error) => {
                let failure = failure_of(error);
                updates.send(Update::Failed(kind, failure.clone())).await.ok()?;
                matches!(failure, Failure::Forbidden(_))
            }
            // A user who may list but not watch gets a list now and then.
            watcher::Error::WatchStartFailed(error) => matches!(failure_of(error), Failure::Forbidden(_)),
            _ => false,
        };
        delay = next_delay(delay, listed_at.map_or(Duration::ZERO, |time| time.elapsed()));
        sleep(if is_forbidden { delay.max(FORBIDDEN_RETRY_DELAY) } else { delay }).await;
    }
}

/// Doubles until a watch has lasted. A list that succeeds is not enough, since lists are what costs the hub.
pub(super) fn next_delay(last: Duration, watched_for: Duration) -> Duration {
    if watched_for >= MAX_RETRY_DELAY { RETRY_DELAY } else { (last * 2).clamp(RETRY_DELAY, MAX_RETRY_DELAY) }
}

fn failure_of(error: kube::Error) -> Failure {
    match error {
        kube::Error::Api(status) => match status.code {
            401 => Failure::Unauthorized(status.message),
            403 => Failure::Forbidden(status.message),
            404 => Failure::NotInstalled,
            _ => Failure::NoAnswer(status.message),
        },
        other => Failure::NoAnswer(other.to_string()),
    }
}

/// A watch on a connection that has gone silent looks like one on a fleet at rest. This tells them apart.
async fn probe(client: kube::Client, updates: mpsc::Sender<Update>) -> Option<()> {
    loop {
        sleep(PROBE_INTERVAL).await;
        let silence = match timeout(PROBE_INTERVAL, client.apiserver_version()).await {
            Ok(Ok(_) | Err(kube::Error::Api(_))) => None,
            Ok(Err(error)) => Some(error.to_string()),
            Err(_) => Some(format!("no answer within {PROBE_INTERVAL:?}")),
        };
        updates.send(Update::Probed(silence)).await.ok()?;
    }
}
