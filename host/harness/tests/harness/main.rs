//! The harness and the reconciler core together, with plugins in native Rust instead of WebAssembly.

#![cfg(test)]

mod addon_sets;
mod addons;
mod checks;
mod fuzz;
mod interruptions;
mod objects;
mod properties;
mod reconcile;
mod rig;
mod sample;
mod scenarios;
mod scripted;
mod simulation;
mod workload_rollouts;
mod world;
