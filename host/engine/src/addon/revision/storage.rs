//! The stored form of a revision: gzipped JSON in immutable Secrets of the host's namespace.
//!
//! The first Secret, or head, is named `davit.ID.NUMBER`. It has the keys `format`, `revision` and, when one
//! Secret is too small, `parts`: the names of further Secrets whose `revision` keys continue its own. The
//! head is created last and only if absent, so a revision exists whole or not at all, and two hosts cannot
//! both make it.

use std::io::Read;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::{AddonSpec, AddonStatus, keys};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Revision;
use super::unpacked::Unpacked;
use crate::addon::ownership::Owner;
use crate::digest::digest;
use crate::k8s::{Object, ObjectRef, Query, parsed_size};
use crate::ports::Write;

const FORMAT: &str = "1";
/// A Secret holds at most 1 MiB.
const PART_BYTES: usize = 900 * 1024;
/// Several times what the largest result that a plugin may return comes to.
const MAX_JSON_BYTES: u64 = 512 << 20;
/// The deepest nesting that serde_json reads.
const MAX_DEPTH: usize = 127;

/// How far a revision has come. The status says the same, but a backup may lack it, and it describes only the
/// cluster that answers now.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Checkpoint {
    pub(crate) stages_done: i32,
    pub(crate) attempt: i32,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) job_failures: i32,
    /// The status at the time when another cluster began to answer in place of this revision's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) status: Option<Box<AddonStatus>>,
}

fn is_zero(count: &i32) -> bool {
    *count == 0
}

/// Where one Addon's revisions are kept.
#[derive(Debug, Clone)]
pub(crate) struct RevisionStore {
    namespace: String,
    id: String,
    owner: String,
}

impl RevisionStore {
    /// An Addon that is created again under an old name, but for another cluster or plugin, gets another
    /// store.
    pub(crate) fn new(host_namespace: &str, owner: &Owner, spec: &AddonSpec) -> Self {
        let owner = owner.to_string();
        let id = digest(&(&owner, &spec.plugin, &spec.cluster_name, &spec.instance_name));
        Self { namespace: host_namespace.into(), id, owner }
    }

    pub(crate) fn query(&self) -> Query {
        Query::all("v1", "Secret", &self.namespace).labelled(keys::REVISION_OF, &self.id)
    }

    pub(crate) fn secret(&self, name: &str) -> ObjectRef {
        ObjectRef::new("v1", "Secret", &self.namespace, name)
    }

    /// The number of the revision that a head or a part belongs to.
    pub(crate) fn number_of(&self, secret_name: &str) -> Option<i64> {
        let suffix = secret_name.strip_prefix(&format!("davit.{}.", self.id))?;
        suffix.split('.').next()?.parse::<u32>().ok().map(i64::from)
    }

    /// The Secrets for `revision`, in the order in which to create them.
    pub(crate) fn pack(&self, revision: &Revision) -> std::io::Result<Vec<Object>> {
        let (json, mut compressed) = (serde_json::to_vec(revision)?, Vec::new());
        // Each part was parsed by itself, but together they may be nested past the parser's limit.
        if nesting_depth(&json) > MAX_DEPTH {
            let cause = "its values, a lookup or an upgrade step are nested too deeply; flatten them";
            return Err(std::io::Error::other(cause));
        }
        GzEncoder::new(json.as_slice(), Compression::default()).read_to_end(&mut compressed)?;
        let head_name = self.head_name(revision.number);
        let mut chunks = compressed.chunks(PART_BYTES).map(|chunk| BASE64_STANDARD.encode(chunk));
        let mut head = self.holding(&head_name, chunks.next().unwrap_or_default());
        // Named by content, so that the parts of an interrupted try are never taken for these.
        let mut secrets: Vec<_> =
            chunks.map(|chunk| self.holding(&format!("{head_name}.{}", digest(&chunk)), chunk)).collect();
        head.set(&["data", "format"], BASE64_STANDARD.encode(FORMAT));
        if !revision.cluster.is_empty() {
            head.set(&["data", "cluster"], BASE64_STANDARD.encode(&revision.cluster));
        }
        if !secrets.is_empty() {
            let names: Vec<_> = secrets.iter().map(Object::name).collect();
            head.set(&["data", "parts"], BASE64_STANDARD.encode(names.join(" ")));
        }
        secrets.push(head);
        Ok(secrets)
    }

