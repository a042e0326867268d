//! Flag values that several commands accept.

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
