//! The order in which to take a release from Flux.
//!
//! Deleting a HelmRelease uninstalls its release unless it is suspended. A Kustomization may undo the
//! suspension, prune the HelmRelease, or create it again.

use davit_api::is_object_name;
use davit_engine::k8s::{Object, ObjectRef};
use serde_json::json;

use crate::import::conversion::Conversion;
use crate::import::hand_over::{Place, Step};

pub(super) fn steps(
    conversion: &Conversion,
    helm_release: &Object,
    kustomization: Option<&ObjectRef>,
    storage_namespace: &str,
) -> Vec<Step> {
    let kubectl = |verb, resource: &str, namespace, flags: &[&str]| {
        conversion.command(Place::Source, &[&["kubectl", verb, resource, "-n", namespace], flags].concat())
    };
    let (resource, namespace) =
        (format!("helmreleases.helm.toolkit.fluxcd.io/{}", helm_release.name()), helm_release.namespace());
    let mut patch = json!({"spec": {"suspend": true}});
    let mut first =
        "Suspend the HelmRelease. Deleting one that is not suspended uninstalls the release.".to_owned();
    let removal = match (kustomization, super::helm_release_of(helm_release)) {
        (Some(owner), _) => {
            patch["metadata"]["annotations"] = json!({
                "kustomize.toolkit.fluxcd.io/reconcile": "disabled",
                "kustomize.toolkit.fluxcd.io/prune": "disabled",
            });
            first += &format!(" The annotations keep {owner} from resuming or pruning it.");
            format!(
                "Remove the HelmRelease from the files of {owner}, and wait until that has applied the commit. Leave \
                 the Namespace and whatever else the release needs there, or they will be pruned."
            )
        }
        (None, owner) => {
            let owner = owner.map_or("whatever applies it".into(), |owner| format!("the chart of {owner}"));
            first += &format!(" Set `suspend: true` in {owner} too, or that may resume it.");
            format!("Remove the HelmRelease from {owner}, so that it is not created again.")
        }
    };
    // A Kustomization removes the fields that kubectl's own field manager has set.
    let flags = ["--field-manager=flux-client-side-apply", "--type=merge", "-p", &patch.to_string()];
    let suspend = kubectl("patch", &resource, namespace, &flags);
    let is_suspended =
        kubectl("wait", &resource, namespace, &["--for=jsonpath={.spec.suspend}=true", "--timeout=5s"]);
    let mut delete = vec![format!("{is_suspended} && {}", kubectl("delete", &resource, namespace, &[]))];
    // Flux leaves the HelmChart that it made for a suspended HelmRelease.
    if let Some((namespace, name)) = helm_release.text("/status/helmChart").split_once('/')
        && is_object_name(namespace)
    {
        delete.push(kubectl(
            "delete",
            &format!("helmcharts.source.toolkit.fluxcd.io/{name}"),
            namespace,
            &[],
        ));
    }

    let mut steps = vec![Step::new(first, [suspend])];
    steps.extend(conversion.adoption_steps());
    steps.push(Step::new(format!("{removal} Other HelmReleases must no longer name it in dependsOn."), []));
    steps.push(Step::new(
        "Delete the HelmRelease, if it is still there, and only while it is suspended.",
        delete,
    ));
    let place = if helm_release.at("/spec/kubeConfig").is_null() { Place::Source } else { Place::Remote };
    steps.extend(conversion.last_steps(place, "Secret", storage_namespace));
    steps
}
