//! The labels, annotations and finalizers that Davit reads and writes.

/// The finalizer that keeps an Addon until its objects are removed.
pub const FINALIZER: &str = "davit.dev/uninstall";

/// The label that assigns a TargetCluster and its Addons to a named worker. On an Addon that has no
/// TargetCluster, it assigns that Addon.
pub const WORKER_NAME: &str = "davit.dev/worker-name";

// Annotations that users put on an Addon.

/// Any value but `false` stops every write and delete for the Addon, or the AddonSet.
pub const HOLD: &str = "davit.dev/hold";
/// Each new value retries a failed install or upgrade.
pub const RETRY: &str = "davit.dev/retry";
/// Each new value, `REVISION` or `REVISION@ANYTHING`, rolls back to that revision.
pub const ROLLBACK: &str = "davit.dev/rollback";
/// A suffix for the revision number in [`ROLLBACK`] that allows rolling back past an irreversible step.
pub const ROLLBACK_BY_FORCE: &str = ",force";
/// Names a version to install even if `Upgradeable` is False, adoption would restart pods, or an irreversible
/// step has run.
pub const FORCE: &str = "davit.dev/force";
/// Lets Davit overwrite objects that were applied by a revision that the hub does not have, as after a
/// restore. The value is those objects' [`REVISION`] annotation.
pub const TAKE_OVER: &str = "davit.dev/take-over";
/// Each new value, `KEY,KEY` or `*` with an optional `@ANYTHING`, discards those of the plugin's kept values,
/// so that it generates them again.
pub const REGENERATE: &str = "davit.dev/regenerate";
/// Any value but `false` lets an uninstall go on without its delete hooks.
pub const SKIP_DELETE_HOOKS: &str = "davit.dev/skip-delete-hooks";
/// Each new value lets the change that is waiting start outside the maintenance windows. Also for an AddonSet.
pub const SKIP_WINDOW: &str = "davit.dev/skip-window";
/// The host puts this on an Addon whose `pluginDigest` pins a bundle or a chart: `PLUGIN_DIGEST=DIGEST`,
/// with the digest of that bundle or chart without its engine.
pub const BUNDLE: &str = "davit.dev/bundle";
/// The host puts this on an Addon or AddonSet that was deleted with `--cascade=orphan`, so that a restart
/// cannot forget it.
pub const ORPHAN: &str = "davit.dev/orphan";

// Annotations that plugins put on rendered objects.

/// An integer, 0 by default. A wave is applied once the waves before it are healthy.
pub const WAVE: &str = "davit.dev/wave";
/// Makes the object a hook: a list such as `pre-install,post-upgrade`.
pub const HOOK: &str = "davit.dev/hook";
/// `true` deletes a hook once all hooks of the same point, such as `pre-install`, have succeeded.
pub const HOOK_CLEANUP: &str = "davit.dev/hook-cleanup";
/// `false` keeps the object when it is no longer rendered or the addon is removed. `true` deletes it even if
/// its kind is kept by default.
pub const PRUNE: &str = "davit.dev/prune";
/// Helm's annotation. Its value `keep` has the same effect as setting [`PRUNE`] to `false`.
pub const HELM_RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// Helm's annotation on a hook. Beside [`HOOK`], it makes the hook follow Helm's rules.
pub const HELM_HOOK: &str = "helm.sh/hook";
/// Helm's annotation that says when such a hook is deleted.
pub const HELM_HOOK_DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
/// `true` declares an object that other addons or installers may bring too, as one in a chart's `crds/`.
pub const SHARED: &str = "davit.dev/shared";
/// `create-only` never updates the object; `recreate` replaces it when an immutable field changes.
pub const UPDATE: &str = "davit.dev/update";
/// `true` declares an object that the addon's own pods create. Davit never applies it, but removes it with
/// the addon.
pub const CREATED_BY_WORKLOAD: &str = "davit.dev/created-by-workload";
/// Condition types, such as `Ready` or `Accepted,Programmed`, that must be True for the object to be healthy.
pub const READY_CONDITION: &str = "davit.dev/ready-condition";

// Labels and annotations that the host puts on the objects it manages.

