//! The picture of a set's batches, with one square for each cluster.
//!
//! The status names the clusters of the current batch. It lists those before and after it in order, but not by
//! batch, so the picture divides them by the sizes in the plan.

use std::collections::BTreeSet;
use std::time::Duration;

use askama::Template;
use askama::filters::HtmlSafe;
use davit_api::{FleetProgress, Interval};
use davit_engine::batch::clamped_size;

use crate::ui::location::addon_link;
use crate::ui::parts::{Badge, Tone};
use crate::view::AddonSetView;

/// A plan may have as many batches as clusters. The picture shows those around the current one.
const MAX_BATCHES: usize = 12;

#[derive(Template)]
#[template(path = "ui/batches.html")]
pub(super) struct Batches<'a> {
    title: &'static str,
    namespace: &'a str,
    shown: Vec<Batch<'a>>,
    earlier: usize,
    later: usize,
}

impl HtmlSafe for Batches<'_> {}

struct Batch<'a> {
    /// From 1.
    number: usize,
    is_current: bool,
    badge: Badge<'a>,
    soak: Option<Interval>,
    squares: Vec<Square<'a>>,
}

#[derive(Clone)]
struct Square<'a> {
    /// Empty if it is not known yet which cluster this will be.
    cluster: &'a str,
    addon: Option<&'a str>,
    badge: Badge<'a>,
}

impl<'a> Batches<'a> {
    pub(super) fn of(set: &'a AddonSetView) -> Self {
        let (title, mut shown) = match (&set.status.rollout, &set.status.removal) {
            (Some(progress), _) => {
                let title = if progress.rolling_back { "Rollback" } else { "Rollout" };
                (title, under_way(set, progress, &set.status.outdated))
            }
            (None, Some(progress)) => ("Uninstall", under_way(set, progress, &[])),
            (None, None) => {
                let mut batches = Vec::new();
                add_later(
                    &mut batches,
                    set,
                    &vec![""; set.status.clusters.min(set.members.len() as u32) as usize],
                );
                ("Batches of the next change", batches)
            }
        };
        let current = shown.iter().rposition(|batch| batch.badge.tone != Tone::Idle).unwrap_or(0);
        let earlier = current.saturating_sub(MAX_BATCHES / 2).min(shown.len().saturating_sub(MAX_BATCHES));
        shown.drain(..earlier);
        let later = shown.len().saturating_sub(MAX_BATCHES);
        shown.truncate(MAX_BATCHES);
        Self { title, namespace: &set.namespace, shown, earlier, later }
    }
}

fn under_way<'a>(
    set: &'a AddonSetView,
    progress: &'a FleetProgress,
    outdated: &'a [String],
) -> Vec<Batch<'a>> {
    let passed: Vec<_> = progress.passed.iter().map(String::as_str).collect();
    let moving: Vec<_> = progress.moving.iter().map(|it| it.name.as_str()).collect();
    let current = progress.batch as usize;
    // Between two batches nothing moves, and the one that was started last has passed.
    let finished = current + usize::from(moving.is_empty());
    let (mut batches, mut rest) = (Vec::new(), passed.as_slice());
    for index in 0..finished {
        if rest.is_empty() {
            break;
        }
        let size = if index + 1 == finished { rest.len() } else { size_of_batch(set, index).min(rest.len()) };
        let (clusters, later) = rest.split_at(size);
        batches.push(batch(set, index, Badge::new(Tone::Good, "Passed"), clusters));
        rest = later;
    }
    if !moving.is_empty() {
        batches.push(Batch { is_current: true, ..batch(set, current, Badge::of_set(set), &moving) });
    }
    let skipped = set.status.skipped.iter().map(|it| it.name.as_str());
    let placed: BTreeSet<_> = passed.into_iter().chain(moving).chain(skipped).collect();
    let waiting: Vec<_> = outdated.iter().map(String::as_str).filter(|name| !placed.contains(name)).collect();
    add_later(&mut batches, set, &waiting);
    batches
}

fn add_later<'a>(batches: &mut Vec<Batch<'a>>, set: &'a AddonSetView, mut waiting: &[&'a str]) {
    while !waiting.is_empty() {
        let index = batches.last().map_or(0, |last| last.number);
        let (clusters, later) = waiting.split_at(size_of_batch(set, index).min(waiting.len()));
        batches.push(batch(set, index, Badge::new(Tone::Idle, "Planned"), clusters));
        waiting = later;
    }
}

fn size_of_batch(set: &AddonSetView, index: usize) -> usize {
    clamped_size(&set.plan.sizes(), index, set.status.clusters) as usize
}

fn batch<'a>(set: &'a AddonSetView, index: usize, badge: Badge<'a>, clusters: &[&'a str]) -> Batch<'a> {
    let square = |cluster: &&'a str| {
        let member = set.members.get(*cluster);
        let addon = member.and_then(|member| member.explaining_addon());
        Square { cluster, addon, badge: member.map_or(badge, Badge::of_member) }
    };
    let soak = Some(set.plan.soak(index as u32)).filter(|soak| *soak != Duration::ZERO).map(Interval);
    Batch {
        number: index + 1,
        is_current: false,
        badge,
        soak,
        squares: clusters.iter().map(square).collect(),
    }
}
