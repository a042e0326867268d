//! The rules for every deletion: whether an object is deleted, orphaned or left alone.

use davit_api::{Reason, keys};

use crate::addon::error::{ReconcileError, Result, WorstError};
use crate::addon::ownership::{Claim, Mark, Owner};
use crate::addon::revision::{InventoryEntry, Revision};
use crate::addon::steps;
use crate::k8s::{Discovery, Object, ObjectRef, group_of};
use crate::ports::ClusterError;
use crate::render::holds_data;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DeleteDecision {
    /// Davit cannot prove that it is this Addon's.
    Leave,
    /// It stays in the cluster, and its ownership marks are removed.
    Orphan,
    AlreadyOrphaned,
    /// It must not be deleted, and stays the Addon's because it is still rendered.
    Protected,
    Delete,
}

impl DeleteDecision {
    /// Fails if an object that a step or a replacement needs out of the way is to stay as it is.
    pub(crate) fn check_carried_out(self, target: &ObjectRef) -> Result<()> {
        let cause = match self {
            Self::Delete | Self::Orphan | Self::AlreadyOrphaned => return Ok(()),
            Self::Leave => "is not this Addon's",
            Self::Protected => "holds data or is annotated to be kept",
        };
        let message = format!("{target} {cause}, so it is not deleted; delete it yourself if it should go");
        Err(ReconcileError::Refused(Reason::DeleteFailed.because(message)))
    }
}

/// What decides the fate of an object that is to go. Every delete on a target cluster asks [`Self::dispose`].
pub(crate) struct DeletionRules<'a> {
    pub(crate) owner: &'a Owner,
    /// None for an object that belongs to no revision: the ClusterOperator.
    pub(crate) revision: Option<&'a Revision>,
    pub(crate) host_namespace: &'a str,
    /// The UID of the cluster that answers now.
    pub(crate) cluster_uid: &'a str,
    pub(crate) scope: DeletionScope,
}

/// Why an object is to go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DeletionScope {
    /// The applied revision no longer renders it.
    Prune,
    /// The addon is being removed, or the object is a hook that has done its work.
    Remove,
    /// An upgrade step names it.
    Step,
    /// It is about to be created again. The caller has checked that Davit may write it.
    Replace,
    /// A chart's hook is about to create it again, and is applied over it if it stays.
    BeforeHook,
}

impl DeletionRules<'_> {
    pub(crate) fn dispose(&self, entry: &InventoryEntry, live: &Object) -> DeleteDecision {
        let newest = self.revision.map(Revision::mark);
        let is_annotated_to_stay = live.keep_annotation() == Some(true);
        let stays = entry.keep || is_annotated_to_stay || self.is_needed_namespace(live);
        // Such an object has no marks, and only the revision's own cluster was checked for one that was there before.
        let is_workload_created = entry.is_created_by_workload()
            && self
                .revision
                .is_some_and(|it| it.is_for_cluster(self.cluster_uid) && !it.is_foreign(&entry.target));
        let is_rendered = || self.revision.is_some_and(|it| it.render.manifest.find(&entry.target).is_some());
        let is_replaced_by_step = || self.revision.is_some_and(|it| steps::recreates(it, live));
        match (self.scope, self.owner.claim_on(live, newest.as_ref())) {
            // A keep annotation in the render forbids a step to replace the object. It does not forbid what the
            // object itself asks for: to run again as a hook or a Job, or `davit.dev/update: recreate`.
            (DeletionScope::Replace, _)
                if holds_data(&entry.target) || (stays && (!entry.keep || is_replaced_by_step())) =>
            {
                DeleteDecision::Protected
            }
            (DeletionScope::Replace, _) => DeleteDecision::Delete,
            (DeletionScope::BeforeHook, claim) => {
                // The Helm engine marks every hook Secret that no policy deletes, but only against pruning.
                let is_marked_by_engine = entry.keep
                    && live.is("", "Secret")
                    && live.annotation(keys::HELM_RESOURCE_POLICY).is_none();
                let is_kept = holds_data(&entry.target) || (stays && !is_marked_by_engine);
                let may_go = claim == Claim::Ours && !is_kept && !is_rendered();
                if may_go { DeleteDecision::Delete } else { DeleteDecision::Protected }
            }
            (_, Claim::Unmarked) if is_workload_created && !stays => DeleteDecision::Delete,
            (_, Claim::Orphaned(_)) => DeleteDecision::AlreadyOrphaned,
            (_, Claim::Unmarked | Claim::Another(_) | Claim::UnknownRevision(_)) => DeleteDecision::Leave,
            // Some objects are served under two groups, so the entry may be another name for a wanted one.
            (DeletionScope::Prune, Claim::Ours)
                if Mark::on(live) == newest && live.annotation(keys::STEP).is_none() =>
            {
                DeleteDecision::Leave
            }
            (DeletionScope::Step, Claim::Ours) if stays && is_rendered() => DeleteDecision::Protected,
            (_, Claim::Ours) if stays => DeleteDecision::Orphan,
            (_, Claim::Ours) => DeleteDecision::Delete,
        }
    }

    fn is_needed_namespace(&self, live: &Object) -> bool {
        let name = live.name();
        let mut wanted = self.revision.into_iter().flat_map(Revision::written_objects);
        live.is("", "Namespace")
            && (["default", self.host_namespace, &self.owner.namespace].contains(&name)
                || name.starts_with("kube-")
                || (self.scope != DeletionScope::Remove && wanted.any(|object| object.namespace() == name)))
    }
}

