//! Connections to API servers: how many there are, what happens when they are cut, and proxies.

use anyhow::ensure;
use davit_testbed::{Host, Proxy, Relay, paths};

use crate::support::fleet::{self, config_map_path, one_config_map, provoke_repair, reachability, register};
use crate::support::programs::{davit, succeeds};
use crate::support::*;

#[tokio::test]
async fn a_cluster_takes_one_connection_and_the_lease_another_and_watches_resume_after_a_cut() -> Result<()> {
    let hub = Cluster::acquire().await?;
    // The second relay is the one whose address stays in the user's kubeconfig file.
    let (to_edge, to_hub) = (Relay::start(hub.davit()).await?, Relay::start(hub.davit()).await?);
    let rig = Rig { host: fleet::host(to_hub.user(), &[])?, hub };
    register(&rig.hub, Host::NAMESPACE, to_edge.kubeconfig(), json!({})).await?;
    rig.install("a", one_config_map("edge")).await?;
    rig.settle().await?;
    let spares_to_close = async || {
        let open = [to_hub.connections(), to_edge.connections()];
        ensure!(open == [2, 1], "{open:?} are open");
        Ok(())
    };
    rig.host.eventually("three connections", spares_to_close).await?;

    let audit = rig.hub.audit();
    to_hub.hang();
    to_edge.hang();
    rig.hub.delete(&config_map_path("a")).await?;
    to_hub.recover();
    to_edge.recover();
    rig.hub.wait_for(&config_map_path("a"), |_| true).await?;
    rig.settle().await?;

    let mut lists = audit.requests()?;
    // While a watch is down, a reconcile may list Davit's own kinds, or within a namespace.
    lists.retain(|it| it.verb == "list" && it.namespace.is_empty() && !it.uri.contains("davit.dev/v1"));
    assert!(lists.iter().all(|list| list.name == "kube-system") && !lists.is_empty(), "{lists:#?}");
    Ok(())
}

#[tokio::test]
async fn a_cluster_is_reached_through_the_proxy_that_it_names_or_else_the_environments() -> Result<()> {
    let hub = Cluster::acquire().await?;
    let (allowed, denied) = (Relay::start(hub.davit()).await?, Relay::start(hub.davit()).await?);
    let port = allowed.address().port();
    let (Some(http), Some(socks)) = (Proxy::http(port).await?, Proxy::socks5().await?) else { return Ok(()) };
    let wrong_password = |proxy: &Proxy| json!({"url": proxy.url().replace('@', "x@")});
    let proxies = json!({
        "http": {"url": http.url()},
        "socks": {"url": socks.url(), "namespaces": ["default"]},
        "wrong-http": wrong_password(&http),
        "wrong-socks": wrong_password(&socks),
    });
    let config = hub.testbed().folder().join("proxies.yaml");
    std::fs::write(&config, json!({"proxies": proxies}).to_string())?;
    let mut host = Host::new(hub.davit().clone())?;
    host.add_plugin(&paths::guest("scripted")?)?;
    host.set_variable("https_proxy", http.url());
    host.start_with(&[&format!("--config={}", config.display()), "--probe-interval=1s"])?;
    let rig = Rig { host, hub };

    let (allowed, denied) = (disguised(&allowed)?, disguised(&denied)?);
    let cases = [
        ("default", "http", &allowed, r#"offers no proxy "http" to this namespace"#),
        ("default", "socks", &denied, ""),
        (Host::NAMESPACE, "typo", &allowed, r#"no proxy "typo""#),
        (Host::NAMESPACE, "wrong-http", &allowed, "check the user and the password"),
        (Host::NAMESPACE, "wrong-socks", &allowed, "credentials not accepted"),
        (Host::NAMESPACE, "", &denied, "the proxy in HTTPS_PROXY answered 403"),
        (Host::NAMESPACE, "", &allowed, ""),
        (Host::NAMESPACE, "socks", &allowed, ""),
    ];
    let (mut target, mut told) = (String::new(), String::new());
    for (namespace, proxy, kubeconfig, advice) in cases {
        target = register(&rig.hub, namespace, kubeconfig, json!({"proxy": proxy})).await?;
        let reason = if advice.is_empty() { "Connected" } else { "ProxyFailed" };
        let is_reported = |target: &Value| {
            let reachable = &target["status"]["conditions"][0];
            reachable["reason"] == reason && reachable["message"].as_str().unwrap_or("").contains(advice)
        };
        told += &rig.hub.wait_for(&target, is_reported).await?.to_string();
    }
    rig.install("a", one_config_map("edge")).await?;

    drop(socks);
    assert_mentions(&reachability(&rig.hub, &target, "ProxyFailed").await?.to_string(), &["cannot reach"]);
    register(&rig.hub, Host::NAMESPACE, &allowed, json!({"proxy": "http"})).await?;
    provoke_repair(&rig.hub, "a").await?;
    told += &(rig.hub.text("/api/v1/events").await? + &rig.host.log(usize::MAX));
    assert!(!told.contains(Proxy::PASSWORD), "{told}");

    // A command follows the user's own `proxy-url`.
    let status = async |kubeconfig: &str| {
        let mut kubeconfig: Value = serde_json::from_str(kubeconfig)?;
        kubeconfig["clusters"][0]["cluster"]["proxy-url"] = http.url().into();
        std::fs::write(&config, kubeconfig.to_string())?;
        succeeds(davit()?.args(["status", "a", "--kubeconfig"]).arg(&config)).await
    };
    status(&allowed).await?;
    assert_mentions(&format!("{:#}", status(&denied).await.unwrap_err()), &["proxy-url answered 403"]);
    Ok(())
}

/// The relay's kubeconfig, with its address written as `127.1`. That resolves to loopback with no DNS query,
/// but is not exempt from `HTTPS_PROXY`.
fn disguised(relay: &Relay) -> Result<String> {
    let mut kubeconfig: Value = serde_json::from_str(relay.kubeconfig())?;
    let cluster = &mut kubeconfig["clusters"][0]["cluster"];
    cluster["server"] = format!("https://127.1:{}", relay.address().port()).into();
    cluster["tls-server-name"] = "127.0.0.1".into();
    Ok(kubeconfig.to_string())
}
