//! What the imports from Helm and from Flux share: the Addon, and the objects that it needs beside it.

use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::{API_VERSION, AddonSpec, ValuesKind, ValuesSource, is_dns_label, is_object_name};
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::render::values::{merge, source_ref};
use davit_engine::render::values_path;
use davit_engine::text::join_first;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::hand_over::Step;
use super::lookups::Lookups;
use super::secret_values;
use super::values::{self, Path, Values};
use crate::yaml_output;

/// What the user has asked for.
pub(super) struct Request {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) addon_name: String,
    pub(super) cluster: Option<String>,
    pub(super) host_namespace: String,
    /// What makes kubectl reach the cluster that was read.
    pub(super) connection_flags: Vec<String>,
    /// Those of this run of `davit`.
    pub(super) arguments: Vec<String>,
}

/// The result of a conversion.
pub(super) struct Import {
    /// The Addon comes last. None is a Secret, since they are meant for Git.
    pub(super) objects: Vec<Object>,
    pub(super) secrets: Vec<Object>,
    /// What was not carried over, or behaves differently.
    pub(super) notes: Vec<String>,
    pub(super) steps: Vec<Step>,
}

impl Import {
    pub(super) fn to_yaml(&self) -> Result<String> {
        let mut lines = vec!["Not carried over, or different under Davit:".to_owned()];
        lines.extend(self.notes.iter().flat_map(|note| wrapped("- ", note)));
        lines
            .extend([String::new(), "To hand over, save this as addon.yaml, and keep to this order:".into()]);
        for (index, step) in self.steps.iter().enumerate() {
            lines.extend(wrapped(&format!("{}. ", index + 1), &step.text));
            lines.extend(step.commands.iter().map(|command| format!("     {command}")));
        }
        let documents = self.objects.iter().map(|object| yaml_output::document(&[], object));
        Ok(yaml_output::comments(&lines) + &documents.collect::<Result<String, _>>()?)
    }
}

fn wrapped(bullet: &str, text: &str) -> Vec<String> {
    const WIDTH: usize = 110;
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => line.extend([" ", word]),
            Some(_) => lines.push(" ".repeat(bullet.len()) + word),
            None => lines.push(format!("{bullet}{word}")),
        }
    }
    lines
}

fn is_same_source(one: &Value, other: &Value) -> bool {
    let address =
        |source: &Value, field| source[field].as_str().unwrap_or_default().trim_end_matches('/').to_owned();
    ["url", "repository"].into_iter().all(|field| address(one, field) == address(other, field))
}

/// Where a source of the AddonPlugin `plugin` has its chart, without a tag or a digest.
fn chart_address(source: &Value, plugin: &str) -> String {
    if let Some(repository) = source["repository"].as_str() {
        return format!(
            "{}/{}",
            repository.trim_end_matches('/'),
            source["chart"].as_str().unwrap_or(plugin)
        );
    }
    let (folder, artifact) = source["url"].as_str().and_then(|url| url.rsplit_once('/')).unwrap_or_default();
    format!("{folder}/{}", artifact.split([':', '@']).next().unwrap_or_default())
}

/// An import in the making.
pub(super) struct Conversion<'a> {
    pub(super) request: &'a Request,
    pub(super) lookups: &'a Lookups,
    /// Whether the cluster that is read is the hub.
    pub(super) is_on_hub: bool,
    pub(super) spec: AddonSpec,
    /// What goes beside the Addon, Secrets included.
    pub(super) objects: Vec<Object>,
    notes: Vec<String>,
}

