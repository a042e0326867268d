//! What a conversion has read from the cluster.
//!
//! As with a plugin, a lookup that has no answer yet is recorded, and the conversion is run again with it.

use std::cell::Cell;
use std::collections::BTreeMap;

use davit_engine::k8s::{Object, ObjectRef, Query};

/// The objects, or why the user may not read them.
type Answer = Result<Vec<Object>, String>;

#[derive(Default)]
pub(super) struct Lookups {
    answers: BTreeMap<Query, Answer>,
    first_unanswered: Cell<Option<Query>>,
}

impl Lookups {
    pub(super) fn list(&self, query: Query) -> Result<&[Object], &str> {
        let Some(answer) = self.answers.get(&query) else {
            self.first_unanswered.set(self.first_unanswered.take().or(Some(query)));
            return Err("it has not been read");
        };
        answer.as_deref().map_err(String::as_str)
    }

    pub(super) fn find(&self, target: &ObjectRef) -> Result<Option<&Object>, &str> {
        if target.name.is_empty() { Ok(None) } else { self.list(target.into()).map(<[_]>::first) }
    }

    /// Like [`Self::find`], with an error that says why there is no object.
    pub(super) fn get(&self, target: &ObjectRef) -> Result<&Object, String> {
        let found = self.find(target).map_err(|why| format!("{target} cannot be read ({why})"))?;
        found.ok_or_else(|| format!("{target} does not exist"))
    }

    /// What the last run needed next. Its result counts only if there is nothing.
    pub(super) fn unanswered(&self) -> Option<Query> {
        self.first_unanswered.take()
    }

    pub(super) fn answer(&mut self, query: Query, answer: Answer) {
        self.answers.insert(query, answer);
    }
}
