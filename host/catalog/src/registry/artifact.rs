//! How a plugin is laid out in a registry. A component follows the CNCF's Wasm OCI artifact layout.

use oci_client::client::{Config, ImageLayer};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest};
use serde_json::json;
use sha2::{Digest, Sha256, Sha512};

use crate::package::Package;

const WASM_CONFIG: &str = "application/vnd.wasm.config.v0+json";
const WASM: &str = "application/wasm";
const BUNDLE_CONFIG: &str = "application/vnd.davit.bundle.config.v1+json";
const BUNDLE: &str = "application/vnd.davit.bundle.v1.tar+gzip";
const CHART: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

const NOT_A_PLUGIN: &str = "it is not one plugin; store one with `davit plugin push`";

/// A manifest or an index, as the registry sent it.
#[derive(Clone)]
pub(crate) struct Manifest {
    /// The digest of `bytes`.
    pub(crate) digest: String,
    pub(crate) bytes: Vec<u8>,
}

impl Manifest {
    pub(crate) fn plugin_layer(&self) -> Result<OciDescriptor, String> {
        plugin_layer(serde_json::from_slice(&self.bytes).map_err(|_| NOT_A_PLUGIN)?)
    }
}

pub(super) fn verify(bytes: &[u8], expected: &str) -> Result<(), String> {
    let actual = match expected.starts_with("sha512:") {
        true => format!("sha512:{}", hex::encode(Sha512::digest(bytes))),
        false => digest(bytes),
    };
    if actual == expected {
        Ok(())
    } else {
        Err(format!("the registry sends content with the digest {actual} for {expected}"))
    }
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// Builds the artifact. It is reproducible: the same plugin always gives the same manifest.
pub(super) fn build(name: &str, package: Package) -> (ImageLayer, Config, OciImageManifest) {
    let (layer_type, config_type, config) = if package.is_component() {
        let (imports, exports) = davit_sandbox::imports_and_exports(&package.bytes);
        let config = json!({
            // Some tools require this field. A fixed time keeps the manifest reproducible.
            "created": "1970-01-01T00:00:00Z",
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [digest(&package.bytes)],
            "component": {"imports": imports, "exports": exports},
        });
        (WASM, WASM_CONFIG, config)
    } else {
        (BUNDLE, BUNDLE_CONFIG, json!({"name": name}))
    };
    let title = ("org.opencontainers.image.title".into(), format!("{name}.{}", package.extension()));
    let layer = ImageLayer::new(package.bytes, layer_type.into(), Some([title].into()));
    let config = Config::new(config.to_string(), config_type.into(), None);
    let mut manifest = OciImageManifest::build(std::slice::from_ref(&layer), &config, None);
    manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.into());
    (layer, config, manifest)
}

/// The manifest's only layer, whatever its media type; or, among several, the only one with a plugin's media
/// type.
fn plugin_layer(manifest: OciImageManifest) -> Result<OciDescriptor, String> {
    let mut layers = manifest.layers;
    if layers.len() > 1 {
        layers.retain(|layer| [WASM, BUNDLE, CHART].contains(&layer.media_type.as_str()));
    }
    <[_; 1]>::try_from(layers).map(|[layer]| layer).map_err(|_| NOT_A_PLUGIN.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(types: &[&str]) -> Option<String> {
        let layer = |kind: &&str| OciDescriptor { media_type: (*kind).into(), ..OciDescriptor::default() };
        let layers = types.iter().map(layer).collect();
        plugin_layer(OciImageManifest { layers, ..OciImageManifest::default() }).ok().map(|it| it.media_type)
    }

    #[test]
    fn a_layer_is_chosen_only_when_it_is_unambiguous() {
        assert_eq!(choose(&["any/thing"]).as_deref(), Some("any/thing"));
        assert_eq!(choose(&[CHART, "a/signature"]).as_deref(), Some(CHART));
        for unclear in [&[][..], &[WASM, WASM], &["a/b", "c/d"]] {
            assert_eq!(choose(unclear), None, "{unclear:?}");
        }
    }
}
