//! Inspects a WebAssembly file without compiling it.

use wasmparser::{Parser, Payload};

use crate::error::LoadError;
use crate::text;

/// The custom section, at any depth, in which an engine gives its name.
pub(crate) const ENGINE_SECTION: &str = "davit-engine";

/// The engine name that the component declares, if it is an engine. It lets the catalog put off compiling an
/// engine until a bundle needs it.
pub fn engine_name(bytes: &[u8]) -> Option<String> {
    let mut name = None;
    // Parse the whole file, so that a damaged engine is refused at once and not when a bundle first needs it.
    for payload in Parser::new(0).parse_all(bytes) {
        if let Payload::CustomSection(section) = payload.ok()?
            && section.name() == ENGINE_SECTION
        {
            name = str::from_utf8(section.data()).ok().filter(|name| text::is_name(name));
        }
    }
    name.map(str::to_owned)
}

/// The names of a component's top-level imports and exports. For a damaged file, those found before the
/// damage.
pub fn imports_and_exports(bytes: &[u8]) -> (Vec<&str>, Vec<&str>) {
    let (mut imports, mut exports, mut depth) = (Vec::new(), Vec::new(), 0);
    for payload in Parser::new(0).parse_all(bytes).map_while(Result::ok) {
        match payload {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                imports.extend(section.into_iter().flatten().map(|import| import.name.name));
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                exports.extend(section.into_iter().flatten().map(|export| export.name.name));
            }
            _ => {}
        }
    }
    (imports, exports)
}

pub(crate) fn require_component(bytes: &[u8]) -> Result<(), LoadError> {
    if Parser::is_component(bytes) {
        Ok(())
    } else if Parser::is_core_wasm(bytes) {
        Err(if is_from_go(bytes) { LoadError::GoModule } else { LoadError::CoreModule })
    } else {
        Err(LoadError::NotWasm)
    }
}

/// Go's linker puts this custom section in each module.
fn is_from_go(module: &[u8]) -> bool {
    let mut payloads = Parser::new(0).parse_all(module).map_while(Result::ok);
    payloads
        .any(|payload| matches!(payload, Payload::CustomSection(section) if section.name() == "go:buildid"))
}
