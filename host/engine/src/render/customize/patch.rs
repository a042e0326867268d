//! Reads `spec.patches`, and applies them to one object after another.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::Patch;
use json_patch::PatchOperation;
use serde_json::{Map, Value};

use super::target::Target;
use super::{marks, merge, operations};
use crate::k8s::{Object, ObjectRef};
use crate::render::manifest::NamespaceResolver;
use crate::render::manifest::options::ObjectOptions;
use crate::text::listing;

/// The most that the patches of one render may write, in bytes of memory. Patches run outside the sandbox, and a
/// few `copy` operations could otherwise fill the host's memory.
const MAX_WRITTEN: usize = 64 << 20;
/// Each document is compared with every object, so their number bounds the time that a render takes.
const MAX_DOCUMENTS: usize = 1024;

/// How many more bytes the patches may write.
pub(super) struct Budget(usize);

impl Budget {
    pub(super) fn spend(&mut self, bytes: usize) -> Result<(), String> {
        let too_much = || format!("the patches write more than {} MiB in all", MAX_WRITTEN >> 20);
        self.0 = self.0.checked_sub(bytes).ok_or_else(too_much)?;
        Ok(())
    }
}

/// About how many bytes of memory `value` takes. Even a map of one field allocates a whole node of a B-tree.
pub(super) fn footprint(value: &Value) -> usize {
    let own = match value {
        Value::Object(fields) => {
            640 + fields.iter().map(|(key, it)| key.len() + footprint(it)).sum::<usize>()
        }
        Value::Array(items) => items.iter().map(footprint).sum(),
        Value::String(text) => text.len(),
        _ => 0,
    };
    size_of::<Value>() + own
}

/// The patches of an Addon, in order.
pub(super) struct Patcher {
    documents: Vec<Document>,
    budget: Budget,
    /// The objects so far, as they were rendered.
    seen: BTreeSet<ObjectRef>,
}

/// One YAML document of a patch.
struct Document {
    /// Such as `spec.patches[0] (kind=Deployment)`.
    label: String,
    target: Target,
    body: Body,
    /// The body as JSON.
    text: String,
    footprint: usize,
    /// Whether it is not optional, and has not matched yet.
    needs_match: bool,
}

enum Body {
    Operations(Vec<PatchOperation>),
    Merge(Value),
}

impl Patcher {
    /// The error starts with the field at fault.
    pub(super) fn new(patches: &[Patch]) -> Result<Self, String> {
        let mut patcher = Self { documents: Vec::new(), budget: Budget(MAX_WRITTEN), seen: BTreeSet::new() };
        for (index, patch) in patches.iter().enumerate() {
            patcher.add(index, patch).map_err(|cause| format!("patches[{index}]: {cause}"))?;
        }
        Ok(patcher)
    }

    fn add(&mut self, index: usize, patch: &Patch) -> Result<(), String> {
        for document in parse(index, patch)? {
            // YAML aliases can make a document much larger than its text.
            self.budget.spend(document.footprint)?;
            self.documents.push(document);
        }
        if self.documents.len() > MAX_DOCUMENTS {
            return Err(format!("the patches have more than {MAX_DOCUMENTS} YAML documents in all"));
        }
        Ok(())
    }

    /// None if a patch deletes the object.
    pub(super) fn apply(
        &mut self,
        mut object: Object,
        namespaces: &NamespaceResolver,
    ) -> Result<Option<Object>, String> {
        let original = namespaces.resolve(object.reference());
        let mut current = original.clone();
        self.seen.insert(original.clone());
        for document in &mut self.documents {
            if !document.target.selects(&object, [&original, &current], namespaces) {
                continue;
            }
            let patched = document.apply(object.clone(), &current, &mut self.budget);
            let patched =
                patched.map_err(|cause| format!("{} fails on {current}: {cause}", document.label))?;
            document.needs_match &= patched.as_ref().is_some_and(|it| is_without_effect(&object, it));
            let Some(patched) = patched else { return Ok(None) };
            object = patched;
            current = namespaces.resolve(object.reference());
        }
        Ok(Some(object))
    }

