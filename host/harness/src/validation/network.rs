//! The specs of Services, Ingresses and NetworkPolicies.

use super::field::{Field, unique, unique_ports};
use super::format::Format;
use super::metadata;

pub(super) fn service(spec: &Field) {
    let kind = spec.get("type").one_of(&["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]).text();
    let (address, has_node_ports) = (spec.get("clusterIP"), matches!(kind, "NodePort" | "LoadBalancer"));
    let is_headless = address.text() == "None" || spec.value["clusterIPs"][0] == "None";
    if kind == "ExternalName" {
        let name = spec.get("externalName");
        let is_malformed =
            !Format::DnsSubdomain.accepts(name.text().strip_suffix('.').unwrap_or(name.text()));
        name.fail_if(is_malformed, format_args!("must be {}", Format::Host));
        address.forbidden_if(true, "when the type is ExternalName");
    } else if is_headless {
        address.fail_if(has_node_ports, "must not be None when the type is NodePort or LoadBalancer");
    } else {
        address.is(Format::IpAddress);
        spec.get("ports").required();
    }
    service_ports(&spec.each("ports"), has_node_ports);
    metadata::labels(&spec.get("selector"));
    spec.get("sessionAffinity").one_of(&["None", "ClientIP"]);
    spec.get("ipFamilyPolicy").one_of(&["SingleStack", "PreferDualStack", "RequireDualStack"]);
    spec.each("ipFamilies").iter().for_each(|family| _ = family.required().one_of(&["IPv4", "IPv6"]));
    spec.each("externalIPs").iter().for_each(|address| _ = address.required().is(Format::IpAddress));
    spec.get("internalTrafficPolicy").one_of(&["Cluster", "Local"]);
    let is_internal = !has_node_ports && !spec.has("externalIPs");
    spec.get("externalTrafficPolicy")
        .one_of(&["Cluster", "Local"])
        .forbidden_if(is_internal, "on a Service that is reached only within the cluster");
    for key in ["loadBalancerSourceRanges", "loadBalancerClass", "allocateLoadBalancerNodePorts"] {
        spec.get(key).forbidden_if(kind != "LoadBalancer", "unless the type is LoadBalancer");
    }
    for range in spec.each("loadBalancerSourceRanges") {
        range.fail_if(!Format::Cidr.accepts(range.text().trim()), format_args!("must be {}", Format::Cidr));
    }
}

fn service_ports(ports: &[Field], has_node_ports: bool) {
    for port in ports {
        let name = port.get("name");
        name.is(Format::DnsLabel).fail_if(ports.len() > 1 && !name.is_set(), "required with several ports");
        port.get("port").port();
        port.get("protocol").protocol();
        port.get("appProtocol").is(Format::QualifiedName);
        // Zero asks for the default.
        port.find("targetPort").filter(|it| !it.is_zero()).iter().for_each(|it| _ = it.port());
        if let Some(on_node) = port.find("nodePort").filter(|it| it.integer().is_some_and(|it| it > 0)) {
            on_node.port().forbidden_if(!has_node_ports, "unless the type is NodePort or LoadBalancer");
        }
    }
    unique(ports, "name");
    unique_ports(ports, "port");
    unique_ports(ports, "nodePort");
}

pub(super) fn ingress(spec: &Field) {
    spec.fail_if(!spec.has("rules") && !spec.has("defaultBackend"), "must have rules or a defaultBackend");
    spec.get("ingressClassName").is(Format::DnsSubdomain);
    spec.find("defaultBackend").iter().for_each(backend);
    for tls in spec.each("tls") {
        tls.each("hosts").iter().for_each(|host| _ = host.required().is(Format::Host));
        tls.get("secretName").is(Format::DnsSubdomain);
    }
    for rule in spec.each("rules") {
        let host = rule.get("host");
        host.is(Format::Host).fail_if(Format::IpAddress.accepts(host.text()), "must not be an IP address");
        for route in rule.find("http").iter().flat_map(|http| http.get("paths").required().items()) {
            let kind = route
                .get("pathType")
                .required()
                .one_of(&["Exact", "Prefix", "ImplementationSpecific"])
                .text();
            let path = route.get("path");
            let may_be_empty = kind == "ImplementationSpecific" && !path.is_set();
            path.fail_if(!path.text().starts_with('/') && !may_be_empty, "must start with `/`");
            backend(&route.get("backend"));
        }
    }
}

fn backend(backend: &Field) {
    let Some(service) = backend.exactly_one_of(&["service", "resource"]).find("service") else { return };
    service.get("name").required().is(Format::ServiceName);
    let (name, number) = (service.get("port.name"), service.get("port.number"));
    let has_number = number.within(0..=65535).is_set() && !number.is_zero();
    let has_name = name.is(Format::PortName).is_set();
    service.get("port").fail_if(has_name == has_number, "must have exactly one of name, number");
}

pub(super) fn policy(spec: &Field) {
    metadata::selector(&spec.get("podSelector"));
    spec.each("policyTypes").iter().for_each(|kind| _ = kind.required().one_of(&["Ingress", "Egress"]));
    for (direction, peers) in [("ingress", "from"), ("egress", "to")] {
        for rule in spec.each(direction) {
            rule.each(peers).iter().for_each(peer);
            for port in rule.each("ports") {
                port.get("protocol").protocol();
                let first = port.get("port").port().integer();
                let last = port.get("endPort");
                last.forbidden_if(first.is_none(), "unless `port` is a number")
                    .within(first.unwrap_or(1)..=65535);
            }
        }
    }
}

fn peer(peer: &Field) {
    let selectors: Vec<_> =
        ["podSelector", "namespaceSelector"].iter().filter_map(|it| peer.find(it)).collect();
    selectors.iter().for_each(metadata::selector);
    peer.fail_if(selectors.is_empty() != peer.has("ipBlock"), "must have either selectors or an ipBlock");
    if let Some(block) = peer.find("ipBlock") {
        for range in [block.get("cidr")].into_iter().chain(block.each("except")) {
            range.required().is(Format::Cidr);
        }
    }
}
