//! Patches and image rules against the kustomize in kubectl, and the merge keys against an API server.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use davit_engine::k8s::{Discovery, Object, ObjectRef};
use davit_engine::render::customize::{Customization, merge_keys};
use davit_testbed::paths;
use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::Map;

use crate::support::programs::succeeds;
use crate::support::*;

struct Case {
    objects: Vec<Value>,
    /// `patches` and `images`, as both an Addon and a kustomization take them.
    fields: Value,
}

impl Case {
    /// Reads the short forms of `cases.yaml`.
    fn new(objects: Vec<Value>, short: &Value) -> Self {
        let mut patch = match (&short["merge"], &short["pod"]) {
            (Value::Null, Value::Null) => short["operations"].clone(),
            (Value::Null, pod) => json!({"spec": {"template": {"spec": pod}}}),
            (merge, _) => merge.clone(),
        };
        if patch.is_object() {
            (patch["kind"], patch["metadata"]["name"]) = (json!("Dummy"), json!("dummy"));
        }
        let patches = match patch {
            Value::Null => short.get("patches").cloned().unwrap_or(json!([])),
            patch => json!([{"target": short["target"], "patch": patch.to_string()}]),
        };
        Self {
            objects,
            fields: json!({"patches": patches, "images": short.get("images").unwrap_or(&json!([]))}),
        }
    }

    fn listed(group: &str) -> Result<Vec<Self>> {
        let objects = davit_yaml::documents(include_bytes!("patches/objects.yaml"))?;
        let cases = davit_yaml::value(include_bytes!("patches/cases.yaml"))?;
        Ok(cases[group].as_array().unwrap().iter().map(|short| Self::new(objects.clone(), short)).collect())
    }

    fn by_davit(&self) -> Result<BTreeMap<ObjectRef, Value>> {
        let customization: Customization = serde_json::from_value(self.fields.clone())?;
        let objects = serde_json::from_value(self.objects.clone().into())?;
        let (objects, unmatched) = customization.apply(objects, "default", &Discovery::built_in("v1.34"))?;
        unmatched.check()?;
        Ok(objects.into_iter().map(|object| (object.reference(), object.into())).collect())
    }
}

/// The objects of each case. One run builds them all, each with its number as a suffix of its names.
async fn by_kustomize(cases: &[Case]) -> Result<Vec<BTreeMap<ObjectRef, Value>>> {
    let root = tempfile::tempdir()?;
    let write = |file: &Path, text: String| fs::write(root.path().join(file), text);
    let folders: Vec<_> = (0..cases.len()).map(|number| format!("case{number}")).collect();
    for (number, (case, folder)) in cases.iter().zip(&folders).enumerate() {
        let mut kustomization = case.fields.clone();
        kustomization["resources"] = json!(["objects.yaml"]);
        kustomization["nameSuffix"] = json!(format!("--{number}"));
        let objects = case.objects.iter().map(|object| format!("---\n{object}\n")).collect();
        fs::create_dir(root.path().join(folder))?;
        write(&Path::new(folder).join("kustomization.yaml"), kustomization.to_string())?;
        write(&Path::new(folder).join("objects.yaml"), objects)?;
    }
    write(Path::new("kustomization.yaml"), json!({"resources": folders}).to_string())?;
    write(Path::new("kubeconfig"), String::new())?;

    let mut kubectl = tokio::process::Command::new(paths::kubernetes("kubectl")?);
    kubectl.env_clear().env("HOME", root.path()).env("KUBECONFIG", root.path().join("kubeconfig"));
    let printed = succeeds(kubectl.arg("kustomize").arg(root.path())).await?;
    let mut built = vec![BTreeMap::new(); cases.len()];
    for object in davit_yaml::documents(printed.as_bytes())? {
        let mut object = Object::try_from(object)?;
        let suffixed = object.name().to_owned();
        let (name, number) = suffixed.rsplit_once("--").unwrap();
        object.set(&["metadata", "name"], name);
        built[number.parse::<usize>()?].insert(object.reference(), object.into());
    }
    Ok(built)
}

