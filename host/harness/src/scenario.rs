//! Scenario files: their format, and how their steps are run and checked.

mod crash;
mod expect;
mod file;
mod format;
mod lookup;
mod path;
mod pattern;
mod runner;
mod snapshot;

pub(crate) use self::crash::crash_everywhere;
pub use self::file::{Scenario, ScenarioError};
pub(crate) use self::runner::{AssertionMode, ScenarioRunner};
