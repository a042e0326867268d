//! One Addon: the root cause of its trouble, its objects, conditions, history and events.

use std::sync::Arc;

use askama::Template;
use davit_engine::Redactor;

use super::{Context, Events, History};
use crate::ui::advice::Advice;
use crate::ui::location::{addon_link, cluster_link, filtered, set_link};
use crate::ui::parts::{Badge, Time, Tone, split_reason};
use crate::view::{AddonDetail, AddonRow, AddonSetView, ObjectNode};

/// What is read for an Addon's page. Each part may have failed alone.
pub(crate) struct AddonReads {
    detail: AddonDetail,
    depends_on: Vec<String>,
    events: Events,
    history: Result<Arc<History>, String>,
}

impl AddonReads {
    pub(crate) fn new(
        mut detail: AddonDetail,
        depends_on: Vec<String>,
        events: Events,
        history: anyhow::Result<Arc<History>>,
    ) -> Self {
        match &history {
            Ok(history) => mask(&mut detail.objects, Some(&history.redactor)),
            Err(_) => mask(&mut detail.objects, None),
        }
        Self { detail, depends_on, events, history: history.map_err(|error| format!("{error:#}")) }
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
    /// The object that is worst off, and of those the deepest in the tree.
    culprit: Option<Branch<'a>>,
    deadline: Option<Time>,
    retry_at: Option<Time>,
    advice: Vec<Advice>,
    tree: Vec<Branch<'a>>,
}

#[derive(Clone, Copy)]
struct Branch<'a> {
    node: &'a ObjectNode,
    badge: Badge<'a>,
    is_child: bool,
}

pub(super) fn render<'a>(context: &Context, reads: &'a AddonReads) -> askama::Result<String> {
    let AddonDetail { row, objects, deadline, retry_at, .. } = &reads.detail;
    let branch = |node: &'a ObjectNode, is_child| Branch {
        node,
        badge: Badge::of_health(node.verdict.status),
        is_child,
    };
    let mut roots: Vec<_> = objects.iter().map(|node| branch(node, false)).collect();
    roots.sort_by_key(|root| root.badge.tone);
    let with_children =
        |root: Branch<'a>| [root].into_iter().chain(root.node.children.iter().map(|it| branch(it, true)));
    let tree: Vec<_> = roots.into_iter().flat_map(with_children).collect();
    let unwell = tree.iter().filter(|it| it.badge.tone < Tone::Idle);
    let set = context.snapshot.fleet.sets.iter().find(|set| {
        set.namespace == row.namespace
            && set.members.get(&row.cluster).is_some_and(|member| member.addon.as_ref() == Some(&row.name))
    });
    // The label holds a long name only in part, and may outlive the set.
    let owned = AddonRow { set: set.map(|set| set.name.clone()), ..row.clone() };
    AddonPage {
        reads,
        row,
        badge: Badge::of_addon(row),
        set,
        reason: split_reason(&row.reason),
        culprit: unwell.min_by_key(|it| (it.badge.tone, !it.is_child)).copied(),
        deadline: deadline.map(Time),
        retry_at: retry_at.map(Time),
        advice: context.commands.for_addon(&owned),
        tree,
    }
    .render()
}
