//! Makes a component of a core module, for compilers that cannot do so themselves, such as Go's.

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use crate::binary::ENGINE_SECTION;
use crate::bindings::{PACKAGE, VERSION};
use crate::text;

const CONTRACT: &str = include_str!("../wit/addon.wit");

/// Why a module cannot become a plugin.
#[derive(Debug, thiserror::Error)]
pub enum ComponentizeError {
    /// The module does not implement this host's version of the contract.
    #[error("it does not export {PACKAGE}/render@{VERSION}")]
    MissingExport,
    /// The engine's name is not one that a bundle could give.
    #[error("{0:?} cannot name an engine; use up to 63 lower-case letters, digits and inner hyphens")]
    EngineName(String),
    /// An import or an export does not fit the contract or WASI.
    #[error("it does not fit {PACKAGE}@{VERSION}: {0}")]
    Mismatch(String),
}

/// Wraps a library for WASI preview 1 that implements the contract's world `plugin` by the canonical ABI.
/// With `engine`, the component declares itself to be the engine of that name.
pub fn componentize(mut module: Vec<u8>, engine: Option<&str>) -> Result<Vec<u8>, ComponentizeError> {
    if !exports(&module, &format!("{PACKAGE}/render@{VERSION}#render")) {
        return Err(ComponentizeError::MissingExport);
    }
    if let Some(name) = engine {
        module.extend(engine_section(name).ok_or_else(|| ComponentizeError::EngineName(name.into()))?);
    }
    let mut resolve = Resolve::default();
    let component = resolve.push_source("addon.wit", CONTRACT).and_then(|package| {
        let world = resolve.select_world(&[package], Some("plugin"))?;
        embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
        ComponentEncoder::default()
            .module(&module)?
            .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
            .encode()
    });
    component.map_err(|error| {
        ComponentizeError::Mismatch(text::printable(&format!("{error:#}"), text::MAX_MESSAGE_LENGTH))
    })
}

fn exports(module: &[u8], name: &str) -> bool {
    Parser::new(0).parse_all(module).map_while(Result::ok).any(|payload| match payload {
        Payload::ExportSection(section) => section.into_iter().flatten().any(|export| export.name == name),
        _ => false,
    })
}

/// None unless `name` is a DNS label. That is so short that each length in the section takes one byte.
fn engine_section(name: &str) -> Option<Vec<u8>> {
    const CUSTOM_SECTION: u8 = 0;
    if !davit_api::is_dns_label(name) {
        return None;
    }
    let content = [&[u8::try_from(ENGINE_SECTION.len()).ok()?], ENGINE_SECTION.as_bytes(), name.as_bytes()];
    let content = content.concat();
    Some([vec![CUSTOM_SECTION, u8::try_from(content.len()).ok()?], content].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMPTY_MODULE: &[u8] = b"\0asm\x01\0\0\0";

    #[test]
    fn the_longest_engine_name_is_read_back_and_a_longer_one_is_refused() {
        let name = "a".repeat(63);
        let module = [EMPTY_MODULE, &engine_section(&name).unwrap()].concat();
        assert_eq!(crate::engine_name(&module), Some(name));
        assert_eq!(engine_section(&"a".repeat(64)), None);
    }

    #[test]
    fn a_module_without_the_contracts_exports_is_refused() {
        for module in [EMPTY_MODULE, b"text"] {
            assert!(matches!(componentize(module.into(), None), Err(ComponentizeError::MissingExport)));
        }
    }
}
