//! The intersection of the permissions of two policy files.

use davit_engine::plugin::permissions::{PermissionRule, Permissions};

/// `$target` and a named namespace are treated as disjoint, although an Addon's target may turn out to be
/// that namespace.
pub(super) fn permissions(one: &Permissions, other: &Permissions) -> Permissions {
    Permissions { write: pairs(&one.write, &other.write, rule), read: pairs(&one.read, &other.read, rule) }
}

fn rule(one: &PermissionRule, other: &PermissionRule) -> Option<PermissionRule> {
    let kinds = pairs(&one.kinds, &other.kinds, |one, other| narrower_kind(one, other).map(str::to_owned));
    let namespaces = match (&one.namespaces, &other.namespaces) {
        (Some(one), Some(other)) => Some(pairs(one, other, |one, other| (one == other).then(|| one.clone()))),
        (listed, None) | (None, listed) => listed.clone(),
    };
    let covers_nothing = kinds.is_empty() || namespaces.as_ref().is_some_and(Vec::is_empty);
    (!covers_nothing).then_some(PermissionRule { kinds, namespaces })
}

/// Two patterns of kinds are either disjoint, or one includes the other.
fn narrower_kind<'a>(one: &'a str, other: &'a str) -> Option<&'a str> {
    let includes = |wide: &str, narrow: &str| {
        let group = narrow.split_once('.').map_or("", |(_, group)| group);
        wide == "*" || wide == narrow || (narrow != "*" && wide.strip_prefix("*.") == Some(group))
    };
    includes(one, other).then_some(other).or(includes(other, one).then_some(one))
}

fn pairs<T>(ones: &[T], others: &[T], common: impl Fn(&T, &T) -> Option<T>) -> Vec<T> {
    ones.iter().flat_map(|one| others.iter().filter_map(|other| common(one, other))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_common_rule_covers_exactly_what_both_cover() {
        let kinds = ["*", "*.", "*.apps", "Deployment.apps", "DaemonSet.apps", "Pod"];
        let namespaces = [None, Some(vec!["a"]), Some(vec!["a", "b"]), Some(vec!["$target"])];
        let rules: Vec<_> = kinds
            .iter()
            .flat_map(|kind| namespaces.iter().map(move |names| (kind, names)))
            .map(|(kind, names)| PermissionRule {
                kinds: vec![kind.to_string()],
                namespaces: names.as_ref().map(|names| names.iter().map(|name| name.to_string()).collect()),
            })
            .collect();
        for (one, other) in rules.iter().flat_map(|one| rules.iter().map(move |other| (one, other))) {
            for (group, kind) in [("", "Pod"), ("", "Secret"), ("apps", "Deployment"), ("batch", "Job")] {
                for namespace in ["", "a", "b", "t"] {
                    let covers = |rule: &PermissionRule| rule.covers(group, kind, namespace, "t");
                    let common = rule(one, other).as_ref().is_some_and(covers);
                    assert_eq!(
                        common,
                        covers(one) && covers(other),
                        "{one} and {other}: {kind} in {namespace}"
                    );
                }
            }
        }
    }
}
