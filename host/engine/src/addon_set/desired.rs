//! The spec that a revision and a cluster's own inputs give that cluster's Addon, and the write of it.

use std::collections::BTreeMap;

use davit_api::{
    AddonSetSpec, AddonSpec, DeletionPolicy, Override, Problem, Reason, ValuesKind, ValuesSource,
    is_object_name, keys,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::fleet::{ClusterTarget, addon_name, set_label};
use super::references;
use super::revision::SetRevision;
use super::snapshots::source_key;
use crate::digest::digest;
use crate::k8s::Object;
use crate::ports::Write;
use crate::render::customize::Customization;
use crate::render::values;

/// An Addon's spec, and the inputs of its own cluster that went into it.
#[derive(Clone, PartialEq)]
pub(super) struct Desired {
    pub(super) spec: AddonSpec,
    pub(super) inputs: OwnInputs,
}

/// They are kept in an annotation of the Addon, and so change in one write with its spec.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct OwnInputs {
    /// What each reference stood for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    references: BTreeMap<String, Value>,
    /// By [`source_key`], the snapshot of each source whose name has a reference.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    snapshots: BTreeMap<String, String>,
}

impl OwnInputs {
    pub(super) fn of(addon: &Object) -> Self {
        addon
            .annotation(keys::CLUSTER_INPUTS)
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }

    /// Short digests, by the name of each input.
    pub(super) fn digests(&self) -> BTreeMap<String, String> {
        let references =
            self.references.iter().map(|(name, value)| (name.clone(), digest(value)[..12].into()));
        references.chain(self.snapshots.clone()).collect()
    }
}

/// Which of a cluster's own inputs to use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Inputs {
    /// Those that its Addon has. One that it does not have yet is taken as it is now.
    Held,
    Current,
}

