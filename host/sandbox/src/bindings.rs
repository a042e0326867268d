//! The types and traits generated from the contract.

// `wit` is a link to the newest version in the repository, which `cargo package` copies into the crate.
wasmtime::component::bindgen!({ path: "wit", world: "plugin", imports: { default: trappable } });

pub(crate) use self::davit::addon::{host, types};
pub(crate) use self::exports::davit::addon::{describe, health, render, upgrade};

/// The WIT package, and the newest version of it that this host implements.
pub(crate) const PACKAGE: &str = "davit:addon";
pub(crate) const VERSION: &str = "1.1.0";
/// Each of these only adds to the one before, so wasmtime links a plugin built for any of them to the newest.
pub(crate) const SUPPORTED_VERSIONS: [&str; 2] = ["1.0.0", VERSION];
