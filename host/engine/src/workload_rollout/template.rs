//! The workload that a revision holds, and the revisions that Davit keeps of an inline one.

use davit_api::{Problem, Reason, WorkloadKind, keys};
use serde_json::{Map, Value, json};

use super::resource::ParsedRollout;
use super::workload::{delete, partition_path};
use crate::digest::digest;
use crate::k8s::{Object, ObjectRef};
use crate::ports::Write;

/// How many revisions of an inline workload are kept.
const HISTORY_LIMIT: usize = 10;

/// A workload as its author wrote it, without the fields that Davit or the API server controls.
pub(super) struct WorkloadTemplate {
    pub(super) kind: WorkloadKind,
    pub(super) revision: String,
    /// A hash of everything but the replicas, so that scaling makes no new revision.
    pub(super) hash: String,
    pub(super) replicas: Option<u32>,
    /// The workload with its final name and namespace, and no other metadata than labels and annotations.
    object: Object,
}

impl WorkloadTemplate {
    /// The template that the spec asks for; none while its ControllerRevision is missing.
    pub(super) fn of(rollout: &ParsedRollout, revision: Option<&Object>) -> Result<Option<Self>, Problem> {
        let spec = &rollout.spec;
        let (source, written) =
            match (spec.workload.is_empty(), spec.target_revision_name.is_empty(), revision) {
                (false, true, _) => ("spec.workload".to_owned(), &Value::Object(spec.workload.clone())),
                (true, false, Some(revision)) => {
                    (revision.reference().to_string(), unwrapped(revision.at("/data")))
                }
                (true, false, None) => return Ok(None),
                _ => return Err(Reason::InvalidSpec.because("give either targetRevisionName or workload")),
            };
        let template = Self::parse(rollout, written);
        template.map(Some).map_err(|cause| Reason::InvalidObject.because(format!("{source}: {cause}")))
    }

    fn parse(rollout: &ParsedRollout, written: &Value) -> Result<Self, String> {
        let is_written = |kind: &WorkloadKind| {
            written["apiVersion"] == kind.api_version() && written["kind"] == kind.to_string()
        };
        let kind = WorkloadKind::ALL.into_iter().find(is_written).ok_or(
            "the workload must be a Deployment or StatefulSet of apps/v1, or a CloneSet of apps.kruise.io/v1alpha1",
        )?;
        let (metadata, namespace) = (&written["metadata"], rollout.object.namespace());
        if metadata["namespace"].as_str().is_some_and(|other| !other.is_empty() && other != namespace) {
            return Err(format!("the workload can only be in {namespace}; remove its metadata.namespace"));
        }
        let mut spec = written["spec"].as_object().cloned().ok_or("the workload has no spec")?;
        if written["spec"]["updateStrategy"]["type"] == "OnDelete" {
            return Err("a partition does nothing with updateStrategy OnDelete; remove that".into());
        }
        let replicas = serde_json::from_value(spec.remove("replicas").unwrap_or_default())
            .map_err(|_| "the workload's spec.replicas must be a count")?;

        let (labels, annotations) =
            (without_reserved_keys(&metadata["labels"]), without_reserved_keys(&metadata["annotations"]));
        let hash = digest(&(kind, &labels, &annotations, &spec));
        let revision = match rollout.spec.target_revision_name.as_str() {
            "" => format!("{}-{hash:.10}", rollout.spec.component_name),
            name => name.to_owned(),
        };
        let mut object = Object::named(&rollout.workload_of(kind, &revision));
        object.set(&["metadata", "labels"], labels);
        object.set(&["metadata", "annotations"], annotations);
        object.set(&["spec"], spec);
        Ok(Self { kind, revision, hash, replicas, object })
    }

    pub(super) fn address(&self) -> ObjectRef {
        self.object.reference()
    }

