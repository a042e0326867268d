//! One browser's look at one URL: reads what the watches do not hold, and renders the page.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use davit_api::{API_VERSION, Revisions, SkipReason};
use davit_engine::k8s::{Object, ObjectRef};
use jiff::Timestamp;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, timeout};

use super::advice::Commands;
use super::location::{Location, Route};
use super::objects::ObjectCache;
use super::pages::{self, AddonReads, Context, Events, History, Reads};
use super::store::{Kind, Snapshot};
use crate::hub::Hub;
use crate::resources::status_of;
use crate::view::{AddonDetail, AddonRow, SetClusterState, objects_of};

/// The least time between two updates of a browser.
const UPDATE_INTERVAL: Duration = Duration::from_secs(1);
/// How often a page is rendered with no word from a watch. Objects, events and windows change without one.
const REFRESH_INTERVAL: Duration = Duration::from_secs(3);
/// A cluster that hangs must not keep the rest of a page from being shown.
const READ_TIMEOUT: Duration = Duration::from_secs(8);
/// How long the first page waits for the first lists.
const STARTUP_WAIT: Duration = Duration::from_secs(3);
/// A world keeps each cluster's credentials and discovery, and a connection to it, for as long as it lives.
const WORLD_LIFETIME: Duration = Duration::from_secs(60);

/// What all visits share.
pub(super) struct Site {
    hub: Mutex<(Hub, Instant)>,
    client: kube::Client,
    /// The hub's host and port, and the namespace if only one is shown.
    scope: String,
    commands: Commands,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    objects: ObjectCache,
}

impl Site {
    pub(super) fn new(
        hub: Hub,
        client: kube::Client,
        commands: Commands,
        snapshots: watch::Receiver<Arc<Snapshot>>,
    ) -> Self {
        let url = &hub.config.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let namespace = hub.scope.as_deref().unwrap_or("all namespaces");
        let scope = format!("{}{port} · {namespace}", url.host().unwrap_or_default());
        Self {
            hub: Mutex::new((hub, Instant::now())),
            client,
            scope,
            commands,
            snapshots,
            objects: ObjectCache::default(),
        }
    }

    async fn hub(&self) -> anyhow::Result<Hub> {
        let (hub, since) = &mut *self.hub.lock().await;
        if since.elapsed() > WORLD_LIFETIME {
            (hub.world, *since) =
                (davit_controller::inspect(hub.config.clone(), Arc::default())?, Instant::now());
        }
        Ok(hub.clone())
    }

    async fn events(&self, kind: &str, namespace: &str, name: &str) -> Events {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Event"));
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &resource);
        let about = format!(
            "involvedObject.apiVersion={API_VERSION},involvedObject.kind={kind},involvedObject.name={name}"
        );
        let list = async {
            let events =
                api.list(&ListParams::default().fields(&about)).await.map_err(|error| match error {
                    kube::Error::Api(status) => anyhow!(status.message),
                    other => anyhow!("{other}"),
                })?;
            Ok(events.items.into_iter().map(|event| event.data).collect())
        };
        Events::of(in_time(list).await)
    }
}

pub(super) struct Visit {
    site: Arc<Site>,
    location: Location,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    /// Revisions are costly to read and never change, so they are read again only for another UID or other numbers.
    history: Option<((String, Revisions), Arc<History>)>,
    sent: Option<String>,
}

impl Visit {
    pub(super) fn new(site: Arc<Site>, location: Location) -> Self {
        Self { snapshots: site.snapshots.clone(), site, location, history: None, sent: None }
    }

    /// The whole page.
    pub(super) async fn document(&mut self) -> askama::Result<String> {
        let is_listed = |snapshot: &Arc<Snapshot>| snapshot.lists.len() == Kind::ALL.len();
        // If the time runs out, the page says that it is loading.
        let _ = timeout(STARTUP_WAIT, self.snapshots.wait_for(is_listed)).await;
        let content = self.content().await?;
        pages::document(&self.location, &self.site.scope, &content)
    }

    /// The page's content: at once the first time, and then when it has changed.
    pub(super) async fn next_content(&mut self) -> askama::Result<String> {
        loop {
            if self.sent.is_some() {
                sleep(UPDATE_INTERVAL).await;
                let _ = timeout(REFRESH_INTERVAL - UPDATE_INTERVAL, self.snapshots.changed()).await;
            }
            let content = self.content().await?;
            if self.sent.as_ref() != Some(&content) {
                return Ok(self.sent.insert(content).clone());
            }
        }
    }

    async fn content(&mut self) -> askama::Result<String> {
        let reads = match self.location.route.clone() {
            Route::Addon { namespace, name } => Reads::Addon(self.read_addon(&namespace, &name).await),
            Route::Set { namespace, name } => {
                Reads::Set(self.site.events("AddonSet", &namespace, &name).await)
            }
            _ => Reads::None,
        };
        let snapshot = self.snapshots.borrow_and_update().clone();
        let (location, commands) = (&self.location, &self.site.commands);
        pages::content(&Context { snapshot: &snapshot, location, commands, now: Timestamp::now() }, &reads)
    }

    async fn read_addon(&mut self, namespace: &str, name: &str) -> anyhow::Result<Option<Box<AddonReads>>> {
        let (site, target) = (self.site.clone(), ObjectRef::new(API_VERSION, "Addon", namespace, name));
        let hub = site.hub().await?;
        let Some(addon) = in_time(hub.find(&target)).await? else { return Ok(None) };
        let objects = async {
            let is_unreachable =
                AddonRow::of(&addon).state == SetClusterState::Skipped(SkipReason::Unreachable);
            anyhow::ensure!(!is_unreachable, "the host reports that the cluster is unreachable");
            let (hub, owned) = (hub.clone(), addon.clone());
            site.objects.get(&addon, async move { in_time(objects_of(&hub, &owned)).await }).await
        };
        let (objects, events, history) =
            tokio::join!(objects, site.events("Addon", namespace, name), self.read_history(&hub, &addon),);
        let depends_on = addon.items("/spec/dependsOn").iter().filter_map(|it| it.as_str().map(String::from));
        Ok(Some(Box::new(AddonReads::new(
            AddonDetail::of(&addon, objects),
            depends_on.collect(),
            events,
            history,
        ))))
    }

    async fn read_history(&mut self, hub: &Hub, addon: &Object) -> anyhow::Result<Arc<History>> {
        let named = status_of(addon).revisions;
        let key = (addon.uid().to_owned(), named);
        if let Some((_, history)) = self.history.as_ref().filter(|(known, _)| *known == key) {
            return Ok(history.clone());
        }
        let read =
            async { Ok(davit_engine::addon::history(&*hub.world, &hub.settings, addon.clone()).await?) };
        let (stored, location) = (in_time(read).await?, self.location.clone());
        anyhow::ensure!(
            !stored.is_empty() || named.applied.is_none(),
            "its revisions are not in {}; check --host-namespace and --installation",
            hub.settings.namespace
        );
        let history = tokio::task::spawn_blocking(move || History::of(stored, &named, &location)).await?;
        Ok(self.history.insert((key, Arc::new(history))).1.clone())
    }
}

async fn in_time<T>(read: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    timeout(READ_TIMEOUT, read).await.ok().with_context(|| format!("no answer within {READ_TIMEOUT:?}"))?
}
