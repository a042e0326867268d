//! A plugin renders again only for what it has read about the cluster.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::*;
use crate::scripted::ScriptedPlugin;

/// Loads a release, and returns a function that says how often it has rendered since it was last asked.
fn load(rig: &Rig, release: &str) -> impl Fn() -> usize + use<> {
    let plugin = Arc::new(ScriptedPlugin::new("scripted", release, "v1"));
    rig.world.set_plugins([plugin.clone() as _]);
    rig.settle();
    move || plugin.renders.swap(0, Ordering::Relaxed)
}

fn asking(object: &Value) -> Value {
    rendering(&[object]).with(json!({"values": {"api": "asked.example/v1/Asked"}}))
}

#[test]
fn only_the_api_that_it_asked_about_renders_an_addon_again_also_after_a_restart() {
    let (rig, answer) = (Rig::start(), config_map_with("answer", "$(serves)"));
    let renders = load(&rig, "1.0.0");
    rig.apply("a", asking(&answer));
    assert_eq!((renders(), rig.live(&answer).text("/data/key")), (1, "false"));

    rig.create(&definition("other.example/v1", "Other"));
    rig.restart();
    rig.create(&definition("asked.example/v1", "Sibling"));
    assert_eq!(renders(), 0);

    rig.create(&definition("asked.example/v1", "Asked"));
    assert_eq!(rig.live(&answer).text("/data/key"), "true");
}

#[test]
fn what_was_read_is_remembered_where_a_render_makes_no_revision() {
    let rig = Rig::start();
    rig.apply("a", asking(&config_map("same")));
    let renders = load(&rig, "1.1.0");
    rig.create(&definition("other.example/v1", "First"));
    assert_eq!(renders(), 1);

    rig.create(&definition("asked.example/v1", "Asked"));
    rig.create(&definition("other.example/v1", "Second"));
    assert_eq!((renders(), rig.revisions()), (1, 1));
}
