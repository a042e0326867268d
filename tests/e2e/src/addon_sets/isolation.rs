//! A problem on one cluster delays no other.

use std::time::Instant;

use davit_api::{SkipReason, SkippedCluster};
use davit_testbed::Relay;

use super::*;

#[tokio::test]
async fn a_cluster_that_never_answers_is_skipped_slows_no_other_and_catches_up() -> Result<()> {
    // A request that waited for this deadline would outlast the test.
    let fleet = Fleet::acquire(&["--probe-interval=2s", "--request-timeout=1h"]).await?;
    let (rig, [a, b, c]) = (&fleet.rig, fleet.clusters());
    let relay = Relay::start(a.davit()).await?;
    for (name, kubeconfig) in
        NAMES.into_iter().zip([relay.kubeconfig(), b.davit().kubeconfig(), c.davit().kubeconfig()])
    {
        rig.register(name, kubeconfig).await?;
    }
    rig.hub.apply(&set("app", scripted(values_with_note("1")))).await?;
    rig.set_ready("app", 3).await?;
    let roll_out = async |note: &str| -> Result<AddonSetStatus> {
        let started = Instant::now();
        rig.change_set("app", json!({"template": {"spec": {"values": values_with_note(note)}}})).await?;
        let status = rig.wait_for_set("app", "through", |it| it.revision == it.completed_revision).await?;
        println!("The rollout of {note} took {:?}", started.elapsed());
        Ok(status)
    };
    roll_out("2").await?;

    // Cluster `a` is in the first batch, since the host does not know yet that it hangs.
    relay.hang();
    roll_out("3").await?;
    assert_eq!(fleet.notes("app").await?, ["2", "3", "3"]);
    let status = roll_out("4").await?;
    assert_eq!(fleet.notes("app").await?, ["2", "4", "4"]);
    assert_eq!(status.skipped, [SkippedCluster { name: "a".into(), reason: SkipReason::Unreachable }]);
    assert!(holds(&status, Condition::RECONCILING) && !holds(&status, Condition::STALLED), "{status:#?}");
    assert_eq!(rig.hub.get(&addon_path("app-a")).await?["spec"]["values"], values_with_note("2"));

    // New credentials and a new address, while the old connections keep hanging.
    let user = a.testbed().add_admin("rotated").await?;
    let audit = a.testbed().audit(&user).ignoring("");
    rig.register("a", user.kubeconfig()).await?;
    rig.set_ready("app", 3).await?;
    assert_eq!(fleet.notes("app").await?, ["4"; 3]);
    assert_eq!(audit.writes()?.len(), 1);
    Ok(())
}
