//! The steps of an upgrade, and the revision that it starts from.

use serde_json::Value;

use crate::{Object, ObjectRef};

/// The revision that an upgrade replaces.
///
/// For [an adoption](crate::Context::adopting) the version is empty, the values are null, and `live` has those
/// objects of the new render that exist.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Previous {
    /// Its addon version.
    pub version: String,
    /// Its values, defaults included. They are untyped, since they may have been written for another version
    /// of the plugin.
    pub values: Value,
    /// Those of its objects that exist, as they are in the cluster.
    pub live: Vec<Object>,
}

impl Previous {
    /// The live object of this kind and name.
    pub fn find(&self, kind: &str, name: &str) -> Option<&Object> {
        self.live.iter().find(|object| object.kind() == kind && object.name() == name)
    }
}

/// The steps of an upgrade. They run in order, once each. The render is applied over what they change, so a
/// field that a patch adds and the render lacks does not last.
///
/// ```
/// # use davit_sdk::prelude::*;
/// let database = ObjectRef::new("apps/v1", "StatefulSet", "db");
/// let plan = Plan::new()
///     .before_apply(Action::Recreate(database.clone()).irreversible())
///     .before_apply(Action::WaitUntilHealthy(database));
/// assert!(plan.before[0].irreversible);
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Plan {
    /// The steps before the new render is applied.
    pub before: Vec<Step>,
    /// The steps after it.
    pub after: Vec<Step>,
}

impl Plan {
    /// No steps: the new render is just applied.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a step that runs before the new render is applied.
    pub fn before_apply(mut self, step: impl Into<Step>) -> Self {
        self.before.push(step.into());
        self
    }

    /// Adds a step that runs after the new render is applied.
    pub fn after_apply(mut self, step: impl Into<Step>) -> Self {
        self.after.push(step.into());
        self
    }
}

/// One step of an upgrade.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// What it does.
    pub action: Action,
    /// Once it has begun, a failed upgrade is not rolled back.
    pub irreversible: bool,
}

/// What a step does.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Patches an object with an RFC 6902 JSON patch.
    JsonPatch(ObjectRef, Value),
    /// Patches an object with an RFC 7386 merge patch.
    MergePatch(ObjectRef, Value),
    /// Applies an object. Unless the render has it too, it is pruned when the steps are done.
    Apply(Object),
    /// Waits until an object is healthy by the built-in rules.
    WaitUntilHealthy(ObjectRef),
    /// Deletes an object of this addon, and waits until it is gone.
    Delete(ObjectRef),
    /// Deletes an object of the render, and creates it as rendered.
    Recreate(ObjectRef),
    /// Creates a Job, and waits until it has completed. It is pruned when the steps are done.
    RunJob {
        /// A Job that is not in the render.
        job: Object,
        /// How often it is created again after it has failed. Then the upgrade fails.
        retries: u32,
    },
}

impl Action {
    /// Once this step has begun, a failed upgrade is not rolled back.
    pub fn irreversible(self) -> Step {
        Step { action: self, irreversible: true }
    }
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self { action, irreversible: false }
    }
}
