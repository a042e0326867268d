//! Compiles, limits and calls Davit plugins. No other crate knows wasmtime or the WIT types.
//!
//! ```text
//! Sandbox::compile(bytes) -> Program      once per digest
//! Program::describe(bundle) -> Release    once per plugin, or per bundle of an engine
//! Release: davit_engine::plugin::Plugin   a fresh instance for every call
//! ```
//!
//! Everything that comes from a guest is untrusted: it is bounded in size before it is kept, and its
//! text is made safe for a terminal before it is shown.

mod binary;
mod bindings;
mod bundle;
mod cache;
mod componentize;
mod convert;
mod description;
mod digest;
mod error;
mod guest;
mod heap;
mod limits;
mod options;
mod permits;
mod pool;
mod precompiled;
mod program;
mod release;
mod runtime;
mod sandbox;
mod text;
mod ticker;

pub use self::binary::{engine_name, imports_and_exports};
pub use self::bundle::Bundle;
pub use self::componentize::{ComponentizeError, componentize};
pub use self::error::LoadError;
pub use self::heap::keep_heap_trimmed;
pub use self::limits::{Limits, Size};
pub use self::options::{Observer, Options};
pub use self::precompiled::{PrecompileError, precompile};
pub use self::program::Program;
pub use self::release::Release;
pub use self::sandbox::Sandbox;
pub use self::text::printable;
