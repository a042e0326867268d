//! Reconciles TargetClusters, with three independent reconcilers so that none can delay another.

mod addons;
mod reachable;
mod up_to_date;
mod warnings;

pub(super) use self::addons::ClusterAddonsController;
pub(super) use self::reachable::ReachableController;
pub(super) use self::up_to_date::UpToDateController;
