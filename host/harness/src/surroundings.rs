//! What a plugin needs around it and does not describe itself.

use davit_engine::k8s::Object;
use davit_engine::plugin::Description;
use davit_engine::ports::{ClusterError, Settings, Write};
use davit_engine::render::values;
use serde_json::{Map, Value};

use crate::server::{Api, ApiOverrides, Served};
use crate::simulation::Simulation;
use crate::world::SimulationError;

/// Inputs for every check and scenario, which `davit plugin test` takes from its flags.
#[derive(Default)]
pub struct Surroundings {
    /// They are merged over an example's values, and under a scenario's.
    pub values: Map<String, Value>,
    /// The target namespace, unless a scenario names one.
    pub namespace: Option<String>,
    /// Objects that exist beforehand. They may be as `kubectl get` prints them.
    pub objects: Vec<Object>,
}

impl Surroundings {
    /// Where a plugin's objects go if its Addon is in the host's namespace, and a scenario names no other.
    pub(crate) fn target_namespace(&self, plugin: &Description) -> String {
        let named = self.namespace.as_ref().or(plugin.default_namespace.as_ref());
        named.cloned().unwrap_or_else(|| Settings::default().namespace)
    }

    pub(crate) fn values_over(&self, example: &Map<String, Value>) -> Map<String, Value> {
        let mut merged = example.clone();
        values::merge(&mut merged, self.values.clone());
        merged
    }

    /// Creates an object as a user, in the target namespace if it needs one and names none.
    pub(crate) async fn create(
        &self,
        simulation: &Simulation,
        plugin: &Description,
        object: Object,
    ) -> Result<(), SimulationError> {
        let mut object = self.placed(simulation, plugin, object).await?;
        match simulation.get(&object.reference()).await? {
            Some(live) if self.has(&live) => {
                let (target, given) = (object.reference(), object.remove(&["status"]));
                simulation.write(Write::MergePatch(target.clone(), object.into())).await?;
                let Some(given) = given else { return Ok(()) };
                let mut status = live.at("/status").clone();
                json_patch::merge(&mut status, &given);
                simulation.write(Write::Status { target, uid: live.uid().into(), status }).await
            }
            _ => simulation.create(object).await,
        }
    }

    /// Creates [`Self::objects`]. In memory, a kind that has no CRD among them is served all the same. On a real
    /// server, an object that is already there stays as it is.
    pub(crate) async fn set_up(
        &self,
        simulation: &Simulation,
        plugin: &Description,
    ) -> Result<(), SimulationError> {
        let mut objects: Vec<_> = self.objects.iter().map(without_server_fields).collect();
        objects.sort_by_key(|object| !matches!(object.kind(), "Namespace" | "CustomResourceDefinition"));
        for object in objects {
            if simulation.discover().await?.resource(object.api_version(), object.kind()).is_none() {
                let api = Api { api_version: object.api_version().into(), kind: Some(object.kind().into()) };
                let served = Served::with_scope(!object.namespace().is_empty());
                simulation.change_apis(None, &ApiOverrides([(api, served)].into())).map_err(|_| {
                    ClusterError::Refused(format!(
                        "the cluster does not serve {}; pass its CRD too",
                        object.kind()
                    ))
                })?;
            }
            let object = self.placed(simulation, plugin, object).await?;
            if simulation.is_on_real_server() && simulation.get(&object.reference()).await?.is_some() {
                continue;
            }
            self.create(simulation, plugin, object).await?;
        }
        Ok(())
    }

    fn has(&self, live: &Object) -> bool {
        self.objects.iter().any(|it| it.is(live.group(), live.kind()) && it.name() == live.name())
    }

    async fn placed(
        &self,
        simulation: &Simulation,
        plugin: &Description,
        mut object: Object,
    ) -> Result<Object, SimulationError> {
        let discovery = simulation.discover().await?;
        let resource = discovery.resource(object.api_version(), object.kind());
        if resource.is_some_and(|it| it.namespaced) && object.namespace().is_empty() {
            object.set_namespace(&self.target_namespace(plugin));
        }
        Ok(object)
    }
}

fn without_server_fields(object: &Object) -> Object {
    let mut object = object.clone();
    for field in
        ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "ownerReferences"]
    {
        object.remove(&["metadata", field]);
    }
    object
}
