//! Shared objects, such as those in a chart's `crds/`: any addon may create one, and few may update it.

use std::cmp::Ordering;

use davit_api::{AddonSpec, CrdPolicy, keys};

use crate::addon::ownership::Claim;
use crate::addon::revision::Revision;
use crate::k8s::{Object, managed_fields};
use crate::render::manifest::options::{is_crd, is_shared};

/// One revision's view of a shared object.
pub(crate) struct SharedObject<'a> {
    rendered: &'a Object,
    spec: &'a AddonSpec,
    release: &'a semver::Version,
}

impl<'a> SharedObject<'a> {
    /// None if `rendered` is not shared.
    pub(crate) fn of(rendered: &'a Object, revision: &'a Revision, spec: &'a AddonSpec) -> Option<Self> {
        is_shared(rendered).then_some(Self { rendered, spec, release: &revision.render.plugin_version })
    }

    /// Records on `object` which release of which plugin applies it.
    pub(crate) fn stamp(&self, object: &mut Object) {
        let applier = format!("{}/{}", self.spec.plugin, self.release);
        object.set(&["metadata", "annotations", keys::APPLIED_BY], applier);
    }

    /// Whether `live` is used as it is. `owner_is_gone` says that the Addon which it names does not exist.
    pub(crate) fn is_left_alone(&self, live: &Object, claim: &Claim, owner_is_gone: bool) -> bool {
        let is_asked_for = self.spec.adopt && self.spec.crds == Some(CrdPolicy::Apply);
        let release = self.compare_release(live);
        match claim {
            _ if self.spec.crds == Some(CrdPolicy::CreateOnly) || release == Some(Ordering::Less) => true,
            Claim::Another(_) if is_asked_for && owner_is_gone => false,
            // Two Addons of one release would take it from each other for ever.
            Claim::Another(_) => release != Some(Ordering::Greater) || self.has_other_manager(live),
            _ if is_asked_for => false,
            Claim::Ours => self.has_other_manager(live),
            Claim::UnknownRevision(_) => false,
            Claim::Orphaned(plugin) => *plugin != self.spec.plugin || self.has_other_manager(live),
            Claim::Unmarked => release.is_none() || self.has_other_manager(live),
        }
    }

    /// This release against the one that applied `live`; none if that was no release of the same plugin.
    fn compare_release(&self, live: &Object) -> Option<Ordering> {
        let (plugin, release) = live.annotation(keys::APPLIED_BY)?.split_once('/')?;
        (plugin == self.spec.plugin).then_some(self.release.cmp_precedence(&release.parse().ok()?))
    }

    /// Whether someone has since put other schemas into the CRD. Those may be newer, so that is not drift.
    fn has_other_manager(&self, live: &Object) -> bool {
        let versions = ["f:spec", "f:versions"].map(String::from);
        is_crd(&self.rendered.reference())
            && managed_fields::applied(live)["f:spec"]["f:versions"].is_null()
            && !managed_fields::conflicting_managers(live, &[versions.into()]).is_empty()
    }
}
