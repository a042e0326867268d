//! The digests that identify components, bundles and releases.

use sha2::{Digest, Sha256};

/// `sha256:` and the hash in hexadecimal.
pub(crate) fn digest_of(hasher: Sha256) -> String {
    format!("sha256:{}", hex::encode(hasher.finalize()))
}

pub(crate) fn digest_of_bytes(bytes: &[u8]) -> String {
    digest_of(Sha256::new_with_prefix(bytes))
}
