//! A deterministic simulator: it runs the reconcilers in the in-memory world while anything may happen.
//!
//! A seed draws a [`Plan`]. Running the plan either keeps the manual's promises, or ends in a [`Violation`],
//! which [`shrink`] reduces to the few disturbances that cause it. `docs/development.md` has the commands.
//!
//! | Module | Holds |
//! |---|---|
//! | `plan` | What a seed stands for: the features of its addon, and the disturbances |
//! | `draw` | How a seed becomes a plan |
//! | `plugin` | The plugin that those features describe |
//! | `faults` | Requests that fail |
//! | `scene` | The clusters and resources of a run, and what each disturbance does to them |
//! | `ledger` | What the host has been seen to do |
//! | `invariants` | The promises, checked against the ledger and the clusters |
//! | `convergence` | The promise about what follows the last disturbance, and the manual's remedies |
//! | `run` | The loop that interleaves disturbances with the host's requests |

mod convergence;
mod draw;
mod faults;
mod invariants;
mod ledger;
mod logs;
mod plan;
mod plugin;
#[cfg(test)]
mod regressions;
mod run;
mod scene;
mod shrink;
mod violation;
mod wrapper;

pub use self::plan::Plan;
pub use self::run::{Detail, check, replay};
pub use self::shrink::{explain, shrink};
pub use self::violation::{Invariant, Violation};
