//! What the machine asks of the reconciler, and what it is told in return.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use davit_api::{MaintenanceWindow, Problem, ValuesSource};

use crate::addon::apply::preflight::Existing;
use crate::addon::dependencies::DependencyGraph;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::inputs::{Comparison, RenderRequest};
use crate::addon::observed::{Marks, ObservedHealth};
use crate::addon::revision::history::StoredSecret;
use crate::addon::revision::{InventoryEntry, Revision};
use crate::k8s::{Discovery, Object};
use crate::plugin::{Plugin, Step};
use crate::render::customize::Unmatched;

/// The next action, and the reason for it.
pub(crate) struct Decision {
    pub(crate) action: Action,
    pub(crate) why: &'static str,
    /// Whether the progress made so far must be saved before the action.
    pub(crate) checkpoint: bool,
}

/// One piece of I/O.
pub(crate) enum Action {
    // Reads.
    ReadHistory(HistorySource),
    /// Finds out what else is being deleted together with the Addon.
    ReadHub,
    Connect,
    ReadMarks(Arc<Revision>),
    /// Has this release render with the very context of the revision.
    Reproduce(Arc<dyn Plugin>, Arc<Revision>),
    /// Reads the sources of the values, and the target's APIs.
    ReadInput,
    Render(Box<RenderRequest>),
    /// For a candidate; or for a render that failed, perhaps because a dependency is missing.
    ReadDependencies(Result<Box<Candidate>>),
    ReadDependents,
    /// Asks the plugin for the steps from the candidate's base.
    PlanUpgrade(Box<Candidate>, Arc<dyn Plugin>),
    /// Checks every object that the candidate would write.
    Preflight(Box<Candidate>),
    ObserveHealth(Arc<Revision>),
    ReadHelmReleases(Arc<Revision>),

    // Writes to the target.
    /// Runs the stage with this index.
    RunStage(Arc<Revision>, usize),
    /// Applies again those of the applied objects that have drifted.
    Repair(Arc<Revision>),
    Delete(Arc<Revision>, Deletion, Vec<InventoryEntry>),
    DeleteClusterOperator,

    // Writes to the hub.
    Store(Box<Candidate>),
    DeleteRevisions(Vec<StoredSecret>),
    RecordOrphaning,
    /// Applies this Secret.
    SaveKeptValues(Object),
    /// Gives the Addon's `davit.dev/bundle` annotation this value.
    BindPin(String),
    AddFinalizer,
    RemoveFinalizer,

    /// Writes the status if it has changed, and ends the reconcile.
    Finish,
}

impl Action {
    /// Whether it decides what to write, and so comes before any write.
    pub(crate) fn only_reads(&self) -> bool {
        use Action::*;
        matches!(
            self,
            ReadHistory(_)
                | ReadHub
                | Connect
                | ReadMarks(_)
                | Reproduce(..)
                | ReadInput
                | Render(_)
                | ReadDependencies(_)
                | ReadDependents
                | PlanUpgrade(..)
                | Preflight(_)
        )
    }

    pub(super) fn because(self, why: &'static str) -> Decision {
        Decision { action: self, why, checkpoint: false }
    }
}

/// For the log, so it shows no content.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ReadHistory(source) => write!(f, "read the revisions ({source:?})"),
            Self::ReadHub => f.write_str("read what else is being deleted"),
            Self::Connect => f.write_str("connect"),
            Self::ReadMarks(revision) => write!(f, "read the marks of revision {}", revision.number),
            Self::Reproduce(_, revision) => write!(f, "render revision {} again", revision.number),
            Self::ReadInput => f.write_str("read the input"),
            Self::Render(request) => {
                write!(f, "render {} unless nothing has changed", request.inputs.version)
            }
            Self::ReadDependencies(_) => f.write_str("read the dependencies"),
            Self::ReadDependents => f.write_str("read the dependents"),
            Self::PlanUpgrade(candidate, _) => write!(f, "plan revision {}", candidate.revision.number),
            Self::Preflight(candidate) => write!(f, "check revision {}", candidate.revision.number),
            Self::ObserveHealth(_) => f.write_str("observe health"),
            Self::ReadHelmReleases(_) => f.write_str("read the Helm releases"),
            Self::RunStage(revision, index) => write!(f, "run stage {index} of revision {}", revision.number),
            Self::Repair(_) => f.write_str("repair"),
            Self::Delete(_, Deletion::Orphan, entries) => write!(f, "orphan {} objects", entries.len()),
            Self::Delete(_, _, entries) => write!(f, "delete up to {} objects", entries.len()),
            Self::DeleteClusterOperator => f.write_str("delete the ClusterOperator"),
            Self::Store(candidate) => write!(f, "store revision {}", candidate.revision.number),
            Self::DeleteRevisions(secrets) => write!(f, "delete {} revision Secrets", secrets.len()),
            Self::RecordOrphaning => f.write_str("record that the objects are to stay"),
            Self::SaveKeptValues(_) => f.write_str("save the kept values"),
            Self::BindPin(_) => f.write_str("bind pluginDigest to a bundle"),
            Self::AddFinalizer => f.write_str("add the finalizer"),
            Self::RemoveFinalizer => f.write_str("remove the finalizer"),
            Self::Finish => f.write_str("finish"),
        }
    }
}

