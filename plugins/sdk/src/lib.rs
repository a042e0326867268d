//! Write a Davit plugin as one trait on a typed values struct.
//!
//! ```
//! use davit_sdk::prelude::*;
//!
//! /// The struct is the Addon's `spec.values`. Its schema and defaults are derived from it.
//! #[derive(Deserialize, JsonSchema)]
//! struct Motd {
//!     /// What every login shows.
//!     text: String,
//! }
//!
//! impl Plugin for Motd {
//!     fn describe() -> Description {
//!         description!().versions(["v1"]).writes(Rule::kinds(["ConfigMap"]).in_target_namespace())
//!     }
//!
//!     fn render(&self, cx: &Context) -> Result<Vec<Object>> {
//!         Ok(vec![object!({
//!             "apiVersion": "v1",
//!             "kind": "ConfigMap",
//!             "metadata": {"name": cx.instance_name()},
//!             "data": {"motd": self.text},
//!         })])
//!     }
//! }
//!
//! export!(Motd);
//!
//! // Unit tests run natively, with no WebAssembly and no cluster.
//! let host = davit_sdk::testing::Host::of::<Motd>();
//! let objects = Motd { text: "Ahoy".into() }.render(&host.context())?;
//! assert_eq!(objects[0]["data"]["motd"], "Ahoy");
//! # Ok::<(), Error>(())
//! ```
//!
//! # Features
//!
//! Both are off by default, because they make a plugin larger and slower to build.
//!
//! | Feature | Adds |
//! |---|---|
//! | `yaml` | `include_manifests!` and `Object::from_yaml`, which read YAML as kubectl does |
//! | `k8s-openapi` | That crate, for Kubernetes 1.34, with `Object::from_typed` and `Object::to_typed` |

mod context;
mod description;
mod error;
#[cfg(target_family = "wasm")]
#[doc(hidden)]
pub mod guest;
mod health;
mod object;
mod plan;
pub mod pod;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
#[cfg(feature = "k8s-openapi")]
mod typed;
mod values;
#[cfg(feature = "yaml")]
mod yaml;

#[cfg(feature = "k8s-openapi")]
pub use k8s_openapi;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
pub use serde_json::{Value, json};

pub use self::context::{Bundle, Context, Operation, Query};
pub use self::description::{Description, Example, Rule};
pub use self::error::{Error, Result};
pub use self::health::{Condition, ConditionType, Health, Observation, Report, Verdict};
pub use self::object::{Hook, Object, ObjectRef};
pub use self::plan::{Action, Plan, Previous, Step};

/// What most plugins need.
pub mod prelude {
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};

    #[cfg(feature = "yaml")]
    pub use crate::include_manifests;
    pub use crate::{
        Action, Condition, Context, Description, Error, Example, Health, Hook, Object, ObjectRef,
        Observation, Plan, Plugin, Previous, Query, Report, Result, Rule, Value, Verdict, description,
        export, json, object,
    };
}

/// Says how an addon is rendered, checked and upgraded. Implement it on the struct of the addon's values.
///
/// The host checks values against the struct's schema before any call, and refuses keys that the
/// struct lacks. With `#[serde(default)]` and `Serialize`, the schema shows the defaults too. A plugin
/// that takes any values wraps a [`Value`].
///
/// Every method must be a pure function of its arguments. Each call runs in a fresh instance.
pub trait Plugin: DeserializeOwned + JsonSchema {
    /// The plugin's name, versions, permissions and examples. Start from [`description!`].
    fn describe() -> Description;

    /// Every object of the addon, including hooks.
    fn render(&self, cx: &Context) -> Result<Vec<Object>>;

    /// Reports the health of the rendered objects as they are in the cluster. By default the host's built-in
    /// verdicts apply.
    fn health(&self, cx: &Context, objects: &[Observation]) -> Result<Report> {
        let _ = (cx, objects);
        Ok(Report::new())
    }

    /// The steps to run before and after a changed render is applied; by default none. An error refuses the
    /// upgrade.
    fn upgrade(&self, cx: &Context, previous: &Previous) -> Result<Plan> {
        let _ = (cx, previous);
        Ok(Plan::new())
    }

    /// Makes the plugin an engine: describes a bundle whose files it renders. An engine's own
    /// description offers no versions, and its [`export!`] gives its name.
    fn describe_bundle(bundle: &Bundle) -> Result<Description> {
        let _ = bundle;
        Err(Error::new("NotAnEngine", "this plugin renders no bundles; name another engine in plugin.yaml"))
    }
}

/// Makes a [`Plugin`] the one that this crate's component exports. Use it once.
///
/// An engine also gives the name that it describes: `export!(Templates, engine = "templates")`.
#[cfg(target_family = "wasm")]
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        const _: () = {
            type DavitExports = $crate::guest::Exports<$plugin>;
    $crate::guest::bindings::export_component!(DavitExports with_types_in $crate::guest::bindings);
        };
    };
    ($plugin:ty, engine = $name:literal) => {
        $crate::export!($plugin);
        // This custom section lets the host find an engine by name without compiling it.
        const _: () = {
            #[unsafe(link_section = "davit-engine")]
            #[used]
            static NAME: [u8; $name.len()] = *$name.as_bytes().first_chunk().unwrap();
        };
    };
}

/// Makes a [`Plugin`] the one that this crate's component exports. Use it once.
///
/// An engine also gives the name that it describes: `export!(Templates, engine = "templates")`.
#[cfg(not(target_family = "wasm"))]
#[macro_export]
macro_rules! export {
    ($plugin:ty $(, engine = $name:literal)?) => {
        // A native build exports nothing. This keeps the plugin from counting as dead code.
        const _: fn() -> $crate::Value = $crate::testing::description::<$plugin>;
    };
}

/// Writes to the host's log; natively, to stderr. Keep secrets out.
pub fn log(message: impl std::fmt::Display) {
    #[cfg(target_family = "wasm")]
    guest::log(&message.to_string());
    #[cfg(not(target_family = "wasm"))]
    eprintln!("{message}");
}
