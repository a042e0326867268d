//! The component's exports, in terms of a [`Plugin`]. Only [`export!`](crate::export) uses this.

mod convert;
mod source;

/// Generated from the contract.
#[allow(missing_docs, unsafe_code, reason = "generated code")]
pub mod bindings {
    wit_bindgen::generate!({
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_component",
    });
}

use std::marker::PhantomData;

use serde_json::{Value, json};

pub(crate) use self::bindings::davit::addon::host::log;
use self::bindings::davit::addon::{host, types};
use self::bindings::exports::davit::addon::{describe, health, render, upgrade};
use crate::{Action, Bundle, Context, Description, Observation, Plugin, Previous, Result, Step, values};

/// Implements every export of the contract for `P`.
pub struct Exports<P>(PhantomData<P>);

impl<P: Plugin> describe::Guest for Exports<P> {
    fn describe(bundle: Option<&host::Bundle>) -> Result<String, types::Error> {
        log_panics();
        let description = match bundle {
            Some(files) => P::describe_bundle(&Bundle(Box::new(files)))?.with_default_version(),
            None => Description::of::<P>(),
        };
        Ok(json!(description).to_string())
    }
}

impl<P: Plugin> render::Guest for Exports<P> {
    fn render(context: &host::Context) -> Result<Vec<String>, types::Error> {
        let objects = start::<P>(context)?.render(&Context(context))?;
        Ok(objects.iter().map(|object| serde_json::to_string(&**object).unwrap_or_default()).collect())
    }
}

impl<P: Plugin> health::Guest for Exports<P> {
    fn health(
        context: &host::Context,
        objects: Vec<health::Observation>,
    ) -> Result<health::Report, types::Error> {
        let plugin = start::<P>(context)?;
        let objects: Vec<_> = objects.into_iter().map(Observation::from).collect();
        Ok(plugin.health(&Context(context), &objects)?.into())
    }
}

impl<P: Plugin> upgrade::Guest for Exports<P> {
    fn upgrade(
        context: &host::Context,
        previous: upgrade::Previous,
        live: Vec<String>,
        steps: &host::Plan,
    ) -> Result<(), types::Error> {
        let plugin = start::<P>(context)?;
        let previous = Previous {
            version: previous.version,
            values: from_host(&previous.values),
            live: live.iter().map(|object| from_host(object)).collect(),
        };
        let plan = plugin.upgrade(&Context(context), &previous)?;
        plan.before.into_iter().for_each(|step| add(steps, host::Moment::BeforeApply, step));
        plan.after.into_iter().for_each(|step| add(steps, host::Moment::AfterApply, step));
        Ok(())
    }
}

fn start<P: Plugin>(context: &host::Context) -> Result<P> {
    log_panics();
    values::parse(from_host::<Value>(&context.values()))
}

/// Sends panic messages to the host's log. The host sees a panic only as a trap, and without WASI there is no
/// stderr.
fn log_panics() {
    std::panic::set_hook(Box::new(|panic| log(&panic.to_string())));
}

/// Parses JSON from the host. An error traps, so that the plugin does not go on as if the object were absent.
/// Only nesting over 128 levels can cause one.
fn from_host<T: From<Value>>(json: &str) -> T {
    match serde_json::from_str::<Value>(json) {
        Ok(value) => value.into(),
        Err(error) => panic!("cannot read the host's JSON: {error}"),
    }
}

fn add(steps: &host::Plan, when: host::Moment, step: Step) {
    match step.action {
        Action::JsonPatch(target, patch) => steps.json_patch(when, &target.into(), &patch.to_string()),
        Action::MergePatch(target, patch) => steps.merge_patch(when, &target.into(), &patch.to_string()),
        Action::Apply(object) => steps.apply(when, &object.to_string()),
        Action::WaitUntilHealthy(target) => steps.wait_until_healthy(when, &target.into()),
        Action::Delete(target) => steps.delete(when, &target.into()),
        Action::Recreate(target) => steps.recreate(when, &target.into()),
        Action::RunJob { job, retries } => steps.run_job(when, &job.to_string(), retries),
    }
    if step.irreversible {
        steps.mark_irreversible();
    }
}
