//! From a Flux HelmRelease, of `v2` or one of its betas, to an Addon.

mod fields;
mod hand_over;
mod post_renderers;
mod settings;
mod source;
mod values;

use anyhow::{Context, Result, anyhow, ensure};
use davit_api::{API_VERSION, is_dns_label};
use davit_engine::k8s::{Object, ObjectRef};
use serde_json::json;
use sha2::{Digest, Sha256};

use self::fields::Fields;
pub(super) use self::source::{is_short_digest, note_relabelled};
use super::conversion::{Conversion, Import, Request};
use super::lookups::Lookups;
use super::release::{Release, data};

/// A read falls back to whichever version of the group the cluster serves.
const HELM_API: &str = "helm.toolkit.fluxcd.io/v2";
const KUSTOMIZE_API: &str = "kustomize.toolkit.fluxcd.io/v1";
const MAX_RELEASE_NAME_LENGTH: usize = 53;

pub(super) fn convert(request: &Request, lookups: &Lookups) -> Result<Import> {
    let target = ObjectRef::new(HELM_API, "HelmRelease", &request.namespace, &request.name);
    let helm_release = lookups
        .get(&target)
        .map_err(|why| anyhow!("{why}; `kubectl get helmreleases --all-namespaces` lists them"))?;
    ensure!(!helm_release.is_terminating(), "{target} is being deleted, so Flux may be uninstalling it");
    let (mut conversion, mut spec) = (Conversion::new(request, lookups), Fields::of(helm_release));

    let storage_namespace = locate_release(&mut conversion, helm_release, &mut spec)?;
    let is_remote = spec.has("kubeConfig");
    let release = if is_remote {
        add_cluster(&mut conversion, &mut spec)?;
        None
    } else {
        read_release(&mut conversion, &storage_namespace)
    };
    let kustomization = kustomization_of(helm_release);

    let values_files = source::convert(&mut conversion, helm_release, &mut spec, release.as_ref())?;
    values::add_files(&mut conversion, &values_files, release.as_ref())?;
    values::convert(&mut conversion, &mut spec, release.as_ref())?;
    post_renderers::convert(&mut conversion, &mut spec, release.as_ref())?;
    values::protect(&mut conversion, kustomization.as_ref(), release.as_ref())?;
    settings::convert(&mut conversion, &mut spec);
    spec.name_the_rest(&mut conversion);

    let steps = hand_over::steps(&conversion, helm_release, kustomization.as_ref(), &storage_namespace);
    conversion.finish(steps)
}

/// The HelmRelease that has installed `object`, by the labels that Flux adds.
pub(super) fn helm_release_of(object: &Object) -> Option<ObjectRef> {
    owner(object, HELM_API, "HelmRelease")
}

fn kustomization_of(object: &Object) -> Option<ObjectRef> {
    owner(object, KUSTOMIZE_API, "Kustomization")
}

fn owner(object: &Object, api_version: &str, kind: &str) -> Option<ObjectRef> {
    let label = |name| object.label(&format!("{}/{name}", davit_engine::k8s::group_of(api_version)));
    Some(ObjectRef::new(api_version, kind, label("namespace")?, label("name")?))
}

/// Sets the release's name and namespace, and returns the namespace of Helm's records.
///
/// The status wins, since it describes what is installed even if the spec has been edited since.
fn locate_release(conversion: &mut Conversion, helm_release: &Object, spec: &mut Fields) -> Result<String> {
    let (own_namespace, target_namespace) = (helm_release.namespace(), spec.text("targetNamespace"));
    let name = spec.text("releaseName").unwrap_or_else(|| match &target_namespace {
        Some(namespace) => format!("{namespace}-{}", helm_release.name()),
        None => helm_release.name().into(),
    });
    let namespaces =
        [target_namespace, spec.text("storageNamespace")].map(|it| it.unwrap_or(own_namespace.into()));
    let [namespace, storage_namespace] = namespaces;
    let mut installed = |pointer, wanted: String| match helm_release.text(pointer) {
        "" => wanted,
        actual => {
            if actual != wanted {
                conversion.note(format!(
                    "The spec asks for {wanted}, but the installed release has {actual}, which is kept."
                ));
            }
            actual.to_owned()
        }
    };
    let name = installed("/status/history/0/name", shortened(&name));
    let namespace = installed("/status/history/0/namespace", namespace);
    let storage_namespace = installed("/status/storageNamespace", storage_namespace);
    ensure!(
        is_dns_label(&storage_namespace),
        "the storage namespace {storage_namespace:?} is not a valid one"
    );
    conversion.set_release(&namespace, &name)?;
    Ok(storage_namespace)
}

/// How Flux fits a name to Helm's limit.
fn shortened(name: &str) -> String {
    if name.len() <= MAX_RELEASE_NAME_LENGTH {
        return name.into();
    }
    format!("{}-{}", &name[..name.floor_char_boundary(40)], hex::encode(&Sha256::digest(name)[..6]))
}

fn read_release(conversion: &mut Conversion, storage_namespace: &str) -> Option<Release> {
    match Release::find(conversion.lookups, storage_namespace, &conversion.spec.instance_name) {
        Ok(Some(release)) => {
            release.warning.iter().for_each(|warning| conversion.note(warning));
            return Some(release);
        }
        Ok(None) => conversion
            .note("Helm has no record of the release, so the Addon may install it rather than adopt it."),
        Err(error) => {
            conversion.note(format!("The values were not compared with the installed ones: {error:#}."))
        }
    }
    None
}

/// Turns `kubeConfig` into a TargetCluster. The cluster of such a HelmRelease is taken to be the hub.
fn add_cluster(conversion: &mut Conversion, spec: &mut Fields) -> Result<()> {
    let request = conversion.request;
    conversion.is_on_hub = true;
    conversion.note(
        "The release is on another cluster, so the values were not compared with the installed ones. In the last \
         steps, REMOTE stands for that cluster's context.",
    );
    if request.cluster.is_some() {
        spec.take("kubeConfig");
        return Ok(());
    }
    let secret = spec.text("kubeConfig/secretRef/name").context(
        "spec.kubeConfig names no Secret; enrol that cluster with `davit cluster add`, and pass its name as --cluster",
    )?;
    let secret = ObjectRef::new("v1", "Secret", &request.namespace, &secret);
    let default_key = || {
        let holder = conversion.lookups.get(&secret).ok()?;
        ["value", "value.yaml"].into_iter().find(|key| data(holder, key).is_some()).map(str::to_owned)
    };
    let key = spec.text("kubeConfig/secretRef/key").or_else(default_key).unwrap_or("value".into());
    let name = secret.name.strip_suffix("-kubeconfig").unwrap_or(&secret.name);
    let target = ObjectRef::new(API_VERSION, "TargetCluster", &request.host_namespace, name);
    ensure!(
        conversion.stored(&target).is_none(),
        "{target} exists; if it is the cluster of {secret}, pass --cluster {name}, or else enrol that cluster under \
         another name and pass that"
    );
    let mut cluster = Object::named(&target);
    cluster.set(&["spec", "kubeconfigSecretRef"], json!({"name": conversion.bring(&secret), "key": key}));
    conversion.objects.push(cluster);
    conversion.spec.cluster_name = name.into();
    conversion.note(format!(
        "Apply {target} before the rest, since `davit diff` can reach only a cluster that the hub has."
    ));
    Ok(())
}
