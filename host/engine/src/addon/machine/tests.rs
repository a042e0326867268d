//! The machine with plain values in place of a cluster.

mod driver;
mod loading;
mod recovery;
mod removal;
mod rollout;
mod upgrades;
