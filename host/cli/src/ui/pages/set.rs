//! One AddonSet: why it waits or has halted, its batches, and its clusters.

use std::collections::BTreeMap;

use askama::Template;
use askama::filters::HtmlSafe;
use davit_engine::text::join_first;
use jiff::Timestamp;

use super::batches::Batches;
use super::clusters::Window;
use super::notices::Notice;
use super::{Context, Events};
use crate::ui::advice::Advice;
use crate::ui::location::{addon_link, cluster_link, filtered};
use crate::ui::parts::{Badge, Filter, Pager, Time, Tone, split_reason};
use crate::ui::reason::Brief;
use crate::ui::store::Kind;
use crate::view::{AddonSetView, SetClusterView};

/// How many clusters are quoted beside the set's own reason. The table has them all.
const MAX_CAUSES: usize = 3;

#[derive(Template)]
#[template(path = "ui/set.html")]
struct SetPage<'a> {
    set: &'a AddonSetView,
    badge: Badge<'a>,
    bar: Bar,
    reason: (&'a str, String),
    causes: Vec<Member<'a>>,
    advice: Vec<Advice>,
    soak: Option<Soak>,
    batches: Batches<'a>,
    /// The names of the clusters that each closed window holds back.
    closed: Vec<(Window, String)>,
    filter: Filter<'a>,
    members: Vec<Member<'a>>,
    pager: Pager,
    events: &'a Events,
}

#[derive(Clone, Copy)]
struct Member<'a> {
    cluster: &'a str,
    view: &'a SetClusterView,
    badge: Badge<'a>,
}

struct Soak {
    since: Timestamp,
    until: Time,
}

pub(super) fn render(
    context: &Context,
    namespace: &str,
    name: &str,
    events: &Events,
) -> askama::Result<String> {
    let Context { snapshot, location, commands, now } = context;
    let Some(set) = snapshot.fleet.sets.iter().find(|set| set.namespace == namespace && set.name == name)
    else {
        let missing = Notice::missing(&format!("AddonSet {namespace}/{name}"));
        return if snapshot.has_all(Kind::AddonSet) { missing.render() } else { Ok(String::new()) };
    };
    let mut members: Vec<_> = set
        .members
        .iter()
        .map(|(cluster, view)| Member { cluster, view, badge: Badge::of_member(view) })
        .collect();
    members.sort_by_key(|member| member.badge.tone);
    let causes = causes(&members);
    let (word, message) = split_reason(&set.status.reason);
    // The set's message quotes one of its Addons, which would then be said twice.
    let message = causes.iter().fold(message.to_owned(), |message, Member { cluster, view, .. }| {
        message
            .replace(&format!(" ({})", view.reason), "")
            .replace(&format!(" ({cluster}: {})", view.reason), "")
    });

    let mut closed = BTreeMap::<_, Vec<_>>::new();
    for cluster in set.members.keys().filter_map(|name| snapshot.cluster(namespace, name)) {
        if let Some(window) = Window::closed(cluster, *now) {
            closed.entry(window).or_default().push(&cluster.name);
        }
    }

    let filter = Filter::new(location, "Filter by cluster, version or state");
    members.retain(|it| {
        filter.admits(it.badge.tone, &[it.cluster, &it.view.version, it.badge.word, &it.view.reason])
    });
    SetPage {
        set,
        badge: Badge::of_set(set),
        bar: Bar::of(set),
        reason: (word, message),
        causes,
        advice: commands.for_set(set),
        soak: Soak::of(set),
        batches: Batches::of(set),
        closed: closed.into_iter().map(|(window, names)| (window, join_first(names, ", "))).collect(),
        filter,
        pager: Pager::cut(&mut members, location, "page"),
        members,
        events,
    }
    .render()
}

/// The clusters that have failed, or else those that are waited for. `members` must have the worst first.
fn causes<'a>(members: &[Member<'a>]) -> Vec<Member<'a>> {
    let explained = || members.iter().filter(|it| !it.view.reason.is_empty());
    let limit = if explained().any(|it| it.badge.tone == Tone::Bad) { Tone::Bad } else { Tone::Busy };
    explained().filter(|it| it.badge.tone <= limit).take(MAX_CAUSES).copied().collect()
}

impl Soak {
    fn of(set: &AddonSetView) -> Option<Self> {
        let (word, message) = split_reason(&set.status.reason);
        let progress =
            set.status.rollout.as_ref().or(set.status.removal.as_ref()).filter(|_| word == "Soaking")?;
        let since = progress.healthy_since.as_ref()?.0;
        // After an edit the host may soak for longer than the plan says for this batch. Only its message tells.
        let told = message.split(' ').find_map(|word| word.trim_end_matches(['.', ',', ';']).parse().ok());
        let until = told.or_else(|| since.checked_add(set.plan.soak(progress.batch)).ok())?;
        Some(Self { since, until: Time(until) })
    }
}

/// A set's clusters as one bar, divided by their states.
#[derive(Template)]
#[template(path = "ui/bar.html")]
pub(super) struct Bar {
    total: usize,
    /// The tone, start and length of each part.
    parts: Vec<(Tone, usize, usize)>,
}

impl HtmlSafe for Bar {}

impl Bar {
    pub(super) fn of(set: &AddonSetView) -> Self {
        let tones: Vec<_> = set.members.values().map(|member| Badge::of_member(member).tone).collect();
        let mut bar = Self { total: 0, parts: Vec::new() };
        for tone in [Tone::Good, Tone::Busy, Tone::Bad, Tone::Warn, Tone::Idle] {
            let count = tones.iter().filter(|other| **other == tone).count();
            bar.parts.extend((count > 0).then_some((tone, bar.total, count)));
            bar.total += count;
        }
        bar
    }
}
