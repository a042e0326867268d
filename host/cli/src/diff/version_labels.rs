//! Tells the changes that every new version of a chart makes to every object.

use davit_engine::addon::{Change, Effect};

const VERSION_LABELS: [&str; 3] = ["app.kubernetes.io/version", "helm.sh/chart", "chart"];

/// Each changed label as `KEY: OLD -> NEW`, if the object's own version labels are all that changes.
///
/// The labels of a pod template are not the object's own, since changing them restarts pods.
pub(super) fn changes(change: &Change) -> Option<Vec<String>> {
    let (mut relabelled, mut lines) = (change.before.clone(), Vec::new());
    for key in VERSION_LABELS {
        let labels = [&change.before, &change.after].map(|object| object["metadata"]["labels"][key].as_str());
        if let [Some(old), Some(new)] = labels
            && old != new
        {
            relabelled["metadata"]["labels"][key] = new.into();
            lines.push(format!("{key}: {old} -> {new}"));
        }
    }
    (change.effect == Effect::Update && !lines.is_empty() && relabelled == change.after).then_some(lines)
}
