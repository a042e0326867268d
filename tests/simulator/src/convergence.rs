//! What must follow the last disturbance: everything converges, at once or after the manual's remedies.

use davit_api::keys;
use davit_engine::k8s::Object;
use davit_harness::MemoryWorld;
use serde_json::{Value, json};

use crate::invariants::{condition, is_current, is_true, ready};
use crate::ledger::Ledger;
use crate::plan::{Feature, Release};
use crate::plugin::{self, Input};
use crate::scene::{FOREIGN, Scene, Subject, UserResult, annotate, edit, node, resource};
use crate::violation::Invariant::Convergence;
use crate::violation::{Verdict, Violation};

/// A resource that is neither Ready nor gone, as it was before any remedy.
pub(crate) struct Unconverged {
    /// An Addon that it concerns.
    subject: Subject,
    pub(crate) live: Object,
    is_suspended: bool,
}

pub(crate) fn unconverged(world: &MemoryWorld, scene: &Scene) -> Vec<Unconverged> {
    let addons = scene.subjects.iter().map(|subject| (subject, &subject.addon));
    let set =
        scene.subjects.first().filter(|it| it.source != it.addon).map(|subject| (subject, &subject.source));
    let live =
        addons.chain(set).filter_map(|(subject, target)| Some((subject.clone(), world.hub().get(target)?)));
    live.filter(|(_, it)| it.is_terminating() || !is_current(it) || !is_true(it, "Ready"))
        .map(|(subject, live)| {
            let is_suspended = live.kind() == "Addon" && is_suspended(world, &subject, &live);
            Unconverged { subject, live, is_suspended }
        })
        .collect()
}

/// Why a resource is not Ready.
pub(crate) fn describe(resource: &Object) -> String {
    let ready = condition(resource, "Ready");
    format!("{}: {}: {}", resource.reference(), ready["reason"], ready["message"])
}

/// The word that follows `before` in a message.
fn word_after<'a>(message: &'a str, before: &str) -> Option<&'a str> {
    let word = message.split_once(before)?.1.split_whitespace().next()?;
    Some(word.trim_end_matches([';', ',', '.', ')']))
}

/// Does what docs/troubleshooting.md says for the reason that the resource gives.
pub(crate) fn apply_remedy(
    world: &MemoryWorld,
    scene: &mut Scene,
    Unconverged { subject, live, is_suspended }: &Unconverged,
) -> Result<UserResult, Violation> {
    if !is_current(live) {
        return Convergence.broken("the status is not about the current spec", live.reference());
    }
    let (ready, target) = (condition(live, "Ready"), live.reference());
    let [reason, message] = ["reason", "message"].map(|field| ready[field].as_str().unwrap_or_default());
    let (is_set, is_stalled) = (live.kind() == "AddonSet", is_true(live, "Stalled"));
    // The message of a rollback repeats that of the failure, whose advice may have been taken since.
    let advised = |key: &'static str| {
        let value = word_after(message, &format!("{key}="))?;
        (reason != "RolledBack" || live.annotation(key) != Some(value)).then_some((key, value))
    };
    let advice = [keys::TAKE_OVER, keys::FORCE, keys::SKIP_DELETE_HOOKS].into_iter().find_map(advised);
    let list_at_fault =
        ["healthChecks", "patches"].into_iter().find(|it| message.contains(&format!("{it}[0]")));
    let retry = scene.next_serial().to_string();
    let undo_rollback = message.contains("it was asked for").then_some((keys::RETRY, retry.as_str()));
    world.note(format!("the remedy for {}", describe(live)));
    Ok(match reason {
        "Held" => annotate(world, &target, keys::HOLD, Value::Null),
        "Paused" if is_set => {
            edit(world.hub(), &target, json!({"spec": {"rollout": {"paused": null, "batchPartition": null}}}))
        }
        "Paused" => edit(
            world.hub(),
            &resource("TargetCluster", subject.cluster_name),
            json!({"spec": {"pause": false}}),
        ),
        // Nothing is repaired or tried again until then.
        _ if *is_suspended && (is_stalled || !live.at("/status/progress/retryAt").is_null()) => {
            bring_back_clusters(world, scene)
        }
        "Unmanaged" | "Removed" => subject.edit_spec(world, json!({"managementState": "Managed"})),
        _ if let Some(list) = list_at_fault
            && subject.has_any(world, list) =>
        {
            subject.edit_spec(world, json!({list: null}))
        }
        // The set's spec is mended, and the set's own reason says what keeps that from the Addon.
        _ if list_at_fault.is_some() && !is_set && subject.source != subject.addon => Ok(()),
        "ValuesMissing" => scene.rotate_secrets(world),
        "EngineChanged" if !is_set && is_stalled => {
            subject.edit_spec(world, json!({"pluginDigest": word_after(message, "set pluginDigest to ")}))
        }
        "PluginMissing" | "EngineChanged" => {
            scene.load(world, Release::ALL);
            Ok(())
        }
        "PluginRefused" | "RolledBack" if message.contains("downgrade") => {
            subject.edit_spec(world, json!({"version": "v3"}))
        }
        "PluginRefused" | "RolledBack" if message.contains("size must be positive") => {
            subject.edit_spec(world, json!({"values": {"size": 1}}))
        }
        "DependencyNotReady" => scene.create_missing(world),
        "DependentsRemain" => {
            edit(world.hub(), &resource("Addon", "b"), json!({"spec": {"dependsOn": null}}))
        }
        // A set that has rolled back has put its Addon back, so only its own message still names the conflict.
        _ if (!is_set && reason == "Conflict")
            || (is_set && reason == "RolledBack" && message.contains("(Conflict: ")) =>
        {
            let failed_on = word_after(message, "failed on ");
            let subject =
                scene.subjects.iter().find(|it| Some(it.cluster_name) == failed_on).unwrap_or(subject);
            let cluster = scene.cluster_of(subject);
            let is_in_the_way = |it: &Object| it.label(FOREIGN).is_some() && message.contains(it.name());
            let cleared = match subject.objects_on(cluster).into_iter().find(is_in_the_way) {
                Some(foreign) => cluster.delete(&foreign.reference()),
                None => subject.edit_spec(world, json!({"adopt": true})),
            };
            cleared.and(annotate(world, &target, keys::RETRY, retry))
        }
        // The addon cannot be rendered again without the API, for want of its release or its values.
        "TimedOut" | "Unhealthy" if message.contains("does not serve") && !is_true(live, "PluginLoaded") => {
            scene.load(world, Release::ALL);
            Ok(())
        }
        "TimedOut" if message.contains("does not serve") && scene.password(world, subject).is_none() => {
            scene.install_api(&scene.cluster_of(subject).clone())
        }
        "RollbackRefused" if message.starts_with(keys::ROLLBACK) => {
            annotate(world, &target, keys::ROLLBACK, Value::Null)
        }
        _ if !is_set
            && is_stalled
            && let Some((key, value)) = advice =>
        {
            annotate(world, &target, key, value)
        }
        // The set has put the Addon back, so only its own message still says what that Addon needs.
        "RolledBack" if is_set && let Some((key, value)) = advice.or(undo_rollback) => {
            let addon = format!("{}-{}", live.name(), word_after(message, "failed on ").unwrap_or_default());
            annotate(world, &resource("Addon", &addon), key, value).and(annotate(
                world,
                &target,
                keys::RETRY,
                retry,
            ))
        }
        // The object that the step expected is gone, so the plugin must plan again without it.
        "StepFailed" if message.contains("does not exist") => {
            subject.edit_spec(world, json!({"values": {"attempt": retry}}))
        }
        "ApplyFailed" | "ReadFailed" | "DeleteFailed" | "HookFailed" | "StepFailed" | "TimedOut"
        | "RolledBack" | "ClustersFailed"
            if is_stalled =>
        {
            annotate(world, &target, keys::RETRY, retry)
        }
        "ClustersSkipped" if message.contains("its plugin is loaded") => {
            scene.load(world, Release::ALL);
            bring_back_clusters(world, scene)
        }
        // What a set waits for is mended at its Addons and clusters.
        "ClustersSkipped" | "ClustersLost" | "Progressing" if is_set => bring_back_clusters(world, scene),
        _ => {
            return Convergence
                .broken("it neither converges nor gives a reason with a remedy", describe(live));
        }
    })
}

