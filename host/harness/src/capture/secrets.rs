//! Finds the secrets in a capture, and replaces each wherever it shows.

mod credentials;

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use davit_api::ValuesKind;
use davit_engine::Redactor;
use davit_engine::addon::ValuesLayer;
use serde_json::{Map, Value};

use self::credentials::{is_credential_name, leaves};
use super::CaptureError;
use super::objects::{is_object, key_of, name_of, visit};
use super::stand_ins::StandIns;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The fields whose values are words of Kubernetes or of Davit.
const CHOICES: [&str; 15] = [
    "type",
    "status",
    "phase",
    "reason",
    "protocol",
    "imagePullPolicy",
    "restartPolicy",
    "operator",
    "effect",
    "purpose",
    "operation",
    "activity",
    "tier",
    "when",
    "kind",
];
/// A value that is at least this long, and is part of a rendered Secret, is not there by chance.
const MIN_EMBEDDED_LEN: usize = 8;
/// These, and values of one or two characters, are settings even under a name such as `auth`.
const SWITCHES: [&str; 6] = ["true", "false", "yes", "off", "none", "null"];

#[derive(Default)]
pub(super) struct Secrets {
    /// Each secret, with its name.
    names: BTreeMap<String, String>,
    /// Those that are searched for within other texts. The others are replaced only where they stand alone.
    redactor: Redactor,
    /// The secret behind each of its encodings that the redactor would not find, or would not put back.
    encodings: BTreeMap<String, (String, Encoding)>,
    /// The credentials that are too short to search for, or part of a name. Within other texts they are replaced
    /// only where a credential is expected.
    weak: BTreeSet<String>,
    /// All names and choices. Replacing one would break the replay, and show that it is a secret.
    public: BTreeSet<String>,
    revealed: BTreeSet<String>,
    /// By the name of each secret that stays in some place, where and why.
    left: BTreeMap<String, &'static str>,
    /// The keys of Secrets that hold one value of `valuesFrom`.
    value_keys: BTreeSet<String>,
    stand_ins: StandIns,
    replaced: BTreeMap<String, String>,
}

type Encoding = fn(&str) -> String;

/// Secrets by name, as they are found.
type Candidates = Vec<(String, String)>;

impl Secrets {
    /// `capture` has the Addon, the objects and the revisions.
    pub(super) fn find(
        capture: &Value,
        layers: &[ValuesLayer],
        public_words: BTreeSet<String>,
        revealed: &[String],
    ) -> Result<Self, CaptureError> {
        let (mut secrets, mut candidates) = (Self::default(), inputs(capture, layers));
        for layer in layers.iter().filter(|layer| !layer.source.target_path.is_empty()) {
            let holder = &layer.holder;
            let key = format!("Secret/{}/{}.{}", holder.namespace, holder.name, key_of(layer));
            secrets.value_keys.insert(key);
        }
        let input_count = candidates.len();
        secrets.public = public_words;
        add_public_words(capture, &mut secrets.public);
        add_contents(capture, &mut candidates);
        add_plain_values(capture, layers, &mut candidates);

        if let Some(unknown) = revealed.iter().find(|it| candidates.iter().all(|(name, _)| name != *it)) {
            return Err(CaptureError::UnknownSecret(unknown.clone()));
        }
        let shown = candidates.iter().filter(|(name, _)| revealed.contains(name));
        secrets.revealed = shown.map(|(_, text)| text.clone()).collect();
        for (index, (name, text)) in candidates.into_iter().enumerate() {
            secrets.add(name, text, index < input_count);
        }
        Ok(secrets)
    }

    fn is_part_of_a_name(&self, text: &str) -> bool {
        text.len() >= Redactor::MIN_LEN && self.public.iter().any(|word| word.contains(text))
    }

