//! Installs OpenShift's machine controllers. See docs/machine-api.md.

mod images;
mod objects;
mod provider;
mod rollout;

use davit_sdk::prelude::*;

use crate::images::{Images, VERSION};
use crate::provider::Provider;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct MachineApi {
    /// Where machines run. Unless set, it is read from the cluster's install-config.
    provider: Option<Provider>,
    /// The controllers' images, under the keys of the operator's images.json.
    images: Images,
}

impl Plugin for MachineApi {
    fn describe() -> Description {
        description!()
            .versions([VERSION])
            .default_namespace("openshift-cluster-api")
            .writes(Rule::kinds(["ServiceAccount", "Deployment.apps"]).in_target_namespace())
            .writes(Rule::kinds([
                "ClusterRole.rbac.authorization.k8s.io",
                "ClusterRoleBinding.rbac.authorization.k8s.io",
            ]))
            .reads(Rule::kinds(["ConfigMap"]).in_namespace(provider::NAMESPACE))
            .example(
                Example::new("looked-up").given(provider::config_map("platform: {aws: {region: eu-west-1}}")),
            )
            .example(Example::new("chosen").values(json!({
                "provider": "openstack",
                "images": {"machineAPIOperator": "registry.example.com/machine-api-operator:v4.0.1"},
            })))
    }

    fn render(&self, cx: &Context) -> Result<Vec<Object>> {
        let provider = self.provider.map_or_else(|| provider::look_up(cx), Ok)?;
        let namespace = cx.target_namespace();
        Ok(vec![
            objects::service_account(&namespace),
            objects::role(),
            objects::binding(&namespace),
            objects::deployment(&namespace, self.images.of(provider), &self.images.operator),
        ])
    }

    fn health(&self, cx: &Context, objects: &[Observation]) -> Result<Report> {
        let deployment = objects.iter().find(|object| object.is("Deployment", objects::DEPLOYMENT));
        let report = deployment.map_or_else(Report::new, |found| rollout::report(found, &cx.version()));
        Ok(if self.provider.is_none() { report.related(provider::source()) } else { report })
    }
}

export!(MachineApi);

#[cfg(test)]
mod tests {
    use davit_sdk::testing::{Host, with_values};

    use super::*;

    fn images(values: Value, host: &Host) -> Vec<Value> {
        let objects = with_values::<MachineApi>(values).unwrap().render(&host.context()).unwrap();
        let containers = objects[3].items("/spec/template/spec/containers");
        containers.iter().map(|container| container["image"].clone()).collect()
    }

    #[test]
    fn each_provider_gets_its_own_controllers_and_the_shared_ones() {
        let shared = "docker.io/openshift/origin-machine-api-operator:v4.0.0";
        for provider in ["aws", "libvirt", "openstack"] {
            let own = &format!("docker.io/openshift/origin-{provider}-machine-controllers:v4.0.0");
            let found = images(json!({"provider": provider}), &Host::of::<MachineApi>());
            assert_eq!(found, [own, own, shared, shared]);
        }
    }

    #[test]
    fn values_win_over_the_install_config() {
        let host = Host::of::<MachineApi>().given(provider::config_map("platform: {aws: {}}"));
        let chosen = json!({"clusterAPIControllerLibvirt": "own:1", "machineAPIOperator": "shared:1"});
        let found = images(json!({"provider": "libvirt", "images": chosen}), &host);
        assert_eq!(found, ["own:1", "own:1", "shared:1", "shared:1"]);
    }
}
