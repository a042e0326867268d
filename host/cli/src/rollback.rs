//! `davit rollback`.

use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use davit_api::keys;
use jiff::Timestamp;
use serde_json::json;

use crate::hub;
use crate::resources::status_of;
use crate::table::sanitize;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Addon, as NAME or NAMESPACE/NAME
    addon: String,
    /// A number from `davit history` [default: the last healthy one before the applied one]
    revision: Option<i64>,
    /// Go back even across an irreversible upgrade step
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    hub: hub::Args,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let hub = args.hub.connect().await?;
    let addon = hub.addon(&args.addon).await?;
    let target = addon.reference();
    let history = hub.history(&addon).await?;
    let applied = history.last().with_context(|| format!("{target} has no stored revision to go back to"))?;
    if let Some(newest) = status_of(&addon).revisions.applied.filter(|newest| *newest > applied.number) {
        bail!(
            "revision {newest} of {target} cannot be read, so the host could not leave it; restore its Secrets first"
        );
    }
    let stored = history.iter().map(|revision| revision.number.to_string()).collect::<Vec<_>>().join(", ");
    let number = (args.revision.or(applied.healthy_before)).with_context(|| {
        format!("no earlier revision of {target} is known to be healthy; name one of {stored}")
    })?;
    let wanted = (history.iter().find(|revision| revision.number == number))
        .with_context(|| format!("revision {number} of {target} is not stored; name one of {stored}"))?;
    ensure!(
        Some(number) != status_of(&addon).revisions.applied,
        "revision {number} is the applied one; name another of {stored}"
    );

    let version = &wanted.render.context.version;
    let later = history.iter().filter(|revision| revision.number > number);
    if let Some(barrier) =
        later.into_iter().find(|revision| revision.steps.iter().any(|step| step.irreversible))
    {
        ensure!(
            args.force,
            "revision {} has an irreversible step; pass --force to go back all the same",
            barrier.number
        );
    }
    let consent = if args.force { keys::ROLLBACK_BY_FORCE } else { "" };
    hub.annotate(&addon, json!({keys::ROLLBACK: format!("{number}{consent}@{}", Timestamp::now())})).await?;
    println!("{target} is to go back to revision {number} ({}).", sanitize(version));
    println!("It stays there until its spec or its plugin changes, or you run `davit retry`.");
    if addon.label(keys::SET).is_some() {
        println!("Until then, its AddonSet counts this cluster as failed, against the set's maxFailures.");
    }
    Ok(ExitCode::SUCCESS)
}
