//! Decides which clusters are updated next. It knows the state of each cluster, but not what a revision
//! contains.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_api::{FleetPlan, FleetProgress, MovingCluster, Origin, Problem, Reason, SkipReason, WebhookType};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::member::{Delay, Exposure, MemberState, RolloutMember, count, describe, names};
use crate::batch::{BatchGate, PauseCause, batch_name, clamped_goals, clamped_size};
use crate::time::after;

/// The purpose of a rollout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RolloutKind {
    /// To a revision that has not completed a rollout yet.
    NewRevision,
    /// To the completed revision. Only clusters that missed its rollout soak.
    CompletedRevision,
    /// Of the clusters that have a change which has failed. Only `paused` stops it.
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
    /// Clusters on which the revision has failed, and which have left the set since.
    pub(super) departed: &'a [RolloutMember],
}

impl RolloutRules<'_> {
    /// The index of the batch with which a rollout that is never edited reaches this many clusters.
    fn batch_reaching(&self, clusters: u32) -> u32 {
        count(clamped_goals(&self.plan.sizes(), self.fleet_size).into_iter().filter(|goal| *goal < clusters))
    }
}

/// What a rollout needs next.
#[derive(Debug, PartialEq)]
pub(super) enum RolloutAction {
    /// Save the progress, and then change these clusters' Addons.
    Update(Vec<String>),
    /// These clusters became unreachable, paused or closed before anything on them had changed. Revert their
    /// Addons, or they would apply the change later, whatever has become of the rollout.
    Revert(Vec<(String, Origin)>),
    /// Call these webhooks, and record their success in `approved`.
    CallWebhooks(WebhookCall),
    Wait(Problem, Option<Timestamp>),
    /// Too many clusters have failed. The rollout continues by itself if they recover.
    Failed(Problem),
    Finished,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct WebhookCall {
    pub(super) hook_type: WebhookType,
    pub(super) batch: u32,
    /// Those of the batch, for a batch's webhooks.
    pub(super) clusters: Vec<String>,
}

/// Advances `progress` as far as possible. `members` are in rollout order.
pub(super) fn advance(
    progress: &mut FleetProgress,
    members: &[RolloutMember],
    rules: &RolloutRules,
    now: Timestamp,
) -> RolloutAction {
    let by_name: BTreeMap<_, _> = members.iter().map(|member| (member.name.as_str(), member)).collect();
    progress.moving.retain(|entry| {
        by_name.get(entry.name.as_str()).is_some_and(|member| {
            member.state != MemberState::Pending || member.skip_reason.is_none() || must_revert(entry, member)
        })
    });
    if matches!(rules.kind, RolloutKind::NewRevision | RolloutKind::CompletedRevision) {
        inherit(progress, members, rules);
    }
    let mut machine = BatchMachine { progress, members, by_name, rules, now };
    let action = machine.finish_batch().unwrap_or_else(|| machine.start_batch());
    machine.progress.batches = machine.estimate_batches();
    action
}

/// What is left of the progress of an earlier revision: the clusters for which the new one changes nothing more,
/// and those whose Addons have yet to be reverted.
pub(super) fn carry_over(mut progress: FleetProgress, members: &[RolloutMember]) -> FleetProgress {
    let member =
        |name: &String| members.iter().find(|it| it.name == *name && it.state != MemberState::Pending);
    progress.moving.retain(|entry| {
        member(&entry.name).is_some_and(|member| member.is_affected || entry.origin == Some(Origin::Earlier))
            || members.iter().any(|it| it.name == entry.name && must_revert(entry, it))
    });
    progress.passed.retain(|name| member(name).is_some_and(|member| member.is_affected));
    progress.inherited = progress.moving.iter().map(|it| &it.name).chain(&progress.passed).cloned().collect();
    if progress.inherited.is_empty() {
        return FleetProgress::default();
    }
    clear_approval(&mut progress);
    progress
}

/// However a cluster came by the change, it must prove itself before another gets it.
fn inherit(progress: &mut FleetProgress, members: &[RolloutMember], rules: &RolloutRules) {
    let is_lost = progress.moving.is_empty() && progress.passed.is_empty();
    for RolloutMember { name, .. } in members.iter().filter(|it| it.has_change() || it.has_failed_upgrade) {
        if !progress.passed.contains(name) && progress.moving.iter().all(|entry| entry.name != *name) {
            progress.moving.push(MovingCluster { name: name.clone(), applied_before: None, origin: None });
            progress.healthy_since = None;
            if !progress.inherited.contains(name) {
                progress.inherited.push(name.clone());
            }
        }
    }
    if is_lost && !progress.moving.is_empty() {
        progress.batch = rules.batch_reaching(count(&progress.moving));
    }
}

fn clear_approval(progress: &mut FleetProgress) {
    (progress.approved, progress.approved_clusters) = (None, Vec::new());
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
        if let Some(action) = self.revert().or_else(|| self.check_failures()).or_else(|| self.move_batch()) {
            self.progress.healthy_since = None;
            clear_approval(self.progress);
            return Some(action);
        }
        let healthy = self.moving(|_, member| member.state == MemberState::Done);
        if healthy.is_empty() {
            self.progress.healthy_since = None;
            return None;
        }
        let (batch, soak) = (self.progress.batch, self.soak());
        if !soak.is_zero() {
            let since = self.progress.healthy_since.get_or_insert(Time(after(self.now, Duration::ZERO)));
            let until = after(since.0, soak);
            if self.now < until {
                let message = format!("{} has to stay healthy until {until}", batch_name(batch));
                return Some(RolloutAction::Wait(Reason::Soaking.because(message), Some(until)));
            }
        }
        if let Some(call) = self.webhook_call(WebhookType::PostBatchRollout, batch, &healthy) {
            return Some(call);
        }
        self.progress.moving.retain(|entry| healthy.iter().all(|member| member.name != entry.name));
        self.progress.passed.extend(names(&healthy));
        self.progress.healthy_since = None;
        clear_approval(self.progress);
        None
    }

