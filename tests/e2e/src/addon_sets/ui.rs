//! `davit ui` in headless Chromium. `make test-ui` runs this, and it leaves screenshots in `target/ui`.

use davit_testbed::User;
use tokio::process::Child;

use super::*;
use crate::support::browser::{self, ARROW_RIGHT, Browser, ENTER};
use crate::support::objects::{deployment, secret};

/// The running command, and its URL.
async fn serve(user: &User) -> Result<(Child, String)> {
    let mut command = programs::davit()?;
    command.args(["ui", "--listen", "127.0.0.1:0"]).env("KUBECONFIG", user.kubeconfig_path());
    browser::serve(&mut command, "Davit's page is at ").await
}

/// Each version has another password, both in a Secret and in a ConfigMap.
fn app_objects(version: u32) -> Value {
    let password = format!("hunter-{version}");
    let settings = config_map_with("settings", json!({"url": format!("db://app:{password}@db")}));
    let login = secret("login", json!({"password": password}));
    json!({"objects": [login, settings, deployment("app", &format!("app:{version}"))]})
}

#[tokio::test]
#[ignore = "make test-ui runs it"]
async fn the_page_follows_a_fleet_from_empty_to_halted_and_leads_to_the_cause() -> Result<()> {
    let Fleet { mut rig, edges } = Fleet::start().await?;
    let (browser, pictures) = (Browser::start().await?, paths::checkout().join("target/ui"));
    let (mut server, url) = serve(rig.hub.testbed().admin()).await?;
    let audit = rig.hub.testbed().audit(rig.hub.testbed().admin());
    browser.open(&url).await?;
    browser.shows(&["There are no Addons yet", "Live"]).await?;
    browser.photograph(&pictures, "empty").await?;
    assert!(audit.writes()?.is_empty());
    let foreign = http::Request::get(&url).header("host", "example.com").body(Default::default())?;
    assert_eq!(browser::send(foreign).await?.0, 403);

    // All of this reaches the page without a reload.
    browser.evaluate("window.isFirstLoad = true").await?;
    rig.hub.apply(&set("app", scripted(app_objects(1)))).await?;
    for name in ["dns", "metrics"] {
        rig.hub.apply(&set(name, scripted(values_with_note("one")))).await?;
    }
    rig.install("policies", fleet::one_config_map("")).await?;
    for name in ["app", "dns", "metrics"] {
        rig.set_ready(name, 3).await?;
    }
    browser.shows(&["10 ready"]).await?;
    edges[1].testbed().break_image("app:2");
    let template = json!({"spec": {"version": "v2", "timeout": "15s", "values": {"v2": app_objects(2)}}});
    rig.change_set("app", json!({"template": template})).await?;
    let template = json!({"spec": {"values": values_with_note("two")}});
    rig.change_set("dns", json!({"template": template, "rollout": {"soak": "1h"}})).await?;
    rig.rolled_back("app-b").await?;
    let cluster = json!({"windows": [{"kind": "Allow", "schedule": "0 2 29 2 *", "duration": "1m"}]});
    rig.hub.merge(&cluster_path("c"), json!({"spec": cluster})).await?;
    browser.shows(&["Halted", "Soaking", "1 failed", "ImagePullBackOff"]).await?;
    browser.shows(&["davit retry addonset/davit-system/app --context="]).await?;
    assert_eq!(browser.evaluate("window.isFirstLoad").await?, true);
    browser.photograph(&pictures, "fleet").await?;

    // The keyboard leads from the filter to the Addon that has failed.
    browser.press("/failed").await?;
    browser.shows(&["Cluster app b Failed v1 This page"]).await?;
    assert_eq!(browser.evaluate("location.search").await?, "?q=failed");
    browser.evaluate("document.querySelector('.grid tbody a').focus()").await?;
    browser.press(&[ARROW_RIGHT, ENTER].concat()).await?;
    browser.shows(&["Root cause RolledBack", "Deployment app", "Conditions"]).await?;
    let lines = |tag| format!("[...document.querySelectorAll('{tag}')].map(it => it.textContent).join()");
    assert_mentions(&browser.evaluate(&lines("del")).await?.to_string(), &["app:1"]);
    browser.open(&format!("{url}/addons/davit-system/app-b?from=1&to=2")).await?;
    assert_mentions(
        &browser.evaluate(&lines("ins")).await?.to_string(),
        &["app:2", "db://app:***", "*** (after)"],
    );
    assert_eq!(browser.evaluate("document.querySelector('#events tr') !== null").await?, true);
    let html = browser.evaluate("document.documentElement.outerHTML").await?.to_string();
    assert!(!html.contains("hunter") && !html.contains("aHVudGVy"), "{html}");
    browser.photograph(&pictures, "addon").await?;

    fs::write(rig.host.plugins().join("broken.wasm"), "not a component")?;
    for (name, path, phrases) in [
        ("set-halted", "/sets/davit-system/app", ["Why it halted", "Batch 1 Passed", "Batch 2 Halted"]),
        (
            "set-soaking",
            "/sets/davit-system/dns",
            ["The soak ends in 5", "Batch 2 Planned", "Closed opens in"],
        ),
        ("clusters", "/clusters", ["a davit-system Reachable", "Any time", "Closed opens in"]),
        ("plugins", "/plugins", ["scripted Loaded", "broken.wasm", "was refused"]),
    ] {
        browser.open(&format!("{url}{path}")).await?;
        browser.shows(&phrases).await?;
        browser.photograph(&pictures, name).await?;
    }
    assert_eq!(browser.errors().await?, json!([]));

    let (_nobodys_server, nobodys_url) =
        serve(&rig.hub.testbed().service_account("default", "nobody").await?).await?;
    browser.open(&nobodys_url).await?;
    browser.shows(&["You may not list Addons", "in the namespace", "davit ui -n NAMESPACE"]).await?;
    browser.photograph(&pictures, "forbidden").await?;

    browser.open(&url).await?;
    rig.host.kill();
    rig.hub.mark_dirty().stop_api_server();
    browser.shows(&["The hub does not answer", "Halted"]).await?;
    assert_eq!(browser.evaluate("document.getElementById('live').offsetWidth").await?, 0);
    browser.photograph(&pictures, "no-answer").await?;
    rig.hub.mark_dirty().restart_api_server().await?;
    rig.create("late", fleet::one_config_map("")).await?;
    browser.shows(&["late davit-system", "Live Fleet"]).await?;
    server.kill().await?;
    browser.shows(&["davit ui does not answer"]).await
}
