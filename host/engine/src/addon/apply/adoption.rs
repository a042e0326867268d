//! Adoption: whether a new revision may take over objects that are already in the cluster.

use davit_api::{AddonSpec, Problem, Reason, keys};
use serde_json::Value;

use crate::addon::ownership::Claim;
use crate::k8s::Object;
use crate::render::manifest::options::is_crd;
use crate::text::join_first;

/// The annotation in which OpenShift names the pull secret that it has generated for a ServiceAccount.
const OPENSHIFT_PULL_SECRET: &str = "openshift.io/internal-registry-pull-secret-ref";

/// What an Addon may do with one live object that it renders.
#[derive(Debug, PartialEq)]
pub(crate) enum AdoptionDecision {
    /// There is nothing to adopt: the object is the Addon's own, a namespace that it can share, or one that
    /// Kubernetes creates in every namespace.
    Granted,
    /// It takes over an object that an Addon of the same plugin orphaned.
    Resumed,
    /// It takes the object from whoever installed it.
    Adopted,
    Refused(Problem),
}

/// What the user has allowed, and what the hub knows.
pub(crate) struct AdoptionPolicy<'a> {
    pub(crate) spec: &'a AddonSpec,
    /// Whether `davit.dev/take-over` names the unknown revision that applied the object.
    pub(crate) forced: bool,
    pub(crate) has_history: bool,
}

impl AdoptionPolicy<'_> {
    /// `owner_is_gone` means that the object's owner annotation names an Addon that is known not to exist.
    pub(crate) fn admit(
        &self,
        rendered: &Object,
        live: &Object,
        claim: &Claim,
        owner_is_gone: bool,
    ) -> AdoptionDecision {
        let adopt = self.spec.adopt;
        match claim {
            Claim::Ours => AdoptionDecision::Granted,
            Claim::Unmarked if is_namespace_default(live) => AdoptionDecision::Granted,
            Claim::Orphaned(plugin) if *plugin == self.spec.plugin => AdoptionDecision::Resumed,
            // A hub restored from an old backup must not undo newer work just because `adopt` was left on.
            Claim::UnknownRevision(_) if self.forced || (adopt && !self.has_history) => {
                AdoptionDecision::Adopted
            }
            Claim::Unmarked | Claim::Orphaned(_) if adopt => AdoptionDecision::Adopted,
            Claim::Another(_) if adopt && owner_is_gone => AdoptionDecision::Adopted,
            Claim::Unmarked | Claim::Orphaned(_) | Claim::Another(_) if is_shared(rendered, live) => {
                AdoptionDecision::Granted
            }
            _ => AdoptionDecision::Refused(conflict(live, claim)),
        }
    }
}

/// Tells a WorkloadRollout whether it may take over a workload, in place of whatever the plugin claims.
pub(crate) fn pass_on_adopt(object: &mut Object, spec: &AddonSpec) {
    let path = ["metadata", "annotations", keys::ADOPT];
    object.remove(&path);
    if spec.adopt && object.is("davit.dev", "WorkloadRollout") {
        object.set(&path, "true");
    }
}

/// A namespace that already is as rendered needs no owner: many addons may use it, and none deletes it.
pub(crate) fn is_shared(rendered: &Object, live: &Object) -> bool {
    let agrees = |pointer| {
        let mut wanted = rendered.at(pointer).as_object().into_iter().flatten();
        wanted.all(|(key, value)| {
            let actual = &live.at(pointer)[key];
            key.starts_with("davit.dev/") || actual == value || (value.is_null() && actual == "")
        })
    };
    rendered.is("", "Namespace") && agrees("/metadata/labels") && agrees("/metadata/annotations")
}

/// Whether `live` is an object that Kubernetes creates in each new namespace, still as it was created. Such an
/// object appears at any moment after Davit has created the namespace, and holds nothing of anyone's.
pub(crate) fn is_namespace_default(live: &Object) -> bool {
    let has_only = |pointer, allowed: &[&str]| {
        live.at(pointer).as_object().into_iter().flatten().all(|(key, _)| allowed.contains(&key.as_str()))
    };
    let is_default_account = live.is("", "ServiceAccount") && live.name() == "default";
    // These namespaces are never an addon's own.
    let is_built_in = live.namespace() == "default" || live.namespace().starts_with("kube-");
    (is_default_account || is_root_ca(live))
        && !is_built_in
        && has_only("", &["apiVersion", "kind", "metadata", "data", "secrets", "imagePullSecrets"])
        && live.items("/secrets").iter().chain(live.items("/imagePullSecrets")).all(is_generated_secret)
        && has_only("/data", &["ca.crt"])
        && has_only("/metadata/labels", &[])
        && has_only("/metadata/annotations", &["kubernetes.io/description", OPENSHIFT_PULL_SECRET])
}

