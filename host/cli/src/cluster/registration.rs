//! The TargetCluster and its kubeconfig Secret on the hub.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::{TargetCluster, TargetClusterStatus, keys};
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::ports::Write;
use serde_json::json;

/// What is asked for, and what the hub already has.
pub(super) struct Registration {
    pub(super) address: ObjectRef,
    pub(super) labels: BTreeMap<String, String>,
    /// The UID of the cluster's namespace `kube-system`.
    pub(super) cluster_uid: String,
    /// The value of `--server`.
    pub(super) server: Option<String>,
    /// The value of `--proxy`.
    pub(super) proxy: Option<String>,
    pub(super) stored: Option<Object>,
    pub(super) stored_secret: Option<Object>,
}

/// The Secret that a stored TargetCluster names, or else the one that a new TargetCluster will.
pub(super) fn secret_address(address: &ObjectRef, stored: Option<&Object>) -> ObjectRef {
    let named = stored.map(|stored| stored.text("/spec/kubeconfigSecretRef/name").to_owned());
    let name = named.unwrap_or_else(|| format!("{}-kubeconfig", address.name));
    ObjectRef::new("v1", "Secret", &address.namespace, &name)
}

impl Registration {
    /// Refuses to overwrite what this command did not write, or to send a name's addons to another cluster,
    /// unless the user asks to `replace` it.
    pub(super) fn check(&self, replace: bool) -> anyhow::Result<()> {
        let address = &self.address;
        for object in self.stored.iter().chain(&self.stored_secret) {
            ensure!(
                !object.is_terminating(),
                "{} is being deleted; run this again once it is gone",
                object.reference()
            );
        }
        if let Some(stored) = &self.stored {
            ensure!(
                stored.text("/spec/credentialCommand").is_empty(),
                "{address} gets its credentials from a command; remove its spec.credentialCommand, or choose another name"
            );
        }
        if let Some(secret) = &self.stored_secret {
            let name = secret.reference();
            if let Some(owner) = secret.items("/metadata/ownerReferences").first() {
                bail!(
                    "{name} belongs to a {}; choose another name",
                    owner["kind"].as_str().unwrap_or_default()
                );
            }
            ensure!(
                replace || secret.annotation(keys::CLUSTER_UID).is_some(),
                "{name} exists, and was not written by this command; choose another name, or pass --replace"
            );
        }
        let known = [
            self.stored.as_ref().map(|stored| stored.text("/status/clusterUid")),
            self.stored_secret.as_ref().and_then(|secret| secret.annotation(keys::CLUSTER_UID)),
        ];
        ensure!(
            replace || known.into_iter().flatten().all(|uid| self.may_be(uid)),
            "{address} leads to another cluster; check --target-context, or choose another name. To install its \
             addons on this cluster instead, pass --replace"
        );
        Ok(())
    }

    /// The address that the host is to use in place of the context's: `--server`, now or in an earlier run.
    pub(super) fn server(&self) -> Option<&str> {
        let secret = self.stored_secret.as_ref();
        let of_this_cluster = secret.filter(|it| it.annotation(keys::CLUSTER_UID) == Some(&self.cluster_uid));
        self.server.as_deref().or_else(|| of_this_cluster?.annotation(keys::SERVER))
    }

    /// Whether `--server` changes the address in a kubeconfig that the host may already use.
    pub(super) fn changes_server(&self) -> bool {
        self.server.is_some()
            && self.stored_secret.as_ref().is_some_and(|it| it.annotation(keys::SERVER) != self.server())
    }

    /// Whether the TargetCluster will name a proxy.
    pub(super) fn has_proxy(&self) -> bool {
        let stored = self.stored.as_ref().map(|stored| stored.text("/spec/proxy"));
        self.proxy.as_deref().or(stored).is_some_and(|name| !name.is_empty())
    }

