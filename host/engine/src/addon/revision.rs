//! A revision: everything needed to apply, repair, roll back to or remove one render, with no plugin.

pub(crate) mod earlier;
pub(crate) mod history;
mod inventory;
mod kept_marks;
mod render;
pub(crate) mod stage_list;
pub(crate) mod storage;
mod unpacked;

use std::collections::BTreeSet;

use davit_api::{AddonStatus, Problem, Requests};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::earlier::EarlierRenders;
use self::inventory::without;
pub(crate) use self::inventory::{InventoryEntry, PreexistingObject};
pub(crate) use self::kept_marks::KeptMarks;
pub use self::render::Render;
use self::stage_list::StageList;
use crate::addon::ownership::Mark;
use crate::k8s::{Object, ObjectRef};
use crate::plugin::{Context, Previous, Step, StepAction};
use crate::render::manifest::WorkloadCreated;
use crate::render::manifest::helm_hook::HelmHook;
use crate::render::manifest::options::deletes_itself;
use crate::render::manifest::order::{ApplyOrder, Tier};
use crate::status::redact::Redactor;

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
    /// None if Davit 0.1.0 made this revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) earlier: Option<EarlierRenders>,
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

    // Davit 0.1.0 stored none of the following.
    /// The UID of the Addon. An Addon with another UID was restored from a backup.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) addon_uid: String,
    /// The UID that the target cluster had at the first install there. Revisions with the same value form
    /// the history of one cluster.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) cluster: String,
    /// The stages, which `status.progress.stagesDone` counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stages: Option<StageList>,
    /// What the cluster is being moved from. None for a first install.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) base: Option<Base>,
    /// For a first install that adopts objects with steps: the base of those steps. Once they are done, it moves
    /// on as that of an upgrade does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) adoption: Option<Base>,
    /// The newest earlier revision that began an irreversible step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) last_irreversible: Option<i64>,
    /// Objects that are rendered as created by the workload, but existed before the Addon named them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) foreign: Vec<ObjectRef>,
    /// A digest of `spec.healthChecks` when this revision was made; empty if there were none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) health_checks_digest: String,
    /// A chart's hooks that only earlier revisions rendered. As in Helm, no upgrade prunes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) earlier_hooks: Vec<InventoryEntry>,
    /// Where the image rules have probably not done all that was meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) image_warnings: Vec<Problem>,
    /// A digest of `spec.ignoreFields` when this revision was made; empty if there were none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) ignore_fields_digest: String,
    #[serde(default, skip_serializing_if = "KeptMarks::is_empty")]
    pub(crate) kept_marks: KeptMarks,
}

/// The last revision whose upgrade steps all finished, and what the revisions since have done.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Base {
    pub(crate) number: i64,
    pub(crate) version: String,
    pub(crate) values: Value,
    /// Those of the values that must be masked.
    pub(crate) secret_values: BTreeSet<String>,
    /// Whether a revision since has applied an object, or begun a step that writes.
    pub(crate) has_moved: bool,
    /// Whether one has begun an irreversible step.
    pub(crate) is_irreversible: bool,
    /// The steps that those revisions have begun.
    pub(crate) steps: Vec<StepRecord>,
    /// Whether it stands for the objects as they were before an adoption.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_baseline: bool,
}

impl Base {
    pub(crate) fn at(revision: &Revision) -> Self {
        let Render { context, secret_values, .. } = &revision.render;
        Self {
            number: revision.number,
            version: context.version.clone(),
            values: context.values.clone(),
            secret_values: secret_values.clone(),
            is_baseline: revision.render.is_baseline(),
            ..Self::default()
        }
    }

    pub(crate) fn before_adoption() -> Self {
        Self { is_baseline: true, ..Self::default() }
    }
}

