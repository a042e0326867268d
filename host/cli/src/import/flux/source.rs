//! From a HelmRelease's `chart` or `chartRef` to a plugin, its version and its source.

use anyhow::{Context, Result};
use davit_engine::k8s::{Object, ObjectRef};
use serde_json::{Value, json};

use super::fields::Fields;
use crate::import::conversion::Conversion;
use crate::import::helm::{repository, repository_source};
use crate::import::release::{Release, data};

const SOURCE_API: &str = "source.toolkit.fluxcd.io/v1";
/// How much of a digest or a commit Flux adds to a chart's version.
const SHORT_DIGEST_LENGTH: usize = 12;

/// What a HelmChart, or the template of one, asks for. With an OCIRepository, that is only the source.
#[derive(Default)]
struct Chart {
    source: Option<ObjectRef>,
    /// In Git or a bucket, its path.
    name: String,
    /// A version or a range.
    version: String,
    values_files: Vec<String>,
    /// Whether Flux has put build metadata of its own into the version.
    is_relabelled: bool,
    verify: Option<Value>,
}

/// Returns the names of the chart's own files from which Flux takes values.
pub(super) fn convert(
    conversion: &mut Conversion,
    helm_release: &Object,
    spec: &mut Fields,
    release: Option<&Release>,
) -> Result<Vec<String>> {
    let mut chart = match reference(spec, "chartRef") {
        Some(target) if target.kind == "HelmChart" => {
            find(conversion, &target).map_or_else(Chart::default, |found| {
                let mut fields = Fields::of(found);
                let chart = Chart::take(conversion, &mut fields, "");
                fields.name_the_rest(conversion);
                chart
            })
        }
        Some(source) => Chart { source: Some(source), ..Chart::default() },
        None => Chart::take(conversion, spec, "chart/spec/"),
    };
    let source = chart.source.as_ref().and_then(|target| find(conversion, target));
    if let Some(source) = source.filter(|source| source.kind() == "OCIRepository") {
        (chart.name, chart.version) = (source.text("/spec/url").into(), tag_of(source).replace('_', "+"));
    }
    set_chart(conversion, &chart, helm_release, release)?;
    if let Some(entry) = source.and_then(|source| plugin_source(conversion, &chart, source)) {
        conversion.add_source(entry)?;
    }
    let folder = format!("{}/", chart.name.trim_start_matches("./").trim_end_matches('/'));
    let in_chart = |file: &String| {
        let file = file.trim_start_matches("./");
        file.strip_prefix(&folder).unwrap_or(file).to_owned()
    };
    Ok(chart.values_files.iter().map(in_chart).collect())
}

impl Chart {
    fn take(conversion: &mut Conversion, fields: &mut Fields, prefix: &str) -> Self {
        let field = |name: &str| format!("{prefix}{name}");
        let mut values_files = Vec::from_iter(fields.text(&field("valuesFile")));
        values_files.extend(fields.parsed::<Vec<String>>(&field("valuesFiles")).unwrap_or_default());
        fields.accept(&field("reconcileStrategy"), "ChartVersion");
        Self {
            source: reference(fields, &field("sourceRef")),
            name: fields.text(&field("chart")).unwrap_or_default(),
            version: fields.text(&field("version")).unwrap_or("*".into()),
            is_relabelled: !values_files.is_empty() || fields.peek(&field("reconcileStrategy")) == "Revision",
            values_files,
            verify: verification(conversion, fields, &field("verify")),
        }
    }
}

fn reference(fields: &mut Fields, path: &str) -> Option<ObjectRef> {
    let reference = fields.take(path);
    let namespace =
        reference["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(&fields.owner.namespace);
    Some(ObjectRef::new(SOURCE_API, reference["kind"].as_str()?, namespace, reference["name"].as_str()?))
}

fn find<'a>(conversion: &mut Conversion<'a>, target: &ObjectRef) -> Option<&'a Object> {
    let found = conversion.lookups.get(target);
    found
        .inspect_err(|why| conversion.note(format!("The chart's source is not carried over, since {why}.")))
        .ok()
}

