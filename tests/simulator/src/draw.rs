//! How a seed becomes a plan.
//!
//! Each seed uses only a few kinds of disturbance, so that those meet often instead of being drowned by the rest.

use davit_api::ManagementState;
use davit_harness::PodState;

use crate::plan::Switch::{Off, On};
use crate::plan::{
    Action, Disturbance, Failure, Feature, Features, Patch, Plan, Release, RequestFault, Requests, Switch,
    Trigger,
};

/// Each feature, with the percentage of seeds that have it.
const FEATURES: &[(Feature, u64)] = &[
    (Feature::Waves, 30),
    (Feature::InstallHooks, 30),
    (Feature::UpgradeHooks, 30),
    (Feature::DeleteHooks, 20),
    (Feature::StuckDeleteHook, 20),
    (Feature::HookCleanup, 30),
    (Feature::Migrations, 50),
    (Feature::Patches, 25),
    (Feature::LateSteps, 30),
    (Feature::Irreversible, 20),
    (Feature::DeleteStep, 20),
    (Feature::RefusesDowngrade, 15),
    (Feature::KeptObjects, 20),
    (Feature::ApiGate, 10),
    (Feature::AggregatedObject, 30),
    (Feature::Password, 20),
    (Feature::WorkloadObject, 15),
    (Feature::ForeignWorkloadObject, 30),
    (Feature::Remote, 30),
    (Feature::Dependent, 10),
    (Feature::Fleet, 4),
    (Feature::ThirdCluster, 30),
    (Feature::FleetSoaks, 40),
    (Feature::OwnInputs, 50),
    (Feature::FleetRollsBack, 50),
    (Feature::FleetUninstalls, 50),
    (Feature::Windows, 20),
    (Feature::Pinned, 8),
    (Feature::Stay, 25),
    (Feature::OneRetry, 60),
    (Feature::ShortTimeout, 40),
    (Feature::StartsAtV2, 15),
];

/// An action, and the one that ends it.
type Episode = (Action, Option<Action>);

/// A kind of disturbance: the feature without which it would do nothing, and how one is drawn.
type Kind = (Option<Feature>, fn(&mut Random) -> Episode);

const EDITS: Kind = (None, |random| match random.below(8) {
    0 => (Action::SetSize(random.pick(&[1, 2, 3])), None),
    1 => (Action::SetSize(random.pick(&[-1, 2])), Some(Action::SetSize(1))),
    2 => (Action::SetExtra(Off), Some(Action::SetExtra(On))),
    3 => (Action::SetVersion(random.pick(&[2, 3])), Some(Action::SetVersion(1))),
    _ => (Action::SetVersion(random.pick(&[1, 2, 2, 3, 3])), None),
});

const PODS: Kind = (None, |random| {
    let image = random.pick(&["app:", "app:v2", "app:v3", "migrate", "migrate", "hook-pre", "hook-post"]);
    let state = random.pick(&[PodState::Stuck, PodState::Crashing]);
    (Action::SetPods(image, state), Some(Action::SetPods(image, PodState::Ready)))
});

/// What happens to a set, and to the TargetClusters that it selects.
const FLEET: Kind = (None, |random| match random.below(8) {
    0 | 1 => (Action::MoveSite, None),
    2 => (Action::RotateSecret, None),
    3 => (Action::Override, None),
    4 => (Action::Leave(On), Some(Action::Leave(Off))),
    5 => (Action::PauseSet(On), Some(Action::PauseSet(Off))),
    6 => (Action::Partition(On), Some(Action::Partition(Off))),
    _ => (Action::SkipWindow, None),
});

/// The two ways to have a failed upgrade tried again with the same input.
const SECOND_CHANCE: Kind = (None, |random| {
    // One that agrees with the built-in rule, one that never passes, and one that does not compile.
    let checks =
        ["[status.replicas, status.updatedReplicas, status.availableReplicas] == [1, 1, 1]", "false", "("];
    match random.below(2) {
        0 => (Action::Retry, None),
        _ => (Action::SetHealthCheck(Some(random.pick(&checks))), Some(Action::SetHealthCheck(None))),
    }
});

