//! The gauges that have a series for each Addon and each AddonSet.
//!
//! A series lasts as long as its [`SeriesGuard`], which the resource's reconciler keeps in its cache. That cache
//! is dropped when the resource is deleted or moves to another shard, and when the host stops leading.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use davit_api::{Condition, Reason, keys};
use davit_engine::addon_set::SetActivity;
use davit_engine::k8s::Object;
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet, NoLabelSet};
use prometheus_client::metrics::MetricType;
use serde::Deserialize;

use crate::cache::{AddonReferences, is_addon_ready};

/// What the Ready and Stalled conditions say.
#[derive(Debug, Clone, Copy)]
struct Readiness {
    is_ready: bool,
    is_stalled: bool,
    reason: Reason,
}

impl Readiness {
    fn of(resource: &Object) -> Self {
        let condition =
            |kind: &str| resource.items("/status/conditions").iter().find(|it| it["type"] == kind);
        // An AddonSet has the same conditions as an Addon.
        let is_ready = is_addon_ready(resource);
        let reason = match condition(Condition::READY).filter(|it| it["status"] != "True") {
            // Parsing keeps the label to a fixed list of values, whoever wrote the status.
            Some(not_ready) => Reason::deserialize(&not_ready["reason"]).unwrap_or(Reason::Unknown),
            None if is_ready => Reason::AsExpected,
            // The status does not yet describe the spec or the deletion.
            None => Reason::Progressing,
        };
        let is_stalled = condition(Condition::STALLED).is_some_and(|it| it["status"] == "True");
        Self { is_ready, is_stalled, reason }
    }
}

/// An Addon's labels and values. All its series share this one copy, since a host may have tens of thousands.
#[derive(Debug)]
pub(crate) struct AddonSample {
    namespace: Box<str>,
    name: Box<str>,
    cluster: Box<str>,
    set: Box<str>,
    plugin: Box<str>,
    readiness: Readiness,
}

impl AddonSample {
    pub(super) fn of(addon: &Object) -> Self {
        Self {
            namespace: addon.namespace().into(),
            name: addon.name().into(),
            cluster: AddonReferences::of(addon).cluster_name.into(),
            set: addon.label(keys::SET).unwrap_or_default().into(),
            plugin: addon.text("/spec/plugin").into(),
            readiness: Readiness::of(addon),
        }
    }

    fn labels(&self) -> [(&str, &str); 6] {
        [
            ("addon_namespace", &self.namespace),
            ("addon", &self.name),
            ("cluster", &self.cluster),
            ("set", &self.set),
            ("plugin", &self.plugin),
            ("reason", self.readiness.reason.as_str()),
        ]
    }
}

/// An AddonSet's labels and values.
#[derive(Debug)]
pub(crate) struct SetSample {
    namespace: Box<str>,
    name: Box<str>,
    readiness: Readiness,
    halt: Option<Reason>,
    intended_wait: Option<Reason>,
    progress: u64,
    state_to_clusters: [(&'static str, i64); 5],
}

impl SetSample {
    pub(super) fn of(set: &Object, activity: Option<&SetActivity>) -> Self {
        let readiness = Readiness::of(set);
        let count = |pointer| set.at(pointer).as_i64().unwrap_or_default();
        Self {
            namespace: set.namespace().into(),
            name: set.name().into(),
            readiness,
            halt: halt(set, readiness, activity),
            intended_wait: activity.and_then(|activity| activity.intended_wait),
            progress: activity.map_or(0, |activity| activity.progress),
            state_to_clusters: [
                ("matching", count("/status/clusters")),
                ("updated", count("/status/updatedClusters")),
                ("ready", count("/status/readyClusters")),
                ("failed", count("/status/failedClusters")),
                ("uninstalled", set.items("/status/removal/passed").len().try_into().unwrap_or(i64::MAX)),
            ],
        }
    }

    fn labels_with<'a>(&'a self, key: &'a str, value: &'a str) -> [(&'a str, &'a str); 3] {
        [("set_namespace", &self.namespace), ("set", &self.name), (key, value)]
    }

    fn labels(&self) -> [(&str, &str); 3] {
        self.labels_with("reason", self.readiness.reason.as_str())
    }
}

/// Why the set has stopped, if it has. A Stalled Addon gives its set ClustersFailed even if that stops nothing.
fn halt(set: &Object, readiness: Readiness, activity: Option<&SetActivity>) -> Option<Reason> {
    let is_under_way = !set.at("/status/rollout").is_null() || !set.at("/status/removal").is_null();
    match (readiness.reason, activity) {
        (reason, _) if readiness.is_stalled && reason != Reason::ClustersFailed => Some(reason),
        (_, Some(activity)) => activity.halt,
        // A new leader has no plan while its plugins load, and must not end the alert meanwhile.
        (Reason::ClustersFailed, None) if is_under_way => Some(Reason::ClustersFailed),
        (Reason::ClustersLost, None) => Some(Reason::ClustersLost),
        (_, None) => None,
    }
}

/// The samples of all resources of one kind, by the ids of their guards.
#[derive(Debug)]
pub(super) struct Samples<S>(Mutex<BTreeMap<u64, S>>);

impl<S> Samples<S> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::default()))
    }

    /// Replaces the guard's sample in one step, so that a scrape never finds two of them, or none.
    pub(super) fn set(self: &Arc<Self>, guard: &mut Option<SeriesGuard<S>>, sample: S) {
        let mut samples = self.0.lock();
        let guard = guard.get_or_insert_with(|| {
            let id = samples.last_key_value().map_or(0, |(last, _)| last + 1);
            SeriesGuard { samples: self.clone(), id }
        });
        samples.insert(guard.id, sample);
    }
}

