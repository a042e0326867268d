//! What a seed stands for. Any feature or disturbance can be left out, and the rest is still a valid plan.

use std::collections::BTreeSet;
use std::fmt;

use davit_api::ManagementState;
use davit_harness::PodState;

/// The addon of one run, and what happens to it.
#[derive(Debug, Clone)]
pub struct Plan {
    pub(crate) features: Features,
    pub(crate) disturbances: Vec<Disturbance>,
}

pub(crate) type Features = BTreeSet<Feature>;

/// A property of the plugin, or of the resources that use it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Feature {
    /// The Deployment is in an earlier wave than the optional objects.
    Waves,
    InstallHooks,
    /// They run for a rollback too.
    UpgradeHooks,
    DeleteHooks,
    /// The pod of the `pre-delete` hook never starts.
    StuckDeleteHook,
    HookCleanup,
    /// Each version has a Job that migrates to it.
    Migrations,
    /// Each version has a step that patches the ConfigMap.
    Patches,
    /// Steps run after the render is applied, rather than before.
    LateSteps,
    /// Migrations are irreversible.
    Irreversible,
    /// A step asks to delete the claim that only v1 has.
    DeleteStep,
    RefusesDowngrade,
    /// v1 has a claim, and an optional ConfigMap is never pruned.
    KeptObjects,
    /// A ConfigMap is rendered only if an aggregated API is served.
    ApiGate,
    /// That object is of the aggregated API itself.
    AggregatedObject,
    /// The values have a password from a Secret.
    Password,
    /// The Deployment's pods create a ConfigMap.
    WorkloadObject,
    /// A ConfigMap of that name is there before the install.
    ForeignWorkloadObject,
    /// The Addon names a TargetCluster.
    Remote,
    /// A second Addon depends on the first.
    Dependent,
    /// An AddonSet makes the Addons, for two clusters.
    Fleet,
    ThirdCluster,
    FleetSoaks,
    /// Each cluster of the set has a site of its own, and its own Secret if there is a password.
    OwnInputs,
    FleetRollsBack,
    FleetUninstalls,
    /// Each TargetCluster is open for the first minute of every five.
    Windows,
    /// An Addon that is not a set's pins the first release, engine and all.
    Pinned,
    /// `onUpgradeFailure` is `Stay`.
    Stay,
    OneRetry,
    ShortTimeout,
    StartsAtV2,
    /// The spec moves every image to a mirror.
    Mirrored,
    /// The plugin's versions come from a repository.
    Repository,
    /// The Addon's plugin is a wrapper that never changes. What is loaded and fetched is the plugin that it wraps.
    Wrapped,
    /// A migration is one `run-job` step.
    RunJob,
    /// The render shows a label of a Node, which it looks up by metadata only.
    NodeLookup,
    /// Someone else has installed the ConfigMap. The plugin adopts it with the steps from version 0.
    Adoption,
    /// As on a real hub, the first status of a new revision may wait for a second.
    StatusDelay,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Disturbance {
    pub(crate) trigger: Trigger,
    /// Which of the run's Addons it concerns, modulo their number.
    pub(crate) addon: usize,
    pub(crate) action: Action,
}

