//! The diff of an AddonSet: its clusters, grouped by what would happen to them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use davit_api::{Problem, Reason, RemovalPolicy};
use davit_engine::addon::Preview;
use davit_engine::addon_set::{ClusterPreview, SetPreview};
use davit_engine::ports::{Settings, World};
use futures::StreamExt;

use super::print::{self, HEADING, styled};
use super::result::DiffResult;
use crate::table::sanitize;

/// How many clusters are previewed at once. Each preview holds a render in memory.
const MAX_CONCURRENT_PREVIEWS: usize = 16;
/// How many of a group's clusters are listed by name.
const MAX_NAMED_CLUSTERS: usize = 12;

enum ClusterDiff {
    Preview(Preview),
    Removal(RemovalPolicy),
    Failure(Problem),
}

/// Clusters with the same diff, and the diff of the first of them.
struct ClusterGroup {
    clusters: Vec<String>,
    outcome: ClusterDiff,
}

/// What `set` would do to each cluster once all its batches had run.
pub(super) async fn preview(
    world: &dyn World,
    settings: &Settings,
    subject: &str,
    set: SetPreview,
) -> (String, DiffResult) {
    let preview_cluster = async |(cluster, prospect)| {
        let outcome = match prospect {
            ClusterPreview::Addon(addon) => davit_engine::addon::preview(world, settings, addon)
                .await
                .map_or_else(ClusterDiff::Failure, ClusterDiff::Preview),
            ClusterPreview::NoValues(problem) => ClusterDiff::Failure(problem),
            ClusterPreview::Removal(policy) => ClusterDiff::Removal(policy),
            ClusterPreview::Conflict(other) => ClusterDiff::Failure(Problem {
                reason: Reason::Conflict,
                message: format!("{other} exists, and is not this set's"),
            }),
        };
        (cluster, outcome)
    };
    let groups = group(
        futures::stream::iter(set.clusters)
            .map(preview_cluster)
            .buffer_unordered(MAX_CONCURRENT_PREVIEWS)
            .collect()
            .await,
    );
    let result = groups.iter().map(|group| group.outcome.result()).max();
    (text(subject, set.rolled_back.as_deref(), &groups), result.unwrap_or(DiffResult::Same))
}

impl ClusterDiff {
    fn result(&self) -> DiffResult {
        match self {
            Self::Preview(preview) if preview.is_empty() => DiffResult::Same,
            Self::Preview(_) | Self::Removal(_) => DiffResult::Differs,
            Self::Failure(_) => DiffResult::Fails,
        }
    }

    /// Clusters with equal keys are shown as one group.
    fn grouping_key(&self) -> String {
        match self {
            Self::Preview(preview) => print::grouping_key(preview),
            Self::Removal(policy) => format!("{policy:?}"),
            Self::Failure(Problem { reason, message }) => format!("{reason}: {message}"),
        }
    }

    fn summary(&self) -> &'static str {
        match self {
            Self::Preview(preview) if preview.is_empty() => "would not change",
            Self::Preview(_) => "would change",
            Self::Removal(RemovalPolicy::Orphan) => "would leave the set, with the objects kept",
            Self::Removal(RemovalPolicy::Uninstall) => "would leave the set, with the objects DELETED",
            Self::Failure(_) => "would fail",
        }
    }
}

/// Groups clusters by their diff. Changes come first and failures last, and within each the larger groups.
fn group(mut outcomes: Vec<(String, ClusterDiff)>) -> Vec<ClusterGroup> {
    outcomes.sort_by(|(one, _), (other, _)| one.cmp(other));
    let grouping_keys: Vec<_> = outcomes.iter().map(|(_, outcome)| outcome.grouping_key()).collect();
    let mut groups = BTreeMap::new();
    for ((cluster, outcome), grouping_key) in outcomes.into_iter().zip(&grouping_keys) {
        // Many addons put the cluster's name in their objects. Mask it, or each cluster would be its own
        // group.
        let is_unique = grouping_keys.iter().filter(|other| *other == grouping_key).count() == 1;
        let grouping_key =
            if is_unique { without_word(grouping_key, &cluster) } else { grouping_key.clone() };
        groups
            .entry(grouping_key)
            .or_insert(ClusterGroup { clusters: Vec::new(), outcome })
            .clusters
            .push(cluster);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_cached_key(|ClusterGroup { clusters, outcome }| {
        let result = outcome.result();
        (result != DiffResult::Differs, result, Reverse(clusters.len()), clusters.first().cloned())
    });
    groups
}

fn without_word(text: &str, word: &str) -> String {
    let (mut rest, mut from) = (String::new(), 0);
    for (start, _) in text.match_indices(word) {
        let end = start + word.len();
        if !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric)
        {
            rest.extend([&text[from..start], "\0"]);
            from = end;
        }
    }
    rest + &text[from..]
}

