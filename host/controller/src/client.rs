//! Talks to API servers: requests, kubeconfigs, credentials, discovery and connecting. Nothing here caches.

mod api;
pub(crate) mod body;
mod budget;
mod connect;
mod continuity;
mod credentials;
mod decode;
pub(crate) mod discovery;
mod error;
pub(crate) mod events;
mod fence;
pub(crate) mod kubeconfig;
mod lenient;
mod normalise;
mod page;
pub(crate) mod read;
mod scope;
mod transport;
pub(crate) mod version;
pub(crate) mod write;

pub(crate) use self::api::{ApiClient, ApiRequest, ClientOptions, MAX_PROBE_TIMEOUT};
pub(crate) use self::budget::{Charge, MemoryBudget};
pub(crate) use self::connect::{ClusterAccess, ClusterInfo, ProbeError, ReachableReason, fetch_cluster_info};
pub(crate) use self::continuity::ClusterPosition;
pub(crate) use self::credentials::CredentialCommand;
pub(crate) use self::decode::{CACHE_ENTRY_BYTES, DecodedObject, DepthLimitedJson, SerializedObject};
pub(crate) use self::error::ApiError;
pub(crate) use self::fence::{ClockReading, WriteFence};
pub use self::normalise::{check_config, current_config};
pub(crate) use self::scope::{ObjectKey, QueryScope};
pub(crate) use self::transport::{HttpClient, NamedProxy, ResponseBody};