    /// A message for each document that should have matched an object and has not.
    pub(super) fn unmatched(&self) -> BTreeMap<usize, String> {
        let message = |Document { label, target, .. }: &Document| {
            let of_kind = self.seen.iter().filter(|seen| target.selects_kind(&seen.kind));
            match listing(of_kind.map(ObjectRef::to_string), ", ").as_str() {
                "" => format!("{label} matches no object"),
                others => format!("{label} matches no object (the render has {others})"),
            }
        };
        let documents = self.documents.iter().enumerate();
        documents.filter(|(_, it)| it.needs_match).map(|(position, it)| (position, message(it))).collect()
    }
}

impl Document {
    fn apply(
        &self,
        object: Object,
        current: &ObjectRef,
        budget: &mut Budget,
    ) -> Result<Option<Object>, String> {
        budget.spend(self.footprint)?;
        let mut before = Object::named(current);
        before.set(&["metadata"], object.at("/metadata").clone());
        let patched = match &self.body {
            Body::Operations(operations) => Some(operations::apply(object, operations, budget)?),
            Body::Merge(patch) => merge::apply(object, patch, current)?,
        };
        let Some(patched) = patched else { return Ok(None) };
        let mut patched = Object::try_from(patched).map_err(|error| format!("afterwards {error}"))?;
        quote_metadata(&mut patched);
        marks::protect(&before, &mut patched, &self.text)?;
        Ok(Some(patched))
    }
}

/// Kustomize turns an unquoted `9090` or `true` in an object's own labels and annotations into text.
fn quote_metadata(object: &mut Object) {
    for pointer in ["/metadata/labels", "/metadata/annotations"] {
        let entries = object.json_mut().pointer_mut(pointer).and_then(Value::as_object_mut);
        let values = entries.into_iter().flat_map(Map::values_mut);
        values.filter(|it| it.is_number() || it.is_boolean()).for_each(|it| *it = it.to_string().into());
    }
}

/// Of an object that the workload creates, Davit keeps only the name and its own annotations.
fn is_without_effect(before: &Object, after: &Object) -> bool {
    let kept = |object: &Object| {
        let ObjectOptions { created_by_workload, keep, .. } = ObjectOptions::of(object);
        created_by_workload.then(|| (object.reference(), keep))
    };
    kept(before).is_some_and(|before| Some(before) == kept(after))
}

fn parse(index: usize, patch: &Patch) -> Result<Vec<Document>, String> {
    let values = davit_yaml::documents(patch.patch.as_bytes()).map_err(|error| error.to_string())?;
    if values.is_empty() {
        return Err("the patch is empty".into());
    }
    if values.len() > 1 && patch.target.is_some() {
        return Err("a patch with a target has only one YAML document; make each an entry of its own".into());
    }
    let document = |value: Value| {
        let target = match (&patch.target, &value) {
            (_, value) if !value.is_array() && !value.is_object() => {
                return Err("a patch is a list of JSON patch operations, or a map to merge".into());
            }
            (Some(target), _) => Target::parse(target)?,
            (None, Value::Array(_)) => return Err("a JSON patch needs a target".into()),
            (None, named) => match Object::try_from(named.clone()) {
                Ok(named) => Target::Named(named.reference()),
                Err(_) => return Err("give it a target, or an apiVersion, a kind and a metadata.name".into()),
            },
        };
        Ok::<_, String>(Document {
            label: format!("spec.patches[{index}] ({target})"),
            target,
            text: value.to_string(),
            footprint: footprint(&value),
            body: match value {
                Value::Array(items) => Body::Operations(operations::parse(items)?),
                map => Body::Merge(map),
            },
            needs_match: !patch.optional,
        })
    };
    values.into_iter().map(document).collect()
}