/// The tag that an OCIRepository has resolved to, or else the one that it asks for.
fn tag_of(source: &Object) -> &str {
    let resolved = source.text("/status/artifact/revision").split_once('@').map(|(tag, _)| tag);
    let asked =
        ["/spec/ref/semver", "/spec/ref/tag"].into_iter().map(|it| source.text(it)).find(|it| !it.is_empty());
    resolved.or(asked).unwrap_or("latest")
}

/// The installed chart and version count, since the adoption must change nothing.
fn set_chart(
    conversion: &mut Conversion,
    chart: &Chart,
    helm_release: &Object,
    release: Option<&Release>,
) -> Result<()> {
    let first = |candidates: &[&str]| candidates.iter().find(|it| !it.is_empty()).map(|it| it.to_string());
    let name = first(&[
        release.map_or("", |it| &it.chart),
        helm_release.text("/status/history/0/chartName"),
        chart.name.trim_end_matches('/').rsplit('/').next().unwrap_or_default(),
    ]);
    let is_exact = semver::Version::parse(without_v(&chart.version)).is_ok();
    let installed = first(&[
        release.map_or("", |it| &it.version),
        helm_release.text("/status/history/0/chartVersion"),
        helm_release.text("/status/lastAppliedRevision"),
        if is_exact { &chart.version } else { "" },
    ]);
    let (name, installed) = name.zip(installed).with_context(|| {
        let target = helm_release.reference();
        format!(
            "{target} has installed nothing yet, and names no exact chart and version; wait until it is Ready"
        )
    })?;

    let is_artifact =
        chart.source.as_ref().is_some_and(|it| ["OCIRepository", "ExternalArtifact"].contains(&&*it.kind));
    let version = match installed.split_once('+') {
        Some((base, metadata)) if chart.is_relabelled || (is_artifact && is_short_digest(metadata)) => {
            // Flux has replaced whatever build metadata the chart itself has.
            let version = if chart.version.split('+').next() == Some(base) { &chart.version } else { base };
            note_relabelled(conversion, version, &installed);
            version
        }
        _ => &installed,
    };
    if !chart.version.is_empty() && without_v(&chart.version) != without_v(version) {
        conversion.note(format!(
            "Flux asks for the version {:?}. The Addon names the installed one, {version}.",
            chart.version
        ));
    }
    conversion.set_chart(&name, version)
}

/// Whether the build metadata of a version looks like what Flux puts there.
pub(in crate::import) fn is_short_digest(metadata: &str) -> bool {
    metadata.len() == SHORT_DIGEST_LENGTH && metadata.bytes().all(|it| it.is_ascii_hexdigit())
}

pub(in crate::import) fn note_relabelled(conversion: &mut Conversion, version: &str, installed: &str) {
    conversion.note(format!(
        "Flux installed version {version} as {installed}. Labels that hold the version will change. If a pod \
         template has one, the adoption stalls until you allow the restart with the annotation \
         davit.dev/force: {version}."
    ));
}

fn without_v(version: &str) -> &str {
    version.strip_prefix('v').unwrap_or(version)
}

/// None, with a note, if Davit cannot use `source`.
fn plugin_source(conversion: &mut Conversion, chart: &Chart, source: &Object) -> Option<Value> {
    let mut fields = Fields::of(source);
    let url = repository(fields.text("url").unwrap_or_default().trim_end_matches('/'));
    let (mut entry, verify) = match (source.kind(), url) {
        ("HelmRepository", Ok(url)) => {
            fields.take("type");
            (in_repository(conversion, &format!("{url}/{}", chart.name)), chart.verify.clone())
        }
        ("OCIRepository", Ok(url)) => {
            (artifact(conversion, source, &mut fields, &url), verification(conversion, &mut fields, "verify"))
        }
        ("HelmRepository" | "OCIRepository", Err(why)) => {
            conversion.note(format!("The URL of {} is not carried over: {why}.", fields.owner));
            return None;
        }
        _ => {
            conversion.note(format!(
                "Davit cannot read {}. Push the chart to a repository and name that in an AddonPlugin, or put it in \
                 the host's plugin directory.",
                fields.owner
            ));
            return None;
        }
    };
    let is_oci = source.text("/spec/url").starts_with("oci://");
    match verify {
        Some(verify) if is_oci => entry["verify"] = verify,
        Some(_) => conversion
            .note("verify is not carried over, since only a chart in an OCI registry can be verified."),
        None => {}
    }
    add_access(conversion, &mut fields, &mut entry);
    fields.name_the_rest(conversion);
    Some(entry)
}

