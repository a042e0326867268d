//! Which stored Addons and sets a changed input concerns.

use davit_api::{AddonPluginSpec, AddonPluginStatus};
use davit_engine::addon_set::is_addon_of;
use davit_engine::k8s::Object;

use crate::resources::{may_name, plugin_of, values_sources};

/// The sets, and the Addons that are no set's.
pub(super) fn standalone(mut addons: Vec<Object>, sets: Vec<Object>) -> Vec<Object> {
    addons.retain(|addon| !sets.iter().any(|set| is_addon_of(set, addon)));
    addons.extend(sets);
    addons
}

/// Whether the Addon or AddonSet `subject` may render something else when `input` changes.
pub(super) fn uses(subject: &Object, input: &Object) -> bool {
    match input.kind() {
        "AddonPlugin" => plugin_of(subject) == input.name(),
        _ if subject.namespace() != input.namespace() => false,
        "TargetCluster" => subject.kind() == "AddonSet" || subject.text("/spec/clusterName") == input.name(),
        kind => {
            values_sources(subject).any(|it| format!("{:?}", it.kind) == kind && may_name(&it, input.name()))
        }
    }
}

/// Those of the AddonPlugins `stored` that wrap `plugin`, directly or through others.
pub(super) fn wrappers_of<'a>(plugin: &str, stored: &'a [Object]) -> Vec<&'a Object> {
    let mut wrappers = Vec::<&Object>::new();
    loop {
        let is_reached = |name: &str| name == plugin || wrappers.iter().any(|it| it.name() == name);
        let wraps_one = |it: &Object| {
            let releases = it.status::<AddonPluginStatus>().releases;
            releases.iter().flat_map(|release| &release.wraps).any(|name| is_reached(name))
        };
        match stored.iter().find(|it| !is_reached(it.name()) && wraps_one(it)) {
            Some(wrapper) => wrappers.push(wrapper),
            None => return wrappers,
        }
    }
}

/// Whether the AddonPlugin of `subject` is among the `inputs` that are marked as changed.
pub(super) fn has_changed_plugin(subject: &Object, inputs: &[(Object, bool)]) -> bool {
    inputs
        .iter()
        .any(|(input, is_changed)| *is_changed && input.kind() == "AddonPlugin" && uses(subject, input))
}

/// Whether applying a file changes `stored` in a way that a render can see.
pub(super) fn is_changed(applied: &Object, stored: Option<&Object>) -> bool {
    let inputs: &[_] = match applied.kind() {
        "AddonPlugin" => {
            // Parsing fills in the defaults that the server has added to the stored one.
            let spec = |it: &Object| it.spec::<Option<AddonPluginSpec>>().ok().map(Option::unwrap_or_default);
            return stored.is_none_or(|stored| spec(stored) != spec(applied));
        }
        "TargetCluster" => &["/spec/values", "/metadata/labels"],
        _ => &["/spec", "/data"],
    };
    stored.is_none_or(|stored| inputs.iter().any(|pointer| stored.at(pointer) != applied.at(pointer)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn object(kind: &str, namespace: &str, name: &str, spec: Value) -> Object {
        let metadata = json!({"namespace": namespace, "name": name});
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}).try_into().unwrap()
    }

    #[test]
    fn a_plugin_is_wrapped_through_a_chain_and_a_cycle_ends() {
        let stored = [("top", "middle"), ("middle", "chart"), ("chart", "top"), ("apart", "other")].map(
            |(name, wraps)| {
                let mut plugin = object("AddonPlugin", "", name, Value::Null);
                let release = davit_api::PluginRelease { wraps: vec![wraps.into()], ..Default::default() };
                plugin.set(&["status", "releases"], json!([release]));
                plugin
            },
        );
        let names: Vec<_> = wrappers_of("chart", &stored).into_iter().map(Object::name).collect();
        assert_eq!(names, ["middle", "top"]);
    }

    #[test]
    fn an_input_concerns_those_that_name_it_in_its_namespace() {
        let from = |kind, name| json!([{"kind": kind, "name": name}]);
        let addon = json!({"plugin": "p", "clusterName": "edge", "valuesFrom": from("ConfigMap", "v")});
        let overrides = json!([{"valuesFrom": from("Secret", "dns-${cluster.name}")}]);
        let set = json!({"template": {"spec": {"plugin": "q"}}, "overrides": overrides});
        let subjects = [object("Addon", "ns", "a", addon), object("AddonSet", "ns", "s", set)];
        for (kind, namespace, name, expected) in [
            ("ConfigMap", "ns", "v", [true, false]),
            ("ConfigMap", "other", "v", [false, false]),
            ("Secret", "ns", "v", [false, false]),
            ("Secret", "ns", "dns-edge", [false, true]),
            ("TargetCluster", "ns", "edge", [true, true]),
            ("TargetCluster", "ns", "lab", [false, true]),
            ("AddonPlugin", "", "q", [false, true]),
        ] {
            let input = object(kind, namespace, name, json!({}));
            assert_eq!(subjects.each_ref().map(|subject| uses(subject, &input)), expected, "{input:?}");
        }
    }

    #[test]
    fn only_a_real_change_of_its_own_addon_plugin_counts_against_a_subject() {
        let plugin = |name, source| object("AddonPlugin", "", name, json!({"sources": [source]}));
        let stored = plugin("p", json!({"repository": "oci://r/a", "plainHttp": false, "interval": "10m"}));
        let addon = object("Addon", "ns", "a", json!({"plugin": "p", "clusterName": "edge"}));
        for (input, expected) in [
            (plugin("p", json!({"repository": "oci://r/b"})), true),
            (plugin("p", json!({"repository": "oci://r/a"})), false),
            (plugin("q", json!({"repository": "oci://r/b"})), false),
            (object("TargetCluster", "ns", "edge", json!({"values": {"a": 1}})), false),
        ] {
            let inputs = [(input.clone(), is_changed(&input, Some(&stored)))];
            assert_eq!(has_changed_plugin(&addon, &inputs), expected, "{input:?}");
        }
    }
}
