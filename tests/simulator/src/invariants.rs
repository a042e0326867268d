//! The manual's promises, checked at each of the host's writes. Nothing here calls a decision of the core.

mod deletes;
pub(crate) mod fleet;
pub(crate) mod loading;
pub(crate) mod ready;
pub(crate) mod secrets;
pub(crate) mod stalls;
mod steps;
pub(crate) mod suspension;
mod windows;

use davit_engine::k8s::Object;
use davit_engine::ports::Write;
use davit_harness::MemoryWorld;
use serde_json::Value;

use crate::ledger::{AddonRecord, Installation, Ledger, Reconcile};
use crate::plan::Feature;
use crate::plugin::{self, Input};
use crate::scene::{self, Scene};
use crate::violation::Verdict;

/// All that an invariant can look at while an Addon is reconciled.
pub(crate) struct Checker<'a> {
    pub(crate) world: &'a MemoryWorld,
    pub(crate) scene: &'a Scene,
    pub(crate) ledger: &'a mut Ledger,
    pub(crate) reconcile: &'a Reconcile,
}

impl Checker<'_> {
    fn record(&mut self) -> &mut AddonRecord {
        self.ledger.addons.entry(self.reconcile.addon.name().into()).or_default()
    }

    fn installation(&mut self) -> &mut Installation {
        let Reconcile { subject, cluster, .. } = self.reconcile;
        self.record().on(subject, cluster)
    }

    /// Checks and records a write to the target that has taken effect.
    pub(crate) fn target_written(&mut self, write: &Write, result: Option<&Object>) -> Verdict {
        let before = self.reconcile.overwritten.as_ref();
        if let Some(before) = before {
            deletes::check_not_foreign(before)?;
        }
        match (write, before, result) {
            (Write::Delete { .. }, Some(deleted), _) => self.check_delete(deleted),
            (Write::Create(_) | Write::Apply(_), _, Some(stored)) => {
                fleet::check_own_values(self.scene, &self.reconcile.subject, stored)?;
                ready::check_mirrored(self.scene, stored)?;
                if stored.name().ends_with("-config") {
                    let input = Input::shown_by(stored);
                    self.installation().applied = Some(input);
                }
                if before.is_some() { Ok(()) } else { self.created(stored) }
            }
            (Write::MergePatch(..) | Write::JsonPatch(..), Some(before), Some(after)) => {
                self.patched(write, before, after)
            }
            _ => Ok(()),
        }
    }

    fn created(&mut self, object: &Object) -> Verdict {
        let Reconcile { subject, cluster, .. } = self.reconcile;
        self.installation().created.insert(object.uid().into());
        match object.kind() {
            "Job" => return self.job_created(object),
            "Namespace" => return self.check_namespace_creation(),
            "Deployment" if self.scene.has(Feature::WorkloadObject) => {
                let lock = plugin::reference("ConfigMap", subject.instance, "lock");
                if scene::create_if_absent(cluster, Object::named(&lock)).is_ok() {
                    self.installation().created.extend(cluster.get(&lock).map(|lock| lock.uid().into()));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Checks and records a write of the Addon's status that has taken effect.
    pub(crate) fn status_written(&mut self, addon: &Object) -> Verdict {
        self.check_stall(addon)?;
        self.ledger.fleet.addon_reported(addon, self.world.now());
        let revisions = addon.at("/status/revisions");
        if !revisions["failed"].is_null() && revisions["failed"] != revisions["applied"] {
            // The upgrade is rolled back, so a later try runs all steps again.
            self.installation().return_to(0);
        }
        let version = plugin::version_number(addon.text("/status/version"));
        if !is_true(addon, "Ready") {
            self.became_healthy(version);
            return Ok(());
        }
        if !self.reconcile.is_disturbed {
            ready::check(self.world, self.scene, self.ledger, &self.reconcile.subject, addon)?;
        }
        self.became_ready(version)
    }
}

/// The condition of this type; null if there is none.
pub(crate) fn condition<'a>(resource: &'a Object, kind: &str) -> &'a Value {
    resource.items("/status/conditions").iter().find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

pub(crate) fn is_true(resource: &Object, kind: &str) -> bool {
    condition(resource, kind)["status"] == "True"
}

/// Whether the status is about the spec as it is now.
pub(crate) fn is_current(resource: &Object) -> bool {
    resource.at("/status/observedGeneration").as_i64() == resource.generation()
}
