//! The stored form of a set's history: gzipped JSON in Secrets of the host's namespace.
//!
//! The Secret `davit.set.ID` has the keys `format` and `ledger`. Each revision is in an immutable Secret of
//! its own, `davit.set.ID.REVISION`, since two may not fit in one.

use std::io::Read;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::{Problem, Reason, keys};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::history::{Rejection, SetHistory, new_snapshots};
use super::revision::SetRevision;
use crate::digest::digest;
use crate::k8s::{Object, ObjectRef, Query};
use crate::ports::{Settings, Write};

const FORMAT: &str = "2";
/// Many times the largest set that an API server stores.
const MAX_JSON_BYTES: u64 = 64 << 20;

/// The Secrets that hold one set's history and its snapshots of values.
pub(super) struct SetHistoryStore {
    address: ObjectRef,
    id: String,
    owner: String,
}

impl SetHistoryStore {
    pub(super) fn new(settings: &Settings, set: &Object) -> Self {
        let owner = format!("{}/{}/{}", settings.installation, set.namespace(), set.name());
        // Not read through `AddonSetSpec`: the Secrets of a set with an unreadable spec must still be found, to
        // delete them with its namespace.
        let id = digest(&(&owner, set.text("/spec/template/spec/plugin")));
        let address = ObjectRef::new("v1", "Secret", &settings.namespace, &format!("davit.set.{id}"));
        Self { address, id, owner }
    }

    pub(super) fn query(&self) -> Query {
        Query::all("v1", "Secret", &self.address.namespace).labelled(keys::STORED_FOR, &self.id)
    }

    /// Labels `secret` so that [`Self::query`] finds it.
    pub(super) fn with_labels(&self, mut secret: Object) -> Object {
        secret.set(&["metadata", "labels", keys::STORED_FOR], self.id.as_str());
        secret.set(&["metadata", "annotations", keys::STORED_FOR], self.owner.as_str());
        secret
    }

    /// Reads the history from `secrets`. It is empty if its Secret does not exist.
    pub(super) fn load(&self, secrets: &[Object]) -> Result<SetHistory, Problem> {
        let Some(ledger) = self.ledger(secrets) else { return Ok(SetHistory::default()) };
        let history = match bytes(ledger, "format").as_slice() {
            b"1" => serde_json::from_slice(&bytes(ledger, "ledger")).ok().map(FormatOne::migrate),
            b"2" => unpack(ledger, "ledger"),
            _ => None,
        };
        let mut history = history.ok_or_else(|| {
            Reason::RevisionUnreadable.because(format!(
                "{} is damaged, or from a newer Davit; restore it, run that version, or delete it to start afresh",
                self.address
            ))
        })?;
        for secret in secrets {
            let Some(id) = self.revision_in(secret) else { continue };
            history.add(Arc::new(unpack(secret, "revision").ok_or_else(|| self.unreadable(id))?));
        }
        let named = [&history.latest, &history.target, &history.completed];
        if let Some(id) = named.into_iter().find(|id| !id.is_empty() && history.find(id).is_none()) {
            return Err(self.unreadable(id));
        }
        Ok(history)
    }

    /// The writes that replace `stored`, which was read from `secrets`, with `history`. The last fails with a
    /// conflict if the ledger has changed since.
    pub(super) fn save(&self, history: &SetHistory, stored: &SetHistory, secrets: &[Object]) -> Vec<Write> {
        let is_stored = |id: &str| secrets.iter().any(|secret| self.revision_in(secret) == Some(id));
        let mut writes = Vec::new();
        for revision in history.revisions.values().filter(|revision| !is_stored(&revision.id)) {
            let mut secret = self.secret(&self.revision_address(&revision.id));
            secret.set(&["immutable"], true);
            secret.set(&["data", "revision"], pack(revision));
            writes.push(Write::Create(secret));
        }
        let ledger = self.ledger(secrets);
        if history == stored && ledger.is_none_or(|it| bytes(it, "format") == FORMAT.as_bytes()) {
            return writes;
        }
        let data = json!({"format": BASE64_STANDARD.encode(FORMAT), "ledger": pack(history)});
        writes.push(match ledger {
            Some(old) => Write::MergePatch(
                self.address.clone(),
                json!({"metadata": {"resourceVersion": old.resource_version()}, "data": data}),
            ),
            None => {
                let mut secret = self.secret(&self.address);
                secret.set(&["data"], data);
                Write::Create(secret)
            }
        });
        writes
    }

