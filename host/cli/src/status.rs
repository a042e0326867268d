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
use davit_engine::addon_set::is_addon_of;
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::core::{NamespaceResourceScope, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::json;

use self::detail::AddonDetail;
use self::overview::AddonRow;
use self::rollouts::RolloutRow;
use self::set::AddonSetView;
use crate::flags::OutputFormat;
use crate::hub::{self, Hub};

/// How long to wait after a change, so that a burst of changes causes one redraw.
const DEBOUNCE: Duration = Duration::from_millis(300);
/// How often one Addon's objects are polled: their health can change while its status does not.
const OBJECT_REFRESH: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An Addon or AddonSet to show in full, as [addonset/][NAMESPACE/]NAME [default: all, in brief]
    #[arg(value_name = "NAME")]
    addon: Option<String>,
    /// Keep showing it as it changes
    #[arg(long, short)]
    watch: bool,
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
    #[command(flatten)]
    hub: hub::Args,
}

pub(crate) async fn run(Args { addon, watch, output, hub }: Args) -> anyhow::Result<ExitCode> {
    let hub = hub.connect().await?;
    let mut shown = describe(&hub, addon.as_deref(), output).await?;
    let redraws = watch && output == OutputFormat::Text && std::io::stdout().is_terminal();
    let clear = if redraws { CLEAR_SCREEN } else { "" };
    print!("{clear}{shown}");
    if !watch {
        return Ok(ExitCode::SUCCESS);
    }

    let client = davit_controller::kube_client(hub.config.clone())?;
    let namespace = match &addon {
        Some(name) => Some(hub.addon_or_set(name).await?.namespace().to_owned()),
        None => hub.scope.clone(),
    };
    let namespace = namespace.as_deref();
    let (addons, sets) = (changes::<Addon>(&client, namespace), changes::<AddonSet>(&client, namespace));
    let rollouts = changes::<WorkloadRollout>(&client, namespace);
    let mut changes = futures::stream::select_all([addons, sets, rollouts]).ready_chunks(4096);
    loop {
        tokio::select! {
            _ = changes.next() => tokio::time::sleep(DEBOUNCE).await,
            () = tokio::time::sleep(OBJECT_REFRESH), if addon.is_some() => {}
        }
        match describe(&hub, addon.as_deref(), output).await {
            Ok(current) if current == shown => {}
            Ok(current) => {
                print!("{}{current}", if redraws || output == OutputFormat::Json { clear } else { "\n" });
                shown = current;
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

async fn describe(hub: &Hub, name: Option<&str>, format: OutputFormat) -> anyhow::Result<String> {
    let subject = match name {
        Some(name) => Some(hub.addon_or_set(name).await?),
        None => None,
    };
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
            let (addons, sets, rollouts) = tokio::try_join!(hub.list("Addon"), hub.sets(), hub.rollouts())?;
            let rollouts: Vec<_> = rollouts.iter().map(RolloutRow::of).collect();
            let is_alone = |addon: &&_| !sets.iter().any(|set| is_addon_of(set, addon));
            let alone: Vec<_> = addons.iter().filter(is_alone).map(AddonRow::of).collect();
            let sets: Vec<_> = sets.iter().map(|set| AddonSetView::of(set, &addons)).collect();
            let mut parts = grid::parts(&sets);
            parts.extend(rollouts::text(&rollouts));
            if parts.is_empty() || !alone.is_empty() {
                parts.insert(0, overview::text(&alone));
            }
            let addons: Vec<_> = addons.iter().map(AddonRow::of).collect();
            let all = json!({"addons": addons, "addonSets": sets, "workloadRollouts": rollouts});
            (parts.join("\n"), format!("{all:#}"))
        }
    };
    Ok(if format == OutputFormat::Json { json + "\n" } else { text })
}