    fn soak(&self) -> Duration {
        let is_catching_up = self.progress.moving.iter().any(|entry| entry.origin == Some(Origin::Earlier));
        let RolloutRules { plan, kind, .. } = self.rules;
        let FleetProgress { batch, moving, passed, .. } = &self.progress;
        match kind {
            // An edit starts the batches again. That must not shorten the soak that so many clusters were due.
            RolloutKind::NewRevision => {
                let changed =
                    moving.iter().map(|entry| &entry.name).chain(passed).filter(|it| self.is_affected(it));
                let has_failed = |name: &&String| {
                    self.by_name.get(name.as_str()).is_some_and(|it| it.state == MemberState::Failed)
                };
                plan.soak(*batch)
                    .max(plan.soak(self.rules.batch_reaching(count(changed.filter(|it| !has_failed(it))))))
            }
            RolloutKind::Rollback => Duration::ZERO,
            RolloutKind::CompletedRevision if !is_catching_up => Duration::ZERO,
            _ => plan.soak(*batch),
        }
    }

    fn revert(&self) -> Option<RolloutAction> {
        let reverted = self.progress.moving.iter().filter_map(|entry| {
            let member = self.by_name.get(entry.name.as_str())?;
            if must_revert(entry, member) { Some((entry.name.clone(), entry.origin?)) } else { None }
        });
        let reverted: Vec<_> = reverted.collect();
        (!reverted.is_empty()).then_some(RolloutAction::Revert(reverted))
    }

