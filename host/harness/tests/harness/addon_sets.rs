//! The AddonSet reconciler alone. The tests play the Addons, so that they decide when each makes progress.

mod membership;
mod model;
mod properties;
mod rollouts;
