//! Caches that watches keep current. Reading from one registers the reconcile as a watcher of what it read.
//!
//! | Cache | Holds | Used for |
//! |---|---|---|
//! | `store` | every object in a scope | Davit's own resources, Cluster API's Clusters, and the objects that Addons manage |
//! | `query` | the results of single queries | anything else that a reconcile reads, such as Secrets |
//! | `label_index` | names by the value of one label | finding an Addon's revisions |
//! | `discovery` | the API resources of a cluster | resolving kinds |

mod addon_fields;
mod discovery;
mod indexer;
mod informer;
mod label_index;
mod query;
mod registry;
mod scope_fallback;
mod shard;
mod store;

pub(crate) use self::addon_fields::{AddonReferences, addon_phase, is_addon_ready};
pub(crate) use self::discovery::DiscoveryCache;
pub(crate) use self::indexer::AddonIndexKey;
pub(crate) use self::informer::{Informer, WatchState};
pub(crate) use self::query::QueryLookup;
pub(crate) use self::registry::ClusterCaches;
pub(crate) use self::scope_fallback::WatchScopeFallback;
pub(crate) use self::shard::is_assigned_to;
pub(crate) use self::store::{Store, StoreItem, StoreSelection};
