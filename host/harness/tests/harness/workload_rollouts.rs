//! The WorkloadRollout reconciler. The tests play the workloads' controllers, which move one pod at a time.

mod addons;
mod cluster;
mod controllers;
mod disturbances;
mod examples;
mod lifecycle;
mod model;
mod properties;
mod repair;
mod sizes;
mod tenancy;
