//! The variable `cluster`.
//!
//! The host renders again whenever a fact that was read changes, so each is read only once a template asks for it.
//! A template's values cannot borrow the context. So a template that misses a fact is run again with it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use davit_sdk::prelude::{Context, json};
use minijinja::Value;
use minijinja::value::{Enumerator, Object, Serde};

const FIELDS: &[&str] = &["apiVersions", "kubernetesVersion", "labels", "name"];

/// The fields that templates have asked for. One that has not been read yet has no value.
#[derive(Debug, Default)]
pub(super) struct Cluster(Mutex<BTreeMap<&'static str, Option<Value>>>);

impl Cluster {
    /// Reads the fields that were missed, and returns whether there were any.
    pub(super) fn read_missed(&self, cx: &Context) -> bool {
        let mut has_missed = false;
        for (field, value) in self.fields().iter_mut().filter(|(_, value)| value.is_none()) {
            let fact = match *field {
                "apiVersions" => json!(cx.api_versions()),
                "kubernetesVersion" => json!(cx.kubernetes_version()),
                "labels" => json!(cx.cluster_labels()),
                _ => json!(cx.cluster_name()),
            };
            (*value, has_missed) = (Some(Serde(fact).into()), true);
        }
        has_missed
    }

    fn fields(&self) -> MutexGuard<'_, BTreeMap<&'static str, Option<Value>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Object for Cluster {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let field = FIELDS.iter().find(|field| key.as_str() == Some(field))?;
        self.fields().entry(field).or_default().clone()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(FIELDS)
    }
}
