//! `davit plugin inspect`.

use std::process::ExitCode;

use davit_api::Interval;
use davit_catalog::Release;
use davit_engine::plugin::permissions::PermissionRule;
use davit_engine::plugin::{Description, Plugin};
use davit_sandbox::printable;
use serde_json::{Value, json};

use super::source::PluginArgs;
use crate::flags::OutputFormat;

/// Kinds through which a plugin can gain rights beyond its permissions: the API group, the kinds, and the
/// name that the warning uses for them.
const ESCALATIONS: [(&str, &[&str], &str); 6] = [
    ("rbac.authorization.k8s.io", &["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"], "RBAC"),
    (
        "admissionregistration.k8s.io",
        &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "MutatingAdmissionPolicy"],
        "webhooks",
    ),
    ("", &["Pod", "ReplicationController"], "pods"),
    ("apps", &["Deployment", "DaemonSet", "StatefulSet", "ReplicaSet"], "pods"),
    ("batch", &["Job", "CronJob"], "pods"),
    ("davit.dev", &["Addon", "AddonSet", "AddonPlugin", "WorkloadRollout"], "Davit's own resources"),
];
/// Values that are nested deeper appear only in the JSON output.
const MAX_VALUES_DEPTH: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: PluginArgs,
    /// A summary, or the whole description with its schemas
    #[arg(short, long, value_enum, default_value_t = OutputFormat::Text)]
    output: OutputFormat,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.source.check_version_is_fetched()?;
    let plugin = args.source.load_any().await?;
    match args.output {
        OutputFormat::Text => print_text(&plugin),
        OutputFormat::Json => println!("{:#}", to_json(&plugin)?),
    }
    Ok(ExitCode::SUCCESS)
}

fn to_json(plugin: &Release) -> serde_json::Result<Value> {
    let (mut json, limits) = (serde_json::to_value(plugin.description())?, plugin.limits());
    json["digest"] = plugin.content_digest().into();
    json["policy"] = serde_json::to_value(plugin.policy())?;
    json["limits"] = json!({
        "time": Interval(limits.time),
        "memory": limits.memory.0,
        "resultSize": limits.result.0,
        "objects": limits.objects,
    });
    json["escalations"] = escalations(plugin.description()).into();
    Ok(json)
}

fn print_text(plugin: &Release) {
    let (description, limits) = (plugin.description(), plugin.limits());
    field("Name", [description.name.clone()]);
    field("Summary", [description.summary.clone()]);
    field("Release", [description.plugin_version.to_string()]);
    field("Digest", [plugin.content_digest().to_owned()]);
    field("Versions", [versions(description)]);
    field("Namespace", description.default_namespace.clone());
    field("Wraps", wrapped(description));
    field("Writes", rules(&description.permissions.write));
    field("Reads", rules(&description.permissions.read));
    if let Some(policy) = plugin.policy() {
        field("Policy writes", rules(&policy.write));
        field("Policy reads", rules(&policy.read));
    }
    let (time, memory, result, objects) =
        (Interval(limits.time), limits.memory, limits.result, limits.objects);
    field("Limits", [format!("{time} and {memory} a call; {result} and {objects} objects a result")]);
    field("Examples", description.examples.iter().map(|example| example.name.clone()));
    let schema = description.schema_for(&description.default_version);
    field("Values", schema.map_or_else(|| vec!["not described".into()], |schema| values(schema, 0)));

    let escalations = escalations(description);
    if !escalations.is_empty() {
        println!(
            "\nWarning: this plugin can make itself an administrator of the cluster, because it may write"
        );
        println!("{}. Install it only if you trust its author.", escalations.join(", "));
    }
}

/// Prints nothing for a field with no text.
fn field(name: &str, lines: impl IntoIterator<Item = String>) {
    let mut label = format!("{name}:");
    for line in lines.into_iter().filter(|line| !line.is_empty()) {
        println!("{:<15}{line}", std::mem::take(&mut label));
    }
}

fn versions(description: &Description) -> String {
    let offered = description.versions.iter().map(|offered| {
        let mark = if offered.version == description.default_version { " (default)" } else { "" };
        format!("{}{mark}", offered.version)
    });
    offered
        .reduce(|all, next| format!("{all}, {next}"))
        .unwrap_or_else(|| "none; it is an engine for bundles".into())
}

/// A line for each version that wraps anything.
fn wrapped(description: &Description) -> impl Iterator<Item = String> {
    description.versions.iter().filter_map(|offered| {
        let wrapped: Vec<_> =
            description.wrapped_at(&offered.version).iter().map(ToString::to_string).collect();
        (!wrapped.is_empty()).then(|| format!("{} at {}", wrapped.join(", "), offered.version))
    })
}

fn rules(rules: &[PermissionRule]) -> Vec<String> {
    if rules.is_empty() {
        vec!["nothing".into()]
    } else {
        rules.iter().map(PermissionRule::to_string).collect()
    }
}

/// A line for each property of a schema, and one for its description.
fn values(schema: &Value, depth: usize) -> Vec<String> {
    if depth >= MAX_VALUES_DEPTH {
        return Vec::new();
    }
    let mut lines = Vec::new();
    let margin = "  ".repeat(depth);
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let inner = values(property, depth + 1);
        let is_required =
            schema["required"].as_array().is_some_and(|required| required.contains(&json!(key)));
        let default = match property.get("default").filter(|default| !default.is_null()) {
            Some(default) if inner.is_empty() => format!(" = {default}"),
            None if is_required => " (required)".into(),
            _ => String::new(),
        };
        lines.push(format!("{margin}{}", printable(&format!("{key}: {}{default}", kind(property)), 90)));
        lines.extend(
            property["description"].as_str().map(|text| format!("{margin}  # {}", printable(text, 200))),
        );
        lines.extend(inner);
    }
    lines
}

/// The choices or the types that a schema allows.
fn kind(schema: &Value) -> String {
    let items = |keyword: &str| {
        schema[keyword].as_array().map_or(std::slice::from_ref(&schema[keyword]), Vec::as_slice)
    };
    let options = items("oneOf").iter().chain(items("anyOf")).map(|option| &option["const"]);
    let choices: Vec<_> = items("enum")
        .iter()
        .chain(options)
        .filter(|choice| !choice.is_null())
        .map(Value::to_string)
        .collect();
    let types: Vec<_> =
        items("type").iter().filter_map(Value::as_str).filter(|name| *name != "null").collect();
    [choices.join(" | "), types.join(" | ")]
        .into_iter()
        .find(|text| !text.is_empty())
        .unwrap_or_else(|| "any".into())
}

/// The ways in which the plugin could escalate its privileges. It uses the permissions that the plugin
/// requests, not the local policy: the host that runs the plugin may have another policy.
fn escalations(description: &Description) -> Vec<&'static str> {
    let anywhere: Vec<_> = description
        .permissions
        .write
        .iter()
        .map(|rule| PermissionRule { namespaces: None, ..rule.clone() })
        .collect();
    let may_write = |group, kind| anywhere.iter().any(|rule| rule.covers(group, kind, "", ""));
    let found =
        ESCALATIONS.iter().filter(|(group, kinds, _)| kinds.iter().any(|kind| may_write(group, kind)));
    let mut names: Vec<_> = found.map(|(_, _, name)| *name).collect();
    names.dedup();
    names
}
