//! One cluster, as the machine that runs a rollout or an uninstall sees it.

use davit_api::{Origin, Problem, Reason, SkipReason};
use jiff::Timestamp;

use crate::text::join_first;

#[derive(Debug, Clone, Default)]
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
    /// Whether the revision gives it another spec than the completed revision does.
    pub(super) is_affected: bool,
    /// Whether it ran an earlier revision, and has failed at this one.
    pub(super) has_failed_upgrade: bool,
    pub(super) exposure: Exposure,
    /// Why it cannot be changed yet. Unlike a skipped cluster, it holds up its batch.
    pub(super) delay: Option<Delay>,
    /// What to revert its Addon to if the cluster drops out of its batch unchanged.
    pub(super) origin: Option<Origin>,
    /// Whether the origin that was recorded for it would change its Addon.
    pub(super) can_revert: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum MemberState {
    /// Its Addon is yet to be changed.
    #[default]
    Pending,
    Progressing,
    Done,
    Failed,
}

/// Whether a pending cluster was given a change that has completed no rollout. Those go first, in this order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Exposure {
    /// It was, and has not been Ready with it, or its batch has yet to pass.
    Unproven,
    Proven,
    #[default]
    None,
}

/// A wait, with its end if that is known.
#[derive(Debug, Clone)]
pub(super) struct Delay {
    pub(super) problem: Problem,
    pub(super) until: Option<Timestamp>,
}

impl Delay {
    /// The one that ends first.
    pub(super) fn earliest(delays: impl IntoIterator<Item = Self>) -> Option<Self> {
        delays.into_iter().min_by_key(|delay| delay.until.unwrap_or(Timestamp::MAX))
    }
}

impl RolloutMember {
    pub(super) fn new(name: &str, state: MemberState) -> Self {
        Self { name: name.into(), state, ..Self::default() }
    }

    pub(super) fn can_update(&self) -> bool {
        self.state == MemberState::Pending && self.skip_reason.is_none()
    }

    /// Whether it has been given what the revision changes.
    pub(super) fn has_change(&self) -> bool {
        self.is_affected && self.state != MemberState::Pending
    }

    pub(super) fn is_exposed(&self) -> bool {
        self.exposure != Exposure::None
    }
}

pub(super) fn names(members: &[&RolloutMember]) -> Vec<String> {
    members.iter().map(|member| member.name.clone()).collect()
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

pub(super) fn count(items: impl IntoIterator) -> u32 {
    items.into_iter().count().try_into().unwrap_or(u32::MAX)
}