    fn add(&mut self, name: String, text: String, is_input: bool) {
        if text.is_empty() || self.revealed.contains(&text) {
            return;
        }
        let is_switch = text.len() < 3 || SWITCHES.contains(&text.to_lowercase().as_str());
        let is_short = is_switch || text.len() < Redactor::MIN_LEN;
        let is_credential = is_credential_name(&name) && !is_switch;
        if is_short && !is_credential {
            self.left.extend(is_input.then_some((name, "has no stand-in, since it is too short")));
            return;
        }
        let is_in_name = self.is_part_of_a_name(&text);
        if self.public.contains(&text) || (is_in_name && !is_credential) {
            self.left.insert(name, "stays outside Secrets, since it is also in a name or a common word");
            return;
        }
        if is_in_name {
            self.left.insert(
                name.clone(),
                "has a stand-in only where it is used as a credential, since it is part of a name",
            );
        }
        if is_short || is_in_name {
            self.weak.insert(text.clone());
        } else {
            self.redactor.add(&text);
            let encodings: [Encoding; 3] =
                [|it| BASE64_STANDARD.encode(it), |it| hex::encode(it), |it| hex::encode_upper(it)];
            for encode in encodings {
                self.redactor.add(&encode(&text));
                self.encodings.insert(encode(&text), (text.clone(), encode));
            }
        }
        self.names.entry(text).or_insert(name);
    }

    pub(super) fn replace_all(&mut self, mut capture: Value) -> Value {
        self.replace(&mut capture, false);
        capture
    }

    /// `is_in_object` is set within the addon's objects and those that were looked up.
    fn replace(&mut self, value: &mut Value, is_in_object: bool) {
        let is_in_object = is_in_object || (is_object(value) && value["kind"] != "Addon");
        if is_object(value) {
            return self.replace_in_object(value, is_in_object);
        }
        self.replace_fields(value, is_in_object);
    }

    fn replace_fields(&mut self, value: &mut Value, is_in_object: bool) {
        match value {
            Value::String(text) => {
                *text = self.replace_text(text);
                if is_in_object {
                    *text = credentials::replace_opaque(text, |opaque, what| self.stand_ins.of(opaque, what));
                }
            }
            Value::Number(number) if !self.weak.contains(&number.to_string()) => {
                self.replace_whole(value);
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.replace(item, is_in_object)),
            Value::Object(map) => {
                let value_is_credential =
                    map.get("name").and_then(Value::as_str).is_none_or(is_credential_name);
                let entries = std::mem::take(map).into_iter().map(|(key, mut field)| {
                    let is_credential = is_credential_name(&key) || (key == "value" && value_is_credential);
                    // Objects are found by their names, and the Addon's values and status repeat its images.
                    let is_name =
                        field.is_string() && (key == "image" || key == "name" || key.ends_with("Name"));
                    let is_patch = key == "mergePatch" || key == "jsonPatch";
                    if !(is_credential && self.replace_whole(&mut field)) {
                        self.replace(&mut field, (is_in_object || is_patch) && !is_name);
                    }
                    // A field's name is a word, and a secret that is used as a key is hardly ever one.
                    let is_word = key.len() < 16 && key.chars().all(char::is_alphabetic);
                    (
                        if is_word || key.len() < Redactor::MIN_LEN { key } else { self.replace_text(&key) },
                        field,
                    )
                });
                *map = entries.collect();
            }
            _ => {}
        }
    }

    /// Replaces a text or a number that is a secret as a whole, and says whether it was one.
    fn replace_whole(&mut self, value: &mut Value) -> bool {
        let text = match &*value {
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => return false,
        };
        let is_secret = self.names.contains_key(&text);
        if is_secret {
            let stand_in = self.stand_in(&text);
            *value = stand_in.parse().ok().filter(|_| value.is_number()).unwrap_or(stand_in.into());
        }
        is_secret
    }

