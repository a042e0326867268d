//! `HTTPS_PROXY` and `NO_PROXY`, by the rules of Go and so of kubectl. hyper-util's matcher follows curl, which
//! differs on ports, wildcards, a leading dot and loopback.

use std::net::IpAddr;

use http::Uri;
use http::uri::Scheme;
use ipnet::IpNet;

use super::dial::{host_of, port_of};
use super::proxy::Proxy;

pub(super) struct ProxyEnvironment {
    https_proxy: Option<String>,
    no_proxy: String,
    /// In a Pod, the name or address of its own cluster's API server.
    own_cluster: Option<String>,
}

impl ProxyEnvironment {
    pub(super) fn read() -> Self {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    fn from_variables(get: impl Fn(&str) -> Option<String>) -> Self {
        let either_case = |name: &str| {
            [name, &name.to_lowercase()].into_iter().filter_map(&get).find(|value| !value.trim().is_empty())
        };
        Self {
            https_proxy: either_case("HTTPS_PROXY"),
            no_proxy: either_case("NO_PROXY").unwrap_or_default().to_lowercase(),
            own_cluster: get("KUBERNETES_SERVICE_HOST").map(|host| host.to_lowercase()),
        }
    }

    /// It fails only if the server needs the proxy, and the proxy's URL is unusable.
    pub(super) fn proxy_for(&self, server: &Uri) -> Result<Option<Proxy>, String> {
        match &self.https_proxy {
            Some(url) if !self.is_direct(server) => Proxy::parse("the proxy in HTTPS_PROXY", url).map(Some),
            _ => Ok(None),
        }
    }

    /// Unlike Go, this exempts the Pod's own cluster: no outside proxy can reach a cluster IP.
    fn is_direct(&self, server: &Uri) -> bool {
        let (host, port) = (host_of(server).to_lowercase(), port_of(server));
        let address = host.parse::<IpAddr>().ok().map(|address| address.to_canonical());
        server.scheme() != Some(&Scheme::HTTPS)
            || host == "localhost"
            || address.is_some_and(|address| address.is_loopback())
            || self.own_cluster.as_ref().is_some_and(|own| host == *own || is_kubernetes_service(&host))
            || self.no_proxy.split(',').any(|entry| matches(entry.trim(), &host, address, port))
    }
}

fn is_kubernetes_service(host: &str) -> bool {
    matches!(host, "kubernetes.default" | "kubernetes.default.svc")
        || host.starts_with("kubernetes.default.svc.")
}

/// Whether one entry of `NO_PROXY` covers a server. `address` is its `host`, if that is an IP address.
fn matches(entry: &str, host: &str, address: Option<IpAddr>, port: u16) -> bool {
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let pattern = match entry.rsplit_once(':') {
        _ if entry == "*" => return true,
        // In an IPv6 address without brackets, no colon introduces a port.
        Some((pattern, only_port)) if !pattern.contains(':') || pattern.ends_with(']') => {
            if only_port.parse() != Ok(port) {
                return false;
            }
            pattern
        }
        _ => entry,
    };
    if let Some(address) = address {
        return pattern.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.to_canonical() == address);
    }
    let is_below = |domain: &str| host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
    match pattern.strip_prefix("*.").or_else(|| pattern.strip_prefix('.')) {
        Some(domain) => is_below(domain),
        None => !pattern.is_empty() && (host == pattern || is_below(pattern)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy_for(server: &str, variables: &[(&str, &str)]) -> Result<Option<Proxy>, String> {
        let get = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        ProxyEnvironment::from_variables(get).proxy_for(&server.parse().unwrap())
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (no_proxy, server, is_direct) in [
            ("", "https://a.example", false),
            (",", "https://a.example.", false),
            ("", "https://LOCALHOST:6443", true),
            ("", "https://127.8.0.1", true),
            ("", "https://[::1]:6443", true),
            ("", "http://a.example", true),
            ("b.example, *", "https://192.0.2.1", true),
            ("A.example", "https://a.EXAMPLE", true),
            ("a.example", "https://api.a.example", true),
            ("a.example", "https://aa.example", false),
            (".a.example", "https://a.example", false),
            (".a.example", "https://api.a.example", true),
            ("*.a.example", "https://a.example", false),
            ("*.a.example", "https://api.a.example", true),
            ("a.example:443", "https://a.example", true),
            ("a.example:443", "https://a.example:6443", false),
            ("b.example , 192.0.2.0/24", "https://192.0.2.9:6443", true),
            ("192.0.2.0/25", "https://192.0.2.200", false),
            ("192.0.2.1:6443", "https://192.0.2.1:6443", true),
            ("192.0.2.1:6443", "https://192.0.2.1", false),
            ("2.1", "https://192.0.2.1", false),
            ("2001:db8::/32", "https://[2001:db8::1]", true),
            ("2001:db8:0::1", "https://[2001:db8::1]:6443", true),
            ("[2001:db8::1]:6443", "https://[2001:db8::1]:6443", true),
            ("[2001:db8::1]:6443", "https://[2001:db8::1]", false),
        ] {
            let proxy = proxy_for(server, &[("HTTPS_PROXY", "proxy.example:3128"), ("NO_PROXY", no_proxy)]);
            assert_eq!(proxy.unwrap().is_none(), is_direct, "{server} with {no_proxy:?}");
        }
    }

    #[test]
    fn upper_case_wins_unless_it_is_empty() {
        let server = "https://a.example";
        assert!(proxy_for(server, &[("HTTPS_PROXY", ""), ("https_proxy", "p:1")]).unwrap().is_some());
        assert!(proxy_for(server, &[("HTTPS_PROXY", "p:1"), ("https_proxy", "ftp://p")]).is_ok());
        assert!(proxy_for(server, &[("HTTPS_PROXY", "p:1"), ("no_proxy", "example")]).unwrap().is_none());
        assert!(proxy_for(server, &[("HTTP_PROXY", "p:1"), ("ALL_PROXY", "p:1")]).unwrap().is_none());
    }

    #[test]
    fn a_pods_own_cluster_is_reached_directly_even_if_the_proxy_is_unusable() {
        let variables = [("HTTPS_PROXY", "ftp://p"), ("KUBERNETES_SERVICE_HOST", "192.0.2.1")];
        assert!(proxy_for("https://192.0.2.1", &variables).unwrap().is_none());
        assert!(proxy_for("https://192.0.2.2", &variables).unwrap_err().contains("HTTPS_PROXY"));
    }

    #[test]
    fn a_pods_own_cluster_is_reached_directly_by_any_of_its_names() {
        let variables = [("HTTPS_PROXY", "http://proxy"), ("KUBERNETES_SERVICE_HOST", "API.internal")];
        for host in ["api.internal", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"] {
            assert!(proxy_for(&format!("https://{host}"), &variables).unwrap().is_none(), "{host}");
        }
        assert!(proxy_for("https://kubernetes.default.example.com", &variables).unwrap().is_some());
    }
}
