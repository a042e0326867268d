//! Real guests that misbehave. Each harms only its own Addon.

use davit_testbed::paths;

use crate::support::*;

/// What the `unruly` guest is told to do, the reason that its Addon stalls for, and a word of the message.
const MISBEHAVIOURS: &[(&str, &str, &str)] = &[
    ("loop", "PluginTimedOut", "render"),
    ("sleep", "PluginTimedOut", "render"),
    ("memory", "PluginTrapped", "memory"),
    ("stack", "PluginTrapped", "stack"),
    ("trap", "PluginTrapped", "last words"),
    ("refuse", "InvalidValues", "never"),
    ("garbage", "BadResult", "JSON"),
    ("huge", "BadResult", "32 MiB"),
    ("many", "BadResult", "objects"),
    ("forbidden", "Forbidden", "ClusterRole"),
    ("elsewhere", "Forbidden", "kube-system"),
    ("snoop", "Forbidden", "Secret"),
];

fn unruly(values: Value) -> Value {
    json!({"plugin": "unruly", "targetNamespace": "default", "values": values})
}

#[tokio::test]
async fn each_misbehaving_guest_gets_a_clear_status_and_writes_nothing_while_another_addon_proceeds()
-> Result<()> {
    let rig = Rig::start().await?;
    rig.load(paths::guest("unruly")?).await?;
    let audit = rig.hub.audit();
    for (action, ..) in MISBEHAVIOURS {
        rig.create(action, unruly(json!({"do": action}))).await?;
    }
    rig.install("tapp", tapp::spec(json!({}))).await?;

    for (action, reason, word) in MISBEHAVIOURS {
        // On a busy machine any call may first run out of time. It is then tried again.
        let status = rig.wait_for(action, reason, |status| status.reason.starts_with(reason)).await?;
        assert!(status.stalled().is_some() || *reason == "PluginTimedOut", "{status:#?}");
        assert!(status.is(Phase::Pending) && !status.is_ready(), "{status:#?}");
        assert_mentions(&status.reason, &[reason, word]);
        assert!(status.reason.len() < 8192 && !status.reason.contains('\x1b'), "{:?}", status.reason);
    }
    let mut writes = audit.writes()?;
    writes.retain(|write| write.namespace != "davit-system" && !write.name.starts_with("tapp"));
    assert_eq!(writes, []);
    assert_eq!(rig.revisions().await?.len(), 1, "only tapp has one");

    // The plugin still works for the next call.
    rig.change("memory", json!({"values": null})).await?;
    rig.ready("memory").await?;
    rig.hub.get("/api/v1/namespaces/default/configmaps/memory").await?;
    rig.remove("loop").await?;

    // A trap while planning an upgrade leaves the installed objects alone.
    let audit = rig.hub.audit();
    let moved = json!({"targetNamespace": "kube-public", "values": {"do": "trap", "in": "upgrade"}});
    rig.change("memory", moved).await?;
    assert_mentions(&rig.stalled("memory", "PluginTrapped").await?, &["upgrade", "last words"]);
    assert!(rig.status("memory").await?.is(Phase::Running));
    assert_eq!(scripted::changes(&audit)?, [""; 0]);
    Ok(())
}
