//! A revision: everything needed to apply, repair, roll back to or remove one render, with no plugin.

pub(crate) mod history;
pub(crate) mod storage;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use davit_api::{AddonSpec, AddonStatus, EquivalentPlugin, Problem, Requests, keys};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::addon::ownership::Mark;
use crate::k8s::{Object, ObjectRef};
use crate::plugin::{Context, Step, StepAction};
use crate::render::manifest::options::ObjectOptions;
use crate::render::manifest::order::{ApplyOrder, Tier};
use crate::render::manifest::{Manifest, WorkloadCreated};

/// Stored before anything of it is applied, and never changed. It holds secrets, so it has no `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// From 1. Number 0 holds what was in the cluster before an adoption.
    pub number: i64,
    /// When it was made.
    pub created: Timestamp,
    /// Why it was made.
    pub purpose: Purpose,
    /// The plugin's result.
    pub render: Render,
    /// The plugin's upgrade steps.
    pub steps: Vec<Step>,
    pub(crate) lineage: String,
    /// What earlier revisions may have left in the cluster and this one does not want.
    pub(crate) inherited: Vec<InventoryEntry>,
    /// What was in the cluster before the Addon came to it.
    pub(crate) found: Vec<PreexistingObject>,
    /// The namespaces and names of the Helm releases that adopted objects came from.
    pub(crate) helm_releases: BTreeSet<(String, String)>,
    /// The last revision that had been healthy when this one was made.
    pub healthy_before: Option<i64>,
    /// `status.version` and `status.handled` when this revision was made, from which a lost status is
    /// rebuilt.
    pub(crate) version_before: String,
    pub(crate) requests: Requests,
}

/// Why a revision was made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    /// A copy of the live objects, taken before they were adopted.
    Baseline,
    /// No earlier revision was ever applied whole.
    Install,
    /// The input changed.
    Upgrade,
    /// Returns to an earlier render.
    Rollback {
        /// The revision that it repeats.
        to: i64,
        /// The revision that the spec stood for, which is not tried again.
        rejected: i64,
        /// Why.
        cause: Problem,
    },
}

/// A plugin's result, and what it was given.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Render {
    /// The release of the plugin.
    pub plugin_version: semver::Version,
    /// Its digest.
    pub plugin_digest: String,
    /// Exactly what it was called with.
    pub context: Context,
    /// The objects.
    pub manifest: Manifest,
    /// A digest of the values before defaults, which a plugin's next release may change.
    pub(crate) given_values: String,
    /// The context's kept values, and those that the call added.
    pub(crate) kept: BTreeMap<String, String>,
    /// The values that came from Secrets, to be masked also after those have changed.
    pub(crate) secret_values: BTreeSet<String>,
}

impl Render {
    /// Whether `spec` asks for this render, as far as that can be told without calling the plugin.
    pub(crate) fn matches_spec(&self, spec: &AddonSpec, given_values: &str, status: &AddonStatus) -> bool {
        let unset_or = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        let is_same_release =
            unset_or(spec.plugin_version.trim_start_matches('v'), &self.plugin_version.to_string())
                && unset_or(&spec.plugin_digest, &self.plugin_digest);
        self.given_values == given_values
            && unset_or(&spec.version, &self.context.version)
            && unset_or(&spec.target_namespace, &self.context.target_namespace)
            && (is_same_release || status.equivalent_plugins.contains(&self.equivalent(spec)))
    }

    /// Records that the release which `spec` pins gives this render too.
    pub(crate) fn note_equivalent(&self, spec: &AddonSpec, status: &mut AddonStatus) {
        const KEPT: usize = 5;
        let (known, pinned) = (&mut status.equivalent_plugins, self.equivalent(spec));
        if !pinned.digest.is_empty() && pinned.digest != self.plugin_digest && !known.contains(&pinned) {
            known.insert(0, pinned);
            known.truncate(KEPT);
        }
    }

    /// Names the render by its context's revision number, which a rollback does not change.
    fn equivalent(&self, spec: &AddonSpec) -> EquivalentPlugin {
        EquivalentPlugin { digest: spec.plugin_digest.clone(), revision: self.context.revision.cast_signed() }
    }
}

