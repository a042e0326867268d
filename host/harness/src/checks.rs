//! The checks that every plugin gets, on the example inputs that it describes.

mod advice;
mod case;
mod edit;
mod lifecycle;
mod purity;
mod recorder;
mod spy;

use davit_api::{Reason, keys};
use davit_engine::addon::as_sent;
use davit_engine::k8s::Object;
use davit_engine::plugin::Example;
use davit_engine::render::unknown_annotations;

use self::case::{CaseRenderError, CheckCase};
use self::recorder::{CaseOutcome, Check, CheckRecorder};
use crate::report::{TestFailure, TestResult};
use crate::suite::TestSuite;
use crate::validation;

pub(crate) async fn run(suite: &TestSuite) -> Vec<TestResult> {
    let description = suite.plugin.description();
    let defaults = [Example { name: "defaults".into(), values: Default::default(), objects: Vec::new() }];
    let examples = if description.examples.is_empty() { &defaults[..] } else { &description.examples };
    let mut recorder = CheckRecorder::new();
    for example in examples {
        let all = description.versions.iter().map(|offered| CheckCase {
            suite,
            example,
            version: &offered.version,
        });
        let mut installed = Vec::new();
        for case in check_renders(all.collect(), &mut recorder).await {
            installed.extend(lifecycle::check_install(case, &mut recorder).await.map(|fresh| (case, fresh)));
        }
        for (index, (to, fresh)) in installed.iter().enumerate().skip(1) {
            let edits = edit::find(*to, &fresh.values).await;
            for (from, _) in &installed[..index] {
                lifecycle::check_upgrade(*from, to.version, &fresh.objects, &edits, &mut recorder).await;
            }
        }
    }
    recorder.into_results()
}

/// Renders one example at every version, and returns the cases whose objects are valid and can be installed.
async fn check_renders<'a>(cases: Vec<CheckCase<'a>>, recorder: &mut CheckRecorder) -> Vec<CheckCase<'a>> {
    let mut renders = Vec::new();
    for case in &cases {
        let cluster = case.cluster();
        let render = async {
            case.set_up(&cluster).await?;
            case.render(&cluster, case.values()).await
        };
        renders.push((render.await, cluster));
    }
    let fits_a_version = renders.iter().any(|(render, _)| render.is_ok());
    let mut installable = Vec::new();
    for (case, (render, cluster)) in cases.into_iter().zip(renders) {
        let outcome = match &render {
            Ok(objects) => {
                let given = [&case.example.objects[..], &case.suite.surroundings.objects].concat();
                let failures = invalid_objects(objects, &given);
                installable.extend(failures.is_empty().then_some(case));
                recorder.record(Check::Fields, &case.label(), failures, None);
                CaseOutcome::Passed
            }
            Err(CaseRenderError::Render(problem))
                if problem.reason == Reason::InvalidValues && fits_a_version =>
            {
                CaseOutcome::Skipped("the example is for other versions")
            }
            Err(error @ CaseRenderError::Render(problem)) => {
                TestFailure::new(error.to_string()).with_detail(&advice::for_render(problem)).into()
            }
            Err(error) => TestFailure::new(error.to_string()).into(),
        };
        recorder.record(Check::Renders, &case.label(), outcome, Some(&cluster));
    }
    installable
}

/// What a cluster would refuse in `objects`, and what Davit would ignore. CRDs may be among `given` too.
fn invalid_objects(objects: &[Object], given: &[Object]) -> Vec<TestFailure> {
    let complete =
        objects.iter().filter(|object| object.annotation(keys::CREATED_BY_WORKLOAD) != Some("true"));
    let refused = complete.filter_map(|object| {
        let mut lines = validation::refusals(&as_sent(object, objects.iter()), objects.iter().chain(given));
        lines.extend(advice::for_refusals(&lines).map(String::from));
        let message = || format!("a cluster would refuse {}", object.reference());
        (!lines.is_empty()).then(|| TestFailure::new(message()).with_detail(&lines.join("\n")))
    });
    let unknown: Vec<_> = objects.iter().flat_map(unknown_annotations).collect();
    refused.chain((!unknown.is_empty()).then(|| TestFailure::ignored_annotations(&unknown))).collect()
}
