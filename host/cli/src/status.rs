//! `davit status`.

mod detail;
mod grid;
mod overview;
mod rollouts;
mod set;

use std::fmt::Debug;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use davit_api::{Addon, AddonSet, WorkloadRollout};
use davit_engine::k8s::{Object, ObjectRef};
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::core::{NamespaceResourceScope, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::json;

use crate::flags::OutputFormat;
use crate::hub::{self, Hub};
use crate::view::{AddonDetail, AddonRow, AddonSetView, FleetView, RolloutRow};

/// How long to wait after a change, so that a burst of changes causes one redraw.
const DEBOUNCE: Duration = Duration::from_millis(300);
/// How often one Addon's objects are polled: their health can change while its status does not.
const OBJECT_REFRESH: Duration = Duration::from_secs(2);
/// How many of the resources that are not Ready `--check` names.
const MAX_NAMED: usize = 5;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An Addon or AddonSet to show in full, as [addonset/][NAMESPACE/]NAME [default: all, in brief]
    #[arg(value_name = "NAME")]
    addon: Option<String>,
    /// List every namespace, and fail if that is not allowed
    #[arg(long, short = 'A', conflicts_with_all = ["addon", "namespace"])]
    all_namespaces: bool,
    /// Exit 1 unless all that is shown is Ready; with --watch, wait until it is
    #[arg(long)]
    check: bool,
    /// Keep showing it as it changes
    #[arg(long, short)]
    watch: bool,
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
    #[command(flatten)]
    hub: hub::Args,
}

/// What one reading of the hub found.
struct Report {
    /// In the format that was asked for.
    text: String,
    not_ready: Vec<ObjectRef>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { addon, all_namespaces, check, watch, output, hub } = args;
    let mut hub = hub.connect().await?;
    if let Some(name) = &addon {
        // A watch stays in this namespace, even if the name comes or goes in another.
        hub.scope = Some(hub.addon_or_set(name).await?.namespace().to_owned());
    }
    let mut first = describe(&hub, addon.as_deref(), output, check).await;
    if hub.scope.is_none() && !all_namespaces && first.as_ref().is_err_and(hub::is_refused) {
        // The context's namespace may be empty, and would then pass for the whole hub.
        if check && let Err(error) = &first {
            anyhow::bail!("{error:#}; to check only one namespace, pass -n NAMESPACE");
        }
        let namespace = hub.config.default_namespace.clone();
        eprintln!("warning: you may not list every namespace; trying only {namespace:?}, the context's");
        hub.scope = Some(namespace);
        first = describe(&hub, None, output, check).await;
    }
    let Report { text: mut shown, not_ready } = first?;
    let redraws = watch && output == OutputFormat::Text && std::io::stdout().is_terminal();
    let clear = if redraws { CLEAR_SCREEN } else { "" };
    print!("{clear}{shown}");
    match (check, watch) {
        (true, false) if !not_ready.is_empty() => {
            eprintln!("{}", crate::table::sanitize(&summary(&not_ready)));
            return Ok(ExitCode::FAILURE);
        }
        (true, true) if not_ready.is_empty() => return Ok(ExitCode::SUCCESS),
        (_, false) => return Ok(ExitCode::SUCCESS),
        (_, true) => {}
    }

    let client = davit_controller::kube_client(hub.config.clone())?;
    let namespace = hub.scope.as_deref();
    let (addons, sets) = (changes::<Addon>(&client, namespace), changes::<AddonSet>(&client, namespace));
    let rollouts = changes::<WorkloadRollout>(&client, namespace);
    let mut changes = futures::stream::select_all([addons, sets, rollouts]).ready_chunks(4096);
    let mut has_failed = false;
    loop {
        tokio::select! {
            _ = changes.next() => tokio::time::sleep(DEBOUNCE).await,
            () = tokio::time::sleep(OBJECT_REFRESH), if addon.is_some() || has_failed => {}
        }
        let current = describe(&hub, addon.as_deref(), output, check).await;
        // The change that was missed may have been the last one, so a failed read is tried again.
        has_failed = current.is_err();
        match current {
            Ok(Report { text, not_ready }) => {
                if text != shown {
                    print!("{}{text}", if redraws || output == OutputFormat::Json { clear } else { "\n" });
                    shown = text;
                }
                if check && not_ready.is_empty() {
                    return Ok(ExitCode::SUCCESS);
                }
            }
            // Keep watching through an outage or a deleted Addon, and print each error once.
            Err(error) if format!("{error:#}") == shown => {}
            Err(error) => {
                shown = format!("{error:#}");
                eprintln!("{}", crate::table::sanitize(&shown));
            }
        }
    }
}