/// Whether `reference` names a Secret that Kubernetes before 1.24, or OpenShift, generates for the
/// ServiceAccount `default`. A generated name ends in five random characters.
fn is_generated_secret(reference: &Value) -> bool {
    let name = reference["name"].as_str().unwrap_or_default();
    matches!(name.rsplit_once('-'), Some(("default-token" | "default-dockercfg", random)) if random.len() == 5)
}

/// Whether this is the ConfigMap in which Kubernetes publishes the cluster's CA certificate.
pub(crate) fn is_root_ca(object: &Object) -> bool {
    object.is("", "ConfigMap") && object.name() == "kube-root-ca.crt"
}

/// Why an Addon cannot have `live`.
pub(crate) fn conflict(live: &Object, claim: &Claim) -> Problem {
    let target = live.reference();
    match claim {
        Claim::UnknownRevision(mark) => Reason::UnknownRevision.because(format!(
            "{target} was applied by revision {mark}, which this hub does not have; restore a newer backup, \
             or to take it over, annotate the Addon with {}={mark}",
            keys::TAKE_OVER
        )),
        Claim::Another(owner) => Reason::Conflict.because(format!(
            "{target} belongs to the Addon {}/{} (installation {}); remove it there, or if that Addon is gone, set spec.adopt",
            owner.namespace, owner.name, owner.installation
        )),
        _ => Reason::Conflict.because(format!("{target} exists and is not this Addon's; delete it, or set spec.adopt to take it over")),
    }
}

/// Why a `run-job` step cannot have the name of `live`. To adopt that Job would be to delete it.
pub(crate) fn job_conflict(live: &Object) -> Problem {
    let target = live.reference();
    Reason::Conflict
        .because(format!("{target} is not this Addon's, and a step runs a Job of that name; delete it"))
}

/// The server refuses a CRD that drops a version in which objects may still be stored.
pub(crate) fn check_stored_versions(rendered: &Object, live: &Object) -> Result<(), Problem> {
    let is_offered =
        |stored: &&Value| rendered.items("/spec/versions").iter().any(|version| version["name"] == **stored);
    let dropped: Vec<_> =
        live.items("/status/storedVersions").iter().filter(|stored| !is_offered(stored)).collect();
    if !is_crd(&live.reference()) || dropped.is_empty() {
        return Ok(());
    }
    Err(Reason::StoredVersionDropped.because(format!(
        "{} would lose version {}, in which objects may be stored; rewrite them in a version that stays, \
         then remove it from the CRD's status.storedVersions",
        live.reference(),
        join_first(dropped, ", ")
    )))
}

/// Whether a changed `spec.template` replaces running pods.
pub(crate) fn runs_pods(object: &Object) -> bool {
    object.group() == "apps" && object.at("/spec/template").is_object()
}

/// Refuses an adoption that would restart pods. `fresh` is the rendered workload with the server's defaults.
pub(crate) fn check_pod_template(live: &Object, fresh: &Object, version: &str) -> Result<(), Problem> {
    let mut running = live.clone();
    let annotations = ["spec", "template", "metadata", "annotations"];
    running.remove(&[&annotations[..], &["kubectl.kubernetes.io/restartedAt"]].concat());
    let mut changes = Vec::new();
    differences("spec.template", running.at("/spec/template"), fresh.at("/spec/template"), &mut changes);
    if changes.is_empty() {
        return Ok(());
    }
    Err(Reason::AdoptionRestartsPods.because(format!(
        "adopting {} would restart its pods: {}; make the values match, or annotate the Addon with {}={version}",
        live.reference(),
        join_first(changes, "; "),
        keys::FORCE
    )))
}

fn differences(path: &str, old: &Value, new: &Value, found: &mut Vec<String>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
            for key in keys.collect::<std::collections::BTreeSet<_>>() {
                differences(&format!("{path}.{key}"), &old[key], &new[key], found);
            }
        }
        (Value::Array(before), Value::Array(after)) => {
            for index in 0..before.len().max(after.len()) {
                differences(&format!("{path}[{index}]"), &old[index], &new[index], found);
            }
        }
        // Environment variables and arguments may hold passwords, so their values are not shown.
        _ if [".env", ".args", ".command"].iter().any(|field| path.contains(field)) => {
            found.push(format!("{path} differs"))
        }
        _ => found.push(format!("{path} is {old} and would be {new}")),
    }
}

