//! Moves clusters in batches. It knows how each is doing, and nothing of what it is moved to.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_api::{FleetPlan, FleetProgress, MovingCluster, Origin, Problem, Reason, SkipReason, WebhookType};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::batch::{Gate, clamped_goals, clamped_size};
use crate::text::join_first;
use crate::time::after;

/// One cluster of a rollout.
#[derive(Debug, Clone)]
pub(super) struct Member {
    pub(super) name: String,
    pub(super) state: State,
    pub(super) obstacle: Option<SkipReason>,
    /// Why its Addon is not Ready.
    pub(super) note: String,
    /// Whether its Addon's status is about the current spec.
    pub(super) has_reported: bool,
    /// Its Addon's applied revision; 0 for none.
    pub(super) applied: i64,
    pub(super) origin: Option<Origin>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// Its Addon is yet to be changed.
    Due,
    Working,
    Done,
    Failed,
}

impl Member {
    pub(super) fn new(name: &str, state: State) -> Self {
        let (name, note) = (name.into(), String::new());
        Self { name, state, obstacle: None, note, has_reported: false, applied: 0, origin: None }
    }

    pub(super) fn can_move(&self) -> bool {
        self.state == State::Due && self.obstacle.is_none()
    }
}

/// Their names, and what the first one says.
pub(super) fn describe(members: &[&Member]) -> String {
    let names = join_first(members.iter().map(|member| &member.name), ", ");
    match members {
        [only] if !only.note.is_empty() => format!("{names} ({})", only.note),
        [first, ..] if !first.note.is_empty() => format!("{names} ({}: {})", first.name, first.note),
        _ => names,
    }
}

/// What the clusters are moved for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Errand {
    /// A revision that no cluster has proved yet.
    Advance,
    /// The completed revision, which needs no soak.
    Return,
    /// The same after a failure. Only a pause stops it.
    Rollback,
    Uninstall,
}

pub(super) struct Rules<'a> {
    pub(super) plan: &'a FleetPlan,
    pub(super) errand: Errand,
    /// What percentages are of.
    pub(super) fleet_size: u32,
    /// Why no cluster may be changed, beside the plan's own gates.
    pub(super) brake: Option<&'a Problem>,
}

/// What a rollout needs next.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// Save the progress, and then change these clusters' Addons.
    Move(Vec<String>),
    /// These dropped out before anything on them had changed. Put their Addons back, or they would take
    /// the change outside any batch when they return.
    Recall(Vec<(String, Origin)>),
    /// Call these webhooks about this batch, and note their success in `approved`.
    Call(WebhookType, u32),
    Wait(Problem, Option<Timestamp>),
    /// It goes on by itself if the clusters recover.
    Failed(Problem),
    Finished,
}

/// Takes `progress` as far as it can go. `members` are in the order in which to move them.
pub(super) fn advance(
    progress: &mut FleetProgress,
    members: &[Member],
    rules: &Rules,
    now: Timestamp,
) -> Verdict {
    let by_name: BTreeMap<_, _> = members.iter().map(|member| (member.name.as_str(), member)).collect();
    let stays = |member: &&Member| member.state != State::Due || member.obstacle.is_none();
    progress.moving.retain(|entry| by_name.get(entry.name.as_str()).is_some_and(stays));
    let mut run = Run { progress, members, by_name, rules, now };
    let verdict = run.finish_batch().unwrap_or_else(|| run.start_batch());
    run.progress.batches = run.estimate();
    verdict
}

/// The progress of a rollout that has already changed `moved`, as found after the status was lost.
pub(super) fn resume(moved: Vec<String>, plan: &FleetPlan, fleet_size: u32) -> FleetProgress {
    let goals = clamped_goals(&plan.sizes(), fleet_size);
    let batch = count(goals.into_iter().filter(|goal| *goal < count(&moved)));
    let moving = moved.into_iter().map(|name| MovingCluster { name, applied_before: None, origin: None });
    FleetProgress { batch, moving: moving.collect(), ..FleetProgress::default() }
}

pub(super) fn count(items: impl IntoIterator) -> u32 {
    items.into_iter().count().try_into().unwrap_or(u32::MAX)
}

struct Run<'a> {
    progress: &'a mut FleetProgress,
    members: &'a [Member],
    by_name: BTreeMap<&'a str, &'a Member>,
    rules: &'a Rules<'a>,
    now: Timestamp,
}

