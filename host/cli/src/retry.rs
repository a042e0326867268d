//! `davit retry`.

use std::process::ExitCode;

use davit_api::{Condition, keys};
use jiff::Timestamp;
use serde_json::json;

use crate::hub;
use crate::resources::status_of;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Addon or AddonSet, as [addonset/][NAMESPACE/]NAME
    name: String,
    #[command(flatten)]
    hub: hub::Args,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let hub = args.hub.connect().await?;
    let subject = hub.addon_or_set(&args.name).await?;
    let request = json!({keys::RETRY: Timestamp::now().to_string()});
    let mut prefix = "";
    if subject.kind() == "AddonSet" {
        prefix = "addonset/";
        // A halted set waits for its stalled Addons, and each of them retries only if it is annotated itself.
        for addon in hub.addons_of(&subject).await? {
            if status_of(&addon).condition(Condition::STALLED).is_some_and(Condition::is_true) {
                hub.annotate(&addon, request.clone()).await?;
            }
        }
    }
    hub.annotate(&subject, request).await?;
    println!(
        "{} is to try its spec again; `davit status {prefix}{}/{} --watch` follows it.",
        subject.reference(),
        subject.namespace(),
        subject.name()
    );
    Ok(ExitCode::SUCCESS)
}
