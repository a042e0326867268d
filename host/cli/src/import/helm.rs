//! From a release that `helm` installed to an Addon.

use anyhow::{Context, Result, ensure};
use davit_engine::k8s::ObjectRef;
use serde_json::{Value, json};

use super::conversion::{Conversion, Import, Request};
use super::flux;
use super::hand_over::{Place, Step};
use super::lookups::Lookups;
use super::release::Release;

pub(super) fn convert(request: &Request, repository: Option<&str>, lookups: &Lookups) -> Result<Import> {
    let Request { name, namespace, .. } = request;
    let release = Release::find(lookups, namespace, name)?.with_context(|| {
        format!(
            "Helm has no release {name} in the namespace {namespace}; `helm list --all-namespaces` lists them"
        )
    })?;
    let mut conversion = Conversion::new(request, lookups);
    let mut version = release.version.as_str();
    if let Some(owner) = release.objects.iter().find_map(flux::helm_release_of) {
        let ObjectRef { name, namespace, .. } = &owner;
        ensure!(
            lookups.find(&owner) == Ok(None),
            "Flux manages this release, and would undo the hand-over; run `davit import flux {name} -n {namespace}`"
        );
        conversion.note(format!(
            "Flux installed this release. If {owner} exists on another cluster, run `davit import flux` there instead."
        ));
        if let Some((published, _)) = version.split_once('+').filter(|(_, it)| flux::is_short_digest(it)) {
            flux::note_relabelled(&mut conversion, published, version);
            version = published;
        }
    }
    conversion.set_release(&release.namespace, name)?;
    conversion.set_chart(&release.chart, version)?;
    release.warning.iter().for_each(|warning| conversion.note(warning));
    match repository {
        Some(url) => conversion.add_source(repository_source(url, &release.chart, &conversion.spec.plugin))?,
        None => conversion.note(format!(
            "Helm does not record where a chart is from. Import again with --repository, or put version {version} of the \
             chart {} in the host's plugin directory.",
            release.chart
        )),
    }
    conversion.note(
        "Helm does not record post-renderers, or flags such as --timeout, --skip-crds and --no-hooks. `davit diff` \
         shows what a post-renderer changed; write that as spec.patches.",
    );
    conversion.note(
        "An upgrade with --reuse-values keeps the defaults of the earlier chart, and the Addon gets those of its own \
         version. If `davit diff` shows such a difference, add the old value to spec.values.",
    );
    conversion.spec.values.clone_from(&release.values);
    conversion.move_secret_values(&release.objects)?;

    let mut steps =
        vec![Step::new("Stop whatever runs `helm upgrade` for this release, without uninstalling it.", [])];
    steps.extend(conversion.adoption_steps());
    steps.extend(conversion.last_steps(Place::Source, release.storage_kind, namespace));
    conversion.finish(steps)
}

/// An entry of an AddonPlugin's `sources`.
pub(super) fn repository_source(url: &str, chart: &str, plugin: &str) -> Value {
    let mut source = json!({"repository": url.trim_end_matches('/')});
    if chart != plugin {
        source["chart"] = chart.into();
    }
    source
}

/// Checks the URL of a chart repository. An error does not quote it, since it may hold a password.
pub(super) fn repository(url: &str) -> Result<String, &'static str> {
    match url.split_once("://") {
        Some(("https" | "http" | "oci", rest)) if !rest.is_empty() && !rest.contains(char::is_whitespace) => {
            let has_credentials =
                rest.split('/').next().is_some_and(|host| host.contains('@')) || rest.contains('?');
            if has_credentials {
                Err("credentials belong in a Secret, and not in the URL")
            } else {
                Ok(url.into())
            }
        }
        _ => Err("write it like https://charts.example.com or oci://registry.example.com/charts"),
    }
}
