//! Plans one reconcile of a set: its next history and progress, and the writes to its Addons.
//!
//! | Module | Decides |
//! |---|---|
//! | `standing` | What each cluster runs, and what it has proved |
//! | `members`, `rollout` | Where each stands in the rollout, and which get another revision |
//! | `own_inputs` | Which clusters get newer inputs of their own |
//! | `removal` | What becomes of the clusters that have left |

mod members;
mod own_inputs;
mod removal;
mod rollout;
mod standing;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_api::{AddonSetSpec, AddonSetStatus, FleetProgress, Problem, Reason, keys};
use jiff::Timestamp;

use self::own_inputs::Refresh;
use self::standing::Standing;
use super::desired::{Desired, Inputs};
use super::fleet::Fleet;
use super::history::SetHistory;
use super::machine::{RolloutAction, WebhookCall};
use super::member::{Delay, RolloutMember};
use super::revision::SetRevision;
use crate::batch::batch_name;
use crate::k8s::Object;
use crate::ports::Write;
use crate::render::bundle_pin;

/// Everything that a reconcile has read, from which the plan follows.
pub(super) struct SetPlanner<'a> {
    pub(super) set: &'a Object,
    pub(super) spec: &'a AddonSetSpec,
    pub(super) fleet: &'a Fleet<'a>,
    /// What is wrong with the input.
    pub(super) input_error: Option<&'a Problem>,
    pub(super) now: Timestamp,
}

/// Written in the order of its fields, so that a crash never leaves a write without the record behind it.
#[derive(Default)]
pub(super) struct SetPlan {
    /// The snapshots that `writes` name.
    pub(super) snapshots: BTreeSet<String>,
    pub(super) history: SetHistory,
    pub(super) rollout: RolloutState,
    pub(super) removal: RolloutState,
    /// What clusters' own inputs wait for.
    pub(super) own_inputs: Option<Delay>,
    /// Whether some of those wait for their turn.
    has_queued_inputs: bool,
    /// How many clusters have newer inputs of their own, and do not get them now.
    pub(super) outdated_inputs: u32,
    /// By cluster: what is missing from its values, or wrong with them.
    pub(super) values_problems: BTreeMap<String, Problem>,
    pub(super) writes: Vec<Write>,
}

/// The state of the set's rollout, or of its uninstall.
#[derive(Default)]
pub(super) struct RolloutState {
    pub(super) progress: Option<FleetProgress>,
    pub(super) members: Vec<RolloutMember>,
    /// What it waits for, if it is under way.
    pub(super) problem: Option<Problem>,
    pub(super) call: Option<WebhookCall>,
    pub(super) requeue_at: Option<Timestamp>,
}

/// The revision that one cluster's Addon is given.
struct Move {
    revision: Arc<SetRevision>,
    /// Whether the Addon may start on it while its maintenance window is closed.
    skips_window: bool,
}

impl RolloutState {
    fn record(&mut self, action: &RolloutAction) {
        let working = |message| Some(Reason::Progressing.because(message));
        match action {
            RolloutAction::Update(_) | RolloutAction::Revert(_) => {
                let batch = self.progress.as_ref().map_or(0, |progress| progress.batch);
                self.problem = working(format!("{} is starting", batch_name(batch)));
            }
            RolloutAction::CallWebhooks(call) => {
                self.problem = working(format!("calling the {} webhooks", call.hook_type));
                self.call = Some(call.clone());
            }
            RolloutAction::Wait(problem, until) => {
                (self.problem, self.requeue_at) = (Some(problem.clone()), *until)
            }
            RolloutAction::Failed(Problem { message, .. }) => {
                let advice =
                    "fix the cause and run `davit retry` on the set, change the input, or raise maxFailures";
                self.problem =
                    Some(Reason::ClustersFailed.because(format!("halted, as {message}; {advice}")));
            }
            RolloutAction::Finished => self.progress = None,
        }
    }
}

impl SetPlan {
    pub(super) fn requeue_at(&self) -> Option<Timestamp> {
        let own_inputs = self.own_inputs.as_ref().and_then(|delay| delay.until);
        [self.rollout.requeue_at, self.removal.requeue_at, own_inputs].into_iter().flatten().min()
    }
}

