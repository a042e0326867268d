//! Names, labels, annotations and label selectors.

use davit_engine::k8s::Object;
use serde_json::Value;

use super::field::Field;
use super::format::Format;

const MAX_ANNOTATION_BYTES: usize = 256 << 10;

pub(super) fn validate(metadata: &Field) {
    metadata.get("namespace").is(Format::DnsLabel);
    labels_and_annotations(metadata);
    for finalizer in metadata.each("finalizers") {
        finalizer.required().is(Format::QualifiedName);
    }
}

pub(super) fn name(object: &Object, name: &Field) {
    let at_most = |limit: usize, why: &str| {
        name.fail_if(
            name.text().len() > limit,
            format_args!("must be at most {limit} characters long, {why}"),
        );
    };
    match (object.group(), object.kind()) {
        ("batch", "Job") if object.at("/spec/manualSelector") != true => {
            at_most(63, "since it becomes a label")
        }
        ("batch", "CronJob") => at_most(52, "since the names of its Jobs are longer"),
        _ => {}
    }
    match (object.group(), object.kind()) {
        ("", "Namespace") => name.is(Format::DnsLabel),
        ("apps", "StatefulSet") if name.minor >= 27 => name.is(Format::DnsLabel),
        ("", "Service") => name.is(Format::ServiceName),
        // These take any name that fits into a URL, or have rules of their own.
        ("rbac.authorization.k8s.io" | "certificates.k8s.io" | "apiregistration.k8s.io" | "policy", _)
        | ("", "Event")
        | ("networking.k8s.io", "IPAddress")
        | ("storage.k8s.io", "CSIDriver") => name,
        _ => name.is(Format::DnsSubdomain),
    };
}

pub(super) fn labels_and_annotations(metadata: &Field) {
    labels(&metadata.get("labels"));
    let (annotations, mut bytes) = (metadata.get("annotations"), 0);
    for (key, value) in annotations.entries() {
        self::key(&value, &key.to_lowercase(), Format::QualifiedName);
        bytes += key.len() + value.text().len();
    }
    annotations.fail_if(bytes > MAX_ANNOTATION_BYTES, "must be at most 256 KiB in all");
}

pub(super) fn labels(labels: &Field) {
    for (key, value) in labels.entries() {
        self::key(&value, key, Format::QualifiedName);
        value.is(Format::LabelValue);
    }
}

pub(super) fn key(entry: &Field, key: &str, format: Format) {
    entry.fail_if(!format.accepts(key), format_args!("the key must be {format}"));
}

pub(super) fn selector(selector: &Field) {
    labels(&selector.get("matchLabels"));
    for expression in selector.each("matchExpressions") {
        requirement(&expression, &["In", "NotIn", "Exists", "DoesNotExist"]);
        if selector.minor >= 27 {
            expression.each("values").iter().for_each(|value| _ = value.is(Format::LabelValue));
        }
    }
}

/// One of the `matchExpressions` of a label selector or a node selector.
pub(super) fn requirement(expression: &Field, operators: &[&str]) {
    expression.get("key").required().is(Format::QualifiedName);
    let values = expression.get("values");
    match expression.get("operator").required().one_of(operators).text() {
        "In" | "NotIn" => values.required(),
        "Gt" | "Lt" => values.fail_if(values.items().len() != 1, "must have exactly one item"),
        operator => values.forbidden_if(operator.contains("Exist"), "with Exists or DoesNotExist"),
    };
}

/// Whether a label selector selects an object with these labels.
pub(super) fn selects(selector: &Field, labels: &Value) -> bool {
    let holds = |expression: &Field| {
        let label = &labels[expression.text_of("key")];
        let is_listed = expression.each("values").iter().any(|value| value.value == label);
        match expression.text_of("operator") {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => !label.is_null(),
            _ => label.is_null(),
        }
    };
    selector.get("matchLabels").entries().iter().all(|(key, value)| labels[key] == *value.value)
        && selector.each("matchExpressions").iter().all(holds)
}