/// Yields whenever an object of this kind may have changed.
fn changes<Kind>(client: &kube::Client, namespace: Option<&str>) -> BoxStream<'static, ()>
where
    Kind: kube::Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Send + 'static,
{
    let api: kube::Api<PartialObjectMeta<Kind>> = match namespace {
        Some(namespace) => kube::Api::namespaced(client.clone(), namespace),
        None => kube::Api::all(client.clone()),
    };
    watcher(api, watcher::Config::default()).default_backoff().map(drop).boxed()
}

/// For a `check`, a kind that may not be listed is an error, since it is not known to be Ready.
async fn describe(
    hub: &Hub,
    name: Option<&str>,
    format: OutputFormat,
    check: bool,
) -> anyhow::Result<Report> {
    let subject = match name {
        Some(name) => Some(hub.addon_or_set(name).await?),
        None => None,
    };
    let mut not_ready = not_ready_among(&subject);
    let (text, json) = match subject {
        Some(set) if set.kind() == "AddonSet" => {
            let set = AddonSetView::of(&set, &hub.addons_of(&set).await?);
            (set.to_string(), serde_json::to_string_pretty(&set)?)
        }
        Some(addon) => {
            let detail = AddonDetail::gather(hub, &addon).await;
            (detail.to_string(), serde_json::to_string_pretty(&detail)?)
        }
        None => {
            let (addons, sets, rollouts) = if check {
                tokio::try_join!(hub.list("Addon"), hub.list("AddonSet"), hub.list("WorkloadRollout"))?
            } else {
                tokio::try_join!(hub.list("Addon"), hub.sets(), hub.rollouts())?
            };
            not_ready = not_ready_among(sets.iter().chain(&addons).chain(&rollouts));
            let rollouts: Vec<_> = rollouts.iter().map(RolloutRow::of).collect();
            let addons: Vec<_> = addons.iter().map(AddonRow::of).collect();
            let FleetView { sets, alone } = FleetView::of(&sets, &addons);
            let mut parts = grid::parts(&sets);
            parts.extend(rollouts::text(&rollouts));
            if parts.is_empty() || !alone.is_empty() {
                parts.insert(0, overview::text(&alone));
            }
            let all = json!({"addons": addons, "addonSets": sets, "workloadRollouts": rollouts});
            (parts.join("\n"), format!("{all:#}"))
        }
    };
    Ok(Report { text: if format == OutputFormat::Json { json + "\n" } else { text }, not_ready })
}

/// Those of the Addons, AddonSets and WorkloadRollouts that are not Ready for their current spec.
fn not_ready_among<'a>(resources: impl IntoIterator<Item = &'a Object>) -> Vec<ObjectRef> {
    let is_ready = |resource: &Object| match resource.kind() {
        "AddonSet" => AddonSetView::of(resource, &[]).ready,
        "WorkloadRollout" => RolloutRow::of(resource).ready,
        _ => AddonRow::of(resource).ready,
    };
    resources.into_iter().filter(|resource| !is_ready(resource)).map(Object::reference).collect()
}

/// One line that says why `--check` fails.
fn summary(not_ready: &[ObjectRef]) -> String {
    let named: Vec<_> = not_ready.iter().take(MAX_NAMED).map(ToString::to_string).collect();
    match not_ready.len() - named.len() {
        0 => format!("not Ready: {}", named.join(", ")),
        more => format!("not Ready: {}, and {more} more", named.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resource(kind: &str, name: &str, generation: i64, ready: &str) -> Object {
        let condition = serde_json::json!({
            "type": "Ready", "status": ready, "reason": "AsExpected", "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        let resource = serde_json::json!({
            "apiVersion": davit_api::API_VERSION,
            "kind": kind,
            "metadata": {"namespace": "ns", "name": name, "generation": generation},
            "status": {"observedGeneration": 1, "conditions": [condition]},
        });
        resource.try_into().unwrap()
    }

    #[test]
    fn only_a_true_ready_condition_about_the_current_spec_passes_the_check() {
        for kind in ["Addon", "AddonSet", "WorkloadRollout"] {
            let resources = [
                resource(kind, "ready", 1, "True"),
                resource(kind, "edited", 2, "True"),
                resource(kind, "failed", 1, "False"),
                resource(kind, "unknown", 1, "Unknown"),
            ];
            assert_eq!(
                summary(&not_ready_among(&resources)),
                format!("not Ready: {kind} ns/edited, {kind} ns/failed, {kind} ns/unknown")
            );
        }
    }

    #[test]
    fn a_failed_check_of_a_large_fleet_names_a_few_and_counts_the_rest() {
        let addons: Vec<_> = (1..=7).map(|name| resource("Addon", &name.to_string(), 1, "False")).collect();
        let line = summary(&not_ready_among(&addons));
        assert!(line.ends_with("Addon ns/4, Addon ns/5, and 2 more"), "{line}");
    }
}
