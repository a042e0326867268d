//! One container of a pod.

use super::field::{Field, unique, unique_ports};
use super::format::Format;
use crate::schema::{quantity, suggestion};

/// What a variable may take from its pod, beside one label or annotation.
const POD_FIELDS: [&str; 10] = [
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.host",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];
const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];

/// `volumes` are the names of the pod's.
pub(super) fn validate(container: &Field, volumes: &[&str]) {
    container.get("name").required().is(Format::DnsLabel);
    container.get("image").required();
    container.get("imagePullPolicy").one_of(&["Always", "IfNotPresent", "Never"]);
    container.get("terminationMessagePolicy").one_of(&["File", "FallbackToLogsOnError"]);
    ports(&container.each("ports"));
    environment(container);
    mounts(container, volumes);
    container.find("resources").iter().for_each(resources);
    container.find("securityContext").iter().for_each(privileges);
    for kind in PROBES {
        container.find(kind).iter().for_each(|it| probe(it, kind));
    }
    for hook in ["lifecycle.postStart", "lifecycle.preStop"].iter().filter_map(|path| container.find(path)) {
        handler(hook.exactly_one_of(&["exec", "httpGet", "tcpSocket", "sleep"]));
    }
}

/// What else holds for an init container.
pub(super) fn validate_init(container: &Field) {
    let is_sidecar = container.text_of("restartPolicy") == "Always";
    for field in PROBES.iter().chain(&["lifecycle"]).filter_map(|key| container.find(key)) {
        field.forbidden_if(!is_sidecar, "in an init container without `restartPolicy: Always`");
    }
}

fn ports(ports: &[Field]) {
    for port in ports {
        port.get("name").is(Format::PortName);
        port.get("containerPort").port();
        port.get("hostPort").within(0..=65535);
        port.get("protocol").protocol();
    }
    unique(ports, "name");
    unique_ports(ports, "containerPort");
}

fn environment(container: &Field) {
    let variables = container.each("env");
    unique(&variables, "name");
    for variable in &variables {
        variable.get("name").required().is(Format::VariableName);
        let Some(source) = variable.find("valueFrom") else { continue };
        source.forbidden_if(variable.has("value"), "together with `value`");
        source.exactly_one_of(&[
            "fieldRef",
            "resourceFieldRef",
            "configMapKeyRef",
            "secretKeyRef",
            "fileKeyRef",
        ]);
        for reference in ["configMapKeyRef", "secretKeyRef"].iter().filter_map(|key| source.find(key)) {
            reference.get("name").required().is(Format::DnsSubdomain);
            reference.get("key").required().is(Format::DataKey);
        }
        source.find("fieldRef").iter().for_each(|reference| field_path(reference, &POD_FIELDS));
        if let Some(resource) = source.find("resourceFieldRef.resource") {
            let name =
                resource.text().split_once('.').filter(|(bound, _)| ["limits", "requests"].contains(bound));
            let is_known = name.is_some_and(|(_, name)| is_standard_resource(name));
            resource.fail_if(!is_known, "must be like limits.cpu or requests.memory");
        }
    }
    for source in container.each("envFrom") {
        source.exactly_one_of(&["configMapRef", "secretRef"]).get("prefix").is(Format::VariableName);
        for reference in ["configMapRef", "secretRef"].iter().filter_map(|key| source.find(key)) {
            let name = reference.get("name");
            // The server checks it as the prefix of a name, which may end in `-`.
            name.required().fail_if(
                name.is_set() && !Format::DnsSubdomain.accepts(name.text().trim_end_matches('-')),
                format_args!("must be {}", Format::DnsSubdomain),
            );
        }
    }
}

/// A `fieldRef`, which names one of `fields`, one label or one annotation.
pub(super) fn field_path(reference: &Field, fields: &[&str]) {
    reference.get("apiVersion").one_of(&["v1"]);
    let path = reference.get("fieldPath");
    let is_entry = |map| path.text().strip_prefix(map).is_some_and(|key: &str| key.ends_with("']"));
    if !is_entry("metadata.labels['") && !is_entry("metadata.annotations['") {
        path.required().one_of(fields);
    }
}