async fn assert_same_as_kustomize(cases: &[Case]) -> Result<()> {
    let mut differences = Vec::new();
    // Kustomize takes time that grows with the square of the number of objects.
    for cases in cases.chunks(40) {
        for (case, theirs) in cases.iter().zip(by_kustomize(cases).await?) {
            let [ours, theirs] = [case.by_davit()?, theirs].map(|it| Value::from_iter(it.into_values()));
            if ours != theirs {
                differences.push(format!(
                    "{}\n  kustomize: {}",
                    case.fields,
                    json_patch::diff(&ours, &theirs)
                ));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    Ok(())
}

#[tokio::test]
async fn patches_and_images_give_what_kustomize_gives() -> Result<()> {
    let cases = Case::listed("same")?;
    for case in &cases {
        let changed = case.by_davit()?.into_values().filter(|it| !case.objects.contains(it)).count();
        assert!(changed > 0 || case.by_davit()?.len() < case.objects.len(), "{} does nothing", case.fields);
    }
    assert_same_as_kustomize(&cases).await
}

#[tokio::test]
async fn what_kustomize_refuses_is_refused() -> Result<()> {
    for case in Case::listed("refused")? {
        assert!(case.by_davit().is_err(), "{}", case.fields);
        assert!(by_kustomize(std::slice::from_ref(&case)).await.is_err(), "{}", case.fields);
    }
    Ok(())
}

/// Draws the spec of a pod, or a patch for one, from so few names that the two often meet.
struct Draw<'a> {
    random: &'a mut ChaCha8Rng,
    is_patch: bool,
    has_protocols: bool,
}

impl Draw<'_> {
    fn word(&mut self) -> Value {
        json!(["a", "b", "c"].choose(self.random))
    }

    /// Some of `fields`. A patch also removes some.
    fn map(&mut self, fields: Value) -> Value {
        let keep = |(key, value)| match self.random.random_range(0..10) {
            0..4 => None,
            4 if self.is_patch => Some((key, Value::Null)),
            _ => Some((key, value)),
        };
        serde_json::from_value::<Map<_, _>>(fields).unwrap().into_iter().filter_map(keep).collect()
    }

    fn list(&mut self, key: &str, fields: fn(&mut Self) -> Value) -> Value {
        let mut numbers = [1, 2, 3, 4];
        numbers.shuffle(self.random);
        let length = self.random.random_range(1..4);
        let item = |number: &u8| {
            let fields = fields(self);
            let is_deleted = self.is_patch && self.random.random_ratio(1, 5);
            let mut item = if is_deleted { json!({"$patch": "delete"}) } else { self.map(fields) };
            item[key] = if key == "containerPort" { json!(number) } else { json!(format!("n{number}")) };
            if key == "containerPort" && self.has_protocols {
                item["protocol"] = json!(["TCP", "UDP"].choose(self.random));
            }
            item
        };
        numbers[..length].iter().map(item).collect()
    }

    fn container(&mut self) -> Value {
        let limits = json!({"cpu": self.word(), "memory": self.word()});
        json!({
            "image": self.word(),
            "args": [self.word(), self.word()],
            "resources": {"limits": self.map(limits)},
            "env": self.list("name", |draw| json!({"value": draw.word()})),
            "ports": self.list("containerPort", |draw| json!({"name": draw.word()})),
            "volumeMounts": self.list("mountPath", |draw| json!({"name": draw.word(), "subPath": draw.word()})),
        })
    }

    fn pod(&mut self) -> Value {
        let selector = json!({"a": self.word(), "b": self.word()});
        let fields = json!({
            "containers": self.list("name", Self::container),
            "initContainers": self.list("name", Self::container),
            "volumes": self.list("name", |draw| json!({"hostPath": {"path": draw.word()}, "emptyDir": {}})),
            "hostAliases": self.list("ip", |draw| json!({"hostnames": [draw.word()]})),
            "tolerations": [{"key": self.word()}],
            "nodeSelector": self.map(selector),
        });
        self.map(fields)
    }
}

#[tokio::test]
async fn random_strategic_merges_give_what_kustomize_gives() -> Result<()> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let draw = |number: u32| {
        let has_protocols = number.is_multiple_of(2);
        let [pod, patch] =
            [false, true].map(|is_patch| Draw { random: &mut random, is_patch, has_protocols }.pod());
        let spec = json!({"template": {"spec": pod}});
        let object =
            json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "a"}, "spec": spec});
        Case::new(vec![object], &json!({"target": {}, "pod": patch}))
    };
    assert_same_as_kustomize(&(0..200).map(draw).collect::<Vec<_>>()).await
}

/// Adds each list below `schema` that a patch can reach, with its merge keys if it is merged.
fn find_lists<'a>(
    definitions: &'a Value,
    schema: &'a Value,
    path: Vec<&'a str>,
    lists: &mut Vec<(Vec<&'a str>, Option<Vec<&'a str>>)>,
) {
    let schema =
        schema["$ref"].as_str().map_or(schema, |it| &definitions[it.trim_start_matches("#/definitions/")]);
    if schema["type"] == "array" {
        let is_merged = schema["x-kubernetes-patch-strategy"].as_str().is_some_and(|it| it.contains("merge"));
        let keys = match schema["x-kubernetes-list-map-keys"].as_array() {
            Some(keys) => keys.iter().filter_map(Value::as_str).collect(),
            None => Vec::from_iter(schema["x-kubernetes-patch-merge-key"].as_str()),
        };
        lists.push((path.clone(), is_merged.then_some(keys)));
        if is_merged {
            find_lists(definitions, &schema["items"], path, lists);
        }
        return;
    }
    let any_key = schema.get("additionalProperties").map(|field| ("any", field));
    let fields = schema["properties"].as_object().into_iter().flatten().map(|(name, it)| (name.as_str(), it));
    for (name, field) in fields.chain(any_key).filter(|(name, _)| !path.is_empty() || *name != "status") {
        find_lists(definitions, field, [&path[..], &[name]].concat(), lists);
    }
}

#[tokio::test]
async fn the_merge_keys_are_those_of_the_api_server() -> Result<()> {
    let openapi = Cluster::acquire().await?.get("/openapi/v2").await?;
    let definitions = &openapi["definitions"];
    let mut merged = 0;
    for (api_version, kinds) in &Discovery::built_in(Discovery::DEFAULT_VERSION).resources {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        for kind in kinds.keys() {
            let wanted = json!([{"group": group, "version": version, "kind": kind}]);
            let mut schemas = definitions.as_object().unwrap().values();
            let schema = schemas.find(|it| it["x-kubernetes-group-version-kind"] == wanted).expect(kind);
            let mut lists = Vec::new();
            find_lists(definitions, schema, Vec::new(), &mut lists);
            for (path, keys) in lists {
                assert_eq!(merge_keys(group, kind, &path), keys.as_deref(), "{kind} {}", path.join("."));
                merged += usize::from(keys.is_some());
            }
        }
    }
    assert!(merged > 300, "{merged}");
    Ok(())
}
