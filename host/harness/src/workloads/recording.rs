//! The status and the pods that an object had on a real cluster.

use davit_engine::k8s::Object;
use serde_json::Value;

use super::runs_pods;

/// It holds for as long as the object is given the same spec, even if that is created again.
pub(crate) struct Recording {
    /// The object as it was found, with its status.
    pub(crate) live: Object,
    /// What the host had sent for it, which lacks the server's defaults.
    pub(crate) applied: Option<Object>,
    pub(crate) pods: Vec<Object>,
}

impl Recording {
    pub(super) fn holds_for(&self, object: &Object) -> bool {
        let has_template = runs_pods(&object.reference()) && object.kind() != "Pod";
        let fields = if has_template { &["/spec/template", "/spec/replicas"][..] } else { &["/spec"] };
        let known = || [&self.live].into_iter().chain(&self.applied);
        fields.iter().all(|field| known().any(|known| known.at(field) == object.at(field)))
    }

    /// A controller that had seen the latest generation has seen that of `object` too.
    pub(super) fn status_of(&self, object: &Object) -> Value {
        let mut status = self.live.json().get("status").cloned().unwrap_or_else(|| serde_json::json!({}));
        if let Some(observed) = status.get_mut("observedGeneration")
            && observed.as_i64() == self.live.generation()
        {
            *observed = object.generation().into();
        }
        status
    }
}
