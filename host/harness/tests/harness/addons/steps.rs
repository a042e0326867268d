//! The steps that a plugin puts around an upgrade, when they fail.

use super::*;

#[test]
fn a_failed_step_is_rolled_back_unless_an_irreversible_one_has_begun() {
    let rig = Rig::start();
    let (settings, theirs) = (config_map("settings"), config_map("theirs"));
    rig.create(&theirs);
    rig.roll_out("a", &[&settings]);
    let upgrade = |irreversible: bool| {
        let patch = json!({"mergePatch": [reference(&settings), {"data": {"schema": "2"}}]});
        let steps = json!([
            {"when": "before", "action": patch, "irreversible": irreversible},
            {"when": "before", "action": {"delete": reference(&theirs)}, "irreversible": false},
        ]);
        rig.apply("a", trying_once(&[&settings]).with(json!({"version": "v2", "values": {"steps": steps}})));
    };

    upgrade(false);
    assert_mentions(&rig.rolled_back("a").reason, &["upgrade step 2", "ConfigMap default/theirs"]);
    assert_eq!(*rig.live(&settings).at("/data"), settings["data"]);

    upgrade(true);
    let status = rig.reports("a", &["StepFailed", "not rolled back", "irreversible"]);
    assert_eq!(status.phase, Some(Phase::Failed));
    // Forcing a version does not force a rollback.
    rig.annotate("a", keys::FORCE, "v1");
    rig.annotate("a", keys::ROLLBACK, "1");
    rig.reports("a", &["RollbackRefused", "irreversible", "davit.dev/rollback=1,force"]);
    assert_eq!(rig.live(&settings).text("/data/schema"), "2");
    assert_eq!(rig.present(&[&theirs]), ["theirs"]);

    rig.annotate("a", keys::ROLLBACK, "1,force");
    rig.rolled_back("a");
    assert_eq!(*rig.live(&settings).at("/data"), settings["data"]);
}
