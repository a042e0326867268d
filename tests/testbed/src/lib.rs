//! Real Kubernetes control planes on loopback, for tests and the demo.
//!
//! A [`Testbed`] is etcd, kube-apiserver and kube-controller-manager, so admission, server-side apply,
//! rollouts and garbage collection are real. Only pods are simulated: see [`Testbed::break_image`].
//!
//! Everything started here ends when its owner is dropped, or when this process ends in any way. Nothing
//! reads an ambient kubeconfig, and nothing is tied to the tokio runtime that started it.

mod audit;
mod control_plane;
mod cosign;
mod dev;
mod host;
mod kubelet;
pub mod manual;
pub mod paths;
mod process;
mod proxy;
mod registry;
mod relay;
mod sigstore;
mod testbed;
mod usage;
mod user;
mod wait;

pub use self::audit::{Audit, Request};
pub use self::cosign::{Cosign, SignatureFormat};
pub use self::dev::DevEnvironment;
pub use self::host::Host;
pub use self::proxy::Proxy;
pub use self::registry::Registry;
pub use self::relay::Relay;
pub use self::sigstore::{KeylessSigner, LegacySignature, Sigstore};
pub use self::testbed::Testbed;
pub use self::usage::Usage;
pub use self::user::User;
pub use self::wait::{WAIT_TIMEOUT, eventually};
