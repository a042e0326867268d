//! Decides which objects belong to a worker, so that it does not cache those of other workers.

use davit_api::keys;
use davit_engine::addon::Owner;
use davit_engine::k8s::Object;

use crate::client::ObjectKey;

/// Whether the object's label names `worker`. An object with no label belongs to the unnamed worker.
pub(crate) fn is_assigned_to(object: &Object, worker: &str) -> bool {
    object.label(keys::WORKER_NAME).unwrap_or_default() == worker
}

/// The objects that a store keeps even while no reconcile watches them. Omitting an object that is needed
/// after all is safe: it costs one request.
pub(super) enum ShardFilter {
    All,
    /// The Addons whose label names this worker.
    Labelled(String),
    /// All objects except those whose owning Addon is omitted from the store of Addons.
    ByOwner {
        is_omitted: Box<dyn Fn(&ObjectKey) -> bool + Send + Sync>,
    },
}

impl ShardFilter {
    pub(super) fn includes(&self, object: &Object) -> bool {
        match self {
            Self::All => true,
            Self::Labelled(worker) => is_assigned_to(object, worker),
            Self::ByOwner { is_omitted } => !owner(object).is_some_and(|owner| is_omitted(&owner)),
        }
    }
}

fn owner(object: &Object) -> Option<ObjectKey> {
    Owner::of(object).map(|owner| ObjectKey::new(&owner.namespace, &owner.name))
}
