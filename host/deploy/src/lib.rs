//! Davit's install manifests. A test checks that the Helm chart in `chart/` renders the same objects.

use serde_json::json;
use sha2::{Digest, Sha256};

/// The image name that `make image` uses. No registry serves it, so a cluster can never pull somebody else's
/// image under this name.
pub const LOCAL_IMAGE: &str = concat!("localhost/davit:", env!("CARGO_PKG_VERSION"));
/// The ConfigMap, in the host's namespace, that is mounted as a plugin directory.
pub const PLUGIN_CONFIG_MAP: &str = "davit-plugins";

const TRUSTED_ROOT_FLAG: &str = "--trusted-root=/etc/davit/sigstore/trusted_root.json";
const TRUSTED_ROOT_MOUNT: &str =
    "\n            - {name: trusted-root, mountPath: /etc/davit/sigstore, readOnly: true}";
const TRUSTED_ROOT_VOLUME: &str = "\n        - {name: trusted-root, configMap: {name: davit-trusted-root}}";
const CONFIG_FLAG: &str = "--config=/etc/davit/host-config/config.yaml";
const CONFIG_MOUNT: &str =
    "\n            - {name: host-config, mountPath: /etc/davit/host-config, readOnly: true}";

/// What differs between installations.
#[derive(Debug, Clone)]
pub struct Installation {
    /// The host's namespace, which must be a DNS label.
    pub namespace: String,
    /// The host's image.
    pub image: Image,
    /// Leaves out the ClusterRoleBinding that lets the host install addons on the hub itself.
    pub hub_only: bool,
    /// Makes the host keep a TargetCluster for each Cluster API Cluster, and gives it the rights to.
    pub cluster_api: bool,
    /// A PersistentVolumeClaim to mount as a plugin directory.
    pub plugin_claim: Option<String>,
    /// The text of the Sigstore trusted root that keyless signatures are verified against.
    pub trusted_root: Option<String>,
    /// A Secret whose key `config.yaml` is the file of `--config`.
    pub config_secret: Option<String>,
    /// A Secret whose keys become the host's environment variables.
    pub env_secret: Option<String>,
    /// Further arguments of `davit run`.
    pub arguments: Vec<String>,
}

/// An image reference, restricted to characters that are safe inside a quoted YAML string.
#[derive(Debug, Clone)]
pub struct Image(String);

impl std::str::FromStr for Image {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-:/@[]".contains(&byte);
        let is_valid = !text.is_empty() && text.bytes().all(is_allowed) && !text.contains("//");
        is_valid
            .then(|| Self(text.into()))
            .ok_or("write it like registry.example.com/davit:1.0, with no scheme")
    }
}

/// The CustomResourceDefinitions, as YAML.
pub fn crds() -> Result<String, davit_yaml::Error> {
    davit_api::crds().iter().map(|crd| Ok(format!("---\n{}", davit_yaml::to_string(crd)?))).collect()
}

