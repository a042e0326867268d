//! Validates objects against their schemas: finds unknown, mistyped and missing fields, and suggests the
//! likely spelling.

mod built_in;
mod formats;
pub(crate) mod quantity;

use std::sync::OnceLock;

use davit_engine::k8s::Object;
use serde_json::{Map, Value};

/// Davit's own CustomResourceDefinitions.
pub(crate) fn davit_crds() -> &'static [Object] {
    static DEFINITIONS: OnceLock<Vec<Object>> = OnceLock::new();
    let convert = |definition| Object::try_from(serde_json::to_value(definition).ok()?).ok();
    DEFINITIONS.get_or_init(|| davit_api::crds().into_iter().filter_map(convert).collect())
}

/// The schema violations of an object whose kind is built in, Davit's own, or defined by a CRD among
/// `definitions`. The messages never quote a value.
pub fn violations<'a>(object: &Object, definitions: impl Iterator<Item = &'a Object>) -> Vec<String> {
    let validator = |root| SchemaValidator { root, checks_formats: false, violations: Vec::new() };
    of(object, definitions).map(|root| validator(root).run(object)).unwrap_or_default()
}

/// Like [`violations`], and also values that are malformed or out of bounds.
pub(crate) fn violations_with_formats(object: &Object, root: &Value) -> Vec<String> {
    SchemaValidator { root, checks_formats: true, violations: Vec::new() }.run(object)
}

/// The schema of the object's kind, if it is known.
pub(crate) fn of<'a>(object: &Object, definitions: impl Iterator<Item = &'a Object>) -> Option<&'a Value> {
    let custom = || {
        let own = davit_crds().iter();
        own.map(|own| own as &Object)
            .chain(definitions)
            .find_map(|definition| defined_schema(definition, object))
    };
    built_in::schema(object.api_version(), object.kind()).or_else(custom)
}

fn defined_schema<'a>(definition: &'a Object, object: &Object) -> Option<&'a Value> {
    if !object.is(definition.text("/spec/group"), definition.text("/spec/names/kind")) {
        return None;
    }
    let name = object.api_version().rsplit('/').next()?;
    definition
        .items("/spec/versions")
        .iter()
        .find(|version| version["name"] == name)?
        .pointer("/schema/openAPIV3Schema")
}

/// The path of the field being validated. It is formatted only if there is a violation to report.
enum LazyPath<'a> {
    Root,
    Field(&'a LazyPath<'a>, &'a str),
    Item(&'a LazyPath<'a>, usize),
}

impl std::fmt::Display for LazyPath<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Field(Self::Root, key) => f.write_str(key),
            Self::Field(parent, key) => write!(f, "{parent}.{key}"),
            Self::Item(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

struct SchemaValidator<'a> {
    root: &'a Value,
    checks_formats: bool,
    violations: Vec<String>,
}

impl<'a> SchemaValidator<'a> {
    fn run(mut self, object: &Object) -> Vec<String> {
        self.map(self.root, object.json().as_object().unwrap_or(&Map::new()), &LazyPath::Root);
        self.violations
    }

    fn value(&mut self, declared: &'a Value, value: &Value, path: &LazyPath<'_>) {
        let schema = self.resolve(declared);
        let wanted = schema["type"].as_str();
        let found = type_of(value);
        let fits = match wanted {
            _ if value.is_null() => true,
            _ if schema["x-kubernetes-int-or-string"] == true => value.is_string() || value.is_number(),
            Some("number") => value.is_number(),
            Some(wanted) => wanted == found,
            None => true,
        };
        if !fits {
            let hint = if wanted == Some("string") && !value.is_object() && !value.is_array() {
                "; quote it"
            } else {
                ""
            };
            let wanted = wanted.unwrap_or("integer or string");
            return self.violations.push(format!("{path}: must be of type {wanted}, not {found}{hint}"));
        }
        if self.checks_formats && !value.is_null() {
            self.violations
                .extend(formats::violation(declared, schema, value).map(|it| format!("{path}: {it}")));
        }
        match (value, schema["enum"].as_array()) {
            (Value::Object(map), _) => self.map(schema, map, path),
            (Value::Array(items), _) => {
                for (index, item) in items.iter().enumerate() {
                    self.value(&schema["items"], item, &LazyPath::Item(path, index));
                }
            }
            (Value::String(_), Some(choices)) if !choices.contains(value) => {
                let choices: Vec<_> = choices.iter().filter_map(Value::as_str).collect();
                self.violations.push(format!("{path}: must be one of {}", choices.join(", ")));
            }
            _ => {}
        }
    }

