//! The health checks that a user writes in an Addon's `spec.healthChecks`.

use davit_api::HealthCheck;

use super::cel::{Budget, EvaluationError, Expression};
use super::conditions::{has_stale_status, unobserved};
use super::spelling::misspelling;
use super::{conventions, terminating};
use crate::k8s::{Object, ObjectRef, group_of};
use crate::plugin::{HealthStatus, Verdict};
use crate::text;

/// Compiled health checks. Their verdicts replace both the built-in ones and a plugin's.
#[derive(Debug, Default)]
pub struct HealthChecks(Vec<CompiledCheck>);

#[derive(Debug)]
struct CompiledCheck {
    /// Such as `healthChecks[0]`.
    path: String,
    spec: HealthCheck,
    /// In the order of evaluation; or why the check is refused.
    expressions: Result<Vec<StatusExpression>, String>,
}

/// One field of a check, and the status that it gives if it is true.
#[derive(Debug)]
struct StatusExpression {
    field: &'static str,
    expression: Expression,
    status: HealthStatus,
}

impl HealthChecks {
    /// Compiles every check. One that is refused makes its objects Unknown, and [`Self::error`] says why.
    pub fn new(checks: &[HealthCheck]) -> Self {
        let compiled = checks.iter().enumerate().map(|(index, check)| {
            let path = format!("healthChecks[{index}]");
            let expressions =
                match checks[..index].iter().position(|other| selector(other) == selector(check)) {
                    Some(other) => Err(format!("{path} selects the same objects as healthChecks[{other}]")),
                    None => compile(check, &path),
                };
            CompiledCheck { path, spec: check.clone(), expressions }
        });
        Self(compiled.collect())
    }

    /// The error of the first check that is refused.
    pub fn error(&self) -> Option<String> {
        let error = self.0.iter().find_map(|check| check.expressions.as_ref().err())?;
        Some(text::line(error, text::MAX_MESSAGE))
    }

    /// Whether a check judges this object.
    pub(crate) fn selects(&self, target: &ObjectRef) -> bool {
        self.find(target).is_some()
    }

    /// Names each check that selects none of `targets`.
    pub fn unused(&self, targets: &[ObjectRef]) -> Vec<String> {
        let unused = self.0.iter().filter(|check| !targets.iter().any(|target| check.selects(target)));
        let describe = |CompiledCheck { path, spec, .. }: &CompiledCheck| {
            let HealthCheck { api_version, kind, name, .. } = spec;
            let named = if name.is_empty() { String::new() } else { format!(" named {name}") };
            let cause = misspelling(api_version, kind)
                .unwrap_or_else(|| format!("there is no {kind}{named} of {api_version}"));
            text::line(&format!("{path} selects nothing: {cause}"), text::MAX_MESSAGE)
        };
        unused.map(describe).collect()
    }

    /// The verdict on each of `objects`, or None where no check selects it. They share one limit on cost.
    pub fn judge<'a>(&self, objects: impl IntoIterator<Item = &'a Object>) -> Vec<Option<Verdict>> {
        let mut budget = Budget::default();
        let judge = |object: &Object| {
            let Verdict { status, message } = self.find(&object.reference())?.verdict(object, &mut budget);
            Some(Verdict { status, message: text::line(&message, text::MAX_MESSAGE) })
        };
        objects.into_iter().map(judge).collect()
    }

    /// A check that names the object wins over one for its whole kind.
    fn find(&self, target: &ObjectRef) -> Option<&CompiledCheck> {
        self.0.iter().filter(|check| check.selects(target)).max_by_key(|check| !check.spec.name.is_empty())
    }
}

impl CompiledCheck {
    fn selects(&self, target: &ObjectRef) -> bool {
        let (group, kind, name) = selector(&self.spec);
        (group, kind) == (target.group(), &target.kind) && (name.is_empty() || name == target.name)
    }

    fn verdict(&self, object: &Object, budget: &mut Budget) -> Verdict {
        let (path, expressions) = match &self.expressions {
            Ok(expressions) => (&self.path, expressions),
            Err(error) => return Verdict::unknown(error),
        };
        if object.is_terminating() {
            return terminating();
        }
        // A check that ignores the status, such as `current: "true"`, needs no controller.
        if expressions.iter().any(|it| it.expression.reads("status")) && has_stale_status(object) {
            return unobserved();
        }
        let with_cause = |message: String| match conventions::problem(object) {
            Some(problem) => format!("{message}: {}", problem.message),
            None => message,
        };
        for StatusExpression { field, expression, status } in expressions {
            return match expression.is_true(object.json(), budget) {
                Ok(false) => continue,
                Ok(true) if *status == HealthStatus::Healthy => {
                    Verdict::healthy(format!("{path}.{field} is true"))
                }
                Ok(true) => {
                    Verdict { status: *status, message: with_cause(format!("{path}.{field} is true")) }
                }
                Err(error @ EvaluationError::Missing(_)) => {
                    Verdict::progressing(format!("{path}.{field}: {error}"))
                }
                Err(error) => Verdict::unknown(format!("{path}.{field} cannot be evaluated: {error}")),
            };
        }
        Verdict::progressing(with_cause(format!("{path}.current is false")))
    }
}

/// As in Flux, the version in `apiVersion` does not matter.
fn selector(check: &HealthCheck) -> (&str, &str, &str) {
    (group_of(&check.api_version), &check.kind, &check.name)
}

fn compile(check: &HealthCheck, path: &str) -> Result<Vec<StatusExpression>, String> {
    if check.current.trim().is_empty() {
        return Err(format!("{path}.current is empty; say when the object is healthy, such as \"true\""));
    }
    let fields = [
        ("inProgress", &check.in_progress, HealthStatus::Progressing),
        ("failed", &check.failed, HealthStatus::Degraded),
        ("current", &check.current, HealthStatus::Healthy),
    ];
    let given = fields.into_iter().filter(|(_, source, _)| !source.is_empty());
    given
        .map(|(field, source, status)| match Expression::compile(source) {
            Ok(expression) => Ok(StatusExpression { field, expression, status }),
            Err(error) => Err(format!("{path}.{field} does not compile: {error}")),
        })
        .collect()
}
