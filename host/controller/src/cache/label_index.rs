//! Indexes the names of objects by the value of one label.

use std::collections::BTreeSet;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::informer::{ChangeKind, ObjectChange, WatchHandler};
use crate::client::{ApiClient, ApiError, DecodedObject, QueryScope, read};

/// It covers one namespace, and assumes that the value of the label on an object never changes.
pub(crate) struct LabelIndex {
    label: String,
    values_and_names: Mutex<BTreeSet<(Box<str>, Box<str>)>>,
}

impl LabelIndex {
    pub(super) fn new(label: &str) -> Self {
        Self { label: label.into(), values_and_names: Mutex::default() }
    }

    pub(crate) fn names(&self, value: &str) -> Vec<String> {
        let all = self.values_and_names.lock();
        let from_here = all.range((value.into(), "".into())..);
        from_here.take_while(|(other, _)| **other == *value).map(|(_, name)| name.to_string()).collect()
    }

    fn entry(&self, DecodedObject { object, .. }: &DecodedObject) -> Option<(Box<str>, Box<str>)> {
        Some((object.label(&self.label)?.into(), object.name().into()))
    }
}

#[async_trait]
impl WatchHandler for LabelIndex {
    async fn relist(&self, api: &ApiClient, scope: &QueryScope) -> Result<String, ApiError> {
        let mut listed = BTreeSet::new();
        let add = |item| {
            listed.extend(self.entry(&item));
            Ok(())
        };
        let version = read::list_metadata(api, scope, add).await?;
        *self.values_and_names.lock() = listed;
        Ok(version)
    }

    fn on_change(&self, ObjectChange { item, kind }: ObjectChange) {
        let Some(entry) = self.entry(&item) else { return };
        let mut all = self.values_and_names.lock();
        match kind {
            ChangeKind::Updated => all.insert(entry),
            ChangeKind::Deleted => all.remove(&entry),
        };
    }

    fn on_gap(&self) {}
}

#[cfg(test)]
mod tests {
    use davit_engine::k8s::{Object, ObjectRef};

    use super::*;

    #[test]
    fn it_returns_the_existing_objects_with_exactly_that_value() {
        use ChangeKind::{Deleted, Updated};

        let index = LabelIndex::new("of");
        let changes =
            [("a1", "a", Updated), ("a2", "a", Updated), ("ab1", "ab", Updated), ("a1", "a", Deleted)];
        for (name, value, kind) in changes {
            let mut object = Object::named(&ObjectRef::new("v1", "Secret", "ns", name));
            object.set(&["metadata", "labels", "of"], value);
            index.on_change(ObjectChange { item: DecodedObject { object, is_complete: true }, kind });
        }
        assert_eq!(index.names("a"), ["a2"]);
        assert!(index.names("b").is_empty());
    }
}
