//! What people are shown of Davit's resources. The commands print these models, and `davit ui` renders them.
//!
//! Their serialised form is the commands' JSON output, which later versions must keep.

mod addon;
mod cluster;
mod detail;
pub(crate) mod difference;
mod fleet;
mod revision;
mod rollout;
mod set;

pub(crate) use self::addon::AddonRow;
pub(crate) use self::cluster::ClusterView;
pub(crate) use self::detail::{AddonDetail, ObjectNode, objects_of};
pub(crate) use self::fleet::FleetView;
pub(crate) use self::revision::RevisionRow;
pub(crate) use self::rollout::RolloutRow;
pub(crate) use self::set::{AddonSetView, SetClusterState, SetClusterView};

/// Such as `batch 1 of 3`. The API's `index` counts from 0, and people from 1.
fn batch_of(index: u32, batches: usize) -> String {
    let number = (index as usize).saturating_add(1);
    format!("batch {number} of {}", batches.max(number))
}
