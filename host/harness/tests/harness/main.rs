//! The harness and the reconciler core together, with plugins in native Rust instead of WebAssembly.

#![cfg(test)]

mod checks;
mod fuzz;
mod interruptions;
mod properties;
mod reconcile;
mod sample;
mod scenarios;
mod simulation;
mod world;