/// One object of the inventory: the objects that may be in the cluster because of this Addon.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct InventoryEntry {
    pub(crate) target: ObjectRef,
    pub(crate) place: ApplyOrder,
    /// Whether it is orphaned rather than deleted.
    pub(crate) keep: bool,
}

impl InventoryEntry {
    pub(crate) fn of(object: &Object) -> Self {
        Self {
            target: object.reference(),
            place: ApplyOrder::of(object),
            keep: ObjectOptions::of(object).keep,
        }
    }

    pub(crate) fn is_created_by_workload(&self) -> bool {
        self.place.tier == Tier::CreatedByWorkload
    }

    pub(crate) fn is_admission_webhook(&self) -> bool {
        self.target.group() == "admissionregistration.k8s.io"
    }

    /// The reverse of the apply order, except that admission webhooks go first: one without its backend would
    /// block the other deletions.
    pub(crate) fn deletion_order(&self) -> Reverse<(bool, ApplyOrder)> {
        Reverse((self.is_admission_webhook(), self.place))
    }
}

/// An object that existed before the revision, which may adopt it as long as its UID and owner stay the same.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PreexistingObject {
    pub(crate) target: ObjectRef,
    uid: String,
    owner: Option<String>,
    revision: Option<String>,
}

impl PreexistingObject {
    pub(crate) fn of(live: &Object) -> Self {
        let annotation = |key| live.annotation(key).map(str::to_owned);
        Self {
            target: live.reference(),
            uid: live.uid().into(),
            owner: annotation(keys::OWNER),
            revision: annotation(keys::REVISION),
        }
    }
}

/// Where a new revision comes in an Addon's history.
pub(crate) struct RevisionBasis<'a> {
    pub(crate) number: i64,
    pub(crate) previous: Option<&'a Revision>,
    pub(crate) status: &'a AddonStatus,
    /// Used if there is no previous revision.
    pub(crate) new_lineage: String,
    pub(crate) now: Timestamp,
}

impl Revision {
    /// The revision that follows `after.previous`. It inherits that revision's inventory.
    pub(crate) fn new(purpose: Purpose, render: Render, steps: Vec<Step>, after: RevisionBasis) -> Self {
        let RevisionBasis { number, previous, status, new_lineage, now } = after;
        let mut revision = Self {
            number,
            created: now,
            purpose,
            render,
            steps,
            lineage: new_lineage,
            inherited: Vec::new(),
            found: Vec::new(),
            helm_releases: BTreeSet::new(),
            healthy_before: status.revisions.healthy,
            version_before: status.version.clone(),
            requests: status.handled.clone(),
        };
        if let Some(previous) = previous {
            revision.lineage.clone_from(&previous.lineage);
            revision.helm_releases.clone_from(&previous.helm_releases);
            if !previous.was_healthy(status) {
                revision.found.clone_from(&previous.found);
            }
            revision.inherited = without(previous.inventory(status), &revision.wanted());
        }
        revision
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark { lineage: self.lineage.clone(), number: self.number }
    }

    /// Every object that may be in the cluster because of this Addon.
    ///
    /// Adopted objects are marked to be kept until the revision has been healthy, so a failed adoption never
    /// deletes them.
    pub(crate) fn inventory(&self, status: &AddonStatus) -> Vec<InventoryEntry> {
        let mut entries = self.wanted();
        entries.extend(self.unwanted(status));
        if !self.was_healthy(status) {
            for entry in &mut entries {
                entry.keep |=
                    self.found.iter().any(|found| found.target.identity() == entry.target.identity());
            }
        }
        entries
    }

    /// What is still to be pruned: inherited objects, and those that only a step applied.
    pub(crate) fn unwanted(&self, status: &AddonStatus) -> Vec<InventoryEntry> {
        if status.revisions.pruned == Some(self.number) {
            return Vec::new();
        }
        let temporary = self.applied_by_steps().map(InventoryEntry::of).collect();
        let temporary = without(without(temporary, &self.wanted()), &self.inherited);
        [self.inherited.clone(), temporary].concat()
    }

