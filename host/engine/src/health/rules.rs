//! The health checks for the custom resources of well-known projects, which `rules/` holds as data.
//!
//! A rule says only what [`conventions`] cannot know: that a kind always gets a status, and what its own words
//! mean. Its expressions have these variables:
//!
//! - `kind`.
//! - `spec`, `status`, `metadata.labels` and `metadata.annotations`, which are empty if the object lacks them.
//! - `conditions`, the items of `status.conditions` by type. One about an earlier generation is left out. Each
//!   has the further field `text`, such as `Ready is False: Pending: no quorum`.

use std::sync::{LazyLock, OnceLock};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::cel::{Budget, EvaluationError, Expression};
use super::conditions::{LiveCondition, has_stale_status, has_status, is_stale, unobserved, waiting_for};
use super::conventions;
use crate::k8s::Object;
use crate::plugin::{HealthStatus, Verdict};

const FILES: [&str; 15] = [
    include_str!("rules/cert-manager.yaml"),
    include_str!("rules/cloudnative-pg.yaml"),
    include_str!("rules/cluster-api.yaml"),
    include_str!("rules/contour.yaml"),
    include_str!("rules/eck.yaml"),
    include_str!("rules/external-secrets.yaml"),
    include_str!("rules/gateway-api.yaml"),
    include_str!("rules/gloo.yaml"),
    include_str!("rules/keda.yaml"),
    include_str!("rules/olm.yaml"),
    include_str!("rules/openkruise.yaml"),
    include_str!("rules/prometheus-operator.yaml"),
    include_str!("rules/rabbitmq.yaml"),
    include_str!("rules/rook.yaml"),
    include_str!("rules/strimzi.yaml"),
];

/// A test shows that every file parses, and that every expression compiles.
static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    FILES.iter().flat_map(|file| davit_yaml::parse::<Vec<Rule>>(file.as_bytes())).flatten().collect()
});

/// The first case that applies gives the verdict. If none does, the object waits for the conditions in
/// `requires`, and is then judged by the conventions.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    /// The rule is for each of `kinds` in each of these API groups.
    groups: Vec<String>,
    kinds: Vec<String>,
    #[serde(default)]
    cases: Vec<Case>,
    /// The types of the conditions that must be True.
    #[serde(default)]
    requires: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    is: HealthStatus,
    /// The case applies if this is true or absent, and not if it meets a missing field.
    when: Option<LazyExpression>,
    /// The message. By default it is the problem that the conventions find.
    because: Option<LazyExpression>,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct LazyExpression {
    source: String,
    #[serde(skip)]
    compiled: OnceLock<Result<Expression, String>>,
}

impl LazyExpression {
    fn get(&self) -> Result<&Expression, String> {
        self.compiled.get_or_init(|| Expression::compile(&self.source)).as_ref().map_err(Clone::clone)
    }
}

/// The group and the name of each kind that has a rule.
pub(super) fn kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    RULES.iter().flat_map(Rule::kinds)
}

/// The verdict on `object`, if its kind has a rule.
pub(super) fn verdict(object: &Object) -> Option<Verdict> {
    // Reading the rules takes a moment, which an addon of built-in kinds need not spend.
    if conventions::is_built_in(object) {
        return None;
    }
    let rule = RULES.iter().find(|rule| rule.kinds().any(|(group, kind)| object.is(group, kind)))?;
    let verdict = rule.verdict(object);
    Some(match verdict.status {
        // A controller that is paused does not observe new generations.
        HealthStatus::Suspended => verdict,
        _ if !has_stale_status(object) => verdict,
        // Some controllers record a generation only once it has succeeded.
        HealthStatus::Degraded => {
            Verdict::progressing(format!("{}: {}", unobserved().message, verdict.message))
        }
        _ => unobserved(),
    })
}

/// Whether the status is still the placeholder that the CRDs of Gateway API or Contour give a new object.
pub(super) fn has_default_status(object: &Object) -> bool {
    match object.items("/status/conditions") {
        [] => object.text("/status/currentStatus") == "NotReconciled",
        conditions => conditions.iter().all(|it| it["lastTransitionTime"] == "1970-01-01T00:00:00Z"),
    }
}

impl Rule {
    fn kinds(&self) -> impl Iterator<Item = (&str, &str)> {
        self.groups
            .iter()
            .flat_map(|group| self.kinds.iter().map(move |kind| (group.as_str(), kind.as_str())))
    }

    fn verdict(&self, object: &Object) -> Verdict {
        let (variables, mut budget) = (variables(object), Budget::default());
        for case in &self.cases {
            match case.applies(&variables, &mut budget) {
                Ok(true) => {
                    let because =
                        case.because.as_ref().and_then(|it| it.get().ok()?.text(&variables, &mut budget));
                    let message = because.unwrap_or_else(|| default_message(object, case.is));
                    return Verdict { status: case.is, message };
                }
                Ok(false) | Err(EvaluationError::Missing(_)) => {}
                Err(error) => return Verdict::unknown(format!("its rule cannot be evaluated: {error}")),
            }
        }
        let verdict = conventions::verdict(object);
        match verdict.status {
            HealthStatus::Healthy => {
                self.requires.iter().find_map(|kind| waiting_for(object, kind)).unwrap_or(verdict)
            }
            _ => verdict,
        }
    }
}

impl Case {
    fn applies(&self, variables: &Value, budget: &mut Budget) -> Result<bool, EvaluationError> {
        let Some(when) = &self.when else { return Ok(true) };
        when.get().map_err(EvaluationError::Failed)?.is_true(variables, budget)
    }
}

fn variables(object: &Object) -> Value {
    let current =
        LiveCondition::within(object.at("/status")).filter(|condition| !is_stale(object, *condition));
    let conditions: Map<_, _> =
        current.map(|condition| (condition.kind().into(), condition.with_text())).collect();
    let map_at = |pointer| object.at(pointer).as_object().cloned().unwrap_or_default();
    let metadata =
        json!({"annotations": map_at("/metadata/annotations"), "labels": map_at("/metadata/labels")});
    let (spec, status) = (map_at("/spec"), map_at("/status"));
    json!({"kind": object.kind(), "metadata": metadata, "spec": spec, "status": status, "conditions": conditions})
}

fn default_message(object: &Object, status: HealthStatus) -> String {
    match status {
        HealthStatus::Healthy => "it is ready".into(),
        HealthStatus::Suspended => "it is paused".into(),
        _ if !has_status(object) => "its controller has not given it a status yet".into(),
        _ => {
            let problem = conventions::problem(object).map(|problem| problem.message);
            problem.or_else(|| conventions::phase(object)).unwrap_or_else(|| "it is not ready".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_file_parses_and_every_expression_compiles() {
        for file in FILES {
            let rules: Vec<Rule> = davit_yaml::parse(file.as_bytes()).unwrap();
            let cases = rules.iter().flat_map(|rule| &rule.cases);
            for expression in cases.flat_map(|case| case.when.iter().chain(&case.because)) {
                assert_eq!(expression.get().err(), None, "{}", expression.source);
            }
        }
    }

    #[test]
    fn no_kind_has_two_rules_and_the_manual_names_each() {
        let (manual, mut seen) = (include_str!("../../../../docs/health.md"), BTreeSet::new());
        let words: BTreeSet<_> = manual.split(|character: char| !character.is_alphanumeric()).collect();
        for (group, kind) in kinds() {
            assert!(seen.insert((group, kind)) && words.contains(kind), "{kind}.{group}");
        }
    }
}
