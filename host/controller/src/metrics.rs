//! Prometheus metrics. To bound their cardinality, no label holds an error message, and labels name only
//! Davit's own resources.

mod resources;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use davit_api::Phase;
use davit_engine::addon_set::SetActivity;
use davit_engine::k8s::Object;
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use self::resources::Samples;
pub(crate) use self::resources::{AddonSample, SeriesGuard, SetSample};

type Labelled<const LABELS: usize, M> = Family<[(&'static str, String); LABELS], M>;
type Histograms<const LABELS: usize> = Family<[(&'static str, String); LABELS], Histogram, fn() -> Histogram>;

pub(crate) struct Metrics {
    reconciles: Labelled<2, Counter>,
    reconcile_time: Histograms<1>,
    queued: Labelled<1, Gauge>,
    requests: Labelled<2, Counter>,
    watches: Gauge,
    plugin_calls: Labelled<3, Counter>,
    plugin_time: Histograms<1>,
    plugin_loads: Labelled<1, Counter>,
    addons: Labelled<1, Gauge>,
    repairs: Counter,
    reachable: Labelled<2, Gauge>,
    cluster_memory: Labelled<2, Gauge>,
    leader: Gauge,
    addon_samples: Arc<Samples<AddonSample>>,
    set_samples: Arc<Samples<SetSample>>,
    registry: Registry,
    /// The metrics that are true only while the host can reach the hub.
    hub_registry: Registry,
}

const LEADER_HELP: &str = "1 if this host holds its Lease";

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let histograms =
            || Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.0001, 4.0, 10)));
        let mut registry = Registry::with_prefix("davit");
        let mut hub_registry = Registry::with_prefix("davit");
        let (addon_samples, set_samples) = (Samples::<AddonSample>::new(), Samples::<SetSample>::new());
        hub_registry.register_collector(Box::new(addon_samples.clone()));
        hub_registry.register_collector(Box::new(set_samples.clone()));
        let (r, hub) = (&mut registry, &mut hub_registry);
        Self {
            reconciles: add(r, "reconciles", "Passes over an object", Labelled::default()),
            reconcile_time: add(r, "reconcile_duration_seconds", "How long a pass takes", histograms()),
            queued: add(r, "queue_depth", "Objects that wait for their turn", Labelled::default()),
            requests: add(
                r,
                "api_requests",
                "Requests to the API servers of all clusters",
                Labelled::default(),
            ),
            watches: add(r, "watches", "Watches on all clusters", Gauge::default()),
            plugin_calls: add(r, "plugin_calls", "Calls into a plugin", Labelled::default()),
            plugin_time: add(r, "plugin_call_duration_seconds", "How long a call takes", histograms()),
            plugin_loads: add(r, "plugin_loads", "Attempts to load a plugin file", Labelled::default()),
            addons: add(hub, "addons", "The Addons that this host reconciles", Labelled::default()),
            repairs: add(r, "drift_repairs", "Repairs of edited or deleted objects", Counter::default()),
            reachable: add(hub, "cluster_reachable", "1 if the TargetCluster answers", Labelled::default()),
            cluster_memory: add(
                hub,
                "cluster_memory_bytes",
                "What the TargetCluster has of its limit",
                Labelled::default(),
            ),
            leader: add(hub, "leader", LEADER_HELP, Gauge::default()),
            addon_samples,
            set_samples,
            registry,
            hub_registry,
        }
    }
}

/// Increments a gauge, and decrements it when dropped.
pub(crate) struct GaugeGuard(Gauge);

