//! Writes the status of one of Davit's resources.

use serde::Serialize;

use crate::k8s::Object;
use crate::ports::{ClusterError, Event, World, Write};

/// What [`update`] did.
pub(crate) enum StatusUpdate {
    /// The stored status was the same, so no request was made.
    Unchanged,
    /// The resource as it is after the write.
    Written(Option<Object>),
}

/// Writes `new` as the status of `resource`, unless it equals `stored`. After a write, `stored` is set to
/// `new`.
///
/// `events` is given the old and the new status. Its events are sent only once the write has succeeded,
/// so a reconcile that is tried again does not send them twice.
pub(crate) async fn update<S: Serialize + PartialEq>(
    world: &dyn World,
    resource: &Object,
    stored: &mut S,
    new: S,
    events: impl FnOnce(&S, &S) -> Vec<Event>,
) -> Result<StatusUpdate, ClusterError> {
    if new == *stored {
        return Ok(StatusUpdate::Unchanged);
    }
    let status = serde_json::to_value(&new).map_err(|error| ClusterError::Invalid(error.to_string()))?;
    let write = Write::Status { target: resource.reference(), uid: resource.uid().into(), status };
    let written = world.hub().write(write).await?;
    let events = events(stored, &new);
    *stored = new;
    for event in events {
        world.emit(resource, event).await;
    }
    Ok(StatusUpdate::Written(written))
}
