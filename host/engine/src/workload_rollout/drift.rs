//! Tells whether someone else has changed the target workload, and chooses the write that undoes it.
//!
//! As for an Addon's objects, drift is a field of the revision that Davit no longer owns. What others add is
//! left alone. The size is compared by value, because batches change it with patches.

use davit_api::Problem;

use super::resource::ParsedRollout;
use super::template::WorkloadTemplate;
use super::workload::{Workload, partition_path};
use crate::k8s::managed_fields::transfer::{ApplyKind, fold_patch, reclaim_patch};
use crate::k8s::{Object, managed_fields};
use crate::ports::Write;

/// The replicas that a workload should have once its rollout has succeeded with `total` of them.
pub(super) fn settled_size(rollout: &ParsedRollout, target: &Workload<'_>, total: u32) -> u32 {
    let is_left_to_others = !rollout.has_size() || managed_fields::is_autoscaled(target.object);
    if is_left_to_others && target.replicas > 0 { target.replicas } else { total }
}

/// The fields of the revision that Davit has lost in the target.
pub(super) struct LostFields<'a> {
    live: &'a Object,
    /// The object to apply in order to get them back.
    pub(super) desired: Object,
    paths: Vec<Vec<String>>,
}

/// What to do about [`LostFields`].
pub(super) enum RepairAction {
    /// Write this, then look again.
    Prepare(Write),
    Finish(Write),
    Refused(Problem),
}

impl<'a> LostFields<'a> {
    /// None if there are none. The repair gives the target these replicas and this partition.
    pub(super) fn find(
        rollout: &ParsedRollout,
        template: &WorkloadTemplate,
        live: &'a Object,
        (replicas, partition): (u32, u32),
    ) -> Option<Self> {
        let desired = template.desired(rollout, Some(live), replicas, partition);
        let mut compared = desired.clone();
        compared.remove(&["spec", "replicas"]);
        compared.remove(partition_path(live.kind()).unwrap_or_default());
        let paths = managed_fields::unowned_fields(&compared, live);
        (!paths.is_empty()).then_some(Self { live, desired, paths })
    }

    /// `dry_run` is the result of applying [`Self::desired`]. None if that would restore nothing, as when
    /// someone has undone their own edit, or a restore has dropped the `managedFields`.
    pub(super) fn action(self, dry_run: &Result<Object, Problem>) -> Option<RepairAction> {
        let Self { live, desired, paths } = self;
        if dry_run.as_ref().is_ok_and(|result| restores_nothing(result, live)) {
            return None;
        }
        let patch = fold_patch(live, &paths, ApplyKind::Repair)
            .or_else(|| reclaim_patch(live, &paths, &dry_run.as_ref().err()?.message));
        Some(match (patch, dry_run) {
            (Some(patch), _) => RepairAction::Prepare(Write::JsonPatch(live.reference(), patch)),
            (None, Ok(_)) => RepairAction::Finish(Write::Apply(desired)),
            (None, Err(refusal)) => RepairAction::Refused(refusal.clone()),
        })
    }

    /// Such as `edited by kubectl-set`.
    pub(super) fn describe(&self) -> String {
        match managed_fields::conflicting_managers(self.live, &self.paths).as_slice() {
            [] => "edited".into(),
            managers => format!("edited by {}", managers.join(" and ")),
        }
    }
}

/// Whether `live` has the spec of `result`, and each of its labels and annotations. It may have more of those.
fn restores_nothing(result: &Object, live: &Object) -> bool {
    let has_all = |pointer| {
        let mut wanted = result.at(pointer).as_object().into_iter().flatten();
        wanted.all(|(key, value)| live.at(pointer)[key] == *value)
    };
    result.at("/spec") == live.at("/spec") && has_all("/metadata/labels") && has_all("/metadata/annotations")
}