/// The namespace and name of the Helm release that installed `live`.
pub(crate) fn helm_release(live: &Object) -> Option<(String, String)> {
    let annotation = |key| live.annotation(key).map(str::to_owned);
    annotation("meta.helm.sh/release-namespace").zip(annotation("meta.helm.sh/release-name"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::addon::ownership::Mark;
    use crate::testing::object;

    fn admit(path: &str, claim: Claim, adopt: bool, has_history: bool) -> AdoptionDecision {
        let spec = AddonSpec { plugin: "p".into(), adopt, ..AddonSpec::default() };
        let object = object(path, json!({}));
        AdoptionPolicy { spec: &spec, forced: false, has_history }.admit(&object, &object, &claim, false)
    }

    #[test]
    fn a_strangers_object_is_taken_only_on_request() {
        assert!(matches!(
            admit("v1/ConfigMap/c", Claim::Unmarked, false, false),
            AdoptionDecision::Refused(_)
        ));
        assert_eq!(admit("v1/ConfigMap/c", Claim::Unmarked, true, false), AdoptionDecision::Adopted);
        assert_eq!(
            admit("v1/ConfigMap/c", Claim::Orphaned("p".into()), false, false),
            AdoptionDecision::Resumed
        );
        assert_eq!(admit("v1/Namespace/n", Claim::Unmarked, false, false), AdoptionDecision::Granted);
    }

    #[test]
    fn what_kubernetes_puts_in_a_namespace_is_free_until_someone_changes_it() {
        let (account, root_ca) = ("v1/ServiceAccount/default", "v1/ConfigMap/kube-root-ca.crt");
        let published =
            json!({"data": {"ca.crt": "x"}, "metadata": {"annotations": {"kubernetes.io/description": "x"}}});
        let pull_secret = json!({"name": "default-dockercfg-9qz4m"});
        let on_openshift = json!({
            "metadata": {"annotations": {"openshift.io/internal-registry-pull-secret-ref": pull_secret["name"]}},
            "secrets": [pull_secret],
            "imagePullSecrets": [pull_secret],
        });
        for (path, fields, is_free) in [
            (account, json!({}), true),
            (root_ca, published, true),
            (account, json!({"secrets": [{"name": "default-token-x7k2p"}]}), true),
            (account, on_openshift, true),
            (account, json!({"secrets": [{"name": "default-token-x7k2p"}, {"name": "theirs"}]}), false),
            (account, json!({"imagePullSecrets": [{"name": "default-dockercfg-theirs"}]}), false),
            (account, json!({"imagePullSecrets": [{"name": "theirs"}]}), false),
            (account, json!({"metadata": {"annotations": {"role": "theirs"}}}), false),
            (account, json!({"metadata": {"namespace": "kube-system"}}), false),
            ("v1/ServiceAccount/other", json!({}), false),
        ] {
            let (spec, live) = (AddonSpec::default(), object(path, fields));
            let policy = AdoptionPolicy { spec: &spec, forced: false, has_history: false };
            let decision = policy.admit(&live, &live, &Claim::Unmarked, false);
            assert_eq!(decision == AdoptionDecision::Granted, is_free, "{}", live.json());
        }
    }

    #[test]
    fn adopt_does_not_let_a_stale_hub_undo_newer_work() {
        let unknown = || Claim::UnknownRevision(Mark { lineage: "x".into(), number: 9 });
        assert_eq!(admit("v1/ConfigMap/c", unknown(), true, false), AdoptionDecision::Adopted);
        assert!(matches!(admit("v1/ConfigMap/c", unknown(), true, true), AdoptionDecision::Refused(_)));
    }

    #[test]
    fn a_changed_pod_template_is_shown_without_its_variables() {
        let workload = |image, password, annotations: Value| {
            let pod = json!({"containers": [{"image": image, "env": [{"value": password}]}]});
            object(
                "apps/v1/Deployment/d",
                json!({"spec": {"template": {"metadata": annotations, "spec": pod}}}),
            )
        };
        let live =
            workload("a", "hunter2", json!({"annotations": {"kubectl.kubernetes.io/restartedAt": "then"}}));
        assert_eq!(check_pod_template(&live, &workload("a", "hunter2", json!({})), "v1"), Ok(()));
        let message =
            check_pod_template(&live, &workload("b", "other", json!({})), "v1").unwrap_err().message;
        assert!(
            message.contains(
                r#"env[0].value differs; spec.template.spec.containers[0].image is "a" and would be "b""#
            ),
            "{message}"
        );
    }
}
