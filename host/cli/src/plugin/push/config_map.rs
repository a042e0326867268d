//! The ConfigMap that the host's pods mount as a plugin directory.

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use davit_deploy::PLUGIN_CONFIG_MAP;
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::ports::{ClusterError, Write};
use serde_json::json;

use crate::kubeconfig::KubeconfigArgs;

/// The API server's limit for all of a ConfigMap's values together.
const CAPACITY: usize = 1 << 20;
/// Attempts on a write conflict. Each conflict means that another push has succeeded, so few are needed.
const MAX_ATTEMPTS: usize = 10;

/// Writes one file into the ConfigMap, leaves its other files alone, and returns a reference to it.
pub(super) async fn push(
    connection: &KubeconfigArgs,
    namespace: &str,
    file: &str,
    bytes: &[u8],
) -> anyhow::Result<ObjectRef> {
    let target = ObjectRef::new("v1", "ConfigMap", namespace, PLUGIN_CONFIG_MAP);
    check_room(&Object::named(&target), file, bytes.len())?;
    let cluster = davit_controller::connect(connection.config().await?, "davit-plugin-push")?;
    let content = json!({file: BASE64_STANDARD.encode(bytes)});
    for _ in 0..MAX_ATTEMPTS {
        let stored =
            cluster.read(&(&target).into()).await.with_context(|| format!("cannot read {target}"))?;
        let write = match stored.first() {
            Some(stored) => {
                check_room(stored, file, bytes.len())?;
                let metadata = json!({"resourceVersion": stored.resource_version()});
                Write::MergePatch(target.clone(), json!({"metadata": metadata, "binaryData": content}))
            }
            None => {
                let mut created = Object::named(&target);
                created.set(&["binaryData"], content.clone());
                Write::Create(created)
            }
        };
        match cluster.write(write).await {
            Ok(_) => return Ok(target),
            Err(ClusterError::Conflict(_)) => {}
            Err(ClusterError::NotFound(cause)) => bail!("{cause}; install Davit, or pass its --namespace"),
            Err(error) => return Err(error).with_context(|| format!("cannot write {target}")),
        }
    }
    bail!("{target} keeps changing; try again")
}

fn check_room(stored: &Object, file: &str, size: usize) -> anyhow::Result<()> {
    let sizes = |field: &str, size_of: fn(&str) -> usize| -> Vec<(&String, usize)> {
        let others = stored.at(field).as_object().into_iter().flatten().filter(|(name, _)| *name != file);
        others.map(|(name, value)| (name, size_of(value.as_str().unwrap_or_default()))).collect()
    };
    let others = [
        sizes("/binaryData", |encoded| encoded.trim_end_matches('=').len() * 3 / 4),
        sizes("/data", str::len),
    ]
    .concat();
    let room = CAPACITY.saturating_sub(others.iter().map(|(_, size)| size).sum());
    let listed: Vec<_> = others.iter().map(|(name, size)| format!("{name} ({size} bytes)")).collect();
    let beside = if listed.is_empty() { String::new() } else { format!(" beside {}", listed.join(", ")) };
    ensure!(
        size <= room,
        "{file} has {size} bytes, and {} has room for {room}{beside}. Push it to a registry instead \
         (davit plugin push PLUGIN oci://REGISTRY/NAME:TAG), or put it on a volume (davit manifests --plugin-claim)",
        stored.reference()
    );
    Ok(())
}

/// Accepts a valid ConfigMap key that the host will load: not a hidden or temporary file, nor policy.yaml.
pub(super) fn file_name(text: &str) -> Result<String, &'static str> {
    let is_valid = text.len() <= 253
        && !text.starts_with('.')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && [".wasm", ".tgz"].iter().any(|extension| text.ends_with(extension));
    is_valid
        .then(|| text.into())
        .ok_or("use letters, digits, - _ and inner dots, and end it in .wasm or .tgz")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_counted_to_the_byte_and_without_the_file_that_is_replaced() {
        let mut stored = Object::named(&ObjectRef::new("v1", "ConfigMap", "ns", "plugins"));
        stored.set(&["binaryData", "a.wasm"], BASE64_STANDARD.encode([0; 1000]));
        stored.set(&["data", "policy.yaml"], "{}");
        assert!(check_room(&stored, "a.wasm", CAPACITY - 2).is_ok());
        assert!(check_room(&stored, "b.wasm", CAPACITY - 1002).is_ok());
        let refusal = check_room(&stored, "b.wasm", CAPACITY - 1001).unwrap_err().to_string();
        assert!(refusal.contains("a.wasm (1000 bytes), policy.yaml (2 bytes)"), "{refusal}");
    }

    #[test]
    fn a_file_is_never_named_so_that_the_host_would_skip_it() {
        assert!(file_name("tapp-1.2.wasm").is_ok());
        for bad in ["policy.yaml", ".hidden.wasm", "a/b.wasm", "a.wasm.bak", ""] {
            assert!(file_name(bad).is_err(), "{bad}");
        }
    }
}
