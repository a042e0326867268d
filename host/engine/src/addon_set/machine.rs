//! Decides which clusters are updated next. It knows the state of each cluster, but not what a revision
//! contains.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_api::{FleetPlan, FleetProgress, MovingCluster, Origin, Problem, Reason, SkipReason, WebhookType};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::batch::{BatchGate, clamped_goals, clamped_size};
use crate::text::join_first;
use crate::time::after;

/// One cluster of a rollout.
#[derive(Debug, Clone)]
pub(super) struct RolloutMember {
    pub(super) name: String,
    pub(super) state: MemberState,
    pub(super) skip_reason: Option<SkipReason>,
    /// Why its Addon is not Ready: the Addon's `status.reason`.
    pub(super) message: String,
    /// The reason of its Addon's Ready condition, unless that is True.
    pub(super) reason: Option<Reason>,
    /// Whether its Addon's `observedGeneration` is current.
    pub(super) is_observed: bool,
    /// Its Addon's applied revision; 0 for none.
    pub(super) applied: i64,
    /// What to revert its Addon to if the cluster drops out of its batch unchanged.
    pub(super) origin: Option<Origin>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum MemberState {
    /// Its Addon is yet to be changed.
    Pending,
    Progressing,
    Done,
    Failed,
}

impl RolloutMember {
    pub(super) fn new(name: &str, state: MemberState) -> Self {
        let (name, message) = (name.into(), String::new());
        Self {
            name,
            state,
            skip_reason: None,
            message,
            reason: None,
            is_observed: false,
            applied: 0,
            origin: None,
        }
    }

    pub(super) fn can_update(&self) -> bool {
        self.state == MemberState::Pending && self.skip_reason.is_none()
    }
}

/// The members' names, and the first member's message.
pub(super) fn describe(members: &[&RolloutMember]) -> String {
    let names = join_first(members.iter().map(|member| &member.name), ", ");
    match members {
        [only] if !only.message.is_empty() => format!("{names} ({})", only.message),
        [first, ..] if !first.message.is_empty() => format!("{names} ({}: {})", first.name, first.message),
        _ => names,
    }
}

/// The purpose of a rollout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RolloutKind {
    /// To a revision that has not completed a rollout yet.
    NewRevision,
    /// To the completed revision, which needs no soak.
    CompletedRevision,
    /// To the completed revision, after the new one failed. Only `paused` stops it.
    Rollback,
    Uninstall,
}

pub(super) struct RolloutRules<'a> {
    pub(super) plan: &'a FleetPlan,
    pub(super) kind: RolloutKind,
    /// The number of clusters that percentages refer to.
    pub(super) fleet_size: u32,
    /// Why no cluster may be changed, beside the plan's own gates.
    pub(super) blocked_by: Option<&'a Problem>,
}

/// What a rollout needs next.
#[derive(Debug, PartialEq)]
pub(super) enum RolloutAction {
    /// Save the progress, and then change these clusters' Addons.
    Update(Vec<String>),
    /// These clusters became unreachable or paused before anything on them had changed. Revert their Addons,
    /// or they would apply the change outside any batch when they come back.
    Revert(Vec<(String, Origin)>),
    /// Call the webhooks of this type for this batch, and record their success in `approved`.
    CallWebhooks(WebhookType, u32),
    Wait(Problem, Option<Timestamp>),
    /// Too many clusters have failed. The rollout continues by itself if they recover.
    Failed(Problem),
    Finished,
}

/// Advances `progress` as far as possible. `members` are in rollout order.
pub(super) fn advance(
    progress: &mut FleetProgress,
    members: &[RolloutMember],
    rules: &RolloutRules,
    now: Timestamp,
) -> RolloutAction {
    let by_name: BTreeMap<_, _> = members.iter().map(|member| (member.name.as_str(), member)).collect();
    let stays =
        |member: &&RolloutMember| member.state != MemberState::Pending || member.skip_reason.is_none();
    progress.moving.retain(|entry| by_name.get(entry.name.as_str()).is_some_and(stays));
    let mut machine = BatchMachine { progress, members, by_name, rules, now };
    let action = machine.finish_batch().unwrap_or_else(|| machine.start_batch());
    machine.progress.batches = machine.estimate_batches();
    action
}

/// Rebuilds the progress of a rollout that has already updated `moved`, after the status was lost.
pub(super) fn resume(moved: Vec<String>, plan: &FleetPlan, fleet_size: u32) -> FleetProgress {
    let goals = clamped_goals(&plan.sizes(), fleet_size);
    let batch = count(goals.into_iter().filter(|goal| *goal < count(&moved)));
    let moving = moved.into_iter().map(|name| MovingCluster { name, applied_before: None, origin: None });
    FleetProgress { batch, moving: moving.collect(), ..FleetProgress::default() }
}

