//! What has been measured so far.

use std::collections::BTreeMap;

/// Times are in seconds, and memory is in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Figure {
    FloorTime,
    HelmTime,
    InstallTime,
    InstallRequests,
    UpgradeFloorTime,
    UpgradeTime,
    UpgradeRequests,
    HostCpu,
    ApiServerCpu,
    ExtraWrites,
    StatusWrites,
    Events,
    PeakMemory,
    IdleMemory,
    TenfoldTime,
    TenfoldMemory,
    MemoryAmongUnrelated,
    ShardMemory,
    WritesAtRest,
    CallsAtRest,
    WritesOverRestart,
    DriftP99,
    DriftCpu,
    PatchP99,
    RenderTime,
    FleetMemory,
    FleetSettledMemory,
    FleetOpenFiles,
    FleetCpuAtRest,
    FleetRequestsAtRest,
    FleetTimePerAddon,
    HangingFleetTimePerAddon,
    ChartRenderTime,
    HelmTemplateTime,
    ChartMemory,
    ChartlessMemory,
    CrdChartRenderTime,
    CrdChartHelmTime,
    WorkloadChartRenderTime,
    WorkloadChartHelmTime,
    ColdStartTime,
    RealIdleMemory,
    RealIdleHeap,
    RealMemory,
    RealPeakMemory,
    RealMemoryAfterRemoval,
    RealHeapAfterRemoval,
    UnrelatedCrdRenders,
    UnrelatedCrdCpu,
}

#[derive(Default)]
pub(crate) struct Samples(BTreeMap<Figure, Vec<f64>>);

impl Samples {
    pub(crate) fn add(&mut self, figure: Figure, value: f64) {
        eprintln!("  {figure:?} {value:.6}");
        self.0.entry(figure).or_default().push(value);
    }

    pub(crate) fn median(&self, figure: Figure) -> Option<f64> {
        self.0.get(&figure).map(|values| percentile(values, 50))
    }
}

/// The least value that this share of `values` does not exceed.
pub(crate) fn percentile(values: &[f64], percent: usize) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = (sorted.len() * percent).div_ceil(100);
    sorted.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_one_of_the_values() {
        assert_eq!(percentile(&[3.0, 1.0, 2.0], 50), 2.0);
        assert_eq!(percentile(&(1..=200).map(f64::from).collect::<Vec<_>>(), 99), 198.0);
    }
}