    /// The write that records on a revision's head how far it has come.
    pub(crate) fn record(&self, number: i64, checkpoint: &Checkpoint) -> Write {
        let annotations = json!({keys::CHECKPOINT: json!(checkpoint).to_string()});
        Write::MergePatch(
            self.secret(&self.head_name(number)),
            json!({"metadata": {"annotations": annotations}}),
        )
    }

    pub(crate) fn head_name(&self, number: i64) -> String {
        format!("davit.{}.{number}", self.id)
    }

    fn holding(&self, name: &str, encoded: String) -> Object {
        let mut secret = Object::named(&self.secret(name));
        secret.set(&["metadata", "labels", keys::REVISION_OF], self.id.as_str());
        secret.set(&["metadata", "annotations", keys::REVISION_OF], self.owner.as_str());
        secret.set(&["type"], keys::REVISION_SECRET_TYPE);
        secret.set(&["immutable"], true);
        secret.set(&["data", "revision"], encoded);
        secret
    }
}

/// How deeply the arrays and objects of valid JSON are nested.
fn nesting_depth(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0usize, 0, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => drop(bytes.next()),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// A revision as it was stored. Decoded, it would take ten times the memory.
pub(crate) struct PackedRevision {
    format: String,
    /// [`Revision::cluster`], which is needed without opening the revision.
    pub(super) cluster: String,
    pub(super) checkpoint: Checkpoint,
    compressed: Arc<[u8]>,
    pub(super) unpacked: Unpacked,
}

impl PackedRevision {
    /// Joins a head with its parts; none if `head` is a part. A missing part is reported when the revision is
    /// opened.
    pub(crate) fn gather(head: &Object, secrets: &[Object]) -> Option<Self> {
        let bytes =
            |secret: &Object, key: &str| BASE64_STANDARD.decode(secret.at("/data")[key].as_str()?).ok();
        let text = |key| bytes(head, key).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let format = text("format")?;
        let names = text("parts").unwrap_or_default();
        let parts = names.split(' ').filter_map(|name| secrets.iter().find(|secret| secret.name() == name));
        let compressed = [head]
            .into_iter()
            .chain(parts)
            .filter_map(|secret| bytes(secret, "revision"))
            .flatten()
            .collect();
        let cluster = text("cluster").unwrap_or_default();
        let checkpoint = head.annotation(keys::CHECKPOINT).and_then(|json| serde_json::from_str(json).ok());
        Some(Self {
            format,
            cluster,
            checkpoint: checkpoint.unwrap_or_default(),
            compressed,
            unpacked: Unpacked::default(),
        })
    }

    /// The error completes a sentence that starts with the revision's number.
    pub(crate) fn open(&self) -> Result<Revision, String> {
        unpack(&self.format, &self.compressed).map(|(revision, _)| revision)
    }

    /// Like [`Self::open`], but it may be kept for the next call.
    pub(super) fn open_shared(&self) -> Result<Arc<Revision>, String> {
        let (format, compressed) = (self.format.clone(), self.compressed.clone());
        self.unpacked.get_or(move || unpack(&format, &compressed))
    }
}

/// Also gives the revision's size in memory.
fn unpack(format: &str, compressed: &[u8]) -> Result<(Revision, usize), String> {
    if format != FORMAT {
        return Err(format!("has the format {format:?}, which a newer Davit wrote; run that version"));
    }
    let damaged = |cause: String| format!("is damaged ({cause}); restore its Secrets from a backup");
    let mut json = Vec::new();
    let mut decoder = GzDecoder::new(compressed).take(MAX_JSON_BYTES);
    decoder.read_to_end(&mut json).map_err(|error| damaged(error.to_string()))?;
    // The parser's own message may quote a secret.
    let revision = serde_json::from_slice(&json);
    let revision = revision.map_err(|error| damaged(format!("bad JSON at byte {}", error.column())))?;
    Ok((revision, parsed_size(&json, 0)))
}

#[cfg(test)]
mod tests {
    use davit_api::AddonStatus;
    use serde_json::json;

    use super::*;
    use crate::testing::{object, revision_after};

    fn store() -> RevisionStore {
        let owner = Owner { installation: "davit".into(), namespace: "ns".into(), name: "a".into() };
        RevisionStore::new("davit-system", &owner, &AddonSpec::default())
    }

    fn open(secrets: &[Object]) -> Result<Revision, String> {
        PackedRevision::gather(secrets.last().unwrap(), secrets).unwrap().open()
    }

    #[test]
    fn a_revision_too_big_for_one_secret_is_split_and_needs_every_part() {
        let noise: String = (0..80_000).map(|index| digest(&index)).collect();
        let big = object("v1/ConfigMap/c", json!({"data": {"noise": noise}}));
        let revision = revision_after(None, &AddonStatus::default(), vec![big]);
        let secrets = store().pack(&revision).unwrap();
        assert_eq!(secrets.len(), 2);
        assert!(secrets.iter().all(|secret| store().number_of(secret.name()) == Some(1)));
        assert!(PackedRevision::gather(&secrets[0], &secrets).is_none());
        assert!(open(&secrets) == Ok(revision));
        assert!(open(&secrets[1..]).err().unwrap().contains("damaged"));
    }

    #[test]
    fn every_revision_that_a_release_stored_opens_with_nothing_lost() {
        let releases =
            std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/released")).unwrap();
        let folders = releases.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
        let stored: String =
            folders.map(|path| std::fs::read_to_string(path.join("stored.jsonl")).unwrap()).collect();
        let objects: Vec<Object> = stored.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let heads: Vec<_> =
            objects.iter().filter(|object| object.text("/type") == keys::REVISION_SECRET_TYPE).collect();
        assert!(!heads.is_empty());
        for packed in heads.into_iter().map(|head| PackedRevision::gather(head, &objects).unwrap()) {
            let written = serde_json::from_reader(GzDecoder::new(&*packed.compressed)).unwrap();
            let mut lost = json_patch::diff(&written, &json!(packed.open().unwrap())).0;
            lost.retain(|difference| !matches!(difference, json_patch::PatchOperation::Add(_)));
            assert_eq!(lost, []);
        }
    }

    #[test]
    fn a_revision_that_would_not_open_is_not_packed() {
        let mut revision = revision_after(None, &AddonStatus::default(), Vec::new());
        revision.render.context.values = serde_json::from_str(&("[".repeat(126) + &"]".repeat(126))).unwrap();
        assert!(store().pack(&revision).unwrap_err().to_string().contains("nested too deeply"));
    }

    #[test]
    fn the_nesting_limit_is_the_parsers() {
        for depth in [MAX_DEPTH, MAX_DEPTH + 1] {
            let json = format!(r#"{}"\"[["{}"#, "[".repeat(depth), "]".repeat(depth));
            assert_eq!(nesting_depth(json.as_bytes()), depth);
            assert_eq!(serde_json::from_str::<serde_json::Value>(&json).is_ok(), depth <= MAX_DEPTH);
        }
    }

    #[test]
    fn a_newer_format_is_refused() {
        let mut secrets = store().pack(&revision_after(None, &AddonStatus::default(), Vec::new())).unwrap();
        secrets[0].set(&["data", "format"], BASE64_STANDARD.encode("2"));
        assert!(open(&secrets).err().unwrap().contains("a newer Davit"));
    }
}
