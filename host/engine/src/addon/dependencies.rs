//! `dependsOn`: which Addons must be Ready first, and which must be gone first.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::{AddonSpec, AddonStatus, Condition, Problem, Reason, keys};

use crate::k8s::Object;
use crate::text::join_first;

/// Addons of one namespace by name; none for one that is known to be absent.
#[derive(Default)]
pub(crate) struct DependencyGraph(BTreeMap<String, Option<Node>>);

/// What the graph needs to know of one Addon.
struct Node {
    depends_on: Vec<String>,
    /// Ready at its current generation, and not being deleted.
    is_ready: bool,
    is_installed: bool,
}

impl Node {
    fn of(addon: &Object) -> Self {
        let status: AddonStatus = addon.status();
        Self {
            depends_on: addon.spec::<AddonSpec>().map(|spec| spec.depends_on).unwrap_or_default(),
            is_ready: !addon.is_terminating()
                && status.observed_generation == addon.generation()
                && status.condition(Condition::READY).is_some_and(Condition::is_true),
            // An Addon that was restored from a backup has its finalizer, but no status until it is reconciled.
            is_installed: addon.has_finalizer(keys::FINALIZER)
                && (status.revisions.applied.is_some() || status.observed_generation.is_none()),
        }
    }
}

impl DependencyGraph {
    /// Records what was found under `name`.
    pub(crate) fn insert(&mut self, name: &str, addon: Option<&Object>) {
        self.0.insert(name.into(), addon.map(Node::of));
    }

    /// A name that some Addon here depends on, and that has not been looked up.
    pub(crate) fn unexplored(&self) -> Option<String> {
        let mut named = self.0.keys().flat_map(|name| self.dependencies(name));
        named.find(|name| !self.0.contains_key(*name)).map(str::to_owned)
    }

    pub(crate) fn check_cycle(&self, name: &str) -> Result<(), Problem> {
        self.path(name, name).map_or(Ok(()), |cycle| {
            Err(Reason::DependencyCycle
                .because(format!("{}; remove one of these from dependsOn", cycle.join(" -> "))))
        })
    }

    pub(crate) fn check_ready(&self, name: &str) -> Result<(), Problem> {
        let unready: Vec<_> = self
            .dependencies(name)
            .filter_map(|dependency| match self.addon(dependency) {
                None => Some(format!("the Addon {dependency} to be created")),
                Some(addon) if !addon.is_ready => Some(format!("the Addon {dependency} to be Ready")),
                Some(_) => None,
            })
            .collect();
        match unready.is_empty() {
            true => Ok(()),
            false => {
                Err(Reason::DependencyNotReady.because(format!("waiting for {}", join_first(unready, ", "))))
            }
        }
    }

    /// Fails while an installed Addon depends on `name`. Addons in a cycle do not wait for each other, or
    /// none could be removed.
    pub(crate) fn check_no_dependents(&self, name: &str) -> Result<(), Problem> {
        let needs_it = |other: &&String| {
            self.addon(other).is_some_and(|addon| addon.is_installed)
                && self.dependencies(other).any(|dependency| dependency == name)
                && self.path(name, other).is_none()
        };
        let dependents: Vec<_> = self.0.keys().filter(needs_it).collect();
        match dependents.is_empty() {
            true => Ok(()),
            false => Err(Reason::DependentsRemain.because(format!(
                "still needed by {}; remove those Addons, or take {name} out of their dependsOn",
                join_first(dependents, ", ")
            ))),
        }
    }

    fn addon(&self, name: &str) -> Option<&Node> {
        self.0.get(name)?.as_ref()
    }

    fn dependencies(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.addon(name).into_iter().flat_map(|addon| &addon.depends_on).map(String::as_str)
    }

    /// A chain of at least one dependency that leads from one Addon to another.
    fn path<'a>(&'a self, from: &'a str, to: &str) -> Option<Vec<&'a str>> {
        let mut visited = BTreeSet::new();
        let mut open = vec![vec![from]];
        while let Some(path) = open.pop() {
            for next in self.dependencies(path.last()?).filter(|next| visited.insert(*next)) {
                let longer = [path.as_slice(), &[next]].concat();
                if next == to {
                    return Some(longer);
                }
                open.push(longer);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    /// Installed Addons that were Ready at generation 1.
    fn graph(addons: &[(&str, &[&str], i64)]) -> DependencyGraph {
        let addon = |(name, depends_on, generation): &(&str, &[&str], i64)| {
            let fields = json!({
                "metadata": {"generation": generation, "finalizers": [keys::FINALIZER]},
                "spec": {"plugin": "p", "dependsOn": depends_on},
                "status": {"observedGeneration": 1, "revisions": {"applied": 1}, "conditions": [Condition::new("Ready", true, "", "", jiff::Timestamp::UNIX_EPOCH)]},
            });
            (name.to_string(), Some(Node::of(&object(&format!("davit.dev/v1alpha1/Addon/{name}"), fields))))
        };
        DependencyGraph(addons.iter().map(addon).collect())
    }

    #[test]
    fn a_dependency_must_be_ready_at_its_current_generation() {
        assert_eq!(graph(&[("a", &["b"], 1), ("b", &[], 1)]).check_ready("a"), Ok(()));
        let problem = graph(&[("a", &["b", "c"], 1), ("b", &[], 2)]).check_ready("a").unwrap_err();
        assert_eq!(problem.message, "waiting for the Addon b to be Ready, the Addon c to be created");
    }

    #[test]
    fn a_restored_addon_holds_up_the_removal_of_its_dependency_before_it_has_a_status() {
        for (finalizers, is_installed) in [(json!([keys::FINALIZER]), true), (json!([]), false)] {
            let fields =
                json!({"metadata": {"finalizers": finalizers}, "spec": {"plugin": "p", "dependsOn": ["a"]}});
            let mut graph = graph(&[("a", &[], 1)]);
            graph.insert("b", Some(&object("davit.dev/v1alpha1/Addon/b", fields)));
            assert_eq!(graph.check_no_dependents("a").is_err(), is_installed);
        }
    }

    #[test]
    fn a_cycle_is_named_and_holds_up_no_removal() {
        let graph = graph(&[("a", &["b"], 1), ("b", &["c"], 1), ("c", &["a", "d"], 1), ("d", &[], 1)]);
        assert!(graph.check_cycle("a").unwrap_err().message.starts_with("a -> b -> c -> a;"));
        assert_eq!(graph.check_cycle("d"), Ok(()));
        assert_eq!(graph.check_no_dependents("a"), Ok(()));
        assert!(graph.check_no_dependents("d").unwrap_err().message.starts_with("still needed by c;"));
    }
}