/// The source that offers every version of the chart at `url`.
fn in_repository(conversion: &Conversion, url: &str) -> Value {
    let (folder, chart) = url.rsplit_once('/').unwrap_or_default();
    repository_source(folder, chart, &conversion.spec.plugin)
}

/// An OCIRepository becomes a repository where its tag is the version, so that an upgrade is one edit.
fn artifact(conversion: &Conversion, source: &Object, fields: &mut Fields, url: &str) -> Value {
    let (digest, tag) = (fields.text("ref/digest"), tag_of(source));
    let is_fixed =
        !fields.has("ref/semver") && without_v(&tag.replace('_', "+")) != without_v(&conversion.spec.version);
    fields.take("ref");
    fields.accept("layerSelector/mediaType", "application/vnd.cncf.helm.chart.content.v1.tar+gzip");
    fields.accept("layerSelector/operation", "copy");
    match digest {
        Some(digest) => json!({"url": format!("{url}@{digest}")}),
        None if is_fixed => json!({"url": format!("{url}:{tag}")}),
        None => in_repository(conversion, url),
    }
}

/// Credentials, TLS and timing.
fn add_access(conversion: &mut Conversion, fields: &mut Fields, entry: &mut Value) {
    let [credentials, certificates] = ["secretRef/name", "certSecretRef/name"].map(|path| {
        fields.text(path).map(|name| ObjectRef::new("v1", "Secret", &fields.owner.namespace, &name))
    });
    let lookups = conversion.lookups;
    if let Some(secret) = &credentials {
        // An older Flux has the certificates in this Secret too, with or without credentials.
        let has_credentials =
            |it: &Object| ["username", ".dockerconfigjson"].iter().any(|key| data(it, key).is_some());
        if lookups.get(secret).map_or(true, has_credentials) {
            entry["pullSecretRef"] = json!({"name": conversion.bring(secret)});
        }
    }
    for secret in credentials.iter().chain(&certificates) {
        let text = |keys: [&str; 2]| {
            let holder = lookups.get(secret).ok()?;
            String::from_utf8(keys.iter().find_map(|key| data(holder, key))?).ok()
        };
        if let Some(pem) = text(["ca.crt", "caFile"]).filter(|pem| !pem.contains("PRIVATE KEY")) {
            entry["caBundle"] = pem.into();
        } else if Some(secret) == certificates.as_ref() {
            conversion.note(format!(
                "No CA certificate could be taken from {secret}. If one is needed, set caBundle."
            ));
        }
        if text(["tls.crt", "certFile"]).is_some() {
            conversion.note(format!(
                "The client certificate in {secret} is not carried over, since Davit sends none."
            ));
        }
    }
    if fields.flag("insecure") {
        entry["plainHttp"] = true.into();
    }
    fields.accept("provider", "generic");
    // Flux fills in a timeout that is shorter than Davit's.
    fields.accept("timeout", "60s");
    for name in ["interval", "timeout"] {
        if let Some(interval) = fields.interval(name) {
            entry[name] = json!(interval);
        }
    }
}

/// The `verify` of a source. What Davit cannot check is noted.
fn verification(conversion: &mut Conversion, fields: &mut Fields, path: &str) -> Option<Value> {
    let field = |name| format!("{path}/{name}");
    if !fields.has(path) {
        return None;
    }
    let provider = fields.text(&field("provider")).unwrap_or("cosign".into());
    let why = if provider != "cosign" {
        format!("Davit checks cosign's signatures, and not those of {provider}")
    } else if let Some(name) = fields.text(&field("secretRef/name")) {
        let name = conversion.bring(&ObjectRef::new("v1", "Secret", &fields.owner.namespace, &name));
        return Some(json!({"publicKeysSecretRef": {"name": name}}));
    } else if !fields.items(&field("matchOIDCIdentity")).is_empty() {
        conversion.note("The patterns of verify.identities must match a whole issuer or subject. In Flux a part is enough.");
        return Some(json!({"identities": fields.take(&field("matchOIDCIdentity"))}));
    } else {
        "Flux accepts any keyless signer here, and Davit needs verify.identities".into()
    };
    conversion.note(format!("The chart's signature WILL NOT BE VERIFIED: {why}."));
    None
}