/// The addon has no DaemonSet, so that patch matches nothing.
const PATCHES: Kind = (None, |random| {
    let kind = random.pick(&["Deployment|Job", "Deployment|Job", "Deployment", "DaemonSet"]);
    (
        Action::SetPatch(Some(Patch { kind, pool: random.pick(&["red", "blue"]) })),
        Some(Action::SetPatch(None)),
    )
});

const FETCHES: Kind = (Some(Feature::Repository), |random| {
    let fetch = random.pick::<fn(Switch) -> Action>(&[Action::SlowFetch, Action::FailFetch]);
    (fetch(On), Some(fetch(Off)))
});

const NODES: Kind =
    (Some(Feature::NodeLookup), |random| (random.pick(&[Action::Heartbeat, Action::MoveNode]), None));

const COLD_STARTS: Kind = (None, |_| (Action::ColdStart(On), Some(Action::ColdStart(Off))));

/// Drawn after the rest of a plan, each for the given percentage of seeds. One more leaves the other seeds as they are.
const EXTRA_KINDS: &[(Kind, u64)] = &[(PATCHES, 12), (FETCHES, 8), (NODES, 12), (COLD_STARTS, 12)];

/// Drawn last, for the same reason.
const EXTRA_FEATURES: &[(Feature, u64)] =
    &[(Feature::RunJob, 40), (Feature::Adoption, 15), (Feature::StatusDelay, 60)];

const KINDS: &[Kind] =
    &[
        EDITS,
        PODS,
        (None, |_| (Action::Hold(On), Some(Action::Hold(Off)))),
        (Some(Feature::Remote), |_| (Action::Pause(On), Some(Action::Pause(Off)))),
        (None, |random| {
            let state = random.pick(&[ManagementState::Unmanaged, ManagementState::Removed]);
            (Action::SetManagement(state), Some(Action::SetManagement(ManagementState::Managed)))
        }),
        SECOND_CHANCE,
        (Some(Feature::Fleet), FLEET.1),
        (None, |random| {
            let back = random.pick(&[1, 1, 2, 3]);
            (if random.chance(20) { Action::ForceRollBack(back) } else { Action::RollBack(back) }, None)
        }),
        (None, |random| match random.below(6) {
            0 => (Action::OrphanPolicy(On), Some(Action::DeleteAddon)),
            1 => (Action::DeleteWithCascadeOrphan, Some(Action::Create)),
            2 => (Action::DeleteSet, Some(Action::Create)),
            _ => (Action::DeleteAddon, Some(Action::Create)),
        }),
        (None, |random| {
            let loaded = random.pick::<&'static [Release]>(&[
                &[],
                &[Release::NEWEST],
                &[Release::FIRST, Release::NEWEST],
                &[Release::SAME_OBJECTS],
                &[Release::OTHER_OBJECTS],
            ]);
            (Action::LoadPlugins(loaded), Some(Action::LoadPlugins(&[Release::FIRST])))
        }),
        (None, |_| (Action::SlowPlugin, None)),
        (Some(Feature::Password), |random| match random.below(4) {
            0 => (Action::DeleteSecret, Some(Action::RotateSecret)),
            _ => (Action::RotateSecret, None),
        }),
        (None, |random| {
            use Action::*;
            let edits = [
                EditConfigMap,
                EditDeployment,
                DeleteConfigMap,
                DeleteDeployment,
                DeleteNamespace,
                KeepExtra,
                CreateForeignExtra,
            ];
            (random.pick(&edits), None)
        }),
        (None, |random| {
            fail_requests(random, &[Requests::TargetWrites, Requests::TargetWrites, Requests::TargetReads])
        }),
        (None, |random| {
            fail_requests(
                random,
                &[Requests::HubWrites, Requests::HubWrites, Requests::HubReads, Requests::ValuesReads],
            )
        }),
        (Some(Feature::ApiGate), |random| match random.below(4) {
            0 => (Action::FailApi(On), Some(Action::FailApi(Off))),
            1 => (Action::RemoveApi(On), Some(Action::RemoveApi(Off))),
            _ => (Action::RestartApiServer(random.pick(&[2, 20, 50])), None),
        }),
        (None, |_| (Action::HubOutage(On), Some(Action::HubOutage(Off)))),
        (None, |_| (Action::TargetOutage(On), Some(Action::TargetOutage(Off)))),
        (Some(Feature::Remote), |_| (Action::WrongKubeconfig(On), Some(Action::WrongKubeconfig(Off)))),
        (None, |random| {
            if random.chance(30) { (Action::Backup, Some(Action::Restore)) } else { (Action::Restore, None) }
        }),
        (None, |random| {
            if random.chance(25) {
                (Action::HostDown(On), Some(Action::HostDown(Off)))
            } else {
                (Action::KillHost, None)
            }
        }),
    ];

