//! Content hashes.

use serde::Serialize;
use sha2::{Digest, Sha256};

/// 128 bits of the SHA-256 of `value` as JSON, in hex. JSON maps are sorted, so equal values have equal
/// digests.
pub(crate) fn digest(value: &impl Serialize) -> String {
    // Serialising fails only for a map whose keys are not strings, and no caller passes one.
    let json = serde_json::to_vec(value).unwrap_or_default();
    hex::encode(&Sha256::digest(json)[..16])
}
