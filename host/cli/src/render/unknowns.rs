//! Says what a render with no cluster could not know.

use std::collections::BTreeSet;

use davit_api::ValuesKind;
use davit_engine::addon::Render;
use davit_engine::k8s::{Discovery, Object};
use davit_engine::render::values::source_ref;
use davit_engine::text::join_first;

use super::world::{PLACEHOLDER, is_unfilled};
use crate::resource_files::ResourceFiles;
use crate::resources::values_sources;

/// The sources of the Addon's values that are not in the files, and that it is rendered without.
pub(super) fn values(addon: &Object, files: &ResourceFiles) -> Vec<String> {
    let mut unknowns = Vec::new();
    for source in values_sources(addon).filter(|it| it.optional || it.kind == ValuesKind::Secret) {
        let holder = source_ref(&source, addon.namespace());
        if files.objects().any(|object| holder.refers_to(object) && !is_unfilled(object)) {
            continue;
        }
        unknowns.push(match source.target_path.as_str() {
            _ if source.optional => {
                format!("the optional {holder} is not in the files, so its values are left out")
            }
            "" => format!("{holder} is not in the files, so its values are left out"),
            path => format!("{holder} is not in the files, so {path} is {PLACEHOLDER}"),
        });
    }
    unknowns
}

pub(super) fn of_render(render: &Render, discovery: &Discovery) -> Vec<String> {
    let lookups = render.context.lookups.iter().filter(|lookup| lookup.objects.is_empty());
    let mut unknowns: Vec<_> = lookups
        .map(|lookup| {
            format!("the lookup of {} found nothing; give what it should find with --objects", lookup.query)
        })
        .collect();

    let objects = || render.manifest.objects.iter().chain(&render.manifest.hooks);
    let is_known = |object: &Object| {
        discovery.any_version(object.api_version(), object.kind()).is_some()
            || objects().any(|crd| object.is(crd.text("/spec/group"), crd.text("/spec/names/kind")))
    };
    let kinds: BTreeSet<_> = objects().filter(|object| !is_known(object)).map(Object::kind).collect();
    if !kinds.is_empty() {
        unknowns
            .push(format!("these kinds are taken to be served and namespaced: {}", join_first(kinds, ", ")));
    }
    if render.has_kept_values() {
        unknowns.push("generated passwords and keys come from a fixed seed, so do not apply them".into());
    }
    unknowns
}
