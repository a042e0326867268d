//! Decides what follows the API server's answer to an apply.

use davit_api::keys;

use super::desired::{ApplyAction, DesiredObject, is_immutability_error};
use crate::addon::error::{ReconcileError, Result, WorstError};
use crate::k8s::{Discovery, Object, ObjectRef};
use crate::ports::{ClusterError, Write};
use crate::render::manifest::order::{ApplyOrder, Tier};

/// Covers the patches that may precede an apply, a recreation, and a few lost races with controllers.
pub(crate) const MAX_TRIES: usize = 10;

/// What to do about a write that failed.
#[derive(Debug, PartialEq)]
pub(crate) enum Recovery {
    /// Someone else changed the object first. Read it and decide again.
    ReadAgain,
    /// Delete the object, so that it is created again.
    Recreate(Object),
    /// Correct its `managedFields` with this write, and try again.
    FixOwnership(Write),
    Fail(ClusterError),
}

/// The tries at bringing one object to its desired state.
#[derive(Default)]
pub(crate) struct Attempt {
    /// It is tried only once: if the apply still fails, ownership was not the cause.
    has_fixed_ownership: bool,
}

impl Attempt {
    pub(crate) fn recover(
        &self,
        desired: &DesiredObject,
        live: Option<Object>,
        error: ClusterError,
    ) -> Recovery {
        match (error, live) {
            (ClusterError::Conflict(_), _) | (ClusterError::NotFound(_), Some(_)) => Recovery::ReadAgain,
            (ClusterError::Invalid(refusal), Some(old)) if desired.is_recreated_after(&refusal, &old) => {
                Recovery::Recreate(old)
            }
            (ClusterError::Invalid(refusal), Some(_)) if is_immutability_error(&refusal) => {
                let way_out = format!("to have it replaced, render it with {}: recreate", keys::UPDATE);
                Recovery::Fail(ClusterError::Invalid(format!("{refusal}; {way_out}")))
            }
            (error, Some(old)) if !self.has_fixed_ownership => {
                desired.ownership_fix(&old, &error).map_or(Recovery::Fail(error), Recovery::FixOwnership)
            }
            (error, _) => Recovery::Fail(error),
        }
    }

    /// Takes in the answer to [`Recovery::FixOwnership`]. After a conflict, the fix is tried again.
    pub(crate) fn ownership_fixed(
        &mut self,
        answer: Result<Option<Object>, ClusterError>,
    ) -> Result<(), ClusterError> {
        self.has_fixed_ownership = answer.is_ok();
        match answer {
            Ok(_) | Err(ClusterError::Conflict(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl ApplyAction {
    /// For an action that writes nothing: succeeds if the object in the way has gone by `now`.
    pub(crate) fn check_gone(self, now: Option<Object>) -> Result<()> {
        match (self, now) {
            (_, None) => Ok(()),
            (Self::Refuse(problem), Some(_)) => Err(ReconcileError::Terminal(problem)),
            (_, Some(terminating)) => Err(ReconcileError::awaiting_deletion(&terminating)),
        }
    }
}

/// Fails if the kind of `target`, which was not served when it was rendered, has turned out of another scope.
pub(crate) fn check_scope(target: &ObjectRef, discovery: &Discovery) -> Result<()> {
    match discovery.resource(&target.api_version, &target.kind) {
        Some(kind) if kind.namespaced == target.namespace.is_empty() => {
            Err(ReconcileError::waiting(format!("{target} has turned out to be of another scope")))
        }
        _ => Ok(()),
    }
}

/// The errors met while applying one wave.
#[derive(Default)]
pub(crate) struct WaveErrors {
    worst: WorstError,
    is_backend_incomplete: bool,
}

impl WaveErrors {
    /// Whether `rendered` is a webhook or an APIService whose backend was not applied whole. Creating it
    /// would only block more.
    pub(crate) fn lacks_backend(&self, rendered: &Object) -> bool {
        self.is_backend_incomplete && ApplyOrder::of(rendered).tier == Tier::Interceptor
    }

    /// Fails if no further object may be applied.
    pub(crate) fn record(&mut self, rendered: &Object, result: Result<()>) -> Result<()> {
        // A custom resource is no backend, and its kind may come only with an APIService.
        self.is_backend_incomplete |= result.is_err() && ApplyOrder::of(rendered).tier < Tier::CustomResource;
        match result {
            // Two Addons that race for the same objects must not end up with half each.
            Err(conflict @ ReconcileError::Terminal(_)) => Err(conflict),
            result => self.worst.record(result),
        }
    }

    pub(crate) fn into_result(self) -> Result<()> {
        self.worst.into_result()
    }
}
