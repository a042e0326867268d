//! Everything beside the values that a plugin's result may depend on.

use std::collections::BTreeMap;

use crate::{Error, Object, ObjectRef, Result, Value};

/// What a [`Context`] needs from the host. It is implemented for the real host and for `testing::Host`.
pub(crate) trait Source {
    fn instance_name(&self) -> String;
    fn target_namespace(&self) -> String;
    fn version(&self) -> String;
    fn operation(&self) -> Operation;
    fn revision(&self) -> u64;
    fn cluster_name(&self) -> String;
    fn cluster_labels(&self) -> BTreeMap<String, String>;
    fn kubernetes_version(&self) -> String;
    fn api_versions(&self) -> Vec<String>;
    fn serves(&self, api: &str) -> bool;
    fn bundle(&self) -> Option<Bundle<'_>>;
    fn get(&self, target: &ObjectRef) -> Option<Object>;
    fn list(&self, query: &Query) -> Vec<Object>;
    fn get_metadata(&self, target: &ObjectRef) -> Option<Object>;
    fn list_metadata(&self, query: &Query) -> Vec<Object>;
    fn adopting(&self) -> bool;
    fn kept(&self, key: &str) -> Option<String>;
    fn keep(&self, key: &str, value: &str);
    fn random_bytes(&self, label: &str, length: u32) -> Vec<u8>;
    fn render_wrapped(&self, plugin: &str, version: &str, values: &Value) -> Vec<Object>;
}

/// The Addon and its cluster, as one call sees them.
#[derive(Clone, Copy)]
pub struct Context<'a>(pub(crate) &'a dyn Source);

impl Context<'_> {
    /// The name of this installation of the addon.
    pub fn instance_name(&self) -> String {
        self.0.instance_name()
    }

    /// Where objects that name no namespace go.
    pub fn target_namespace(&self) -> String {
        self.0.target_namespace()
    }

    /// The addon version to render: one of those that the plugin's description offers.
    pub fn version(&self) -> String {
        self.0.version()
    }

    /// Whether this is an install or an upgrade. A change of this value alone does not cause a new render.
    pub fn operation(&self) -> Operation {
        self.0.operation()
    }

    /// The number of the revision, from 1.
    pub fn revision(&self) -> u64 {
        self.0.revision()
    }

    /// The TargetCluster's name; empty for the host's own cluster.
    pub fn cluster_name(&self) -> String {
        self.0.cluster_name()
    }

    /// The TargetCluster's labels.
    pub fn cluster_labels(&self) -> BTreeMap<String, String> {
        self.0.cluster_labels()
    }

    /// The API server's version, such as `v1.34.3`.
    pub fn kubernetes_version(&self) -> String {
        self.0.kubernetes_version()
    }

    /// What the cluster serves, sorted: both `apps/v1` and `apps/v1/Deployment`.
    pub fn api_versions(&self) -> Vec<String> {
        self.0.api_versions()
    }

    /// Whether the cluster serves an API, such as `apps/v1` or `apps/v1/Deployment`.
    pub fn serves(&self, api: &str) -> bool {
        self.0.serves(api)
    }

    /// The bundle being rendered, if this plugin acts as an engine.
    pub fn bundle(&self) -> Option<Bundle<'_>> {
        self.0.bundle()
    }

    /// Reads one object, which [`reads`](crate::Description::reads) must permit. The host watches it, and
    /// renders again when it is created, changed or deleted.
    pub fn get(&self, target: &ObjectRef) -> Option<Object> {
        self.0.get(target)
    }

    /// Lists objects. As with [`get`](Self::get), this needs permission, and the host watches the result.
    pub fn list(&self, query: &Query) -> Vec<Object> {
        self.0.list(query)
    }

    /// Like [`get`](Self::get), but the object has only `apiVersion`, `kind` and `metadata`, and only a change
    /// to those renders again.
    pub fn get_metadata(&self, target: &ObjectRef) -> Option<Object> {
        self.0.get_metadata(target)
    }

    /// Like [`list`](Self::list), with objects like those of [`get_metadata`](Self::get_metadata). Use it for
    /// Nodes and Pods, which are many and whose status keeps changing.
    pub fn list_metadata(&self, query: &Query) -> Vec<Object> {
        self.0.list_metadata(query)
    }

    /// Whether this call of `upgrade` is for an install that takes over existing objects. Only a plugin with
    /// [`upgrade_on_adoption`](crate::Description::upgrade_on_adoption) gets such a call.
    pub fn adopting(&self) -> bool {
        self.0.adopting()
    }

    /// The value that this or an earlier render kept under `key`.
    pub fn kept(&self, key: &str) -> Option<String> {
        self.0.kept(key)
    }

    /// Stores a value with the revision, so that it survives upgrades and rollbacks. Only `render` can keep
    /// values.
    pub fn keep(&self, key: &str, value: &str) {
        self.0.keep(key, value);
    }

    /// The value kept under `key`. If there is none, `generate` makes it, and it is kept.
    pub fn kept_or_else(&self, key: &str, generate: impl FnOnce() -> String) -> String {
        self.kept(key).unwrap_or_else(|| {
            let value = generate();
            self.keep(key, &value);
            value
        })
    }

    /// 32 random letters and digits (160 bits), made once and then kept under `key`.
    pub fn password(&self, key: &str) -> String {
        // 32 symbols divide a byte's range evenly, so each is equally likely.
        const SYMBOLS: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";
        let symbol = |byte: u8| char::from(SYMBOLS[usize::from(byte) % SYMBOLS.len()]);
        self.kept_or_else(key, || self.random_bytes(key, 32).into_iter().map(symbol).collect())
    }

    /// Secret random bytes. Within a revision, the same label gives the same bytes; for a value that stays
    /// the same across revisions, use [`kept_or_else`](Self::kept_or_else).
    pub fn random_bytes(&self, label: &str, length: u16) -> Vec<u8> {
        self.0.random_bytes(label, length.into())
    }

    /// The objects that another plugin, such as a chart, renders at `version` with `values`. The description
    /// must name both, as with [`wraps`](crate::Description::wraps).
    ///
    /// It works in `render` and `upgrade`. If the other plugin fails, the host ends this call with its error.
    pub fn render_wrapped(&self, plugin: &str, version: &str, values: &Value) -> Vec<Object> {
        self.0.render_wrapped(plugin, version, values)
    }
}

