//! Ownership marks: the label and annotations that say which Addon and revision applied an object.

use std::fmt;

use davit_api::keys;
use serde_json::{Value, json};

use crate::k8s::Object;

/// An Addon, named so that it stays the same when the hub is restored from a backup.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Owner {
    /// [`crate::ports::Settings::installation`] of the Addon's hub.
    pub installation: String,
    /// The Addon's namespace.
    pub namespace: String,
    /// The Addon's name.
    pub name: String,
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.installation, self.namespace, self.name)
    }
}

/// Names one revision among all that any hub has made for an Addon.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Mark {
    /// A random ID chosen at the first install, so that two histories of one Addon are never confused.
    pub(crate) lineage: String,
    pub(crate) number: i64,
}

impl Mark {
    pub(crate) fn on(object: &Object) -> Option<Self> {
        Self::parse(object.annotation(keys::REVISION)?)
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (lineage, number) = text.split_once('.')?;
        Some(Self { lineage: lineage.into(), number: number.parse::<u32>().ok()?.into() })
    }

    /// Whether `other` is this revision or an earlier one of the same history.
    pub(crate) fn knows(&self, other: &Self) -> bool {
        self.lineage == other.lineage && other.number <= self.number
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.lineage, self.number)
    }
}

/// What the marks on a live object mean to one Addon.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Claim {
    Ours,
    /// Marked as ours, by a revision that this hub does not have.
    UnknownRevision(Mark),
    Another(Owner),
    /// Orphaned by an Addon of the named plugin.
    Orphaned(String),
    Unmarked,
}

impl Owner {
    /// The Addon that the object's owner annotation names.
    pub fn of(object: &Object) -> Option<Self> {
        let mut parts = object.annotation(keys::OWNER)?.splitn(3, '/').map(str::to_owned);
        let mut part = || parts.next().unwrap_or_default();
        Some(Self { installation: part(), namespace: part(), name: part() })
    }

    /// `newest` is this Addon's newest revision, if it has any.
    pub(crate) fn claim_on(&self, live: &Object, newest: Option<&Mark>) -> Claim {
        let Some(owner) = Self::of(live) else {
            return live
                .annotation(keys::RELEASED)
                .map_or(Claim::Unmarked, |plugin| Claim::Orphaned(plugin.into()));
        };
        match Mark::on(live) {
            _ if owner != *self => Claim::Another(owner),
            Some(mark) if !newest.is_some_and(|newest| newest.knows(&mark)) => Claim::UnknownRevision(mark),
            _ => Claim::Ours,
        }
    }

    /// Whether `live` names this Addon as its owner, whatever its revision.
    pub(crate) fn is_named_by(&self, live: &Object) -> bool {
        live.annotation(keys::OWNER) == Some(&self.to_string())
    }

    /// Puts this Addon's marks on `object`, in place of any that it came with.
    pub(crate) fn stamp(&self, object: &mut Object, mark: &Mark) {
        object.set(&["metadata", "labels", keys::MANAGED], "true");
        object.set(&["metadata", "annotations", keys::OWNER], self.to_string());
        object.set(&["metadata", "annotations", keys::REVISION], mark.to_string());
        object.remove(&["metadata", "annotations", keys::RELEASED]);
        object.remove(&["metadata", "annotations", keys::STEP]);
    }
}

/// The merge patch that orphans `live`, so that a later Addon of `plugin` may adopt it.
pub(crate) fn orphan_patch(live: &Object, plugin: &str) -> Value {
    json!({"metadata": {
        "uid": live.uid(),
        "labels": {keys::MANAGED: null},
        "annotations": {keys::OWNER: null, keys::REVISION: null, keys::STEP: null, keys::RELEASED: plugin},
    }})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    fn owner(name: &str) -> Owner {
        Owner { installation: "davit".into(), namespace: "ns".into(), name: name.into() }
    }

    fn mark(lineage: &str, number: i64) -> Mark {
        Mark { lineage: lineage.into(), number }
    }

    #[test]
    fn an_object_is_ours_only_with_our_name_and_a_revision_that_we_made() {
        let mut live = object("v1/ConfigMap/c", json!({}));
        assert_eq!(owner("a").claim_on(&live, None), Claim::Unmarked);

        owner("a").stamp(&mut live, &mark("x", 2));
        assert_eq!(owner("a").claim_on(&live, Some(&mark("x", 3))), Claim::Ours);
        assert_eq!(owner("b").claim_on(&live, Some(&mark("x", 3))), Claim::Another(owner("a")));
        for newest in [None, Some(&mark("x", 1)), Some(&mark("y", 2))] {
            assert_eq!(owner("a").claim_on(&live, newest), Claim::UnknownRevision(mark("x", 2)));
        }

        let patch = orphan_patch(&live, "plugin");
        json_patch::merge(live.json_mut(), &patch);
        assert_eq!(owner("a").claim_on(&live, None), Claim::Orphaned("plugin".into()));
    }
}
