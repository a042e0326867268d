//! All AddonSets with their clusters, and the Addons that belong to none.

use std::collections::HashMap;

use davit_engine::addon_set::{addon_name, set_label};
use davit_engine::k8s::Object;

use super::{AddonRow, AddonSetView};

#[derive(Default)]
pub(crate) struct FleetView {
    pub(crate) sets: Vec<AddonSetView>,
    pub(crate) alone: Vec<AddonRow>,
}

impl FleetView {
    /// Keeps the order of both lists. It looks at each Addon once, however many sets there are.
    pub(crate) fn of<'a>(
        sets: impl IntoIterator<Item = &'a Object>,
        addons: impl IntoIterator<Item = &'a AddonRow>,
    ) -> Self {
        let mut sets: Vec<_> = sets.into_iter().map(|set| (set, Vec::new())).collect();
        let labels: Vec<_> = sets.iter().map(|(set, _)| (set.namespace(), set_label(set))).collect();
        let by_label: HashMap<_, _> = labels
            .iter()
            .enumerate()
            .map(|(index, (namespace, label))| ((*namespace, &**label), index))
            .collect();
        let mut alone = Vec::new();
        for addon in addons {
            let index = addon.set.as_deref().and_then(|label| by_label.get(&(&*addon.namespace, label)));
            match index.and_then(|index| sets.get_mut(*index)) {
                Some((set, own)) if addon.name == addon_name(set.name(), &addon.cluster) => own.push(addon),
                _ => alone.push(addon.clone()),
            }
        }
        Self { sets: sets.into_iter().map(|(set, own)| AddonSetView::with_addons(set, own)).collect(), alone }
    }
}
