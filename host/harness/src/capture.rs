//! Captures a live Addon as a scenario, and restores one in a simulation.
//!
//! | Module | Holds |
//! |---|---|
//! | `format` | What the scenario file has under `captured` |
//! | `recorder` | A world that notes what is read through it |
//! | `objects`, `revisions` | What is kept of each, and in which form |
//! | `secrets`, `stand_ins` | Which texts are secret, and what replaces them |
//! | `same_render` | Tells a render that differs by its stand-ins from one that a fix has changed |
//! | `restore` | Gives a simulation the captured state |

mod format;
mod objects;
mod recorder;
mod restore;
mod revisions;
mod same_render;
mod secrets;
mod stand_ins;

use std::collections::BTreeSet;
use std::path::Path;

use davit_api::{AddonStatus, Condition, Problem, Reason};
use davit_engine::addon::{self, Survey};
use davit_engine::k8s::{Discovery, Object};
use davit_engine::ports::{Settings, World};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::format::Captured;
use self::recorder::{Reads, Recorder};
use self::secrets::Secrets;
use crate::scenario::Scenario;
use crate::server::ApiOverrides;

/// How often the Addon is read again if its status moves on during a capture.
const MAX_ATTEMPTS: usize = 3;

/// Why an Addon cannot be captured.
#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    /// Without its revisions it is not known which texts are secret.
    #[error("{0}; a capture needs to list the Secrets in the host's namespace")]
    Revisions(Problem),
    /// The user has named another host than the Addon's.
    #[error("its revisions are not in {0}; check --host-namespace and --installation")]
    NoRevisions(String),
    /// The host reaches the target cluster, and the command does not.
    #[error("its cluster cannot be read from here: {0}")]
    Target(Problem),
    /// No host has written a status.
    #[error("it has no status yet; check that a host is running")]
    NoStatus,
    /// A name was given to reveal that no secret has.
    #[error("--reveal {0}: no secret has that name; the key standIns of a capture lists the names")]
    UnknownSecret(String),
    /// The result cannot be written as a scenario, or not be read again.
    #[error("the scenario would be unreadable: {0}")]
    Unreadable(String),
}

/// How much of `status.reason` a captured scenario expects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    /// The word, such as `HookFailed`.
    Reason,
    /// The message too. That may lag behind the objects, so it is for a capture whose replay has been tried.
    Message,
}

/// A live Addon with all that it depends on, and with a stand-in for every secret.
pub struct Capture {
    /// What could not be read, or has been left out or left in.
    pub warnings: Vec<String>,
    kubernetes: String,
    captured: Captured,
}

impl Capture {
    /// Only reads from `world`. The secrets that are named in `revealed` get no stand-in.
    pub async fn take(
        world: &dyn World,
        settings: &Settings,
        mut addon: Object,
        revealed: &[String],
    ) -> Result<Self, CaptureError> {
        let mut attempts = 1;
        loop {
            let (recorder, time) = (Recorder::new(world), world.now());
            let survey =
                addon::survey(&recorder, settings, addon.clone()).await.map_err(CaptureError::Revisions)?;
            let latest = world.hub().read(&(&addon.reference()).into()).await.unwrap_or_default().pop();
            match latest.filter(|latest| state(latest) != state(&addon)) {
                Some(latest) if attempts < MAX_ATTEMPTS => (addon, attempts) = (latest, attempts + 1),
                changed => {
                    let mut reads = recorder.into_reads();
                    let warning =
                        "the Addon kept changing while it was read, so its objects may be ahead of it";
                    reads.warnings.extend(changed.map(|_| warning.into()));
                    return Self::new(&addon, survey, reads, settings, time, revealed);
                }
            }
        }
    }

