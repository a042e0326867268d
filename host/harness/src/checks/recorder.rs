//! Sums up each check's outcomes over all cases into one test result.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::report::{TestFailure, TestOutcome, TestResult};
use crate::simulation::Simulation;
use crate::world::TimelineEntry;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Check {
    Renders,
    Fields,
    Deterministic,
    Health,
    Installs,
    Upgrades,
}

impl Check {
    const ALL: [Self; 6] =
        [Self::Renders, Self::Fields, Self::Deterministic, Self::Health, Self::Installs, Self::Upgrades];

    fn title(self) -> &'static str {
        match self {
            Self::Renders => "Each version renders, within the plugin's permissions",
            Self::Fields => "No object has a field that a cluster would refuse",
            Self::Deterministic => "A second render gives the same objects",
            Self::Health => "Health notices absent objects, an empty status and pods that never start",
            Self::Installs => "Each version installs, comes to rest and uninstalls cleanly",
            Self::Upgrades => "Each allowed upgrade completes and leaves nothing behind",
        }
    }
}

/// How one check went on one case.
pub(super) enum CaseOutcome {
    Passed,
    /// The check does not apply to this case, for this reason.
    Skipped(&'static str),
    Failed(Vec<TestFailure>),
}

impl From<Vec<TestFailure>> for CaseOutcome {
    fn from(failures: Vec<TestFailure>) -> Self {
        if failures.is_empty() { Self::Passed } else { Self::Failed(failures) }
    }
}

impl From<TestFailure> for CaseOutcome {
    fn from(failure: TestFailure) -> Self {
        Self::Failed(vec![failure])
    }
}

#[derive(Default)]
struct CheckTotals {
    passed: usize,
    skipped: BTreeMap<&'static str, usize>,
    /// Only the first failure is shown, since the others nearly always have the same cause.
    first_failure: Option<(Vec<TestFailure>, Vec<TimelineEntry>)>,
    failed: usize,
    elapsed: Duration,
}

/// Collects outcomes. The time since the previous outcome is charged to the check being recorded.
pub(super) struct CheckRecorder {
    totals: BTreeMap<Check, CheckTotals>,
    last: Instant,
}

impl CheckRecorder {
    pub(super) fn new() -> Self {
        Self { totals: BTreeMap::new(), last: Instant::now() }
    }

    pub(super) fn record(
        &mut self,
        check: Check,
        label: &str,
        outcome: impl Into<CaseOutcome>,
        simulation: Option<&Simulation>,
    ) {
        let totals = self.totals.entry(check).or_default();
        totals.elapsed += std::mem::replace(&mut self.last, Instant::now()).elapsed();
        match outcome.into() {
            CaseOutcome::Passed => totals.passed += 1,
            CaseOutcome::Skipped(reason) => *totals.skipped.entry(reason).or_default() += 1,
            CaseOutcome::Failed(mut failures) => {
                totals.failed += 1;
                failures
                    .iter_mut()
                    .for_each(|failure| failure.message = format!("{label}: {}", failure.message));
                let timeline = || simulation.map(Simulation::timeline).unwrap_or_default();
                totals.first_failure.get_or_insert_with(|| (failures, timeline()));
            }
        }
    }

    pub(super) fn into_results(mut self) -> Vec<TestResult> {
        let mut failed_before = false;
        let result = |check: Check| {
            let CheckTotals { passed, skipped, first_failure, failed, elapsed } =
                self.totals.remove(&check).unwrap_or_default();
            let skip_reasons: Vec<_> =
                skipped.iter().map(|(reason, count)| format!("{count} left out: {reason}")).collect();
            let (outcome, timeline) = match first_failure {
                Some((mut failures, timeline)) => {
                    failures.extend(
                        (failed > 1).then(|| {
                            TestFailure::new(format!("{failed} of {} fail", cases(passed + failed)))
                        }),
                    );
                    (TestOutcome::Failed(failures), timeline)
                }
                None if passed > 0 => (TestOutcome::Passed, Vec::new()),
                None if !skip_reasons.is_empty() => {
                    (TestOutcome::Skipped(skip_reasons.join("; ")), Vec::new())
                }
                None if failed_before => (TestOutcome::Skipped("an earlier check failed".into()), Vec::new()),
                None => {
                    (TestOutcome::Skipped("the plugin has too few versions to try it on".into()), Vec::new())
                }
            };
            failed_before |= failed > 0;
            let notes = [cases(passed)].into_iter().chain(skip_reasons).collect();
            TestResult { name: check.title().into(), file: None, outcome, notes, timeline, elapsed }
        };
        Check::ALL.map(result).into()
    }
}

fn cases(count: usize) -> String {
    format!("{count} case{}", if count == 1 { "" } else { "s" })
}
