//! A pod's volumes, claims and storage classes.

use super::field::Field;
use super::format::Format;
use super::{container, metadata};
use crate::schema::quantity;

const HOST_PATH_TYPES: [&str; 7] =
    ["Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket", "CharDevice", "BlockDevice"];
/// What a file may take from its pod, beside one label or annotation.
const POD_FIELDS: [&str; 5] =
    ["metadata.name", "metadata.namespace", "metadata.uid", "metadata.labels", "metadata.annotations"];

pub(super) fn volume(volume: &Field) {
    volume.get("name").required().is(Format::DnsLabel);
    let mut sources = volume.entries();
    sources.retain(|(key, source)| *key != "name" && source.is_set());
    volume.fail_if(sources.len() > 1, "must have only one source");
    for (kind, _) in sources {
        let source = volume.get(kind);
        match kind {
            "projected" => projected(&source),
            "ephemeral" => claim(&source.get("volumeClaimTemplate.spec")),
            "hostPath" => {
                let path = source.get("path");
                path.required().fail_if(path.text().split('/').any(|part| part == ".."), "must have no `..`");
                source.get("type").one_of(&HOST_PATH_TYPES);
            }
            "emptyDir" => {
                let limit = source.get("sizeLimit");
                limit.fail_if(
                    quantity::amount(limit.value).is_some_and(|it| it < 0.0),
                    "must not be negative",
                );
            }
            "configMap" => files(&source, Some("name")),
            "secret" => files(&source, Some("secretName")),
            "downwardAPI" => files(&source, None),
            "persistentVolumeClaim" => _ = source.get("claimName").required(),
            _ => {}
        }
    }
}

fn projected(volume: &Field) {
    mode(&volume.get("defaultMode"));
    for source in volume.each("sources") {
        for (kind, name) in [("configMap", Some("name")), ("secret", Some("name")), ("downwardAPI", None)] {
            source.find(kind).iter().for_each(|it| files(it, name));
        }
        if let Some(token) = source.find("serviceAccountToken") {
            token.get("path").required().is(Format::RelativePath);
            token.get("expirationSeconds").within(600..=1 << 32);
        }
    }
}

/// A source whose `items` become files. `name` is the key that names its object, if it has one.
fn files(source: &Field, name: Option<&str>) {
    name.iter().for_each(|key| _ = source.get(key).required());
    mode(&source.get("defaultMode"));
    for item in source.each("items") {
        item.get("path").required().is(Format::RelativePath);
        mode(&item.get("mode"));
        match name {
            Some(_) => item.get("key").required(),
            None => item.exactly_one_of(&["fieldRef", "resourceFieldRef"]),
        };
        item.find("fieldRef").iter().for_each(|reference| container::field_path(reference, &POD_FIELDS));
    }
}

fn mode(mode: &Field) {
    let is_outside = mode.integer().is_some_and(|mode| !(0..=0o777).contains(&mode));
    mode.fail_if(is_outside, "must be between 0 and 511, which is 0777 in octal");
}

/// The spec of a PersistentVolumeClaim.
pub(super) fn claim(spec: &Field) {
    for mode in spec.get("accessModes").required().items() {
        mode.required().one_of(&["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]);
    }
    let size = spec.get("resources.requests.storage");
    size.required()
        .fail_if(quantity::amount(size.value).is_some_and(|it| it <= 0.0), "must be more than zero");
    spec.get("storageClassName").is(Format::DnsSubdomain);
    spec.get("volumeMode").one_of(&["Filesystem", "Block"]);
    metadata::selector(&spec.get("selector"));
}

pub(super) fn class(class: &Field) {
    let provisioner = class.get("provisioner");
    let is_malformed = !Format::QualifiedName.accepts(&provisioner.text().to_lowercase());
    provisioner.fail_if(is_malformed, format_args!("must be {}", Format::QualifiedName));
    class.get("reclaimPolicy").one_of(&["Delete", "Retain"]);
    class.get("volumeBindingMode").one_of(&["Immediate", "WaitForFirstConsumer"]);
}
