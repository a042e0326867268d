//! The life of an Addon, in so far as it does not rest on a real API server's own behaviour.

mod adoption;
mod chart_hooks;
mod fleet;
mod health_checks;
mod hub_writes;
mod install;
mod jobs;
mod metadata;
mod order;
mod patches;
mod prune;
mod reads;
mod remote;
mod removal;
mod rollback;
mod shared;
mod siblings;
mod steps;
mod unchanged;
mod webhooks;

use davit_api::{Condition, Phase, keys};
use davit_harness::PodState;
use serde_json::{Value, json};

use crate::objects::*;
use crate::rig::*;