    /// The ID of the revision that `secret` holds, if it holds one.
    pub(super) fn revision_in<'a>(&self, secret: &'a Object) -> Option<&'a str> {
        secret.name().strip_prefix(&self.address.name)?.strip_prefix('.')
    }

    fn revision_address(&self, id: &str) -> ObjectRef {
        ObjectRef { name: format!("{}.{id}", self.address.name), ..self.address.clone() }
    }

    fn unreadable(&self, id: &str) -> Problem {
        Reason::RevisionUnreadable.because(format!(
            "{} is missing or damaged; restore it, or delete it and {} to start afresh",
            self.revision_address(id),
            self.address
        ))
    }

    fn secret(&self, address: &ObjectRef) -> Object {
        let mut secret = self.with_labels(Object::named(address));
        secret.set(&["type"], "davit.dev/set");
        secret
    }

    fn ledger<'a>(&self, secrets: &'a [Object]) -> Option<&'a Object> {
        secrets.iter().find(|secret| self.address.refers_to(secret))
    }
}

fn bytes(secret: &Object, key: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(secret.at("/data")[key].as_str().unwrap_or_default()).unwrap_or_default()
}

fn pack(value: &impl Serialize) -> String {
    let (json, mut compressed) = (json!(value).to_string(), Vec::new());
    // Neither end does I/O, so this cannot fail.
    _ = GzEncoder::new(json.as_bytes(), Compression::default()).read_to_end(&mut compressed);
    BASE64_STANDARD.encode(compressed)
}

fn unpack<T: DeserializeOwned>(secret: &Object, key: &str) -> Option<T> {
    let mut json = Vec::new();
    GzDecoder::new(bytes(secret, key).as_slice()).take(MAX_JSON_BYTES).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

/// What Davit 0.1.0 stored, as plain JSON.
#[derive(Default, Deserialize)]
#[serde(default)]
struct FormatOne {
    latest: Option<Arc<SetRevision>>,
    completed: Option<Arc<SetRevision>>,
    rejection: Option<String>,
    retry: String,
}

impl FormatOne {
    fn migrate(self) -> SetHistory {
        let mut history = SetHistory { retry: self.retry, ..SetHistory::default() };
        if let (Some(cause), Some(latest), Some(completed)) = (self.rejection, &self.latest, &self.completed)
        {
            // That version rejected a revision as a whole.
            let snapshots = new_snapshots(latest, completed).collect();
            history.rejection = Some(Rejection { cause, spec_id: latest.spec_id(), snapshots });
            history.tried.insert(latest.id.clone());
        }
        history.completed = self.completed.map(|it| history.add(it)).unwrap_or_default();
        history.latest = self.latest.map(|it| history.add(it)).unwrap_or_default();
        history.choose_target();
        history
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_history_that_a_release_stored_opens_with_its_ids_and_is_saved_in_the_new_format() {
        let stored = include_str!("../../../../tests/released/0.1.0/stored.jsonl");
        let objects: Vec<Object> = stored.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let set = objects.iter().find(|object| object.kind() == "AddonSet").unwrap();
        let store = SetHistoryStore::new(&Settings::default(), set);
        let history = store.load(&objects).unwrap();
        let completed = SetRevision::clone(history.completed().unwrap());
        assert_eq!(completed.id, set.text("/status/completedRevision"));
        assert_eq!(completed.clone().with_id(), completed);

        let secrets = store.save(&history, &history, &objects).into_iter().map(|write| match write {
            Write::Create(secret) => secret,
            Write::MergePatch(address, patch) => {
                let mut ledger = Object::named(&address);
                ledger.set(&["data"], patch["data"].clone());
                ledger
            }
            other => panic!("{other:?}"),
        });
        let secrets: Vec<_> = secrets.collect();
        assert_eq!(store.load(&secrets), Ok(history.clone()));
        assert_eq!(store.save(&history, &history, &secrets), []);
        assert!(store.load(&secrets[1..]).unwrap_err().message.contains("missing or damaged"));
    }
}
