//! What the user asks of one Addon: its spec and annotations, as they were when the reconcile began.

use davit_api::{
    API_VERSION, AddonSpec, ManagementState, Problem, Reason, Requests, TargetCluster, ValuesSource, keys,
};
use serde_json::{Map, Value};

use super::error::{ReconcileError, Result};
use super::ownership::{Mark, Owner};
use super::revision::storage::RevisionStore;
use crate::digest::digest;
use crate::health::HealthChecks;
use crate::k8s::{Object, ObjectRef};
use crate::ports::Settings;
use crate::render::{values, values_snapshot};

/// The finalizer that the API server adds for `--cascade=orphan`. The garbage collector soon removes it.
const ORPHAN_FINALIZER: &str = "orphan";

pub(crate) struct AddonConfig {
    pub(crate) addon: Object,
    /// The default spec if the Addon's cannot be read, which [`Self::spec_error`] then says.
    pub(crate) spec: AddonSpec,
    pub(crate) spec_error: Option<Problem>,
    pub(crate) health_checks: HealthChecks,
    pub(crate) owner: Owner,
    pub(crate) store: RevisionStore,
    pub(crate) settings: Settings,
}

impl AddonConfig {
    pub(crate) fn new(addon: Object, settings: &Settings) -> Self {
        let spec = addon.spec::<AddonSpec>();
        let spec_error = spec.as_ref().err().map(|error| {
            let advice = "correct it, and check that the CRDs are those of this version of Davit";
            Reason::InvalidSpec.because(format!("the spec cannot be read: {error}; {advice}"))
        });
        let spec = spec.unwrap_or_default();
        let owner = Owner {
            installation: settings.installation.clone(),
            namespace: addon.namespace().into(),
            name: addon.name().into(),
        };
        let store = RevisionStore::new(&settings.namespace, &owner, &spec);
        let health_checks = HealthChecks::new(&spec.health_checks);
        Self { addon, spec, spec_error, health_checks, owner, store, settings: settings.clone() }
    }

    /// Why one of `spec.healthChecks` is refused.
    pub(crate) fn health_check_error(&self) -> Option<Problem> {
        self.health_checks.error().map(|error| Reason::InvalidSpec.because(format!("spec.{error}")))
    }

    /// Empty if there are no health checks.
    pub(crate) fn health_checks_digest(&self) -> String {
        if self.spec.health_checks.is_empty() { String::new() } else { digest(&self.spec.health_checks) }
    }

    /// Empty if no fields are ignored.
    pub(crate) fn ignore_fields_digest(&self) -> String {
        if self.spec.ignore_fields.is_empty() { String::new() } else { digest(&self.spec.ignore_fields) }
    }

    /// The values of the annotations that ask for something once.
    pub(crate) fn requests(&self) -> Requests {
        let request = |key| self.addon.annotation(key).unwrap_or_default().to_owned();
        Requests {
            retry: request(keys::RETRY),
            rollback: request(keys::ROLLBACK),
            regenerate: request(keys::REGENERATE),
            skip_window: request(keys::SKIP_WINDOW),
        }
    }

    pub(crate) fn is_forced_to(&self, version: &str) -> bool {
        self.addon.annotation(keys::FORCE) == Some(version)
    }

    /// Whether the user allows overwriting the objects of this revision, which the hub does not have.
    pub(crate) fn may_take_over(&self, mark: &Mark) -> bool {
        self.addon.annotation(keys::TAKE_OVER).and_then(Mark::parse).is_some_and(|named| named.knows(mark))
    }

    pub(crate) fn skips_delete_hooks(&self) -> bool {
        self.addon.annotation(keys::SKIP_DELETE_HOOKS).is_some_and(|value| value != "false")
    }

    pub(crate) fn has_orphan_finalizer(&self) -> bool {
        self.addon.has_finalizer(ORPHAN_FINALIZER)
    }

    /// The Secret or ConfigMap to read for one entry of `valuesFrom`.
    pub(crate) fn holder_of(&self, source: &ValuesSource) -> ObjectRef {
        match source.snapshot.as_str() {
            "" => values::source_ref(source, &self.owner.namespace),
            snapshot => values_snapshot::secret_ref(&self.settings, &self.owner.namespace, snapshot),
        }
    }

    /// `spec.values`, merged over `layers`: the values of each entry of `valuesFrom`.
    pub(crate) fn values_over(&self, layers: Vec<Map<String, Value>>) -> Map<String, Value> {
        let mut merged = Map::new();
        layers.into_iter().chain([self.spec.values.clone()]).for_each(|it| values::merge(&mut merged, it));
        merged
    }

    /// None for the hub.
    pub(crate) fn target_cluster(&self) -> Option<ObjectRef> {
        let name = &self.spec.cluster_name;
        (!name.is_empty()).then(|| ObjectRef::new(API_VERSION, "TargetCluster", &self.owner.namespace, name))
    }

