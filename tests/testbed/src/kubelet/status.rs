//! The status that a kubelet would give a pod.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

/// The simulated state of a container.
#[derive(Clone, Copy, PartialEq)]
enum ContainerState {
    Runs,
    Exits(u8),
    CrashLoops,
    CannotPull,
    AwaitsInit,
}

impl ContainerState {
    fn of(container: &Value, ends: bool, restarts: bool, broken: &BTreeSet<String>) -> Self {
        match container["image"].as_str().unwrap_or_default() {
            image if image.contains("broken") || broken.contains(image) => Self::CannotPull,
            image if image.contains("crashing") && restarts => Self::CrashLoops,
            image if image.contains("crashing") => Self::Exits(1),
            _ if ends => Self::Exits(0),
            _ => Self::Runs,
        }
    }
}

/// The status to write, or none if the pod has it already or has finished.
pub(super) fn next(pod: &Value, broken: &BTreeSet<String>, now: Timestamp) -> Option<Value> {
    let (spec, old) = (&pod["spec"], &pod["status"]);
    if old["phase"] == "Succeeded" || old["phase"] == "Failed" {
        return None;
    }
    let (ends, restarts) = (spec["restartPolicy"] != "Always", spec["restartPolicy"] != "Never");
    let init: Vec<_> = items(&spec["initContainers"])
        .map(|container| {
            (
                container,
                ContainerState::of(container, container["restartPolicy"] != "Always", restarts, broken),
            )
        })
        .collect();
    let initialised =
        init.iter().all(|(_, state)| matches!(state, ContainerState::Runs | ContainerState::Exits(0)));
    let main: Vec<_> = items(&spec["containers"])
        .map(|container| {
            (
                container,
                if initialised {
                    ContainerState::of(container, ends, restarts, broken)
                } else {
                    ContainerState::AwaitsInit
                },
            )
        })
        .collect();

    let any = |wanted| init.iter().chain(&main).any(|(_, state)| *state == wanted);
    let all_main = |wanted| main.iter().all(|(_, state)| *state == wanted);
    let phase = if any(ContainerState::Exits(1)) {
        "Failed"
    } else if any(ContainerState::CannotPull) || !initialised {
        "Pending"
    } else if all_main(ContainerState::Exits(0)) {
        "Succeeded"
    } else {
        "Running"
    };

    let now = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let condition = |kind: &str, holds: bool, otherwise: &str| {
        let (status, reason) = if holds { ("True", None) } else { ("False", Some(otherwise)) };
        json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": now})
    };
    let unready = if phase == "Succeeded" { "PodCompleted" } else { "ContainersNotReady" };
    let statuses = |containers: &[(&Value, ContainerState)]| -> Vec<Value> {
        containers.iter().map(|(container, state)| container_status(container, *state, &now)).collect()
    };
    let new = json!({
        "phase": phase,
        "startTime": old["startTime"].as_str().unwrap_or(&now),
        "conditions": [
            condition("PodScheduled", true, ""),
            condition("Initialized", initialised, "ContainersNotInitialized"),
            condition("ContainersReady", all_main(ContainerState::Runs), unready),
            condition("Ready", all_main(ContainerState::Runs), unready),
        ],
        "initContainerStatuses": statuses(&init),
        "containerStatuses": statuses(&main),
    });
    (without_times(&new) != without_times(old)).then_some(new)
}

fn container_status(container: &Value, state: ContainerState, now: &str) -> Value {
    let (name, image) = (&container["name"], &container["image"]);
    let waiting = |reason: &str, message: String| json!({"waiting": {"reason": reason, "message": message}});
    let reported = match state {
        ContainerState::Runs => json!({"running": {"startedAt": now}}),
        ContainerState::Exits(code) => {
            let reason = if code == 0 { "Completed" } else { "Error" };
            json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": now, "finishedAt": now}})
        }
        ContainerState::CrashLoops => {
            waiting("CrashLoopBackOff", format!("back-off 40s restarting failed container={name}"))
        }
        ContainerState::CannotPull => waiting("ImagePullBackOff", format!("Back-off pulling image {image}")),
        ContainerState::AwaitsInit => waiting("PodInitializing", String::new()),
    };
    json!({
        "name": name,
        "image": image,
        "imageID": "",
        "ready": state == ContainerState::Runs,
        "started": state == ContainerState::Runs,
        "restartCount": if state == ContainerState::CrashLoops { 3 } else { 0 },
        "state": reported,
    })
}

/// A status without its times.
fn without_times(status: &Value) -> Vec<&Value> {
    items(&status["initContainerStatuses"])
        .chain(items(&status["containerStatuses"]))
        .flat_map(|container| {
            [&container["image"], &container["ready"], &container["state"]["waiting"]["reason"]]
        })
        .chain([&status["phase"]])
        .collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(restart_policy: &str, init: &str, main: &str) -> Value {
        json!({"spec": {
            "restartPolicy": restart_policy,
            "initContainers": [{"name": "init", "image": init}],
            "containers": [{"name": "main", "image": main}],
        }})
    }

    #[test]
    fn the_images_and_the_restart_policy_decide_and_the_status_is_written_once() {
        let broken = BTreeSet::from(["app:2".to_owned()]);
        for (mut pod, phase, ready, waiting) in [
            (pod("Always", "app:1", "app:1"), "Running", "True", None),
            (pod("Always", "app:1", "app:2"), "Pending", "False", Some("ImagePullBackOff")),
            (pod("Always", "broken:1", "app:1"), "Pending", "False", Some("PodInitializing")),
            (pod("Always", "app:1", "crashing:1"), "Running", "False", Some("CrashLoopBackOff")),
            (pod("OnFailure", "app:1", "app:1"), "Succeeded", "False", None),
            (pod("Never", "app:1", "crashing:1"), "Failed", "False", None),
        ] {
            let status = next(&pod, &broken, Timestamp::UNIX_EPOCH).unwrap();
            assert_eq!(status["phase"], phase, "{pod}");
            assert_eq!(status["conditions"][3]["status"], ready, "{pod}");
            assert_eq!(
                status["containerStatuses"][0]["state"]["waiting"]["reason"].as_str(),
                waiting,
                "{pod}"
            );
            pod["status"] = status;
            assert_eq!(next(&pod, &broken, Timestamp::now()), None);
        }
    }
}
