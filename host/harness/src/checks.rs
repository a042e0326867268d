//! The checks that every plugin gets, on the example inputs that it describes.

mod case;
mod lifecycle;
mod purity;
mod recorder;
mod spy;

use std::sync::Arc;

use davit_api::{Reason, keys};
use davit_engine::k8s::Object;
use davit_engine::plugin::{Example, Plugin};

use self::case::{CaseRenderError, CheckCase};
use self::recorder::{CaseOutcome, Check, CheckRecorder};
use crate::report::{TestFailure, TestResult};
use crate::schema;

pub(crate) async fn run(plugin: &Arc<dyn Plugin>, wrapped: &[Arc<dyn Plugin>]) -> Vec<TestResult> {
    let description = plugin.description();
    let defaults = [Example { name: "defaults".into(), values: Default::default(), objects: Vec::new() }];
    let examples = if description.examples.is_empty() { &defaults[..] } else { &description.examples };
    let mut recorder = CheckRecorder::new();
    for example in examples {
        let all = description.versions.iter().map(|offered| CheckCase {
            plugin,
            wrapped,
            example,
            version: &offered.version,
        });
        let mut installable = Vec::new();
        for case in check_renders(all.collect(), &mut recorder).await {
            installable
                .extend(lifecycle::check_install(case, &mut recorder).await.map(|objects| (case, objects)));
        }
        for (index, (to, fresh)) in installable.iter().enumerate() {
            for (from, _) in &installable[..index] {
                lifecycle::check_upgrade(*from, to.version, fresh, &mut recorder).await;
            }
        }
    }
    recorder.into_results()
}

/// Renders one example at every version, and returns the cases whose objects are valid and can be installed.
async fn check_renders<'a>(cases: Vec<CheckCase<'a>>, recorder: &mut CheckRecorder) -> Vec<CheckCase<'a>> {
    let mut renders = Vec::new();
    for case in &cases {
        renders.push(case.render().await);
    }
    let fits_a_version = renders.iter().any(Result::is_ok);
    let mut installable = Vec::new();
    for (case, render) in cases.into_iter().zip(renders) {
        let outcome = match render {
            Ok(objects) => {
                let failures = schema_failures(&objects, &case.example.objects);
                installable.extend(failures.is_empty().then_some(case));
                recorder.record(Check::Fields, &case.label(), failures, None);
                CaseOutcome::Passed
            }
            Err(CaseRenderError::Render(problem))
                if problem.reason == Reason::InvalidValues && fits_a_version =>
            {
                CaseOutcome::Skipped("the example is for other versions")
            }
            Err(error) => TestFailure::new(error.to_string()).into(),
        };
        recorder.record(Check::Renders, &case.label(), outcome, None);
    }
    installable
}

fn schema_failures(objects: &[Object], given: &[Object]) -> Vec<TestFailure> {
    let complete =
        objects.iter().filter(|object| object.annotation(keys::CREATED_BY_WORKLOAD) != Some("true"));
    let faulty = complete.filter_map(|object| {
        let violations = schema::violations(object, objects.iter().chain(given));
        let message = || format!("a cluster would refuse {}", object.reference());
        (!violations.is_empty()).then(|| TestFailure::new(message()).with_detail(&violations.join("\n")))
    });
    faulty.collect()
}
