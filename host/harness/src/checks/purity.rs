//! Checks that call a plugin directly, with inputs that an install would not give it.

use davit_api::{ConditionStatus, ConditionType, keys};
use davit_engine::health::{self, HealthStatus};
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::plugin::{
    CallError, Context, HealthReport, LookupResult, Observation, Plugin, Rendered, Seed,
};
use serde_json::json;

use super::recorder::CaseOutcome;
use crate::report::{TestFailure, redact_secret_with_hashes, yaml};
use crate::workloads::runs_pods;

/// Stops a `health` that asks for lookups without end. No real one needs this many.
const MAX_LOOKUPS: usize = 64;

/// Renders again in the same context, and then with another random seed and the values that the first render
/// kept. Both must give the same objects as the first.
pub(super) async fn check_deterministic(
    plugin: &dyn Plugin,
    context: &Context,
    first: &Rendered,
) -> CaseOutcome {
    let mut reseeded = Context { seed: Seed(context.seed.0.map(|byte| !byte)), ..context.clone() };
    reseeded.kept.extend(first.kept.clone());
    let unkept = "the objects depend on random numbers, so every upgrade would change them; \
                  keep what is generated, and do not iterate over hash maps";
    for (context, complaint) in [(context, "the same input gave other objects"), (&reseeded, unkept)] {
        let text = |objects: &[Object]| {
            yaml(&objects.iter().cloned().map(redact_secret_with_hashes).collect::<Vec<_>>())
        };
        match plugin.render(context).await {
            Ok(again) if again.objects == first.objects => {}
            Ok(again) => {
                return TestFailure::new(complaint)
                    .with_diff(&text(&first.objects), &text(&again.objects))
                    .into();
            }
            Err(error) => return TestFailure::new(format!("the second render failed: {error}")).into(),
        }
    }
    CaseOutcome::Passed
}

/// Asks for the health of objects that are all absent, and then of objects that have no status yet.
pub(super) async fn health_failures(
    plugin: &dyn Plugin,
    context: &Context,
    objects: &[Object],
) -> Vec<TestFailure> {
    let objects: Vec<_> = objects.iter().filter(|object| object.annotation(keys::HOOK).is_none()).collect();
    let absent = |object: &Object| Observation {
        target: object.reference(),
        live: None,
        verdict: health::Verdict { status: HealthStatus::Progressing, message: "it does not exist".into() },
    };
    let blank = |object: &Object| {
        let mut live = object.clone();
        live.set(&["metadata", "generation"], 1);
        live.set(&["status"], json!({}));
        Observation { target: object.reference(), verdict: health::judge(&live, &[]), live: Some(live) }
    };
    let situations: [(&str, Vec<_>); 2] = [
        ("every object is absent", objects.iter().copied().map(absent).collect()),
        ("no object has a status yet", objects.iter().copied().map(blank).collect()),
    ];
    let mut failures = Vec::new();
    for (situation, observations) in situations {
        let problem = match call_health(plugin, context.clone(), &observations).await {
            Ok(report) => falsely_healthy(&report, &observations),
            Err(error) => Some(format!("`health` fails: {error}")),
        };
        failures.extend(problem.map(|problem| TestFailure::new(format!("when {situation}, {problem}"))));
    }
    failures
}

/// Calls `health`, with every lookup finding nothing.
async fn call_health(
    plugin: &dyn Plugin,
    mut context: Context,
    objects: &[Observation],
) -> Result<HealthReport, CallError> {
    loop {
        match plugin.health(&context, objects).await {
            Err(CallError::MissingLookup(query)) if context.lookups.len() < MAX_LOOKUPS => {
                context.lookups.push(LookupResult { query: *query, objects: Vec::new(), asker: Vec::new() });
            }
            outcome => return outcome,
        }
    }
}

/// Describes how a report claims health although no workload runs. A plugin may override the verdict on some
/// workloads, but not on all.
fn falsely_healthy(report: &HealthReport, observations: &[Observation]) -> Option<String> {
    let down = observations
        .iter()
        .filter(|seen| runs_pods(&seen.target) && seen.verdict.status != HealthStatus::Healthy);
    let down: Vec<&ObjectRef> = down.map(|seen| &seen.target).collect();
    let first = down.first()?;
    let called_healthy = |target: &&ObjectRef| {
        report.overrides.iter().any(|(overridden, verdict)| {
            (&overridden.kind, &overridden.name) == (&target.kind, &target.name)
                && verdict.status == HealthStatus::Healthy
        })
    };
    if down.iter().all(called_healthy) {
        return Some(format!("`health` overrides the verdict on {first} with Healthy"));
    }
    let available: Vec<_> =
        report.conditions.iter().filter(|reported| reported.kind == ConditionType::Available).collect();
    let component = &available.first()?.component;
    let all_true = available.iter().all(|reported| reported.status == ConditionStatus::True);
    all_true.then(|| format!("`health` reports {component} as Available, although {first} has no pods"))
}
