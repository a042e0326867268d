//! Moves a workload from one revision to another in batches. `docs/workload-rollouts.md` has the rules.
//!
//! ```text
//! reconciler      reads the objects, asks the machine for one step, carries it out, and repeats
//!  ├─ machine     the states, decided from the status and the observed objects alone
//!  │   ├─ plan    verifies a spec, and starts an attempt
//!  │   ├─ batches the plan's batches as numbers of pods
//!  │   ├─ scaling the next write towards one batch's goal
//!  │   └─ drift   the write that undoes someone else's edit
//!  └─ status      conditions and events
//! ownership       which workloads a rollout may take, and how it claims and orphans them
//! observed        the objects that the next step depends on
//! template        the workload that a revision holds, and the revisions of an inline one
//! workload        the replica counts of a live workload, and the writes that change it
//! resource        the WorkloadRollout itself, and the names and hashes derived from it
//! ```
//!
//! The host acts with its own permissions on behalf of whoever wrote the WorkloadRollout. So every object
//! reference is built from the WorkloadRollout's namespace and a [`davit_api::WorkloadKind`], and is never
//! taken from the content of a revision.
//!
//! Workloads are found by a label, not by a list in the status. However often the target changes, every
//! Deployment of the component except the target is an old one, and is scaled down.

mod batches;
mod drift;
mod machine;
mod observed;
mod ownership;
mod plan;
mod reconciler;
mod resource;
mod scaling;
mod status;
mod template;
mod workload;

pub(crate) use self::ownership::named_workloads;
pub use self::reconciler::{ReconcileCache, reconcile};
