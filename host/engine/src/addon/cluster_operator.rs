//! An Addon's status in the form of an OpenShift ClusterOperator.

use davit_api::{AddonSpec, AddonStatus, ConditionType, Problem, Reason, keys};
use serde_json::{Value, json};

use crate::addon::apply::adoption;
use crate::addon::ownership::{Claim, Owner};
use crate::k8s::{Discovery, Object, ObjectRef, managed_fields};
use crate::ports::Write;

pub(crate) fn reference(name: &str) -> ObjectRef {
    ObjectRef::new("config.openshift.io/v1", "ClusterOperator", "", name)
}

/// A ClusterOperator belongs to no revision, so it has the owner annotation but no revision annotation.
pub(crate) fn object(name: &str, owner: &Owner) -> Object {
    let mut object = Object::named(&reference(name));
    object.set(&["metadata", "labels", keys::MANAGED], "true");
    object.set(&["metadata", "annotations", keys::OWNER], owner.to_string());
    object.set(&["spec"], json!({}));
    object
}

pub(crate) fn check_served(target: &ObjectRef, discovery: &Discovery) -> Result<(), Problem> {
    let ObjectRef { api_version, kind, .. } = target;
    let missing =
        || Reason::ApiMissing.because(format!("the cluster does not serve {api_version}/{kind} yet"));
    discovery.resource(api_version, kind).map(drop).ok_or_else(missing)
}

/// The write that makes the ClusterOperator `name` this Addon's. `existing` is one that is not yet.
pub(crate) fn claim(
    name: &str,
    existing: Option<&Object>,
    owner: &Owner,
    spec: &AddonSpec,
) -> Result<Write, Problem> {
    let mut wanted = object(name, owner);
    let Some(existing) = existing else { return Ok(Write::Create(wanted)) };
    match owner.claim_on(existing, None) {
        Claim::Unmarked if !spec.adopt && managed_fields::applied(existing).is_null() => {
            Err(adoption::conflict(existing, &Claim::Unmarked))
        }
        claim @ Claim::Another(_) => Err(adoption::conflict(existing, &claim)),
        _ => {
            wanted.set(&["metadata", "uid"], existing.uid());
            Ok(Write::Apply(wanted))
        }
    }
}

/// The status that `live` should have; none if it has it already. `status.extension` is left to others.
pub(crate) fn corrected_status(live: &Object, addon: &AddonStatus) -> Option<Value> {
    let unions = ConditionType::ALL.iter().filter_map(|kind| addon.condition(&kind.to_string()));
    let conditions = unions.map(|union| {
        json!({
            "type": union.kind,
            "status": union.status,
            "reason": union.reason,
            "message": union.message,
            "lastTransitionTime": union.last_transition_time,
        })
    });
    let mirrored = [
        ("conditions", conditions.collect()),
        ("versions", json!(addon.versions)),
        ("relatedObjects", json!(addon.related_objects)),
    ];
    let mut corrected = live.clone();
    for (field, items) in mirrored {
        if without_empty_fields(&items) != without_empty_fields(live.at(&format!("/status/{field}"))) {
            corrected.set(&["status", field], items);
        }
    }
    (corrected != *live).then(|| corrected.at("/status").clone())
}

/// A CRD may give a field that Davit leaves out the default `""`, which means the same.
fn without_empty_fields(items: &Value) -> Vec<Vec<(&String, &Value)>> {
    let items = items.as_array().into_iter().flatten();
    items
        .map(|item| item.as_object().into_iter().flatten().filter(|(_, value)| *value != "").collect())
        .collect()
}

#[cfg(test)]
mod tests {
    use davit_api::OperandVersion;

    use super::*;

    #[test]
    fn only_the_mirrored_fields_are_corrected_and_only_once() {
        let versions = vec![OperandVersion { name: "operator".into(), version: "v2".into() }];
        let addon = AddonStatus { versions, ..AddonStatus::default() };
        let mut live = Object::named(&reference("co"));
        live.set(
            &["status"],
            json!({"extension": {"theirs": 1}, "versions": [{"name": "old", "version": "v1"}]}),
        );

        let status = corrected_status(&live, &addon).unwrap();
        assert_eq!(
            status,
            json!({"extension": {"theirs": 1}, "versions": [{"name": "operator", "version": "v2"}]})
        );
        live.set(&["status"], status);
        assert_eq!(corrected_status(&live, &addon), None);
    }

    #[test]
    fn a_field_that_the_crd_has_defaulted_to_empty_needs_no_correction() {
        let related = json!([{"group": "", "resource": "nodes", "name": "a"}]);
        let addon =
            AddonStatus { related_objects: serde_json::from_value(related).unwrap(), ..Default::default() };
        for (namespace, is_corrected) in [("", false), ("other", true)] {
            let mut live = Object::named(&reference("co"));
            let stored = json!([{"group": "", "resource": "nodes", "name": "a", "namespace": namespace}]);
            live.set(&["status", "relatedObjects"], stored);
            assert_eq!(corrected_status(&live, &addon).is_some(), is_corrected, "{namespace:?}");
        }
    }
}
