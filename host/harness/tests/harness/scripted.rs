//! A plugin that renders whatever its values list.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use davit_engine::k8s::{Object, Query};
use davit_engine::plugin::permissions::Permissions;
use davit_engine::plugin::{
    CallError, ClusterReads, Context, Description, HealthReport, Observation, Plugin, Previous, Refusal,
    Rendered, Step,
};
use serde_json::json;

/// It may write anything, and offers v1, v2 and v3.
///
/// It renders the value `objects`, in which it replaces `$(version)`, `$(instance)` and `$(release)`. `$(draw)`
/// is the revision at which the spec last changed. With the value `refuseRender` it refuses, and gives that as the
/// message. Every upgrade has the value `steps`, in which `$(from)` is the previous version. With the value `lookup`,
/// a query, `$(found)` is the `zone` label of each object that it finds. `$(serves)` is whether the cluster serves
/// the value `api`.
///
/// An adoption has the value `adoptionSteps`, in which `$(live)` is the names of the live objects. It is refused
/// while one of those has the annotation `refuse`, unless the value `accept` is set.
pub(crate) struct ScriptedPlugin {
    description: Description,
    digest: String,
    is_chart: bool,
    pub(crate) renders: AtomicUsize,
}

impl ScriptedPlugin {
    /// A release whose digest is its version.
    pub(crate) fn release(name: &str, version: &str, default_version: &str) -> Arc<dyn Plugin> {
        Arc::new(Self::new(name, version, default_version))
    }

    /// A release that counts as a Helm chart.
    pub(crate) fn chart(name: &str, version: &str) -> Arc<dyn Plugin> {
        Arc::new(Self { is_chart: true, ..Self::new(name, version, "v1") })
    }

    /// A release that has `upgradeOnAdoption`.
    pub(crate) fn adopter() -> Arc<dyn Plugin> {
        Self::adopter_of(&["v1", "v2", "v3"])
    }

    /// The same, with these versions. The first is the default.
    pub(crate) fn adopter_of(versions: &[&str]) -> Arc<dyn Plugin> {
        let mut plugin = Self::new("scripted", "1.0.0", versions[0]);
        let versions = versions.iter().map(|version| json!({"version": version})).collect();
        plugin.description.versions = serde_json::from_value(versions).unwrap();
        plugin.description.upgrade_on_adoption = true;
        Arc::new(plugin)
    }

    /// A release that may write only this kind.
    pub(crate) fn writing_only(kind: &str) -> Arc<dyn Plugin> {
        let mut plugin = Self::new("scripted", "1.1.0", "v1");
        plugin.description.permissions =
            serde_json::from_value(json!({"write": [{"kinds": [kind]}]})).unwrap();
        Arc::new(plugin)
    }

    pub(crate) fn new(name: &str, version: &str, default_version: &str) -> Self {
        let description = json!({
            "name": name,
            "pluginVersion": version,
            "versions": [{"version": "v1"}, {"version": "v2"}, {"version": "v3"}],
            "defaultVersion": default_version,
            "permissions": {"write": [{"kinds": ["*"]}], "read": [{"kinds": ["ConfigMap"]}]},
        });
        Self {
            description: serde_json::from_value(description).unwrap(),
            digest: version.into(),
            is_chart: false,
            renders: AtomicUsize::new(0),
        }
    }
}

#[async_trait]
impl Plugin for ScriptedPlugin {
    fn description(&self) -> &Description {
        &self.description
    }

    fn digest(&self) -> &str {
        &self.digest
    }

    fn policy(&self) -> Option<&Permissions> {
        None
    }

    fn is_chart(&self) -> bool {
        self.is_chart
    }

    async fn render(&self, context: &Context) -> Result<Rendered, CallError> {
        if let Some(message) = context.values["refuseRender"].as_str() {
            return Err(refusal(message));
        }
        let found = match serde_json::from_value::<Query>(context.values["lookup"].clone()) {
            Ok(query) => context.answer(&query).ok_or(CallError::MissingLookup(query.into()))?,
            Err(_) => &[],
        };
        let (template, mut kept) = (context.values["objects"].to_string(), BTreeMap::new());
        let draw = match context.kept.get("draw") {
            Some(earlier) if !context.options.is_some_and(|it| it.spec_changed) => earlier.clone(),
            _ => context.revision.to_string(),
        };
        kept.extend(template.contains("$(draw)").then(|| ("draw".into(), draw.clone())));
        let (api, mut reads) = (context.values["api"].as_str(), ClusterReads::nothing());
        api.into_iter().for_each(|api| reads.add_api(api));
        self.renders.fetch_add(1, Ordering::Relaxed);
        let objects = template
            .replace(
                "$(serves)",
                &api.is_some_and(|it| context.cluster.api_versions.contains(it)).to_string(),
            )
            .replace("$(draw)", &draw)
            .replace(
                "$(found)",
                &found.iter().filter_map(|it| it.label("zone")).collect::<Vec<_>>().join(" "),
            )
            .replace("$(version)", &context.version)
            .replace("$(instance)", &context.instance_name)
            .replace("$(release)", &self.digest);
        let objects: Option<Vec<Object>> = serde_json::from_str(&objects).unwrap();
        Ok(Rendered { objects: objects.unwrap_or_default(), kept, reads })
    }

    async fn health(&self, _: &Context, _: &[Observation]) -> Result<HealthReport, CallError> {
        Ok(HealthReport::default())
    }

    async fn upgrade(
        &self,
        context: &Context,
        previous: &Previous,
        live: &[Object],
    ) -> Result<Vec<Step>, CallError> {
        assert_eq!(context.adopting, previous.version.is_empty() && previous.values.is_null());
        assert!(self.description.upgrade_on_adoption || !context.adopting);
        let is_refusing = context.values["accept"].is_null();
        if let Some(message) = live.iter().find_map(|it| it.annotation("refuse")).filter(|_| is_refusing) {
            return Err(refusal(message));
        }
        let names: Vec<_> = live.iter().map(Object::name).collect();
        let steps = context.values[if context.adopting { "adoptionSteps" } else { "steps" }].to_string();
        let steps = steps.replace("$(live)", &names.join(" ")).replace("$(from)", &previous.version);
        let steps: Option<Vec<Step>> = serde_json::from_str(&steps).unwrap();
        Ok(steps.unwrap_or_default())
    }
}

fn refusal(message: &str) -> CallError {
    CallError::Refused(Box::new(Refusal {
        reason: "Scripted".into(),
        message: message.into(),
        ..Refusal::default()
    }))
}