/// Whether the server's `refusal` says that a webhook of this configuration could not be called.
pub(crate) fn failed_to_answer(configuration: &Object, refusal: &str) -> bool {
    let mut webhooks = configuration.items("/webhooks").iter();
    webhooks.any(|webhook| refusal.contains(&format!("failed calling webhook {}", webhook["name"])))
}

/// Whether a read failed because what serves the kind is down: a conversion webhook, or an aggregated API.
pub(crate) fn is_backend_down(error: &ReconcileError) -> bool {
    use ReconcileError::{Refused, Slow, Transient};
    let (Transient(problem) | Slow(problem) | Refused(problem)) = error else { return false };
    ["conversion webhook for ", ClusterError::GROUP_IS_FAILING]
        .iter()
        .any(|phrase| problem.message.contains(phrase))
}

/// The APIService of `target`, if discovery lacks its whole API version. While that exists, the API is only late.
pub(crate) fn late_api_service(target: &ObjectRef, discovery: &Discovery) -> Option<ObjectRef> {
    let (group, version) = target.api_version.split_once('/')?;
    let is_missing = !discovery.resources.contains_key(&target.api_version)
        && discovery.any_version(&target.api_version, &target.kind).is_none();
    is_missing
        .then(|| ObjectRef::new("apiregistration.k8s.io/v1", "APIService", "", &format!("{version}.{group}")))
}

/// `target` at each API version that serves its kind, its own first.
pub(crate) fn versions_to_try(target: &ObjectRef, discovery: &Discovery) -> Vec<ObjectRef> {
    let serves_it = |version: &&String| {
        group_of(version) == target.group() && discovery.resource(version, &target.kind).is_some()
    };
    let mut versions: Vec<_> = discovery.resources.keys().filter(serves_it).collect();
    versions.sort_by_key(|version| **version != target.api_version);
    // The read then tells a kind that is gone from a group whose discovery fails.
    versions.extend(versions.is_empty().then_some(&target.api_version));
    versions.into_iter().map(|version| ObjectRef { api_version: version.clone(), ..target.clone() }).collect()
}

/// The errors met while deleting objects in order.
#[derive(Default)]
pub(crate) struct TierErrors {
    worst: WorstError,
    /// An object that is not gone yet.
    remaining: Option<InventoryEntry>,
}

impl TierErrors {
    /// Whether an object of an earlier tier is not gone, and may need `entry`, as a custom resource its operator.
    pub(crate) fn holds_up(&self, entry: &InventoryEntry) -> bool {
        self.remaining.as_ref().is_some_and(|remaining| remaining.deletion_order() != entry.deletion_order())
    }

    /// Fails if the error is fatal.
    pub(crate) fn record(&mut self, entry: &InventoryEntry, result: Result<()>) -> Result<()> {
        // An object that cannot be read until its backend is repaired must not hold up all the others.
        if result.as_ref().is_err_and(|error| !is_backend_down(error)) {
            self.remaining = Some(entry.clone());
        }
        self.worst.record(result)
    }

    pub(crate) fn into_result(self) -> Result<()> {
        self.worst.into_result()
    }
}

#[cfg(test)]
mod tests {
    use davit_api::AddonStatus;
    use serde_json::json;

    use super::*;
    use crate::addon::hooks::HookOrder;
    use crate::addon::stages;
    use crate::plugin::{Moment, Step, StepAction};
    use crate::testing::{object, revision_after};