impl<'a> Conversion<'a> {
    pub(super) fn new(request: &'a Request, lookups: &'a Lookups) -> Self {
        let cluster_name = request.cluster.clone().unwrap_or_default();
        let spec = AddonSpec { cluster_name, adopt: true, ..AddonSpec::default() };
        Self {
            request,
            lookups,
            is_on_hub: request.cluster.is_none(),
            spec,
            objects: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn set_release(&mut self, namespace: &str, name: &str) -> Result<()> {
        ensure!(is_object_name(name), "the release's name {name:?} cannot be an Addon's instanceName");
        ensure!(is_dns_label(namespace), "the release's namespace {namespace:?} is not a valid one");
        (self.spec.instance_name, self.spec.target_namespace) = (name.into(), namespace.into());
        Ok(())
    }

    pub(super) fn set_chart(&mut self, name: &str, version: &str) -> Result<()> {
        let plugin = name.to_lowercase().replace(['_', ' '], "-");
        ensure!(is_object_name(&plugin), "the chart's name {name:?} cannot be a plugin's");
        (self.spec.plugin, self.spec.version) = (plugin, version.into());
        Ok(())
    }

    /// The object on the hub that applying one with this address would overwrite.
    pub(super) fn stored(&self, target: &ObjectRef) -> Option<&'a Object> {
        self.is_on_hub.then(|| self.lookups.find(target).ok()).flatten().flatten()
    }

    /// The hub's AddonPlugin of the Addon's plugin, if adding `source` could give its Addons another chart.
    fn conflicting_plugin(&self, source: &Value) -> Option<ObjectRef> {
        let name = &self.spec.plugin;
        let stored = self.stored(&ObjectRef::new(API_VERSION, "AddonPlugin", "", name))?;
        let is_same_chart = |other: &Value| chart_address(other, name) == chart_address(source, name);
        let is_safe = match stored.items("/spec/sources") {
            // A pulled release would take precedence over those of the plugin directory.
            [] => stored.items("/status/releases").is_empty(),
            sources => {
                sources.iter().all(is_same_chart)
                    || sources.iter().any(|other| is_same_source(other, source) && is_same_chart(other))
            }
        };
        (!is_safe).then(|| stored.reference())
    }

    /// Gives the plugin a name of its own if the chart's name is taken.
    fn avoid_conflict(&mut self, source: &mut Value) -> Result<()> {
        let Some(taken) = self.conflicting_plugin(source) else { return Ok(()) };
        let address = chart_address(source, &taken.name);
        ensure!(
            source["url"].is_null(),
            "{taken} gets its chart from elsewhere than {address}, and a pinned artifact cannot have another \
             plugin name; set the OCIRepository's ref to the tag that is the chart's version, and import again"
        );
        if source["chart"].is_null() {
            source["chart"] = taken.name.as_str().into();
        }
        self.spec.plugin = format!("{}-{}", taken.name, hex::encode(&Sha256::digest(&address)[..4]));
        if let Some(renamed) = self.conflicting_plugin(source) {
            bail!("{taken} and {renamed} get their charts from elsewhere than {address}; rename {renamed}");
        }
        self.note(format!(
            "{taken} gets its chart from elsewhere, and adding this source could switch its Addons to another \
             publisher's. So the plugin is named {} here, which is also its name in policy.yaml.",
            self.spec.plugin
        ));
        Ok(())
    }

    /// Adds the AddonPlugin. It keeps the sources that it has on the hub, which other Addons may need.
    pub(super) fn add_source(&mut self, mut source: Value) -> Result<()> {
        self.avoid_conflict(&mut source)?;
        let mut plugin = Object::named(&ObjectRef::new(API_VERSION, "AddonPlugin", "", &self.spec.plugin));
        let mut sources =
            self.stored(&plugin.reference()).map_or(&[][..], |it| it.items("/spec/sources")).to_vec();
        if !sources.is_empty() {
            self.note(format!("{} exists. Its sources are repeated here, as they are.", plugin.reference()));
        }
        match sources.iter().find(|other| is_same_source(other, &source)) {
            None => sources.push(source),
            Some(stored) => {
                let fields = source.as_object().into_iter().flatten();
                let lost: Vec<_> =
                    fields.filter(|(key, value)| stored[key] != **value).map(|(key, _)| key).collect();
                if !lost.is_empty() {
                    let lost = join_first(lost, ", ");
                    self.note(format!(
                        "The AddonPlugin has this source already, so these are not carried over: {lost}."
                    ));
                }
            }
        }
        plugin.set(&["spec", "sources"], sources);
        self.objects.push(plugin);
        Ok(())
    }

    /// Makes a Secret or ConfigMap available in the host's namespace, and returns its name there.
    pub(super) fn bring(&mut self, original: &ObjectRef) -> String {
        let host_namespace = &self.request.host_namespace;
        let is_in_place = self.is_on_hub && original.namespace == *host_namespace;
        // Releases in many namespaces have a Secret named `values`, say, and each is imported by itself.
        let name = if is_in_place {
            original.name.clone()
        } else {
            format!("{}-{}", original.namespace, original.name)
        };
        let copy = ObjectRef { namespace: host_namespace.clone(), name, ..original.clone() };
        let holder = match self.lookups.get(original) {
            Ok(_) if is_in_place => return copy.name,
            Ok(holder) => holder,
            Err(why) => {
                self.note(format!("{why}, so it is not copied. Davit will look for {copy}."));
                return copy.name;
            }
        };
        let taken = self.objects.iter().find(|it| copy.refers_to(it)).or_else(|| self.stored(&copy));
        if taken.is_some_and(|other| other.at("/data") != holder.at("/data")) {
            self.note(format!(
                "{copy} exists with other content, and WOULD BE OVERWRITTEN. Unless it is an earlier copy of \
                 {original}, rename the new one."
            ));
        }
        let mut object = Object::named(&copy);
        for field in ["type", "data"].into_iter().filter(|field| !holder.json()[field].is_null()) {
            object.set(&[field], holder.json()[field].clone());
        }
        if !self.objects.contains(&object) {
            self.objects.push(object);
        }
        self.note(format!(
            "{original} is copied to {}/{}. Edits of the original do not reach the copy.",
            copy.namespace, copy.name
        ));
        copy.name
    }

    /// Puts `values` into a new key of a Secret or ConfigMap of the Addon's own, and adds that to `valuesFrom`.
    pub(super) fn add_values_from(&mut self, kind: ValuesKind, values: &Values) -> Result<ObjectRef> {
        let name = format!("{}-imported-values", self.request.addon_name);
        let mut source = ValuesSource {
            kind,
            name,
            key: None,
            target_path: String::new(),
            optional: false,
            snapshot: String::new(),
        };
        let target = source_ref(&source, &self.request.host_namespace);
        let mut holder =
            self.objects.extract_if(.., |it| target.refers_to(it)).next().unwrap_or(Object::named(&target));
        source.key =
            holder.at("/data").as_object().map(|earlier| format!("values-{}.yaml", earlier.len() + 1));
        let yaml = davit_yaml::to_string(values)?;
        let stored = if kind == ValuesKind::Secret { BASE64_STANDARD.encode(yaml) } else { yaml };
        holder.set(&["data", source.key.as_deref().unwrap_or("values.yaml")], stored);
        self.objects.push(holder);
        self.spec.values_from.push(source);
        Ok(target)
    }

    /// Moves the values at `paths` out of the Addon and into a Secret. `why` begins the note about that.
    pub(super) fn move_to_secret(&mut self, paths: &[Path], why: &str) -> Result<()> {
        let mut moved = Values::new();
        for path in paths {
            let value = values::remove(&mut self.spec.values, path).unwrap_or_default();
            merge(&mut moved, values_path::nest(path.clone(), value));
        }
        if !paths.is_empty() {
            let (holder, paths) = (self.add_values_from(ValuesKind::Secret, &moved)?, values::listed(paths));
            self.note(format!("{why}, so they are in {holder} and not here: {paths}."));
        }
        Ok(())
    }

    /// Moves the values that the chart has put into the Secrets among `rendered`.
    pub(super) fn move_secret_values(&mut self, rendered: &[Object]) -> Result<()> {
        let paths = secret_values::in_secrets(&self.spec.values, rendered);
        self.move_to_secret(&paths, "The chart puts these values into a Secret")
    }

    pub(super) fn finish(mut self, steps: Vec<Step>) -> Result<Import> {
        let suspects = secret_values::suspected(&self.spec.values);
        if !suspects.is_empty() {
            let suspects = values::listed(&suspects);
            self.note(format!(
                "These values may be credentials. If so, move them to a Secret in valuesFrom: {suspects}."
            ));
        }
        if !self.is_on_hub {
            self.note("The hub was not read. Check that it has no other objects with the names of these.");
        }
        let Request { host_namespace, addon_name, .. } = self.request;
        let target = ObjectRef::new(API_VERSION, "Addon", host_namespace, addon_name);
        if let Some(other) = self.stored(&target).and_then(|addon| addon.spec::<AddonSpec>().ok()) {
            let release = |spec: &AddonSpec| {
                let or =
                    |given: &String, default: &String| if given.is_empty() { default } else { given }.clone();
                [
                    or(&spec.instance_name, addon_name),
                    or(&spec.target_namespace, host_namespace),
                    spec.cluster_name.clone(),
                ]
            };
            if release(&other) != release(&self.spec) {
                bail!("{target} exists, and installs something else; choose another name with --addon-name");
            }
        }
        let mut addon = Object::named(&target);
        addon.set(&["spec"], json!(self.spec));
        let (secrets, mut objects): (Vec<_>, _) =
            self.objects.into_iter().partition(|it| it.kind() == "Secret");
        objects.push(addon);
        Ok(Import { objects, secrets, notes: self.notes, steps })
    }
}
