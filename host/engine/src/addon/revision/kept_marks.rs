//! What the marks of earlier revisions stand for.
//!
//! An object that a revision does not change is not written, and so keeps the mark that it has. The revision
//! records that mark. Any other mark, such as one that a restore has brought back, stands only for itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::earlier::key;
use crate::k8s::Object;

/// By the object's group, kind, namespace and name.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeptMarks(BTreeMap<String, KeptMark>);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct KeptMark {
    /// The number in the object's mark when the revision was made.
    number: i64,
    /// The last revision that sends the same for the object as that one did.
    stands_for: i64,
}

impl KeptMarks {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has_number(&self, number: i64) -> bool {
        self.0.values().any(|kept| kept.number == number)
    }

    pub(crate) fn insert(&mut self, object: &Object, number: i64, stands_for: i64) {
        if number != stands_for {
            self.0.insert(key(object), KeptMark { number, stands_for });
        }
    }

    /// The last revision that `object` is known to be at if its mark has this number.
    pub(super) fn resolve(&self, object: &Object, number: i64) -> i64 {
        self.0.get(&key(object)).filter(|kept| kept.number == number).map_or(number, |kept| kept.stands_for)
    }
}