pub(super) fn count(items: impl IntoIterator) -> u32 {
    items.into_iter().count().try_into().unwrap_or(u32::MAX)
}

struct BatchMachine<'a> {
    progress: &'a mut FleetProgress,
    members: &'a [RolloutMember],
    by_name: BTreeMap<&'a str, &'a RolloutMember>,
    rules: &'a RolloutRules<'a>,
    now: Timestamp,
}

impl<'a> BatchMachine<'a> {
    /// What the current batch still needs. None once there is no cluster left to wait for.
    fn finish_batch(&mut self) -> Option<RolloutAction> {
        if let Some(action) = self.check_batch_health() {
            self.progress.healthy_since = None;
            self.progress.approved = None;
            return Some(action);
        }
        let healthy = self.moving(|_, member| member.state == MemberState::Done);
        if healthy.is_empty() {
            self.progress.healthy_since = None;
            return None;
        }
        let batch = self.progress.batch;
        let soak = match self.rules.kind {
            RolloutKind::NewRevision | RolloutKind::Uninstall => self.rules.plan.soak(batch),
            RolloutKind::CompletedRevision | RolloutKind::Rollback => Duration::ZERO,
        };
        if !soak.is_zero() {
            let since = self.progress.healthy_since.get_or_insert(Time(after(self.now, Duration::ZERO)));
            let until = after(since.0, soak);
            if self.now < until {
                let message = format!("batch {batch} has to stay healthy until {until}");
                return Some(RolloutAction::Wait(Reason::Soaking.because(message), Some(until)));
            }
        }
        if let Some(call) = self.webhook_call(WebhookType::PostBatchRollout, batch) {
            return Some(call);
        }
        self.progress.moving.retain(|entry| healthy.iter().all(|member| member.name != entry.name));
        self.progress.passed.extend(healthy.iter().map(|member| member.name.clone()));
        (self.progress.healthy_since, self.progress.approved) = (None, None);
        None
    }

    fn check_batch_health(&self) -> Option<RolloutAction> {
        let RolloutRules { plan, kind, fleet_size, .. } = self.rules;
        let tolerated = match kind {
            RolloutKind::Rollback => u32::MAX,
            _ => plan.max_failures.map_or(0, |amount| amount.of(*fleet_size)),
        };
        let is_interrupted =
            |member: &RolloutMember| member.state == MemberState::Progressing && member.skip_reason.is_some();
        let is_untouched = |entry: &MovingCluster, member: &RolloutMember| {
            member.is_observed && entry.applied_before == Some(member.applied)
        };
        let reverted = self.progress.moving.iter().filter_map(|entry| {
            let member = self.by_name.get(entry.name.as_str())?;
            let is_reverted = is_interrupted(member)
                && is_untouched(entry, member)
                && member.skip_reason != Some(SkipReason::Held);
            if is_reverted { Some((entry.name.clone(), entry.origin?)) } else { None }
        });
        let reverted: Vec<_> = reverted.collect();
        if !reverted.is_empty() {
            return Some(RolloutAction::Revert(reverted));
        }
        let failed = self.failed();
        if count(&failed) > tolerated {
            return Some(self.failure(&failed));
        }
        let unwritten = self.moving(|_, member| member.state == MemberState::Pending);
        if !unwritten.is_empty() {
            return Some(
                self.gate(self.progress.batch).unwrap_or_else(|| RolloutAction::Update(names(&unwritten))),
            );
        }
        let working = self.moving(|_, member| {
            member.state == MemberState::Progressing && (member.skip_reason.is_none() || !member.is_observed)
        });
        if !working.is_empty() {
            let message = format!("batch {} waits for {}", self.progress.batch, describe(&working));
            return Some(RolloutAction::Wait(Reason::Progressing.because(message), None));
        }
        // The change itself may have made these clusters unreachable. They are not known to have failed, but
        // they must not count as healthy.
        let lost = self.moving(|entry, member| is_interrupted(member) && !is_untouched(entry, member));
        (count(failed.iter().chain(&lost)) > tolerated).then(|| {
            let message = format!(
                "changed, and then unreachable, paused or held before being healthy: {}; bring them back, or raise maxFailures",
                describe(&lost)
            );
            RolloutAction::Wait(Reason::ClustersLost.because(message), None)
        })
    }

