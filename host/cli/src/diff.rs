//! `davit diff`: runs the reconciler core's planning locally, with local plugins, against the live clusters.

mod fleet;
mod local;
mod print;
mod result;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use davit_api::{API_VERSION, AddonSetSpec, AddonSpec, TargetClusterSpec};
use davit_engine::addon_set::is_addon_of;
use davit_engine::k8s::Object;
use davit_engine::ports::{ClusterError, World, Write};
use serde::Deserialize;

use self::local::LocalPluginWorld;
use self::result::DiffResult;
use crate::hub::{self, Hub};
use crate::resources::plugin_of;
use crate::table::sanitize;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("subject").required(true).multiple(true).args(["addon", "files", "plugin"])))]
pub(crate) struct Args {
    /// A stored Addon or AddonSet, as [addonset/][NAMESPACE/]NAME
    #[arg(value_name = "NAME")]
    addon: Option<String>,
    /// A file of Addons, AddonSets and TargetClusters as you would apply them; may repeat
    #[arg(long = "filename", short = 'f', value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A .wasm, bundle or chart to use in place of the loaded releases; alone, for all that use that plugin
    #[arg(long, value_name = "PLUGIN")]
    plugin: Option<PathBuf>,
    /// A copy of the host's plugin directory; may repeat [default: plugins/ beside this program]
    #[arg(long = "plugins", value_name = "DIR")]
    directories: Vec<PathBuf>,
    #[command(flatten)]
    hub: hub::Args,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let hub = args.hub.connect().await?;
    let world = LocalPluginWorld::load(hub.world.clone(), &args.directories, args.plugin.as_deref()).await?;
    let mut subjects = Vec::new();
    if let Some(name) = &args.addon {
        subjects.push(hub.addon_or_set(name).await?);
    }
    for file in &args.files {
        subjects.extend(read_subjects(&hub, file).await.with_context(|| file.display().to_string())?);
    }
    let clusters: Vec<_> = subjects.extract_if(.., |subject| subject.kind() == "TargetCluster").collect();
    if subjects.is_empty() && !clusters.is_empty() {
        subjects = hub.sets().await?;
        subjects.retain(|set| clusters.iter().any(|cluster| cluster.namespace() == set.namespace()));
        ensure!(
            !subjects.is_empty(),
            "no AddonSet is in the namespace of these TargetClusters; pass one with -f"
        );
    }
    if subjects.is_empty()
        && let Some(plugin) = world.replaced()
    {
        let sets = hub.sets().await?;
        subjects = hub.list("Addon").await?;
        subjects.retain(|addon| !sets.iter().any(|set| is_addon_of(set, addon)));
        subjects.extend(sets);
        subjects.retain(|subject| plugin_of(subject) == plugin);
        ensure!(!subjects.is_empty(), "no Addon or AddonSet uses the plugin {plugin}; pass one with -f");
    }

    let mut worst = DiffResult::Same;
    for subject in subjects {
        let (target, plugin) = (subject.reference(), plugin_of(&subject));
        ensure!(
            !world.releases(&plugin).is_empty(),
            "{target} needs the plugin {}, which is rendered here; pass it with --plugin or --plugins",
            sanitize(&plugin)
        );
        let outcome = match subject.kind() {
            "AddonSet" => fleet::preview(&world, &hub.settings, subject, &clusters).await,
            _ => davit_engine::addon::preview(&world, &hub.settings, subject).await.map(|preview| {
                let result = if preview.is_empty() { DiffResult::Same } else { DiffResult::Differs };
                (print::preview(&target.to_string(), &preview), result)
            }),
        };
        match outcome {
            Ok((text, result)) => {
                worst = worst.max(result);
                anstream::print!("{text}");
            }
            Err(problem) => {
                worst = DiffResult::Fails;
                eprintln!("{target} would stall: {}: {}", problem.reason, sanitize(&problem.message));
            }
        }
    }
    Ok(ExitCode::from(worst as u8))
}

/// The Addons, AddonSets and TargetClusters in `file`, each with the status of the stored one that it would replace.
async fn read_subjects(hub: &Hub, file: &Path) -> anyhow::Result<Vec<Object>> {
    let mut subjects = Vec::new();
    for document in davit_yaml::manifests(&std::fs::read(file)?)? {
        let mut subject = Object::try_from(document)?;
        let readable = match (subject.api_version(), subject.kind()) {
            (API_VERSION, "Addon") => AddonSpec::deserialize(subject.at("/spec")).map(drop),
            (API_VERSION, "AddonSet") => AddonSetSpec::deserialize(subject.at("/spec")).map(drop),
            (API_VERSION, "TargetCluster") => TargetClusterSpec::deserialize(subject.at("/spec")).map(drop),
            _ => {
                eprintln!(
                    "{}: skipped, since it is no Addon or AddonSet, nor a TargetCluster",
                    sanitize(&subject.reference().to_string())
                );
                continue;
            }
        };
        if subject.namespace().is_empty() {
            subject.set_namespace(hub.namespace());
        }
        let target = subject.reference();
        readable.with_context(|| format!("{target}: spec"))?;
        // A dry run finds unknown fields and changes to immutable ones. Other errors are ignored, so that a
        // user who may not write still gets the diff.
        if let Err(ClusterError::Invalid(refusal)) =
            hub.world.hub().write(Write::DryRun(subject.clone())).await
        {
            bail!("{target} would be refused: {}", sanitize(&refusal));
        }
        let stored = hub.find(&target).await?;
        if stored.is_none() && subject.kind() == "TargetCluster" {
            eprintln!("{}: skipped, since the host has no way to it yet", sanitize(&target.to_string()));
        }
        subject.set(&["status"], stored.map(|stored| stored.at("/status").clone()));
        subjects.push(subject);
    }
    ensure!(!subjects.is_empty(), "it holds no Addon or AddonSet, and no TargetCluster");
    Ok(subjects)
}