impl GaugeGuard {
    fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Metrics {
    /// In the OpenMetrics text format.
    pub(crate) fn encode(&self) -> String {
        self.encode_with(&self.hub_registry)
    }

    /// For a host that cannot reach its Lease. What it last saw may be outdated, and another host may lead.
    pub(crate) fn encode_cut_off(&self) -> String {
        let mut not_leading = Registry::with_prefix("davit");
        not_leading.register("leader", LEADER_HELP, Gauge::<i64>::default());
        self.encode_with(&not_leading)
    }

    fn encode_with(&self, more: &Registry) -> String {
        let mut page = String::new();
        // Writing to a string cannot fail.
        let _ = text::encode_registry(&mut page, &self.registry).and_then(|()| text::encode(&mut page, more));
        page
    }

    pub(crate) fn reconciled(&self, reconciler: &str, result: &str, elapsed: Duration) {
        self.reconciles.get_or_create(&[("reconciler", reconciler.into()), ("result", result.into())]).inc();
        self.reconcile_time
            .get_or_create(&[("reconciler", reconciler.into())])
            .observe(elapsed.as_secs_f64());
    }

    pub(crate) fn queued(&self, reconciler: &str) -> GaugeGuard {
        GaugeGuard::new(&self.queued.get_or_create(&[("reconciler", reconciler.into())]))
    }

    /// `code` is `None` if there was no response.
    pub(crate) fn requested(&self, method: &http::Method, code: Option<u16>) {
        let code = match code {
            None => "none".into(),
            Some(200..300) => "2xx".into(),
            Some(code) => code.to_string(),
        };
        self.requests.get_or_create(&[("method", method.to_string()), ("code", code)]).inc();
    }

    pub(crate) fn watching(&self) -> GaugeGuard {
        GaugeGuard::new(&self.watches)
    }

    pub(crate) fn addon_in(&self, phase: Phase) -> GaugeGuard {
        GaugeGuard::new(&self.addons.get_or_create(&[("phase", phase.to_string())]))
    }

    /// Exports the Addon's state in place of what `guard` held, until the guard is dropped.
    pub(crate) fn observe_addon(&self, guard: &mut Option<SeriesGuard<AddonSample>>, addon: &Object) {
        self.addon_samples.set(guard, AddonSample::of(addon));
    }

    /// Like [`Self::observe_addon`], for an AddonSet.
    pub(crate) fn observe_set(
        &self,
        guard: &mut Option<SeriesGuard<SetSample>>,
        set: &Object,
        activity: Option<&SetActivity>,
    ) {
        self.set_samples.set(guard, SetSample::of(set, activity));
    }

    pub(crate) fn repaired(&self) {
        self.repairs.inc();
    }

    /// Records a probe of a TargetCluster. `memory` is what the host holds for it, or `None` if it is
    /// unreachable.
    pub(crate) fn cluster_probed(&self, namespace: &str, name: &str, memory: Option<usize>) {
        let labels = cluster_labels(namespace, name);
        self.reachable.get_or_create(&labels).set(memory.is_some().into());
        self.cluster_memory.get_or_create(&labels).set(memory.unwrap_or(0).try_into().unwrap_or(i64::MAX));
    }

    /// Stops exporting the TargetCluster's series.
    pub(crate) fn remove_cluster(&self, namespace: &str, name: &str) {
        self.reachable.remove(&cluster_labels(namespace, name));
        self.cluster_memory.remove(&cluster_labels(namespace, name));
    }

    pub(crate) fn leading(&self) -> GaugeGuard {
        GaugeGuard::new(&self.leader)
    }
}

fn cluster_labels(namespace: &str, name: &str) -> [(&'static str, String); 2] {
    [("cluster_namespace", namespace.into()), ("cluster", name.into())]
}

impl davit_catalog::Observer for Metrics {
    fn called(&self, plugin: &str, export: &'static str, outcome: &'static str, elapsed: Duration) {
        let labels = [("plugin", plugin.into()), ("export", export.into()), ("outcome", outcome.into())];
        self.plugin_calls.get_or_create(&labels).inc();
        self.plugin_time.get_or_create(&[("export", export.into())]).observe(elapsed.as_secs_f64());
    }

    fn loaded(&self, outcome: &'static str) {
        self.plugin_loads.get_or_create(&[("outcome", outcome.into())]).inc();
    }
}