impl<'a> Run<'a> {
    /// None once no cluster is left to wait for.
    fn finish_batch(&mut self) -> Option<Verdict> {
        if let Some(verdict) = self.await_health() {
            self.progress.healthy_since = None;
            self.progress.approved = None;
            return Some(verdict);
        }
        let healthy = self.moving(|_, member| member.state == State::Done);
        if healthy.is_empty() {
            self.progress.healthy_since = None;
            return None;
        }
        let batch = self.progress.batch;
        let soak = match self.rules.errand {
            Errand::Advance | Errand::Uninstall => self.rules.plan.soak(batch),
            Errand::Return | Errand::Rollback => Duration::ZERO,
        };
        if !soak.is_zero() {
            let since = self.progress.healthy_since.get_or_insert(Time(after(self.now, Duration::ZERO)));
            let until = after(since.0, soak);
            if self.now < until {
                let message = format!("batch {batch} has to stay healthy until {until}");
                return Some(Verdict::Wait(Reason::Soaking.because(message), Some(until)));
            }
        }
        if let Some(call) = self.ask(WebhookType::PostBatchRollout, batch) {
            return Some(call);
        }
        self.progress.moving.retain(|entry| healthy.iter().all(|member| member.name != entry.name));
        self.progress.passed.extend(healthy.iter().map(|member| member.name.clone()));
        (self.progress.healthy_since, self.progress.approved) = (None, None);
        None
    }

    fn await_health(&self) -> Option<Verdict> {
        let Rules { plan, errand, fleet_size, .. } = self.rules;
        let tolerated = match errand {
            Errand::Rollback => u32::MAX,
            _ => plan.max_failures.map_or(0, |amount| amount.of(*fleet_size)),
        };
        let is_cut_off = |member: &Member| member.state == State::Working && member.obstacle.is_some();
        let is_untouched = |entry: &MovingCluster, member: &Member| {
            member.has_reported && entry.applied_before == Some(member.applied)
        };
        let recalled = self.progress.moving.iter().filter_map(|entry| {
            let member = self.by_name.get(entry.name.as_str())?;
            let is_recalled = is_cut_off(member)
                && is_untouched(entry, member)
                && member.obstacle != Some(SkipReason::Held);
            Some((entry.name.clone(), entry.origin.filter(|_| is_recalled)?))
        });
        let recalled: Vec<_> = recalled.collect();
        if !recalled.is_empty() {
            return Some(Verdict::Recall(recalled));
        }
        let failed = self.failed();
        if count(&failed) > tolerated {
            return Some(self.failure(&failed));
        }
        let unwritten = self.moving(|_, member| member.state == State::Due);
        if !unwritten.is_empty() {
            return Some(self.gate(self.progress.batch).unwrap_or_else(|| Verdict::Move(names(&unwritten))));
        }
        let working = self.moving(|_, member| {
            member.state == State::Working && (member.obstacle.is_none() || !member.has_reported)
        });
        if !working.is_empty() {
            let message = format!("batch {} waits for {}", self.progress.batch, describe(&working));
            return Some(Verdict::Wait(Reason::Progressing.because(message), None));
        }
        // The change itself may be what cut them off. That is not known to be a failure, but it is no health.
        let lost = self.moving(|entry, member| is_cut_off(member) && !is_untouched(entry, member));
        (count(failed.iter().chain(&lost)) > tolerated).then(|| {
            let message = format!(
                "changed, and then unreachable, paused or held before being healthy: {}; bring them back, or raise maxFailures",
                describe(&lost)
            );
            Verdict::Wait(Reason::ClustersLost.because(message), None)
        })
    }

