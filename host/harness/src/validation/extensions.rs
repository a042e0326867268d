//! The kinds that extend the API server: CRDs, APIServices and admission webhooks.

use super::field::{Field, unique};
use super::format::Format;
use super::metadata;

pub(super) fn definition(root: &Field) {
    let spec = root.get("spec");
    let group = spec.get("group");
    group.is(Format::DnsSubdomain).fail_if(!group.text().contains('.'), "must be a DNS name with a dot");
    let plural = spec.get("names.plural").required().is(Format::ServiceName).text();
    named(root, &format!("{plural}.{}", group.text()), "spec.names.plural, a dot and spec.group");
    let kind = spec.get("names.kind");
    kind.fail_if(!Format::ServiceName.accepts(&kind.text().to_lowercase()), "must be a name such as Widget");
    for name in [spec.get("names.singular")].into_iter().chain(spec.each("names.shortNames")) {
        name.is(Format::ServiceName);
    }
    spec.get("scope").required().one_of(&["Namespaced", "Cluster"]);
    spec.get("conversion.strategy").one_of(&["None", "Webhook"]);

    let versions = spec.each("versions");
    unique(&versions, "name");
    let stored = versions.iter().filter(|version| version.value["storage"] == true);
    spec.get("versions").fail_if(stored.count() != 1, "must have exactly one with `storage: true`");
    for version in &versions {
        version.get("name").required().is(Format::ServiceName);
        let schema = version.get("schema.openAPIV3Schema");
        if schema.required().is_set() {
            schema.get("type").one_of(&["object"]);
            structural(&schema);
        }
    }
}

/// Every field of a CRD's schema must have a type, or say that it has none.
fn structural(schema: &Field) {
    let is_untyped = ["x-kubernetes-preserve-unknown-fields", "x-kubernetes-int-or-string"];
    let kind = schema.get("type");
    kind.one_of(&["object", "array", "string", "integer", "number", "boolean"]);
    if !is_untyped.iter().any(|key| schema.value[key] == true) {
        kind.required();
    }
    if kind.text() == "array" {
        schema.get("items").required();
    }
    let properties = schema.get("properties").entries().into_iter().map(|(_, property)| property);
    let elements = ["items", "additionalProperties"].into_iter().filter_map(|key| schema.find(key));
    properties.chain(elements).filter(|child| child.value.is_object()).for_each(|child| structural(&child));
}

pub(super) fn api_service(root: &Field) {
    let spec = root.get("spec");
    let name = format!("{}.{}", spec.get("version").required().text(), spec.text_of("group"));
    named(root, &name, "spec.version, a dot and spec.group");
    spec.get("groupPriorityMinimum").within(1..=20000);
    spec.get("versionPriority").within(1..=1000);
    spec.find("service").iter().for_each(service_reference);
}

fn named(root: &Field, wanted: &str, parts: &str) {
    let name = root.get("metadata.name");
    name.fail_if(name.text() != wanted, format_args!("must be {parts}"));
}

fn service_reference(service: &Field) {
    service.get("name").required();
    service.get("namespace").required();
    service.get("port").port();
    let path = service.get("path");
    path.fail_if(path.is_set() && !path.text().starts_with('/'), "must start with `/`");
}

pub(super) fn webhooks(list: &Field) {
    let webhooks = list.items();
    unique(&webhooks, "name");
    for webhook in &webhooks {
        let name = webhook.get("name");
        name.is(Format::DnsSubdomain)
            .fail_if(name.text().split('.').count() < 3, "must have at least two dots");
        webhook.get("sideEffects").required().one_of(&["None", "NoneOnDryRun"]);
        webhook.get("failurePolicy").one_of(&["Fail", "Ignore"]);
        webhook.get("matchPolicy").one_of(&["Exact", "Equivalent"]);
        webhook.get("reinvocationPolicy").one_of(&["Never", "IfNeeded"]);
        webhook.get("timeoutSeconds").within(1..=30);
        let versions = webhook.get("admissionReviewVersions");
        let has_known = versions.items().iter().any(|version| matches!(version.text(), "v1" | "v1beta1"));
        versions.fail_if(!has_known, "must include v1 or v1beta1");
        metadata::selector(&webhook.get("namespaceSelector"));
        metadata::selector(&webhook.get("objectSelector"));
        webhook.each("rules").iter().for_each(rule);

        let client = webhook.get("clientConfig");
        client.exactly_one_of(&["url", "service"]).find("service").iter().for_each(service_reference);
        let url = client.get("url");
        url.fail_if(
            url.is_set() && !url.text().to_lowercase().starts_with("https://"),
            "must start with https://",
        );
    }
}

fn rule(rule: &Field) {
    rule.get("apiGroups").required();
    for key in ["apiVersions", "resources", "operations"] {
        rule.get(key).required().items().iter().for_each(|item| _ = item.required());
    }
    for operation in rule.each("operations") {
        operation.one_of(&["CREATE", "UPDATE", "DELETE", "CONNECT", "*"]);
    }
    rule.get("scope").one_of(&["Cluster", "Namespaced", "*"]);
}
