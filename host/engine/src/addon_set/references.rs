//! References to a TargetCluster, such as `${cluster.name}`, in `clusterValues` and in the names of sources.
//!
//! They are substituted in parsed values, and what is put in is not looked at again. So no cluster's value
//! can change anything but the one place that refers to it.

use davit_api::{AddonSetSpec, Problem, Reason};
use serde_json::{Map, Value};

use crate::k8s::Object;
use crate::render::values_path;

/// Gives the value of a reference, which is named without its `${}`.
pub(super) type Resolver<'a> = dyn FnMut(&str) -> Result<Value, Problem> + 'a;

pub(super) fn has_any(text: &str) -> bool {
    text.contains("${")
}

/// Refuses a reference that no cluster could define.
pub(super) fn check(spec: &AddonSetSpec) -> Result<(), Problem> {
    let mut parse = |name: &str| path_of(name).map(|_| Value::from(""));
    substitute_all(&spec.cluster_values, &mut parse)?;
    let overriding = spec.overrides.iter().flat_map(|entry| &entry.values_from);
    let mut sources = spec.template.spec.values_from.iter().chain(overriding);
    sources.try_for_each(|source| substitute_text(&source.name, &mut parse).map(drop))
}

/// What a reference stands for on `cluster`, a TargetCluster.
pub(super) fn resolve(name: &str, cluster: &Object) -> Result<Value, Problem> {
    let path = path_of(name)?;
    match path.iter().fold(cluster.json(), |value, key| &value[key]) {
        Value::Null => Err(Reason::InvalidValues
            .because(format!("${{{name}}} is undefined; set {} on the TargetCluster", path.join(".")))),
        value => Ok(value.clone()),
    }
}

/// Where in a TargetCluster the value is.
fn path_of(name: &str) -> Result<Vec<String>, Problem> {
    let path = |start: [&str; 2], rest: Vec<String>| Ok([start.map(String::from).to_vec(), rest].concat());
    match name.splitn(3, '.').collect::<Vec<_>>()[..] {
        ["cluster", "name"] => path(["metadata", "name"], Vec::new()),
        ["cluster", "labels", key] if !key.is_empty() => path(["metadata", "labels"], vec![key.into()]),
        ["cluster", "values"] => path(["spec", "values"], Vec::new()),
        ["cluster", "values", rest] => match values_path::parse(rest) {
            Ok(names) => path(["spec", "values"], names),
            Err(why) => Err(Reason::InvalidSpec.because(format!("the path in ${{{name}}} {why}"))),
        },
        _ => Err(Reason::InvalidSpec.because(format!(
            "${{{name}}} is none of ${{cluster.name}}, ${{cluster.labels.KEY}} and ${{cluster.values.PATH}}; \
             for that text itself, write $${{{name}}}"
        ))),
    }
}

/// A text that is one reference and nothing else becomes its value, of whatever type.
pub(super) fn substitute_all(
    values: &Map<String, Value>,
    resolve: &mut Resolver,
) -> Result<Map<String, Value>, Problem> {
    let entries = values.iter().map(|(key, value)| match has_any(key) {
        true => Err(Reason::InvalidSpec.because(format!(
            "the key {key:?} of clusterValues has a reference, which only a value may have"
        ))),
        false => Ok((key.clone(), substitute(value, resolve)?)),
    });
    entries.collect()
}

fn substitute(value: &Value, resolve: &mut Resolver) -> Result<Value, Problem> {
    match value {
        Value::String(text) => match text.strip_prefix("${").and_then(|rest| rest.split_once('}')) {
            Some((name, "")) => resolve(name),
            _ => substitute_text(text, resolve).map(Value::from),
        },
        Value::Array(items) => items.iter().map(|item| substitute(item, resolve)).collect(),
        Value::Object(map) => substitute_all(map, resolve).map(Value::from),
        other => Ok(other.clone()),
    }
}

pub(super) fn substitute_text(text: &str, resolve: &mut Resolver) -> Result<String, Problem> {
    let (mut result, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        result += before;
        if before.ends_with('$') {
            result.push('{');
            rest = after;
            continue;
        }
        let (name, after) = after.split_once('}').ok_or_else(|| {
            Reason::InvalidSpec
                .because(format!("{text:?} has a ${{ with no }}; for that text itself, write $${{"))
        })?;
        match resolve(name)? {
            Value::String(value) => result += &value,
            Value::Array(_) | Value::Object(_) => {
                return Err(Reason::InvalidValues.because(format!(
                    "${{{name}}} is a list or a map, and so cannot be a part of {text:?}"
                )));
            }
            scalar => result += &scalar.to_string(),
        }
        rest = after;
    }
    Ok(result + rest)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    fn on_edge(value: Value) -> Result<Value, Problem> {
        let values = json!({"size": 3, "net": {"cidrs": ["a"]}, "odd": "${cluster.name}\nx: y", "a.b": true});
        let labels = json!({"topology.kubernetes.io/region": "eu"});
        let cluster = object(
            "davit.dev/v1alpha1/TargetCluster/edge",
            json!({"metadata": {"labels": labels}, "spec": {"values": values}}),
        );
        substitute(&value, &mut |name| resolve(name, &cluster))
    }

    #[test]
    fn a_whole_reference_keeps_its_type_and_any_other_becomes_text() {
        for (given, expected) in [
            (json!(["${cluster.values.size}", 1]), json!([3, 1])),
            (json!({"a": "${cluster.values.net}"}), json!({"a": {"cidrs": ["a"]}})),
            (json!(r"${cluster.values.a\.b}"), json!(true)),
            (json!("${cluster.name}-${cluster.values.size}"), json!("edge-3")),
            (json!("${cluster.labels.topology.kubernetes.io/region}"), json!("eu")),
            (json!("$${HOME} $5 {} ${cluster.name}"), json!("${HOME} $5 {} edge")),
            (json!("<${cluster.values.odd}>"), json!("<${cluster.name}\nx: y>")),
        ] {
            assert_eq!(on_edge(given), Ok(expected));
        }
    }

    #[test]
    fn what_a_cluster_lacks_is_told_from_what_none_could_have() {
        for text in ["${cluster.labels.zone}", "${cluster.values.size.x}", "in ${cluster.values.net}"] {
            assert_eq!(on_edge(json!(text)).unwrap_err().reason, Reason::InvalidValues, "{text}");
        }
        for bad in [
            json!("${HOME}"),
            json!("${cluster.name"),
            json!("${cluster.values.}"),
            json!({"${cluster.name}": 1}),
        ] {
            assert_eq!(on_edge(bad.clone()).unwrap_err().reason, Reason::InvalidSpec, "{bad}");
        }
    }
}
