//! The functions that a guest imports: the contract's `host` interface, and WASI's monotonic clock.
//!
//! A call has at most one context, one bundle and one plan, so the functions ignore the handles to them.

use std::collections::BTreeMap;

use davit_engine::k8s::{Object, Query};
use davit_engine::plugin::{CallError, Moment, Operation, Step, StepAction, WrappedRef, WrappedRequest};
use rand::rngs::ChaCha20Rng;
use rand::{Rng, SeedableRng};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use wasmtime::Result;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::p2::{DynPollable, subscribe};

use super::call::Export;
use super::state::GuestState;
use crate::bindings::host::{self, Bundle, Context, Plan};
use crate::bindings::types::{self, ObjectRef};
use crate::convert::{self, bad_result};
use crate::limits::Size;

/// Kept values are stored with every revision, so they must stay well below a Secret's 1 MiB.
const MAX_KEPT_VALUES: usize = 256;
const MAX_KEPT_SIZE: Size = Size(256 << 10);
/// The most labels in the selector of one lookup.
const MAX_SELECTOR_LABELS: usize = 64;
/// The most bytes that one call of `random-bytes` returns, as the contract states.
const MAX_RANDOM_BYTES: u32 = 1 << 16;

impl GuestState {
    fn look_up(&self, query: Query) -> Result<impl Iterator<Item = String>, CallError> {
        let objects: &[Object] =
            self.call.context.answer(&query).ok_or_else(|| CallError::MissingLookup(query.into()))?;
        Ok(objects.iter().map(|object| object.json().to_string()))
    }

    fn add_step(&mut self, when: host::Moment, action: StepAction) -> Result<()> {
        self.budget.count(1, "steps")?;
        let when = match when {
            host::Moment::BeforeApply => Moment::Before,
            host::Moment::AfterApply => Moment::After,
        };
        self.steps.push(Step { when, action, irreversible: false });
        Ok(())
    }

    fn step_name(&self) -> String {
        format!("step {}", self.steps.len() + 1)
    }
}

fn list_query(
    api_version: &str,
    kind: &str,
    namespace: Option<String>,
    labels: Vec<(String, String)>,
) -> Result<Query, CallError> {
    let namespace = namespace.unwrap_or_default();
    convert::require_names([api_version, kind, &namespace])?;
    convert::require_names(labels.iter().flat_map(|(key, value)| [key.as_str(), value]))?;
    if api_version.is_empty() || kind.is_empty() || labels.len() > MAX_SELECTOR_LABELS {
        return Err(bad_result(format!(
            "a lookup needs an API version, a kind and at most {MAX_SELECTOR_LABELS} labels"
        )));
    }
    Ok(Query { labels: BTreeMap::from_iter(labels), ..Query::all(api_version, kind, &namespace) })
}

impl monotonic_clock::Host for GuestState {
    fn now(&mut self) -> Result<u64> {
        Ok(self.stopwatch.now())
    }

    fn resolution(&mut self) -> Result<u64> {
        Ok(1)
    }

    fn subscribe_instant(&mut self, at: u64) -> Result<Resource<DynPollable>> {
        let alarm = self.resources.push(self.stopwatch.alarm(at))?;
        subscribe(&mut self.resources, alarm)
    }

    fn subscribe_duration(&mut self, duration: u64) -> Result<Resource<DynPollable>> {
        let at = self.stopwatch.now().saturating_add(duration);
        self.subscribe_instant(at)
    }
}

impl types::Host for GuestState {}

impl host::Host for GuestState {
    fn log(&mut self, message: String) -> Result<()> {
        self.output.push(message.as_bytes());
        self.output.push(b"\n");
        Ok(())
    }
}

impl host::HostBundle for GuestState {
    fn paths(&mut self, _: Resource<Bundle>) -> Result<Vec<String>> {
        Ok(self.call.bundle.iter().flat_map(|bundle| bundle.files.keys().cloned()).collect())
    }

    fn read(&mut self, _: Resource<Bundle>, path: String) -> Result<Option<Vec<u8>>> {
        Ok(self.call.bundle.as_ref().and_then(|bundle| bundle.files.get(&path).cloned()))
    }

    fn drop(&mut self, _: Resource<Bundle>) -> Result<()> {
        Ok(())
    }
}

impl host::HostContext for GuestState {
    fn instance_name(&mut self, _: Resource<Context>) -> Result<String> {
        Ok(self.call.context.instance_name.clone())
    }

