//! Unit tests for a plugin, run natively with `cargo test`.
//!
//! These call the plugin's methods and nothing else. Permissions, the schema's ranges and patterns, and the
//! addon's lifecycle are checked by `davit plugin test`, which runs the built component.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use serde_json::{Value, json};

use crate::context::{Files, Source};
use crate::{
    Bundle, Context, Description, Error, Object, ObjectRef, Operation, Plan, Plugin, Previous, Query, Result,
};

/// The description as the host receives it, with the derived schema.
pub fn description<P: Plugin>() -> Value {
    json!(Description::of::<P>())
}

/// The plugin with these values, as an Addon would give them. Unknown keys are refused.
pub fn with_values<P: Plugin>(values: Value) -> Result<P> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| unknown = Some(path.to_string());
    let plugin = crate::values::parse(serde_ignored::Deserializer::new(values, &mut note))?;
    unknown.map_or(Ok(plugin), |path| Err(Error::invalid_value(path, "there is no such value")))
}

/// Stands in for the host. Set its fields, then hand its [`context`](Self::context) to the plugin.
#[derive(Debug, Clone)]
pub struct Host {
    /// By default, the plugin's name.
    pub instance_name: String,
    /// By default, the plugin's default namespace, else `default`.
    pub target_namespace: String,
    /// By default, the plugin's default version.
    pub version: String,
    /// By default 1, which is an install. Any later revision is an upgrade.
    pub revision: u64,
    /// Empty by default.
    pub cluster_name: String,
    /// Empty by default.
    pub cluster_labels: BTreeMap<String, String>,
    /// By default `v1.34.0`.
    pub kubernetes_version: String,
    /// Empty by default.
    pub api_versions: BTreeSet<String>,
    /// What lookups find. An object without a namespace counts as cluster-scoped.
    pub objects: Vec<Object>,
    /// What [`Context::adopting`] says; false by default.
    pub adopting: bool,
    /// A bundle's files by path. With none, there is no bundle.
    pub files: BTreeMap<String, Vec<u8>>,
    /// What renders have kept.
    pub kept: RefCell<BTreeMap<String, String>>,
    /// By the name of each wrapped plugin, what it renders, whatever the version and values.
    pub wrapped: BTreeMap<String, Vec<Object>>,
    /// The plugin, version and values of each wrapped render that was asked for.
    pub wrapped_requests: RefCell<Vec<(String, String, Value)>>,
    seed: RandomState,
}

impl Host {
    /// A host that is about to install the default version of `P`.
    pub fn of<P: Plugin>() -> Self {
        let description = P::describe().with_default_version();
        Self {
            instance_name: description.name,
            target_namespace: description.default_namespace.unwrap_or_else(|| "default".into()),
            version: description.default_version,
            revision: 1,
            cluster_name: String::new(),
            cluster_labels: BTreeMap::new(),
            kubernetes_version: "v1.34.0".into(),
            api_versions: BTreeSet::new(),
            objects: Vec::new(),
            adopting: false,
            files: BTreeMap::new(),
            kept: RefCell::default(),
            wrapped: BTreeMap::new(),
            wrapped_requests: RefCell::default(),
            seed: RandomState::new(),
        }
    }

    /// Adds APIs that the cluster serves, such as `apps/v1`.
    #[must_use]
    pub fn serving(mut self, apis: impl IntoIterator<Item: Into<String>>) -> Self {
        self.api_versions.extend(apis.into_iter().map(Into::into));
        self
    }

    /// Adds an object for lookups to find.
    #[must_use]
    pub fn given(mut self, object: Object) -> Self {
        self.objects.push(object);
        self
    }

    /// Says what the wrapped plugin of this name renders.
    #[must_use]
    pub fn wrapping(mut self, plugin: &str, objects: impl IntoIterator<Item = Object>) -> Self {
        self.wrapped.insert(plugin.into(), objects.into_iter().collect());
        self
    }

    /// What a plugin's methods take.
    pub fn context(&self) -> Context<'_> {
        Context(self)
    }

    /// Renders, and calls `upgrade` as the host does when it adopts those of the rendered objects that are among
    /// [`objects`](Self::objects). As there, a plugin that has not opted in is not called.
    pub fn adopt<P: Plugin>(&self, plugin: &P) -> Result<Plan> {
        let rendered = plugin.render(&self.context())?;
        let live: Vec<_> = rendered.iter().filter_map(|object| self.get(&object.reference())).collect();
        if !P::describe().upgrade_on_adoption || live.iter().all(|object| object.kind() == "Namespace") {
            return Ok(Plan::new());
        }
        let host = Self { adopting: true, ..self.clone() };
        plugin.upgrade(&host.context(), &Previous { live, ..Previous::default() })
    }
}

