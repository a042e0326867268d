//! `davit capture`.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use davit_engine::k8s::Object;
use davit_harness::{Capture, Expect, TestSuite};

use crate::diff::world::{ProposedHub, ProposedWorld};
use crate::local_plugins::{self, LocalPlugins};
use crate::resource_files::ResourceFiles;
use crate::resources::spec_of;
use crate::table::sanitize;
use crate::{hub, yaml_output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Addon, as NAME or NAMESPACE/NAME
    addon: String,
    /// The scenario file to write; - is standard output
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Overwrite the file if it exists
    #[arg(long)]
    force: bool,
    /// Give no stand-in to this value, named as under standIns in the file, such as values.logLevel; may repeat
    #[arg(long, value_name = "NAME")]
    reveal: Vec<String>,
    #[command(flatten)]
    plugins: local_plugins::Args,
    #[command(flatten)]
    hub: hub::Args,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let is_printed = args.out == *"-";
    ensure!(
        is_printed || args.force || !args.out.exists(),
        "{} exists; --force overwrites it",
        args.out.display()
    );
    let hub = args.hub.connect().await?;
    let addon = hub.addon(&args.addon).await?;
    let (target, mut plugins) = (addon.reference(), args.plugins.open().await?);
    let subjects = std::slice::from_ref(&addon);
    let loaded = plugins.load(subjects, &ResourceFiles::default(), hub.world.hub(), &hub.settings).await;
    let suite = loaded.and_then(|()| suite_for(&addon, &plugins));

    let world = ProposedWorld { hub: ProposedHub::new(hub.world.clone()), plugins };
    let capture = Capture::take(&world, &hub.settings, addon, &args.reveal).await;
    let mut capture = capture.with_context(|| format!("cannot capture {target}"))?;
    let (expect, caveat) = match suite {
        Ok(suite) => try_replay(&capture, &suite, &args.out).await?,
        Err(error) => {
            let caveat = "the replay was not tried, and what `health`, `upgrade` or a failing render looks up may be missing";
            (Expect::Reason, Some(format!("{caveat}: {error:#}")))
        }
    };
    let is_confirmed = caveat.is_none();
    capture.warnings.extend(caveat);

    let (status, (text, _)) = (capture.status(), capture.scenario(&args.out, expect)?);
    let phase = status.phase.map(|phase| phase.to_string()).unwrap_or_default();
    let state = format!("{phase} ({})", if status.reason.is_empty() { "Ready" } else { &status.reason });
    let mut header = vec![format!("Written by `davit capture`. The Addon was {state}.")];
    if status.reason.starts_with("RolledBack") {
        header.push("The rollback has removed what failed. To make it fail again, add a `pods` step.".into());
    }
    header.extend(capture.warnings.iter().map(|warning| format!("Warning: {warning}")));
    let text = yaml_output::comments(&header) + &text;
    if is_printed {
        print!("{text}");
    } else {
        // It is private until its author has read it.
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .create_new(!args.force)
            .mode(0o600)
            .open(&args.out);
        file.and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", args.out.display()))?;
    }
    capture.warnings.iter().for_each(|warning| eprintln!("warning: {}", sanitize(warning)));
    let verdict = if is_confirmed { "; the replay ends the same" } else { "" };
    eprintln!("{}", sanitize(&format!("captured {target} as {state}{verdict}")));
    Ok(ExitCode::SUCCESS)
}

/// What `davit plugin test` would run the scenario with.
fn suite_for(addon: &Object, plugins: &LocalPlugins) -> Result<TestSuite> {
    plugins.check(addon)?;
    let spec = spec_of(addon);
    let releases = plugins.releases(&spec.plugin).into_iter().rev();
    let plugin =
        releases.max_by_key(|it| (it.offers(&spec.version), it.description().plugin_version.clone()));
    let wrapped = plugins.all_but(&spec.plugin);
    Ok(TestSuite { wrapped, ..TestSuite::new(plugin.context("its plugin is not loaded")?) })
}

/// The most that the scenario can expect, and a caveat unless the replay ends just as the Addon did.
async fn try_replay(capture: &Capture, suite: &TestSuite, path: &Path) -> Result<(Expect, Option<String>)> {
    let mut failure = None;
    for expect in [Expect::Message, Expect::Reason] {
        let result = suite.run(&capture.scenario(path, expect)?.1).await;
        match result.first_failure() {
            Some(message) => failure = Some([vec![message], result.notes].concat().join("; ")),
            None => {
                let caveat = "the replay ends in the same reason, but with another message; `davit plugin test --verbose` shows it";
                return Ok((expect, failure.map(|_| caveat.into())));
            }
        }
    }
    let advice = "`davit plugin test` shows how; if a stand-in is the cause, see --reveal";
    Ok((Expect::Reason, failure.map(|failure| format!("the replay ends otherwise ({failure}); {advice}"))))
}