    fn target_namespace(&mut self, _: Resource<Context>) -> Result<String> {
        Ok(self.call.context.target_namespace.clone())
    }

    fn version(&mut self, _: Resource<Context>) -> Result<String> {
        Ok(self.call.context.version.clone())
    }

    fn values(&mut self, _: Resource<Context>) -> Result<String> {
        Ok(self.call.context.values.to_string())
    }

    fn operation(&mut self, _: Resource<Context>) -> Result<host::Operation> {
        Ok(match self.call.context.operation {
            Operation::Install => host::Operation::Install,
            Operation::Upgrade => host::Operation::Upgrade,
        })
    }

    fn revision(&mut self, _: Resource<Context>) -> Result<u64> {
        Ok(self.call.context.revision)
    }

    fn cluster_name(&mut self, _: Resource<Context>) -> Result<String> {
        Ok(self.call.context.cluster.name.clone())
    }

    fn cluster_labels(&mut self, _: Resource<Context>) -> Result<Vec<(String, String)>> {
        self.reads.labels = true;
        Ok(self.call.context.cluster.labels.clone().into_iter().collect())
    }

    fn kubernetes_version(&mut self, _: Resource<Context>) -> Result<String> {
        self.reads.kubernetes_version = true;
        Ok(self.call.context.cluster.kubernetes_version.clone())
    }

    fn api_versions(&mut self, _: Resource<Context>) -> Result<Vec<String>> {
        self.reads.all_apis = true;
        Ok(self.call.context.cluster.api_versions.iter().cloned().collect())
    }

    fn serves(&mut self, _: Resource<Context>, api: String) -> Result<bool> {
        self.reads.add_api(&api);
        Ok(self.call.context.cluster.api_versions.contains(&api))
    }

    fn bundle(&mut self, _: Resource<Context>) -> Result<Option<Resource<Bundle>>> {
        Ok(self.call.bundle.as_ref().map(|_| Resource::new_own(0)))
    }

    fn get_object(&mut self, _: Resource<Context>, target: ObjectRef) -> Result<Option<String>> {
        let query = self.call.context.query_for(&convert::reference(target)?);
        Ok(self.look_up(query)?.next())
    }

    fn list_objects(
        &mut self,
        _: Resource<Context>,
        api_version: String,
        kind: String,
        namespace: Option<String>,
        labels: Vec<(String, String)>,
    ) -> Result<Vec<String>> {
        Ok(self.look_up(list_query(&api_version, &kind, namespace, labels)?)?.collect())
    }

    fn get_metadata(&mut self, _: Resource<Context>, target: ObjectRef) -> Result<Option<String>> {
        let query = self.call.context.query_for(&convert::reference(target)?);
        Ok(self.look_up(query.metadata_only())?.next())
    }

    fn list_metadata(
        &mut self,
        _: Resource<Context>,
        api_version: String,
        kind: String,
        namespace: Option<String>,
        labels: Vec<(String, String)>,
    ) -> Result<Vec<String>> {
        Ok(self.look_up(list_query(&api_version, &kind, namespace, labels)?.metadata_only())?.collect())
    }

    fn adopting(&mut self, _: Resource<Context>) -> Result<bool> {
        Ok(self.call.context.adopting)
    }

    fn kept(&mut self, _: Resource<Context>, key: String) -> Result<Option<String>> {
        Ok(self.kept.get(&key).cloned().or_else(|| self.call.context.kept_value(&key)))
    }

    fn keep(&mut self, _: Resource<Context>, key: String, value: String) -> Result<()> {
        if self.call.export != Export::Render {
            return Err(bad_result(format!(
                "it kept a value in {}; only render can",
                self.call.export.name()
            ))
            .into());
        }
        convert::require_names([key.as_str()])?;
        self.kept.insert(key, value);
        // Values that earlier revisions kept are stored again with this one, so they count toward the limits
        // too.
        let earlier = self.call.context.kept.iter().filter(|(key, _)| !self.kept.contains_key(*key));
        let sizes: Vec<_> = earlier.chain(&self.kept).map(|(key, value)| key.len() + value.len()).collect();
        if sizes.len() > MAX_KEPT_VALUES || sizes.iter().sum::<usize>() > MAX_KEPT_SIZE.0 {
            return Err(bad_result(format!(
                "it keeps more than {MAX_KEPT_VALUES} values or {MAX_KEPT_SIZE}"
            ))
            .into());
        }
        Ok(())
    }