    /// Every object that applying this revision writes.
    pub(crate) fn written_objects(&self) -> impl Iterator<Item = &Object> {
        self.render.manifest.objects.iter().chain(&self.render.manifest.hooks).chain(self.applied_by_steps())
    }

    /// Whether `live` is still just as it was found.
    pub(crate) fn may_adopt(&self, live: &Object) -> bool {
        self.found.contains(&PreexistingObject::of(live))
    }

    /// The context for judging this revision's health.
    pub(crate) fn health_context(&self) -> Context {
        Context { kept: self.render.kept.clone(), ..self.render.context.clone() }
    }

    fn was_healthy(&self, status: &AddonStatus) -> bool {
        status.revisions.healthy == Some(self.number)
    }

    fn applied_by_steps(&self) -> impl Iterator<Item = &Object> {
        self.steps.iter().filter_map(|step| match &step.action {
            StepAction::Apply(object) => Some(object),
            _ => None,
        })
    }

    fn wanted(&self) -> Vec<InventoryEntry> {
        let manifest = &self.render.manifest;
        let mut entries: Vec<_> =
            manifest.objects.iter().chain(&manifest.hooks).map(InventoryEntry::of).collect();
        // Every wave's workloads must be gone before what they create is removed.
        let wave = entries.iter().map(|entry| entry.place.wave).min().unwrap_or(0);
        let place = ApplyOrder { wave, tier: Tier::CreatedByWorkload };
        let entry = |WorkloadCreated { target, keep }| InventoryEntry { target, place, keep };
        entries.extend(manifest.created_by_workload.iter().cloned().map(entry));
        entries
    }
}

fn without(mut entries: Vec<InventoryEntry>, others: &[InventoryEntry]) -> Vec<InventoryEntry> {
    let others: BTreeSet<_> = others.iter().map(|entry| entry.target.identity()).collect();
    entries.retain(|entry| !others.contains(&entry.target.identity()));
    entries
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{object, revision_after};

    fn names(entries: Vec<InventoryEntry>) -> Vec<(String, bool)> {
        entries.into_iter().map(|entry| (entry.target.name, entry.keep)).collect()
    }

    fn config(name: &str) -> Object {
        object(&format!("v1/ConfigMap/{name}"), json!({}))
    }

    #[test]
    fn an_object_stays_in_the_inventory_until_it_is_pruned() {
        let mut status = AddonStatus::default();
        let first = revision_after(None, &status, vec![config("a"), config("b")]);
        let second = revision_after(Some(&first), &status, vec![config("b")]);
        let third = revision_after(Some(&second), &status, vec![config("c")]);
        assert_eq!(names(third.unwanted(&status)), [("b".into(), false), ("a".into(), false)]);

        status.revisions.pruned = Some(2);
        let third = revision_after(Some(&second), &status, vec![config("c")]);
        assert_eq!(names(third.unwanted(&status)), [("b".into(), false)]);
    }

    #[test]
    fn a_webhook_goes_before_even_a_later_wave() {
        let late = object("v1/ConfigMap/late", json!({"metadata": {"annotations": {keys::WAVE: "1"}}}));
        let webhook = object("admissionregistration.k8s.io/v1/MutatingWebhookConfiguration/w", json!({}));
        assert!(
            [webhook, late, config("early")]
                .is_sorted_by_key(|object| InventoryEntry::of(object).deletion_order())
        );
    }

    #[test]
    fn a_new_api_version_is_the_same_object() {
        let status = AddonStatus::default();
        let scaler =
            |version| vec![object(&format!("autoscaling/{version}/HorizontalPodAutoscaler/h"), json!({}))];
        let first = revision_after(None, &status, scaler("v1"));
        assert_eq!(revision_after(Some(&first), &status, scaler("v2")).unwanted(&status), []);
    }

    #[test]
    fn an_adopted_object_is_kept_until_the_adoption_was_healthy() {
        let mut status = AddonStatus::default();
        let mut adoption = revision_after(None, &status, vec![config("a")]);
        adoption.found.push(PreexistingObject::of(&config("a")));
        assert_eq!(names(adoption.inventory(&status)), [("a".into(), true)]);
        status.revisions.healthy = Some(1);
        assert_eq!(names(adoption.inventory(&status)), [("a".into(), false)]);
    }
}
