//! One AddonSet as text: the progress of its rollout, and the state of each cluster.

use std::fmt;

use davit_api::AddonSetStatus;

use super::overview::truncate_reason;
use crate::table::table;
use crate::view::{AddonSetView, SetClusterView};

const BAR_WIDTH: u64 = 20;

impl AddonSetView {
    /// A bar of the clusters: `#` for those that are updated and Ready, `>` for the other updated ones.
    pub(super) fn progress(&self) -> String {
        let AddonSetStatus { clusters, updated_clusters, ready_clusters, .. } = &self.status;
        let share = |part: &u32| (u64::from(*part) * BAR_WIDTH).checked_div((*clusters).into()).unwrap_or(0);
        // Show at least one `>` if any updated cluster is not Ready, even if its share rounds down to zero.
        let updated =
            share(updated_clusters).max(share(ready_clusters) + u64::from(updated_clusters > ready_clusters));
        let mark = |index| match index {
            _ if index < share(ready_clusters) => '#',
            _ if index < updated => '>',
            _ => '.',
        };
        let bar: String = (0..BAR_WIDTH).map(mark).collect();
        [vec![format!("[{bar}] {ready_clusters}/{clusters}")], self.steps()].concat().join(", ")
    }
}

impl fmt::Display for AddonSetView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AddonSetStatus { revision, completed_revision: completed, version, reason, .. } = &self.status;
        let revisions = match completed {
            _ if completed == revision => revision.clone(),
            _ => format!("{completed} -> {revision}").trim_start().into(),
        };
        let facts = [
            ("AddonSet", format!("{}/{}", self.namespace, self.name)),
            ("Plugin", format!("{} {version}", self.plugin)),
            ("Revision", revisions),
            ("Progress", self.progress()),
            ("Waits for", reason.clone()),
        ];
        let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
        f.write_str(&table(facts.map(|(name, value)| [format!("{name}:"), value])))?;
        if self.members.is_empty() {
            return Ok(());
        }
        let mut members: Vec<_> = self.members.iter().collect();
        members
            .sort_by_cached_key(|(cluster, _)| self.status.outdated.iter().position(|name| name == *cluster));
        let rows = members.into_iter().map(|(cluster, SetClusterView { state, version, reason, .. })| {
            [cluster.clone(), version.clone(), state.to_string(), truncate_reason(reason)]
        });
        let header = ["CLUSTER", "VERSION", "STATE", "REASON"].map(String::from);
        write!(f, "\n{}", table([header].into_iter().chain(rows)))
    }
}
