//! The table of AddonSets, and a grid with a row for each cluster and a column for each set.

use std::collections::BTreeSet;

use super::overview::truncate_reason;
use crate::table::table;
use crate::view::{AddonSetView, SetClusterState, SetClusterView};

/// The table of `sets`, which are sorted by namespace, and then each namespace's grid.
pub(super) fn parts(sets: &[AddonSetView]) -> Vec<String> {
    if sets.is_empty() {
        return Vec::new();
    }
    let header =
        ["NAMESPACE", "ADDONSET", "PLUGIN", "VERSION", "PROGRESS", "READY", "REASON"].map(String::from);
    let line = |set: &AddonSetView| {
        let (ready, reason) = (if set.ready { "yes" } else { "no" }, truncate_reason(&set.status.reason));
        [&set.namespace, &set.name, &set.plugin, &set.status.version, &set.progress(), ready, &reason]
            .map(String::from)
    };
    let grids = sets.chunk_by(|one, other| one.namespace == other.namespace).filter_map(grid);
    [table([header].into_iter().chain(sets.iter().map(line)))].into_iter().chain(grids).collect()
}

fn grid(sets: &[AddonSetView]) -> Option<String> {
    let clusters: BTreeSet<_> = sets.iter().flat_map(|set| set.members.keys()).collect();
    let corner = format!("CLUSTERS IN {}", sets.first()?.namespace);
    let header: Vec<_> = [corner].into_iter().chain(sets.iter().map(|set| set.name.clone())).collect();
    let rows = clusters.iter().map(|cluster| {
        let cells = sets.iter().map(|set| set.members.get(*cluster).map_or("-".into(), cell));
        [(*cluster).clone()].into_iter().chain(cells).collect()
    });
    (!clusters.is_empty()).then(|| table([header].into_iter().chain(rows)))
}

/// A Ready cluster shows only its version, so that the other states stand out.
fn cell(SetClusterView { state, version, .. }: &SetClusterView) -> String {
    match state {
        SetClusterState::Ready => version.clone(),
        _ => format!("{version} {state}").trim_start().into(),
    }
}

#[cfg(test)]
mod tests {
    use davit_engine::k8s::Object;
    use serde_json::{Value, json};

    use super::*;

    fn object(kind: &str, name: &str, set: &str, spec: Value, mut status: Value) -> Object {
        let metadata =
            json!({"namespace": "ns", "name": name, "generation": 1, "labels": {"davit.dev/set": set}});
        status["observedGeneration"] = json!(1);
        let object = json!({"apiVersion": "davit.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec, "status": status});
        object.try_into().unwrap()
    }

    fn holds(kind: &str) -> Value {
        json!([{"type": kind, "status": "True", "reason": "R", "lastTransitionTime": "2026-01-01T00:00:00Z"}])
    }

    #[test]
    fn a_cluster_whose_addon_is_removed_as_its_spec_asks_counts_as_ready() {
        let mut conditions = holds("Ready");
        (conditions[0]["status"], conditions[0]["reason"]) = ("False".into(), "Removed".into());
        let spec = json!({"plugin": "dns", "clusterName": "a", "managementState": "Removed"});
        let addon = object("Addon", "dns-a", "dns", spec, json!({"conditions": conditions}));
        let set = AddonSetView::of(&object("AddonSet", "dns", "", json!({}), json!({})), &[addon]);
        assert_eq!(set.members["a"].state.to_string(), "Ready");
    }

    #[test]
    fn the_grid_shows_the_state_of_each_cluster_in_each_set() {
        let addon = |set, cluster, version, condition| {
            let status = json!({"version": version, "conditions": holds(condition)});
            object("Addon", &format!("{set}-{cluster}"), set, json!({"clusterName": cluster}), status)
        };
        let addons = [
            addon("cni", "a", "v7", "Ready"),
            addon("dns", "a", "v2", "Ready"),
            addon("dns", "b", "v1", "Stalled"),
            addon("dns", "c", "v1", "Ready"),
        ];
        let set = |name, status| {
            AddonSetView::of(
                &object("AddonSet", name, "", json!({"template": {"spec": {"plugin": "p"}}}), status),
                &addons,
            )
        };
        let settled = json!({"version": "v7", "clusters": 1, "updatedClusters": 1, "readyClusters": 1, "conditions": holds("Ready")});
        let halted = json!({
            "version": "v1",
            "reason": "ClustersFailed: b",
            "clusters": 4,
            "updatedClusters": 2,
            "readyClusters": 1,
            "outdated": ["c", "d"],
            "skipped": [{"name": "d", "reason": "Unreachable"}],
            "rollout": {"batch": 1, "batches": 3},
        });
        let expected = [
            "NAMESPACE  ADDONSET  PLUGIN  VERSION  PROGRESS                                  READY  REASON",
            "ns         cni       p       v7       [####################] 1/1                yes",
            "ns         dns       p       v1       [#####>>>>>..........] 1/4, batch 2 of 3  no     ClustersFailed: b",
            "",
            "CLUSTERS IN ns  cni  dns",
            "a               v7   v2",
            "b               -    v1 Failed",
            "c               -    v1 Waiting",
            "d               -    Unreachable",
        ];
        let text = parts(&[set("cni", settled), set("dns", halted)]).join("\n");
        assert_eq!(text.lines().collect::<Vec<_>>(), expected);
    }
}
