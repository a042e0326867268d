//! What the controllers and kubelets do to one workload, in the smallest steps that they could take.

use davit_engine::k8s::{Object, ObjectRef};
use serde_json::{Value, json};

use crate::objects::object;

/// Pods of this image never become ready.
pub(super) const BROKEN: &str = "broken";

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Pod {
    ordinal: usize,
    pub(super) image: String,
    pub(super) is_ready: bool,
}

impl Pod {
    pub(super) fn reference(&self, set: &Object) -> ObjectRef {
        ObjectRef::new("v1", "Pod", set.namespace(), &format!("{}-{}", set.name(), self.ordinal))
    }

    /// This pod of a StatefulSet.
    pub(super) fn object(&self, set: &Object) -> Value {
        let metadata = json!({
            "labels": {"app": "web", "controller-revision-hash": self.image},
            "ownerReferences": [{"controller": true, "uid": set.uid()}],
        });
        let conditions = json!([{"type": "Ready", "status": if self.is_ready { "True" } else { "False" }}]);
        object(&self.reference(set), json!({"metadata": metadata, "status": {"conditions": conditions}}))
    }
}

/// The pods of one workload, and what its controller knows.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Pods {
    pub(super) all: Vec<Pod>,
    observed: Value,
    /// The image of the observed spec.
    update: String,
    /// The last image that all pods were ready with.
    current: String,
}

impl Pods {
    /// Every state that can come next.
    pub(super) fn successors(&self, workload: &Object) -> Vec<Self> {
        let starting = self.all.iter().position(|pod| !pod.is_ready && pod.image != BROKEN);
        let started = starting.map(|index| {
            let mut next = self.clone();
            next.all[index].is_ready = true;
            next
        });
        let mut controlled = self.clone();
        controlled.control(workload);
        [controlled].into_iter().filter(|next| next != self).chain(started).collect()
    }

    fn control(&mut self, workload: &Object) {
        let number = |pointer| workload.at(pointer).as_u64().unwrap_or(0) as usize;
        let replicas = number("/spec/replicas");
        if self.observed != *workload.at("/metadata/generation") {
            self.observed = workload.at("/metadata/generation").clone();
            self.update = workload.text("/spec/template/spec/containers/0/image").into();
            if self.current.is_empty() {
                self.current = self.update.clone();
            }
            return;
        }
        if self.all.len() == replicas && self.all.iter().all(|pod| pod.is_ready && pod.image == self.update) {
            self.current = self.update.clone();
        }
        match workload.kind() {
            "StatefulSet" => self.in_order(replicas, number("/spec/updateStrategy/rollingUpdate/partition")),
            _ => self.in_any_order(replicas, number("/spec/updateStrategy/partition")),
        }
    }

    /// Pods that are not ready go first.
    fn in_any_order(&mut self, replicas: usize, partition: usize) {
        self.all.sort_by_key(|pod| pod.is_ready);
        let may_update = self.updated() + partition < replicas;
        if self.all.len() > replicas {
            self.all.remove(0);
        } else if self.all.len() < replicas {
            self.add(0, if may_update { self.update.clone() } else { self.current.clone() });
        } else if let Some(index) = self.all.iter().position(|pod| may_update && pod.image != self.update)
            && (index == 0 || self.all[0].is_ready)
        {
            self.all.remove(index);
        }
    }

    /// `podManagementPolicy: OrderedReady`: nothing happens while any pod is not ready.
    fn in_order(&mut self, replicas: usize, partition: usize) {
        self.all.sort_by_key(|pod| pod.ordinal);
        for ordinal in 0..replicas {
            match self.all.iter().find(|pod| pod.ordinal == ordinal) {
                None if ordinal >= partition => return self.add(ordinal, self.update.clone()),
                None => return self.add(ordinal, self.current.clone()),
                Some(pod) if !pod.is_ready => return,
                Some(_) => {}
            }
        }
        let is_due =
            |pod: &Pod| pod.ordinal >= replicas || (pod.ordinal >= partition && pod.image != self.update);
        if let Some(index) = self.all.iter().rposition(is_due) {
            self.all.remove(index);
        }
    }

    fn add(&mut self, ordinal: usize, image: String) {
        self.all.push(Pod { ordinal, image, is_ready: false });
    }

    fn updated(&self) -> usize {
        self.all.iter().filter(|pod| pod.image == self.update).count()
    }

    pub(super) fn status(&self) -> Value {
        let ready = || self.all.iter().filter(|pod| pod.is_ready);
        json!({
            "observedGeneration": self.observed,
            "replicas": self.all.len(),
            "readyReplicas": ready().count(),
            "availableReplicas": ready().count(),
            "updatedReplicas": self.updated(),
            "updatedReadyReplicas": ready().filter(|pod| pod.image == self.update).count(),
            "updateRevision": self.update,
            "currentRevision": self.current,
        })
    }
}
