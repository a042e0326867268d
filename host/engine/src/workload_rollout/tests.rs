//! Tests of the whole reconciler, on a model of a cluster whose controllers move one pod at a time.

mod controllers;
mod examples;
mod lifecycle;
mod model;
mod properties;
mod tenancy;
