//! What a revision knows of the renders before it.
//!
//! An object that an upgrade has not reached yet carries the mark of an earlier revision. Only that
//! revision's render can tell a field that someone edited from one that the upgrade adds, or whether the
//! upgrade changes the replica count.

use std::collections::BTreeMap;

use davit_api::AddonStatus;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Revision;
use crate::k8s::Object;
use crate::render::manifest::Manifest;

/// How many revisions back the renders are known, for an Addon that does not become healthy.
const MAX_REVISIONS: i64 = 10;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EarlierRenders {
    /// Renders that were made for a lower revision number are Davit 0.1.0's, which dropped every null.
    nulls_since: u64,
    /// The oldest revision whose render is known.
    since: i64,
    /// For each object, the outlines that the next revision changed, by the last revision that had them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    objects: BTreeMap<String, Vec<(i64, Outline)>>,
}

/// Which fields a revision rendered for one object.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outline {
    /// Without a CRD's schemas, and without the values of data, labels and annotations. Those are large or
    /// change with every release.
    pub(crate) object: Object,
    /// Whether the revision also rendered an autoscaler for it.
    pub(crate) has_autoscaler: bool,
}

impl EarlierRenders {
    /// For the revision that follows `previous` and renders `manifest`.
    pub(super) fn after(previous: &Revision, manifest: &Manifest, status: &AddonStatus) -> Self {
        let mut earlier = previous.earlier.clone().unwrap_or_else(|| Self {
            nulls_since: previous.number.unsigned_abs().saturating_add(1),
            since: previous.number,
            objects: BTreeMap::new(),
        });
        // A revision that was healthy has reached all of its objects.
        let reach = if previous.was_healthy(status) { 0 } else { MAX_REVISIONS };
        let since = earlier.since.max(previous.number.saturating_sub(reach));
        earlier.since = since;
        earlier.objects.retain(|_, outlines| {
            outlines.retain(|(last, _)| *last >= since);
            !outlines.is_empty()
        });

        let next: BTreeMap<_, _> = manifest.objects.iter().map(|object| (key(object), object)).collect();
        for object in &previous.render.manifest.objects {
            let (next, was) = (next.get(&key(object)), &previous.render.manifest);
            if next == Some(&object) && has_autoscaler(was, object) == has_autoscaler(manifest, object) {
                continue;
            }
            let outline = Outline::of(object, was);
            if next.is_none_or(|next| Outline::of(next, manifest) != outline) {
                earlier.objects.entry(key(object)).or_default().push((previous.number, outline));
            }
        }
        earlier
    }

    /// How revision `number` rendered the object that `manifest` has as `rendered`. None if that is unknown.
    pub(crate) fn outline_at(&self, number: i64, rendered: &Object, manifest: &Manifest) -> Option<Outline> {
        let changed = self.outlines(rendered).find(|(last, _)| number <= *last);
        (number >= self.since)
            .then(|| changed.map_or_else(|| Outline::of(rendered, manifest), |(_, outline)| outline.clone()))
    }

    /// Whether an earlier revision rendered an autoscaler for `workload`.
    pub(crate) fn had_autoscaler(&self, workload: &Object) -> bool {
        self.outlines(workload).any(|(_, outline)| outline.has_autoscaler)
    }

    /// Whether nulls count in the render that was made for revision `number`. A rollback repeats a render
    /// with its number, and so with its meaning.
    pub(crate) fn keeps_nulls_of(&self, number: u64) -> bool {
        number >= self.nulls_since
    }

    fn outlines(&self, object: &Object) -> impl Iterator<Item = &(i64, Outline)> {
        self.objects.get(&key(object)).into_iter().flatten()
    }
}

impl Outline {
    fn of(rendered: &Object, manifest: &Manifest) -> Self {
        let mut object = rendered.clone();
        if object.is("apiextensions.k8s.io", "CustomResourceDefinition") {
            object.remove(&["spec", "versions"]);
        }
        for pointer in ["/data", "/binaryData", "/stringData", "/metadata/labels", "/metadata/annotations"] {
            let map = object.json_mut().pointer_mut(pointer).and_then(Value::as_object_mut);
            // An empty value stays, because in a Secret it is a placeholder.
            let is_text = |value: &&mut Value| value.as_str().is_some_and(|text| !text.is_empty());
            let texts = map.into_iter().flat_map(|map| map.values_mut()).filter(is_text);
            texts.for_each(|value| *value = "-".into());
        }
        Self { object, has_autoscaler: has_autoscaler(manifest, rendered) }
    }
}

/// Autoscalers other than the built-in one name their target the same way, and may leave out its kind.
pub(crate) fn has_autoscaler(manifest: &Manifest, workload: &Object) -> bool {
    workload.at("/spec").is_object()
        && manifest.objects.iter().any(|scaler| {
            let target = scaler.at("/spec/scaleTargetRef");
            target.is_object()
                && target["name"] == workload.name()
                && target["kind"].as_str().unwrap_or("Deployment") == workload.kind()
                && scaler.namespace() == workload.namespace()
        })
}

/// Leaves out the API version, which an upgrade may change.
pub(crate) fn key(object: &Object) -> String {
    [object.group(), object.kind(), object.namespace(), object.name()].join("/")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{object, revision_after};

    fn sized(replicas: i64) -> Vec<Object> {
        vec![object("apps/v1/Deployment/d", json!({"spec": {"replicas": replicas}}))]
    }

    fn replicas_at(revision: &Revision, number: i64) -> Option<i64> {
        let manifest = &revision.render.manifest;
        let outline = revision.earlier.as_ref()?.outline_at(number, &manifest.objects[0], manifest)?;
        outline.object.at("/spec/replicas").as_i64()
    }

    #[test]
    fn renders_are_known_back_to_the_last_healthy_revision() {
        let mut status = AddonStatus::default();
        let mut revision = revision_after(None, &status, sized(3));
        for replicas in [5, 5, 7, 7] {
            revision = revision_after(Some(&revision), &status, sized(replicas));
        }
        assert_eq!([1, 2, 3, 4].map(|number| replicas_at(&revision, number)), [3, 5, 5, 7].map(Some));

        status.revisions.healthy = Some(5);
        let next = revision_after(Some(&revision), &status, sized(9));
        assert_eq!([4, 5].map(|number| replicas_at(&next, number)), [None, Some(7)]);
    }

    #[test]
    fn an_addon_that_is_never_healthy_stores_a_bounded_number_of_outlines() {
        let status = AddonStatus::default();
        let mut revision = revision_after(None, &status, sized(0));
        for replicas in 1..50 {
            revision = revision_after(Some(&revision), &status, sized(replicas));
        }
        assert_eq!(revision.earlier.unwrap().outlines(&sized(0)[0]).count(), 11);
    }

    #[test]
    fn a_change_of_data_or_of_a_labels_value_stores_no_outline() {
        let status = AddonStatus::default();
        let with = |value: &str| {
            vec![object("v1/Secret/s", json!({"metadata": {"labels": {"a": value}}, "data": {"a": value}}))]
        };
        let first = revision_after(None, &status, with("old"));
        assert!(revision_after(Some(&first), &status, with("new")).earlier.unwrap().objects.is_empty());
    }
}