/// What the host leaves of an object for a lookup of metadata.
fn metadata_of(object: Object) -> Object {
    let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
    metadata.retain(|key, _| !["generation", "managedFields", "resourceVersion"].contains(&key.as_str()));
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    metadata.retain(|key, value| key != "annotations" || *value != json!({}));
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata}).into()
}

impl Source for Host {
    fn instance_name(&self) -> String {
        self.instance_name.clone()
    }

    fn target_namespace(&self) -> String {
        self.target_namespace.clone()
    }

    fn version(&self) -> String {
        self.version.clone()
    }

    fn operation(&self) -> Operation {
        if self.revision > 1 { Operation::Upgrade } else { Operation::Install }
    }

    fn revision(&self) -> u64 {
        self.revision
    }

    fn cluster_name(&self) -> String {
        self.cluster_name.clone()
    }

    fn cluster_labels(&self) -> BTreeMap<String, String> {
        self.cluster_labels.clone()
    }

    fn kubernetes_version(&self) -> String {
        self.kubernetes_version.clone()
    }

    fn api_versions(&self) -> Vec<String> {
        self.api_versions.iter().cloned().collect()
    }

    fn serves(&self, api: &str) -> bool {
        self.api_versions.contains(api)
    }

    fn bundle(&self) -> Option<Bundle<'_>> {
        (!self.files.is_empty()).then(|| Bundle(Box::new(&self.files)))
    }

    fn get(&self, target: &ObjectRef) -> Option<Object> {
        let namespace = target.namespace.as_ref().unwrap_or(&self.target_namespace);
        let query = Query::all(&target.api_version, &target.kind).in_namespace(namespace);
        self.list(&query).into_iter().find(|object| object.name() == target.name)
    }

    fn list(&self, query: &Query) -> Vec<Object> {
        let matches = |object: &&Object| {
            let found = object.reference();
            (found.api_version == query.api_version && found.kind == query.kind)
                && (query.namespace.is_none()
                    || found.namespace.is_none()
                    || found.namespace == query.namespace)
                && query.labels.iter().all(|(key, value)| object["metadata"]["labels"][key] == *value)
        };
        let mut objects: Vec<_> = self.objects.iter().filter(matches).cloned().collect();
        objects.sort_by_key(|object| (object.reference().namespace, object.name().to_owned()));
        objects
    }

    fn get_metadata(&self, target: &ObjectRef) -> Option<Object> {
        self.get(target).map(metadata_of)
    }

    fn list_metadata(&self, query: &Query) -> Vec<Object> {
        self.list(query).into_iter().map(metadata_of).collect()
    }

    fn adopting(&self) -> bool {
        self.adopting
    }

    fn kept(&self, key: &str) -> Option<String> {
        self.kept.borrow().get(key).cloned()
    }

    fn keep(&self, key: &str, value: &str) {
        self.kept.borrow_mut().insert(key.into(), value.into());
    }

    fn random_bytes(&self, label: &str, length: u32) -> Vec<u8> {
        (0..length).map(|index| self.seed.hash_one((self.revision, label, index)).to_le_bytes()[0]).collect()
    }

    fn render_wrapped(&self, plugin: &str, version: &str, values: &Value) -> Vec<Object> {
        assert!(
            self.wrapped.contains_key(plugin),
            "the test must say what {plugin} renders, with `Host::wrapping`"
        );
        self.wrapped_requests.borrow_mut().push((plugin.into(), version.into(), values.clone()));
        self.wrapped[plugin].clone()
    }
}

