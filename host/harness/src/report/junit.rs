//! Results in the JUnit XML that CI systems read.

use super::result::{TestOutcome, TestResult};
use super::text::{ResultPrinter, printable};
use crate::world::Occurrence;

/// One `testsuite` named after the plugin.
pub fn junit(plugin: &str, results: &[TestResult]) -> String {
    let plugin = escape(plugin);
    let failures = results.iter().filter(|result| result.failed()).count();
    let skipped = results.iter().filter(|result| matches!(result.outcome, TestOutcome::Skipped(_))).count();
    let seconds: f64 = results.iter().map(|result| result.elapsed.as_secs_f64()).sum();
    let cases: String = results.iter().map(|result| case(&plugin, result)).collect();
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{plugin}" tests="{}" failures="{failures}" errors="0" skipped="{skipped}" time="{seconds:.3}">
{cases}  </testsuite>
</testsuites>
"#,
        results.len()
    )
}

fn case(plugin: &str, result: &TestResult) -> String {
    let (class, file) = match &result.file {
        Some(file) => ("scenarios", format!(r#" file="{}""#, escape(&file.to_string_lossy()))),
        None => ("checks", String::new()),
    };
    let body = match &result.outcome {
        TestOutcome::Passed => String::new(),
        TestOutcome::Skipped(reason) => format!(r#"<skipped message="{}"/>"#, escape(reason)),
        TestOutcome::Failed(failures) => {
            let message = failures.first().map(|failure| escape(&failure.message)).unwrap_or_default();
            // A plugin may log any secret that it is given, and a report is kept and shared.
            let mut timeline = result.timeline.clone();
            timeline.retain(|entry| !matches!(entry.what, Occurrence::Log(_)));
            let explanation =
                ResultPrinter { colour: false, verbose: true }.explanation(&result.outcome, &timeline);
            let lines: Vec<_> = explanation.lines().map(escape).collect();
            format!(r#"<failure message="{message}">{}</failure>"#, lines.join("\n"))
        }
    };
    let (name, seconds) = (escape(&result.name), result.elapsed.as_secs_f64());
    format!(
        "    <testcase classname=\"{plugin}.{class}\" name=\"{name}\"{file} time=\"{seconds:.3}\">{body}</testcase>\n"
    )
}

fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
