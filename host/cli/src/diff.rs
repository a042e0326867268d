//! `davit diff`: runs the reconciler core's planning locally, with local plugins, against the live clusters.

mod fleet;
mod print;
mod result;
mod subjects;
mod version_labels;
pub(crate) mod world;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use davit_api::{API_VERSION, AddonPluginSpec, AddonSetSpec, AddonSpec, Problem, TargetClusterSpec};
use davit_engine::addon_set::{self, ClusterPreview};
use davit_engine::k8s::{Object, Query};
use davit_engine::ports::{ClusterError, Settings, Write};

use self::result::DiffResult;
use self::world::{ProposedHub, ProposedWorld, once_applied};
use crate::hub::{self, Hub, or_empty_if_refused};
use crate::local_plugins::{self, LocalPlugins};
use crate::resource_files::ResourceFiles;
use crate::resources::{is_addon_or_set, plugin_of};
use crate::table::sanitize;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("subject").required(true).multiple(true).args(["addon", "files", "plugin"])))]
pub(crate) struct Args {
    /// A stored Addon or AddonSet, as [addonset/][NAMESPACE/]NAME
    #[arg(value_name = "NAME")]
    addon: Option<String>,
    /// A file or directory with Addons, AddonSets or their inputs; - is standard input; may repeat
    #[arg(long = "filename", short = 'f', value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    plugins: local_plugins::Args,
    #[command(flatten)]
    hub: hub::Args,
}

/// What the files ask for.
#[derive(Default)]
struct Proposal {
    /// The Addons and AddonSets, each with the status of the stored one that it would replace.
    subjects: Vec<Object>,
    /// The objects of other kinds, each with whether it differs from the stored one.
    inputs: Vec<(Object, bool)>,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let hub = args.hub.connect().await?;
    let named = match &args.addon {
        Some(name) => Some(hub.addon_or_set(name).await?),
        None => None,
    };
    let found_in = args.addon.as_deref().zip(named.as_ref().map(Object::namespace));
    let files = ResourceFiles::read(&args.files, namespace_of_files(found_in, hub.namespace()))?;
    let mut world =
        ProposedWorld { hub: ProposedHub::new(hub.world.clone()), plugins: args.plugins.open().await? };
    let Proposal { mut subjects, mut inputs } = propose(&hub, &files, &mut world.hub).await?;
    inputs.extend(wrappers_of_inputs(&hub, &inputs).await?);
    let mut implied = Vec::new();
    match named {
        Some(named) => subjects.insert(0, named),
        None if subjects.is_empty() => subjects = users(&hub, &args.files, &inputs, &world.plugins).await?,
        None => implied = other_users(&hub, &subjects, &inputs).await?,
    }

    let all = [subjects.as_slice(), &implied].concat();
    world.plugins.load(&all, &files, hub.world.hub(), &hub.settings).await?;
    for subject in implied {
        match world.plugins.check(&subject) {
            Err(error) if !subjects::has_changed_plugin(&subject, &inputs) => {
                eprintln!("warning: also affected, but not shown: {}", sanitize(&error.to_string()))
            }
            // If the files break the plugin, showing its user reports the failure.
            _ => subjects.push(subject),
        }
    }
    Ok(ExitCode::from(show(world, &hub.settings, subjects).await as u8))
}

/// The namespace of the objects in files that name none. `named` is NAME, and the namespace it was found in.
///
/// A NAME without a namespace may be found in the context's. The files must follow it, or it would not see them.
fn namespace_of_files<'a>(named: Option<(&str, &'a str)>, default: &'a str) -> &'a str {
    match named {
        Some((name, found_in)) if !name.strip_prefix("addonset/").unwrap_or(name).contains('/') => found_in,
        _ => default,
    }
}

/// Prints the diff of each subject, and returns the worst result.
async fn show(mut world: ProposedWorld, settings: &Settings, subjects: Vec<Object>) -> DiffResult {
    let mut fleets = Vec::new();
    for subject in &subjects {
        let is_set = subject.kind() == "AddonSet";
        fleets.push(if is_set {
            Some(addon_set::preview(&world, settings, subject.clone()).await)
        } else {
            None
        });
    }
    // One new set may depend on another.
    for (_, cluster) in fleets.iter().flatten().flatten().flat_map(|fleet| &fleet.clusters) {
        if let ClusterPreview::Addon(addon) = cluster
            && addon.uid().is_empty()
        {
            world.hub.propose(addon, None);
        }
    }

    let mut worst = DiffResult::Same;
    for (subject, fleet) in subjects.into_iter().zip(fleets) {
        let target = sanitize(&subject.reference().to_string());
        if let Err(error) = world.plugins.check(&subject) {
            crate::exit::report(&error);
            worst = DiffResult::Fails;
            continue;
        }
        let outcome = match fleet {
            Some(Ok(fleet)) => Ok(fleet::preview(&world, settings, &target, fleet).await),
            Some(Err(problem)) => Err(problem),
            None => davit_engine::addon::preview(&world, settings, subject).await.map(|preview| {
                let result = if preview.is_empty() { DiffResult::Same } else { DiffResult::Differs };
                (print::preview(&target, &preview), result)
            }),
        };
        match outcome {
            Ok((text, result)) => {
                worst = worst.max(result);
                anstream::print!("{text}");
            }
            Err(Problem { reason, message }) => {
                worst = DiffResult::Fails;
                eprintln!("{target} would stall: {reason}: {}", sanitize(&message));
            }
        }
    }
    worst
}

