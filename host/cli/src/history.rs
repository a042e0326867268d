//! `davit history`.

use std::process::ExitCode;

use crate::flags::OutputFormat;
use crate::hub;
use crate::resources::status_of;
use crate::table::table;
use crate::view::RevisionRow;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Addon, as NAME or NAMESPACE/NAME
    addon: String,
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
    #[command(flatten)]
    hub: hub::Args,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let hub = args.hub.connect().await?;
    let addon = hub.addon(&args.addon).await?;
    let named = status_of(&addon).revisions;
    let revisions = hub.history(&addon).await?;
    let rows: Vec<_> = revisions.iter().map(|revision| RevisionRow::of(revision, &named)).collect();
    match args.output {
        OutputFormat::Json => println!("{}", serde_json::to_string_pretty(&rows)?),
        OutputFormat::Text if rows.is_empty() && named.applied.is_some() => {
            anyhow::bail!(
                "its revisions are not in {}; check --host-namespace and --installation",
                hub.settings.namespace
            )
        }
        OutputFormat::Text if rows.is_empty() => println!("Nothing has been installed yet."),
        OutputFormat::Text => {
            let header =
                ["REVISION", "CREATED", "VERSION", "PLUGIN", "OBJECTS", "STATE", "CAUSE"].map(String::from);
            print!("{}", table([header].into_iter().chain(rows.into_iter().map(RevisionRow::cells))));
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl RevisionRow {
    fn cells(self) -> [String; 7] {
        let Self { revision, created, version, plugin_version, objects, state, cause, .. } = self;
        [
            revision.to_string(),
            format!("{created:.0}"),
            version,
            plugin_version,
            objects.to_string(),
            state.join(","),
            cause,
        ]
    }
}
