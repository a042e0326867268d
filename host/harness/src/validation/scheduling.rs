//! Where pods run and how many: affinities, tolerations, priorities, autoscalers and disruption budgets.

use super::field::Field;
use super::format::Format;
use super::metadata;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// The fields of a pod's spec that choose its node.
pub(super) fn placement(pod: &Field) {
    pod.each("tolerations").iter().for_each(toleration);
    pod.find("affinity.nodeAffinity").iter().for_each(node_affinity);
    for affinity in ["affinity.podAffinity", "affinity.podAntiAffinity"].iter().filter_map(|it| pod.find(it))
    {
        let preferred = affinity.each(PREFERRED).into_iter().map(|it| weighted(&it).get("podAffinityTerm"));
        for term in affinity.each(REQUIRED).into_iter().chain(preferred) {
            term.get("topologyKey").required().is(Format::QualifiedName);
            metadata::selector(&term.get("labelSelector"));
            metadata::selector(&term.get("namespaceSelector"));
        }
    }
    for constraint in pod.each("topologySpreadConstraints") {
        constraint.get("maxSkew").at_least(1);
        constraint.get("topologyKey").required();
        constraint.get("whenUnsatisfiable").required().one_of(&["DoNotSchedule", "ScheduleAnyway"]);
        metadata::selector(&constraint.get("labelSelector"));
    }
}

fn weighted<'f, 'a>(preference: &'f Field<'a>) -> &'f Field<'a> {
    preference.get("weight").within(1..=100);
    preference
}

fn toleration(toleration: &Field) {
    let (operator, effect) = (toleration.get("operator"), toleration.get("effect"));
    let is_any_value = operator.one_of(&["Equal", "Exists"]).text() == "Exists";
    operator.fail_if(!is_any_value && !toleration.has("key"), "must be Exists when there is no key");
    toleration.get("key").is(Format::QualifiedName);
    toleration.get("value").is(Format::LabelValue).forbidden_if(is_any_value, "with the operator Exists");
    effect.one_of(&["NoSchedule", "PreferNoSchedule", "NoExecute"]).fail_if(
        toleration.has("tolerationSeconds") && effect.text() != "NoExecute",
        "must be NoExecute when there are tolerationSeconds",
    );
}

fn node_affinity(affinity: &Field) {
    let required = affinity.find(REQUIRED).map(|it| it.get("nodeSelectorTerms").required().items());
    let required = required.unwrap_or_default();
    for value in required.iter().flat_map(|it| it.each("matchExpressions")).flat_map(|it| it.each("values")) {
        if value.minor >= 33 {
            value.is(Format::LabelValue);
        }
    }
    let preferred = affinity.each(PREFERRED).into_iter().map(|it| weighted(&it).get("preference"));
    for expression in required.into_iter().chain(preferred).flat_map(|term| term.each("matchExpressions")) {
        metadata::requirement(&expression, &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
    }
}

pub(super) fn priority_class(class: &Field) {
    let name = class.get("metadata.name");
    if !["system-cluster-critical", "system-node-critical"].contains(&name.text()) {
        name.fail_if(name.text().starts_with("system-"), "must not start with `system-`");
        class.get("value").within(i32::MIN.into()..=1_000_000_000);
    }
    class.get("preemptionPolicy").one_of(&["PreemptLowerPriority", "Never"]);
}

pub(super) fn disruption_budget(spec: &Field) {
    spec.get("minAvailable").count_or_percentage();
    spec.get("maxUnavailable")
        .count_or_percentage()
        .forbidden_if(spec.has("minAvailable"), "with minAvailable");
    spec.get("unhealthyPodEvictionPolicy").one_of(&["IfHealthyBudget", "AlwaysAllow"]);
    metadata::selector(&spec.get("selector"));
}

pub(super) fn autoscaler(spec: &Field) {
    let least = spec.get("minReplicas").at_least(0).integer().unwrap_or(1);
    spec.get("maxReplicas").required().at_least(least.max(1));
    spec.get("targetCPUUtilizationPercentage").at_least(1);
    for path in ["scaleTargetRef.kind", "scaleTargetRef.name"] {
        spec.get(path).required();
    }
    let api_version = spec.get("scaleTargetRef.apiVersion");
    let is_core = spec.get("scaleTargetRef.kind").text() == "ReplicationController";
    api_version
        .fail_if(spec.minor >= 34 && !is_core && !api_version.text().contains('/'), "must have an API group");
    let metrics = spec.each("metrics");
    metrics.iter().for_each(metric);
    if !metrics.iter().any(|metric| metric.has("object") || metric.has("external")) {
        spec.get("minReplicas").at_least(1);
    }
    for rules in ["behavior.scaleUp", "behavior.scaleDown"].iter().filter_map(|path| spec.find(path)) {
        rules.get("stabilizationWindowSeconds").within(0..=3600);
        rules.get("selectPolicy").one_of(&["Max", "Min", "Disabled"]);
        let policies = rules.get("policies");
        for policy in policies.fail_if(policies.is_empty_list(), "must not be empty").items() {
            policy.get("type").required().one_of(&["Pods", "Percent"]);
            policy.get("value").at_least(1);
            policy.get("periodSeconds").within(1..=1800);
        }
    }
}

fn metric(metric: &Field) {
    const TYPES: [&str; 5] = ["Resource", "ContainerResource", "Pods", "Object", "External"];
    const SOURCES: [&str; 5] = ["resource", "containerResource", "pods", "object", "external"];
    let kind = metric.get("type").required().one_of(&TYPES).text();
    let Some(key) = SOURCES.iter().find(|key| key.eq_ignore_ascii_case(kind)) else { return };
    let source = metric.get(key);
    if source.required().is_set() {
        source.get(if kind.ends_with("Resource") { "name" } else { "metric.name" }).required();
        let target = source.get("target");
        target.get("type").required().one_of(&["Utilization", "AverageValue", "Value"]);
        target.get("averageUtilization").at_least(1);
        let has_amount = ["averageUtilization", "averageValue", "value"].iter().any(|key| target.has(key));
        target.fail_if(!has_amount, "must have averageUtilization, averageValue or value");
    }
}