    fn new(
        addon: &Object,
        survey: Survey,
        mut reads: Reads,
        settings: &Settings,
        time: Timestamp,
        revealed: &[String],
    ) -> Result<Self, CaptureError> {
        let status: AddonStatus = addon.status();
        let reason = status.condition(Condition::READY).ok_or(CaptureError::NoStatus)?.cause().reason;
        if survey.revisions.is_empty() && status.revisions.applied.is_some() {
            return Err(CaptureError::NoRevisions(settings.namespace.clone()));
        }
        let damaged = survey.revisions.iter().filter_map(|revision| revision.as_ref().err());
        reads.warnings.extend(damaged.map(|problem| format!("left out: {problem}")));
        let discovery = target_apis(&survey, reason, &mut reads.warnings)?;
        let objects = objects::select(addon, &survey.layers, &mut reads);

        // A retry that is already due would move the replay on from the status that it is to show.
        let retry_at = status.progress.as_ref().and_then(|progress| progress.retry_at.as_ref());
        let latest = retry_at.and_then(|at| at.0.checked_sub(SignedDuration::from_secs(1)).ok());
        let raw = json!({
            "addon": objects::subject(addon),
            "objects": objects,
            "revisions": revisions::describe(&survey, &discovery.api_versions()),
        });
        let mut secrets = Secrets::find(&raw, &survey.layers, reads.public_words, revealed)?;
        let mut parts = secrets.replace_all(raw);
        reads.warnings.extend(secrets.warnings());
        // Both name objects, whose names may have been made from a secret.
        let warnings = reads.warnings.iter().map(|warning| secrets.replace_text(warning)).collect();
        let drifted = survey.drifted.iter().map(|target| secrets.replace_text(&target.to_string())).collect();
        revisions::abbreviate(&mut parts["revisions"]);
        let part = |name: &str| parts[name].clone();
        let unreadable = |_| CaptureError::Unreadable("a secret is also one of Davit's own words".into());
        let captured = Captured {
            time: latest.map_or(time, |latest| latest.min(time)),
            installation: settings.installation.clone(),
            host_namespace: settings.namespace.clone(),
            is_unreachable: reason == Reason::ClusterUnreachable,
            stand_ins: secrets.into_stand_ins(),
            addon: serde_json::from_value(part("addon")).map_err(unreadable)?,
            objects: serde_json::from_value(part("objects")).map_err(unreadable)?,
            drifted,
            revisions: serde_json::from_value(part("revisions")).map_err(unreadable)?,
            apis: ApiOverrides::of(&discovery),
        };
        Ok(Self { warnings, kubernetes: discovery.kubernetes_version, captured })
    }

    /// The Addon's status, as far as it may be shown.
    pub fn status(&self) -> AddonStatus {
        self.captured.addon.status()
    }

    /// The scenario's file, and the scenario as that is read again.
    pub fn scenario(&self, path: &Path, expect: Expect) -> Result<(String, Scenario), CaptureError> {
        #[derive(Serialize)]
        struct File<'a> {
            scenario: String,
            kubernetes: &'a str,
            steps: Value,
            captured: &'a Captured,
        }
        let status = self.status();
        let mut expected = json!({"phase": status.phase});
        expected["reason"] = match (expect, status.reason.split_once(": ")) {
            (Expect::Reason, Some((word, _))) => word.into(),
            _ => status.reason.as_str().into(),
        };
        if let Some(ready) = status.condition(Condition::READY) {
            expected["conditions"] =
                json!({Condition::READY: {"status": ready.status, "reason": ready.reason}});
        }
        let file = File {
            scenario: format!("{} as it was at {:.0}", self.captured.addon.reference(), self.captured.time),
            kubernetes: &self.kubernetes,
            steps: json!(["restore", {"expect": expected}]),
            captured: &self.captured,
        };
        let unreadable = |error: &dyn std::error::Error| CaptureError::Unreadable(error.to_string());
        let text = davit_yaml::to_string(&file).map_err(|error| unreadable(&error))?;
        let scenario =
            Scenario::parse(path, text.clone().into_bytes()).map_err(|error| unreadable(&error))?;
        Ok((text, scenario))
    }
}

/// What must stay the same while an Addon is captured.
fn state(addon: &Object) -> impl PartialEq {
    let AddonStatus { phase, revisions, progress, .. } = addon.status();
    let stage = progress.map(|progress| (progress.stages_done, progress.attempt, progress.failure));
    (addon.generation(), phase, revisions, stage)
}

/// It is enough to know the version of a cluster that the host does not reach either.
fn target_apis(
    survey: &Survey,
    reason: Reason,
    warnings: &mut BTreeSet<String>,
) -> Result<Discovery, CaptureError> {
    use Reason::{ClusterMissing, ClusterUnreachable, ServiceAccountRequired};
    match &survey.discovery {
        Ok(discovery) => {
            let failing = discovery.failing_groups.iter();
            warnings.extend(failing.map(|group| format!("the API group {group} does not answer")));
            Ok(Discovery::clone(discovery))
        }
        Err(problem) if matches!(reason, ClusterMissing | ClusterUnreachable | ServiceAccountRequired) => {
            warnings.insert(format!("nothing of its cluster is captured: {problem}"));
            let known = survey.revisions.iter().flatten().last().map(|it| &it.render.context.cluster);
            Ok(Discovery::built_in(known.map_or(Discovery::DEFAULT_VERSION, |it| &it.kubernetes_version)))
        }
        Err(problem) => Err(CaptureError::Target(problem.clone())),
    }
}