/// An upgrade step that a revision began before newer input replaced that revision.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StepRecord {
    /// Equal for two steps that do the same job, even if the values have changed a detail of it.
    pub(crate) id: String,
    /// A digest of the whole step.
    pub(crate) content: String,
    /// The `davit.dev/step` annotation that it leaves on its object.
    pub(crate) marker: String,
    pub(crate) finished: bool,
    /// For a `run-job` step, the marker of the run that was under way or due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) run: Option<String>,
    /// The object that it writes. None for a wait or a Job, whose effect no later step undoes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) target: Option<ObjectRef>,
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
            earlier: Some(EarlierRenders::default()),
            inherited: Vec::new(),
            found: Vec::new(),
            helm_releases: BTreeSet::new(),
            healthy_before: status.revisions.healthy,
            version_before: status.version.clone(),
            requests: status.handled.clone(),
            addon_uid: String::new(),
            cluster: status.cluster_uid.clone(),
            stages: None,
            base: None,
            adoption: None,
            last_irreversible: None,
            foreign: Vec::new(),
            health_checks_digest: String::new(),
            earlier_hooks: Vec::new(),
            image_warnings: Vec::new(),
            ignore_fields_digest: String::new(),
            kept_marks: KeptMarks::default(),
        };
        if let Some(previous) = previous {
            revision.lineage.clone_from(&previous.lineage);
            revision.earlier = Some(EarlierRenders::after(previous, &revision.render.manifest, status));
            revision.helm_releases.clone_from(&previous.helm_releases);
            if !previous.was_healthy(status) {
                revision.found.clone_from(&previous.found);
            }
            revision.cluster.clone_from(&previous.cluster);
            let inventory = previous.inventory(status);
            let named = inventory.iter().filter(|entry| entry.is_created_by_workload());
            let foreign = named.filter(|entry| previous.is_foreign(&entry.target));
            revision.foreign = foreign.map(|entry| entry.target.clone()).collect();
            let wanted = revision.wanted();
            revision.earlier_hooks = without(previous.lasting_hooks(), &wanted);
            revision.inherited = without(without(inventory, &wanted), &revision.earlier_hooks);
        }
        revision
    }

    /// Makes `redactor` mask every secret that this revision holds.
    pub fn add_secrets_to(&self, redactor: &mut Redactor) {
        let render = &self.render;
        redactor.add_secrets(self.written_objects());
        redactor.add_secrets(render.context.lookups.iter().flat_map(|lookup| &lookup.objects));
        let earlier = self.steps_base().into_iter().flat_map(|base| &base.secret_values);
        render.kept.values().chain(&render.secret_values).chain(earlier).for_each(|it| redactor.add(it));
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark { lineage: self.lineage.clone(), number: self.number }
    }

    /// The revision that `live` is at, going by its mark. None unless that is this one or an earlier one.
    pub(crate) fn number_of(&self, live: &Object) -> Option<i64> {
        let mark = Mark::on(live).filter(|mark| self.mark().knows(mark))?;
        Some(if mark.number == self.number {
            mark.number
        } else {
            self.kept_marks.resolve(live, mark.number)
        })
    }

    /// Whether this revision has applied `live`, or had nothing to change in it.
    pub(crate) fn is_applied_to(&self, live: &Object) -> bool {
        self.number_of(live) == Some(self.number)
    }

    /// Every object that may be in the cluster because of this Addon.
    ///
    /// Adopted objects are marked to be kept until the revision has been healthy, so a failed adoption never
    /// deletes them.
    pub(crate) fn inventory(&self, status: &AddonStatus) -> Vec<InventoryEntry> {
        let mut entries = self.wanted();
        entries.extend(self.unwanted(status));
        entries.extend_from_slice(&self.earlier_hooks);
        if !self.was_healthy(status) {
            let found: BTreeSet<_> = self.found.iter().map(|found| found.target.identity()).collect();
            for entry in &mut entries {
                entry.keep |= found.contains(&entry.target.identity());
            }
        }
        entries
    }

    /// What goes before the post-delete hooks run. Those may use a ServiceAccount, a role or a ConfigMap that
    /// another hook of the chart has left.
    pub(crate) fn inventory_before_hooks(&self, status: &AddonStatus) -> Vec<InventoryEntry> {
        let mut spared = self.lasting_hooks();
        spared.retain(|entry| matches!(entry.place.tier, Tier::Identity | Tier::Configuration));
        without(self.inventory(status), &spared)
    }

    /// The chart's hooks, of this revision and earlier ones, that stay until the addon is removed.
    fn lasting_hooks(&self) -> Vec<InventoryEntry> {
        let lasting =
            self.hooks_without_twin().filter(|it| HelmHook::of(it).is_some() && !deletes_itself(it));
        lasting.map(InventoryEntry::of).chain(self.earlier_hooks.iter().cloned()).collect()
    }

    /// An object that is also rendered as a hook is pruned and removed by its own rules.
    fn hooks_without_twin(&self) -> impl Iterator<Item = &Object> {
        let manifest = &self.render.manifest;
        manifest.hooks.iter().filter(|hook| manifest.find(&hook.reference()).is_none())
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

    /// What is wrong with the `davit.dev/*` annotations of those objects.
    pub(crate) fn unknown_annotations(&self) -> impl Iterator<Item = String> {
        self.written_objects().flat_map(crate::render::unknown_annotations)
    }

    /// Whether `live` is still just as it was found.
    pub(crate) fn may_adopt(&self, live: &Object) -> bool {
        self.found.contains(&PreexistingObject::of(live))
    }

    /// Whether a `run-job` step has a Job of the same name as `live`.
    pub(crate) fn runs_job_named_as(&self, live: &Object) -> bool {
        let is_named = |job: &Object| job.reference().refers_to(live);
        self.steps.iter().any(|step| matches!(&step.action, StepAction::RunJob { job, .. } if is_named(job)))
    }

    /// Whether an object that is rendered as created by the workload was there before, and so is not.
    pub(crate) fn is_foreign(&self, target: &ObjectRef) -> bool {
        // Davit 0.1.0 listed those in `found`.
        let found = if self.stages.is_none() { self.found.as_slice() } else { &[] };
        let mut foreign = self.foreign.iter().chain(found.iter().map(|found| &found.target));
        foreign.any(|other| other.identity() == target.identity())
    }

    /// Whether it was made for the cluster with this UID. Davit 0.1.0 did not record that.
    pub(crate) fn is_for_cluster(&self, uid: &str) -> bool {
        self.cluster.is_empty() || self.cluster == uid
    }

    /// Whether it is the first to be applied to its cluster. On a recreated one, that may be a rollback.
    pub(crate) fn is_first_install(&self) -> bool {
        match self.purpose {
            Purpose::Install | Purpose::Baseline => true,
            Purpose::Upgrade | Purpose::Rollback { .. } => self.stages.is_some() && self.base.is_none(),
        }
    }

    /// What its steps lead away from.
    pub(crate) fn steps_base(&self) -> Option<&Base> {
        self.adoption.as_ref().or(self.base.as_ref())
    }

    /// Whether its steps are those of an adoption. That holds too after a rollback to revision 0.
    pub(crate) fn is_adopting(&self) -> bool {
        self.render.upgrade_on_adoption && self.steps_base().is_some_and(|base| base.is_baseline)
    }

    /// What the plugin is told that this revision replaces.
    pub(crate) fn previous(&self) -> Previous {
        let base = self.steps_base().cloned().filter(|_| !self.is_adopting());
        let Base { version, values, .. } = base.unwrap_or_default();
        Previous { version, values }
    }

    /// The inventory's entry for `live`; or if it has none, what the object's own annotations say.
    pub(crate) fn entry_for(&self, live: &Object, status: &AddonStatus) -> InventoryEntry {
        let listed = self.inventory(status).into_iter().find(|entry| entry.target.refers_to(live));
        listed.unwrap_or_else(|| InventoryEntry::of(live))
    }

    /// The context for the calls that follow the render: it has the values that the render kept.
    pub(crate) fn context_after_render(&self) -> Context {
        Context { kept: self.render.kept.clone(), ..self.render.context.clone() }
    }

    fn was_healthy(&self, status: &AddonStatus) -> bool {
        status.revisions.healthy == Some(self.number)
    }

    fn applied_by_steps(&self) -> impl Iterator<Item = &Object> {
        self.steps.iter().filter_map(|step| step.action.object())
    }

    fn wanted(&self) -> Vec<InventoryEntry> {
        let manifest = &self.render.manifest;
        let mut entries: Vec<_> =
            manifest.objects.iter().chain(self.hooks_without_twin()).map(InventoryEntry::of).collect();
        // Every wave's workloads must be gone before what they create is removed.
        let wave = entries.iter().map(|entry| entry.place.wave).min().unwrap_or(0);
        let place = ApplyOrder { wave, tier: Tier::CreatedByWorkload };
        let entry = |WorkloadCreated { target, keep }| InventoryEntry { target, place, keep };
        entries.extend(manifest.created_by_workload.iter().cloned().map(entry));
        entries
    }
}

#[cfg(test)]
mod tests {
    use davit_api::keys;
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
    fn a_revision_without_patches_or_image_rules_stores_nothing_about_them() {
        let stored = json!(revision_after(None, &AddonStatus::default(), vec![config("a")]));
        let fields: Vec<_> = stored["render"].as_object().unwrap().keys().collect();
        let expected =
            ["context", "givenValues", "kept", "manifest", "pluginDigest", "pluginVersion", "secretValues"];
        assert_eq!(
            (fields, stored.get("imageWarnings")),
            (expected.map(String::from).iter().collect(), None)
        );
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