/// What came of an action. A variant holds a `Result` where the reconcile can go on after an error.
pub(crate) enum Outcome {
    Started,
    HistoryRead(HistorySource, Vec<Object>),
    HubRead(HubDeletions),
    Connected(TargetFacts),
    MarksRead(Arc<Revision>, Marks),

    /// Whether the release gave the revision's objects.
    Reproduced(Arc<dyn Plugin>, Result<bool>),
    PinBound(Result<()>),
    InputRead(Result<Sources>),
    Rendered(Result<Comparison>),
    DependenciesRead(Result<Box<Candidate>>, Result<DependencyGraph>),
    UpgradePlanned(Box<Candidate>, Result<(Vec<Step>, Unmatched)>),
    Preflighted(Box<Candidate>, Result<Existing>),
    Stored(Box<Candidate>, Result<()>),

    StageRan(Result<()>),
    /// The stage is a delete hook that cannot run, for this cause.
    StageSkipped(String),
    /// For each object that had drifted, what had happened to it.
    Repaired(Vec<Result<String>>),
    Deleted(Deletion, Result<()>),
    HealthObserved(ObservedHealth),
    /// The namespaces and names of those that Helm still has.
    HelmReleasesRead(Vec<(String, String)>),

    DependentsRead(DependencyGraph),
    OrphaningRecorded,
    KeptValuesSaved(Result<()>),
    ClusterOperatorDeleted,
    RevisionsDeleted(Result<()>),
    FinalizerAdded,
    FinalizerRemoved,

    /// The progress could not be saved, so the action was not executed.
    CheckpointFailed(ReconcileError),
    Failed(ReconcileError),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HistorySource {
    /// Cheap, but it may miss a revision that was stored a moment ago.
    Index,
    Server,
    /// Also enqueues the Addon when the revisions change.
    Watch,
}

/// What is being deleted on the hub, besides the Addon.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct HubDeletions {
    /// The Addon CRD, or the host's namespace.
    pub(crate) davit: bool,
    /// The Addon's namespace.
    pub(crate) namespace: bool,
    /// Its TargetCluster, which may also be gone already.
    pub(crate) target_cluster: bool,
    /// Whether the Addon was seen with the finalizer of `--cascade=orphan`.
    pub(crate) was_orphan_requested: bool,
}

/// The target cluster, once it is reached.
#[derive(Default)]
pub(crate) struct TargetFacts {
    /// Empty if it is not known, as for the hub.
    pub(crate) uid: String,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) windows: Vec<MaintenanceWindow>,
    /// Why nothing may be written there.
    pub(crate) suspended: Option<Problem>,
}

/// The input of a render that is not in the Addon itself.
pub(crate) struct Sources {
    /// Each entry of `valuesFrom`, with its Secret or ConfigMap if that exists.
    pub(crate) values: Vec<(ValuesSource, Option<Object>)>,
    /// Before the first revision: the Secret in which an earlier Addon of the set left its kept values.
    pub(crate) kept_values: Option<Object>,
    pub(crate) discovery: Arc<Discovery>,
}

/// A revision that is not stored yet.
pub(crate) struct Candidate {
    pub(crate) revision: Revision,
    pub(crate) trigger: Trigger,
    /// Revision 0, which goes with a first adoption.
    pub(crate) baseline: Option<Revision>,
    /// Whether the plugin has been asked for its steps.
    pub(crate) is_planned: bool,
}

/// Why a candidate was made.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Trigger {
    /// The input has changed.
    Input,
    /// Only the content of Secrets has changed. That is told from other input only while the window is closed.
    Rotation,
    /// The user gave up revisions that the hub does not have.
    TakeOver,
    /// Another cluster answers, and has nothing of the addon.
    NewCluster,
    /// The applied revision has failed, with this problem.
    Failure(Problem),
    /// `davit.dev/rollback` has a new value.
    Request,
    /// The spec asks for an earlier revision whose plugin is gone.
    Return,
    /// The spec is back at what runs, before the upgrade changed anything.
    Cancellation,
}

/// Why objects are to go, outside any stage.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Deletion {
    /// The revision no longer renders them.
    Prune,
    /// It no longer renders these webhooks, and one may have caused this failure by not answering.
    DeadWebhooks(String),
    /// A chart's hook has failed, and the delete policies of these hooks remove them then.
    FailedHooks,
    /// The install has failed.
    Withdraw,
    /// The Addon is deleted, and they are to stay without its marks.
    Orphan,
}
