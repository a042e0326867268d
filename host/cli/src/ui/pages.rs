//! Turns a snapshot into HTML. Nothing here does I/O.

mod addon;
mod batches;
mod clusters;
mod events;
mod fleet;
mod history;
mod notices;
mod plugins;
mod set;

use askama::Template;
use jiff::Timestamp;

pub(super) use self::addon::AddonReads;
pub(super) use self::events::Events;
pub(super) use self::history::History;
use self::notices::Notice;
use super::advice::Commands;
use super::location::{Location, Route};
use super::store::{Kind, Snapshot};

/// What every page is made from.
pub(super) struct Context<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) location: &'a Location,
    pub(super) commands: &'a Commands,
    pub(super) now: Timestamp,
}

/// What was read for one page alone.
pub(super) enum Reads {
    None,
    Set(Events),
    /// None if there is no such Addon.
    Addon(anyhow::Result<Option<Box<AddonReads>>>),
}

#[derive(Template)]
#[template(path = "ui/document.html")]
struct Document<'a> {
    title: &'a str,
    /// The path and name of each part of the site, and whether the page is in it.
    tabs: [(&'a str, &'a str, bool); 3],
    scope: &'a str,
    content: &'a str,
}

/// The whole page around what [`content`] gave.
pub(super) fn document(location: &Location, scope: &str, content: &str) -> askama::Result<String> {
    let (tab, title) = match &location.route {
        Route::Fleet => ("/", "Fleet"),
        Route::Clusters => ("/clusters", "Clusters"),
        Route::Plugins => ("/plugins", "Plugins"),
        Route::Set { name, .. } | Route::Addon { name, .. } => ("/", name.as_str()),
        Route::Unknown => ("", "Not found"),
    };
    let tabs = [("/", "Fleet"), ("/clusters", "Clusters"), ("/plugins", "Plugins")];
    Document { title, tabs: tabs.map(|(path, name)| (path, name, path == tab)), scope, content }.render()
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<div class="notices">{% for it in notices %}{{ it }}{% endfor %}</div>{{ page|safe }}"#
)]
struct Content {
    notices: Vec<Notice>,
    page: String,
}

/// The part of a page that changes.
pub(super) fn content(context: &Context, reads: &Reads) -> askama::Result<String> {
    let route = &context.location.route;
    let kinds: &[Kind] = match route {
        Route::Fleet => &[Kind::Addon, Kind::AddonSet, Kind::TargetCluster, Kind::WorkloadRollout],
        Route::Set { .. } => &[Kind::Addon, Kind::AddonSet, Kind::TargetCluster],
        Route::Clusters => &[Kind::TargetCluster],
        Route::Plugins => &[Kind::AddonPlugin],
        Route::Addon { .. } | Route::Unknown => &[],
    };
    let is_loading = kinds.iter().any(|kind| !context.snapshot.lists.contains_key(kind));
    let page = match (route, reads) {
        _ if is_loading => Notice::loading().render(),
        (Route::Fleet, _) => fleet::render(context),
        (Route::Clusters, _) => clusters::render(context),
        (Route::Plugins, _) => plugins::render(context),
        (Route::Set { namespace, name }, Reads::Set(events)) => set::render(context, namespace, name, events),
        (Route::Addon { namespace, name }, Reads::Addon(read)) => match read {
            Ok(Some(reads)) => addon::render(context, reads),
            Ok(None) => Notice::missing(&format!("Addon {namespace}/{name}")).render(),
            Err(error) => Notice::unreadable_addon(context.commands, namespace, name, error).render(),
        },
        _ => Notice::missing("such page").render(),
    }?;
    Content { notices: notices::about(context, kinds), page }.render()
}
