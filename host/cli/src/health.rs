//! `davit health`.

mod checks;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use davit_engine::health::{self, HealthChecks, Verdict};
use davit_engine::k8s::Object;
use serde_json::{Value, json};

use crate::flags::OutputFormat;
use crate::table::table;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Objects with their status, as `kubectl get -o yaml` prints them; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Health checks to try: a list like spec.healthChecks, or an Addon or AddonSet that has one
    #[arg(long, value_name = "FILE")]
    checks: Option<PathBuf>,
    /// How to print the verdicts
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let checks = match &args.checks {
        Some(file) => checks::read(file).with_context(|| file.display().to_string())?,
        None => HealthChecks::default(),
    };
    let mut objects = Vec::new();
    for file in &args.files {
        objects.extend(read_objects(file).with_context(|| file.display().to_string())?);
    }
    // Each object is judged with all the others as evidence: a pod's state explains its Deployment's.
    let verdicts: Vec<_> = std::iter::zip(&objects, checks.judge(&objects))
        .map(|(object, checked)| (object, checked.unwrap_or_else(|| health::judge(object, &objects))))
        .collect();
    // A misspelt kind passes for a custom resource with nothing wrong.
    let misspelt = objects.iter().filter_map(|it| health::misspelling(it.api_version(), it.kind()));
    let unused = checks.unused(&objects.iter().map(Object::reference).collect::<Vec<_>>());
    for warning in misspelt.chain(unused).collect::<BTreeSet<_>>() {
        eprintln!("warning: {}", davit_engine::text::printable(&warning, 500));
    }
    match args.output {
        OutputFormat::Text => print_table(&verdicts),
        OutputFormat::Json => println!("{:#}", verdicts.iter().map(to_json).collect::<Value>()),
    }
    Ok(ExitCode::SUCCESS)
}

fn read_objects(file: &Path) -> anyhow::Result<Vec<Object>> {
    let bytes = crate::input::read(file)?;
    // A failed `kubectl get` gives empty input, which must not look like a cluster with nothing wrong.
    ensure!(!bytes.trim_ascii().is_empty(), "it is empty; expected objects in YAML or JSON");
    davit_yaml::manifests_with_lines(&bytes)?
        .into_iter()
        .map(|(line, manifest)| Object::try_from(named(manifest)).with_context(|| format!("line {line}")))
        .collect()
}

/// Gives an object without a name a placeholder: excerpts and objects with `generateName` can be judged too.
fn named(mut manifest: Value) -> Value {
    let metadata = &manifest["metadata"];
    if (metadata.is_null() || metadata.is_object()) && metadata["name"].is_null() {
        manifest["metadata"]["name"] = "<unnamed>".into();
    }
    manifest
}

fn to_json((object, verdict): &(&Object, Verdict)) -> Value {
    json!({"kind": object.kind(), "name": object.name(), "status": verdict.status, "message": verdict.message})
}

fn print_table(verdicts: &[(&Object, Verdict)]) {
    let header = ["KIND", "NAMESPACE", "NAME", "STATUS", "MESSAGE"].map(String::from);
    let rows = verdicts.iter().map(|(object, verdict)| {
        let status = format!("{:?}", verdict.status);
        [object.kind(), object.namespace(), object.name(), &status, &verdict.message].map(String::from)
    });
    print!("{}", table([header].into_iter().chain(rows)));
}
