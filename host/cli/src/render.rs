//! `davit render`: runs the reconciler core's rendering on files, with no cluster.

mod unknowns;
pub(crate) mod world;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use davit_api::{API_VERSION, Problem, Reason};
use davit_engine::addon;
use davit_engine::addon_set::{self, ClusterPreview};
use davit_engine::k8s::{Discovery, Object, ObjectRef};
use davit_engine::ports::Settings;
use davit_engine::text::join_first;
use serde::Serialize;

use self::world::{FileCluster, FileWorld};
use crate::flags::ManifestFormat;
use crate::local_plugins::{self, LocalPlugins};
use crate::resource_files::ResourceFiles;
use crate::resources::{is_addon_or_set, spec_of};
use crate::table::sanitize;
use crate::{assumed_cluster, exit, input, yaml_output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A file or directory with Addons, AddonSets and their inputs; - is standard input; may repeat
    #[arg(long = "filename", short = 'f', value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Render only for this TargetCluster of the files; may repeat
    #[arg(long = "cluster", value_name = "NAME")]
    clusters: Vec<String>,
    /// The namespace of objects in the files that name none [default: the host's]
    #[arg(long, short)]
    namespace: Option<String>,
    /// The host's --namespace
    #[arg(long, value_name = "NAME", default_value_t = Settings::default().namespace)]
    host_namespace: String,
    #[command(flatten)]
    plugins: local_plugins::Args,
    #[command(flatten)]
    assumed: assumed_cluster::Args,
    /// YAML documents, or a JSON array with one item for each Addon
    #[arg(short, long, value_enum, default_value_t = ManifestFormat::Yaml)]
    output: ManifestFormat,
}

/// The objects of one Addon.
#[derive(Serialize)]
struct Rendering {
    /// As `NAMESPACE/NAME`.
    addon: String,
    /// Empty for the host's own.
    cluster: String,
    /// What only a cluster could have told, and what was assumed in its place. Also the host's warnings.
    notes: Vec<String>,
    objects: Vec<Object>,
}

struct Renderer<'a> {
    args: &'a Args,
    settings: Settings,
    files: &'a ResourceFiles,
    plugins: LocalPlugins,
    /// What lookups find, on every cluster.
    objects: Vec<Object>,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    input::ensure_one_stdin(args.files.iter().chain(&args.assumed.objects))?;
    let files = ResourceFiles::read(&args.files, args.namespace.as_ref().unwrap_or(&args.host_namespace))?;
    let subjects = subjects(&files, &args.clusters)?;
    let settings = Settings { namespace: args.host_namespace.clone(), ..Settings::default() };
    let objects = args.assumed.read_objects()?;
    // Report a bad flag once, and not for each Addon.
    args.assumed.discovery(Discovery::DEFAULT_VERSION, &objects)?;
    let mut plugins = args.plugins.open().await?;
    plugins.load(&subjects, &files, &FileCluster::hub(&files), &settings).await?;

    let renderer = Renderer { args: &args, settings, files: &files, plugins, objects };
    let (mut renderings, mut errors) = (Vec::new(), Vec::new());
    for subject in &subjects {
        for addon in renderer.addons_of(subject).await.unwrap_or_else(|error| vec![Err(error)]) {
            match async { renderer.render(subject, addon?).await }.await {
                Ok(rendering) => renderings.push(rendering),
                Err(error) => errors.push(error),
            }
        }
    }
    // A part of the objects could be mistaken for all of them.
    if let Some(code) = errors.iter().map(exit::report).fold(None, |_, code| Some(code)) {
        return Ok(code);
    }
    summary(&renderings).iter().for_each(|line| eprintln!("note: {}", sanitize(line)));
    match args.output {
        ManifestFormat::Json => println!("{}", serde_json::to_string_pretty(&renderings)?),
        ManifestFormat::Yaml => print!("{}", renderings.iter().map(yaml).collect::<Result<String>>()?),
    }
    Ok(ExitCode::SUCCESS)
}

/// The Addons and sets to render, once all of Davit's resources in `files` fit their schemas.
fn subjects(files: &ResourceFiles, clusters: &[String]) -> Result<Vec<Object>> {
    for (location, object) in files.located().filter(|(_, object)| object.api_version() == API_VERSION) {
        let violations = davit_harness::schema_violations(object, [].iter());
        ensure!(
            violations.is_empty(),
            "{location}: {}: {}",
            object.reference(),
            join_first(violations, "; ")
        );
    }
    for name in clusters {
        let is_given = files.objects().any(|it| it.kind() == "TargetCluster" && it.name() == name);
        ensure!(is_given, "--cluster {name}: the files hold no such TargetCluster; pass it with -f");
    }
    let mut subjects: Vec<_> = files.objects().filter(|it| is_addon_or_set(it)).cloned().collect();
    ensure!(!subjects.is_empty(), "the files hold no Addon or AddonSet; pass one with -f");
    subjects.retain(|it| it.kind() == "AddonSet" || is_chosen(clusters, it.text("/spec/clusterName")));
    for subject in &mut subjects {
        subject.remove(&["status"]);
    }
    Ok(subjects)
}

fn is_chosen(chosen: &[String], cluster: &str) -> bool {
    chosen.is_empty() || chosen.iter().any(|name| name == cluster)
}

