//! Keeps the revisions that were opened last, so that a busy Addon does not unpack its own in every reconcile.
//!
//! The limits are for the whole process. A revision also goes as soon as its Addon's cache does. The schemas of its
//! CRDs are not kept, since they may take a hundred megabytes. A reconcile that reads one unpacks the revision again.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use super::Revision;
use crate::k8s::{Object, parsed_size};

/// Room for several hundred Deployments, or thousands of small objects.
const MAX_BYTES: usize = 16 << 20;
/// More than the reconciles that run at once. Small revisions are quick to open, and need not fill all the room.
const MAX_REVISIONS: usize = 64;

static RECENT: Mutex<Recent> = Mutex::new(Recent(VecDeque::new()));

type Slot = Mutex<Option<Kept>>;

/// The place for one stored revision in its unpacked form.
#[derive(Default)]
pub(super) struct Unpacked(Arc<Slot>);

impl Unpacked {
    /// `unpack` must give the same every time: the revision, and its [`parsed_size`].
    pub(super) fn get_or(
        &self,
        unpack: impl FnOnce() -> Result<(Revision, usize), String> + Send + 'static,
    ) -> Result<Arc<Revision>, String> {
        self.get_in(&RECENT, unpack)
    }

    fn get_in(
        &self,
        recent: &Mutex<Recent>,
        unpack: impl FnOnce() -> Result<(Revision, usize), String> + Send + 'static,
    ) -> Result<Arc<Revision>, String> {
        let kept = lock(&self.0).clone();
        if let Some(kept) = kept {
            lock(recent).touch(&self.0);
            #[expect(clippy::expect_used, reason = "the same bytes have been unpacked before")]
            return Ok(kept.completed_by(|| unpack().expect("the revision is intact").0));
        }
        let (revision, bytes) = unpack()?;
        let revision = Arc::new(revision);
        let (kept, bytes) = Kept::of(&revision, bytes);
        if bytes <= MAX_BYTES {
            *lock(&self.0) = Some(kept);
            // Freeing a large revision takes a while, so the lock is released first.
            let evicted = lock(recent).add(&self.0, bytes);
            evicted.iter().for_each(|slot| drop(lock(slot).take()));
        }
        Ok(revision)
    }
}

#[derive(Clone)]
struct Kept {
    revision: Arc<Revision>,
    /// The positions, in the manifest, of the CRDs that lack their schemas.
    definitions: Vec<usize>,
}

impl Kept {
    /// Also gives what is left of the revision's size, `bytes`.
    fn of(whole: &Arc<Revision>, bytes: usize) -> (Self, usize) {
        let has_schemas = |it: &Object| {
            it.is("apiextensions.k8s.io", "CustomResourceDefinition") && it.at("/spec").is_object()
        };
        let objects = whole.render.manifest.objects.iter().enumerate();
        let definitions: Vec<_> = objects.filter(|(_, it)| has_schemas(it)).map(|(at, _)| at).collect();
        if definitions.is_empty() {
            return (Self { revision: whole.clone(), definitions }, bytes);
        }
        let revision = replacing(whole, &definitions, |_, definition| definition.without_schemas());
        let bytes = serde_json::to_vec(&*revision).map_or(bytes, |json| parsed_size(&json, 0));
        (Self { revision, definitions }, bytes)
    }

    fn completed_by(self, unpack: impl FnOnce() -> Revision + Send + 'static) -> Arc<Revision> {
        if self.definitions.is_empty() {
            return self.revision;
        }
        let whole = Arc::new(LazyLock::new(unpack));
        replacing(&self.revision, &self.definitions, |position, outline| {
            let whole = whole.clone();
            outline.completed_by(move || whole.render.manifest.objects[position].clone())
        })
    }
}

/// A copy of `revision` with other objects at these positions.
fn replacing(
    revision: &Revision,
    positions: &[usize],
    replace: impl Fn(usize, &Object) -> Object,
) -> Arc<Revision> {
    let mut copy = revision.clone();
    let objects = &mut copy.render.manifest.objects;
    positions.iter().for_each(|at| objects[*at] = replace(*at, &objects[*at]));
    Arc::new(copy)
}

/// The filled slots and their sizes, the least recently used first.
struct Recent(VecDeque<(Weak<Slot>, usize)>);

