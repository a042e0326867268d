//! The commands that deal with each problem.

use askama::Template;
use askama::filters::HtmlSafe;
use davit_api::keys;
use davit_engine::ports::Settings;

use super::parts::split_reason;
use super::reason::{failed_task, is_rollback_by_hand};
use crate::table::{sanitize, shell_line};
use crate::view::{AddonRow, AddonSetView, SetClusterState};

/// A command to copy, and what it is for.
#[derive(Template)]
#[template(path = "ui/advice.html")]
pub(super) struct Advice {
    pub(super) purpose: &'static str,
    pub(super) command: String,
}

impl HtmlSafe for Advice {}

/// Writes commands that reach the same hub and host as the page does.
#[derive(Default)]
pub(super) struct Commands {
    /// `--kubeconfig` if it was given, and `--context` unless the page runs in a Pod.
    pub(super) connection: Vec<String>,
    pub(super) settings: Settings,
}

impl Commands {
    pub(super) fn kubectl(&self, purpose: &'static str, arguments: &[&str]) -> Advice {
        self.line(purpose, &[&["kubectl"], arguments].concat())
    }

    pub(super) fn davit(&self, purpose: &'static str, arguments: &[&str]) -> Advice {
        let (mut words, usual) = ([&["davit"], arguments].concat(), Settings::default());
        if self.settings.namespace != usual.namespace {
            words.extend(["--host-namespace", &self.settings.namespace]);
        }
        if self.settings.installation != usual.installation {
            words.extend(["--installation", &self.settings.installation]);
        }
        self.line(purpose, &words)
    }

    pub(super) fn line(&self, purpose: &'static str, words: &[&str]) -> Advice {
        let words = words.iter().copied().chain(self.connection.iter().map(String::as_str));
        Advice { purpose, command: sanitize(&shell_line(words)) }
    }

    pub(super) fn host_log(&self, purpose: &'static str) -> Advice {
        self.kubectl(purpose, &["logs", "deployment/davit", "-n", &self.settings.namespace])
    }

    pub(super) fn resume_cluster(&self, namespace: &str, name: &str) -> Advice {
        let patch = r#"{"spec":{"pause":false}}"#;
        self.kubectl(
            "Resume the cluster",
            &["patch", "targetcluster", name, "-n", namespace, "--type=merge", "-p", patch],
        )
    }

    /// For the hook or step that `reason` says has failed on `cluster`. A retry replaces it, logs and all.
    fn task_logs(&self, cluster: &str, reason: &str) -> Option<Advice> {
        let (namespace, task) = failed_task(reason)?;
        let words = ["kubectl", "logs", &task, "-n", namespace];
        if cluster.is_empty() {
            return Some(self.line("Read its logs before a retry replaces it", &words));
        }
        let purpose = "Read its logs before a retry replaces it, with your context for its cluster";
        Some(Advice {
            purpose,
            command: sanitize(&shell_line(words.into_iter().chain(["--context=CONTEXT"]))),
        })
    }

    /// The most useful first. It is empty for an Addon that is as its spec asks.
    pub(super) fn for_addon(&self, addon: &AddonRow) -> Vec<Advice> {
        let AddonRow { namespace, name, cluster, plugin, reason, set, .. } = addon;
        let full_name = format!("{namespace}/{name}");
        let retry = || self.davit("Once the cause is fixed, try again", &["retry", &full_name]);
        // The set would undo an edit of its Addon.
        let edit = |purpose| match set {
            Some(set) => self.kubectl(purpose, &["edit", "addonset", set, "-n", namespace]),
            None => self.kubectl(purpose, &["edit", "addon", name, "-n", namespace]),
        };
        match split_reason(reason).0 {
            _ if addon.ready => Vec::new(),
            "Removed" | "Unmanaged" => Vec::new(),
            "RolledBack" if is_rollback_by_hand(reason) => vec![
                self.davit("Return to what the spec asks for", &["retry", &full_name]),
                edit("Or change the spec"),
            ],
            "RolledBack" => vec![retry(), edit("Or change the spec")],
            "ApplyFailed" | "DeleteFailed" | "HookFailed" | "ReadFailed" | "StepFailed" | "TimedOut" => {
                let is_delete_hook =
                    reason.contains("-delete hook ") || reason.contains(keys::SKIP_DELETE_HOOKS);
                let other = match addon.rollback_to {
                    _ if is_delete_hook => {
                        let skip = format!("{}=true", keys::SKIP_DELETE_HOOKS);
                        let words = ["annotate", "addon", name, "-n", namespace, "--overwrite", &skip];
                        Some(self.kubectl("Or uninstall without the delete hooks", &words))
                    }
                    _ if addon.state == SetClusterState::Leaving => None,
                    Some(number) if set.is_none() => Some(self.davit(
                        "Or go back to the last healthy revision",
                        &["rollback", &full_name, &number.to_string()],
                    )),
                    _ => Some(edit("Or change the spec")),
                };
                [self.task_logs(cluster, reason), Some(retry()), other].into_iter().flatten().collect()
            }
            "BadResult" | "InvalidObject" | "PluginTimedOut" | "PluginTrapped" => vec![self.davit(
                "Capture the case for the plugin's author",
                &["capture", &full_name, "--out", "scenario.yaml"],
            )],
            "ClusterMissing" => {
                vec![
                    self.kubectl("See which clusters there are", &["get", "targetclusters", "-n", namespace]),
                ]
            }
            "ClusterUnreachable" if !cluster.is_empty() => vec![self.kubectl(
                "See why the cluster does not answer",
                &["describe", "targetcluster", cluster, "-n", namespace],
            )],
            "Paused" => vec![self.resume_cluster(namespace, cluster)],
            "DependencyNotReady" | "DependentsRemain" => {
                vec![self.davit("Look at the other Addons", &["status", "-n", namespace])]
            }
            "EngineChanged" | "AdoptionRestartsPods" => {
                vec![self.davit("See what would change", &["diff", &full_name]), edit("Change the spec")]
            }
            "ClusterUnreachable" | "FieldFight" | "RevisionUnreadable" | "Unhealthy" | "UnknownRevision" => {
                vec![self.davit("Follow it while you fix the cause", &["status", &full_name, "--watch"])]
            }
            word => self
                .for_either(word, "addon", namespace, name, plugin)
                .unwrap_or_else(|| vec![edit("Correct what the message names")]),
        }
    }

