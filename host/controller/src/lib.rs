//! Runs Davit's reconciler core against Kubernetes.
//!
//! A module imports only from the rows below its own:
//!
//! ```text
//! host, standalone     the `davit run` process; cluster access for the other commands
//! reconcilers          one module per custom resource, and the `LeaderContext` that they share
//! options, endpoints   the host's configuration; /healthz, /readyz and /metrics
//! queue, lease         one task per object, with retries; leader election
//! plugins, webhooks    the loaded plugins; calls to a rollout's webhooks
//! cluster              the core's `Cluster`: a client and its caches, for the hub and each TargetCluster
//! cache                watches, stores, indexes, cached queries and cached discovery
//! client               HTTP requests and connections, proxies, kubeconfigs, credentials, discovery
//! reconcile_context    what one reconcile watches, and how a change enqueues it again
//! concurrency          how many reconciles run at once
//! backoff, metrics, task
//! ```
//!
//! To reconcile another kind, implement `queue::Reconciler` and add it to `reconcilers::run_all`.

mod backoff;
mod cache;
mod client;
mod cluster;
mod concurrency;
mod endpoints;
mod host;
mod lease;
mod metrics;
mod options;
mod outage;
mod plugins;
mod queue;
mod reconcile_context;
mod reconcilers;
mod standalone;
mod task;
mod webhooks;

pub use self::client::{check_config, current_config};
pub use self::cluster::AccessConfig;
pub use self::host::run;
pub use self::options::Options;
pub use self::standalone::{connect, inspect, kube_client};
pub use self::webhooks::WebhookHost;
