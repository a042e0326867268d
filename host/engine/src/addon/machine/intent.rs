//! What a reconcile is about to do, for `davit diff`.

use std::sync::Arc;

use davit_api::{Problem, Reason};

use super::action::Action;
use super::state::{Machine, Mode};
use crate::addon::apply::prune::DeletionScope;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::preview::Preview;
use crate::addon::progress;
use crate::addon::revision::{InventoryEntry, Revision};
use crate::addon::stages::{self, Stage};

/// Where the machine is taking the cluster.
pub(crate) struct Intent {
    /// With no changes to objects yet.
    pub(crate) preview: Preview,
    pub(crate) revision: Arc<Revision>,
    /// What is to be deleted or orphaned, in that order.
    pub(crate) going: Vec<InventoryEntry>,
    /// With `Prune`, the revision's objects are to be applied.
    pub(crate) scope: DeletionScope,
}

impl Machine<'_> {
    /// Why the spec is not tried again, if it is one that was rolled back.
    pub(crate) fn rejection(&self) -> Option<Problem> {
        self.findings.rolled_back(&self.status).filter(|_| self.flags.input_is_rejected)
    }

    /// What follows from `action`, the first one that writes. None if nothing is installed or wanted.
    ///
    /// It fails with whatever keeps the machine from acting on the spec.
    pub(crate) fn intent(&mut self, action: Action) -> Result<Option<Intent>> {
        let findings = std::mem::take(&mut self.findings);
        findings.hub_error.map_or(Ok(()), |error| Err(ReconcileError::Hub(error)))?;
        let unreachable = findings.unobserved.filter(|it| it.reason != Reason::Unmanaged);
        if let Some(problem) = findings.stalled.or(unreachable).or(findings.waiting) {
            return Err(ReconcileError::Terminal(problem));
        }
        let mut preview = Preview::default();
        let revision = match (action, self.revision.clone()) {
            (Action::Store(candidate), _) => {
                preview.version = Some(candidate.revision.render.context.version.clone());
                let stages = stages::to_apply(&candidate.revision);
                preview.has_steps = stages.iter().any(|stage| matches!(stage, Stage::Step(..)));
                preview.actions = Preview::actions_of(stages);
                preview.adopts_release =
                    candidate.baseline.is_some() && !candidate.revision.helm_releases.is_empty();
                preview.warnings =
                    candidate.revision.image_warnings.iter().map(ToString::to_string).collect();
                preview.warnings.extend(candidate.revision.unknown_annotations());
                preview.warnings.iter_mut().for_each(|warning| self.redactor.clean(warning));
                Arc::new(candidate.revision)
            }
            (Action::Finish | Action::DeleteRevisions(_) | Action::RemoveFinalizer, _) | (_, None) => {
                return Ok(None);
            }
            (_, Some(applied)) => applied,
        };
        let (mut going, scope) = if self.mode == Mode::Manage {
            (revision.unwanted(&self.status), DeletionScope::Prune)
        } else {
            let left = self.stages(&revision).into_iter().skip(progress::stages_done(&self.status));
            (preview.uninstalls, preview.actions) = (true, Preview::actions_of(left.collect()));
            (revision.inventory(&self.status), DeletionScope::Remove)
        };
        going.iter_mut().for_each(|entry| entry.keep |= self.mode == Mode::Orphan);
        going.sort_by_key(InventoryEntry::deletion_order);
        Ok(Some(Intent { preview, revision, going, scope }))
    }
}
