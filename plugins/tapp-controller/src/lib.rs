//! Installs tapp-controller, which runs TKE's TApp workloads. See docs/tapp-controller.md.

mod objects;
mod schema;
#[cfg(test)]
mod tests;
mod values;

use davit_sdk::prelude::*;

use crate::values::{NAME, Rbac, TappController};

/// The only namespace for which the certificate in the image is valid.
const CERTIFIED_NAMESPACE: &str = "kube-system";

impl Plugin for TappController {
    fn describe() -> Description {
        description!()
            .versions(["v1.0.0", "v1.1.0", "v1.1.1", "v1.2.1"])
            .default_namespace(CERTIFIED_NAMESPACE)
            .writes(Rule::kinds(["ServiceAccount", "Service", "Deployment.apps"]).in_target_namespace())
            .writes(Rule::kinds([
                "ClusterRole.rbac.authorization.k8s.io",
                "ClusterRoleBinding.rbac.authorization.k8s.io",
                "CustomResourceDefinition.apiextensions.k8s.io",
                "ValidatingWebhookConfiguration.admissionregistration.k8s.io",
            ]))
            .example(Example::new("defaults"))
            .example(Example::new("self-registering").values(json!({"registration": "self"})))
            .example(Example::new("confined").values(json!({
                "registry": "registry.example.com/tke",
                "rbac": "minimal",
                "registration": "host",
                "resources": {"requests": {"cpu": "100m"}, "limits": {"memory": "256Mi"}},
                "nodeSelector": {"kubernetes.io/os": "linux"},
                "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}],
            })))
    }

    fn render(&self, cx: &Context) -> Result<Vec<Object>> {
        let namespace = cx.target_namespace();
        let registers_itself = self.registers_itself(cx);
        if registers_itself && namespace != CERTIFIED_NAMESPACE {
            let message = format!(
                "the pod would register a webhook whose certificate is valid only in {CERTIFIED_NAMESPACE}, \
                 not in {namespace}; install it in {CERTIFIED_NAMESPACE}, or set registration to `host`"
            );
            return Err(Error::invalid_value("registration", message));
        }

        let mut all = vec![objects::service_account(&namespace)];
        let role = match self.rbac {
            Rbac::ClusterAdmin => "cluster-admin",
            Rbac::Minimal => {
                all.push(objects::minimal_role(registers_itself));
                NAME
            }
        };
        all.extend([
            objects::binding(role, &namespace),
            objects::deployment(self, cx),
            objects::service(&namespace),
            if registers_itself { objects::webhook(cx) } else { objects::crd(cx) },
        ]);
        Ok(all)
    }

    fn health(&self, cx: &Context, objects: &[Observation]) -> Result<Report> {
        let Some(deployment) = objects.iter().find(|object| object.is("Deployment", NAME)) else {
            return Ok(Report::new());
        };
        let report = Report::new().deployment("Controller", deployment);
        // Until the rollout ends, an older pod may be the one that runs.
        Ok(if deployment.is_healthy() { report.version(NAME, cx.version()) } else { report })
    }

    fn upgrade(&self, cx: &Context, previous: &Previous) -> Result<Plan> {
        let patch = previous.find("Deployment", NAME).and_then(|live| image_patch(live, &self.image(cx)));
        Ok(patch.into_iter().fold(Plan::new(), Plan::before_apply))
    }
}

/// Sets the controller's image, unless it has that image. Others may have added containers, so it is
/// found by name, and the patch fails rather than hit another container if the list changes meanwhile.
fn image_patch(deployment: &Object, image: &str) -> Option<Action> {
    const CONTAINERS: &str = "/spec/template/spec/containers";
    let containers = deployment.items(CONTAINERS);
    let index = containers.iter().position(|container| container["name"] == NAME)?;
    let patch = json!([
        {"op": "test", "path": format!("{CONTAINERS}/{index}/name"), "value": NAME},
        {"op": "replace", "path": format!("{CONTAINERS}/{index}/image"), "value": image},
    ]);
    (containers[index]["image"] != image).then(|| Action::JsonPatch(deployment.reference(), patch))
}

export!(TappController);