    fn start_batch(&mut self) -> RolloutAction {
        let (batch, is_untried) = (self.next_batch(), self.progress.passed.is_empty());
        let candidates = self.candidates();
        if candidates.is_empty() {
            return self.finish();
        }
        let is_initialized = !is_untried
            || !self.progress.moving.is_empty()
            || self.progress.approved == Some(WebhookType::PreBatchRollout);
        if let Some(wait) = self.gate(batch) {
            self.progress.approved = None;
            return wait;
        }
        if !is_initialized && let Some(call) = self.webhook_call(WebhookType::InitializeRollout, batch) {
            return call;
        }
        if let Some(call) = self.webhook_call(WebhookType::PreBatchRollout, batch) {
            return call;
        }
        let chosen: Vec<_> = candidates.into_iter().take(self.size(batch) as usize).collect();
        self.progress.passed.retain(|name| chosen.iter().all(|member| member.name != *name));
        self.progress.moving.extend(chosen.iter().map(|member| MovingCluster {
            name: member.name.clone(),
            applied_before: (self.rules.kind != RolloutKind::Uninstall).then_some(member.applied),
            origin: member.origin,
        }));
        (self.progress.batch, self.progress.approved) = (batch, None);
        RolloutAction::Update(names(&chosen))
    }

    fn finish(&self) -> RolloutAction {
        if !self.progress.passed.is_empty() {
            return self
                .webhook_call(WebhookType::FinalizeRollout, self.progress.batch)
                .unwrap_or(RolloutAction::Finished);
        }
        let is_left = !self.progress.moving.is_empty()
            || self.members.iter().any(|it| it.state == MemberState::Pending);
        match self.failed() {
            _ if self.rules.kind != RolloutKind::NewRevision || !is_left => RolloutAction::Finished,
            failed if !failed.is_empty() => self.failure(&failed),
            _ => {
                let message = "every cluster that could go first is skipped; status.skipped lists them";
                RolloutAction::Wait(Reason::ClustersSkipped.because(message), None)
            }
        }
    }

    /// The first batch is repeated until at least one cluster has passed it.
    fn next_batch(&self) -> u32 {
        self.progress.batch.saturating_add((!self.progress.passed.is_empty()).into())
    }

    fn size(&self, batch: u32) -> u32 {
        clamped_size(&self.rules.plan.sizes(), batch as usize, self.rules.fleet_size)
    }

    /// How many batches the rollout will have had when it ends.
    fn estimate_batches(&self) -> u32 {
        let has_begun = !self.progress.moving.is_empty() || !self.progress.passed.is_empty();
        let (mut batches, mut left) =
            (self.progress.batch.saturating_add(has_begun.into()), count(self.candidates()));
        while left > 0 {
            left = left.saturating_sub(self.size(batches));
            batches = batches.saturating_add(1);
        }
        batches
    }

    /// The wait that keeps this batch from starting, if there is one.
    fn gate(&self, batch: u32) -> Option<RolloutAction> {
        let RolloutRules { plan, kind, blocked_by, .. } = self.rules;
        let partition = if *kind == RolloutKind::Rollback { None } else { plan.batch_partition };
        let pause = BatchGate { paused: plan.paused, partition }.pause_cause(batch);
        let paused = pause.map(|pause| Reason::Paused.because(format!("batch {batch} waits: {pause}")));
        blocked_by.cloned().or(paused).map(|problem| RolloutAction::Wait(problem, None))
    }

    /// The webhook call that is still needed, if there is one.
    fn webhook_call(&self, hook_type: WebhookType, batch: u32) -> Option<RolloutAction> {
        let is_needed = self.rules.kind != RolloutKind::Rollback
            && self.progress.approved != Some(hook_type)
            && self.rules.plan.webhooks.iter().any(|hook| hook.kind == hook_type);
        is_needed.then_some(RolloutAction::CallWebhooks(hook_type, batch))
    }

    fn failure(&self, failed: &[&RolloutMember]) -> RolloutAction {
        RolloutAction::Failed(Reason::ClustersFailed.because(format!("it failed on {}", describe(failed))))
    }

    /// Clusters of earlier batches count too, if they have failed since.
    fn failed(&self) -> Vec<&'a RolloutMember> {
        let changed = self.progress.moving.iter().map(|entry| &entry.name).chain(&self.progress.passed);
        let members = changed.filter_map(|name| self.by_name.get(name.as_str()).copied());
        members.filter(|member| member.state == MemberState::Failed).collect()
    }

    fn moving(&self, wanted: impl Fn(&MovingCluster, &RolloutMember) -> bool) -> Vec<&'a RolloutMember> {
        let member = |entry: &MovingCluster| {
            self.by_name.get(entry.name.as_str()).copied().filter(|member| wanted(entry, member))
        };
        self.progress.moving.iter().filter_map(member).collect()
    }

    /// The members that the next batch can choose from.
    fn candidates(&self) -> Vec<&'a RolloutMember> {
        let is_chosen =
            |member: &RolloutMember| self.progress.moving.iter().any(|entry| entry.name == member.name);
        self.members.iter().filter(|member| member.can_update() && !is_chosen(member)).collect()
    }
}

fn names(members: &[&RolloutMember]) -> Vec<String> {
    members.iter().map(|member| member.name.clone()).collect()
}