impl Renderer<'_> {
    /// An Addon itself, or those that a set would create.
    async fn addons_of(&self, subject: &Object) -> Result<Vec<Result<Object>>> {
        self.plugins.check(subject)?;
        if subject.kind() == "Addon" {
            return Ok(vec![Ok(subject.clone())]);
        }
        let (set, namespace) = (subject.reference(), subject.namespace());
        ensure!(
            self.files.objects().any(|it| it.kind() == "TargetCluster" && it.namespace() == namespace),
            "{set}: the files hold no TargetCluster in the namespace {namespace}; pass some with -f"
        );
        let world = FileWorld::new(self.files, subject, &self.plugins, FileCluster::default());
        let preview = addon_set::preview(&world, &self.settings, subject.clone()).await;
        let mut clusters = preview.map_err(|problem| stall(&set.to_string(), problem))?.clusters;
        if clusters.is_empty() {
            eprintln!("note: {} matches no TargetCluster in the files", sanitize(&set.to_string()));
        }
        clusters.retain(|(name, _)| is_chosen(&self.args.clusters, name));
        clusters.sort_by(|(one, _), (other, _)| one.cmp(other));
        let addon = |(name, cluster)| match cluster {
            ClusterPreview::Addon(addon) => Some(Ok(addon)),
            ClusterPreview::NoValues(problem) => Some(Err(stall(&format!("{set}, on {name},"), problem))),
            ClusterPreview::Conflict(other) => {
                let conflict =
                    Reason::Conflict.because(format!("{other} is in the files, and is not this set's"));
                Some(Err(stall(&format!("{set}, on {name},"), conflict)))
            }
            ClusterPreview::Removal(_) => None,
        };
        Ok(clusters.into_iter().filter_map(addon).collect())
    }

    /// `addon` is `subject`, or one of its Addons.
    async fn render(&self, subject: &Object, mut addon: Object) -> Result<Rendering> {
        addon.remove(&["status"]);
        let (target, cluster) = (addon.reference(), spec_of(&addon).cluster_name);
        let known_version = self.version_of(&addon, &cluster)?;
        let version = known_version.unwrap_or(Discovery::DEFAULT_VERSION);
        let discovery = self.args.assumed.discovery(version, &self.objects)?;
        let world = FileWorld::new(
            self.files,
            subject,
            &self.plugins,
            FileCluster::target(&self.objects, &discovery),
        );
        let rendered = addon::first_render(&world, &self.settings, addon.clone()).await;

        let mut notes = unknowns::values(&addon, self.files);
        let render = rendered.map_err(|mut problem| {
            if !notes.is_empty() {
                problem.message = format!("{} (note: {})", problem.message, notes.join("; "));
            }
            stall(&target.to_string(), problem)
        })?;
        let mut objects = Vec::new();
        if let Some(render) = render {
            if known_version.is_none() && self.args.assumed.kube_version.is_none() {
                notes.push(format!("Kubernetes is taken to be {version}; say otherwise with --kube-version"));
            }
            notes.extend(unknowns::of_render(&render, &discovery));
            notes.extend(render.image_warnings().iter().map(ToString::to_string));
            objects = [render.manifest.objects, render.manifest.hooks].concat();
            notes.extend(objects.iter().flat_map(davit_engine::render::unknown_annotations));
        }
        Ok(Rendering { addon: format!("{}/{}", target.namespace, target.name), cluster, notes, objects })
    }

    /// The version in the status of the Addon's TargetCluster, which `kubectl get` has printed with it.
    fn version_of(&self, addon: &Object, cluster: &str) -> Result<Option<&str>> {
        let wanted = ObjectRef::new(API_VERSION, "TargetCluster", addon.namespace(), cluster);
        let found = self.files.objects().find(|object| wanted.refers_to(object));
        if found.is_none() && !cluster.is_empty() {
            bail!("{} is for {wanted}, which is not in the files; pass it with -f", addon.reference());
        }
        let version = found.map(|cluster| cluster.text("/status/kubernetesVersion"));
        Ok(version.filter(|version| Discovery::built_in(version).minor_version().is_some()))
    }
}

fn stall(subject: &str, Problem { reason, message }: Problem) -> anyhow::Error {
    let advice =
        if reason == Reason::ValuesMissing { " (only the files given with -f are read)" } else { "" };
    anyhow::anyhow!("{subject} would stall: {reason}: {message}{advice}")
}

/// Each note once, with the Addons that it concerns.
fn summary(renderings: &[Rendering]) -> Vec<String> {
    let mut concerned = BTreeMap::<_, Vec<_>>::new();
    for rendering in renderings {
        rendering.notes.iter().for_each(|it| concerned.entry(it).or_default().push(&rendering.addon));
    }
    concerned.into_iter().map(|(note, addons)| format!("{note} ({})", join_first(addons, ", "))).collect()
}

fn yaml(Rendering { addon, cluster, notes, objects }: &Rendering) -> Result<String> {
    let cluster = if cluster.is_empty() { "the host's cluster" } else { cluster };
    let heading = format!("Addon {addon}, on {cluster}");
    let mut comments =
        vec![if objects.is_empty() { format!("{heading}: no objects") } else { heading.clone() }];
    comments.extend(notes.iter().map(|note| format!("Note: {note}")));
    let mut text = String::new();
    for object in objects {
        text += &yaml_output::document(&comments, object).with_context(|| object.reference().to_string())?;
        comments = vec![heading.clone()];
    }
    Ok(if objects.is_empty() { yaml_output::comments(&comments) } else { text })
}