    fn check_failures(&self) -> Option<RolloutAction> {
        let RolloutRules { plan, kind, fleet_size, .. } = self.rules;
        let tolerated = match kind {
            RolloutKind::Rollback => u32::MAX,
            _ => plan.tolerated_failures(*fleet_size),
        };
        let failed = self.failed();
        if count(&failed) > tolerated {
            return Some(self.failure(&failed));
        }
        // The change itself may have made these clusters unreachable. They are not known to have failed, but
        // they must not count as healthy.
        let is_harmless = |entry: &MovingCluster, member: &RolloutMember| {
            entry.origin.is_some_and(|it| it != Origin::Absent || member.can_revert)
                && is_untouched(entry, member)
        };
        let mut lost = self.moving(|entry, member| is_interrupted(member) && !is_harmless(entry, member));
        if *kind == RolloutKind::NewRevision {
            let exposed = || self.members.iter().filter(|member| member.is_exposed());
            // Without those, a cluster that has none of the change would be next, although no batch has passed.
            let are_needed = self.progress.passed.is_empty()
                && self.progress.moving.is_empty()
                && !exposed().any(RolloutMember::can_update);
            lost.extend(
                exposed().filter(|it| !it.can_update() && (are_needed || it.exposure == Exposure::Unproven)),
            );
        }
        (count(failed.iter().chain(&lost)) > tolerated).then(|| {
            let message = format!(
                "changed, and then skipped before their batch had passed: {}; bring them back, or raise maxFailures",
                describe(&lost)
            );
            RolloutAction::Wait(Reason::ClustersLost.because(message), None)
        })
    }

    /// Has the batch's Addons changed, and waits for them.
    fn move_batch(&mut self) -> Option<RolloutAction> {
        let (batch, unwritten) = (self.progress.batch, self.moving(|_, it| it.state == MemberState::Pending));
        if !unwritten.is_empty() {
            return Some(self.gate(batch, None).unwrap_or_else(|| self.update(batch, &unwritten)));
        }
        let working =
            self.moving(|_, member| member.state == MemberState::Progressing && !is_interrupted(member));
        let message = format!("{} waits for {}", batch_name(batch), describe(&working));
        (!working.is_empty()).then(|| RolloutAction::Wait(Reason::Progressing.because(message), None))
    }

    /// Changes those of `unwritten` that need not wait.
    fn update(&mut self, batch: u32, unwritten: &[&RolloutMember]) -> RolloutAction {
        let ready: Vec<_> = unwritten.iter().copied().filter(|member| member.delay.is_none()).collect();
        for entry in &mut self.progress.moving {
            if let Some(member) = ready.iter().find(|member| member.name == entry.name) {
                entry.applied_before = (self.rules.kind != RolloutKind::Uninstall).then_some(member.applied);
            }
        }
        wait_if_all_delayed(batch, unwritten).unwrap_or_else(|| RolloutAction::Update(names(&ready)))
    }

    fn start_batch(&mut self) -> RolloutAction {
        let (batch, mut chosen) = (self.next_batch(), self.candidates());
        let Some(first) = chosen.first().copied() else { return self.finish() };
        // A change that one cluster has not proved must not reach another in the same batch.
        chosen.retain(|member| member.is_exposed() == first.is_exposed());
        let room = self.room_under_partition(first.is_exposed());
        chosen.truncate(room.map_or(u32::MAX, |(room, _)| room).min(self.size(batch)) as usize);
        let no_room = room.filter(|(room, _)| *room == 0).map(|(_, cause)| cause);
        if let Some(wait) = self.gate(batch, no_room).or_else(|| wait_if_all_delayed(batch, &chosen)) {
            clear_approval(self.progress);
            return wait;
        }
        let FleetProgress { moving, passed, inherited, approved, .. } = &self.progress;
        let is_initialized = moving.iter().map(|it| &it.name).chain(passed).any(|it| !inherited.contains(it))
            || *approved == Some(WebhookType::PreBatchRollout);
        if !is_initialized && let Some(call) = self.webhook_call(WebhookType::InitializeRollout, batch, &[]) {
            return call;
        }
        if let Some(call) = self.webhook_call(WebhookType::PreBatchRollout, batch, &chosen) {
            return call;
        }
        for member in &chosen {
            self.progress.passed.retain(|name| *name != member.name);
            self.progress.inherited.retain(|name| *name != member.name);
            let name = member.name.clone();
            self.progress.moving.push(MovingCluster { name, applied_before: None, origin: member.origin });
        }
        self.progress.batch = batch;
        clear_approval(self.progress);
        self.update(batch, &chosen)
    }