/// When a disturbance happens, counted from the one before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trigger {
    /// Once the host has come to rest, and this many seconds have passed.
    AfterSeconds(u64),
    /// Just before a write, once this many have been sent.
    AfterWrites(u32),
    /// Just before any request, once this many have been sent.
    AfterRequests(u32),
    Immediately,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Switch {
    On,
    Off,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Action {
    SetVersion(u8),
    /// The plugin refuses a negative size.
    SetSize(i8),
    /// Switches the optional objects.
    SetExtra(Switch),
    /// Sets `current` in a health check of the Deployment, or removes the check.
    SetHealthCheck(Option<&'static str>),
    /// Sets the spec's one patch, or removes it.
    SetPatch(Option<Patch>),
    SetManagement(ManagementState),
    OrphanPolicy(Switch),
    Hold(Switch),
    Pause(Switch),
    Retry,
    /// To the revision that is this many before the applied one.
    RollBack(i64),
    ForceRollBack(i64),
    /// Deletes the Addon. In a fleet, the set then creates it again.
    DeleteAddon,
    DeleteWithCascadeOrphan,
    DeleteSet,
    /// Creates the Addons, or the set, that are missing.
    Create,
    SkipWindow,

    /// Changes a value of the TargetCluster that the set refers to.
    MoveSite,
    /// Gives the cluster an override with a new value, which the plugin ignores.
    Override,
    /// The cluster stops matching.
    Leave(Switch),
    PauseSet(Switch),
    /// Lets only the first batch start.
    Partition(Switch),

    LoadPlugins(&'static [Release]),
    /// Another host takes over that has yet to load its plugins; or it has loaded them.
    ColdStart(Switch),
    /// The host has none of the repository's versions, as after a restart, and is still asking for them.
    SlowFetch(Switch),
    /// It has none, and cannot get them.
    FailFetch(Switch),
    /// The next call of the plugin runs out of time.
    SlowPlugin,
    RotateSecret,
    DeleteSecret,

    EditConfigMap,
    EditDeployment,
    DeleteConfigMap,
    DeleteDeployment,
    DeleteNamespace,
    /// Annotates the optional ConfigMap to be kept.
    KeepExtra,
    /// Somebody else takes the name of the optional ConfigMap.
    CreateForeignExtra,
    /// Changes the Node's status.
    Heartbeat,
    /// Changes the label that the render shows.
    MoveNode,
    /// For pods whose image contains this text.
    SetPods(&'static str, PodState),

    FailRequests(RequestFault),
    EndRequestFaults,
    /// The aggregated API fails.
    FailApi(Switch),
    /// The aggregated API is uninstalled.
    RemoveApi(Switch),
    /// The target's API server restarts, and serves the aggregated API this many seconds late.
    RestartApiServer(u64),
    HubOutage(Switch),
    TargetOutage(Switch),
    /// The first TargetCluster's kubeconfig leads to a spare cluster.
    WrongKubeconfig(Switch),

    Backup,
    /// From the last backup; if there is none, from one that is taken now.
    Restore,
    KillHost,
    HostDown(Switch),
}

/// Sets `nodeSelector.pool` in the pods of the objects that it targets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Patch {
    pub(crate) kind: &'static str,
    pub(crate) pool: &'static str,
}

/// One file in the plugin directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Release {
    /// The plugin's major version.
    pub(crate) version: u8,
    /// The build of its engine. The second renders what the first does, and the third does not.
    pub(crate) engine: u8,
}

impl Release {
    pub(crate) const FIRST: Self = Self { version: 1, engine: 1 };
    pub(crate) const SAME_OBJECTS: Self = Self { version: 1, engine: 2 };
    pub(crate) const OTHER_OBJECTS: Self = Self { version: 1, engine: 3 };
    pub(crate) const NEWEST: Self = Self { version: 2, engine: 1 };
    pub(crate) const ALL: &[Self] = &[Self::NEWEST, Self::OTHER_OBJECTS, Self::SAME_OBJECTS, Self::FIRST];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RequestFault {
    pub(crate) requests: Requests,
    pub(crate) failure: Failure,
    pub(crate) times: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Requests {
    HubReads,
    HubWrites,
    /// Reads of the Secret in `valuesFrom`.
    ValuesReads,
    TargetReads,
    TargetWrites,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Failure {
    Refused,
    ServerError,
    Hang,
    LostAnswer,
    Unreachable,
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "features: {:?}", self.features)?;
        for Disturbance { trigger, addon, action } in &self.disturbances {
            let which = if *addon > 0 { format!(" (Addon {})", addon + 1) } else { String::new() };
            writeln!(f, "  {:<20}{action:?}{which}", format!("{trigger:?}"))?;
        }
        Ok(())
    }
}