    /// Prunes at revision 2 an object that `stamped_by` applied at revision `number`.
    fn dispose(path: &str, stamped_by: Option<&str>, number: i64) -> DeleteDecision {
        let owner =
            |name: &str| Owner { installation: "davit".into(), namespace: "ns".into(), name: name.into() };
        let status = AddonStatus::default();
        let wanted = object("v1/ConfigMap/wanted", json!({"metadata": {"namespace": "in-use"}}));
        let revision =
            revision_after(Some(&revision_after(None, &status, Vec::new())), &status, vec![wanted]);
        let mut live = object(path, json!({"metadata": {"annotations": {keys::PRUNE: "true"}}}));
        let entry = InventoryEntry::of(&live);
        if let Some(name) = stamped_by {
            owner(name).stamp(&mut live, &Mark { number, ..revision.mark() });
        }
        DeletionRules {
            owner: &owner("a"),
            revision: Some(&revision),
            host_namespace: "davit-system",
            cluster_uid: "",
            scope: DeletionScope::Prune,
        }
        .dispose(&entry, &live)
    }

    #[test]
    fn only_what_an_earlier_revision_of_this_addon_applied_is_pruned() {
        assert_eq!(dispose("v1/ConfigMap/c", Some("a"), 1), DeleteDecision::Delete);
        for (stamped_by, number) in [(None, 1), (Some("b"), 1), (Some("a"), 2), (Some("a"), 3)] {
            assert_eq!(
                dispose("v1/ConfigMap/c", stamped_by, number),
                DeleteDecision::Leave,
                "{stamped_by:?} {number}"
            );
        }
    }

    #[test]
    fn what_the_workload_creates_is_deleted_only_on_the_cluster_that_was_checked_for_it() {
        let owner = &Owner { installation: "davit".into(), namespace: "ns".into(), name: "a".into() };
        let status = AddonStatus { cluster_uid: "first".into(), ..AddonStatus::default() };
        let (revision, lock) =
            (revision_after(None, &status, Vec::new()), object("v1/ConfigMap/lock", json!({})));
        let mut entry = InventoryEntry::of(&lock);
        entry.place.tier = crate::render::manifest::order::Tier::CreatedByWorkload;
        let on = |cluster_uid| {
            let (revision, scope) = (Some(&revision), DeletionScope::Remove);
            DeletionRules { owner, revision, host_namespace: "", cluster_uid, scope }.dispose(&entry, &lock)
        };
        assert_eq!([on("first"), on("second")], [DeleteDecision::Delete, DeleteDecision::Leave]);
    }

    #[test]
    fn a_keep_annotation_in_the_render_stops_only_a_recreate_step_on_what_is_no_job() {
        let owner = &Owner { installation: "davit".into(), namespace: "ns".into(), name: "a".into() };
        let kept = |path| object(path, json!({"metadata": {"annotations": {keys::PRUNE: "false"}}}));
        let (workload, job) = (kept("apps/v1/Deployment/d"), kept("batch/v1/Job/j"));
        let replace = |live: &Object, action, has_stages: bool| {
            let mut revision = revision_after(None, &AddonStatus::default(), vec![live.clone()]);
            revision.steps = vec![Step { when: Moment::Before, action, irreversible: false }];
            revision.stages =
                has_stages.then(|| stages::plan(&revision, None, &Default::default(), HookOrder::ByName));
            let (revision, scope) = (Some(&revision), DeletionScope::Replace);
            DeletionRules { owner, revision, host_namespace: "", cluster_uid: "", scope }
                .dispose(&InventoryEntry::of(live), live)
        };
        let recreate = |live: &Object| StepAction::Recreate(live.reference());
        assert_eq!(replace(&workload, recreate(&workload), true), DeleteDecision::Protected);
        let allowed = [
            // Davit 0.1.0 stored no stages.
            replace(&workload, recreate(&workload), false),
            replace(&job, recreate(&job), true),
            replace(&workload, StepAction::Apply(workload.clone()), true),
        ];
        assert_eq!(allowed, [DeleteDecision::Delete; 3]);
    }

    #[test]
    fn a_webhook_that_says_no_has_answered() {
        let kind = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration/w";
        let webhook = object(kind, json!({"webhooks": [{"name": "a.b.c"}]}));
        assert!(failed_to_answer(&webhook, r#"failed calling webhook "a.b.c": no endpoints"#));
        assert!(!failed_to_answer(&webhook, r#"failed calling webhook "a.b.c.d": no endpoints"#));
        assert!(!failed_to_answer(&webhook, r#"admission webhook "a.b.c" denied the request"#));
    }

    #[test]
    fn a_namespace_that_others_need_is_never_deleted() {
        assert_eq!(dispose("v1/Namespace/spare", Some("a"), 1), DeleteDecision::Delete);
        for name in ["kube-system", "default", "davit-system", "ns", "in-use"] {
            assert_eq!(
                dispose(&format!("v1/Namespace/{name}"), Some("a"), 1),
                DeleteDecision::Orphan,
                "{name}"
            );
        }
    }
}