/// The label, always `true`, that watches select by.
pub const MANAGED: &str = "davit.dev/managed";
/// The owning Addon, as `INSTALLATION/NAMESPACE/NAME`.
pub const OWNER: &str = "davit.dev/owner";
/// The revision that last applied the object, as `LINEAGE.NUMBER`.
pub const REVISION: &str = "davit.dev/revision";
/// The last upgrade step that patched the object, or the attempt that a hook belongs to.
pub const STEP: &str = "davit.dev/step";
/// The release that last applied a [`SHARED`] object, as `PLUGIN/PLUGIN_VERSION`.
pub const APPLIED_BY: &str = "davit.dev/applied-by";
/// Names the plugin whose Addon orphaned the object. Any Addon of that plugin may adopt it.
pub const RELEASED: &str = "davit.dev/released";
/// The label by which the Secrets that hold an Addon's revisions are found.
pub const REVISION_OF: &str = "davit.dev/revision-of";
/// The type of the Secrets that hold an Addon's revisions.
pub const REVISION_SECRET_TYPE: &str = "davit.dev/revision";
/// On the Secret of a revision with hooks or steps: how many of its stages are done, as JSON.
pub const CHECKPOINT: &str = "davit.dev/checkpoint";

// What an AddonSet uses.

/// The finalizer that keeps an AddonSet until its Addons are gone.
pub const SET_FINALIZER: &str = "davit.dev/remove-addons";
/// The label that names the AddonSet that owns an Addon. A name of over 63 characters is shortened.
pub const SET: &str = "davit.dev/set";
/// The label that names the set's revision from which an Addon's spec was last written.
pub const SET_REVISION: &str = "davit.dev/set-revision";
/// The label by which the Secrets that hold a set's revisions and snapshots are found.
pub const STORED_FOR: &str = "davit.dev/stored-for";
/// The annotation that holds, as JSON, those inputs of its own cluster that an Addon's spec was made from.
pub const CLUSTER_INPUTS: &str = "davit.dev/cluster-inputs";
/// The label by which a set finds the Secrets that hold the kept values of its deleted Addons.
pub const KEPT_FOR: &str = "davit.dev/kept-for";

// What a WorkloadRollout uses.

/// The finalizer that keeps a WorkloadRollout until it has orphaned or deleted its workloads.
pub const ROLLOUT_FINALIZER: &str = "davit.dev/release-workloads";
/// The label by which workloads and their ControllerRevisions are found. Its value is the `componentName`.
pub const COMPONENT: &str = "davit.dev/component";
/// The annotation that names the WorkloadRollout that manages a workload.
pub const ROLLOUT: &str = "davit.dev/rollout";
/// The label that names the revision of a workload, and of a Deployment's pods.
pub const WORKLOAD_REVISION: &str = "davit.dev/workload-revision";
/// The annotation, always `true`, with which an Addon passes its `spec.adopt` on to a WorkloadRollout.
pub const ADOPT: &str = "davit.dev/adopt";
/// The annotation that names the Addon, as [`OWNER`] does, whose WorkloadRollout orphaned a workload.
pub const ORPHANED_BY: &str = "davit.dev/orphaned-by";
/// The label of the Secret that the host keeps while any WorkloadRollout exists, for the removal guard.
pub const ROLLOUTS_EXIST: &str = "davit.dev/workload-rollouts-exist";

// Annotations of a TargetCluster that is kept for a Cluster API Cluster.

/// `true` lets the host keep the TargetCluster in step with the Cluster of the same namespace and name.
pub const CLUSTER_API: &str = "davit.dev/cluster-api";
/// The keys of the labels that were copied from the Cluster, with commas between them.
pub const COPIED_LABELS: &str = "davit.dev/copied-labels";
/// `true` if `spec.pause` was set because the Cluster is paused, and so is lifted together with that.
pub const COPIED_PAUSE: &str = "davit.dev/copied-pause";
/// The UID of the Cluster that the TargetCluster goes with.
pub const CLUSTER_API_UID: &str = "davit.dev/cluster-api-uid";

// Annotations of the kubeconfig Secret that `davit cluster add` writes.

/// The UID of the namespace `kube-system` of the cluster that the kubeconfig leads to.
pub const CLUSTER_UID: &str = "davit.dev/cluster-uid";
/// The address that was given with `--server`, which a later run keeps.
pub const SERVER: &str = "davit.dev/server";
