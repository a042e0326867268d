//! The ServiceAccount that the host acts as on a target cluster, with its rights and its token.

use anyhow::ensure;
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::ports::Write;
use serde_json::{Value, json};

/// It exists in every cluster and cannot be deleted, so no addon's removal takes the account along.
pub(super) const NAMESPACE: &str = "kube-system";
const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "davit");
/// What is asked of a TokenRequest. The API server may grant less.
const TOKEN_LIFETIME_SECONDS: u64 = 10 * 365 * 86_400;

pub(super) struct Account {
    /// The name of the ServiceAccount, of its ClusterRoleBinding and of its token's Secret.
    pub(super) name: String,
}

impl Account {
    /// Each installation has its own, so that one hub's access can be revoked alone.
    pub(super) fn of(installation: &str) -> Self {
        Self { name: format!("{installation}-hub") }
    }

    pub(super) fn token_secret(&self) -> ObjectRef {
        ObjectRef::new("v1", "Secret", NAMESPACE, &self.name)
    }

    /// In the order in which to create them. Kubernetes deletes a token whose ServiceAccount does not exist.
    pub(super) fn objects(&self) -> [Object; 3] {
        const RBAC: &str = "rbac.authorization.k8s.io";
        let account = Object::named(&ObjectRef::new("v1", "ServiceAccount", NAMESPACE, &self.name));
        let mut binding =
            Object::named(&ObjectRef::new(&format!("{RBAC}/v1"), "ClusterRoleBinding", "", &self.name));
        binding.set(&["roleRef"], json!({"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"}));
        binding.set(&["subjects"], json!([self.subject()]));
        let mut token = Object::named(&self.token_secret());
        token.set(&["type"], "kubernetes.io/service-account-token");
        token.set(&["metadata", "annotations", "kubernetes.io/service-account.name"], &*self.name);
        [account, binding, token].map(|mut object| {
            object.set(&["metadata", "labels", MANAGED_BY.0], MANAGED_BY.1);
            object
        })
    }

    /// The write that one of [`Self::objects`] needs. One that exists is never changed, so a binding that an
    /// administrator has replaced with a narrower one stays.
    pub(super) fn write(&self, wanted: Object, live: Option<&Object>) -> anyhow::Result<Option<Write>> {
        let Some(live) = live else { return Ok(Some(Write::Create(wanted))) };
        let target = live.reference();
        ensure!(!live.is_terminating(), "{target} is being deleted; run this again once it is gone");
        let is_ours = match live.kind() {
            "ClusterRoleBinding" => live.items("/subjects").contains(&self.subject()),
            _ => live.label(MANAGED_BY.0) == Some(MANAGED_BY.1),
        };
        ensure!(
            is_ours,
            "{target} exists, and was not made by this command; delete it there, and run this again"
        );
        Ok(None)
    }

    /// Asks for a token that deleting `secret` revokes, like the one that a token controller would put in it.
    pub(super) fn token_request(secret: &Object) -> Value {
        let bound = json!({"apiVersion": "v1", "kind": "Secret", "name": secret.name(), "uid": secret.uid()});
        json!({"spec": {"expirationSeconds": TOKEN_LIFETIME_SECONDS, "boundObjectRef": bound}})
    }

    fn subject(&self) -> Value {
        json!({"kind": "ServiceAccount", "name": self.name, "namespace": NAMESPACE})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strangers_object_is_refused_and_a_narrower_binding_is_kept() {
        let account = Account::of("davit");
        for wanted in account.objects() {
            let refusal =
                account.write(wanted.clone(), Some(&Object::named(&wanted.reference()))).unwrap_err();
            assert!(refusal.to_string().contains("davit-hub exists"), "{refusal}");
            assert_eq!(account.write(wanted.clone(), Some(&wanted)).unwrap(), None);
        }
        let [_, wanted, _] = account.objects();
        let mut narrower = wanted.clone();
        narrower.set(&["roleRef", "name"], "edit");
        narrower.remove(&["metadata", "labels"]);
        assert_eq!(account.write(wanted, Some(&narrower)).unwrap(), None);
    }
}
