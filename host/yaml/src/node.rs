//! A document as a tree that keeps each node's line and each scalar's original text.

use std::rc::Rc;

use serde_json::{Map, Value};

use crate::error::Error;
use crate::scalar::{Scalar, ScalarValue};

/// A clone shares its children, so an alias costs nothing until the tree is converted.
#[derive(Clone)]
pub(crate) struct YamlNode<'a> {
    pub(crate) line: usize,
    pub(crate) kind: NodeKind<'a>,
}

#[derive(Clone)]
pub(crate) enum NodeKind<'a> {
    Scalar(Scalar<'a>),
    List(Rc<[YamlNode<'a>]>),
    /// Merges are expanded in place. If several entries have the same key, the last one wins.
    Map(Rc<[MapEntry<'a>]>),
}

#[derive(Clone)]
pub(crate) struct MapEntry<'a> {
    /// The line of the key.
    pub(crate) line: usize,
    pub(crate) key: Scalar<'a>,
    pub(crate) value: YamlNode<'a>,
    /// Whether the entry came from a `<<` merge.
    pub(crate) merged: bool,
}

/// Whether a number such as `1.10` is converted to `1.1`, as kubectl does, or refused.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NumberMode {
    AsKubectl,
    Lossless,
}

impl<'a> YamlNode<'a> {
    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.kind, NodeKind::Scalar(scalar) if scalar.resolved == ScalarValue::Null)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|entry| &entry.value)
    }

    pub(crate) fn text_of(&self, key: &str) -> Option<&str> {
        match &self.get(key)?.kind {
            NodeKind::Scalar(scalar) => Some(&scalar.text),
            _ => None,
        }
    }

    pub(crate) fn line_of(&self, pointer: &str) -> Option<usize> {
        let mut steps = pointer.split('/');
        if steps.next() != Some("") {
            return None;
        }
        let found = steps.try_fold((self.line, self), |(_, node), step| match &node.kind {
            NodeKind::List(items) => items.get(step.parse::<usize>().ok()?).map(|item| (item.line, item)),
            _ => node
                .entry(&step.replace("~1", "/").replace("~0", "~"))
                .map(|entry| (entry.line, &entry.value)),
        });
        found.map(|(line, _)| line)
    }

    pub(crate) fn to_json(&self, numbers: NumberMode) -> Result<Value, Error> {
        let check = |scalar: &Scalar<'_>, line| match numbers {
            NumberMode::Lossless => scalar.check_lossless().map_err(|error| error.at(line)),
            NumberMode::AsKubectl => Ok(()),
        };
        match &self.kind {
            NodeKind::Scalar(scalar) => {
                check(scalar, self.line)?;
                scalar.to_json().map_err(|error| error.at(self.line))
            }
            NodeKind::List(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| item.to_json(numbers).map_err(|error| error.under_index(index)))
                .collect(),
            NodeKind::Map(entries) => {
                let mut map = Map::new();
                for MapEntry { line, key, value, .. } in entries.iter() {
                    let value = check(key, *line).and_then(|()| value.to_json(numbers));
                    map.insert(key.to_key().into_owned(), value.map_err(|error| error.under_key(&key.text))?);
                }
                Ok(map.into())
            }
        }
    }

    fn entry(&self, key: &str) -> Option<&MapEntry<'a>> {
        let NodeKind::Map(entries) = &self.kind else { return None };
        entries.iter().rfind(|entry| entry.key.text == key || entry.key.to_key() == key)
    }
}
