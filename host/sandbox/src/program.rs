//! A compiled component whose imports and exports match the contract.

use std::sync::Arc;

use davit_engine::plugin::{CallError, Context};
use wasmtime::Store;
use wasmtime::component::{Component, Instance, InstancePre, Resource};

use crate::bindings::{PACKAGE, SUPPORTED_VERSIONS, VERSION, describe, health, render, upgrade};
use crate::bundle::Bundle;
use crate::error::{LoadError, cause};
use crate::guest::{CallInput, Export, GuestState};
use crate::limits::Limits;
use crate::runtime::Runtime;
use crate::{convert, text};

/// The code of a plugin or of an engine.
pub struct Program {
    pub(crate) runtime: Arc<Runtime>,
    digest: String,
    linked: InstancePre<GuestState>,
    describe: describe::GuestIndices,
    pub(crate) render: render::GuestIndices,
    pub(crate) health: Option<health::GuestIndices>,
    pub(crate) upgrade: Option<upgrade::GuestIndices>,
}

impl Program {
    /// Exports are looked up one by one, so that a plugin may lack the optional ones or have newer ones.
    pub(crate) fn link(
        runtime: Arc<Runtime>,
        digest: String,
        component: &Component,
    ) -> Result<Self, LoadError> {
        let exports =
            |name: &str| component.get_export_index(None, format!("{PACKAGE}/{name}@{VERSION}")).is_some();
        let refusal = |otherwise| other_contract(component).map_or(otherwise, LoadError::OtherContract);
        if let Some(name) = ["describe", "render"].into_iter().find(|name| !exports(name)) {
            return Err(refusal(LoadError::MissingExport(name)));
        }
        let linked = runtime.linker.instantiate_pre(component).map_err(|error| {
            refusal(LoadError::UnknownImport(text::printable(&error.to_string(), text::MAX_MESSAGE_LENGTH)))
        })?;
        let invalid = |error| LoadError::Describe(mismatch(&error));
        Ok(Self {
            describe: describe::GuestIndices::new(&linked).map_err(invalid)?,
            render: render::GuestIndices::new(&linked).map_err(invalid)?,
            health: exports("health")
                .then(|| health::GuestIndices::new(&linked))
                .transpose()
                .map_err(invalid)?,
            upgrade: exports("upgrade")
                .then(|| upgrade::GuestIndices::new(&linked))
                .transpose()
                .map_err(invalid)?,
            runtime,
            digest,
            linked,
        })
    }

    /// `sha256:` and the hash of the component.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// Calls the `describe` export, and returns its JSON. `digest` stands in for the plugin's name in logs.
    pub(crate) fn call_describe(
        &self,
        digest: &str,
        bundle: Option<Arc<Bundle>>,
        limits: Limits,
    ) -> Result<String, CallError> {
        let handle = bundle.as_ref().map(|_| Resource::new_borrow(0));
        let call =
            CallInput { export: Export::Describe, context: Context::default(), bundle, limits, log: None };
        let (json, _) = self.run(digest, call, |store, instance| {
            let guest = self.load_every_export(store, instance).map_err(|error| mismatch(&error))?;
            guest.call_describe(store, handle)
        })?;
        Ok(json)
    }

    /// Checks the type of each export, so that a wrong one is refused now and not in the middle of an upgrade.
    fn load_every_export(
        &self,
        store: &mut Store<GuestState>,
        instance: &Instance,
    ) -> wasmtime::Result<describe::Guest> {
        self.render.load(&mut *store, instance)?;
        self.health.as_ref().map(|health| health.load(&mut *store, instance)).transpose()?;
        self.upgrade.as_ref().map(|upgrade| upgrade.load(&mut *store, instance)).transpose()?;
        self.describe.load(store, instance)
    }

    /// Runs `invoke` in a new instance on this thread. Returns its result, and the state with the kept values
    /// and steps that the guest recorded.
    pub(crate) fn run<T>(
        &self,
        plugin: &str,
        call: CallInput,
        invoke: impl FnOnce(
            &mut Store<GuestState>,
            &Instance,
        ) -> wasmtime::Result<Result<T, crate::bindings::types::Error>>,
    ) -> Result<(T, GuestState), CallError> {
        let _tick_guard = self.runtime.ticker.keep_ticking();
        let mut store = GuestState::store(self.linked.engine(), call);
        let outcome = self.linked.instantiate(&mut store).and_then(|instance| invoke(&mut store, &instance));
        let guest = store.into_data();
        let result = guest.finish(plugin, outcome)?.map_err(convert::refusal)?;
        Ok((result, guest))
    }
}

/// The version of the contract that a component uses, if this host does not implement it.
fn other_contract(component: &Component) -> Option<String> {
    let (engine, signature) = (component.engine(), component.component_type());
    let names = signature
        .exports(engine)
        .map(|(name, _)| name)
        .chain(signature.imports(engine).map(|(name, _)| name));
    let mut versions =
        names.filter_map(|name| Some(name.strip_prefix(PACKAGE)?.strip_prefix('/')?.split_once('@')?.1));
    versions
        .find(|version| !SUPPORTED_VERSIONS.contains(version))
        .map(|version| text::printable(version, text::MAX_NAME_LENGTH))
}

fn mismatch(error: &wasmtime::Error) -> CallError {
    CallError::BadResult(format!("an export does not match {PACKAGE}@{VERSION}: {}", cause(error)))
}
