//! The whole fleet: the sets, a grid of clusters by sets for each namespace, and what belongs to no set.

use std::collections::BTreeSet;

use askama::Template;
use davit_api::Condition;

use super::Context;
use super::notices::Notice;
use super::set::Bar;
use crate::ui::advice::Advice;
use crate::ui::location::{addon_link, cluster_link, set_link};
use crate::ui::parts::{Badge, Filter, Pager, Tone};
use crate::ui::reason::{Brief, is_rollback_by_hand};
use crate::ui::store::Kind;
use crate::view::{AddonRow, AddonSetView, RolloutRow, SetClusterState, SetClusterView};

#[derive(Template)]
#[template(path = "ui/fleet.html")]
struct FleetPage<'a> {
    /// How many Addons there are of each tone, whatever the filter.
    totals: Vec<(Tone, usize)>,
    stalled_sets: usize,
    filter: Filter<'a>,
    sets: Vec<SetCard<'a>>,
    grids: Vec<Grid<'a>>,
    grid_pager: Pager,
    alone: Vec<(Badge<'a>, &'a AddonRow, Option<Advice>)>,
    alone_pager: Pager,
    rollouts: Vec<(Badge<'a>, &'a RolloutRow, Option<Advice>)>,
    rollout_pager: Pager,
}

struct SetCard<'a> {
    set: &'a AddonSetView,
    badge: Badge<'a>,
    bar: Bar,
    advice: Option<Advice>,
    /// A cluster that holds up a set whose own reason tells of no problem.
    blocked: Option<Cell<'a>>,
}

struct Grid<'a> {
    namespace: &'a str,
    columns: Vec<&'a AddonSetView>,
    rows: Vec<Row<'a>>,
}

struct Row<'a> {
    cluster: &'a str,
    /// One for each column. None where the cluster is not in the set, or the filter hides it.
    cells: Vec<Option<Cell<'a>>>,
}

#[derive(Clone, Copy)]
struct Cell<'a> {
    set: &'a AddonSetView,
    cluster: &'a str,
    member: &'a SetClusterView,
    badge: Badge<'a>,
}

impl<'a> Cell<'a> {
    fn first_blocked(set: &'a AddonSetView) -> Option<Self> {
        (set.members.iter())
            .map(|(cluster, member)| Self { set, cluster, member, badge: Badge::of_member(member) })
            .find(|cell| cell.member.state == SetClusterState::Working && cell.badge.tone.is_problem())
    }

    /// The reason, after the two versions if an upgrade has failed.
    fn title(&self) -> String {
        let SetClusterView { state, version, wanted_version: wanted, reason, .. } = self.member;
        if *state != SetClusterState::Failed || version.is_empty() || wanted.is_empty() || wanted == version {
            reason.clone()
        } else if is_rollback_by_hand(reason) {
            format!("{wanted} was rolled back by hand, and {version} runs. {reason}")
        } else if reason.starts_with("RolledBack: ") {
            format!("{wanted} failed, and {version} runs. {reason}")
        } else {
            format!("{wanted} failed, and {version} was the last healthy version. {reason}")
        }
    }

    fn link(&self) -> String {
        let AddonSetView { namespace, name, .. } = self.set;
        self.member
            .explaining_addon()
            .map_or_else(|| set_link(namespace, name), |addon| addon_link(namespace, addon))
    }
}