    /// The namespace and name of the ServiceAccount to act as.
    pub(crate) fn service_account(&self) -> Result<Option<(&str, &str)>> {
        let (namespace, account) = (&self.owner.namespace, &self.spec.service_account_name);
        if account.is_empty() && self.spec.cluster_name.is_empty() && *namespace != self.settings.namespace {
            return Err(ReconcileError::Terminal(Reason::ServiceAccountRequired.because(format!(
                "outside the namespace {}, an Addon for the host's own cluster must set spec.serviceAccountName, \
                 and acts as that account",
                self.settings.namespace
            ))));
        }
        Ok((!account.is_empty()).then_some((namespace, account)))
    }

    /// Reads what was `found` at [`Self::target_cluster`]. None for the hub.
    pub(crate) fn parse_target_cluster(&self, found: Option<Object>) -> Result<Option<TargetCluster>> {
        let Some(target) = self.target_cluster() else { return Ok(None) };
        let Some(mut cluster) = found.filter(|cluster| !cluster.is_terminating()) else {
            let ObjectRef { namespace, name, .. } = target;
            return Err(ReconcileError::Waiting(Reason::ClusterMissing.because(format!(
                "the TargetCluster {namespace}/{name} does not exist or is being deleted; create it"
            ))));
        };
        cluster.remove(&["status"]);
        serde_json::from_value(cluster.into()).map(Some).map_err(|error| {
            ReconcileError::Terminal(Reason::InvalidSpec.because(format!("{target} cannot be read: {error}")))
        })
    }

    /// Why nothing may be written to the target, given the Addon and its TargetCluster as they are now.
    pub(crate) fn suspension(&self, addon: &Object, cluster: Option<&TargetCluster>) -> Option<Problem> {
        if addon.is_held() {
            let message = format!("nothing is written while the Addon has the annotation {}", keys::HOLD);
            return Some(Reason::Held.because(message));
        }
        cluster.is_some_and(|cluster| cluster.spec.pause).then(|| {
            let name = &self.spec.cluster_name;
            Reason::Paused.because(format!("nothing is written while the TargetCluster {name} is paused"))
        })
    }

    /// Fails if `latest`, the Addon as it is now, no longer allows a write that this reconcile decided on.
    ///
    /// Any edit of the spec and any request for a rollback stop deletions, since they may want the object back.
    /// Other writes go on, so that frequent edits cannot keep a rollout from making progress.
    pub(crate) fn check_still_allowed(
        &self,
        latest: Option<&Object>,
        cluster: Option<&TargetCluster>,
        write: WriteKind,
    ) -> Result<()> {
        let changed = || ReconcileError::Interrupted(Reason::Progressing.because("the Addon has changed"));
        let latest = latest.filter(|latest| latest.uid() == self.addon.uid()).ok_or_else(changed)?;
        if let Some(problem) = self.suspension(latest, cluster) {
            return Err(ReconcileError::Interrupted(problem));
        }
        let is_edited = latest.generation() != self.addon.generation();
        let is_unmanaged =
            || latest.spec::<AddonSpec>().is_ok_and(|it| it.management_state == ManagementState::Unmanaged);
        let is_orphaning = latest.has_finalizer(ORPHAN_FINALIZER) && !self.has_orphan_finalizer();
        let wants_rollback = latest.annotation(keys::ROLLBACK) != self.addon.annotation(keys::ROLLBACK);
        match write {
            WriteKind::Delete if is_edited || is_orphaning || wants_rollback => Err(changed()),
            WriteKind::Change if is_edited && is_unmanaged() => Err(changed()),
            _ => Ok(()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WriteKind {
    Change,
    Delete,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::object;

    #[test]
    fn a_hold_stops_every_write_and_an_edit_stops_deletions() {
        let addon = object(
            "davit.dev/v1alpha1/Addon/a",
            json!({"metadata": {"generation": 1}, "spec": {"plugin": "p"}}),
        );
        let config = AddonConfig::new(addon.clone(), &Settings::default());
        let allowed = |patch: Value| {
            let mut latest = addon.clone();
            json_patch::merge(latest.json_mut(), &patch);
            [WriteKind::Change, WriteKind::Delete]
                .map(|write| config.check_still_allowed(Some(&latest), None, write).is_ok())
        };
        assert_eq!(allowed(json!({"status": {"phase": "Running"}})), [true, true]);
        assert_eq!(allowed(json!({"metadata": {"annotations": {keys::HOLD: "true"}}})), [false, false]);
        assert_eq!(allowed(json!({"metadata": {"generation": 2}})), [true, false]);
        assert_eq!(allowed(json!({"metadata": {"finalizers": ["orphan"]}})), [true, false]);
        assert_eq!(
            allowed(json!({"metadata": {"generation": 2}, "spec": {"managementState": "Unmanaged"}})),
            [false, false]
        );
        assert_eq!(allowed(json!({"metadata": {"uid": "another"}})), [false, false]);
    }
}