fn fail_requests(random: &mut Random, requests: &[Requests]) -> Episode {
    use Failure::*;
    let failure = random.pick(&[Refused, Refused, ServerError, Hang, LostAnswer, LostAnswer, Unreachable]);
    let fault =
        RequestFault { requests: random.pick(requests), failure, times: random.pick(&[1, 1, 1, 3, 40]) };
    (Action::FailRequests(fault), (fault.times > 3).then_some(Action::EndRequestFaults))
}

impl Plan {
    /// The same seed always gives the same plan.
    pub fn draw(seed: u64) -> Self {
        let random = &mut Random(seed);
        let mut features: Features =
            FEATURES.iter().filter(|(_, percent)| random.chance(*percent)).map(|it| it.0).collect();
        let mut kinds = vec![EDITS];
        kinds.extend(random.chance(50).then_some(PODS));
        kinds.extend((0..=random.below(4)).map(|_| random.pick(KINDS)));
        features.extend(kinds.iter().filter_map(|kind| kind.0));
        kinds.extend(features.contains(&Feature::Fleet).then_some(FLEET));

        let mut actions = Vec::new();
        for _ in 0..2 + random.below(7) {
            let (start, end) = random.pick(&kinds).1(random);
            // Most episodes go to the end, and some into the middle of earlier ones.
            let position = actions.len().saturating_sub(random.pick(&[0, 0, 1, 1, 2]));
            let addon = random.pick(&[0, 0, 0, 0, 0, 1, 1, 2]);
            actions.insert(position, (addon, start));
            if let Some(end) = end
                && random.chance(80)
            {
                actions.push((addon, end));
            }
        }
        let mut disturbances: Vec<_> = actions
            .into_iter()
            .map(|(addon, action)| Disturbance { trigger: trigger(random), addon, action })
            .collect();
        if let Some(first) = disturbances.first_mut()
            && random.chance(70)
        {
            // Most faults need something that is installed.
            first.trigger = Trigger::AfterSeconds(1);
        }
        for (kind, percent) in EXTRA_KINDS {
            if !random.chance(*percent) {
                continue;
            }
            features.extend(kind.0);
            for _ in 0..=random.below(2) {
                let (start, end) = kind.1(random);
                let mut position = 0;
                for action in [Some(start), end.filter(|_| random.chance(70))].into_iter().flatten() {
                    position += random.below((disturbances.len() - position) as u64 + 1) as usize;
                    disturbances.insert(position, Disturbance { trigger: trigger(random), addon: 0, action });
                    position += 1;
                }
            }
        }
        features.extend(random.chance(10).then_some(Feature::Mirrored));
        // The digest of a wrapper with its part holds for only one version, so only sets pin those here.
        features
            .extend((random.chance(15) && !features.contains(&Feature::Pinned)).then_some(Feature::Wrapped));
        features.extend(EXTRA_FEATURES.iter().filter(|(_, percent)| random.chance(*percent)).map(|it| it.0));
        Self { features, disturbances }
    }
}

fn trigger(random: &mut Random) -> Trigger {
    match random.below(10) {
        0 => Trigger::Immediately,
        1..=3 => Trigger::AfterWrites(random.pick(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20])),
        4 => Trigger::AfterRequests(random.below(80).try_into().unwrap_or(0)),
        _ => Trigger::AfterSeconds(random.pick(&[0, 1, 3, 10, 30, 70, 130, 400, 1000])),
    }
}

/// SplitMix64. A library's generator may change with its version, and with it the meaning of every seed.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % bound
    }

    fn chance(&mut self, percent: u64) -> bool {
        self.below(100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }
}