impl SetPlanner<'_> {
    pub(super) fn plan(&self, history: SetHistory, status: &AddonSetStatus) -> SetPlan {
        let mut plan = SetPlan { history, ..SetPlan::default() };
        let standings = standing::observe(&mut plan.history, self.fleet);
        let mut moves = self.roll_out(&mut plan, &standings, status.rollout.clone());
        let refreshes = self.refresh_own_inputs(&mut plan, &standings);
        for standing in &standings {
            let (name, refresh) = (standing.target.name, refreshes.get(standing.target.name).copied());
            self.write_addon(&mut plan, standing, moves.remove(name), refresh);
        }
        plan.history.forces_own_inputs &= !refreshes.is_empty() || plan.has_queued_inputs;
        if plan.rollout.progress.is_none() {
            plan.history.forced.clear();
        }
        self.remove(&mut plan, status.removal.clone());
        plan.history.trim();
        plan
    }

    /// Plans the one write, if any, that gives an Addon another revision, newer inputs of its own, or both.
    fn write_addon(
        &self,
        plan: &mut SetPlan,
        standing: &Standing,
        to: Option<Move>,
        refresh: Option<Refresh>,
    ) {
        let (target, history) = (standing.target, &plan.history);
        // New inputs belong on top of what runs, and must not make the Addon try the failed revision again.
        let put_back = standing.still_runs().filter(|_| refresh.is_some() || standing.has_unproven_inputs());
        let revision = to.as_ref().map(|to| &to.revision).or(put_back);
        let Some(desired) = next_desired(standing, revision, refresh) else { return };

        let is_forced_on = standing.member.reason == Some(Reason::WindowClosed)
            && (history.forces_own_inputs || (history.forced == history.target && !standing.is_proven()));
        let skips_window = is_forced_on
            || to.as_ref().is_some_and(|to| to.skips_window)
            || (refresh == Some(Refresh::All) && history.forces_own_inputs);
        let annotations = annotations(standing, &desired, history, skips_window);
        let has =
            |(key, value): &(&str, String)| target.addon.and_then(|it| it.annotation(key)) == Some(value);
        if target.current.as_ref() == Some(&desired) && annotations.iter().all(has) {
            return;
        }
        let label = target.addon.and_then(|addon| addon.label(keys::SET_REVISION));
        let id = revision.map(|it| it.id.as_str()).or(label).unwrap_or_default();
        plan.writes.push(target.update_to(target.addon_with(&desired, id, &annotations)));
        plan.snapshots.extend(desired.spec.values_from.into_iter().map(|source| source.snapshot));
    }

    /// Why an upgrade of this cluster cannot start now.
    fn window_delay(&self, standing: &Standing) -> Option<Delay> {
        let closed = standing.target.closed_window(self.now).filter(|_| standing.has_been_healthy())?;
        Some(Delay { problem: closed.problem(standing.target.name, "AddonSet"), until: closed.requeue_at() })
    }
}

/// What an Addon is to have at `revision`, or without one, at the revision that it has.
fn next_desired(
    standing: &Standing,
    revision: Option<&Arc<SetRevision>>,
    refresh: Option<Refresh>,
) -> Option<Desired> {
    let target = standing.target;
    if target.addon.is_some_and(Object::is_terminating) {
        return None;
    }
    let held = revision.map_or(target.current.clone(), |it| target.desired(it, Inputs::Held).ok());
    // The overrides that new labels select go with what those labels stand for.
    let refresh = if revision.is_some() && !standing.is_as_given { Some(Refresh::All) } else { refresh };
    match (refresh, revision.or(standing.given.as_ref())) {
        (Some(Refresh::All), Some(revision)) => target.desired(revision, Inputs::Current).ok().or(held),
        (Some(_), _) => held.map(|held| target.with_current_secrets(held)),
        (None, _) => held,
    }
}

/// The annotations that go with `desired`.
fn annotations(
    standing: &Standing,
    desired: &Desired,
    history: &SetHistory,
    skips_window: bool,
) -> Vec<(&'static str, String)> {
    let (target, pin) = (standing.target, &desired.spec.plugin_digest);
    let is_edited = target.current.as_ref().is_none_or(|current| current.spec != desired.spec);
    // An Addon with a render of its own binds the pin itself.
    let bundle =
        history.bundles.get(pin).filter(|it| *it != pin && (is_edited || standing.member.applied == 0));
    let binding = bundle.map(|bundle| (keys::BUNDLE, bundle_pin::binding(pin, bundle)));
    // The generation that the Addon will have makes each request a new one.
    let request = target.addon.filter(|_| skips_window && target.has_windows()).map(|addon| {
        let generation = addon.generation().unwrap_or_default().saturating_add(is_edited.into());
        (keys::SKIP_WINDOW, format!("{}@{generation}", history.skip_window))
    });
    binding.into_iter().chain(request).collect()
}