impl Files for BTreeMap<String, Vec<u8>> {
    fn paths(&self) -> Vec<String> {
        self.keys().cloned().collect()
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.get(path).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prelude::*;

    #[derive(Debug, Deserialize, JsonSchema)]
    struct Database {}

    impl Plugin for Database {
        fn describe() -> Description {
            description!().versions(["v1"])
        }

        fn render(&self, cx: &Context) -> Result<Vec<Object>> {
            Ok(vec![object!({"admin": cx.password("admin"), "reader": cx.password("reader")})])
        }
    }

    #[test]
    fn passwords_differ_by_key_and_stay_until_they_are_dropped() {
        let mut host = Host::of::<Database>();
        let first = Database {}.render(&host.context()).unwrap().remove(0);
        assert_eq!(first.text("/admin").len(), 32);
        assert_ne!(first["admin"], first["reader"]);

        host.revision = 2;
        host.kept.get_mut().remove("reader");
        let second = Database {}.render(&host.context()).unwrap().remove(0);
        assert_eq!(second["admin"], first["admin"]);
        assert_ne!(second["reader"], first["reader"]);
    }

    #[test]
    fn lookups_select_by_namespace_and_label() {
        let pod = |namespace: &str, app: &str| {
            let metadata = json!({"name": "p", "namespace": namespace, "labels": {"app": app}});
            object!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
        };
        let host = Host::of::<Database>().given(pod("other", "b")).given(pod("default", "a"));
        let cx = host.context();
        assert_eq!(cx.get(&ObjectRef::new("v1", "Pod", "p")), Some(pod("default", "a")));
        assert_eq!(cx.get(&ObjectRef::new("v1", "Pod", "p").in_namespace("third")), None);
        assert_eq!(cx.list(&Query::all("v1", "Pod")), [pod("default", "a"), pod("other", "b")]);
        assert_eq!(cx.list(&Query::all("v1", "Pod").labelled("app", "b")), [pod("other", "b")]);
    }

    fn config_map(name: &str) -> Object {
        object!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
    }

    #[test]
    fn a_lookup_of_metadata_finds_nothing_else() {
        let mut whole = config_map("a").annotated("kubectl.kubernetes.io/last-applied-configuration", "{}");
        (whole["data"], whole["metadata"]["generation"]) = (json!({"a": "b"}), json!(2));
        let host = Host::of::<Database>().given(whole);
        assert_eq!(host.context().get_metadata(&config_map("a").reference()), Some(config_map("a")));
        assert_eq!(host.context().list_metadata(&Query::all("v1", "ConfigMap")), [config_map("a")]);
    }

    #[derive(Deserialize, JsonSchema)]
    struct Adopter<const OPTS_IN: bool> {}

    impl<const OPTS_IN: bool> Plugin for Adopter<OPTS_IN> {
        fn describe() -> Description {
            if OPTS_IN { description!().upgrade_on_adoption() } else { description!() }
        }

        fn render(&self, _: &Context) -> Result<Vec<Object>> {
            Ok(vec![config_map("a"), config_map("b")])
        }

        fn upgrade(&self, cx: &Context, previous: &Previous) -> Result<Plan> {
            let names: Vec<_> = previous.live.iter().map(Object::name).collect();
            Err(Error::new("Called", format!("{} {names:?}", cx.adopting())))
        }
    }

    #[test]
    fn an_adoption_shows_the_rendered_objects_that_exist_to_a_plugin_that_opts_in() {
        let host = Host::of::<Adopter<true>>().given(config_map("other"));
        assert_eq!(host.adopt(&Adopter::<true> {}), Ok(Plan::new()));
        let host = host.given(config_map("b"));
        assert_eq!(host.adopt(&Adopter::<true> {}).unwrap_err().message, r#"true ["b"]"#);
        assert_eq!(host.adopt(&Adopter::<false> {}), Ok(Plan::new()));
    }

    #[test]
    fn a_bundle_file_that_is_missing_or_not_text_is_named() {
        let mut host = Host::of::<Database>();
        host.files.insert("a.yaml".into(), vec![0xff]);
        let cx = host.context();
        let bundle = cx.bundle().unwrap();
        assert!(bundle.text("a.yaml").unwrap_err().to_string().starts_with("a.yaml: the file is not UTF-8"));
        assert_eq!(bundle.text("b").unwrap_err().to_string(), "b: the bundle has no such file");
    }

    #[test]
    fn a_wrapped_render_is_what_the_test_gives_and_the_request_is_recorded() {
        let host = Host::of::<Database>().wrapping("chart", [object!({"kind": "Service"})]);
        assert_eq!(host.context().render_wrapped("chart", "v1", &json!({"a": 1}))[0].kind(), "Service");
        assert_eq!(host.wrapped_requests.take(), [("chart".into(), "v1".into(), json!({"a": 1}))]);
    }

    #[test]
    fn an_unknown_value_is_refused_by_name() {
        let error = with_values::<Database>(json!({"replica": 2})).unwrap_err();
        assert_eq!(error.to_string(), "values.replica: there is no such value");
    }
}
