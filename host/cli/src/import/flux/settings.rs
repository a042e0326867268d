//! The fields of a HelmRelease that say when, as whom and how patiently to install.

use davit_api::{CrdPolicy, HealthCheck, IgnoredFields, OnUpgradeFailure, is_object_name};
use davit_engine::text::join_first;

use super::fields::Fields;
use crate::import::conversion::Conversion;

pub(super) fn convert(conversion: &mut Conversion, spec: &mut Fields) {
    if spec.flag("suspend") {
        conversion.note("The HelmRelease is suspended, and the Addon is not: it acts once it is applied.");
    }
    conversion.spec.timeout = spec.interval("upgrade/timeout").or_else(|| spec.interval("timeout"));
    conversion.spec.crds = Some(crds(spec));
    conversion.spec.on_upgrade_failure = on_upgrade_failure(spec);
    if conversion.spec.on_upgrade_failure == OnUpgradeFailure::Stay {
        conversion.note(
            "As under Flux, a failed upgrade stays in place. Remove onUpgradeFailure to have it rolled back.",
        );
    }
    if ["install", "upgrade"].iter().any(|action| spec.peek(&format!("{action}/disableHooks")) == true) {
        conversion.note("Davit cannot disable hooks. The adoption runs the chart's upgrade hooks.");
    }
    spec.accept("install/createNamespace", true);
    for item in spec.items("healthCheckExprs") {
        conversion.spec.health_checks.extend(spec.parsed::<HealthCheck>(&item));
    }
    if let Some(account) = spec.text("serviceAccountName") {
        let (old, new) = (&spec.owner.namespace, &conversion.request.host_namespace);
        if old != new {
            conversion.note(format!(
                "The Addon acts as the ServiceAccount {new}/{account}, and Flux as {old}/{account}. Bind the same \
                 roles to it, with list and watch."
            ));
        }
        conversion.spec.service_account_name = account;
    }
    dependencies(conversion, spec);
    drift(conversion, spec);
}

/// By default Flux creates CRDs and never updates them.
fn crds(spec: &mut Fields) -> CrdPolicy {
    let skips = spec.flag("install/skipCRDs");
    let install = spec.text("install/crds").unwrap_or(if skips { "Skip" } else { "Create" }.into());
    match (install.as_str(), spec.text("upgrade/crds").as_deref()) {
        (_, Some("CreateReplace")) => CrdPolicy::Apply,
        ("Skip", None | Some("Skip")) => CrdPolicy::Skip,
        _ => CrdPolicy::CreateOnly,
    }
}

/// By default Flux leaves a failed upgrade as it is.
fn on_upgrade_failure(spec: &mut Fields) -> OnUpgradeFailure {
    spec.accept("upgrade/remediation/strategy", "rollback");
    let retries = spec.peek("upgrade/remediation/retries").as_i64().unwrap_or(0);
    let remediates = spec.parsed("upgrade/remediation/remediateLastFailure").unwrap_or(retries != 0);
    if remediates && spec.peek("upgrade/strategy/name") != "RetryOnFailure" {
        OnUpgradeFailure::Rollback
    } else {
        OnUpgradeFailure::Stay
    }
}

fn dependencies(conversion: &mut Conversion, spec: &mut Fields) {
    for item in spec.items("dependsOn") {
        // All Addons are in one namespace, where this name would mean the Addon itself.
        if spec.peek(&format!("{item}/name")) != conversion.request.addon_name.as_str() {
            conversion.spec.depends_on.extend(spec.text(&format!("{item}/name")));
            spec.take(&format!("{item}/namespace"));
        }
    }
    if !conversion.spec.depends_on.is_empty() {
        let names = join_first(&conversion.spec.depends_on, ", ");
        conversion.note(format!(
            "The Addon waits for Addons named {names}. Import those first, or take them out of dependsOn."
        ));
    }
}

fn drift(conversion: &mut Conversion, spec: &mut Fields) {
    let mode = spec.text("driftDetection/mode");
    if mode.as_deref() != Some("enabled") {
        conversion.note(
            "Davit repairs drift, which Flux did not here. List fields that others change in ignoreFields.",
        );
    }
    // Otherwise the rules have no effect in Flux.
    if !matches!(mode.as_deref(), Some("enabled" | "warn")) {
        return;
    }
    for item in spec.items("driftDetection/ignore") {
        let rule = spec.peek(&item);
        // Flux also selects by label and by pattern, and can ignore a whole object.
        let is_literal = |text: &str| is_object_name(&text.to_lowercase());
        let mut selectors = rule["target"].as_object().into_iter().flatten();
        let paths: Vec<String> = serde_json::from_value(rule["paths"].clone()).unwrap_or_default();
        if selectors.all(|(key, value)| {
            ["kind", "name"].contains(&key.as_str()) && value.as_str().is_some_and(is_literal)
        }) && !paths.is_empty()
            && paths.iter().all(|path| path.len() > 1 && path.starts_with('/'))
        {
            let rule = spec.take(&item);
            let [kind, name] =
                ["kind", "name"].map(|key| rule["target"][key].as_str().unwrap_or_default().into());
            conversion.spec.ignore_fields.push(IgnoredFields { kind, name, paths });
            conversion.note(
                "Flux still sets the fields of driftDetection.ignore in each upgrade. Davit sets those of \
                 ignoreFields only when it creates the object, so no later version or value changes them.",
            );
        }
    }
}