    fn finish(&self) -> RolloutAction {
        // Once the revision is completed, the partition would no longer keep it from the skipped clusters.
        if let Some((0, cause)) = self.room_under_partition(false)
            && self
                .members
                .iter()
                .any(|it| it.is_affected && it.state == MemberState::Pending && !it.is_exposed())
        {
            return paused(self.next_batch(), cause);
        }
        let failed = self.failed();
        let is_in_doubt = self.rules.kind == RolloutKind::NewRevision
            && !self.progress.passed.iter().any(|name| self.is_affected(name))
            && (!failed.is_empty() || self.members.iter().any(|member| member.is_affected));
        match is_in_doubt {
            false if self.progress.passed.is_empty() => RolloutAction::Finished,
            false => self
                .webhook_call(WebhookType::FinalizeRollout, self.progress.batch, &[])
                .unwrap_or(RolloutAction::Finished),
            true if !failed.is_empty() => self.failure(&failed),
            true => {
                let message = "every cluster that could go first is skipped; status.skipped lists them";
                RolloutAction::Wait(Reason::ClustersSkipped.because(message), None)
            }
        }
    }

    /// A cluster that has left is taken to have been.
    fn is_affected(&self, name: &str) -> bool {
        self.by_name.get(name).is_none_or(|member| member.is_affected)
    }

    /// The first batch is repeated until the change has come through it on at least one cluster.
    fn next_batch(&self) -> u32 {
        let has_change = self.members.iter().any(|member| member.is_affected);
        let mut passed = self.progress.passed.iter().filter(|name| !self.progress.inherited.contains(name));
        let is_tried = passed.any(|name| !has_change || self.is_affected(name));
        if is_tried { self.progress.batch.saturating_add(1) } else { 0 }
    }

    fn size(&self, batch: u32) -> u32 {
        clamped_size(&self.rules.plan.sizes(), batch as usize, self.rules.fleet_size)
    }

    /// How many more clusters may get the change. An edit starts the batches again, so they alone cannot say.
    /// The exposed clusters hold their places, unless it is they who ask.
    fn room_under_partition(&self, for_exposed: bool) -> Option<(u32, PauseCause)> {
        let last = self.rules.plan.batch_partition.filter(|_| self.rules.kind == RolloutKind::NewRevision)?;
        let goals = clamped_goals(&self.rules.plan.sizes(), self.rules.fleet_size);
        let goal = *goals.get(last as usize)?;
        let has_it = |it: &&RolloutMember| {
            (it.is_exposed() && !for_exposed) || (it.has_change() && it.state != MemberState::Failed)
        };
        let taken = count(self.members.iter().filter(has_it));
        let needed = count(goals.iter().filter(|goal| **goal <= taken)).max(self.next_batch());
        Some((goal.saturating_sub(taken), PauseCause::Partition { last, needed }))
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

    /// The wait that keeps this batch from starting, if there is one. `no_room` is the cause if as many
    /// clusters have the change as the partition allows.
    fn gate(&self, batch: u32, no_room: Option<PauseCause>) -> Option<RolloutAction> {
        let RolloutRules { plan, kind, blocked_by, .. } = self.rules;
        let partition = if *kind == RolloutKind::Rollback { None } else { plan.batch_partition };
        let by_index = BatchGate { paused: plan.paused, partition }.pause_cause(batch);
        // Making room may need a higher partition than the batch's index does.
        let pause = if plan.paused { by_index } else { no_room.or(by_index) };
        let blocked = blocked_by.map(|problem| RolloutAction::Wait(problem.clone(), None));
        blocked.or(pause.map(|cause| paused(batch, cause)))
    }

    /// The webhook call that is still needed, if there is one. An approval holds only for the same clusters.
    fn webhook_call(
        &self,
        hook_type: WebhookType,
        batch: u32,
        of: &[&RolloutMember],
    ) -> Option<RolloutAction> {
        let clusters = names(of);
        let is_needed = self.rules.kind != RolloutKind::Rollback
            && (self.progress.approved != Some(hook_type) || self.progress.approved_clusters != clusters)
            && self.rules.plan.webhooks.iter().any(|hook| hook.kind == hook_type);
        is_needed.then_some(RolloutAction::CallWebhooks(WebhookCall { hook_type, batch, clusters }))
    }

    fn failure(&self, failed: &[&RolloutMember]) -> RolloutAction {
        RolloutAction::Failed(Reason::ClustersFailed.because(format!("it failed on {}", describe(failed))))
    }

    /// Clusters of earlier batches count too, if they have failed since.
    fn failed(&self) -> Vec<&'a RolloutMember> {
        let changed = self.progress.moving.iter().map(|entry| &entry.name).chain(&self.progress.passed);
        let members = changed.filter_map(|name| self.by_name.get(name.as_str()).copied());
        members.filter(|member| member.state == MemberState::Failed).chain(self.rules.departed).collect()
    }

