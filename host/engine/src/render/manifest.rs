//! A render that has passed every check, sorted for applying.

pub(crate) mod helm_hook;
pub(super) mod lint;
pub(crate) mod options;
pub(crate) mod order;

use std::collections::{BTreeMap, BTreeSet};

use davit_api::{Problem, Reason};
use serde::{Deserialize, Serialize};

use self::helm_hook::HelmHook;
use self::options::ObjectOptions;
use crate::k8s::{Discovery, Object, ObjectRef};
use crate::plugin::{Step, StepAction};
use crate::render::call::EffectivePermissions;

/// What a plugin rendered, with each object's namespace resolved.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    /// The objects other than hooks, in apply order.
    pub objects: Vec<Object>,
    /// The hooks, in the order in which they run.
    pub hooks: Vec<Object>,
    /// Objects that the addon's pods create. Davit never applies them, but does delete them.
    pub(crate) created_by_workload: Vec<WorkloadCreated>,
}

/// Ignores which objects are marked as shared. The Helm engine of Davit 0.1.0 marked none, and loading a later one
/// must upgrade no chart.
impl PartialEq for Manifest {
    fn eq(&self, other: &Self) -> bool {
        let is_same = |(a, b): (&Object, &Object)| {
            a == b
                || (options::is_shared(a) != options::is_shared(b)
                    && options::unshared(a) == options::unshared(b))
        };
        self.objects.len() == other.objects.len()
            && self.objects.iter().zip(&other.objects).all(is_same)
            && (&self.hooks, &self.created_by_workload) == (&other.hooks, &other.created_by_workload)
    }
}

/// An object that the addon's pods create.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkloadCreated {
    #[serde(flatten)]
    pub(crate) target: ObjectRef,
    /// Whether the object is kept when it would otherwise be pruned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) keep: bool,
}

impl Manifest {
    /// Validates and sorts a plugin's objects. One invalid or forbidden object fails the whole render.
    pub(crate) fn check(
        mut rendered: Vec<Object>,
        target_namespace: &str,
        discovery: &Discovery,
        permissions: &EffectivePermissions,
    ) -> Result<Self, Problem> {
        let namespaces = NamespaceResolver::new(&rendered, target_namespace, discovery);
        for object in &mut rendered {
            object.set_namespace(&namespaces.resolve(object.reference()).namespace);
            check_object(object, permissions)?;
        }
        drop_repeated_shared(&mut rendered);
        rendered.sort_by_cached_key(|object| (order::ApplyOrder::of(object), object.reference()));
        // Published manifests that are meant to be combined often repeat a namespace or a CRD.
        rendered.dedup();
        check_distinct(&rendered)?;

        let mut manifest = Self::default();
        for object in rendered {
            match ObjectOptions::of(&object) {
                options if options.created_by_workload => manifest
                    .created_by_workload
                    .push(WorkloadCreated { target: object.reference(), keep: options.keep }),
                options if options.hooks.is_empty() => manifest.objects.push(object),
                _ => manifest.hooks.push(object),
            }
        }
        Ok(manifest)
    }

    /// Validates the steps of an upgrade to this manifest, and resolves their namespaces. One invalid or
    /// forbidden step fails them all.
    pub(crate) fn check_steps(
        &self,
        mut steps: Vec<Step>,
        target_namespace: &str,
        discovery: &Discovery,
        permissions: &EffectivePermissions,
    ) -> Result<Vec<Step>, Problem> {
        let namespaces = NamespaceResolver::new(&self.objects, target_namespace, discovery);
        for (index, step) in steps.iter_mut().enumerate() {
            let target = namespaces.resolve(step.action.target());
            let refuse = |cause: &str| {
                Reason::BadResult.because(format!("upgrade step {}: {target} {cause}", index + 1))
            };
            lint::name(&target).map_err(|cause| refuse(&cause))?;
            match &step.action {
                StepAction::WaitUntilHealthy(_) => {
                    permissions.check_write(&target).or_else(|_| permissions.check_read(&(&target).into()))?
                }
                _ => permissions.check_write(&target)?,
            }
            match &mut step.action {
                StepAction::RunJob { job, .. } if !job.is("batch", "Job") => {
                    return Err(refuse("cannot be run: it is no Job of the group batch"));
                }
                StepAction::RunJob { .. }
                    if self.objects.iter().chain(&self.hooks).any(|it| target.refers_to(it)) =>
                {
                    return Err(refuse("is rendered too; give the step's Job a name of its own"));
                }
                StepAction::Apply(object) | StepAction::RunJob { job: object, .. } => {
                    object.set_namespace(&target.namespace);
                    check_object(object, permissions)?;
                }
                StepAction::JsonPatch(_, patch) if json_patch::Patch::deserialize(&*patch).is_err() => {
                    return Err(refuse("gets a patch that is not a list of RFC 6902 operations"));
                }
                StepAction::MergePatch(_, patch) if !patch.is_object() => {
                    return Err(refuse("gets a merge patch that is no map"));
                }
                StepAction::Recreate(_) if options::holds_data(&target) => {
                    return Err(refuse("holds data, so it is never recreated"));
                }
                StepAction::Recreate(_) if self.find(&target).is_none() => {
                    return Err(refuse("cannot be recreated: it is not rendered"));
                }
                StepAction::JsonPatch(given, _)
                | StepAction::MergePatch(given, _)
                | StepAction::WaitUntilHealthy(given)
                | StepAction::Delete(given)
                | StepAction::Recreate(given) => *given = target,
            }
        }
        Ok(steps)
    }