    /// The target, and the source if the spec names one.
    pub(super) fn named_workloads(&self, rollout: &ParsedRollout) -> Vec<ObjectRef> {
        let source = Some(&rollout.spec.source_revision_name).filter(|name| !name.is_empty());
        source.map(|name| rollout.workload_of(self.kind, name)).into_iter().chain([self.address()]).collect()
    }

    /// The object to apply over `live`. It includes the partition, so no pod is replaced before its batch.
    pub(super) fn desired(
        &self,
        rollout: &ParsedRollout,
        live: Option<&Object>,
        replicas: u32,
        partition: u32,
    ) -> Object {
        let mut object = self.object.clone();
        object.set(&["metadata", "labels", keys::COMPONENT], &*rollout.spec.component_name);
        object.set(&["metadata", "labels", keys::WORKLOAD_REVISION], &*self.revision);
        object.set(&["metadata", "annotations", keys::ROLLOUT], rollout.object.name());
        object.set(&["spec", "replicas"], replicas);
        match self.kind {
            WorkloadKind::Deployment => object.set(&["spec", "paused"], false),
            WorkloadKind::CloneSet => object.set(&["spec", "updateStrategy", "paused"], false),
            WorkloadKind::StatefulSet => object.set(&["spec", "updateStrategy", "type"], "RollingUpdate"),
        }
        if let Some(path) = partition_path(object.kind()) {
            object.set(path, partition);
        }
        // The revision label keeps two Deployments' selectors from overlapping. A selector is immutable, so a
        // Deployment that someone else created keeps its own.
        let is_selected =
            |live: &Object| live.at("/spec/selector/matchLabels").get(keys::WORKLOAD_REVISION).is_some();
        if self.kind == WorkloadKind::Deployment && live.is_none_or(is_selected) {
            object.set(&["spec", "selector", "matchLabels", keys::WORKLOAD_REVISION], &*self.revision);
            object.set(&["spec", "template", "metadata", "labels", keys::WORKLOAD_REVISION], &*self.revision);
        }
        if let Some(live) = live {
            object.set(&["metadata", "uid"], live.uid());
        }
        object
    }

    /// Adds an inline workload to `history` unless it is `stored`, and drops the oldest beyond the limit.
    pub(super) fn history_writes(
        &self,
        rollout: &ParsedRollout,
        stored: Option<&Object>,
        history: &[Object],
    ) -> Vec<Write> {
        if stored.is_some() || rollout.spec.workload.is_empty() {
            return Vec::new();
        }
        let number = |revision: &Object| revision.at("/revision").as_i64().unwrap_or(0);
        let mut revision = Object::named(&revision_address(rollout, &self.revision));
        let labels =
            json!({keys::COMPONENT: rollout.spec.component_name, keys::WORKLOAD_REVISION: self.revision});
        revision.set(&["metadata", "labels"], labels);
        revision.set(&["revision"], history.iter().map(number).max().unwrap_or(0).saturating_add(1));
        revision.set(&["data"], rollout.spec.workload.clone());

        let mut newest_first: Vec<_> = history.iter().collect();
        newest_first.sort_by_key(|revision| std::cmp::Reverse(number(revision)));
        let surplus = newest_first.into_iter().skip(HISTORY_LIMIT - 1).map(delete);
        surplus.chain([Write::Create(revision)]).collect()
    }
}

pub(super) fn revision_address(rollout: &ParsedRollout, name: &str) -> ObjectRef {
    ObjectRef::new("apps/v1", "ControllerRevision", rollout.object.namespace(), name)
}

/// The workload inside a KubeVela Component, or `data` itself.
fn unwrapped(data: &Value) -> &Value {
    data.pointer("/spec/workload").unwrap_or(data)
}

/// Labels or annotations without Davit's own keys, which an author could otherwise forge.
fn without_reserved_keys(marks: &Value) -> Map<String, Value> {
    let mut marks = marks.as_object().cloned().unwrap_or_default();
    marks.retain(|key, _| !key.starts_with("davit.dev/"));
    marks
}
