//! Talks to API servers: requests, kubeconfigs, credentials, discovery and connecting. Nothing here caches.

mod api;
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
pub(crate) mod read;
mod scope;
mod transport;
pub(crate) mod write;

pub(crate) use self::api::{ApiClient, ApiRequest, ClientOptions, MAX_PROBE_TIMEOUT, MAX_RESPONSE_BYTES};
pub(crate) use self::connect::{ClusterAccess, ClusterInfo, ProbeError, ReachableReason, fetch_cluster_info};
pub(crate) use self::continuity::ClusterPosition;
pub(crate) use self::credentials::CredentialCommand;
pub(crate) use self::decode::{DecodedObject, DepthLimitedJson, SerializedObject};
pub(crate) use self::error::{ApiError, not_kubernetes, too_long};
pub(crate) use self::fence::{ClockReading, WriteFence};
pub use self::normalise::{check_config, current_config};
pub(crate) use self::scope::{ObjectKey, QueryScope};
pub(crate) use self::transport::{HttpClient, NamedProxy, ResponseBody};