    /// The rendered object at `target`, whatever its API version.
    pub fn find(&self, target: &ObjectRef) -> Option<&Object> {
        self.objects.iter().find(|object| target.refers_to(object))
    }

    /// Whether one of the objects and one of the hooks both have the name of `target`.
    pub(crate) fn has_twins(&self, target: &ObjectRef) -> bool {
        self.hooks.iter().any(|hook| target.refers_to(hook)) && self.find(target).is_some()
    }

    /// Marks as shared the objects that `other` has as shared.
    pub(crate) fn share_as(&mut self, other: &Self) {
        let unmarked = self.objects.iter_mut().filter(|object| !options::is_shared(object));
        for object in unmarked.filter(|it| other.find(&it.reference()).is_some_and(options::is_shared)) {
            object.set(&["metadata", "annotations", davit_api::keys::SHARED], "true");
        }
    }

    /// The API groups that the addon's own CRDs and APIServices add to a cluster.
    pub(crate) fn api_groups(&self) -> BTreeSet<&str> {
        let providers = self.objects.iter().chain(&self.hooks).filter(|object| {
            options::is_crd(&object.reference()) || object.is("apiregistration.k8s.io", "APIService")
        });
        providers.map(|provider| provider.text("/spec/group")).collect()
    }
}

/// Of the shared objects with one name only the first stays, and none if the name is also rendered as not shared.
fn drop_repeated_shared(rendered: &mut Vec<Object>) {
    let name = |object: &Object| ObjectRef { api_version: object.group().into(), ..object.reference() };
    let own = rendered.iter().filter(|it| !options::is_shared(it) && HelmHook::of(it).is_none());
    let mut taken: BTreeSet<_> = own.map(name).collect();
    rendered.retain(|object| !options::is_shared(object) || taken.insert(name(object)));
}

/// Refuses two objects with the same identity, unless both are hooks with no hook point in common. A chart's
/// hook may have any name, as in Helm.
fn check_distinct(rendered: &[Object]) -> Result<(), Problem> {
    let mut name_to_points: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for object in rendered.iter().filter(|object| HelmHook::of(object).is_none()) {
        let (target, points) = (object.reference(), ObjectOptions::of(object).hooks);
        let name = ObjectRef { api_version: target.group().into(), ..target.clone() };
        let clashes = |taken: &Vec<_>| {
            taken.is_empty() || points.is_empty() || points.iter().any(|point| taken.contains(point))
        };
        if name_to_points.get(&name).is_some_and(clashes) {
            let cause = format!("{target} is rendered twice, in different ways; remove one");
            return Err(Reason::InvalidObject.because(cause));
        }
        name_to_points.entry(name).or_default().extend(points);
    }
    Ok(())
}

fn check_object(object: &Object, permissions: &EffectivePermissions) -> Result<(), Problem> {
    let target = object.reference();
    lint::object(object).map_err(|cause| Reason::InvalidObject.because(format!("{target} {cause}")))?;
    permissions.check_write(&target)
}

/// Resolves objects' namespaces, according to whether their kinds are namespaced or cluster-scoped.
pub(super) struct NamespaceResolver<'a> {
    target_namespace: &'a str,
    discovery: &'a Discovery,
    /// The groups and kinds of the cluster-scoped CRDs in the render, which may not be served yet.
    cluster_scoped: BTreeSet<(String, String)>,
}

impl<'a> NamespaceResolver<'a> {
    pub(super) fn new(rendered: &[Object], target_namespace: &'a str, discovery: &'a Discovery) -> Self {
        let cluster_scoped = rendered
            .iter()
            .filter(|object| options::is_crd(&object.reference()) && object.text("/spec/scope") == "Cluster")
            .map(|crd| (crd.text("/spec/group").into(), crd.text("/spec/names/kind").into()))
            .collect();
        Self { target_namespace, discovery, cluster_scoped }
    }

    /// Clears the namespace of a cluster-scoped `target`, and defaults that of a namespaced one. A kind that
    /// neither the cluster nor the render defines is assumed to be namespaced.
    pub(super) fn resolve(&self, mut target: ObjectRef) -> ObjectRef {
        let namespaced = match self.discovery.any_version(&target.api_version, &target.kind) {
            Some((_, resource)) => resource.namespaced,
            None => !self.cluster_scoped.contains(&(target.group().into(), target.kind.clone())),
        };
        if !namespaced {
            target.namespace.clear();
        } else if target.namespace.is_empty() {
            target.namespace = self.target_namespace.into();
        }
        target
    }
}

#[cfg(test)]
mod tests {
    use davit_api::keys;
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    #[test]
    fn only_hooks_of_different_points_may_share_a_name() {
        let job = |points: &str| match points {
            "" => object("batch/v1/Job/job", json!({})),
            _ => object("batch/v1/Job/job", json!({"metadata": {"annotations": {keys::HOOK: points}}})),
        };
        assert_eq!(check_distinct(&["pre-install", "pre-upgrade", "post-delete"].map(job)), Ok(()));
        for pair in
            [["", ""], ["", "pre-install"], ["pre-install", ""], ["pre-install,pre-delete", "pre-delete"]]
        {
            assert!(check_distinct(&pair.map(job)).is_err(), "{pair:?}");
        }
    }
}
