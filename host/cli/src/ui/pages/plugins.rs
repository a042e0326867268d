//! The plugins: which releases the host has loaded, and what it has refused.

use askama::Template;
use davit_api::AddonPluginStatus;

use super::Context;
use super::notices::Notice;
use crate::ui::advice::Advice;
use crate::ui::location::filtered;
use crate::ui::parts::{Badge, Filter, Tone};
use crate::ui::store::Kind;

#[derive(Template)]
#[template(path = "ui/plugins.html")]
struct PluginsPage<'a> {
    filter: Filter<'a>,
    plugins: Vec<Plugin<'a>>,
}

struct Plugin<'a> {
    name: &'a str,
    status: &'a AddonPluginStatus,
    badge: Badge<'a>,
    advice: Vec<Advice>,
}

pub(super) fn render(Context { snapshot, location, commands, .. }: &Context) -> askama::Result<String> {
    if snapshot.plugins.is_empty() {
        let text = "The host loads plugins from its plugin directory, and from the sources of AddonPlugins that you create.";
        let advice = vec![
            commands.kubectl("See how to name a source", &["explain", "addonplugin.spec.sources"]),
            commands.host_log("Check that the host runs"),
        ];
        let empty = Notice::new(Tone::Idle, "There are no plugins yet", text, advice);
        return if snapshot.has_all(Kind::AddonPlugin) { empty.render() } else { Ok(String::new()) };
    }
    let filter = Filter::new(location, "Filter by name or state");
    let mut plugins = Vec::new();
    for (name, status) in &snapshot.plugins {
        let badge = match (status.releases.is_empty(), status.refused.is_empty()) {
            (true, false) => Badge::new(Tone::Bad, "Refused"),
            (false, false) => Badge::new(Tone::Warn, "Partly refused"),
            (true, true) => Badge::new(Tone::Idle, "Nothing loaded"),
            (false, true) => Badge::new(Tone::Good, "Loaded"),
        };
        let mut advice = Vec::new();
        if status.refused.iter().any(|it| it.source.contains("://")) {
            advice.push(commands.kubectl("Correct its sources", &["edit", "addonplugin", name]));
        }
        if status.refused.iter().any(|it| !it.source.contains("://")) {
            let command = "davit plugin inspect FILE".into();
            advice.push(Advice {
                purpose: "Check your copy of the file, and then replace the host's",
                command,
            });
        }
        if filter.admits(badge.tone, &[name, badge.word]) {
            plugins.push(Plugin { name, status, badge, advice });
        }
    }
    plugins.sort_by_key(|plugin| plugin.badge.tone);
    PluginsPage { filter, plugins }.render()
}