    /// The most useful first. It is empty for a set that is Ready.
    pub(super) fn for_set(&self, set: &AddonSetView) -> Vec<Advice> {
        let AddonSetView { namespace, name, plugin, plan, .. } = set;
        let full_name = format!("addonset/{namespace}/{name}");
        let edit = |purpose| self.kubectl(purpose, &["edit", "addonset", name, "-n", namespace]);
        let patch = |purpose, rollout: &str| {
            let patch = format!(r#"{{"spec":{{"rollout":{{{rollout}}}}}}}"#);
            self.kubectl(purpose, &["patch", "addonset", name, "-n", namespace, "--type=merge", "-p", &patch])
        };
        match split_reason(&set.status.reason).0 {
            _ if set.ready => Vec::new(),
            word @ ("ClustersFailed" | "RolledBack") => {
                let logs = set.members.iter().find_map(|(cluster, it)| self.task_logs(cluster, &it.reason));
                let failed = || set.members.values().filter(|it| it.state == SetClusterState::Failed);
                let is_by_hand =
                    failed().next().is_some() && failed().all(|it| is_rollback_by_hand(&it.reason));
                let purpose = match is_by_hand {
                    true => "Return the clusters that were rolled back by hand to the set's spec",
                    false => "Once the cause is fixed, try again",
                };
                let retry = self.davit(purpose, &["retry", &full_name]);
                let other = match word == "RolledBack"
                    || set.status.rollout.as_ref().is_some_and(|it| it.rolling_back)
                {
                    true => edit("Or change the spec"),
                    false => edit("Or roll back, by putting the earlier spec back"),
                };
                logs.into_iter().chain([retry, other]).collect()
            }
            "ClustersLost" | "ClustersSkipped" => {
                vec![
                    self.kubectl(
                        "See which clusters to bring back",
                        &["get", "targetclusters", "-n", namespace],
                    ),
                ]
            }
            "Paused" if plan.paused => vec![patch("Resume the rollout", r#""paused":false"#)],
            "Paused" => vec![patch("Let all remaining batches start", r#""batchPartition":null"#)],
            "ApplyFailed" | "ReadFailed" | "RevisionUnreadable" | "WebhookFailed" => {
                vec![self.host_log("Read the host's log")]
            }
            word => self
                .for_either(word, "addonset", namespace, name, plugin)
                .unwrap_or_else(|| vec![edit("Correct what the message names")]),
        }
    }

    /// For the reasons that mean the same for an Addon and for a set.
    fn for_either(
        &self,
        word: &str,
        kind: &str,
        namespace: &str,
        name: &str,
        plugin: &str,
    ) -> Option<Vec<Advice>> {
        let annotate = |purpose, change: &str| {
            self.kubectl(purpose, &["annotate", kind, name, "-n", namespace, "--overwrite", change])
        };
        let describe =
            || self.kubectl("See what is loaded and what was refused", &["describe", "addonplugin", plugin]);
        let advice = match word {
            "" => self.host_log("If this lasts, check that the host runs"),
            "Held" => annotate("Lift the hold", &format!("{}-", keys::HOLD)),
            "WindowClosed" => {
                // Each request needs a new value, which the shell supplies.
                let mut advice = annotate("Go on now, outside the window", keys::SKIP_WINDOW);
                let unique = format!(" {}=\"$(date +%s)\"", keys::SKIP_WINDOW);
                advice.command = advice.command.replacen(&format!(" {}", keys::SKIP_WINDOW), &unique, 1);
                advice
            }
            "PluginMissing" => {
                return Some(vec![
                    self.kubectl("See which plugins there are", &["get", "addonplugins"]),
                    describe(),
                ]);
            }
            "Fetching" => describe(),
            "ValuesMissing" => self.kubectl(
                "See which sources of values exist",
                &["get", "configmaps,secrets", "-n", namespace],
            ),
            "Progressing" | "Soaking" => {
                let prefix = if kind == "addonset" { "addonset/" } else { "" };
                self.davit(
                    "Follow it in a terminal",
                    &["status", &format!("{prefix}{namespace}/{name}"), "--watch"],
                )
            }
            _ => return None,
        };
        Some(vec![advice])
    }
}
