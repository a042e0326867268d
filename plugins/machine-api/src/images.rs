//! The controllers' images.

use davit_sdk::prelude::*;

use crate::provider::Provider;

pub(crate) const VERSION: &str = "v4.0.0";

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Images {
    /// The machine controllers for AWS.
    #[serde(rename = "clusterAPIControllerAWS")]
    aws: Image,
    /// The machine controllers for libvirt.
    #[serde(rename = "clusterAPIControllerLibvirt")]
    libvirt: Image,
    /// The machine controllers for OpenStack.
    #[serde(rename = "clusterAPIControllerOpenStack")]
    openstack: Image,
    /// The node link and health check controllers, for every provider.
    #[serde(rename = "machineAPIOperator")]
    pub(crate) operator: Image,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Image(#[schemars(regex(pattern = r"^\S+$"))] String);

impl Default for Images {
    fn default() -> Self {
        let image = |name: &str| Image(format!("docker.io/openshift/origin-{name}:{VERSION}"));
        Self {
            aws: image("aws-machine-controllers"),
            libvirt: image("libvirt-machine-controllers"),
            openstack: image("openstack-machine-controllers"),
            operator: image("machine-api-operator"),
        }
    }
}

impl Images {
    pub(crate) fn of(&self, provider: Provider) -> &Image {
        match provider {
            Provider::Aws => &self.aws,
            Provider::Libvirt => &self.libvirt,
            Provider::OpenStack => &self.openstack,
        }
    }
}
