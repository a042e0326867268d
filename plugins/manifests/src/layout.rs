//! Which of a bundle's files are manifests, and of which version.

use std::collections::BTreeMap;

use davit_sdk::{Bundle, Error, Result};

/// The folder that `davit plugin test` reads.
const SCENARIOS: &str = "scenarios";

pub(crate) struct Layout {
    version_to_paths: BTreeMap<String, Vec<String>>,
}

impl Layout {
    pub(crate) fn read(bundle: &Bundle) -> Result<Self> {
        let mut version_to_paths = BTreeMap::<String, Vec<String>>::new();
        for path in
            bundle.paths().into_iter().filter(|path| !path.split('/').any(|part| part.starts_with('.')))
        {
            if let Some((folder, _)) = path.split_once('/').filter(|(folder, _)| *folder != SCENARIOS) {
                version_to_paths.entry(folder.into()).or_default().push(path);
            }
        }
        version_to_paths.retain(|_, paths| paths.iter().any(|path| is_manifest(path)));
        if version_to_paths.is_empty() {
            let message =
                "it has no versions; put the manifests in a folder named for theirs, such as v1.0.0/";
            return Err(Error::new("InvalidBundle", message));
        }
        Ok(Self { version_to_paths })
    }

    /// Oldest first.
    pub(crate) fn versions(&self) -> Vec<&str> {
        let mut versions: Vec<_> = self.version_to_paths.keys().map(String::as_str).collect();
        versions.sort_by_cached_key(|version| sort_key(version));
        versions
    }

    /// Every file of a version, sorted by path.
    pub(crate) fn files(&self, version: &str) -> impl Iterator<Item = &str> {
        self.version_to_paths.get(version).into_iter().flatten().map(String::as_str)
    }

    pub(crate) fn manifests(&self, version: &str) -> impl Iterator<Item = &str> {
        self.files(version).filter(|path| is_manifest(path))
    }
}

pub(crate) fn is_template(path: &str) -> bool {
    path.to_ascii_lowercase().ends_with(".j2")
}

fn is_manifest(path: &str) -> bool {
    let lower = path.to_ascii_lowercase();
    let is_set_aside = lower.split('/').any(|part| part.starts_with('_'));
    !is_set_aside && [".yaml", ".yml", ".json"].iter().any(|end| lower.trim_end_matches(".j2").ends_with(end))
}

/// Orders versions that need not be semver: by their numbers, with a pre-release before its release.
fn sort_key(version: &str) -> (Vec<u64>, bool, String, Vec<u64>) {
    let numbers = |text: &str| {
        text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
    };
    let first_digit = version.find(|c: char| c.is_ascii_digit()).unwrap_or_default();
    let version = &version[first_digit..];
    let (release, suffix) =
        version.split_at(version.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(version.len()));
    (numbers(release), suffix.is_empty(), suffix.replace(|c: char| c.is_ascii_digit(), ""), numbers(suffix))
}