    fn map(&mut self, schema: &'a Value, map: &Map<String, Value>, path: &LazyPath<'_>) {
        let at_root = matches!(path, LazyPath::Root);
        let is_resource = at_root || schema["x-kubernetes-embedded-resource"] == true;
        let known = schema["properties"].as_object();
        for (key, value) in map {
            let here = LazyPath::Field(path, key);
            let declared = known.and_then(|known| known.get(key));
            let implied = is_resource && ["apiVersion", "kind", "metadata"].contains(&key.as_str());
            match (declared.or(schema.get("additionalProperties")), known) {
                // A CRD's schema lists only the metadata fields that it constrains, so others are not
                // unknown.
                (field, _) if implied && field.is_none_or(|field| field.get("$ref").is_none()) => {}
                (Some(field), _) => self.value(field, value, &here),
                (None, Some(known)) if schema["x-kubernetes-preserve-unknown-fields"] != true => {
                    self.violations.push(format!("{here}: unknown field{}", suggestion(key, known.keys())));
                }
                (None, _) => {}
            }
        }
        for key in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            // The in-memory server stores no nulls, so a nullable field may seem to be missing.
            if map.get(key).is_none_or(Value::is_null)
                && schema["properties"][key]["nullable"] != true
                && schema["properties"][key].get("default").is_none()
                && !built_in::may_be_omitted(schema, key)
            {
                self.violations.push(format!("{}: required", LazyPath::Field(path, key)));
            }
        }
    }

    fn resolve(&self, schema: &'a Value) -> &'a Value {
        let pointer = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
        match pointer {
            // A CRD's `default`, `example` and `enum` values may be of any type, although k8s-openapi's
            // schema for them says `object`.
            Some(pointer) if pointer.ends_with(".JSON") => &Value::Null,
            _ => pointer.and_then(|pointer| self.root.pointer(pointer)).unwrap_or(schema),
        }
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|number| number.fract() == 0.0) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// ` (did you mean ...?)` with the candidate that is most like `word`, or nothing if none is close.
pub(crate) fn suggestion<S: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = S>) -> String {
    let scored =
        candidates.into_iter().map(|candidate| (strsim::osa_distance(word, candidate.as_ref()), candidate));
    let closest = scored.min_by_key(|(distance, _)| *distance);
    match closest.filter(|(distance, _)| (1..=word.len().div_ceil(3)).contains(distance)) {
        Some((_, candidate)) => format!(" (did you mean `{}`?)", candidate.as_ref()),
        None => String::new(),
    }
}

/// Applies an RFC 6902 patch. Unlike a real API server, it says which part of a path does not exist.
pub(crate) fn json_patched(document: &Value, patch: &Value) -> Result<Value, String> {
    let patch: json_patch::Patch =
        serde_json::from_value(patch.clone()).map_err(|error| format!("it is not a JSON patch: {error}"))?;
    let mut result = document.clone();
    for operation in patch.0.chunks(1) {
        if let Err(error) = json_patch::patch(&mut result, operation) {
            let path = error.path.as_str();
            let cause = explain_missing_path(&result, path).unwrap_or_else(|| error.kind.to_string());
            return Err(format!("the patch fails at {path}: {cause}"));
        }
    }
    Ok(result)
}

/// Describes the first segment of a JSON pointer that the document lacks.
fn explain_missing_path(document: &Value, pointer: &str) -> Option<String> {
    let ends = pointer.match_indices('/').map(|(index, _)| index).chain([pointer.len()]);
    let end = ends.into_iter().find(|end| document.pointer(&pointer[..*end]).is_none())?;
    let (parent, key) = pointer[..end].rsplit_once('/')?;
    let name = if parent.is_empty() { "the object" } else { parent };
    Some(match document.pointer(parent)? {
        Value::Object(map) => format!("{name} has no `{key}`{}", suggestion(key, map.keys())),
        Value::Array(items) => format!("{name} has no item {key}; its length is {}", items.len()),
        _ => format!("{name} has no fields"),
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::json;

    use super::*;

    fn violations_of(object: Value) -> Vec<String> {
        violations(&object.try_into().unwrap(), std::iter::empty())
    }

    #[test]
    fn unknown_mistyped_and_missing_fields_are_named_by_path() {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "lables": {}}, "spec": {
            "containers": [{"imagePulPolicy": "Never", "env": [{"name": "A", "value": 1}],
                "resources": {"limits": {"cpu": 0.5, "memory": "1Gi"}}}],
        }});
        assert_eq!(
            violations_of(pod),
            [
                "metadata.lables: unknown field (did you mean `labels`?)",
                "spec.containers[0].env[0].value: must be of type string, not integer; quote it",
                "spec.containers[0].imagePulPolicy: unknown field (did you mean `imagePullPolicy`?)",
                "spec.containers[0].name: required",
            ]
        );
    }

    #[test]
    fn a_custom_resource_is_validated_against_its_crd() {
        let addon = json!({"apiVersion": davit_api::API_VERSION, "kind": "Addon", "metadata": {"name": "a"},
            "spec": {"plugin": "p", "values": {"any": [1]}, "deletionPolicy": "Keep"}});
        assert_eq!(violations_of(addon), ["spec.deletionPolicy: must be one of Delete, Orphan"]);
    }

    #[test]
    fn davits_crds_fit_the_crd_schema() {
        for definition in davit_crds() {
            assert_eq!(violations_of(definition.json().clone()), [""; 0]);
        }
    }

    #[test]
    fn published_manifests_are_not_refused() {
        let corpus = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/corpus/manifests");
        let Ok(entries) = std::fs::read_dir(corpus) else {
            // Unlike `eprintln!`, this is not captured.
            return writeln!(std::io::stderr(), "SKIPPED: there are no manifests in {corpus}").unwrap();
        };
        let files = entries.map(|entry| entry.unwrap().path());
        let files = files.filter(|file| file.extension().is_some_and(|ending| ending == "yaml"));
        let objects: Vec<_> =
            files.flat_map(|file| davit_yaml::manifests(&std::fs::read(file).unwrap()).unwrap()).collect();
        assert!(!objects.is_empty());
        let refusals = |object: Value| crate::refusals(&object.try_into().unwrap(), std::iter::empty());
        assert_eq!(objects.into_iter().flat_map(refusals).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn a_failed_patch_names_the_missing_part_of_its_path() {
        let patch = json!([{"op": "replace", "path": "/spec/container/0/image", "value": "i"}]);
        assert_eq!(
            json_patched(&json!({"spec": {"containers": []}}), &patch).unwrap_err(),
            "the patch fails at /spec/container/0/image: /spec has no `container` (did you mean `containers`?)"
        );
    }
}