impl Recent {
    fn touch(&mut self, slot: &Arc<Slot>) {
        let position = self.0.iter().rposition(|(other, _)| other.as_ptr() == Arc::as_ptr(slot));
        let entry = position.and_then(|position| self.0.remove(position));
        self.0.extend(entry);
    }

    /// Returns the slots that must be emptied to make room.
    fn add(&mut self, slot: &Arc<Slot>, bytes: usize) -> Vec<Arc<Slot>> {
        self.0.retain(|(other, _)| other.strong_count() > 0);
        self.0.push_back((Arc::downgrade(slot), bytes));
        let mut evicted = Vec::new();
        while self.0.len() > MAX_REVISIONS || self.0.iter().map(|(_, bytes)| bytes).sum::<usize>() > MAX_BYTES
        {
            evicted.extend(self.0.pop_front().and_then(|(slot, _)| slot.upgrade()));
        }
        evicted
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use serde_json::json;

    use super::*;
    use crate::testing::{object, revision_after};

    /// Also returns the count of how often it has been unpacked for this call.
    fn open_with(
        objects: &[Object],
        slot: &Unpacked,
        recent: &Mutex<Recent>,
        bytes: usize,
    ) -> (Arc<Revision>, impl Fn() -> usize + use<>) {
        let (revision, count) =
            (revision_after(None, &Default::default(), objects.to_vec()), Arc::new(AtomicUsize::new(0)));
        let counter = count.clone();
        let unpack = move || {
            counter.fetch_add(1, Ordering::Relaxed);
            Ok((revision, bytes))
        };
        (slot.get_in(recent, unpack).unwrap(), move || count.load(Ordering::Relaxed))
    }

    /// Whether it had to be unpacked.
    fn open(slot: &Unpacked, recent: &Mutex<Recent>, bytes: usize) -> bool {
        open_with(&[], slot, recent, bytes).1() == 1
    }

    #[test]
    fn schemas_take_no_room_and_are_unpacked_once_they_are_read() {
        let (recent, slot) = (Mutex::new(Recent(VecDeque::new())), Unpacked::default());
        let objects = ["a", "b"].map(|name| {
            let spec = json!({"spec": {"group": "example.com", "versions": [{"name": name}]}});
            object(&format!("apiextensions.k8s.io/v1/CustomResourceDefinition/{name}"), spec)
        });
        assert_eq!(open_with(&objects, &slot, &recent, MAX_BYTES + 1).1(), 1);
        let reads: [fn(&Object) -> serde_json::Value; 4] = [
            |it| it.at("/spec/versions/0").clone(),
            |it| it.at("/spec").clone(),
            |it| json!(it),
            |it| it.clone().into(),
        ];
        for read in reads {
            let (revision, unpacked) = open_with(&objects, &slot, &recent, MAX_BYTES + 1);
            let manifest = &revision.render.manifest;
            assert_eq!(
                (manifest.api_groups().len(), revision.unknown_annotations().count(), unpacked()),
                (1, 0, 0)
            );
            assert!(manifest.objects.iter().map(read).eq(objects.iter().map(read)));
            assert_eq!((manifest.objects.as_slice(), unpacked()), (objects.as_slice(), 1));
        }
    }

    #[test]
    fn the_least_recently_used_makes_room_and_one_that_is_too_large_evicts_none() {
        let (recent, [a, b, c, huge]) = (Mutex::new(Recent(VecDeque::new())), Default::default());
        let half = |slot| open(slot, &recent, MAX_BYTES / 2);
        assert_eq!([&a, &b, &a, &c, &a, &b].map(half), [true, true, false, true, false, true]);
        assert!(open(&huge, &recent, MAX_BYTES + 1) && open(&huge, &recent, MAX_BYTES + 1));
        assert_eq!([&a, &b].map(half), [false, false]);
    }

    #[test]
    fn only_so_many_are_kept_and_a_dropped_one_frees_its_room() {
        let recent = Mutex::new(Recent(VecDeque::new()));
        let slots: Vec<_> = (0..=MAX_REVISIONS).map(|_| Unpacked::default()).collect();
        assert!(slots.iter().all(|slot| open(slot, &recent, 1)));
        assert!(!open(&slots[1], &recent, 1) && open(&slots[0], &recent, 1));

        for _ in 0..2 {
            open(&Unpacked::default(), &recent, MAX_BYTES - MAX_REVISIONS);
        }
        assert!(!open(&slots[0], &recent, 1));
    }
}
