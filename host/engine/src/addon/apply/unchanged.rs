//! Decides which objects a new revision leaves unwritten.

use std::collections::BTreeMap;

use davit_api::{AddonSpec, keys};

use super::{adoption, normalise, nulls};
use crate::addon::apply::sharing::SharedObject;
use crate::addon::ownership::Mark;
use crate::addon::revision::earlier::{has_autoscaler, key};
use crate::addon::revision::{KeptMarks, Revision};
use crate::k8s::Object;
use crate::render::manifest::options::{ObjectOptions, UpdatePolicy, is_crd, is_shared};

/// An object that both revisions render, and that the Addon owns.
struct Survivor<'a> {
    rendered: &'a Object,
    /// The number in its mark.
    number: i64,
    /// The revision that it is at, or will count as being at.
    stands_for: i64,
}

/// What the marks on `live`, the metadata of the Addon's objects, stand for once `next` has replaced `previous`.
///
/// An object that drifts is written all the same.
pub(crate) fn kept_marks(
    previous: &Revision,
    next: &Revision,
    live: &[Object],
    spec: &AddonSpec,
) -> KeptMarks {
    let (mut earlier, live) = (by_key(&previous.render.manifest.objects), by_key(live));
    let mut survivors = Vec::new();
    for rendered in &next.render.manifest.objects {
        let key = key(rendered);
        let (Some(was), Some(live)) = (earlier.remove(&key), live.get(&key)) else { continue };
        let (Some(mark), Some(at)) = (Mark::on(live), previous.number_of(live)) else { continue };
        let is_unchanged = at == previous.number
            && was == rendered
            && is_sent_alike(rendered, previous, next)
            && has_same_annotations(rendered, live, next, spec)
            && !may_be_pruned_as_another(rendered, next);
        let stands_for = if is_unchanged { next.number } else { at };
        survivors.push(Survivor { rendered, number: mark.number, stands_for });
    }
    leave_a_mark(&mut survivors, previous.number, next.number, !earlier.is_empty());

    let mut kept = KeptMarks::default();
    survivors.iter().for_each(|it| kept.insert(it.rendered, it.number, it.stands_for));
    kept
}

fn by_key(objects: &[Object]) -> BTreeMap<String, &Object> {
    objects.iter().map(|object| (key(object), object)).collect()
}

/// Whether nothing else in the two revisions makes a difference to what is sent for an object that both render.
fn is_sent_alike(rendered: &Object, previous: &Revision, next: &Revision) -> bool {
    let sent = |revision| normalise::for_revision(rendered, revision);
    // Davit 0.1.0 did not store which fields were ignored.
    previous.stages.is_some()
        && previous.ignore_fields_digest == next.ignore_fields_digest
        && has_autoscaler(&previous.render.manifest, rendered)
            == has_autoscaler(&next.render.manifest, rendered)
        && (!nulls::has_null(rendered.json()) || sent(previous) == sent(next))
}

/// Whether `live` has the annotations, apart from its marks, that Davit adds to `rendered`.
fn has_same_annotations(rendered: &Object, live: &Object, revision: &Revision, spec: &AddonSpec) -> bool {
    let mut added = Object::named(&rendered.reference());
    adoption::pass_on_adopt(&mut added, spec);
    if let Some(shared) = SharedObject::of(rendered, revision, spec) {
        shared.stamp(&mut added);
    }
    [keys::STEP, keys::ADOPT, keys::APPLIED_BY]
        .iter()
        .all(|key| live.annotation(key) == added.annotation(key))
}

/// Some objects are served under two groups. Pruning knows the wanted one only by the revision's own mark.
fn may_be_pruned_as_another(rendered: &Object, revision: &Revision) -> bool {
    revision.inherited.iter().map(|entry| &entry.target).any(|target| {
        (&*target.namespace, &*target.name) == (rendered.namespace(), rendered.name())
            && target.group() != rendered.group()
            // OpenShift's Project is a Namespace.
            && (target.kind == rendered.kind() || [&*target.kind, rendered.kind()].contains(&"Namespace"))
    })
}

/// Has one unchanged object written, where a hub that is restored from an older backup would otherwise see no mark
/// of a revision that it lacks. It reads only the objects of its own newest revision.
///
/// The object with the oldest mark is in every revision since then, and all others show a later mark to the
/// revisions before. So it can stand in for dropped objects too.
fn leave_a_mark(survivors: &mut [Survivor], previous: i64, next: i64, drops_objects: bool) {
    let is_written = |it: &Survivor| it.stands_for != next;
    if !drops_objects && survivors.iter().any(|it| is_written(it) && shows_mark(it.rendered)) {
        return;
    }
    let candidates = survivors.iter_mut().filter(|it| shows_mark(it.rendered));
    let oldest = candidates.min_by_key(|it| (it.number, !is_written(it), is_crd(&it.rendered.reference())));
    match oldest {
        Some(oldest) => oldest.stands_for = oldest.stands_for.min(previous),
        None => survivors.iter_mut().for_each(|it| it.stands_for = it.stands_for.min(previous)),
    }
}

/// Whether an apply is sure to put a mark on the object that lasts, and that recovery counts.
fn shows_mark(rendered: &Object) -> bool {
    ObjectOptions::of(rendered).update != UpdatePolicy::Never
        && !is_shared(rendered)
        && !rendered.is("", "Namespace")
        && !rendered.is("batch", "Job")
}

#[cfg(test)]
mod tests;