    fn start_batch(&mut self) -> Verdict {
        let (batch, is_untried) = (self.next_batch(), self.progress.passed.is_empty());
        let due = self.due();
        if due.is_empty() {
            return self.finish();
        }
        let is_initialized = !is_untried
            || !self.progress.moving.is_empty()
            || self.progress.approved == Some(WebhookType::PreBatchRollout);
        if let Some(wait) = self.gate(batch) {
            self.progress.approved = None;
            return wait;
        }
        let initialize = self.ask(WebhookType::InitializeRollout, batch).filter(|_| !is_initialized);
        if let Some(call) = initialize.or_else(|| self.ask(WebhookType::PreBatchRollout, batch)) {
            return call;
        }
        let chosen: Vec<_> = due.into_iter().take(self.size(batch) as usize).collect();
        self.progress.passed.retain(|name| chosen.iter().all(|member| member.name != *name));
        self.progress.moving.extend(chosen.iter().map(|member| MovingCluster {
            name: member.name.clone(),
            applied_before: Some(member.applied).filter(|_| self.rules.errand != Errand::Uninstall),
            origin: member.origin,
        }));
        (self.progress.batch, self.progress.approved) = (batch, None);
        Verdict::Move(names(&chosen))
    }

    fn finish(&self) -> Verdict {
        if !self.progress.passed.is_empty() {
            return self.ask(WebhookType::FinalizeRollout, self.progress.batch).unwrap_or(Verdict::Finished);
        }
        let is_left =
            !self.progress.moving.is_empty() || self.members.iter().any(|it| it.state == State::Due);
        match self.failed() {
            _ if self.rules.errand != Errand::Advance || !is_left => Verdict::Finished,
            failed if !failed.is_empty() => self.failure(&failed),
            _ => {
                let message = "every cluster that could go first is skipped; status.skipped lists them";
                Verdict::Wait(Reason::ClustersSkipped.because(message), None)
            }
        }
    }

    /// The first batch is repeated until some cluster has come through it.
    fn next_batch(&self) -> u32 {
        self.progress.batch.saturating_add((!self.progress.passed.is_empty()).into())
    }

    fn size(&self, batch: u32) -> u32 {
        clamped_size(&self.rules.plan.sizes(), batch as usize, self.rules.fleet_size)
    }

    fn estimate(&self) -> u32 {
        let has_begun = !self.progress.moving.is_empty() || !self.progress.passed.is_empty();
        let (mut batches, mut left) =
            (self.progress.batch.saturating_add(has_begun.into()), count(self.due()));
        while left > 0 {
            left = left.saturating_sub(self.size(batches));
            batches = batches.saturating_add(1);
        }
        batches
    }

    fn gate(&self, batch: u32) -> Option<Verdict> {
        let Rules { plan, errand, brake, .. } = self.rules;
        let partition = plan.batch_partition.filter(|_| *errand != Errand::Rollback);
        let hold = Gate { paused: plan.paused, partition }.hold(batch);
        let held = hold.map(|hold| Reason::Paused.because(format!("batch {batch} waits: {hold}")));
        brake.cloned().or(held).map(|problem| Verdict::Wait(problem, None))
    }

    fn ask(&self, moment: WebhookType, batch: u32) -> Option<Verdict> {
        let is_needed = self.rules.errand != Errand::Rollback
            && self.progress.approved != Some(moment)
            && self.rules.plan.webhooks.iter().any(|hook| hook.kind == moment);
        is_needed.then_some(Verdict::Call(moment, batch))
    }

    fn failure(&self, failed: &[&Member]) -> Verdict {
        Verdict::Failed(Reason::ClustersFailed.because(format!("it failed on {}", describe(failed))))
    }

    /// Clusters of earlier batches count too, if they have failed since.
    fn failed(&self) -> Vec<&'a Member> {
        let changed = self.progress.moving.iter().map(|entry| &entry.name).chain(&self.progress.passed);
        let members = changed.filter_map(|name| self.by_name.get(name.as_str()).copied());
        members.filter(|member| member.state == State::Failed).collect()
    }

    fn moving(&self, wanted: impl Fn(&MovingCluster, &Member) -> bool) -> Vec<&'a Member> {
        let member = |entry: &MovingCluster| {
            self.by_name.get(entry.name.as_str()).copied().filter(|member| wanted(entry, member))
        };
        self.progress.moving.iter().filter_map(member).collect()
    }

    /// Those that could be chosen.
    fn due(&self) -> Vec<&'a Member> {
        let is_chosen = |member: &Member| self.progress.moving.iter().any(|entry| entry.name == member.name);
        self.members.iter().filter(|member| member.can_move() && !is_chosen(member)).collect()
    }
}

fn names(members: &[&Member]) -> Vec<String> {
    members.iter().map(|member| member.name.clone()).collect()
}
