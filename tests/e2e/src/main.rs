//! The `davit` binary against real API servers. `make e2e` builds what these tests need, and runs them.

#![cfg(test)]

mod adapter;
mod addon_sets;
mod adoption;
mod api_server;
mod authoring;
mod broken_webhooks;
mod charts;
mod cluster_add;
mod cluster_api;
mod cluster_operator;
mod commands;
mod corpus;
mod crds;
mod failover;
mod field_ownership;
mod fights;
mod guests;
mod hooks;
mod install;
mod lost_cluster;
mod manifests;
mod masking;
mod operations;
mod order;
mod orphaning;
mod outages;
mod patches;
mod plugin_directory;
mod prune;
mod push;
mod recovery;
mod registries;
mod released;
mod remote;
mod repair;
mod rollback;
mod steps;
mod support;
mod tapp;
mod tapp_schema;
mod tenancy;
mod up_to_date;
mod updates;
mod workload_rollouts;
