//! `AddonPlugin`: what the host has loaded under one plugin name.

use std::time::Duration;

use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::OPTIONAL_DNS_NAME;
use crate::{Interval, SignatureVerification};

/// Davit creates an AddonPlugin for each plugin name that it finds. Create one yourself to load a plugin from
/// an OCI registry or a chart repository.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "davit.dev",
    version = "v1alpha1",
    kind = "AddonPlugin",
    status = "AddonPluginStatus",
    category = "davit",
    doc = "The releases of one plugin that the host has loaded, and the files that it refused.",
    derive = "PartialEq",
    crates(kube_core = "::kube_core"),
    printcolumn = r#"{"name":"Release","type":"string","jsonPath":".status.releases[0].pluginVersion"}"#,
    printcolumn = r#"{"name":"Default","type":"string","jsonPath":".status.releases[0].defaultVersion"}"#,
    printcolumn = r#"{"name":"Refused","type":"string","jsonPath":".status.refused[0].source"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct AddonPluginSpec {
    /// Where to pull releases of this plugin from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["url"],
        "x-kubernetes-validations" = [
            {"rule": "self.filter(it, has(it.repository)).size() <= 1", "message": "give only one repository"},
        ],
    ))]
    pub sources: Vec<PluginSource>,
}

/// One artifact in an OCI registry, or a repository that has the plugin in many versions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "(self.url != '') != has(self.repository)", "message": "give either url or repository"},
    {"rule": "!has(self.chart) || has(self.repository)", "message": "chart goes with repository, not with url"},
    {
        "rule": "!has(self.verify) || !has(self.repository) || self.repository.startsWith('oci://')",
        "message": "verify needs an oci:// source, because an HTTP repository has no cosign signatures",
    },
]))]
pub struct PluginSource {
    /// oci://HOST/REPOSITORY:TAG, or oci://HOST/REPOSITORY@DIGEST for content that never changes. The
    /// plugin's name must equal this object's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    // The key of a list needs a default. So the one source without a url is the repository.
    #[schemars(length(max = 512), pattern(r"^(oci://[^/@\s]+/\S+:\S+)?$"), extend("default" = ""))]
    pub url: String,
    /// In place of url: a Helm repository, such as https://charts.example.com, or oci://HOST/PATH, the folder
    /// above the chart. Davit fetches whichever versions Addons name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 512), pattern(r"^(https?|oci)://[^/@\s]+(/\S*)?$"))]
    pub repository: String,
    /// The chart's name in the repository. By default it is this object's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), pattern(r"^[A-Za-z0-9][A-Za-z0-9._-]*$"))]
    pub chart: String,
    /// A Secret in Davit's namespace with the keys username and password, or with the key .dockerconfigjson.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_secret_ref: Option<PullSecretRef>,
    /// If set, only content with a cosign signature by one of these signers is loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<SignatureVerification>,
    /// If true, pulls from a registry over HTTP instead of HTTPS. Credentials are then sent unencrypted, and
    /// content that is named by a tag can be tampered with.
    #[serde(default)]
    pub plain_http: bool,
    /// PEM-encoded CA certificates to trust in addition to the system's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ca_bundle: String,
    /// The maximum size of a download, in MiB. It applies to a repository's index too.
    #[serde(rename = "maxSizeMiB", default = "PluginSource::default_max_size_mib")]
    #[schemars(with = "i32", range(min = 1, max = 1024))]
    pub max_size_mib: u16,
    /// How long one pull may take.
    #[serde(default = "PluginSource::default_timeout")]
    pub timeout: Interval,
    /// How often to check whether a tag or a version has new content.
    #[serde(default = "PluginSource::default_interval")]
    pub interval: Interval,
}

impl Default for PluginSource {
    fn default() -> Self {
        Self {
            url: String::new(),
            repository: String::new(),
            chart: String::new(),
            pull_secret_ref: None,
            verify: None,
            plain_http: false,
            ca_bundle: String::new(),
            max_size_mib: Self::default_max_size_mib(),
            timeout: Self::default_timeout(),
            interval: Self::default_interval(),
        }
    }
}

impl PluginSource {
    /// The name of the Secret that holds the public keys of `verify`.
    pub fn public_keys_secret(&self) -> Option<&str> {
        Some(&self.verify.as_ref()?.public_keys_secret_ref.as_ref()?.name)
    }

    fn default_max_size_mib() -> u16 {
        128
    }

    fn default_timeout() -> Interval {
        Interval(Duration::from_secs(120))
    }

    fn default_interval() -> Interval {
        Interval(Duration::from_secs(600))
    }
}

/// A reference to a Secret in Davit's namespace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PullSecretRef {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253), pattern(OPTIONAL_DNS_NAME))]
    pub name: String,
}

/// The releases of the plugin that are loaded, and the sources that were refused.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AddonPluginStatus {
    /// The loaded releases of the plugin, highest version first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<PluginRelease>,
    /// Sources that could not be loaded. If the plugin's name could not be read from a file, it is listed in
    /// an AddonPlugin named after the file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<RefusedSource>,
}

/// One loaded release of a plugin.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PluginRelease {
    /// The version of the plugin itself. An Addon can pin it with pluginVersion.
    pub plugin_version: String,
    /// The digest of the plugin's content, without the engine of a bundle or a chart. An Addon can pin it with pluginDigest.
    pub digest: String,
    /// The file or URL that the release was loaded from.
    pub source: String,
    /// The digest of the OCI manifest, if the release was pulled from a registry.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub oci_digest: String,
    /// The key or the identity whose signature of that manifest was verified.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub signer: String,
    /// The addon versions that the release can install.
    pub versions: Vec<String>,
    /// The addon version that is installed when an Addon specifies none.
    pub default_version: String,
    /// The plugins whose renders the release builds on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wraps: Vec<String>,
    /// The worker name of the Davit instance that reports this entry, if it has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub worker: String,
}

/// A file or URL that could not be loaded.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RefusedSource {
    /// The file or URL.
    pub source: String,
    /// Why it was refused, and how to fix that.
    pub message: String,
    /// The worker name of the Davit instance that reports this entry, if it has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub worker: String,
}