/// Checks the objects in `files`, and adds them to `proposed`.
async fn propose(hub: &Hub, files: &ResourceFiles, proposed: &mut ProposedHub) -> Result<Proposal> {
    let mut proposal = Proposal::default();
    for (location, object) in files.located() {
        let target = object.reference();
        let stored = if object.api_version() == API_VERSION {
            check(hub, object).await.with_context(|| location.to_owned())?;
            let stored = hub.find(&target).await;
            if object.kind() == "AddonPlugin" { or_empty_if_refused(stored)? } else { stored? }
        } else {
            // Most Secrets and ConfigMaps in a directory are not Davit's, and may be closed to this user.
            or_empty_if_refused(hub.find(&target).await)?
        };
        if stored.is_none() && object.kind() == "TargetCluster" {
            eprintln!("{}: skipped, since the host has no way to it yet", sanitize(&target.to_string()));
        } else {
            proposed.propose(object, stored.as_ref());
        }
        if is_addon_or_set(object) {
            let mut subject = object.clone();
            subject.set(&["status"], stored.map(|stored| stored.at("/status").clone()));
            proposal.subjects.push(subject);
        } else {
            let is_changed = subjects::is_changed(&once_applied(object, stored.as_ref()), stored.as_ref());
            proposal.inputs.push((object.clone(), is_changed));
        }
    }
    Ok(proposal)
}

/// Fails if the API server would refuse one of Davit's resources.
async fn check(hub: &Hub, object: &Object) -> Result<()> {
    let target = object.reference();
    let readable = match object.kind() {
        "Addon" => object.spec::<AddonSpec>().map(drop),
        "AddonSet" => object.spec::<AddonSetSpec>().map(drop),
        "TargetCluster" => object.spec::<TargetClusterSpec>().map(drop),
        _ => object.spec::<Option<AddonPluginSpec>>().map(drop),
    };
    readable.with_context(|| format!("{target}: spec"))?;
    // A dry run finds unknown fields and changes to immutable ones. Other errors are ignored, so that a
    // user who may not write still gets the diff.
    if let Err(ClusterError::Invalid(refusal)) = hub.world.hub().write(Write::DryRun(object.clone())).await {
        bail!("{target} would be refused: {}", sanitize(&refusal));
    }
    Ok(())
}

/// The AddonPlugins that wrap one among `inputs`, each marked as changed if that one is.
async fn wrappers_of_inputs(hub: &Hub, inputs: &[(Object, bool)]) -> Result<Vec<(Object, bool)>> {
    let plugins: Vec<_> = inputs.iter().filter(|(input, _)| input.kind() == "AddonPlugin").collect();
    let stored = if plugins.is_empty() { Vec::new() } else { addon_plugins(hub).await? };
    let wrappers = plugins.into_iter().flat_map(|(plugin, is_changed)| {
        subjects::wrappers_of(plugin.name(), &stored)
            .into_iter()
            .map(|wrapper| (wrapper.clone(), *is_changed))
    });
    Ok(wrappers.collect())
}

/// None if the user may not list them.
async fn addon_plugins(hub: &Hub) -> Result<Vec<Object>> {
    let listed = hub.world.hub().read(&Query::all(API_VERSION, "AddonPlugin", "")).await;
    or_empty_if_refused(listed.context("cannot list the AddonPlugins"))
}

/// What to show when no Addon or set is given: the stored ones that use the inputs, or else `--plugin`.
async fn users(
    hub: &Hub,
    files: &[PathBuf],
    inputs: &[(Object, bool)],
    plugins: &LocalPlugins,
) -> Result<Vec<Object>> {
    let mut users = subjects::standalone(hub.list("Addon").await?, hub.sets().await?);
    if let (Some(plugin), []) = (plugins.replaced(), files) {
        let stored = addon_plugins(hub).await?;
        let wrappers = subjects::wrappers_of(plugin, &stored);
        users.retain(|user| plugin_of(user) == plugin || wrappers.iter().any(|it| subjects::uses(user, it)));
        ensure!(!users.is_empty(), "no Addon or AddonSet uses the plugin {plugin}; pass one with -f");
    } else {
        users.retain(|user| inputs.iter().any(|(input, _)| subjects::uses(user, input)));
        let files: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
        ensure!(
            !users.is_empty(),
            "{}: it holds no Addon or AddonSet, and nothing that a stored one uses; pass one with -f",
            files.join(", ")
        );
    }
    Ok(users)
}

/// The stored Addons and sets, apart from those `given`, that use an input which the files change.
async fn other_users(hub: &Hub, given: &[Object], inputs: &[(Object, bool)]) -> Result<Vec<Object>> {
    let changed: Vec<_> = inputs.iter().filter(|(_, is_changed)| *is_changed).collect();
    if changed.is_empty() {
        return Ok(Vec::new());
    }
    let mut users = subjects::standalone(or_empty_if_refused(hub.list("Addon").await)?, hub.sets().await?);
    users.retain(|user| {
        changed.iter().any(|(input, _)| subjects::uses(user, input))
            && !given.iter().any(|subject| subject.reference().refers_to(user))
    });
    Ok(users)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_follow_a_name_that_was_found_in_the_contexts_namespace() {
        for (name, expected) in [
            (Some("dns"), "team"),
            (Some("addonset/dns"), "team"),
            (Some("team/dns"), "host"),
            (None, "host"),
        ] {
            assert_eq!(namespace_of_files(name.zip(Some("team")), "host"), expected, "{name:?}");
        }
    }
}
