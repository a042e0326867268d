//! Changes that the host makes to a plugin's render: patches, and rules for images.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;

/// A patch for rendered objects, as in a kustomization.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    /// Selects the objects to patch. Without it, a strategic merge patch names its object by its own
    /// apiVersion, kind and metadata.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<PatchTarget>,
    /// YAML or JSON. A list is a JSON patch (RFC 6902). A map is a strategic merge patch, which replaces the
    /// lists of a custom resource whole.
    #[schemars(length(min = 1))]
    pub patch: String,
    /// If true, the patch may match no object. Otherwise that stalls the Addon.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

/// Selects the objects that meet every field that is set. The group, version, kind, name and namespace are
/// regular expressions that must match the whole text.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PatchTarget {
    /// The API group, such as apps.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// The API version without the group, such as v1.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// The kind, such as Deployment or Deployment|DaemonSet.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// The object's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The object's namespace. One that is rendered without a namespace is in the target namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// A label selector as kubectl takes it, such as `app=web,tier in (front,back)`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub label_selector: String,
    /// The same, for annotations.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub annotation_selector: String,
}

/// Changes the name, tag or digest of one image, as in a kustomization.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageRule {
    /// The image's name as it is rendered, without a tag or a digest.
    #[schemars(length(min = 1, max = 512))]
    pub name: String,
    /// Replaces the name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 512))]
    pub new_name: String,
    /// Replaces the tag, and drops any digest that the image has.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 128))]
    pub new_tag: String,
    /// Replaces the digest. Unless newTag is set too, it drops any tag that the image has.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 256))]
    pub digest: String,
}

/// Moves the images of one registry, or of a path in it, to a mirror.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RegistryRule {
    /// A registry with an optional path, such as quay.io or docker.io/library. An image that names no
    /// registry is in docker.io.
    #[schemars(length(min = 1, max = 512))]
    pub from: String,
    /// What replaces that part of the image's name, such as mirror.example.com/quay.
    #[schemars(length(min = 1, max = 512))]
    pub to: String,
}
