//! What the imports from Helm and from Flux share: the Addon, and the objects that it needs beside it.

use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::{API_VERSION, AddonSpec, ValuesKind, ValuesSource, is_dns_label, is_object_name};
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::render::values::{merge, source_ref};
use davit_engine::render::values_path;
use davit_engine::text::join_first;
use serde_json::{Value, json};

use super::hand_over::Step;
use super::lookups::Lookups;
use super::release::Release;
use super::secret_values;
use super::values::{self, Values};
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

    /// Adds the AddonPlugin. It keeps the sources that it has on the hub, which other Addons may need.
    pub(super) fn add_source(&mut self, source: Value) {
        let mut plugin = Object::named(&ObjectRef::new(API_VERSION, "AddonPlugin", "", &self.spec.plugin));
        let mut sources =
            self.stored(&plugin.reference()).map_or(&[][..], |it| it.items("/spec/sources")).to_vec();
        let is_same = |other: &Value| ["url", "repository"].iter().all(|field| other[field] == source[field]);
        if !sources.is_empty() {
            self.note(format!("{} exists. Its sources are repeated here, as they are.", plugin.reference()));
        }
        match sources.iter().find(|other| is_same(other)) {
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
    }

    /// Makes a Secret or ConfigMap available in the host's namespace, and returns its name there.
    pub(super) fn bring(&mut self, original: &ObjectRef) -> String {
        let host_namespace = &self.request.host_namespace;
        let mut copy = ObjectRef { namespace: host_namespace.clone(), ..original.clone() };
        let holder = match self.lookups.get(original) {
            Ok(_) if self.is_on_hub && copy == *original => return copy.name,
            Ok(holder) => holder,
            Err(why) => {
                self.note(format!("{why}, so it is not copied. Davit will look for it in {host_namespace}."));
                return copy.name;
            }
        };
        let taken = self.objects.iter().find(|it| copy.refers_to(it)).or_else(|| self.stored(&copy));
        if taken.is_some_and(|other| other.at("/data") != holder.at("/data")) {
            copy.name = format!("{}-{}", original.namespace, original.name);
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

    /// Moves the values that `release` has in its Secrets out of the Addon.
    pub(super) fn move_secret_values(&mut self, release: &Release) -> Result<()> {
        let paths = secret_values::in_secrets(&self.spec.values, &release.objects);
        let mut moved = Values::new();
        for path in &paths {
            let value = values::remove(&mut self.spec.values, path).unwrap_or_default();
            merge(&mut moved, values_path::nest(path.clone(), value));
        }
        if !paths.is_empty() {
            let (holder, paths) = (self.add_values_from(ValuesKind::Secret, &moved)?, values::listed(&paths));
            self.note(format!(
                "The chart puts these values into a Secret, so they are in {holder} and not here: {paths}."
            ));
        }
        Ok(())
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