    fn moving(&self, wanted: impl Fn(&MovingCluster, &RolloutMember) -> bool) -> Vec<&'a RolloutMember> {
        let member = |entry: &MovingCluster| {
            self.by_name.get(entry.name.as_str()).copied().filter(|member| wanted(entry, member))
        };
        self.progress.moving.iter().filter_map(member).collect()
    }

    /// The members that the next batch can choose from, in order.
    fn candidates(&self) -> Vec<&'a RolloutMember> {
        let is_due = |member: &&RolloutMember| {
            member.can_update()
                && (self.rules.kind != RolloutKind::Rollback || member.is_exposed())
                && self.progress.moving.iter().all(|entry| entry.name != member.name)
        };
        let mut candidates: Vec<_> = self.members.iter().filter(is_due).collect();
        candidates.sort_by_key(|member| member.exposure);
        candidates
    }
}

/// Whether it was given the change, and can no longer be seen to make progress.
fn is_interrupted(member: &RolloutMember) -> bool {
    member.state == MemberState::Progressing && member.skip_reason.is_some() && member.is_observed
}

/// Whether it has dropped out before its Addon began on a change, be that this revision's or an earlier one's.
fn must_revert(entry: &MovingCluster, member: &RolloutMember) -> bool {
    let has_dropped_out = match (member.state, member.skip_reason) {
        (MemberState::Progressing, None) => {
            member.reason == Some(Reason::WindowClosed) && member.delay.is_some()
        }
        (MemberState::Progressing, Some(reason)) => reason != SkipReason::Held,
        (MemberState::Pending, Some(reason)) => reason != SkipReason::Held && member.is_exposed(),
        _ => false,
    };
    has_dropped_out && member.can_revert && is_untouched(entry, member)
}

fn is_untouched(entry: &MovingCluster, member: &RolloutMember) -> bool {
    member.is_observed && entry.applied_before == Some(member.applied)
}

fn paused(batch: u32, cause: PauseCause) -> RolloutAction {
    RolloutAction::Wait(Reason::Paused.because(format!("{} waits: {cause}", batch_name(batch))), None)
}

/// The wait for the one of `members` that will be ready first.
fn wait_if_all_delayed(batch: u32, members: &[&RolloutMember]) -> Option<RolloutAction> {
    let delays: Vec<_> = members.iter().map(|member| member.delay.clone()).collect::<Option<_>>()?;
    let Delay { problem, until } = Delay::earliest(delays)?;
    let message = format!("{} waits: {problem}", batch_name(batch));
    Some(RolloutAction::Wait(problem.reason.because(message), until))
}
