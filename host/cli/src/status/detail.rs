//! One Addon as text: what it waits for, and its objects as a tree.

use std::fmt;

use davit_api::{Condition, Reason};
use jiff::Timestamp;

use crate::table::{sanitize, table};
use crate::view::{AddonDetail, ObjectNode};

impl fmt::Display for AddonDetail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { row, revisions, .. } = self;
        let named = [
            ("applied", revisions.applied),
            ("last healthy", revisions.healthy),
            ("failed", revisions.failed),
        ];
        let revisions: Vec<_> =
            named.iter().filter_map(|(role, number)| Some(format!("{role}: {}", (*number)?))).collect();
        let time = |time: Option<Timestamp>| time.map(|time| time.to_string()).unwrap_or_default();
        let facts = [
            ("Addon", format!("{}/{}", row.namespace, row.name)),
            ("Plugin", format!("{} {}", row.plugin, row.versions())),
            ("Cluster", row.cluster().into()),
            ("Phase", format!("{}, {}", row.phase, if row.ready { "Ready" } else { "not Ready" })),
            ("Revisions", revisions.join(", ")),
            ("Waits for", row.reason.clone()),
            ("Gives up at", time(self.deadline)),
            ("Next try at", time(self.retry_at)),
            ("Kept", self.kept_objects.join(", ")),
        ];
        let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
        f.write_str(&table(facts.map(|(name, value)| [format!("{name}:"), value])))?;

        let summarised = [Condition::READY, Condition::RECONCILING, Condition::STALLED];
        let conditions =
            self.conditions.iter().filter(|condition| !summarised.contains(&condition.kind.as_str()));
        let rows = conditions.map(|condition| {
            let message =
                if condition.cause().reason == Reason::AsExpected { "" } else { &condition.message };
            [condition.kind.clone(), condition.status.to_string(), message.into()]
        });
        write!(f, "\n{}", table(rows))?;

        if let Some(error) = &self.objects_error {
            return writeln!(f, "\nIts objects cannot be shown: {}", sanitize(error));
        }
        let mut rows = Vec::new();
        branches(&self.objects, "", &mut rows);
        if rows.is_empty() { Ok(()) } else { write!(f, "\nObjects\n{}", table(rows)) }
    }
}

fn branches(nodes: &[ObjectNode], indent: &str, rows: &mut Vec<[String; 3]>) {
    for (index, ObjectNode { target, verdict, children }) in nodes.iter().enumerate() {
        let (branch, below) = if index + 1 == nodes.len() { ("└─", "   ") } else { ("├─", "│  ") };
        rows.push([
            format!("{indent}{branch} {target}"),
            format!("{:?}", verdict.status),
            verdict.message.clone(),
        ]);
        branches(children, &format!("{indent}{below}"), rows);
    }
}