/// Removes a resource's series when dropped.
pub(crate) struct SeriesGuard<S> {
    samples: Arc<Samples<S>>,
    id: u64,
}

impl<S> Drop for SeriesGuard<S> {
    fn drop(&mut self) {
        self.samples.0.lock().remove(&self.id);
    }
}

impl Collector for Samples<AddonSample> {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let addons = self.0.lock();
        let ready = addons.values().map(|it| (it.labels(), it.readiness.is_ready.into()));
        encode_gauge(&mut encoder, "addon_ready", "1 if the Addon is Ready.", ready)?;
        // Series of zeros for all other Addons would double the size of a scrape.
        let stalled = addons.values().filter(|it| it.readiness.is_stalled).map(|it| (it.labels(), 1));
        encode_gauge(&mut encoder, "addon_stalled", "1 for each Addon that is Stalled.", stalled)
    }
}

impl Collector for Samples<SetSample> {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let sets = self.0.lock();
        let ready = sets.values().map(|it| (it.labels(), it.readiness.is_ready.into()));
        encode_gauge(&mut encoder, "addon_set_ready", "1 if the AddonSet is Ready.", ready)?;
        let stalled = sets.values().map(|it| (it.labels(), it.readiness.is_stalled.into()));
        encode_gauge(&mut encoder, "addon_set_stalled", "1 if the AddonSet is Stalled.", stalled)?;
        let halted = sets.values().filter_map(|it| Some((it.labels_with("reason", it.halt?.as_str()), 1)));
        encode_gauge(&mut encoder, "addon_set_halted", "1 for each AddonSet that has halted.", halted)?;
        let waiting =
            sets.values().filter_map(|it| Some((it.labels_with("reason", it.intended_wait?.as_str()), 1)));
        encode_gauge(
            &mut encoder,
            "addon_set_waiting",
            "1 for each AddonSet that waits on purpose.",
            waiting,
        )?;
        let help = "How often the AddonSet has made progress.";
        let mut progress =
            encoder.encode_descriptor("addon_set_progress", help, None, MetricType::Counter)?;
        for set in sets.values() {
            let labels = [("set_namespace", &*set.namespace), ("set", &*set.name)];
            progress.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&set.progress, None)?;
        }
        let clusters = sets.values().flat_map(|it| {
            it.state_to_clusters.map(|(state, count)| (it.labels_with("state", state), count))
        });
        encode_gauge(&mut encoder, "addon_set_clusters", "The AddonSet's clusters in each state.", clusters)
    }
}

fn encode_gauge(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    mut series: impl Iterator<Item = (impl EncodeLabelSet, i64)>,
) -> fmt::Result {
    let mut gauge = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series.try_for_each(|(labels, value)| gauge.encode_family(&labels)?.encode_gauge(&value))
}