    fn replace_in_object(&mut self, object: &mut Value, is_in_object: bool) {
        if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
            annotations.remove(LAST_APPLIED);
        }
        let (name, mut hidden) = (name_of(object), Map::new());
        let maps = match object["kind"].as_str() {
            Some("Secret") => &["data", "stringData"][..],
            // Nothing can be searched for in what may be compressed.
            Some("ConfigMap") => &["binaryData"],
            _ => &[],
        };
        for map in maps {
            let Some(Value::Object(mut entries)) = object.get_mut(map).map(Value::take) else { continue };
            for (key, value) in &mut entries {
                self.hide(&format!("{name}.{key}"), value, *map != "stringData");
            }
            hidden.insert(map.to_string(), entries.into());
        }
        self.replace_fields(object, is_in_object);
        object.as_object_mut().into_iter().for_each(|object| object.append(&mut hidden));
    }

    /// Replaces one value of a Secret whole, however short or common it is.
    fn hide(&mut self, name: &str, value: &mut Value, is_encoded: bool) {
        let Value::String(stored) = value else { return self.replace(value, false) };
        let text = if is_encoded { decoded(stored) } else { stored.clone() };
        // A value must stay equal to its copies in the revisions.
        let is_open_value = self.value_keys.contains(name) && !self.names.contains_key(&text);
        if is_open_value || ["", "true", "false"].contains(&text.as_str()) || self.revealed.contains(&text) {
            return;
        }
        let stand_in = self.stand_ins.of(&text, self.names.get(&text).map_or(name, String::as_str));
        *stored = if is_encoded { BASE64_STANDARD.encode(stand_in) } else { stand_in };
    }

    pub(super) fn replace_text(&mut self, text: &str) -> String {
        if self.names.contains_key(text) && !self.is_part_of_a_name(text) {
            return self.stand_in(text);
        }
        if let Some(known) = self.replaced.get(text) {
            return known.clone();
        }
        let redactor = std::mem::take(&mut self.redactor);
        let mut replaced = redactor.substitute(text, |found| match self.encodings.get(found).cloned() {
            Some((secret, encode)) => encode(&self.stand_in(&secret)),
            None if self.revealed.contains(found) || self.is_part_of_a_name(found) => found.into(),
            None => self.stand_in(found),
        });
        self.redactor = redactor;
        if self.weak.iter().any(|weak| replaced.contains(weak)) {
            replaced = credentials::replace_within(&replaced, |found| {
                self.weak.contains(found).then(|| self.stand_in(found))
            });
        }
        self.replaced.insert(text.into(), replaced.clone());
        replaced
    }

    fn stand_in(&mut self, secret: &str) -> String {
        self.stand_ins.of(secret, self.names.get(secret).map_or("a line of a secret", String::as_str))
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        self.left.iter().map(|(name, fate)| format!("{name} {fate}"))
    }

    /// A name may have been made from a map whose keys are secret.
    pub(super) fn into_stand_ins(mut self) -> BTreeMap<String, String> {
        let names = std::mem::take(&mut self.stand_ins.names);
        let is_word = |found: &str| found.chars().all(char::is_alphabetic) && found.len() < 16;
        let masked = |name: &str| {
            self.redactor.substitute(name, |it| if is_word(it) { it.into() } else { "***".into() })
        };
        names.into_iter().map(|(stand_in, name)| (stand_in, masked(&name))).collect()
    }
}

/// Text stays text, and anything else is known by its base64.
fn decoded(encoded: &str) -> String {
    let text = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.unwrap_or_else(|| encoded.into())
}

fn revisions(capture: &Value) -> impl Iterator<Item = &Value> {
    capture["revisions"].as_array().into_iter().flatten()
}

/// The values that come or came from Secrets, and the kept values.
fn inputs(capture: &Value, layers: &[ValuesLayer]) -> Candidates {
    let mut found = Candidates::new();
    let of_secrets = layers.iter().filter(|layer| layer.source.kind == ValuesKind::Secret);
    for values in of_secrets.filter_map(|layer| layer.values.clone()) {
        found.extend(leaves("values", &values.into()));
    }
    for revision in revisions(capture) {
        let (render, base) = (&revision["render"], &revision["base"]);
        found.extend(leaves("kept", &render["kept"]));
        for (holder, values) in [(render, &render["context"]["values"]), (base, &base["values"])] {
            let named = leaves("values", values);
            for text in holder["secretValues"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                let name = named.iter().find(|(_, value)| value == text).map(|(name, _)| name.clone());
                found.push((name.unwrap_or_else(|| "an earlier value".into()), text.into()));
            }
        }
    }
    let within = found.iter().flat_map(|(name, text)| credentials::within(name, text)).collect::<Vec<_>>();
    found.extend(within);
    found
}

/// Adds the data of every Secret, also in kubectl's copies, and whatever else looks like a credential.
fn add_contents(value: &Value, found: &mut Candidates) {
    if is_object(value) {
        let name = name_of(value);
        if let Some(copy) =
            value["metadata"]["annotations"][LAST_APPLIED].as_str().and_then(|it| it.parse().ok())
        {
            add_contents(&copy, found);
        }
        if value["kind"] == "Secret" {
            add_data(&name, value, found);
        }
        if value["kind"] == "CustomResourceDefinition" {
            return;
        }
    }
    match value {
        Value::String(text) => found.extend(credentials::recognisable(text)),
        Value::Array(items) => items.iter().for_each(|item| add_contents(item, found)),
        Value::Object(map) => {
            // An environment variable.
            if let (Some(name), Some(text)) = (value["name"].as_str(), value["value"].as_str())
                && is_credential_name(name)
                && !text.starts_with(['/', '$'])
            {
                found.push((format!("env.{name}"), text.into()));
            }
            add_patch(value, found);
            map.values().for_each(|field| add_contents(field, found));
        }
        _ => {}
    }
}

