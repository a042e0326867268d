//! `--crash-everywhere`: checks that the host may be killed after any write of a scenario.

use davit_api::{API_VERSION, keys};
use davit_engine::k8s::Object;
use serde_json::{Value, json};

use super::file::Scenario;
use super::format::Step;
use super::runner::{AssertionMode, ScenarioRunner};
use crate::report::{TestFailure, redact_secret_with_hashes, yaml};
use crate::simulation::Simulation;
use crate::suite::TestSuite;
use crate::world::Occurrence;

/// Reruns the scenario once for each write, with a crash after it, and returns the number of writes.
///
/// After every step, the state must equal that of the run without a crash. A crash can make the host forget a
/// refused write and retry early, so a scenario with a `refuse` step is compared only at its end.
pub(crate) async fn crash_everywhere(
    suite: &TestSuite,
    scenario: &Scenario,
) -> Result<usize, (Vec<TestFailure>, Simulation)> {
    let steps = &scenario.file.steps;
    let only_the_end = steps.iter().any(|step| matches!(step, Step::Refuse(_)));
    let runner = || ScenarioRunner::new(suite, scenario, scenario.simulation(), AssertionMode::Skip);

    let mut undisturbed = runner();
    let expected = match states(&mut undisturbed, steps).await {
        Ok(states) => states,
        Err(failures) => return Err((failures, undisturbed.simulation)),
    };
    let writes = undisturbed.simulation.timeline().into_iter().map(|entry| entry.what);
    let writes: Vec<_> = writes.filter(|what| matches!(what, Occurrence::Write(_, None))).collect();

    for (write, number) in writes.iter().zip(1..) {
        let mut crashing = runner();
        crashing.simulation.crash_after(number);
        let difference = |found: Vec<(usize, Vec<Value>)>| {
            let mut pairs = expected.iter().zip(&found).skip(if only_the_end {
                found.len().saturating_sub(1)
            } else {
                0
            });
            let ((index, expected), (_, found)) = pairs.find(|(expected, found)| expected != found)?;
            let failure = TestFailure::new("the state after this step differs")
                .with_diff(&yaml(expected), &yaml(found));
            Some(vec![failure.at(scenario.location(&format!("/steps/{index}")))])
        };
        if let Some(mut failures) = states(&mut crashing, steps).await.map_or_else(Some, difference) {
            let write = write.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
            for failure in &mut failures {
                failure.message =
                    format!("with the host killed after write {number} ({write}), {}", failure.message);
            }
            return Err((failures, crashing.simulation));
        }
    }
    Ok(writes.len())
}

/// Runs the scenario, and returns the index of each step other than `expect` and `snapshot` with the state
/// after it.
async fn states(
    runner: &mut ScenarioRunner<'_>,
    steps: &[Step],
) -> Result<Vec<(usize, Vec<Value>)>, Vec<TestFailure>> {
    runner.set_up().await?;
    let mut states = Vec::new();
    for (index, _) in
        steps.iter().enumerate().filter(|(_, step)| !matches!(step, Step::Expect(_) | Step::Snapshot(_)))
    {
        runner.step(index).await?;
        let objects =
            runner.simulation.objects().await.map_err(|error| vec![TestFailure::new(error.to_string())])?;
        let objects = objects.into_iter().filter(|object| object.label(keys::REVISION_OF).is_none());
        states.push((index, objects.map(comparable_state).collect()));
    }
    Ok(states)
}

/// An object without the fields that depend on how many requests it took to write it.
fn comparable_state(mut object: Object) -> Value {
    for field in ["uid", "resourceVersion", "generation", "managedFields", "creationTimestamp"] {
        object.remove(&["metadata", field]);
    }
    object.remove(&["metadata", "annotations", keys::STEP]);
    let status = object.remove(&["status"]);
    if object.api_version() == API_VERSION
        && let Some(status) = status
    {
        let conditions = status["conditions"].as_array().into_iter().flatten();
        let conditions =
            conditions.map(|condition| json!([condition["type"], condition["status"], condition["reason"]]));
        let conditions: Value = conditions.collect();
        object.set(
            &["status"],
            json!({"phase": status["phase"], "version": status["version"], "conditions": conditions}),
        );
    }
    redact_secret_with_hashes(object)
}
