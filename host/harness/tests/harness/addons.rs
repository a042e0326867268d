//! The life of an Addon, in so far as it does not rest on a real API server's own behaviour.

mod fleet;
mod health_checks;
mod install;
mod order;
mod prune;
mod remote;
mod removal;
mod rollback;
mod siblings;
mod steps;

use davit_api::{Condition, Phase, keys};
use davit_harness::PodState;
use serde_json::{Value, json};

use crate::objects::*;
use crate::rig::*;