    pub(super) fn stored_kubeconfig(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.stored_secret.as_ref()?.at("/data")[self.key()].as_str()?).ok()
    }

    /// The TargetCluster and the Secret, with only the fields that this command sets.
    pub(super) fn objects(&self, kubeconfig: &str) -> [Object; 2] {
        let mut secret = Object::named(&secret_address(&self.address, self.stored.as_ref()));
        secret.set(&["data", self.key()], BASE64_STANDARD.encode(kubeconfig));
        secret.set(&["metadata", "annotations", keys::CLUSTER_UID], &*self.cluster_uid);
        if let Some(server) = self.server() {
            secret.set(&["metadata", "annotations", keys::SERVER], server);
        }
        let mut target = Object::named(&self.address);
        self.labels.iter().for_each(|(key, value)| target.set(&["metadata", "labels", key], value.as_str()));
        target.set(&["spec", "kubeconfigSecretRef", "name"], secret.name());
        if let Some(proxy) = &self.proxy {
            target.set(&["spec", "proxy"], proxy.as_str());
        }
        [target, secret]
    }

    /// The writes that are still needed. They remove no label, since that could uninstall an addon.
    pub(super) fn writes(&self, kubeconfig: &str) -> Vec<Write> {
        let [target, secret] = self.objects(kubeconfig);
        let patch = |stored: &Object, mut patch: serde_json::Value| {
            patch["metadata"]["uid"] = stored.uid().into();
            Write::MergePatch(stored.reference(), patch)
        };
        let secret = match &self.stored_secret {
            None => Some(Write::Create(secret)),
            Some(stored) => {
                let annotations = json!({keys::CLUSTER_UID: self.cluster_uid, keys::SERVER: self.server()});
                let is_current = self.stored_kubeconfig().as_deref() == Some(kubeconfig.as_bytes())
                    && [keys::CLUSTER_UID, keys::SERVER]
                        .iter()
                        .all(|key| stored.annotation(key) == secret.annotation(key));
                (!is_current).then(|| {
                    patch(
                        stored,
                        json!({"metadata": {"annotations": annotations}, "data": secret.at("/data")}),
                    )
                })
            }
        };
        let target = match &self.stored {
            None => Some(Write::Create(target)),
            Some(stored) => {
                let is_current = self.labels.iter().all(|(key, value)| stored.label(key) == Some(value))
                    && self.proxy.as_ref().is_none_or(|proxy| proxy == stored.text("/spec/proxy"));
                let spec = self.proxy.as_ref().map_or(json!({}), |proxy| json!({"proxy": proxy}));
                (!is_current)
                    .then(|| patch(stored, json!({"metadata": {"labels": self.labels}, "spec": spec})))
            }
        };
        secret.into_iter().chain(target).collect()
    }

    /// The cluster's Kubernetes version if the host has reached it, or else why not.
    pub(super) fn reached(&self, live: &Object) -> anyhow::Result<String> {
        let status: TargetClusterStatus = live.status();
        let reachable = status.condition(TargetCluster::REACHABLE).context(
            "no host has looked at it; check that one runs, and that it serves this davit.dev/worker-name",
        )?;
        ensure!(
            status.observed_generation == live.at("/metadata/generation").as_i64(),
            "the host has not looked at its new spec yet"
        );
        ensure!(reachable.is_true(), "{}: {}", reachable.reason, reachable.message);
        ensure!(self.may_be(&status.cluster_uid), "another cluster answers the host at that address");
        Ok(status.kubernetes_version)
    }

    /// A UID is empty where it is not known.
    fn may_be(&self, uid: &str) -> bool {
        uid.is_empty() || uid == self.cluster_uid
    }

    fn key(&self) -> &str {
        let named =
            self.stored.as_ref().and_then(|stored| stored.at("/spec/kubeconfigSecretRef/key").as_str());
        named.unwrap_or("value")
    }
}

#[cfg(test)]
mod tests {
    use davit_api::API_VERSION;

