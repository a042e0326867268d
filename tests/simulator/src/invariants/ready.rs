//! Ready means that the current spec is applied, pruned and healthy.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use davit_api::keys;
use davit_engine::k8s::Object;
use davit_harness::MemoryWorld;
use serde_json::Value;

use super::{is_current, is_true};
use crate::ledger::Ledger;
use crate::plan::{Feature, Release};
use crate::plugin::{self, Input};
use crate::scene::{MIRROR, Scene, Subject};
use crate::violation::Invariant::Ready;
use crate::violation::Verdict;

const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// Compares the cluster with the spec, if the Addon says that it is Ready at that spec.
pub(crate) fn check(
    world: &MemoryWorld,
    scene: &Scene,
    ledger: &Ledger,
    subject: &Subject,
    addon: &Object,
) -> Verdict {
    if !is_true(addon, "Ready") || !is_current(addon) {
        return Ok(());
    }
    let live = subject.objects_on(scene.cluster_of(subject));
    let find = |role: &str| live.iter().find(|object| plugin::split_name(object.name()).1 == role);
    let (Some(config), Some(server)) = (find("config"), find("server")) else {
        return Ready.broken("Ready although an object is missing", &subject.addon);
    };
    let shown = Input::shown_by(config);
    // A set's Addon reads a copy of the values.
    let password = if scene.has(Feature::Fleet) {
        Some(server.text("/spec/template/spec/containers/0/args/1").into())
    } else {
        scene.password(world, subject)
    };
    let Some(password) = password else {
        return Ready.broken("Ready although the values are missing", &subject.addon);
    };
    let has_newest = scene.loaded.contains(&Release::NEWEST) && !scene.is_fetching();
    let wanted = Input {
        version: plugin::version_number(addon.text("/spec/version")),
        size: addon.at("/spec/values/size").as_i64().unwrap_or(0),
        has_extra: addon.at("/spec/values/extra") == true,
        release: if addon.text("/spec/pluginDigest").is_empty() && has_newest {
            Release::NEWEST.output()
        } else {
            shown.release.clone()
        },
        password,
        site: addon.text("/spec/values/site").into(),
        ..shown
    };
    let mut wanted = wanted.objects(&scene.plugin.features);
    for server in wanted.iter_mut().filter(|it| it.kind() == "Deployment" && scene.has(Feature::Mirrored)) {
        let mut containers = server.at("/spec/template/spec/containers").clone();
        containers[0]["image"] = format!("{MIRROR}/{}", server.text(IMAGE)).into();
        server.set(&["spec", "template", "spec", "containers"], containers);
    }
    for object in &wanted {
        match live.iter().find(|live| object.reference().refers_to(live)) {
            None => return Ready.broken("Ready although an object is missing", object.reference()),
            Some(live) if !subject.owns(live) || !is_as_rendered(live, object) => {
                return Ready.broken("Ready although an object differs from the spec", object.reference());
            }
            Some(_) => {}
        }
    }
    let counts = ["replicas", "updatedReplicas", "availableReplicas"]
        .map(|count| server.at("/status")[count].as_i64());
    if counts != [Some(1); 3] || server.at("/status/observedGeneration").as_i64() != server.generation() {
        return Ready.broken("Ready although the workload is not healthy", server.reference());
    }
    if matches!(addon.text("/spec/healthChecks/0/current"), "false" | "(") {
        return Ready.broken("Ready although a health check cannot pass", &subject.addon);
    }
    let patch: Value = serde_json::from_str(addon.text("/spec/patches/0/patch")).unwrap_or_default();
    let pool = "/spec/template/spec/nodeSelector/pool";
    if patch.pointer(pool) != server.json().pointer(pool) {
        return Ready
            .broken("Ready although the workload is not patched as the spec says", server.reference());
    }
    if ledger.has_gone_back || ledger.addons.get(addon.name()).is_some_and(|record| record.may_leave_objects)
    {
        return Ok(());
    }
    let is_wanted = |live: &Object| {
        live.annotation(keys::HOOK).is_some() || wanted.iter().any(|it| it.reference().refers_to(live))
    };
    match live.iter().find(|live| subject.owns(live) && !is_wanted(live)) {
        Some(left) => Ready.broken("Ready although an object is not pruned", left.reference()),
        None => Ok(()),
    }
}

/// Checks an object that has been applied, be it rendered, a hook or a step's.
pub(super) fn check_mirrored(scene: &Scene, object: &Object) -> Verdict {
    let image = object.text(IMAGE);
    if scene.has(Feature::Mirrored) && !image.is_empty() && !image.starts_with(MIRROR) {
        return Ready.broken("an image is not taken from the mirror", object.reference());
    }
    Ok(())
}

fn is_as_rendered(live: &Object, rendered: &Object) -> bool {
    match rendered.at("/stringData/password").as_str() {
        Some(password) => live.text("/data/password") == BASE64_STANDARD.encode(password),
        None => ["/data", "/spec"].iter().all(|field| contains(live.at(field), rendered.at(field))),
    }
}

/// Whether `whole` has every field of `part`, with the same value.
fn contains(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(key, value)| contains(&whole[key], value)),
        _ => whole == part,
    }
}
