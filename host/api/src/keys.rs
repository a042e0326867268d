//! The labels, annotations and finalizers that Davit reads and writes.

/// Keeps an Addon until its objects are removed.
pub const FINALIZER: &str = "davit.dev/uninstall";

/// The label that gives a TargetCluster with its Addons, or an Addon without one, to a named worker.
pub const WORKER_NAME: &str = "davit.dev/worker-name";

// Annotations that users put on an Addon.

/// Any value but `false` stops every write and delete for the Addon, or the AddonSet.
pub const HOLD: &str = "davit.dev/hold";
/// Each new value tries a failed install or upgrade again.
pub const RETRY: &str = "davit.dev/retry";
/// Each new value, `REVISION` or `REVISION@ANYTHING`, rolls back to that revision.
pub const ROLLBACK: &str = "davit.dev/rollback";
/// Follows the number in [`ROLLBACK`] to go back across an irreversible step.
pub const ROLLBACK_BY_FORCE: &str = ",force";
/// The version to move to despite `Upgradeable=False`, a pod restart on adoption or an irreversible step.
pub const FORCE: &str = "davit.dev/force";
/// The mark of a revision that the hub does not have, whose objects are to be overwritten.
pub const TAKE_OVER: &str = "davit.dev/take-over";
/// Each new value, `KEY,KEY` or `*` with an optional `@ANYTHING`, drops those kept values.
pub const REGENERATE: &str = "davit.dev/regenerate";

// Annotations that plugins put on rendered objects.

/// An integer, 0 by default. A wave is applied once the waves before it are healthy.
pub const WAVE: &str = "davit.dev/wave";
/// Makes the object a hook: a list such as `pre-install,post-upgrade`.
pub const HOOK: &str = "davit.dev/hook";
/// `true` deletes a hook once all hooks of its moment have succeeded.
pub const HOOK_CLEANUP: &str = "davit.dev/hook-cleanup";
/// `false` keeps the object when it is no longer wanted; `true` deletes even a kind kept by default.
pub const PRUNE: &str = "davit.dev/prune";
/// `keep` is Helm's way to say that [`PRUNE`] is `false`.
pub const HELM_RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// `create-only` never updates the object; `recreate` replaces it when an immutable field changes.
pub const UPDATE: &str = "davit.dev/update";
/// `true` only names an object that the workload creates, so that it is removed with the addon.
pub const CREATED_BY_WORKLOAD: &str = "davit.dev/created-by-workload";
/// Condition types, such as `Ready` or `Accepted,Programmed`, that must be True for the object to be healthy.
pub const READY_CONDITION: &str = "davit.dev/ready-condition";

// Marks that the host puts on the objects it manages.

/// The label, always `true`, that watches select by.
pub const MANAGED: &str = "davit.dev/managed";
/// The owning Addon, as `INSTALLATION/NAMESPACE/NAME`.
pub const OWNER: &str = "davit.dev/owner";
/// The revision that last applied the object, as `LINEAGE.NUMBER`.
pub const REVISION: &str = "davit.dev/revision";
/// The last upgrade step that patched the object, or the attempt that a hook belongs to.
pub const STEP: &str = "davit.dev/step";
/// Names the plugin whose Addon left the object behind. Any Addon of that plugin may take it up.
pub const RELEASED: &str = "davit.dev/released";
/// The label by which the Secrets that hold an Addon's revisions are found.
pub const REVISION_OF: &str = "davit.dev/revision-of";
/// The type of the Secrets that hold an Addon's revisions.
pub const REVISION_SECRET_TYPE: &str = "davit.dev/revision";

// What an AddonSet uses.

/// Keeps an AddonSet until its Addons are gone.
pub const SET_FINALIZER: &str = "davit.dev/remove-addons";
/// The label that names the set of an Addon. A name of over 63 characters is shortened.
pub const SET: &str = "davit.dev/set";
/// The label that names the set's revision from which an Addon's spec was last written.
pub const SET_REVISION: &str = "davit.dev/set-revision";
/// The label by which the Secrets that hold a set's revisions and snapshots are found.
pub const STORED_FOR: &str = "davit.dev/stored-for";

// What a WorkloadRollout uses.

/// Keeps a WorkloadRollout until it has let go of its workloads.
pub const ROLLOUT_FINALIZER: &str = "davit.dev/release-workloads";
/// The label, the `componentName`, by which workloads and their ControllerRevisions are found.
pub const COMPONENT: &str = "davit.dev/component";
/// The annotation that names the WorkloadRollout which holds a workload.
pub const ROLLOUT: &str = "davit.dev/rollout";
/// The label that names the revision of a workload, and of a Deployment's pods.
pub const WORKLOAD_REVISION: &str = "davit.dev/workload-revision";