    use super::*;

    fn first_run() -> Registration {
        Registration {
            address: ObjectRef::new(API_VERSION, "TargetCluster", "fleet", "edge"),
            labels: [("env".into(), "prod".into())].into(),
            cluster_uid: "a".into(),
            server: Some("https://inside".into()),
            proxy: Some("bastion".into()),
            stored: None,
            stored_secret: None,
        }
    }

    /// With no flags, after the first run has written everything.
    fn second_run() -> Registration {
        let [stored, stored_secret] = first_run().objects("config").map(Some);
        Registration {
            labels: BTreeMap::new(),
            server: None,
            proxy: None,
            stored,
            stored_secret,
            ..first_run()
        }
    }

    fn kinds(registration: &Registration, kubeconfig: &str) -> Vec<String> {
        registration.writes(kubeconfig).iter().map(|write| write.target().kind).collect()
    }

    #[test]
    fn a_later_run_writes_only_what_is_missing_and_keeps_the_labels_and_the_server() {
        assert_eq!(kinds(&first_run(), "config"), ["Secret", "TargetCluster"]);
        assert_eq!(kinds(&Registration { stored: None, ..second_run() }, "config"), ["TargetCluster"]);
        assert_eq!(kinds(&second_run(), "renewed"), ["Secret"]);
        assert_eq!(
            (second_run().writes("config"), second_run().server()),
            (Vec::new(), Some("https://inside"))
        );
        assert_eq!(Registration { cluster_uid: "b".into(), ..second_run() }.server(), None);
        let changes_to =
            |url: &str| Registration { server: Some(url.into()), ..second_run() }.changes_server();
        assert!(
            changes_to("https://other") && !changes_to("https://inside") && !first_run().changes_server()
        );
    }

    #[test]
    fn the_proxy_stays_until_another_is_named() {
        let with = |proxy: &str| Registration { proxy: Some(proxy.into()), ..second_run() };
        assert!(second_run().has_proxy() && !with("").has_proxy());
        assert_eq!(with("bastion").writes("config"), []);
        let [Write::MergePatch(_, patch)] = &with("other").writes("config")[..] else { panic!() };
        assert_eq!(patch["spec"], json!({"proxy": "other"}));
    }

    #[test]
    fn a_target_cluster_that_came_first_gets_the_secret_that_it_names() {
        let mut run = Registration { stored_secret: None, ..second_run() };
        run.stored
            .as_mut()
            .unwrap()
            .set(&["spec", "kubeconfigSecretRef"], json!({"name": "mine", "key": "k"}));
        let [Write::Create(secret)] = &run.writes("config")[..] else { panic!() };
        assert_eq!((secret.name(), secret.at("/data")), ("mine", &json!({"k": "Y29uZmln"})));
    }

    #[test]
    fn what_is_someone_elses_or_another_clusters_is_refused() {
        second_run().check(false).unwrap();
        for (is_secret, path, value, cause, can_replace) in [
            (true, &["metadata", "annotations"][..], json!({}), "not written by this command", true),
            (true, &["metadata", "annotations", keys::CLUSTER_UID], json!("b"), "another cluster", true),
            (false, &["status", "clusterUid"], json!("b"), "another cluster", true),
            (
                true,
                &["metadata", "ownerReferences"],
                json!([{"kind": "Cluster"}]),
                "belongs to a Cluster",
                false,
            ),
            (false, &["spec", "credentialCommand"], json!("eks"), "from a command", false),
            (false, &["metadata", "deletionTimestamp"], json!("now"), "being deleted", false),
        ] {
            let mut run = second_run();
            let object = if is_secret { &mut run.stored_secret } else { &mut run.stored };
            object.as_mut().unwrap().set(path, value);
            assert!(run.check(false).unwrap_err().to_string().contains(cause), "{cause}");
            assert_eq!(run.check(true).is_ok(), can_replace, "{cause}");
        }
    }
}
