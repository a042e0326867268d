//! The smallest possible plugin: it exports neither health nor upgrade. It offers v1, and renders one
//! ConfigMap. For another release, replace the bytes `"1.0.0"`, with the quotes, in its file.
#![cfg(target_family = "wasm")]

wit_bindgen::generate!({
    path: "../../../wit",
    inline: "
        package davit:minimal;
        world minimal {
            export davit:addon/describe@1.0.0;
            export davit:addon/render@1.0.0;
        }",
    world: "davit:minimal/minimal",
    generate_all,
});

use self::davit::addon::host::{Bundle, Context};
use self::davit::addon::types::Error;
use self::exports::davit::addon::{describe, render};

const DESCRIPTION: &str = r#"{
    "name": "minimal", "pluginVersion": "1.0.0", "versions": [{"version": "v1"}], "defaultVersion": "v1",
    "permissions": {"write": [{"kinds": ["ConfigMap"]}]}
}"#;

struct Minimal;

export!(Minimal);

impl describe::Guest for Minimal {
    fn describe(_: Option<&Bundle>) -> Result<String, Error> {
        Ok(DESCRIPTION.into())
    }
}

impl render::Guest for Minimal {
    fn render(_: &Context) -> Result<Vec<String>, Error> {
        Ok(vec![r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "minimal"}}"#.into()])
    }
}