/// Adds what a Secret, or a merge patch of one, has under `data` and `stringData`.
fn add_data(name: &str, secret: &Value, found: &mut Candidates) {
    for map in ["data", "stringData"] {
        for (key, stored) in secret[map].as_object().into_iter().flatten() {
            let Some(stored) = stored.as_str() else { continue };
            let text = if map == "data" { decoded(stored) } else { stored.into() };
            found.extend(credentials::within(&format!("{name}.{key}"), &text));
            found.push((format!("{name}.{key}"), text));
        }
    }
}

/// Adds what `holder` puts into a Secret, if it is an upgrade step or an entry of `patches`.
fn add_patch(holder: &Value, found: &mut Candidates) {
    let (target, patch) =
        match (holder.get("mergePatch").or(holder.get("jsonPatch")), holder["patch"].as_str()) {
            (Some(step), _) => (&step[0], step[1].clone()),
            (None, Some(text)) => (&holder["target"], davit_yaml::value_of_text(text).unwrap_or_default()),
            (None, None) => return,
        };
    // A target without a kind may select Secrets too.
    if target["kind"].as_str().or(patch["kind"].as_str()).is_some_and(|kind| !kind.contains("Secret")) {
        return;
    }
    add_data("Secret/patched", &patch, found);
    for operation in patch.as_array().into_iter().flatten() {
        let path = operation["path"].as_str().unwrap_or_default().rsplit('/').filter(|key| !key.is_empty());
        let nested = path.fold(operation["value"].clone(), |value, key| Value::from_iter([(key, value)]));
        add_data("Secret/patched", &nested, found);
    }
}

/// Adds those values from no Secret that are named like a credential, or that went into a Secret.
fn add_plain_values(capture: &Value, layers: &[ValuesLayer], found: &mut Candidates) {
    let of_secrets = found.iter().filter(|(name, _)| name.starts_with("Secret/"));
    let contents: Vec<_> = of_secrets.map(|(_, text)| text.clone()).collect();
    let earlier =
        revisions(capture).flat_map(|it| [&it["render"]["context"]["values"], &it["base"]["values"]]);
    let layers: Vec<Value> = layers.iter().filter_map(|layer| Some(layer.values.clone()?.into())).collect();
    let all = earlier.chain([&capture["addon"]["spec"]["values"]]).chain(&layers);
    for (name, text) in all.flat_map(|it| leaves("values", it)) {
        found.extend(credentials::within(&name, &text));
        let is_embedded =
            text.len() >= MIN_EMBEDDED_LEN && contents.iter().any(|content| content.contains(&text));
        if is_embedded || is_credential_name(&name) || credentials::is_among_credentials(&name, &text) {
            found.push((name, text));
        }
    }
}

fn add_public_words(capture: &Value, words: &mut BTreeSet<String>) {
    fn add_choices(value: &Value, words: &mut BTreeSet<String>) {
        value.as_array().into_iter().flatten().for_each(|item| add_choices(item, words));
        for (key, field) in value.as_object().into_iter().flatten() {
            match field.as_str() {
                Some(word) if CHOICES.contains(&key.as_str()) && word.chars().all(char::is_alphabetic) => {
                    words.insert(word.into());
                }
                _ if ["values", "kept", "data", "stringData", "labels", "annotations"]
                    .contains(&key.as_str()) => {}
                _ => add_choices(field, words),
            }
        }
    }
    add_choices(capture, words);
    let mut rendered = capture.clone();
    for revision in rendered["revisions"].as_array_mut().into_iter().flatten() {
        let context = &mut revision["render"]["context"];
        context["values"].take();
        words.extend(
            [&context["version"], &context["instanceName"]].map(|it| it.as_str().unwrap_or_default().into()),
        );
    }
    visit(&mut rendered, &mut |object| {
        words.extend(name_of(object).split('/').chain(object["apiVersion"].as_str()).map(String::from));
    });
    let spec = &capture["addon"]["spec"];
    let names =
        ["plugin", "version", "clusterName", "targetNamespace"].iter().filter_map(|key| spec[key].as_str());
    words.extend(names.map(String::from));
}

#[cfg(test)]
mod tests;
