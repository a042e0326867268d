//! One Addon: the root cause of its trouble, its objects, conditions, history and events.

use std::sync::Arc;

use askama::Template;
use davit_engine::Redactor;
use davit_engine::health::HealthStatus;

use super::{Context, Events, History};
use crate::ui::advice::Advice;
use crate::ui::location::{addon_link, cluster_link, filtered, set_link};
use crate::ui::parts::{Badge, Time, split_reason};
use crate::ui::reason::{PodFault, is_rollback_by_hand, names};
use crate::ui::store::Kind;
use crate::view::{AddonDetail, AddonRow, AddonSetView, ObjectNode};

/// The most pods that are shown of one object. A DaemonSet may have thousands.
const MAX_PODS: usize = 20;

/// What is read for an Addon's page. Each part may have failed alone.
pub(crate) struct AddonReads {
    detail: AddonDetail,
    depends_on: Vec<String>,
    events: Events,
    history: Result<Arc<History>, String>,
    /// Whether the verdicts have lost their messages, because those cannot be masked.
    lacks_messages: bool,
}

impl AddonReads {
    pub(crate) fn new(
        mut detail: AddonDetail,
        depends_on: Vec<String>,
        events: Events,
        history: anyhow::Result<Arc<History>>,
    ) -> Self {
        let redactor = history.as_ref().ok().and_then(|history| history.redactor.as_ref());
        mask(&mut detail.objects, redactor);
        let lacks_messages = redactor.is_none();
        Self {
            detail,
            depends_on,
            events,
            history: history.map_err(|error| format!("{error:#}")),
            lacks_messages,
        }
    }
}

/// A verdict may quote what a container printed. Unlike the status, it has not been masked by the host, and
/// without the revisions nothing says what is secret in it.
fn mask(nodes: &mut [ObjectNode], redactor: Option<&Redactor>) {
    for ObjectNode { verdict, children, .. } in nodes {
        let masked = redactor.map(|redactor| redactor.substitute(&verdict.message, |_| "***".into()));
        verdict.message = masked.unwrap_or_default();
        mask(children, redactor);
    }
}

#[derive(Template)]
#[template(path = "ui/addon.html")]
struct AddonPage<'a> {
    reads: &'a AddonReads,
    row: &'a AddonRow,
    badge: Badge<'a>,
    set: Option<&'a AddonSetView>,
    reason: (&'a str, &'a str),
    is_by_hand: bool,
    culprit: Option<Branch<'a>>,
    deadline: Option<Time>,
    retry_at: Option<Time>,
    advice: Vec<Advice>,
    /// Each object followed by its pods, and how many of those are left out.
    tree: Vec<(Vec<Branch<'a>>, usize)>,
}

#[derive(Clone, Copy)]
struct Branch<'a> {
    node: &'a ObjectNode,
    badge: Badge<'a>,
}

impl<'a> Branch<'a> {
    fn worst_first(nodes: &'a [ObjectNode]) -> Vec<Self> {
        let branch = |node: &'a ObjectNode| Self { node, badge: Badge::of_health(node.verdict.status) };
        let mut branches: Vec<_> = nodes.iter().map(branch).collect();
        branches.sort_by_key(|branch| branch.badge.tone);
        branches
    }

    fn is_unhealthy(&self) -> bool {
        matches!(self.node.verdict.status, HealthStatus::Degraded | HealthStatus::Progressing)
    }
}

/// The worst unhealthy object that `reason` names, or its pod if that is named too. Other objects may be unhealthy
/// only as a consequence, and other pods may belong to a workload with the same labels.
fn culprit<'a>(roots: &[Branch<'a>], reason: &str) -> Option<Branch<'a>> {
    let root = *roots.iter().find(|it| it.is_unhealthy() && names(reason, &it.node.target))?;
    let is_named = |pod: &Branch| reason.contains(&format!("pod {}: ", pod.node.target.name));
    let mut pods = Branch::worst_first(&root.node.children).into_iter();
    Some(pods.find(|pod| pod.is_unhealthy() && is_named(pod)).unwrap_or(root))
}

pub(super) fn render<'a>(context: &Context, reads: &'a AddonReads) -> askama::Result<String> {
    let AddonDetail { row, objects, deadline, retry_at, .. } = &reads.detail;
    let roots = Branch::worst_first(objects);
    let with_pods = |root: &Branch<'a>| {
        let mut pods = Branch::worst_first(&root.node.children);
        let left_out = pods.len().saturating_sub(MAX_PODS);
        pods.truncate(MAX_PODS);
        ([vec![*root], pods].concat(), left_out)
    };
    let set = context.snapshot.fleet.sets.iter().find(|set| {
        set.namespace == row.namespace
            && set.members.get(&row.cluster).is_some_and(|member| member.addon.as_ref() == Some(&row.name))
    });
    // The label holds a long name only in part, and may outlive the set, so it counts only if nothing else tells.
    let mut owned = row.clone();
    if context.snapshot.has_all(Kind::AddonSet) && context.snapshot.has_all(Kind::Addon) {
        owned.set = set.map(|set| set.name.clone());
    }
    AddonPage {
        reads,
        row,
        badge: Badge::of_addon(row),
        set,
        reason: split_reason(&row.reason),
        is_by_hand: is_rollback_by_hand(&row.reason),
        culprit: culprit(&roots, &row.reason),
        deadline: deadline.map(Time),
        retry_at: retry_at.map(Time),
        advice: context.commands.for_addon(&owned),
        tree: roots.iter().map(with_pods).collect(),
    }
    .render()
}