fn text(subject: &str, rolled_back: Option<&str>, groups: &[ClusterGroup]) -> String {
    let count = |clusters: usize, summary: &str| match clusters {
        1 => format!("1 cluster {summary}"),
        many => format!("{many} clusters {summary}"),
    };
    let mut sums: Vec<(usize, &str)> = Vec::new();
    let mut lines = vec![styled(HEADING, &format!("{subject}:"))];
    lines.extend(rolled_back.into_iter().flat_map(print::rolled_back));
    for ClusterGroup { clusters, outcome } in groups {
        match sums.iter_mut().find(|(_, summary)| *summary == outcome.summary()) {
            Some((sum, _)) => *sum += clusters.len(),
            None => sums.push((clusters.len(), outcome.summary())),
        }
        let mut names = clusters.iter().take(MAX_NAMED_CLUSTERS).cloned().collect::<Vec<_>>().join(", ");
        if clusters.len() > MAX_NAMED_CLUSTERS {
            names = format!("{names} and {} more", clusters.len() - MAX_NAMED_CLUSTERS);
        }
        lines.extend([
            String::new(),
            styled(HEADING, &format!("=== {}: {names}", count(clusters.len(), outcome.summary()))),
        ]);
        let example = format!("On {}", clusters.first().map_or("", String::as_str));
        lines.extend(match outcome {
            ClusterDiff::Preview(preview) if !preview.is_empty() || !print::remarks(preview).is_empty() => {
                Some(print::preview(&example, preview).trim_end().into())
            }
            ClusterDiff::Failure(_) => Some(sanitize(&format!("{example}: {}", outcome.grouping_key()))),
            ClusterDiff::Preview(_) | ClusterDiff::Removal(_) => None,
        });
    }
    let totals = match groups {
        [] => "No cluster matches".into(),
        _ => sums.into_iter().map(|(sum, summary)| count(sum, summary)).collect::<Vec<_>>().join("; "),
    };
    format!("{}\n\n{totals}\n", lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use davit_engine::addon::{Change, Effect};
    use davit_engine::k8s::ObjectRef;
    use serde_json::json;

    use super::*;

    /// `key` becomes `value`, next to a field that differs on each cluster.
    fn setting(cluster: &str, value: &str) -> (String, ClusterDiff) {
        let object = |value| json!({"address": format!("{cluster}0"), "key": value});
        let target = ObjectRef::new("v1", "ConfigMap", "ns", "c");
        let change = Change { target, effect: Effect::Update, before: object("old"), after: object(value) };
        let preview = Preview { version: Some("v2".into()), changes: vec![change], ..Preview::default() };
        (cluster.into(), ClusterDiff::Preview(preview))
    }

    #[test]
    fn clusters_are_grouped_by_what_changes_whatever_their_names_and_other_fields() {
        let mut outcomes: Vec<_> = (0..187).map(|index| setting(&format!("edge-{index}"), "prod")).collect();
        outcomes.extend(
            (0..12).map(|index| setting(&format!("lab-{index}"), &format!("lab-{index}.example.com"))),
        );
        let failure = Problem { reason: Reason::InvalidValues, message: "no\u{1b}[2J".into() };
        outcomes.extend([
            setting("prod", "prod"),
            ("broken".into(), ClusterDiff::Failure(failure)),
            ("same".into(), ClusterDiff::Preview(Preview::default())),
            ("old".into(), ClusterDiff::Removal(RemovalPolicy::Uninstall)),
        ]);
        let text = text("AddonSet ns/dns", None, &group(outcomes));
        assert!(text.contains("On broken: InvalidValues: no [2J"), "{text}");
        let text = anstream::adapter::strip_str(&text).to_string();
        assert_eq!(
            text.lines().last().unwrap(),
            "200 clusters would change; 1 cluster would leave the set, with the objects \
             DELETED; 1 cluster would not change; 1 cluster would fail"
        );
        assert!(text.contains(" and 176 more\nOn edge-0: a new revision at v2\n"), "{text}");
        assert_eq!(text.matches("+ key: ").count(), 2);
    }

    #[test]
    fn a_name_inside_another_word_stays() {
        assert_eq!(without_word("a: data-a, a1", "a"), "\0: data-\0, a1");
    }

    #[test]
    fn hooks_warnings_and_rollbacks_are_shown_even_where_no_object_changes() {
        let outcomes = [
            ("a", Preview::default()),
            (
                "b",
                Preview { adopts_release: true, actions: vec!["run the hook".into()], ..Preview::default() },
            ),
            ("c", Preview { warnings: vec!["no image matches".into()], ..Preview::default() }),
            ("d", Preview { rolled_back: Some("it timed out".into()), ..Preview::default() }),
        ];
        let groups = group(outcomes.map(|(name, it)| (name.into(), ClusterDiff::Preview(it))).into());
        let text = text("AddonSet ns/dns", None, &groups);
        assert_eq!(groups.len(), 4, "{text}");
        for remark in ["would run the hook", "warning: no image matches", "it timed out"] {
            assert!(text.contains(remark), "{text}");
        }
        assert!(!text.contains("On a"), "{text}");
    }
}
