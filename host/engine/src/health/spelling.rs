//! Tells a misspelt kind from a custom one.

use strsim::osa_distance;

use super::rules;
use crate::k8s::{built_in_kinds, group_of};

/// Says what was probably meant, if a kind is not one that Davit knows but is very like one.
///
/// It is a guess, since the kind may be newer than Davit. So it is good for advice, and not for a refusal.
pub fn misspelling(api_version: &str, kind: &str) -> Option<String> {
    let group = group_of(api_version);
    let built_in = built_in_kinds().iter().map(|&(group, kind)| (group, kind, 2));
    // A project has kinds that Davit does not know, and their names resemble each other.
    let known: Vec<_> = built_in.chain(rules::kinds().map(|(group, kind)| (group, kind, 1))).collect();
    // `extensions` served the workloads before Kubernetes 1.16.
    if group == "extensions" || known.iter().any(|known| (known.0, known.1) == (group, kind)) {
        return None;
    }
    let lower_case = kind.to_lowercase();
    let similar = known.iter().filter(|known| known.0 == group).filter_map(|(_, known, max_distance)| {
        let distance = osa_distance(&lower_case, &known.to_lowercase());
        (distance <= *max_distance).then_some((distance, known))
    });
    if let Some((_, meant)) = similar.min() {
        return Some(format!("{api_version} has no kind {kind}; did you mean {meant}?"));
    }
    // The group of a custom resource always has a dot.
    let is_meant = |known: &str| !group.contains('.') || osa_distance(group, known) <= 1;
    let (meant, ..) =
        known.iter().find(|known| known.1 == kind && known.0 != "extensions" && is_meant(known.0))?;
    let meant = if meant.is_empty() { "v1".into() } else { format!("{meant}/VERSION") };
    Some(format!("{api_version} has no kind {kind}; did you mean the apiVersion {meant}?"))
}
