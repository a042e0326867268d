//! The targets, and the table that compares the figures with them.

use crate::samples::Figure::{self, *};
use crate::samples::Samples;

const MIB: f64 = 1024.0 * 1024.0;

#[derive(Clone, Copy)]
enum Unit {
    Time,
    Bytes,
    Count,
}

#[derive(Clone, Copy)]
enum Target {
    Unset,
    AtMost(f64),
    /// At most this many times the baseline.
    Times(f64),
    /// What the host takes beyond [`IdleMemory`] is at most this many times the baseline's.
    GrowthTimes(f64),
}

struct Row {
    measure: String,
    figure: Figure,
    unit: Unit,
    baseline: Option<(&'static str, Figure)>,
    target: Target,
}

#[rustfmt::skip]
fn rows(addons: usize) -> Vec<Row> {
    use Target::*;
    use Unit::*;
    let row = |measure: &str, figure, unit, baseline, target| Row { measure: measure.into(), figure, unit, baseline, target };
    let (tenfold, unrelated) = (addons * 10, addons * 20);
    vec![
        row(&format!("{addons} Addons, until all are Ready"), InstallTime, Time, Some(("bare client", FloorTime)), Times(2.5)),
        row("The same", InstallTime, Time, Some(("`helm install`", HelmTime)), Times(0.2)),
        row("The host's CPU time in that", HostCpu, Time, Some(("API server", ApiServerCpu)), Times(0.25)),
        row("Writes per install, beyond its objects", ExtraWrites, Count, None, AtMost(6.0)),
        row("Of those, to status", StatusWrites, Count, None, AtMost(2.0)),
        row("Of those, events", Events, Count, None, AtMost(1.0)),
        row("Requests per install", InstallRequests, Count, None, AtMost(13.0)),
        row(&format!("{addons} upgrades, the edits included"), UpgradeTime, Time, Some(("bare client", UpgradeFloorTime)), Times(2.0)),
        row("Requests per upgrade", UpgradeRequests, Count, None, AtMost(6.0)),
        row(&format!("{tenfold} Addons"), TenfoldTime, Time, Some(("a tenth of them", InstallTime)), Times(12.0)),
        row(&format!("Peak memory, {addons} Addons"), PeakMemory, Bytes, Some(("none", IdleMemory)), AtMost(80.0 * MIB)),
        row(&format!("Peak memory, {tenfold} Addons"), TenfoldMemory, Bytes, None, AtMost(300.0 * MIB)),
        row(&format!("Peak memory among {unrelated} unrelated objects"), MemoryAmongUnrelated, Bytes, Some(("without", PeakMemory)), Times(1.1)),
        row("Peak memory of one of two shards", ShardMemory, Bytes, Some(("one host", PeakMemory)), GrowthTimes(0.5)),
        row("Writes at rest, the Lease aside", WritesAtRest, Count, None, AtMost(0.0)),
        row("Writes over a restart, the Lease aside", WritesOverRestart, Count, None, AtMost(0.0)),
        row("Plugin calls at rest", CallsAtRest, Count, None, AtMost(0.0)),
        row("Drift, from edit to repair, p99", DriftP99, Time, Some(("the edit alone", PatchP99)), AtMost(0.1)),
        row(&format!("CPU time for one drifted object among {addons}"), DriftCpu, Time, None, AtMost(0.01)),
        row("A fresh instance and a render of tapp-controller", RenderTime, Time, None, AtMost(100e-6)),
        row(&format!("Peak memory, {addons} clusters of 10 Addons"), FleetMemory, Bytes, Some(("at rest", FleetSettledMemory)), AtMost(400.0 * MIB)),
        row("Open files for each of those clusters", FleetOpenFiles, Count, None, AtMost(2.0)),
        row("Their requests per minute at rest, each", FleetRequestsAtRest, Count, None, Unset),
        row("The host's CPU time per minute at rest", FleetCpuAtRest, Time, None, Unset),
        row("Time per Addon while a tenth of the clusters hang", HangingFleetTimePerAddon, Time, Some(("none hangs", FleetTimePerAddon)), Times(1.2)),
        row("A warm render of a chart", ChartRenderTime, Time, Some(("`helm template`", HelmTemplateTime)), Times(1.0)),
        row("Settled memory with ten charts", ChartMemory, Bytes, Some(("the engine, no chart", ChartlessMemory)), AtMost(200.0 * MIB)),
        row("A warm render of 3 MB of CRDs", CrdChartRenderTime, Time, Some(("`helm template`", CrdChartHelmTime)), Times(1.5)),
        row("A warm render of 3 MB of Deployments", WorkloadChartRenderTime, Time, Some(("`helm template`", WorkloadChartHelmTime)), Times(1.5)),
        row("A cold start with a chart, until drift is repaired", ColdStartTime, Time, None, AtMost(2.0)),
        row("Settled memory, real addons on five clusters", RealMemory, Bytes, Some(("peak", RealPeakMemory)), AtMost(150.0 * MIB)),
        row("Memory after their removal", RealMemoryAfterRemoval, Bytes, Some(("idle", RealIdleMemory)), Times(1.2)),
        row("Of that, what is not mapped from files", RealHeapAfterRemoval, Bytes, Some(("idle", RealIdleHeap)), Times(1.2)),
        row("Their renders for an unrelated CRD on each cluster", UnrelatedCrdRenders, Count, None, AtMost(0.0)),
        row("The host's CPU time for that", UnrelatedCrdCpu, Time, None, AtMost(1.0)),
    ]
}

/// Markdown. A row whose figures were not measured is left out.
pub(crate) fn table(samples: &Samples, addons: usize) -> String {
    let lines: String = rows(addons).iter().filter_map(|row| row.line(samples)).collect();
    format!("| Measure | Davit | Baseline | Target | |\n|---|---|---|---|---|\n{lines}")
}

impl Row {
    fn line(&self, samples: &Samples) -> Option<String> {
        let value = samples.median(self.figure)?;
        let baseline = self.baseline.and_then(|(name, figure)| Some((name, samples.median(figure)?)));
        let mut shown = self.unit.show(value);
        let (target, is_met) = match self.target {
            Target::Unset => return Some(format!("| {} | {shown} |  |  | |\n", self.measure)),
            Target::AtMost(limit) => (self.unit.show(limit), value <= limit),
            Target::Times(limit) => {
                let ratio = value / baseline?.1;
                shown += &format!(", {ratio:.2}×");
                (format!("{limit}×"), ratio <= limit)
            }
            Target::GrowthTimes(limit) => {
                let idle = samples.median(IdleMemory)?;
                let ratio = (value - idle) / (baseline?.1 - idle);
                shown += &format!(", {ratio:.2}× the growth");
                (format!("{limit}×"), ratio <= limit)
            }
        };
        let baseline = baseline.map(|(name, value)| format!("{name}: {}", self.unit.show(value)));
        let outcome = if is_met { "met" } else { "**missed**" };
        Some(format!(
            "| {} | {shown} | {} | {target} | {outcome} |\n",
            self.measure,
            baseline.unwrap_or_default()
        ))
    }
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Time if value < 1e-3 => format!("{:.0} µs", value * 1e6),
            Self::Time if value < 1.0 => format!("{:.1} ms", value * 1e3),
            Self::Time => format!("{value:.1} s"),
            Self::Bytes => format!("{:.0} MiB", value / MIB),
            Self::Count => format!("{}", (value * 1000.0).ceil() / 1000.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_held_against_its_baseline_and_an_unmeasured_one_is_left_out() {
        let mut samples = Samples::default();
        for (figure, value) in [(InstallTime, 35.0), (FloorTime, 10.0), (RenderTime, 80e-6)] {
            samples.add(figure, value);
        }
        assert_eq!(
            table(&samples, 1000).lines().skip(2).collect::<Vec<_>>(),
            [
                "| 1000 Addons, until all are Ready | 35.0 s, 3.50× | bare client: 10.0 s | 2.5× | **missed** |",
                "| A fresh instance and a render of tapp-controller | 80 µs |  | 100 µs | met |",
            ]
        );
    }
}
