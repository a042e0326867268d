//! Which provider a cluster's machines run on.

use davit_sdk::prelude::*;

pub(crate) const NAMESPACE: &str = "kube-system";
const NAME: &str = "cluster-config-v1";
const KEY: &str = "install-config";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Provider {
    Aws,
    Libvirt,
    OpenStack,
}

/// The ConfigMap in which OpenShift's installer leaves its configuration.
pub(crate) fn source() -> ObjectRef {
    ObjectRef::new("v1", "ConfigMap", NAME).in_namespace(NAMESPACE)
}

/// Builds the installer's ConfigMap with this install-config, for examples and tests.
pub(crate) fn config_map(install_config: &str) -> Object {
    object!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": NAME, "namespace": NAMESPACE},
        "data": {KEY: install_config},
    })
}

/// The provider that the cluster was installed on.
pub(crate) fn look_up(cx: &Context) -> Result<Provider> {
    let found = cx.get(&source()).ok_or_else(|| "does not exist".to_owned());
    found.and_then(|config_map| named_in(&config_map)).map_err(|cause| {
        let way_out = "mend that, or set values.provider to aws, libvirt or openstack";
        Error::new("ProviderUnknown", format!("ConfigMap {NAMESPACE}/{NAME} {cause}; {way_out}"))
    })
}

/// An install-config holds a pull secret, so an error quotes nothing but the keys under `platform`.
fn named_in(config_map: &Object) -> Result<Provider, String> {
    let text = config_map["data"][KEY].as_str().ok_or_else(|| format!("has no key {KEY}"))?;
    let config = davit_yaml::value_of_text(text).map_err(|error| format!("has a bad {KEY}: {error}"))?;
    let platforms = config["platform"].as_object().into_iter().flatten();
    let names: Vec<_> = platforms.filter(|(_, set)| !set.is_null()).map(|(name, _)| name.as_str()).collect();
    match names[..] {
        [] => Err("names no platform".into()),
        [name] => {
            Provider::deserialize(json!(name)).map_err(|_| format!("names the unsupported platform {name}"))
        }
        _ => Err(format!("names several platforms ({})", names.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use davit_sdk::testing::Host;

    use super::*;
    use crate::MachineApi;

    #[test]
    fn the_provider_is_the_one_platform_that_is_set() {
        let config = "pullSecret: x\nplatform:\n  aws:\n  libvirt:\n    URI: qemu:///system\n";
        assert_eq!(named_in(&config_map(config)), Ok(Provider::Libvirt));
    }

    #[test]
    fn every_other_install_config_is_refused_with_its_cause() {
        for (config, cause) in [
            ("", "names no platform"),
            ("platform: aws", "names no platform"),
            ("platform: {gcp: {}}", "names the unsupported platform gcp"),
            ("platform: {aws: {}, openstack: {}}", "names several platforms (aws, openstack)"),
        ] {
            assert_eq!(named_in(&config_map(config)).unwrap_err(), cause);
        }
        assert_eq!(named_in(&object!({})).unwrap_err(), "has no key install-config");
    }

    #[test]
    fn broken_yaml_is_reported_without_the_pull_secret() {
        let cause = named_in(&config_map("a: 1\npullSecret: [hunter2")).unwrap_err();
        assert!(
            cause.starts_with("has a bad install-config: line ") && !cause.contains("hunter2"),
            "{cause}"
        );
    }

    #[test]
    fn a_missing_config_map_is_named_with_the_way_out() {
        assert_eq!(
            look_up(&Host::of::<MachineApi>().context()).unwrap_err().message,
            "ConfigMap kube-system/cluster-config-v1 does not exist; \
             mend that, or set values.provider to aws, libvirt or openstack"
        );
    }
}