impl ClusterTarget<'_> {
    pub(super) fn desired(&self, revision: &SetRevision, which: Inputs) -> Result<Desired, Problem> {
        let (mut spec, mut inputs) = (revision.template.clone(), OwnInputs::default());
        spec.cluster_name = self.name.into();
        // If anyone but the set deletes the Addon, or its namespace is deleted, the installed objects stay.
        spec.deletion_policy = DeletionPolicy::Orphan;
        if spec.instance_name.is_empty() {
            spec.instance_name = self.set.name().into();
        }
        spec.depends_on.iter_mut().for_each(|set| *set = addon_name(set, self.name));
        let mut resolve = |name: &str| self.reference(name, which, &mut inputs);
        values::merge(&mut spec.values, references::substitute_all(&revision.cluster_values, &mut resolve)?);

        let overrides = self.overrides(&revision.overrides);
        for entry in &overrides {
            values::merge(&mut spec.values, entry.values.clone());
            spec.values_from.extend(entry.values_from.clone());
            spec.patches.extend(entry.patches.clone());
            spec.images.extend(entry.images.clone());
            spec.image_registries.extend(entry.image_registries.clone());
        }
        if let Some(version) = overrides.iter().map(|entry| &entry.version).rfind(|it| !it.is_empty()) {
            let pin = revision.pins.get(version).ok_or_else(|| {
                Reason::UnknownVersion.because(format!(
                    "no loaded release of {} that the template allows has the version {version:?} of an override; \
                     `kubectl get addonplugins` lists the versions",
                    spec.plugin
                ))
            })?;
            (spec.version, spec.plugin_digest) = (version.clone(), pin.digest.clone());
        }
        for source in &mut spec.values_from {
            if references::has_any(&source.name) {
                *source = self.named(source, which, &mut inputs)?;
                let key = source_key(source);
                let held = self.held(which).and_then(|held| held.snapshots.get(&key)).cloned();
                source.snapshot = held.map_or_else(|| self.current_snapshot(source), Ok)?;
                inputs.snapshots.insert(key, source.snapshot.clone());
            } else if source.snapshot.is_empty() {
                return Err(self.current_snapshot(source).err().unwrap_or_else(|| not_in_revision(source)));
            } else if let (Inputs::Current, Some(Err(problem))) =
                (which, self.sources.get(&source_key(source)))
            {
                return Err(problem.clone());
            }
        }
        Ok(Desired { spec, inputs })
    }

    /// `desired` with each of the cluster's own Secrets as it is now, unless that one cannot be read.
    pub(super) fn with_current_secrets(&self, mut desired: Desired) -> Desired {
        for source in desired.spec.values_from.iter_mut().filter(|source| source.kind == ValuesKind::Secret) {
            let held = desired.inputs.snapshots.get_mut(&source_key(source));
            if let (Some(held), Ok(current)) = (held, self.current_snapshot(source)) {
                (*held, source.snapshot) = (current.clone(), current);
            }
        }
        desired
    }

    /// The sources of its own that its Addon reads, or would read at one of `revisions`.
    pub(super) fn own_sources(&self, revisions: Vec<&SetRevision>) -> Vec<ValuesSource> {
        let mut sources = Vec::new();
        for revision in revisions {
            let overriding =
                self.overrides(&revision.overrides).into_iter().flat_map(|entry| &entry.values_from);
            for source in
                overriding.chain(&revision.template.values_from).filter(|it| references::has_any(&it.name))
            {
                let named = [Inputs::Held, Inputs::Current]
                    .map(|it| self.named(source, it, &mut OwnInputs::default()));
                sources.extend(named.into_iter().flatten());
            }
        }
        if let Some(Desired { spec, inputs }) = &self.current {
            let is_own = |source: &&ValuesSource| inputs.snapshots.contains_key(&source_key(source));
            sources.extend(spec.values_from.iter().filter(is_own).cloned());
        }
        sources
    }

    /// Whether its Addon has the spec that `revision` gives it, whatever has become of its own inputs since.
    pub(super) fn is_at(&self, revision: &SetRevision) -> bool {
        let current = self.current.as_ref();
        current.is_some_and(|it| {
            self.desired(revision, Inputs::Held).is_ok_and(|desired| desired.spec == it.spec)
        })
    }

    /// Whether both revisions give its Addon the same spec.
    pub(super) fn is_same_under(&self, one: &SetRevision, other: &SetRevision) -> bool {
        let spec = |revision| self.desired(revision, Inputs::Held).map(|desired| desired.spec);
        one.id == other.id || spec(one).is_ok_and(|one| spec(other) == Ok(one))
    }

    /// A digest of what `revision` says about this cluster in particular.
    pub(super) fn particulars_in(&self, revision: &SetRevision) -> String {
        self.particulars(&revision.template, &revision.cluster_values, &revision.overrides)
    }

    /// Whether `revision` has all that `spec` says about this cluster in particular.
    pub(super) fn is_described_by(&self, revision: &SetRevision, spec: &AddonSetSpec) -> bool {
        self.particulars_in(revision)
            == self.particulars(&spec.template.spec, &spec.cluster_values, &spec.overrides)
    }

    fn particulars(
        &self,
        template: &AddonSpec,
        cluster_values: &Map<String, Value>,
        overrides: &[Override],
    ) -> String {
        let own_sources = template.values_from.iter().filter(|source| references::has_any(&source.name));
        let overrides = self.overrides(overrides).into_iter().map(|entry| {
            let sources: Vec<_> = entry.values_from.iter().map(source_key).collect();
            // The digest is stored, so it must stay the same for an override with no patches or image rules.
            match Customization::of_override(entry) {
                none if none.is_empty() => json!([entry.version, entry.values, sources]),
                customization => json!([entry.version, entry.values, sources, customization]),
            }
        });
        digest(&(
            cluster_values,
            own_sources.map(source_key).collect::<Vec<_>>(),
            overrides.collect::<Vec<_>>(),
        ))
    }

    /// Its Addon with `desired` and these annotations. The set leaves the rest of it as it is.
    pub(super) fn addon_with(
        &self,
        desired: &Desired,
        revision: &str,
        annotations: &[(&str, String)],
    ) -> Object {
        let mut addon = self.addon.cloned().unwrap_or_else(|| Object::named(&self.address()));
        addon.set(&["metadata", "labels", keys::SET], set_label(self.set));
        addon.set(&["metadata", "labels", keys::SET_REVISION], revision);
        addon.set(&["spec"], json!(desired.spec));
        addon.remove(&["metadata", "annotations", keys::CLUSTER_INPUTS]);
        let has_inputs = desired.inputs != OwnInputs::default();
        let inputs = has_inputs.then(|| (keys::CLUSTER_INPUTS, json!(desired.inputs).to_string()));
        for (key, value) in annotations.iter().chain(&inputs) {
            addon.set(&["metadata", "annotations", key], value.as_str());
        }
        addon
    }

    /// The write that makes its Addon like `new`, which [`Self::addon_with`] has made.
    pub(super) fn update_to(&self, new: Object) -> Write {
        let Some(old) = self.addon else { return Write::Create(new) };
        let mut patch = vec![json!({"op": "test", "path": "/metadata/uid", "value": old.uid()})];
        if old.at("/metadata/annotations").is_null() && !new.at("/metadata/annotations").is_null() {
            // The whole map is added, which would drop an annotation that somebody has made meanwhile.
            patch.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": old.resource_version()}));
        }
        let metadata = |addon: &Object| json!({"metadata": addon.at("/metadata")});
        patch.extend(json_patch::diff(&metadata(old), &metadata(&new)).0.iter().map(|change| json!(change)));
        patch.push(json!({"op": "add", "path": "/spec", "value": new.at("/spec")}));
        Write::JsonPatch(old.reference(), patch.into())
    }

    fn overrides<'r>(&self, all: &'r [Override]) -> Vec<&'r Override> {
        all.iter().filter(|entry| self.is_in(&entry.cluster_selector)).collect()
    }

    fn held(&self, which: Inputs) -> Option<&OwnInputs> {
        self.current.as_ref().filter(|_| which == Inputs::Held).map(|current| &current.inputs)
    }

    /// Also records the value in `used`.
    fn reference(&self, name: &str, which: Inputs, used: &mut OwnInputs) -> Result<Value, Problem> {
        let value = match (self.held(which).and_then(|held| held.references.get(name)), self.cluster) {
            (Some(held), _) => held.clone(),
            (None, Some(cluster)) => references::resolve(name, cluster)?,
            (None, None) => return Err(Reason::ClusterMissing.because("its TargetCluster is gone")),
        };
        used.references.insert(name.into(), value.clone());
        Ok(value)
    }

    /// `source` with the references in its name substituted.
    fn named(
        &self,
        source: &ValuesSource,
        which: Inputs,
        used: &mut OwnInputs,
    ) -> Result<ValuesSource, Problem> {
        let name = references::substitute_text(&source.name, &mut |name| self.reference(name, which, used))?;
        if !is_object_name(&name) {
            return Err(Reason::InvalidValues.because(format!(
                "{} in valuesFrom comes to {name:?}, which no object can be named",
                source.name
            )));
        }
        Ok(ValuesSource { name, ..source.clone() })
    }

    fn current_snapshot(&self, source: &ValuesSource) -> Result<String, Problem> {
        self.sources.get(&source_key(source)).cloned().unwrap_or_else(|| Err(not_in_revision(source)))
    }
}

fn not_in_revision(source: &ValuesSource) -> Problem {
    Reason::ValuesMissing
        .because(format!("{:?} {} was missing when the revision was made", source.kind, source.name))
}