fn mounts(container: &Field, volumes: &[&str]) {
    let mounts = container.each("volumeMounts");
    unique(&mounts, "mountPath");
    for mount in &mounts {
        mount.get("mountPath").required();
        mount.get("subPath").is(Format::RelativePath);
        mount
            .get("subPathExpr")
            .is(Format::RelativePath)
            .forbidden_if(mount.has("subPath"), "with `subPath`");
        let propagation = mount.get("mountPropagation");
        propagation.one_of(&["None", "HostToContainer", "Bidirectional"]).fail_if(
            propagation.text() == "Bidirectional" && container.value["securityContext"]["privileged"] != true,
            "only a privileged container may have Bidirectional",
        );
    }
    for name in mounts.iter().chain(&container.each("volumeDevices")).map(|mount| mount.get("name")) {
        if name.required().is_set() && !volumes.contains(&name.text()) {
            name.fail_if(
                true,
                format_args!("the pod has no such volume{}", suggestion(name.text(), volumes)),
            );
        }
    }
}

fn resources(resources: &Field) {
    for (name, amount) in ["limits", "requests"].iter().flat_map(|key| resources.get(key).entries()) {
        let is_extended = name.contains('/') && Format::QualifiedName.accepts(name);
        amount.fail_if(
            !is_standard_resource(name) && !is_extended,
            "the key must be cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME",
        );
        amount.fail_if(quantity::amount(amount.value).is_some_and(|it| it < 0.0), "must not be negative");
    }
    for (name, request) in resources.get("requests").entries() {
        let amounts = quantity::amount(request.value).zip(quantity::amount(&resources.value["limits"][name]));
        // The margin is for rounding, by which 0.3 and 300m differ.
        let is_over = amounts.is_some_and(|(request, limit)| request > limit * (1.0 + 1e-12));
        request.fail_if(is_over, "must be at most the limit");
    }
}

fn is_standard_resource(name: &str) -> bool {
    ["cpu", "memory", "ephemeral-storage"].contains(&name) || name.starts_with("hugepages-")
}

fn privileges(context: &Field) {
    security_context(context);
    let is_admin = context.each("capabilities.add").iter().any(|added| added.text() == "CAP_SYS_ADMIN");
    let escalation = context.get("allowPrivilegeEscalation");
    escalation.fail_if(
        *escalation.value == false && (is_admin || context.value["privileged"] == true),
        "must not be false in a container that is privileged or has CAP_SYS_ADMIN",
    );
}

/// What the security contexts of a pod and of a container have in common.
pub(super) fn security_context(context: &Field) {
    for id in ["runAsUser", "runAsGroup", "fsGroup"].iter().filter_map(|key| context.find(key)) {
        id.within(0..=i32::MAX.into());
    }
    for profile in ["seccompProfile", "appArmorProfile"].iter().filter_map(|key| context.find(key)) {
        let file = profile.get("localhostProfile");
        match profile.get("type").required().one_of(&["RuntimeDefault", "Localhost", "Unconfined"]).text() {
            "Localhost" => file.fail_if(file.value.is_null(), "required"),
            _ => file.forbidden_if(true, "unless the type is Localhost"),
        };
    }
}

fn probe(probe: &Field, kind: &str) {
    handler(probe.exactly_one_of(&["exec", "httpGet", "tcpSocket", "grpc"]));
    for key in ["initialDelaySeconds", "timeoutSeconds", "periodSeconds", "failureThreshold"] {
        probe.get(key).at_least(0);
    }
    let successes = probe.get("successThreshold");
    let is_over_one = successes.at_least(0).integer().is_some_and(|count| count > 1);
    successes.fail_if(is_over_one && kind != "readinessProbe", "must be 1");
}

fn handler(handler: &Field) {
    handler.find("exec").iter().for_each(|exec| _ = exec.get("command").required());
    for request in ["httpGet", "tcpSocket", "grpc"].iter().filter_map(|key| handler.find(key)) {
        request.get("port").required().port();
        request.get("scheme").one_of(&["HTTP", "HTTPS"]);
        for header in request.each("httpHeaders") {
            header.get("name").required().is(Format::HeaderName);
        }
    }
}
