//! A revision as a capture has it: in its stored form, but without the seed, the plugin's identity, digests of
//! secrets, and what it would only repeat.

use std::collections::{BTreeMap, BTreeSet};

use davit_engine::addon::{Revision, Survey};
use davit_engine::plugin::Seed;
use serde_json::{Map, Value, json};

use super::objects::{is_object, name_of, visit};

/// In place of the digest of the values that the Addon has now.
const CURRENT_VALUES: &str = "current";
/// The only key of an object that is the same as its namesake further up.
const SAME_AS_ABOVE: &str = "sameAsAbove";
const APIS: &str = "/render/context/cluster/apiVersions";

/// The revisions that can be read. `served` are the APIs of the cluster.
pub(super) fn describe(survey: &Survey, served: &BTreeSet<String>) -> Vec<Value> {
    let mut earlier_values = BTreeMap::new();
    let captured: Vec<_> = survey.revisions.iter().flatten().map(|revision| revision.number).collect();
    let describe = |revision: &Revision| {
        let mut stored = json!(revision);
        stored.get_mut("earlier").into_iter().for_each(|earlier| forget_all_but(&captured, earlier));
        let render = &mut stored["render"];
        remove(render, &["pluginVersion", "pluginDigest", "wrapped", "reads"]);
        remove(&mut render["context"], &["seed", "kept"]);

        // Only whether two digests are equal matters, and a digest would let a weak password be guessed.
        let digest = render["givenValues"].as_str().unwrap_or_default().to_owned();
        if survey.values_digest.as_ref() == Some(&digest) {
            render["givenValues"] = CURRENT_VALUES.into();
        } else if !digest.is_empty() {
            let first = earlier_values.entry(digest).or_insert(revision.number);
            render["givenValues"] = format!("those of revision {first}").into();
        }
        for base in ["/base/steps", "/adoption/steps"] {
            for step in stored.pointer_mut(base).and_then(Value::as_array_mut).into_iter().flatten() {
                (step["id"], step["content"]) = ("".into(), "".into());
            }
        }

        let known = &*revision.render.context.cluster.api_versions;
        let [more, fewer] = [known.difference(served), served.difference(known)].map(Vec::from_iter);
        stored["render"]["context"]["cluster"]["apiVersions"] = json!({"more": more, "fewer": fewer});
        stored
    };
    survey.revisions.iter().flatten().map(describe).collect()
}

/// Removes the outlines of other revisions than the `captured` ones, since it is not known what in them is secret.
fn forget_all_but(captured: &[i64], earlier: &mut Value) {
    let Some(Value::Object(objects)) = earlier.get_mut("objects") else { return };
    let mut first_known = None;
    for outlines in objects.values_mut().filter_map(Value::as_array_mut) {
        outlines.retain(|outline| {
            let gone = outline[0].as_i64().filter(|number| !captured.contains(number));
            first_known = first_known.max(gone.map(|number| number.saturating_add(1)));
            gone.is_none()
        });
    }
    earlier["since"] = earlier["since"].as_i64().max(first_known).into();
}

fn remove(map: &mut Value, keys: &[&str]) {
    map.as_object_mut().into_iter().for_each(|map| map.retain(|key, _| !keys.contains(&key.as_str())));
}

/// Replaces each object that the last one of its name equals.
pub(super) fn abbreviate(revisions: &mut Value) {
    let mut latest = BTreeMap::new();
    visit(revisions, &mut |object| {
        let name = name_of(object);
        if latest.insert(name.clone(), object.clone()).as_ref() == Some(object) {
            *object = json!({SAME_AS_ABOVE: name});
        }
    });
}

/// Undoes [`abbreviate`].
pub(super) fn expand(revisions: &[Map<String, Value>]) -> Result<Vec<Value>, String> {
    fn expand_in(value: &mut Value, latest: &mut BTreeMap<String, Value>) -> Result<(), String> {
        match value {
            _ if is_object(value) => drop(latest.insert(name_of(value), value.clone())),
            Value::Object(map) => match map.get(SAME_AS_ABOVE).and_then(Value::as_str) {
                Some(name) => {
                    *value = latest.get(name).ok_or(format!("no revision above has {name}"))?.clone()
                }
                None => map.values_mut().try_for_each(|field| expand_in(field, latest))?,
            },
            Value::Array(items) => items.iter_mut().try_for_each(|item| expand_in(item, latest))?,
            _ => {}
        }
        Ok(())
    }
    let (mut expanded, mut latest) =
        (revisions.iter().cloned().map(Value::from).collect::<Vec<_>>(), BTreeMap::new());
    expanded.iter_mut().try_for_each(|revision| expand_in(revision, &mut latest))?;
    Ok(expanded)
}

/// What a replay has in place of that which [`describe`] has left out.
pub(super) struct Substitutes<'a> {
    pub(super) values_digest: Option<&'a str>,
    pub(super) served: &'a BTreeSet<String>,
    pub(super) seed: Seed,
}

/// Reads an expanded revision. It counts as made by a release that is not loaded.
pub(super) fn read(mut stored: Value, substitutes: &Substitutes) -> Result<Revision, String> {
    let listed = |key: &str| {
        let apis = stored.pointer(&format!("{APIS}/{key}")).and_then(Value::as_array).into_iter().flatten();
        apis.filter_map(Value::as_str).map(String::from).collect::<BTreeSet<_>>()
    };
    let apis = &(substitutes.served - &listed("fewer")) | &listed("more");
    let is_current = stored["render"]["givenValues"] == CURRENT_VALUES;
    let mut patch = json!({"render": {
        "pluginVersion": "0.0.0-captured",
        "pluginDigest": "captured",
        "context": {"seed": substitutes.seed, "kept": {}, "cluster": {"apiVersions": apis}},
    }});
    if let (true, Some(digest)) = (is_current, substitutes.values_digest) {
        patch["render"]["givenValues"] = digest.into();
    }
    json_patch::merge(&mut stored, &patch);
    let number = stored["number"].clone();
    serde_json::from_value(stored).map_err(|error| format!("revision {number} is malformed: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outlines_of_revisions_that_are_gone_are_forgotten() {
        let mut earlier =
            json!({"since": 1, "objects": {"a": [[2, "old"], [4, "known"]], "b": [[1, "old"]]}});
        forget_all_but(&[4, 5], &mut earlier);
        assert_eq!(earlier, json!({"since": 3, "objects": {"a": [[4, "known"]], "b": []}}));
    }
}