/// Why a revision is rendered. A rollback reuses an earlier render.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// Nothing was installed before.
    Install,
    /// It replaces an earlier revision.
    Upgrade,
}

/// Selects objects of one kind.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Query {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) namespace: Option<String>,
    pub(crate) labels: Vec<(String, String)>,
}

impl Query {
    /// Every object of a kind, in all namespaces.
    pub fn all(api_version: impl Into<String>, kind: impl Into<String>) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), namespace: None, labels: Vec::new() }
    }

    /// Only those in this namespace.
    pub fn in_namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Only those with this label.
    pub fn labelled(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.push((key.into(), value.into()));
        self
    }
}

pub(crate) trait Files {
    fn paths(&self) -> Vec<String>;
    fn read(&self, path: &str) -> Option<Vec<u8>>;
}

impl<T: Files> Files for &T {
    fn paths(&self) -> Vec<String> {
        T::paths(self)
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        T::read(self, path)
    }
}

/// The files of a plugin with no code, which an engine plugin renders.
pub struct Bundle<'a>(pub(crate) Box<dyn Files + 'a>);

impl Bundle<'_> {
    /// Every path, relative and with `/` between its parts, in sorted order.
    pub fn paths(&self) -> Vec<String> {
        self.0.paths()
    }

    /// The content of one file, if it exists.
    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.0.read(path)
    }

    /// The text of a file that must exist and be UTF-8.
    pub fn text(&self, path: &str) -> Result<String> {
        let invalid = |message: &str| Error::new("InvalidBundle", message).in_file(path, None);
        let bytes = self.read(path).ok_or_else(|| invalid("the bundle has no such file"))?;
        String::from_utf8(bytes).map_err(|_| invalid("the file is not UTF-8; save it in that encoding"))
    }
}
