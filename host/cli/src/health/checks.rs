//! Reads the file of `davit health --checks`.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use davit_api::HealthCheck;
use davit_engine::health::HealthChecks;
use serde_json::Value;

/// Where a document may have its checks: as a whole, or as a spec, an Addon, an AddonSet or Flux's Kustomization
/// or HelmRelease.
const POINTERS: [&str; 5] =
    ["", "/healthChecks", "/spec/healthCheckExprs", "/spec/healthChecks", "/spec/template/spec/healthChecks"];
const FIELDS: [&str; 6] = ["apiVersion", "kind", "name", "inProgress", "failed", "current"];

/// Fails if any check would be refused on an Addon.
pub(super) fn read(file: &Path) -> anyhow::Result<HealthChecks> {
    let documents = davit_yaml::documents(&crate::input::read(file)?)?;
    let in_document =
        |document| POINTERS.iter().find_map(|pointer| Value::pointer(document, pointer)?.as_array());
    let list = match documents.iter().filter_map(in_document).collect::<Vec<_>>()[..] {
        [list] if !list.is_empty() => list,
        [] | [_] => {
            bail!("it has no health checks; expected a list of them, or an Addon or AddonSet with one")
        }
        _ => bail!("more than one of its documents has health checks; try one at a time"),
    };
    let parsed = list
        .iter()
        .enumerate()
        .map(|(index, check)| parse(check).with_context(|| format!("healthChecks[{index}]")));
    let checks = HealthChecks::new(&parsed.collect::<Result<Vec<_>, _>>()?);
    checks.error().map_or(Ok(checks), |error| Err(anyhow!(error)))
}

fn parse(check: &Value) -> anyhow::Result<HealthCheck> {
    let mut fields =
        check.as_object().with_context(|| format!("expected a map of {}", FIELDS.join(", ")))?.clone();
    // The API server drops a field that is left blank.
    fields.retain(|_, value| !value.is_null());
    for (field, value) in &fields {
        ensure!(FIELDS.contains(&field.as_str()), "unknown field {field:?}; expected {}", FIELDS.join(", "));
        ensure!(value.is_string(), "{field} must be a string; quote it");
    }
    Ok(serde_json::from_value(fields.into())?)
}
