//! The `davit` command, run as users run it.
#![expect(clippy::unwrap_used, reason = "helpers of tests")]

mod authoring;
mod connections;
mod health;
mod plugins;
mod render;
