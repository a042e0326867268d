//! Verdicts on kinds that the host's built-in rules do not know.

use davit_sdk::Verdict;
use davit_sdk::prelude::*;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};

/// The kinds of the core group that an addon may render.
const CORE_KINDS: [&str; 14] = [
    "ConfigMap",
    "Endpoints",
    "LimitRange",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
    "PodTemplate",
    "ReplicationController",
    "ResourceQuota",
    "Secret",
    "Service",
    "ServiceAccount",
];

/// A health rule of `plugin.yaml`. Every field but `kind` is a MiniJinja expression.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    /// As in permissions: `Certificate.cert-manager.io`, or `Service` for the core group.
    kind: String,
    healthy: String,
    degraded: Option<String>,
    suspended: Option<String>,
    message: Option<String>,
}

/// An absent object keeps its built-in verdict.
pub(crate) fn report(rules: &[Rule], objects: &[Observation]) -> Report {
    let mut environment = Environment::new();
    // Controllers fill in a status gradually, so a missing field is not an error.
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    let verdicts = objects.iter().filter_map(|Observation { target, live, .. }| {
        let rule = rules.iter().find(|rule| rule.matches(target))?;
        let verdict = rule.judge(&environment, live.as_ref()?);
        Some((
            target,
            verdict.unwrap_or_else(|error| {
                Health::Unknown.because(format!("its health rule failed: {}", error.kind()))
            }),
        ))
    });
    verdicts.fold(Report::new(), |report, (target, verdict)| report.verdict(target.clone(), verdict))
}

impl Rule {
    pub(crate) fn check(&self) -> Result<(), String> {
        let environment = Environment::new();
        [&self.healthy]
            .into_iter()
            .chain(&self.degraded)
            .chain(&self.suspended)
            .chain(&self.message)
            .try_for_each(|source| {
                let compiled = environment.compile_expression(source);
                compiled.map(drop).map_err(|error| {
                    format!("`{source}` is not an expression: {}", error.detail().unwrap_or_default())
                })
            })
    }

    /// Says so if the rule can match nothing. It is no error, because Davit 0.1.0 loaded such rules.
    pub(crate) fn warning(&self) -> Option<String> {
        let kind = &self.kind;
        (!kind.contains('.') && !CORE_KINDS.contains(&kind.as_str())).then(|| {
            format!("the health rule for {kind} matches nothing; add the kind's group, as in Deployment.apps")
        })
    }

    fn matches(&self, target: &ObjectRef) -> bool {
        let group = target.api_version.split_once('/').map_or("", |(group, _)| group);
        self.kind.split_once('.').unwrap_or((&self.kind, "")) == (&target.kind, group)
    }

    fn judge(&self, environment: &Environment, object: &Object) -> Result<Verdict, minijinja::Error> {
        let conditions = object.items("/status/conditions");
        let generation = object.count("/metadata/generation");
        let mut observed = [&object["status"]]
            .into_iter()
            .chain(conditions)
            .filter_map(|part| part["observedGeneration"].as_i64())
            .peekable();
        if observed.peek().is_some() && observed.all(|seen| seen < generation) {
            return Ok(Health::Progressing.because("its controller has not yet seen the latest change"));
        }

        let by_type = conditions
            .iter()
            .filter_map(|condition| Some((condition["type"].as_str()?.to_owned(), condition.clone())));
        let variables =
            minijinja::Value::from(Serde(json!({"object": object, "conditions": Value::from_iter(by_type)})));
        let evaluate =
            |source: &str| environment.compile_expression_owned(source.to_owned())?.eval(variables.clone());
        let tests = [
            (Health::Suspended, self.suspended.as_ref()),
            (Health::Degraded, self.degraded.as_ref()),
            (Health::Healthy, Some(&self.healthy)),
        ];
        let (mut status, mut reason) = (Health::Progressing, format!("waiting for {}", self.healthy));
        for (outcome, source) in tests {
            if let Some(source) = source
                && evaluate(source)?.is_true()
            {
                (status, reason) = (outcome, source.clone());
                break;
            }
        }
        let message = self.message.as_deref().map(evaluate).transpose()?.filter(minijinja::Value::is_true);
        Ok(status.because(message.map_or(reason, |message| message.to_string())))
    }
}
