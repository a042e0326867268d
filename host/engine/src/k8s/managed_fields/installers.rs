//! Tells the field managers that installed an object from the controllers that act on it.
//!
//! Common tools are known by name. Any other is known by what it owns: an installer has set much of what the
//! addon renders, and a controller sets what the addon leaves open.

use serde_json::Value;

use super::entry::{FIELD_MANAGER, child, entries, is_on_main_resource, keys_of, manager};
use crate::k8s::object::Object;

/// The beginnings of their field managers' names, in lower case.
const TOOLS: [&str; 7] = [
    "helm",
    "kustomize-controller",
    "argocd-controller",
    "argocd-application-controller",
    "terraform",
    "pulumi",
    "kapp",
];
/// The kubectl commands that send a whole manifest. Server-side apply has the plain name.
const KUBECTL_INSTALLS: [&str; 4] =
    ["kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace"];
/// The first apply to an object with no `managedFields` gives this manager every field, a controller's too. So it
/// is no installer, and an upgrade takes from it only the fields that it drops.
pub(super) const BEFORE_FIRST_APPLY: &str = "before-first-apply";
const LAST_APPLIED: &str = "f:kubectl.kubernetes.io/last-applied-configuration";

/// The entries of `live` that an adoption as `rendered` takes over.
pub(super) fn on_adoption<'l>(live: &'l Object, rendered: &Object) -> Vec<&'l Value> {
    let (candidates, most) = candidates(live, rendered);
    let is_installer = |(entry, owned): &&(&Value, usize)| {
        is_tool(entry)
            || KUBECTL_INSTALLS.contains(&manager(entry))
            || !entry["fieldsV1"]["f:metadata"]["f:annotations"][LAST_APPLIED].is_null()
            || (entry["operation"] == "Apply" && owned * 2 > most)
    };
    let mut found: Vec<_> = candidates.iter().filter(is_installer).map(|(entry, _)| *entry).collect();
    // Most controllers write with updates too, so an unknown one counts only where nobody else can have
    // created the object.
    let may_be_creator = |entry: &Value| [FIELD_MANAGER, BEFORE_FIRST_APPLY].contains(&manager(entry));
    if found.is_empty() && !entries(live).iter().any(may_be_creator) {
        let others = candidates.iter().filter(|(entry, owned)| *owned > 0 && !is_kubectl(entry));
        found.extend(others.filter(|(_, owned)| owned * 2 > most).map(|(entry, _)| *entry).next());
    }
    // Removing the annotation of `kubectl rollout restart` would restart the pods again.
    let edits =
        candidates.iter().filter(|(entry, _)| is_kubectl(entry) && manager(entry) != "kubectl-rollout");
    found.extend(edits.map(|(entry, _)| *entry));
    found
}

/// The entries of former installers that still share most of `rendered` with Davit, and so would keep the
/// fields that an upgrade drops. An adoption by Davit 0.1.0 left those of all but kubectl and Helm.
pub(super) fn on_upgrade<'l>(live: &'l Object, rendered: &Object) -> Vec<&'l Value> {
    let (candidates, most) = candidates(live, rendered);
    let is_installer = |(entry, owned): &(&Value, usize)| {
        owned * 2 > most && !is_kubectl(entry) && (is_tool(entry) || entry["operation"] == "Apply")
    };
    candidates.into_iter().filter(is_installer).map(|(entry, _)| entry).collect()
}

/// The entries that may be an installer's, each with the number of rendered fields that it owns. Also the
/// highest such number of any entry.
fn candidates<'l>(live: &'l Object, rendered: &Object) -> (Vec<(&'l Value, usize)>, usize) {
    let on_main = entries(live).iter().filter(|entry| is_on_main_resource(entry));
    let mut counted: Vec<_> =
        on_main.map(|entry| (entry, count_owned(&entry["fieldsV1"], rendered.json()))).collect();
    let most = counted.iter().map(|(_, owned)| *owned).max().unwrap_or(0);
    let never_installers = [FIELD_MANAGER, BEFORE_FIRST_APPLY, "kube-controller-manager"];
    counted.retain(|(entry, _)| !never_installers.contains(&manager(entry)));
    (counted, most)
}

fn count_owned(fields: &Value, rendered: &Value) -> usize {
    let count = |key: &String| {
        let value = child(rendered, if key == "f:stringData" { "f:data" } else { key })?;
        let is_leaf = keys_of(&fields[key]).next().is_none();
        Some(if is_leaf { 1 } else { count_owned(&fields[key], value) })
    };
    keys_of(fields).filter_map(count).sum()
}

fn is_tool(entry: &Value) -> bool {
    let name = manager(entry).to_ascii_lowercase();
    TOOLS.iter().any(|tool| name.starts_with(tool))
}

fn is_kubectl(entry: &Value) -> bool {
    manager(entry).starts_with("kubectl")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::tests::{PORT_443, live, port, wanted};
    use super::*;

    fn names(entries: Vec<&Value>) -> Vec<&str> {
        entries.into_iter().map(manager).collect()
    }

    fn whole() -> Value {
        json!({"f:selector": {}, "f:ports": port(PORT_443), "f:dropped": {}})
    }

    #[test]
    fn any_applier_is_an_installer_and_a_controller_is_not() {
        for operation in ["Apply", "Update"] {
            for installer in ["helm-controller", "argocd-controller", "Terraform", "home-made"] {
                let live = live(&[
                    ("injector", "Apply", json!({"f:injected": {}})),
                    ("mesh", "Apply", json!({"f:selector": {}})),
                    ("balancer", "Update", json!({"f:selector": {}, "f:class": {}})),
                    (installer, operation, whole()),
                ]);
                assert_eq!(names(on_adoption(&live, &wanted())), [installer], "{operation}");
            }
        }
    }

    #[test]
    fn a_controller_that_changed_every_rendered_field_is_no_installer() {
        for installer in ["helm", FIELD_MANAGER] {
            let live = live(&[(installer, "Update", json!({"f:old": {}})), ("operator", "Update", whole())]);
            assert!(!names(on_adoption(&live, &wanted())).contains(&"operator"), "{installer}");
        }
    }

    #[test]
    fn an_adoption_leaves_the_fields_that_nobody_is_known_to_have_set() {
        let unknown = (BEFORE_FIRST_APPLY, "Update", whole());
        for other in [("davit", "Apply", whole()), ("operator", "Update", whole())] {
            let live = live(&[unknown.clone(), other]);
            assert_eq!(names(on_adoption(&live, &wanted())), [""; 0]);
        }
    }

    #[test]
    fn an_upgrade_takes_over_only_from_an_installer_that_shares_the_object() {
        let live = live(&[
            ("davit", "Apply", whole()),
            ("helm-controller", "Update", whole()),
            ("kustomize-controller", "Apply", json!({"f:added": {}})),
            ("kubectl", "Apply", whole()),
        ]);
        assert_eq!(names(on_upgrade(&live, &wanted())), ["helm-controller"]);
    }
}
