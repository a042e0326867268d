//! Renders a plugin with no cluster, through the same checks as an install.

use davit_api::Problem;
use serde_json::{Map, Value};

use crate::k8s::{Discovery, Object};
use crate::plugin::{ClusterFacts, Context, Plugin, Rendered};
use crate::render::call::{self, EffectivePermissions};
use crate::render::customize::Customization;
use crate::render::manifest::{Manifest, options};
use crate::render::{release, values};

/// The inputs of a render that normally come from an Addon and its cluster.
#[derive(Default)]
pub struct OfflineRequest {
    /// The addon version. Defaults to the plugin's default version.
    pub version: Option<String>,
    /// The values, before the schema's defaults are filled in.
    pub values: Map<String, Value>,
    /// Defaults to the plugin's name.
    pub instance_name: Option<String>,
    /// Defaults to the plugin's default namespace, or else to `default`.
    pub target_namespace: Option<String>,
    /// The cluster's version and APIs.
    pub discovery: Discovery,
    /// The objects that the plugin's lookups can find.
    pub objects: Vec<Object>,
    /// The patches and image rules.
    pub customization: Customization,
    /// If true, the objects are returned in the plugin's order, and no namespace is filled in.
    pub as_written: bool,
}

/// The objects of a first install in apply order, then its hooks. The labels and annotations that the host
/// adds on apply are not included.
///
/// The clock and the seed are fixed, so generated values are the same each time and must not be used as
/// secrets. A wrapper must have been [composed](super::wrapping::compose).
pub async fn render(plugin: &dyn Plugin, request: OfflineRequest) -> Result<Vec<Object>, Problem> {
    let (context, rendered) = call(plugin, &request).await?;
    let permissions = EffectivePermissions::new(plugin, &context);
    let as_written = |it: &Object| if options::is_shared(it) { options::unshared(it) } else { it.clone() };
    let (objects, unmatched) =
        request.customization.apply(rendered.objects, &context.target_namespace, &request.discovery)?;
    unmatched.check()?;
    let written = request.as_written.then(|| objects.iter().map(as_written).collect());
    let manifest = Manifest::check(objects, &context.target_namespace, &request.discovery, &permissions)?;
    Ok(written.unwrap_or_else(|| [manifest.objects, manifest.hooks].concat()))
}

/// Returns the plugin's result without validating it, and the context of the final call, including its
/// lookups.
pub async fn call(plugin: &dyn Plugin, request: &OfflineRequest) -> Result<(Context, Rendered), Problem> {
    let description = plugin.description();
    let version = request.version.clone().unwrap_or_else(|| description.default_version.clone());
    if !plugin.offers(&version) {
        return Err(release::unknown_version([description], &description.name, &version));
    }
    let discovery = &request.discovery;
    let target_namespace = request.target_namespace.clone().or_else(|| description.default_namespace.clone());
    let mut context = Context {
        instance_name: request.instance_name.clone().unwrap_or_else(|| description.name.clone()),
        target_namespace: target_namespace.unwrap_or_else(|| "default".into()),
        values: values::resolve(description.schema_for(&version), request.values.clone())?,
        version,
        revision: 1,
        cluster: ClusterFacts {
            kubernetes_version: discovery.kubernetes_version.clone(),
            api_versions: discovery.api_versions().into(),
            ..ClusterFacts::default()
        },
        ..Context::default()
    };
    loop {
        match plugin.render(&context).await {
            Ok(rendered) => return Ok((context, rendered)),
            Err(error) => {
                let lookup = call::after_error(error, "render", plugin, &context, discovery)?;
                let found =
                    request.objects.iter().filter(|object| lookup.scoped.matches(object)).cloned().collect();
                let found = call::normalise_lookup(lookup.scoped.project(found));
                context.lookups.push(lookup.answered(found));
            }
        }
    }
}
