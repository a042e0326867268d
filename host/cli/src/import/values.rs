//! Values by their paths.

use davit_engine::text::join_first;
use serde_json::{Map, Value};

pub(super) type Values = Map<String, Value>;
pub(super) type Path = Vec<String>;

/// Everything that a merge replaces whole, which is all but maps with entries.
pub(super) fn leaves(values: &Values) -> Vec<(Path, &Value)> {
    let mut found = Vec::new();
    for (key, value) in values {
        let inner = value.as_object().filter(|map| !map.is_empty()).map_or(vec![(Vec::new(), value)], leaves);
        found.extend(inner.into_iter().map(|(path, leaf)| ([vec![key.clone()], path].concat(), leaf)));
    }
    found
}

pub(super) fn get<'a>(values: &'a Values, path: &[String]) -> Option<&'a Value> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(values.get(first)?, |value, key| value.get(key))
}

/// Also removes the maps that this leaves empty.
pub(super) fn remove(values: &mut Values, path: &[String]) -> Option<Value> {
    let (first, rest) = path.split_first()?;
    if rest.is_empty() {
        return values.remove(first);
    }
    let inner = values.get_mut(first)?.as_object_mut()?;
    let removed = remove(inner, rest)?;
    if inner.is_empty() {
        values.remove(first);
    }
    Some(removed)
}

/// The paths at which the two differ.
pub(super) fn differences(one: &Values, other: &Values) -> Vec<Path> {
    let paths = leaves(one).into_iter().chain(leaves(other)).map(|(path, _)| path);
    let mut paths: Vec<_> = paths.filter(|path| get(one, path) != get(other, path)).collect();
    paths.sort();
    paths.dedup();
    paths
}

pub(super) fn listed(paths: &[Path]) -> String {
    join_first(paths.iter().map(|path| path.join(".")), ", ")
}
