//! The harness refuses what a real API server refuses, and nothing else.

use davit_engine::k8s::Object;
use davit_testbed::eventually;
use futures::{StreamExt, TryStreamExt, stream};

use crate::support::objects::ObjectExt;
use crate::support::*;

/// Valid objects that use the common fields that the harness has rules for. [`PATCHES`] have rarer ones.
const VALID: &str = include_str!("validation/valid.yaml");
/// For objects of [`VALID`] by name, merge patches that no change of a single value comes to.
const PATCHES: &str = include_str!("validation/patches.yaml");

/// An object, and how it came about.
type Case = (String, Value);

/// Says how the harness and a dry run differ on one object, if they do. Also returns whether it is valid.
async fn compare(cluster: &Cluster, case: &Case, definitions: &[Object]) -> Result<(bool, Option<String>)> {
    let (label, object) = case;
    let ours = davit_harness::refusals(&object.clone().try_into()?, definitions.iter());
    let path = format!("{}?fieldManager=test&fieldValidation=Strict&dryRun=All", path_of(object));
    let answer = cluster.send("PATCH", &path, "application/apply-patch+yaml", object).await;
    // The server answers 500 to an apply that it cannot read.
    anyhow::ensure!(answer.is_ok() || matches!(code(&answer), Some(400 | 422 | 500)), "{label}: {answer:?}");
    let difference = match &answer {
        Ok(_) if !ours.is_empty() => {
            Some(format!("{label}: only the harness refuses it: {}", ours.join("; ")))
        }
        Err(error) if ours.is_empty() => {
            Some(format!("{label}: only the server refuses it: {:.300}", error.root_cause().to_string()))
        }
        _ => None,
    };
    Ok((answer.is_ok(), difference))
}

/// Returns how many of the cases are valid.
async fn assert_agreement(cluster: &Cluster, cases: &[Case], definitions: &[Object]) -> Result<usize> {
    let comparisons = stream::iter(cases).map(|case| compare(cluster, case, definitions));
    let (verdicts, differences): (Vec<_>, Vec<_>) = comparisons.buffered(4).try_collect().await?;
    let differences: Vec<_> = differences.into_iter().flatten().collect();
    assert!(differences.is_empty(), "{} of {}:\n{}", differences.len(), cases.len(), differences.join("\n"));
    Ok(verdicts.into_iter().filter(|is_valid| *is_valid).count())
}

/// Asserts that the server takes each of `objects`, and that the harness does too.
pub(crate) async fn assert_valid(cluster: &Cluster, objects: Vec<Value>) -> Result<()> {
    let cases: Vec<_> = objects.into_iter().map(|object| (name(&object), object)).collect();
    assert_eq!(assert_agreement(cluster, &cases, &[]).await?, cases.len());
    Ok(())
}

fn name(object: &Value) -> String {
    [&object["kind"], &object["metadata"]["name"]].map(|part| part.as_str().unwrap_or_default()).join("/")
}

/// Adds `object` with each field below `pointer` left out, and with each value spoilt.
fn add_mutants(object: &Value, pointer: &str, cases: &mut Vec<Case>) {
    const ADDRESS: [&str; 5] = ["/apiVersion", "/kind", "/metadata", "/metadata/name", "/metadata/namespace"];
    let mut mutate = |operation: Value| {
        let mut mutant = object.clone();
        json_patch::patch(&mut mutant, &[serde_json::from_value(operation.clone()).unwrap()]).unwrap();
        cases.push((format!("{} with {pointer} = {}", name(object), operation["value"]), mutant));
    };
    let mut replace = |value: Value| mutate(json!({"op": "replace", "path": pointer, "value": value}));
    let value = object.pointer(pointer).unwrap();
    match value {
        _ if pointer == "/metadata/name" => ["Odd_1", "1.a"].into_iter().for_each(|it| replace(it.into())),
        _ if ADDRESS.contains(&pointer) => {}
        Value::String(_) => replace("Odd one!".into()),
        Value::Number(_) => [-1, 70_000].into_iter().for_each(|it| replace(it.into())),
        _ => {}
    }
    if !pointer.is_empty() && !ADDRESS.contains(&pointer) {
        mutate(json!({"op": "remove", "path": pointer}));
    }
    let keys = value.as_object().into_iter().flatten().map(|(key, _)| key.replace('/', "~1"));
    for key in keys.chain((0..value.as_array().map_or(0, Vec::len)).map(|index| index.to_string())) {
        add_mutants(object, &format!("{pointer}/{key}"), cases);
    }
}

#[tokio::test]
async fn the_harness_and_a_server_agree_on_every_mutant_of_the_common_kinds() -> Result<()> {
    let cluster = Cluster::acquire().await?;
    let mut valid = davit_yaml::manifests(VALID.as_bytes())?;
    let gadgets = valid.remove(0);
    cluster.apply(&gadgets).await?;
    eventually("the CRD to be served", async || cluster.list("/apis/example.com/v1/gadgets").await).await?;
    assert_valid(&cluster, valid.clone()).await?;

    let mut cases = Vec::new();
    valid.iter().for_each(|object| add_mutants(object, "", &mut cases));
    for (target, patches) in davit_yaml::values(PATCHES.as_bytes())? {
        let object = valid.iter().find(|object| name(object) == target).expect(&target);
        let patched = |patch: &Value| (format!("{target} with {patch}"), object.clone().with(patch.clone()));
        cases.extend(patches.as_array().unwrap().iter().map(patched));
    }
    let accepted = assert_agreement(&cluster, &cases, &[gadgets.try_into()?]).await?;
    let refused = cases.len() - accepted;
    println!("both accept {accepted} objects and refuse {refused}");
    assert!(accepted > 300 && refused > 300);
    Ok(())
}
