//! Flag values that several commands accept.

use davit_catalog::TrustedRoot;
use davit_sandbox::Size;

/// How a command prints its answer.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum OutputFormat {
    Text,
    Json,
}

/// How a command prints objects.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum ManifestFormat {
    Yaml,
    Json,
}

pub(crate) fn dns_label(text: &str) -> Result<String, &'static str> {
    davit_api::is_dns_label(text).then(|| text.into()).ok_or("use 1 to 63 of a-z, 0-9 and inner hyphens")
}

pub(crate) fn object_name(text: &str) -> Result<String, &'static str> {
    davit_api::is_object_name(text).then(|| text.into()).ok_or("use a-z, 0-9, and inner hyphens and dots")
}

/// The value of `--max-cluster-memory`. With less than the minimum, a cluster's discovery might not fit.
pub(crate) fn cluster_memory(text: &str) -> Result<Size, &'static str> {
    Some(text.parse()?).filter(|size| *size >= Size::mib(4)).ok_or("it must be at least 4Mi")
}

/// The value of `--trusted-root`.
#[derive(Clone)]
pub(crate) struct TrustedRootFile {
    pub(crate) text: String,
    pub(crate) root: TrustedRoot,
}

impl TrustedRootFile {
    pub(crate) fn read(path: &str) -> Result<Self, String> {
        let text = std::fs::read_to_string(path).map_err(|error| format!("it cannot be read: {error}"))?;
        let text = text.trim_start_matches('\u{feff}').to_owned();
        Ok(Self { root: TrustedRoot::parse(text.as_bytes())?, text })
    }
}
