//! Tests of the whole reconciler, against an in-memory hub with simulated Addons.

mod hub;
mod membership;
mod model;
mod properties;
mod rollouts;