pub(super) fn render<'a>(context: &Context<'a>) -> askama::Result<String> {
    let Context { snapshot, location, commands, .. } = context;
    let fleet = &snapshot.fleet;
    if fleet.sets.is_empty() && fleet.alone.is_empty() && snapshot.rollouts.is_empty() {
        return if snapshot.has_all(Kind::Addon) { empty(context).render() } else { Ok(String::new()) };
    }
    let filter = Filter::new(location, "Filter by cluster, label, addon, version or state");
    let first_advice =
        |tone: Tone, all: &dyn Fn() -> Vec<Advice>| tone.is_problem().then(all)?.into_iter().next();

    let (mut grids, mut rows) = (Vec::new(), Vec::new());
    for sets in fleet.sets.chunk_by(|one, other| one.namespace == other.namespace) {
        let mut grid = grid(context, &filter, sets);
        rows.extend(grid.rows.drain(..).map(|row| (grids.len(), row)));
        grids.push(grid);
    }
    let in_grid: BTreeSet<_> =
        grids.iter().flat_map(|grid| &grid.columns).map(|it| (&it.namespace, &it.name)).collect();
    let mut sets: Vec<_> = fleet.sets.iter().map(|set| (Badge::of_set(set), set)).collect();
    sets.retain(|(badge, set)| {
        in_grid.contains(&(&set.namespace, &set.name))
            || filter
                .admits(badge.tone, &[&set.namespace, &set.name, &set.plugin, badge.word, &set.status.reason])
    });
    sets.sort_by_key(|(badge, _)| badge.tone);
    rows.sort_by_cached_key(|(_, row)| row.worst());
    let grid_pager = Pager::cut(&mut rows, location, "page");
    for (index, row) in rows {
        grids[index].rows.push(row);
    }
    grids.retain(|grid| !grid.rows.is_empty());
    grids.sort_by_key(|grid| grid.rows.first().map(Row::worst));

    let mut alone: Vec<_> = fleet.alone.iter().map(|addon| (Badge::of_addon(addon), addon)).collect();
    alone.retain(|(badge, it)| {
        filter.admits(
            badge.tone,
            &[&it.namespace, &it.name, it.cluster(), &it.plugin, &it.version, badge.word, &it.reason],
        )
    });
    alone.sort_by_key(|(badge, _)| badge.tone);
    let alone_pager = Pager::cut(&mut alone, location, "addons");

    let mut rollouts: Vec<_> = snapshot.rollouts.iter().map(|it| (Badge::of_rollout(it), it)).collect();
    rollouts
        .retain(|(badge, it)| filter.admits(badge.tone, &[&it.namespace, &it.name, badge.word, &it.reason]));
    rollouts.sort_by_key(|(badge, _)| badge.tone);
    let rollout_pager = Pager::cut(&mut rollouts, location, "rollouts");
    let describe = |it: &RolloutRow| {
        vec![
            commands
                .kubectl("See its events", &["describe", "workloadrollout", &it.name, "-n", &it.namespace]),
        ]
    };

    let card = |(badge, set): (Badge<'a>, &'a AddonSetView)| SetCard {
        set,
        badge,
        bar: Bar::of(set),
        advice: first_advice(badge.tone, &|| commands.for_set(set)),
        blocked: Cell::first_blocked(set).filter(|_| !badge.tone.is_problem()),
    };
    let is_stalled =
        |set: &&AddonSetView| set.status.condition(Condition::STALLED).is_some_and(Condition::is_true);
    FleetPage {
        totals: totals(context),
        stalled_sets: fleet.sets.iter().filter(is_stalled).count(),
        sets: sets.into_iter().map(card).collect(),
        alone: (alone.into_iter())
            .map(|(badge, it)| (badge, it, first_advice(badge.tone, &|| commands.for_addon(it))))
            .collect(),
        rollouts: (rollouts.into_iter())
            .map(|(badge, it)| (badge, it, first_advice(badge.tone, &|| describe(it))))
            .collect(),
        filter,
        grids,
        grid_pager,
        alone_pager,
        rollout_pager,
    }
    .render()
}

impl Row<'_> {
    fn worst(&self) -> Option<Tone> {
        self.cells.iter().flatten().map(|cell| cell.badge.tone).min()
    }
}

/// The cells of one namespace's `sets` that the filter admits, with the columns that have problems first.
fn grid<'a>(context: &Context, filter: &Filter, sets: &'a [AddonSetView]) -> Grid<'a> {
    let namespace = sets.first().map_or("", |set| &set.namespace);
    let clusters: BTreeSet<_> = sets.iter().flat_map(|set| set.members.keys()).collect();
    let row = |cluster: &'a String| {
        let labels = context.snapshot.cluster(namespace, cluster).map(|it| it.labels.join(" "));
        let about = format!("{namespace}/{cluster} {}", labels.unwrap_or_default());
        let cell = |set: &'a AddonSetView| {
            let member = set.members.get(cluster)?;
            let badge = Badge::of_member(member);
            let texts = [&*about, &set.name, &set.plugin, &member.version, badge.word, &member.reason];
            filter.admits(badge.tone, &texts).then_some(Cell { set, cluster, member, badge })
        };
        Row { cluster, cells: sets.iter().map(cell).collect() }
    };
    let mut rows: Vec<_> = clusters.into_iter().map(row).filter(|row| row.worst().is_some()).collect();
    // Only problems move a column, so that the columns stay in place during a healthy rollout.
    let has_no_problem = |index: usize| {
        rows.iter().filter_map(|row| row.cells[index]).map(|cell| !cell.badge.tone.is_problem()).min()
    };
    let mut order: Vec<_> =
        (0..sets.len()).filter_map(|index| Some((has_no_problem(index)?, index))).collect();
    order.sort_unstable();
    for row in &mut rows {
        row.cells = order.iter().map(|(_, index)| row.cells[*index]).collect();
    }
    Grid { namespace, columns: order.iter().map(|(_, index)| &sets[*index]).collect(), rows }
}

fn totals(Context { snapshot, .. }: &Context) -> Vec<(Tone, usize)> {
    let members = snapshot.fleet.sets.iter().flat_map(|set| set.members.values()).map(Badge::of_member);
    let mut totals = Tone::ALL.map(|tone| (tone, 0));
    for badge in members.chain(snapshot.fleet.alone.iter().map(Badge::of_addon)) {
        totals[badge.tone as usize].1 += 1;
    }
    totals.into_iter().filter(|(_, count)| *count > 0).collect()
}

fn empty(Context { commands, .. }: &Context) -> Notice {
    let advice = vec![
        commands.kubectl("See which plugins an Addon can use", &["get", "addonplugins"]),
        commands.kubectl("See how to write one", &["explain", "addon.spec"]),
    ];
    let text = "An Addon installs one plugin on one cluster, and an AddonSet does so on many. Apply one, and it appears here.";
    Notice::new(Tone::Idle, "There are no Addons yet", text, advice)
}
