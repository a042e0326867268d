//! Decides whether an object that is no longer wanted is deleted, orphaned or left alone.

use davit_api::keys;

use crate::addon::ownership::{Claim, Mark, Owner};
use crate::addon::revision::{InventoryEntry, Revision};
use crate::k8s::Object;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DeleteDecision {
    /// Davit cannot prove that it is this Addon's.
    Leave,
    /// It stays in the cluster, and its ownership marks are removed.
    Orphan,
    AlreadyOrphaned,
    Delete,
}

/// What decides the fate of an Addon's unwanted objects.
pub(crate) struct DeletionRules<'a> {
    pub(crate) owner: &'a Owner,
    pub(crate) revision: &'a Revision,
    pub(crate) host_namespace: &'a str,
    pub(crate) scope: DeletionScope,
}

/// Which of an Addon's objects are going.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DeletionScope {
    /// Only those that the applied revision no longer renders.
    Prune,
    /// Any that the caller names, also those of the applied revision.
    Remove,
}

impl DeletionRules<'_> {
    pub(crate) fn dispose(&self, entry: &InventoryEntry, live: &Object) -> DeleteDecision {
        let newest = self.revision.mark();
        let stays = entry.keep || live.keep_annotation() == Some(true) || self.is_needed_namespace(live);
        match self.owner.claim_on(live, Some(&newest)) {
            Claim::Unmarked if entry.is_created_by_workload() && !stays => DeleteDecision::Delete,
            Claim::Orphaned(_) => DeleteDecision::AlreadyOrphaned,
            Claim::Unmarked | Claim::Another(_) | Claim::UnknownRevision(_) => DeleteDecision::Leave,
            // Some objects are served under two groups, so the entry may be another name for a wanted one.
            Claim::Ours
                if self.scope == DeletionScope::Prune
                    && Mark::on(live) == Some(newest)
                    && live.annotation(keys::STEP).is_none() =>
            {
                DeleteDecision::Leave
            }
            Claim::Ours if stays => DeleteDecision::Orphan,
            Claim::Ours => DeleteDecision::Delete,
        }
    }

    fn is_needed_namespace(&self, live: &Object) -> bool {
        let name = live.name();
        let holds_wanted = || self.revision.written_objects().any(|object| object.namespace() == name);
        live.is("", "Namespace")
            && (["default", self.host_namespace, &self.owner.namespace].contains(&name)
                || name.starts_with("kube-")
                || (self.scope == DeletionScope::Prune && holds_wanted()))
    }
}

/// Whether the server's `refusal` says that a webhook of this configuration could not be called.
pub(crate) fn failed_to_answer(configuration: &Object, refusal: &str) -> bool {
    let mut webhooks = configuration.items("/webhooks").iter();
    webhooks.any(|webhook| refusal.contains(&format!("failed calling webhook {}", webhook["name"])))
}

#[cfg(test)]
mod tests {
    use davit_api::AddonStatus;
    use serde_json::json;

    use super::*;
    use crate::testing::{object, revision_after};

    /// Prunes at revision 2 an object that `stamped_by` applied at revision `number`.
    fn dispose(path: &str, stamped_by: Option<&str>, number: i64) -> DeleteDecision {
        let owner =
            |name: &str| Owner { installation: "davit".into(), namespace: "ns".into(), name: name.into() };
        let status = AddonStatus::default();
        let wanted = object("v1/ConfigMap/wanted", json!({"metadata": {"namespace": "in-use"}}));
        let revision =
            revision_after(Some(&revision_after(None, &status, Vec::new())), &status, vec![wanted]);
        let mut live = object(path, json!({"metadata": {"annotations": {keys::PRUNE: "true"}}}));
        let entry = InventoryEntry::of(&live);
        if let Some(name) = stamped_by {
            owner(name).stamp(&mut live, &Mark { number, ..revision.mark() });
        }
        DeletionRules {
            owner: &owner("a"),
            revision: &revision,
            host_namespace: "davit-system",
            scope: DeletionScope::Prune,
        }
        .dispose(&entry, &live)
    }

    #[test]
    fn only_what_an_earlier_revision_of_this_addon_applied_is_pruned() {
        assert_eq!(dispose("v1/ConfigMap/c", Some("a"), 1), DeleteDecision::Delete);
        for (stamped_by, number) in [(None, 1), (Some("b"), 1), (Some("a"), 2), (Some("a"), 3)] {
            assert_eq!(
                dispose("v1/ConfigMap/c", stamped_by, number),
                DeleteDecision::Leave,
                "{stamped_by:?} {number}"
            );
        }
    }

    #[test]
    fn a_webhook_that_says_no_has_answered() {
        let kind = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration/w";
        let webhook = object(kind, json!({"webhooks": [{"name": "a.b.c"}]}));
        assert!(failed_to_answer(&webhook, r#"failed calling webhook "a.b.c": no endpoints"#));
        assert!(!failed_to_answer(&webhook, r#"failed calling webhook "a.b.c.d": no endpoints"#));
        assert!(!failed_to_answer(&webhook, r#"admission webhook "a.b.c" denied the request"#));
    }

    #[test]
    fn a_namespace_that_others_need_is_never_deleted() {
        assert_eq!(dispose("v1/Namespace/spare", Some("a"), 1), DeleteDecision::Delete);
        for name in ["kube-system", "default", "davit-system", "ns", "in-use"] {
            assert_eq!(
                dispose(&format!("v1/Namespace/{name}"), Some("a"), 1),
                DeleteDecision::Orphan,
                "{name}"
            );
        }
    }
}
