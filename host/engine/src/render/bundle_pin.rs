//! A `pluginDigest` that covers a bundle's engine, and so matches no release once Davit is upgraded.
//!
//! Such a pin is *bound* to the digest of the bundle alone. That bundle then stands in for the pinned release,
//! as long as the new engine renders the same objects.

use std::sync::Arc;

use async_trait::async_trait;
use davit_api::keys;

use crate::k8s::Object;
use crate::plugin::permissions::Permissions;
use crate::plugin::{
    CallError, Composition, Context, Description, HealthReport, Observation, Plugin, Previous, Rendered, Step,
};

/// The value of the annotation [`keys::BUNDLE`].
pub(crate) fn binding(pin: &str, bundle: &str) -> String {
    format!("{pin}={bundle}")
}

/// The digest of the bundle that the `pluginDigest` of `addon` is bound to.
pub(crate) fn bound_bundle(addon: &Object) -> Option<&str> {
    let (pin, bundle) = addon.annotation(keys::BUNDLE)?.split_once('=')?;
    (pin == addon.text("/spec/pluginDigest")).then_some(bundle)
}

pub(crate) fn has_engine(release: &dyn Plugin) -> bool {
    release.digest() != release.content_digest()
}

/// `release` under the digest `pin`.
pub(crate) fn stand_in(release: Arc<dyn Plugin>, pin: &str) -> Arc<dyn Plugin> {
    Arc::new(StandIn { release, pin: pin.into() })
}

struct StandIn {
    release: Arc<dyn Plugin>,
    pin: String,
}

#[async_trait]
impl Plugin for StandIn {
    fn description(&self) -> &Description {
        self.release.description()
    }

    fn digest(&self) -> &str {
        &self.pin
    }

    fn content_digest(&self) -> &str {
        self.release.content_digest()
    }

    fn policy(&self) -> Option<&Permissions> {
        self.release.policy()
    }

    fn is_chart(&self) -> bool {
        self.release.is_chart()
    }

    fn composition(&self) -> Option<&Composition> {
        self.release.composition()
    }

    async fn render(&self, context: &Context) -> Result<Rendered, CallError> {
        self.release.render(context).await
    }

    fn judges_health(&self) -> bool {
        self.release.judges_health()
    }

    async fn health(&self, context: &Context, objects: &[Observation]) -> Result<HealthReport, CallError> {
        self.release.health(context, objects).await
    }

    async fn upgrade(
        &self,
        context: &Context,
        previous: &Previous,
        live: &[Object],
    ) -> Result<Vec<Step>, CallError> {
        self.release.upgrade(context, previous, live).await
    }
}