    fn random_bytes(&mut self, _: Resource<Context>, label: String, length: u32) -> Result<Vec<u8>> {
        if length > MAX_RANDOM_BYTES {
            return Err(bad_result(format!(
                "it asked for more than {MAX_RANDOM_BYTES} random bytes at once"
            ))
            .into());
        }
        let seed = Sha256::new().chain_update(self.call.context.seed.0).chain_update(label).finalize();
        let mut bytes = vec![0; length as usize];
        ChaCha20Rng::from_seed(seed.into()).fill_bytes(&mut bytes);
        Ok(bytes)
    }

    fn render_wrapped(
        &mut self,
        _: Resource<Context>,
        plugin: String,
        version: String,
        values: String,
    ) -> Result<Vec<String>> {
        // It would render a chart at each change of a live object.
        if self.call.export == Export::Health {
            return Err(
                bad_result("it asked for a wrapped render in health; use the observed objects").into()
            );
        }
        convert::require_names([plugin.as_str(), &version])?;
        let what = format!("the values for {plugin}");
        let values = match self.budget.parse(&values, &what)? {
            Value::Object(values) => values,
            Value::Null => Map::new(),
            _ => return Err(bad_result(format!("{what} are not a map")).into()),
        };
        let request = WrappedRequest { target: WrappedRef { plugin, version }, values };
        let render = self.call.context.wrapped_renders.iter().find(|render| render.request == request);
        let objects = &render.ok_or(CallError::MissingRender(Box::new(request)))?.objects;
        Ok(objects.iter().map(|object| object.json().to_string()).collect())
    }

    fn drop(&mut self, _: Resource<Context>) -> Result<()> {
        Ok(())
    }
}

impl host::HostPlan for GuestState {
    fn json_patch(
        &mut self,
        _: Resource<Plan>,
        when: host::Moment,
        target: ObjectRef,
        patch: String,
    ) -> Result<()> {
        let patch = self.budget.parse(&patch, &self.step_name())?;
        if !patch.is_array() {
            return Err(
                bad_result(format!("{} is not a JSON patch, which is a list", self.step_name())).into()
            );
        }
        self.add_step(when, StepAction::JsonPatch(convert::reference(target)?, patch))
    }

    fn merge_patch(
        &mut self,
        _: Resource<Plan>,
        when: host::Moment,
        target: ObjectRef,
        patch: String,
    ) -> Result<()> {
        let patch = self.budget.parse(&patch, &self.step_name())?;
        if !patch.is_object() {
            return Err(
                bad_result(format!("{} is not a merge patch, which is a map", self.step_name())).into()
            );
        }
        self.add_step(when, StepAction::MergePatch(convert::reference(target)?, patch))
    }

    fn apply(&mut self, _: Resource<Plan>, when: host::Moment, object: String) -> Result<()> {
        let name = self.step_name();
        let object = convert::object(&object, &name, &mut self.budget)?;
        self.add_step(when, StepAction::Apply(object))
    }

    fn wait_until_healthy(&mut self, _: Resource<Plan>, when: host::Moment, target: ObjectRef) -> Result<()> {
        self.add_step(when, StepAction::WaitUntilHealthy(convert::reference(target)?))
    }

    fn delete(&mut self, _: Resource<Plan>, when: host::Moment, target: ObjectRef) -> Result<()> {
        self.add_step(when, StepAction::Delete(convert::reference(target)?))
    }

    fn recreate(&mut self, _: Resource<Plan>, when: host::Moment, target: ObjectRef) -> Result<()> {
        self.add_step(when, StepAction::Recreate(convert::reference(target)?))
    }

    fn run_job(&mut self, _: Resource<Plan>, when: host::Moment, job: String, retries: u32) -> Result<()> {
        let name = self.step_name();
        let job = convert::object(&job, &name, &mut self.budget)?;
        self.add_step(when, StepAction::RunJob { job, retries })
    }

    fn mark_irreversible(&mut self, _: Resource<Plan>) -> Result<()> {
        let step = self
            .steps
            .last_mut()
            .ok_or_else(|| bad_result("it marked a step irreversible before it added any"))?;
        step.irreversible = true;
        Ok(())
    }

    fn drop(&mut self, _: Resource<Plan>) -> Result<()> {
        Ok(())
    }
}
