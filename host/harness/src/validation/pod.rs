//! The spec of a pod or of a pod template.

use super::field::{Field, unique};
use super::format::Format;
use super::{container, metadata, scheduling, storage};

/// `claims` are the names of a StatefulSet's claim templates, which count as volumes.
pub(super) fn validate(pod: &Field, claims: &[&str]) {
    let volumes = pod.each("volumes");
    volumes.iter().for_each(storage::volume);
    unique(&volumes, "name");
    let names: Vec<_> = volumes.iter().map(|it| it.text_of("name")).chain(claims.iter().copied()).collect();
    containers(pod, &names);

    pod.get("restartPolicy").one_of(&["Always", "OnFailure", "Never"]);
    for key in ["serviceAccountName", "priorityClassName", "runtimeClassName", "nodeName"] {
        pod.get(key).is(Format::DnsSubdomain);
    }
    pod.get("activeDeadlineSeconds").at_least(1);
    unique(&pod.each("imagePullSecrets"), "name");
    metadata::labels(&pod.get("nodeSelector"));
    scheduling::placement(pod);
    name_resolution(pod);
    if let Some(context) = pod.find("securityContext") {
        container::security_context(&context);
        context.get("fsGroupChangePolicy").one_of(&["Always", "OnRootMismatch"]);
    }
}

fn containers(pod: &Field, volumes: &[&str]) {
    let (main, init) = (pod.get("containers").required().items(), pod.each("initContainers"));
    init.iter().for_each(container::validate_init);
    let all = [main, init].concat();
    unique(&all, "name");
    all.iter().for_each(|it| container::validate(it, volumes));
    if pod.value["hostNetwork"] == true {
        for port in pod.each("containers").iter().flat_map(|container| container.each("ports")) {
            let on_host = port.get("hostPort");
            let differs =
                on_host.is_set() && !on_host.is_zero() && *on_host.value != port.value["containerPort"];
            on_host.fail_if(differs, "must equal containerPort when hostNetwork is true");
        }
    }
}

fn name_resolution(pod: &Field) {
    for key in ["hostname", "subdomain"] {
        pod.get(key).is(Format::DnsLabel);
    }
    let policies = ["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"];
    let servers = pod.get("dnsConfig.nameservers");
    if pod.get("dnsPolicy").one_of(&policies).text() == "None" {
        servers.required();
    }
    servers.items().iter().for_each(|server| _ = server.required().is(Format::IpAddress));
    pod.each("dnsConfig.options").iter().for_each(|option| _ = option.get("name").required());
    let aliases = pod.each("hostAliases");
    unique(&aliases, "ip");
    for alias in &aliases {
        alias.get("ip").required().is(Format::IpAddress);
        alias.each("hostnames").iter().for_each(|name| _ = name.required().is(Format::DnsSubdomain));
    }
}
