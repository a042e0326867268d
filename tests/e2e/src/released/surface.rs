//! Commands, flags and fields, as a list of facts that may grow and never shrink.

use std::collections::BTreeSet;
use std::fs;

use davit_testbed::paths;

use super::{offer_for_freezing, releases};
use crate::support::programs::{davit, succeeds};
use crate::support::*;

type Facts = BTreeSet<String>;

#[tokio::test]
async fn every_released_command_flag_and_field_remains() -> Result<()> {
    let mut facts = commands().await?;
    let definitions = succeeds(davit()?.args(["manifests", "--crds"])).await?;
    for definition in davit_yaml::manifests(definitions.as_bytes())? {
        let kind = text(&definition["spec"]["names"]["kind"]);
        for version in items(&definition["spec"]["versions"]).filter(|version| version["served"] == true) {
            let root = format!("{kind}/{} ", text(&version["name"]));
            fields(&root, &version["schema"]["openAPIV3Schema"], &mut facts);
        }
    }
    let scenario = serde_json::from_slice(&fs::read(paths::checkout().join("docs/scenario.schema.json"))?)?;
    fields("scenario ", &scenario, &mut facts);
    offer_for_freezing("surface.txt", &facts.iter().map(|fact| fact.clone() + "\n").collect::<String>())?;

    for release in releases()? {
        let released = fs::read_to_string(release.join("surface.txt"))?;
        let lost: Vec<_> = released.lines().filter(|fact| !facts.contains(*fact)).collect();
        assert!(lost.is_empty(), "{} had {lost:#?}", release.display());
    }
    Ok(())
}

/// Each command with each of its flags, from the help.
async fn commands() -> Result<Facts> {
    let (mut facts, mut unread) = (Facts::new(), vec!["davit".to_owned()]);
    while let Some(command) = unread.pop() {
        let help = succeeds(davit()?.args(command.split(' ').skip(1)).arg("-h")).await?;
        let section = |title| {
            help.lines().skip_while(move |line| *line != title).skip(1).take_while(|line| !line.is_empty())
        };
        let names = section("Commands:").filter_map(|line| line.split_whitespace().next());
        unread.extend(names.filter(|name| *name != "help").map(|name| format!("{command} {name}")));
        for line in help.lines() {
            let flags = line.split_whitespace().take_while(|word| word.starts_with('-'));
            facts.extend(flags.map(|flag| format!("{command} {}", flag.trim_end_matches([',', '.']))));
        }
    }
    Ok(facts)
}

/// Each field of a JSON Schema: its type, its choices, its default and whether it may be left out.
fn fields(path: &str, schema: &Value, facts: &mut Facts) {
    let types = items(&schema["type"]).chain([&schema["type"]]).filter_map(Value::as_str);
    facts.extend(types.map(|name| format!("{path} takes {name}")));
    facts.extend(
        items(&schema["enum"]).chain(schema.get("const")).map(|value| format!("{path} takes {value}")),
    );
    facts.extend(schema.get("default").map(|value| format!("{path} defaults to {value}")));
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        if !items(&schema["required"]).any(|required| required == name) {
            facts.insert(format!("{path} is optional"));
            // 0.1.0 listed null as a choice. The API server now drops it from a resource that is created or updated.
            facts.extend(
                (path.contains("/v1") && field["enum"].is_array()).then(|| format!("{path} takes null")),
            );
        }
        fields(&path, field, facts);
    }
    for (name, definition) in schema["$defs"].as_object().into_iter().flatten() {
        fields(&format!("{path}{name}"), definition, facts);
    }
    for element in ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key)) {
        fields(&format!("{path}[]"), element, facts);
    }
    for variant in items(&schema["anyOf"]).chain(items(&schema["oneOf"])) {
        fields(path, variant, facts);
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