fn is_suspended(world: &MemoryWorld, subject: &Subject, addon: &Object) -> bool {
    let cluster = world.hub().get(&resource("TargetCluster", subject.cluster_name));
    addon.annotation(keys::HOLD).is_some() || cluster.is_some_and(|it| it.at("/spec/pause") == true)
}

/// Lifts every hold and pause.
fn bring_back_clusters(world: &MemoryWorld, scene: &Scene) -> UserResult {
    scene.subjects.iter().try_for_each(|subject| {
        annotate(world, &subject.addon, keys::HOLD, Value::Null)?;
        edit(world.hub(), &resource("TargetCluster", subject.cluster_name), json!({"spec": {"pause": false}}))
    })
}

/// Checks the clusters once the host has had time to finish all that it can.
pub(crate) fn check_clusters(world: &MemoryWorld, scene: &Scene, ledger: &Ledger) -> Verdict {
    for subject in &scene.subjects {
        let (addon, objects) =
            (world.hub().get(&subject.addon), subject.objects_on(scene.cluster_of(subject)));
        match addon.filter(|addon| addon.text("/status/phase") != "Removed") {
            Some(addon) => {
                ready::check(world, scene, ledger, subject, &addon)?;
                let config = objects.iter().find(|it| it.name().ends_with("-config"));
                let follows_api =
                    config.is_some_and(|it| Input::shown_by(it).has_api == scene.has_api(subject));
                let can_render = is_true(&addon, "Ready") && is_true(&addon, "PluginLoaded");
                if scene.has(Feature::ApiGate) && can_render && !follows_api {
                    return Convergence
                        .broken("the render does not follow the cluster's APIs", &subject.addon);
                }
                let node = scene.cluster_of(subject).get(&node());
                let zone = node.as_ref().and_then(|node| node.label(plugin::ZONE)).unwrap_or_default();
                if can_render && config.is_some_and(|it| Input::shown_by(it).zone != zone) {
                    return Convergence
                        .broken("the render does not follow what it looked up", &subject.addon);
                }
            }
            None if ledger.has_gone_back
                || ledger.addons.get(&subject.addon.name).is_none_or(|it| it.may_leave_objects) => {}
            None => {
                // A `post-delete` hook outlives the Addon, unless it cleans up after itself.
                let is_left =
                    |it: &&Object| subject.owns(it) && plugin::split_name(it.name()).1 != "post-delete";
                if let Some(left) = objects.iter().find(is_left) {
                    return Convergence.broken("an uninstall leaves an object behind", left.reference());
                }
            }
        }
    }
    Ok(())
}
