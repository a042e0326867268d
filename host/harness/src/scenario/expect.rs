//! Checks one `expect` step. Every difference is reported, each with its own line of the file.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use davit_api::AddonStatus;
use davit_engine::k8s::{Object, ObjectRef};
use serde_json::{Value, json};

use super::file::{Scenario, child};
use super::format::{Expectation, ExpectedCondition, ExpectedStatus, FieldValues, ShortOr};
use super::pattern::{Mismatch, ValueMatcher};
use crate::object_name::ObjectName;
use crate::report::{TestFailure, yaml};
use crate::schema::suggestion;
use crate::simulation::Simulation;
use crate::world::{Occurrence, TimelineEntry};

/// Whether `data` and `stringData` hold a Secret's values, which a failure must not show.
#[derive(Clone, Copy, PartialEq)]
enum SecretData {
    Present,
    Absent,
}

pub(super) struct ExpectationChecker<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) simulation: &'a Simulation,
    pub(super) addon: &'a ObjectRef,
    /// What happened since the previous `expect`.
    pub(super) recent: &'a [TimelineEntry],
    pub(super) matcher: &'a mut ValueMatcher,
    pub(super) failures: Vec<TestFailure>,
}

impl ExpectationChecker<'_> {
    /// `at` is the JSON pointer of the expectation in its file.
    pub(super) async fn check(mut self, at: &str, expected: &Expectation) -> Result<(), Vec<TestFailure>> {
        match self.simulation.status_of(self.addon).await {
            Ok(Some(status)) => self.status(at, expected, &status),
            Ok(None) => self.gone(at, expected),
            Err(error) => self.fail(at, error.to_string()),
        }
        for (name, fields) in expected.objects.iter() {
            let at = child(&format!("{at}/objects"), name);
            match name.get(self.simulation).await {
                Ok(object) => self.object(&at, name, fields, object),
                Err(cause) => self.fail(&at, cause),
            }
        }
        for (index, name) in expected.absent.iter().enumerate() {
            let at = format!("{at}/absent/{index}");
            match name.find(self.simulation).await {
                Ok(None) => {}
                Ok(Some(object)) if object.is_terminating() => {
                    self.fail(&at, format!("{name} is still being deleted"))
                }
                Ok(Some(_)) => self.fail(&at, format!("{name} exists")),
                Err(cause) => self.fail(&at, cause),
            }
        }
        if let Some(names) = &expected.installed {
            self.installed(&format!("{at}/installed"), names).await;
        }
        expected.events.iter().for_each(|reasons| self.events(&format!("{at}/events"), reasons));
        expected.writes.iter().for_each(|count| self.writes(&format!("{at}/writes"), *count));

        self.failures.sort_by_key(|failure| failure.location.as_ref().map(|location| location.line));
        if self.failures.is_empty() { Ok(()) } else { Err(self.failures) }
    }

    fn gone(&mut self, at: &str, expected: &Expectation) {
        let about_status = expected.phase.as_ref().is_some_and(|phase| phase.0.is_some())
            || expected.version.is_some()
            || expected.reason.is_some()
            || !expected.conditions.is_empty()
            || !expected.status.is_empty();
        if about_status {
            self.fail(at, "the Addon does not exist");
        }
    }

    fn status(&mut self, at: &str, expected: &Expectation, status: &AddonStatus) {
        if let Some(phase) =
            expected.phase.as_ref().filter(|phase| phase.0.is_none() || phase.0 != status.phase)
        {
            let wanted = phase.0.map_or("Gone".into(), |phase| phase.to_string());
            let found = status.phase.map_or("not set".into(), |phase| phase.to_string());
            let failure =
                TestFailure::new(format!("the phase is {found}, not {wanted}")).with_detail(&status.reason);
            self.report(&format!("{at}/phase"), failure);
        }
        if let Some(version) = expected.version.as_ref().filter(|version| **version != status.version) {
            let message = format!("the last healthy version is {:?}, not {version:?}", status.version);
            self.fail(&format!("{at}/version"), message);
        }
        if let Some(text) = expected.reason.as_ref().filter(|text| !contains(&status.reason, text)) {
            let failure =
                TestFailure::new("status.reason does not contain the text").with_diff(text, &status.reason);
            self.report(&format!("{at}/reason"), failure);
        }
        for (kind, condition) in expected.conditions.iter() {
            self.condition(&child(&format!("{at}/conditions"), kind), kind, condition, status);
        }
        self.fields(
            &format!("{at}/status"),
            "the status",
            &expected.status,
            &json!(status),
            SecretData::Absent,
        );
    }

    fn condition(
        &mut self,
        at: &str,
        kind: &str,
        expected: &ShortOr<ExpectedStatus, ExpectedCondition>,
        status: &AddonStatus,
    ) {
        let expected = match expected {
            ShortOr::Short(expected_status) => {
                &ExpectedCondition { status: Some(*expected_status), ..ExpectedCondition::default() }
            }
            ShortOr::Long(expected) => expected,
        };
        let Some(found) = status.condition(kind) else {
            let hint = suggestion(kind, status.conditions.iter().map(|condition| &condition.kind));
            return self.fail(at, format!("the Addon has no condition {kind}{hint}"));
        };
        let complaint = match expected {
            ExpectedCondition { status: Some(ExpectedStatus(wanted)), .. } if *wanted != found.status => {
                format!("{kind} is {}, not {wanted}", found.status)
            }
            ExpectedCondition { reason: Some(wanted), .. } if *wanted != found.reason => {
                format!("the reason of {kind} is {}, not {wanted}", found.reason)
            }
            ExpectedCondition { message: Some(text), .. } if !contains(&found.message, text) => {
                format!("the message of {kind} does not contain {text:?}")
            }
            _ => return,
        };
        self.report(
            at,
            TestFailure::new(complaint).with_detail(&format!("{}: {}", found.reason, found.message)),
        );
    }

    fn object(&mut self, at: &str, name: &ObjectName, fields: &FieldValues, mut object: Object) {
        if !object.is("", "Secret") {
            return self.fields(at, &name.to_string(), fields, object.json(), SecretData::Absent);
        }
        for (key, encoded) in object.at("/data").as_object().cloned().unwrap_or_default() {
            let bytes = BASE64_STANDARD.decode(encoded.as_str().unwrap_or_default()).unwrap_or_default();
            object.set(&["stringData", &key], String::from_utf8_lossy(&bytes));
        }
        self.fields(at, &name.to_string(), fields, object.json(), SecretData::Present);
    }

    fn fields(
        &mut self,
        at: &str,
        subject: &str,
        fields: &FieldValues,
        root: &Value,
        secret_data: SecretData,
    ) {
        let is_secret = secret_data == SecretData::Present;
        for (path, expected) in fields.iter() {
            let found = path.get(root);
            for Mismatch { below, expected, found: value } in
                self.matcher.compare(expected, found.clone().unwrap_or(&Value::Null))
            {
                let field = below.iter().fold(path.to_string(), |path, key| match key.parse::<usize>() {
                    Ok(index) => format!("{path}[{index}]"),
                    Err(_) => format!("{path}.{key}"),
                });
                let failure = TestFailure::new(format!("{field} of {subject} is not as expected"));
                let failure = match &found {
                    Err(cause) => failure.with_detail(cause),
                    Ok(_) if value.is_null() => failure.with_detail("it is not set"),
                    Ok(_) if is_secret && (path.starts_with("data") || path.starts_with("stringData")) => {
                        failure.with_detail("a Secret's values are not shown")
                    }
                    Ok(_) => failure.with_diff(&yaml(&expected), &yaml(&value)),
                };
                self.report(&below.iter().fold(child(at, path), |at, key| child(&at, key)), failure);
            }
        }
    }

    async fn installed(&mut self, at: &str, names: &[ObjectName]) {
        let objects = match self.simulation.installed().await {
            Ok(objects) => objects,
            Err(error) => return self.fail(at, error.to_string()),
        };
        let missing =
            names.iter().filter(|name| !objects.iter().any(|object| name.matches(&object.reference())));
        let extra =
            objects.iter().filter(|object| !names.iter().any(|name| name.matches(&object.reference())));
        let lines: Vec<_> = missing
            .map(|name| format!("{name} is missing"))
            .chain(extra.map(|object| format!("{} is there too", ObjectName::of(object))))
            .collect();
        if !lines.is_empty() {
            self.report(
                at,
                TestFailure::new("other objects are installed than these").with_detail(&lines.join("\n")),
            );
        }
    }

    fn events(&mut self, at: &str, reasons: &[String]) {
        let seen = self.recent.iter().filter_map(|entry| match &entry.what {
            Occurrence::Event(event) => Some(event.reason.as_str()),
            _ => None,
        });
        let seen: Vec<_> = seen.collect();
        let detail = format!("events since the previous expect: [{}]", seen.join(", "));
        if reasons.is_empty() && !seen.is_empty() {
            self.report(at, TestFailure::new("there were events").with_detail(&detail));
        }
        for reason in reasons.iter().filter(|reason| !seen.contains(&reason.as_str())) {
            self.report(at, TestFailure::new(format!("there was no event {reason}")).with_detail(&detail));
        }
    }

    fn writes(&mut self, at: &str, expected: usize) {
        let made = self.recent.iter().filter(|entry| matches!(entry.what, Occurrence::Write(..))).count();
        if made != expected {
            self.fail(at, format!("the host made {made} writes since the previous expect, not {expected}"));
        }
    }

    fn fail(&mut self, at: &str, message: impl Into<String>) {
        self.report(at, TestFailure::new(message));
    }

    fn report(&mut self, at: &str, failure: TestFailure) {
        self.failures.push(failure.at(self.scenario.location(at)));
    }
}

/// An empty `part` would match any text, so it is taken to mean that the text must be empty.
fn contains(text: &str, part: &str) -> bool {
    if part.is_empty() { text.is_empty() } else { text.contains(part) }
}
