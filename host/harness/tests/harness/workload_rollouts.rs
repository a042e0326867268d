//! The WorkloadRollout reconciler. The tests play the workloads' controllers, which move one pod at a time.

mod cluster;
mod controllers;
mod examples;
mod lifecycle;
mod model;
mod properties;
mod tenancy;
