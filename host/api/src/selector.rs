//! Kubernetes label selectors.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A label selector. An object must meet all of its requirements, so an empty selector matches everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    /// Labels that must have these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Label requirements that must all be met.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub match_expressions: Vec<Requirement>,
}

/// One requirement of a label selector.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "message": "In and NotIn need values; Exists and DoesNotExist take none",
}]))]
pub struct Requirement {
    /// The label's key.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    pub operator: Operator,
    /// The values to compare the label with. Required for In and NotIn, and not allowed otherwise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

/// How a requirement tests its label.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names are the values")]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    /// Whether an object matches. `label` returns the value of one of that object's labels.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        let is_met = |Requirement { key, operator, values }: &Requirement| {
            let is_listed = label(key).is_some_and(|value| values.iter().any(|listed| listed == value));
            match operator {
                Operator::In => is_listed,
                Operator::NotIn => !is_listed,
                Operator::Exists => label(key).is_some(),
                Operator::DoesNotExist => label(key).is_none(),
            }
        };
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(is_met)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn every_requirement_must_be_met_and_a_missing_label_is_in_no_list() {
        let selects = |selector: Value| {
            let selector = Selector::deserialize(selector).unwrap();
            [Some("prod"), Some("dev"), None]
                .map(|env| selector.matches(|key| if key == "env" { env } else { None }))
        };
        let term = |operator, values: &[&str]| json!({"matchExpressions": [{"key": "env", "operator": operator, "values": values}]});
        assert_eq!(selects(json!({})), [true, true, true]);
        assert_eq!(selects(json!({"matchLabels": {"env": "prod"}})), [true, false, false]);
        assert_eq!(selects(json!({"matchLabels": {"env": "prod", "zone": "a"}})), [false, false, false]);
        assert_eq!(selects(term("In", &["dev", "test"])), [false, true, false]);
        assert_eq!(selects(term("NotIn", &["dev"])), [true, false, true]);
        assert_eq!(selects(term("Exists", &[])), [true, true, false]);
        assert_eq!(selects(term("DoesNotExist", &[])), [false, false, true]);
    }
}