impl Installation {
    /// Every object, as YAML, in the order in which to apply or to delete them.
    pub fn manifests(&self) -> Result<String, davit_yaml::Error> {
        let with_root = |text| if self.trusted_root.is_some() { text } else { "" };
        let templates = [
            include_str!("../manifests/namespace.yaml"),
            include_str!("../manifests/rights.yaml"),
            if self.hub_only { "" } else { include_str!("../manifests/local-addons.yaml") },
            if self.cluster_api { include_str!("../manifests/cluster-api.yaml") } else { "" },
            with_root(include_str!("../manifests/trusted-root.yaml")),
            include_str!("../manifests/host.yaml"),
            include_str!("../manifests/guard.yaml"),
        ];
        let crd_names: Vec<_> = davit_api::crds().into_iter().map(|crd| crd.metadata.name).collect();
        let plugin_volume = match &self.plugin_claim {
            Some(claim) => {
                format!("persistentVolumeClaim: {}", json!({"claimName": claim, "readOnly": true}))
            }
            None => "emptyDir: {}".into(),
        };
        let arguments = self
            .cluster_api
            .then_some("--cluster-api")
            .into_iter()
            .chain(self.trusted_root.is_some().then_some(TRUSTED_ROOT_FLAG))
            .chain(self.config_secret.is_some().then_some(CONFIG_FLAG))
            .chain(self.arguments.iter().map(String::as_str));
        let arguments: String = arguments.map(|it| format!("\n            - {}", json!(it))).collect();
        // The host reads the root once, so a new one must replace its pods.
        let annotations = self.trusted_root.as_ref().map_or_else(String::new, |root| {
            let checksum = hex::encode(Sha256::digest(root));
            format!("\n      annotations: {}", json!({"checksum/trusted-root": checksum}))
        });
        let (mut mounts, mut volumes) =
            (with_root(TRUSTED_ROOT_MOUNT).to_owned(), with_root(TRUSTED_ROOT_VOLUME).to_owned());
        if let Some(name) = &self.config_secret {
            mounts += CONFIG_MOUNT;
            volumes +=
                &format!("\n        - {}", json!({"name": "host-config", "secret": {"secretName": name}}));
        }
        let env_from = self.env_secret.as_ref().map_or_else(String::new, |name| {
            format!("\n          envFrom: {}", json!([{"secretRef": {"name": name}}]))
        });
        let objects = templates
            .concat()
            .replace("$(NAMESPACE)", &self.namespace)
            .replace("$(IMAGE)", &self.image.0)
            .replace("$(CRD_NAMES)", &json!(crd_names).to_string())
            .replace("$(PLUGIN_VOLUME)", &plugin_volume)
            .replace("$(FURTHER_ARGUMENTS)", &arguments)
            .replace("$(POD_ANNOTATIONS)", &annotations)
            .replace("$(ENV_FROM)", &env_from)
            .replace("$(FURTHER_MOUNTS)", &mounts)
            .replace("$(FURTHER_VOLUMES)", &volumes)
            .replace("$(TRUSTED_ROOT)", &json!(self.trusted_root).to_string());
        Ok(crds()? + &objects)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_cannot_carry_yaml_or_a_scheme() {
        for bad in ["", "a\"\nkind: Pod", "a b", "$(NAMESPACE)", "https://example.com/davit"] {
            assert!(bad.parse::<Image>().is_err(), "{bad}");
        }
        for good in [LOCAL_IMAGE, "[::1]:5000/a/b_c@sha256:00ff"] {
            assert!(good.parse::<Image>().is_ok(), "{good}");
        }
    }

    #[test]
    fn the_host_may_watch_each_of_its_kinds_and_write_its_status() {
        let rights = davit_yaml::documents(include_bytes!("../manifests/rights.yaml")).unwrap();
        let role = rights.iter().find(|object| object["kind"] == "ClusterRole").unwrap();
        let allows = |resource: &str, verb: &str| {
            let lists = |list: &serde_json::Value, word| list.as_array().unwrap().contains(&json!(word));
            let mut rules = role["rules"].as_array().unwrap().iter();
            rules.any(|rule| lists(&rule["resources"], resource) && lists(&rule["verbs"], verb))
        };
        for plural in davit_api::crds().into_iter().map(|crd| crd.spec.names.plural) {
            let is_allowed = allows(&plural, "watch") && allows(&format!("{plural}/status"), "patch");
            assert!(is_allowed, "add {plural} to rights.yaml, in manifests/ and in chart/templates/");
        }
    }

    #[test]
    fn names_that_look_like_other_types_stay_text() {
        let installation = Installation {
            namespace: "123".into(),
            image: "1.10".parse().unwrap(),
            hub_only: false,
            cluster_api: false,
            plugin_claim: Some("no".into()),
            trusted_root: None,
            config_secret: None,
            env_secret: None,
            arguments: Vec::new(),
        };
        let text = installation.manifests().unwrap();
        let objects = davit_yaml::documents(text.as_bytes()).unwrap();
        let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
        let pod = &deployment["spec"]["template"]["spec"];
        assert_eq!(deployment["metadata"]["namespace"], "123");
        assert_eq!(pod["containers"][0]["image"], "1.10");
        assert_eq!(pod["volumes"][0]["persistentVolumeClaim"]["claimName"], "no");
        assert_eq!(pod["volumes"][1]["configMap"]["name"], PLUGIN_CONFIG_MAP);
    }
}
