//! The real host behind a [`Context`](crate::Context).

use std::collections::BTreeMap;

use super::{from_host, host};
use crate::context::{Files, Source};
use crate::{Bundle, Object, ObjectRef, Operation, Query, Value};

// Each call below goes to the generated method of the same name, which takes precedence.
impl Source for host::Context {
    fn instance_name(&self) -> String {
        self.instance_name()
    }

    fn target_namespace(&self) -> String {
        self.target_namespace()
    }

    fn version(&self) -> String {
        self.version()
    }

    fn operation(&self) -> Operation {
        match self.operation() {
            host::Operation::Install => Operation::Install,
            host::Operation::Upgrade => Operation::Upgrade,
        }
    }

    fn revision(&self) -> u64 {
        self.revision()
    }

    fn cluster_name(&self) -> String {
        self.cluster_name()
    }

    fn cluster_labels(&self) -> BTreeMap<String, String> {
        self.cluster_labels().into_iter().collect()
    }

    fn kubernetes_version(&self) -> String {
        self.kubernetes_version()
    }

    fn api_versions(&self) -> Vec<String> {
        self.api_versions()
    }

    fn serves(&self, api: &str) -> bool {
        self.serves(api)
    }

    fn bundle(&self) -> Option<Bundle<'_>> {
        self.bundle().map(|files| Bundle(Box::new(files)))
    }

    fn get(&self, target: &ObjectRef) -> Option<Object> {
        self.get_object(&target.clone().into()).map(|object| from_host(&object))
    }

    fn list(&self, query: &Query) -> Vec<Object> {
        let found =
            self.list_objects(&query.api_version, &query.kind, query.namespace.as_deref(), &query.labels);
        found.iter().map(|object| from_host(object)).collect()
    }

    fn get_metadata(&self, target: &ObjectRef) -> Option<Object> {
        self.get_metadata(&target.clone().into()).map(|object| from_host(&object))
    }

    fn list_metadata(&self, query: &Query) -> Vec<Object> {
        let found =
            self.list_metadata(&query.api_version, &query.kind, query.namespace.as_deref(), &query.labels);
        found.iter().map(|object| from_host(object)).collect()
    }

    fn adopting(&self) -> bool {
        self.adopting()
    }

    fn kept(&self, key: &str) -> Option<String> {
        self.kept(key)
    }

    fn keep(&self, key: &str, value: &str) {
        self.keep(key, value);
    }

    fn random_bytes(&self, label: &str, length: u32) -> Vec<u8> {
        self.random_bytes(label, length)
    }

    fn render_wrapped(&self, plugin: &str, version: &str, values: &Value) -> Vec<Object> {
        self.render_wrapped(plugin, version, &values.to_string())
            .iter()
            .map(|object| from_host(object))
            .collect()
    }
}

impl Files for host::Bundle {
    fn paths(&self) -> Vec<String> {
        self.paths()
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.read(path)
    }
}
