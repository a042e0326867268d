//! The files that an engine renders.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use crate::digest::digest_of;

/// A plugin with no code, held in memory so that later changes on disk cannot affect it.
pub struct Bundle {
    pub(crate) files: BTreeMap<String, Vec<u8>>,
    pub(crate) digest: String,
    pub(crate) is_chart: bool,
}

impl Bundle {
    /// `files` maps relative paths, with `/` between their parts, to contents.
    pub fn new(files: BTreeMap<String, Vec<u8>>) -> Self {
        let mut hasher = Sha256::new();
        for part in files.iter().flat_map(|(path, content)| [path.as_bytes(), content]) {
            hasher.update((part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        Self { files, digest: digest_of(hasher), is_chart: false }
    }

    /// Like [`Self::new`], for the files of a Helm chart.
    pub fn chart(files: BTreeMap<String, Vec<u8>>) -> Self {
        Self { is_chart: true, ..Self::new(files) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moving_a_byte_from_a_path_to_a_content_changes_the_digest() {
        let digest = |path: &str, content: &str| Bundle::new([(path.into(), content.into())].into()).digest;
        assert_eq!(digest("ab", "c"), digest("ab", "c"));
        assert_ne!(digest("ab", "c"), digest("a", "bc"));
    }
}
