//! Reads an API server's version, and says whether Davit supports it.

use davit_engine::k8s::minor_version;
use serde_json::Value;

/// The first minor version that enforces the validation rules of Davit's CRDs.
const OLDEST_HUB: u32 = 25;
/// The oldest minor version that `make test-oldest` installs addons on.
const OLDEST_TARGET: u32 = 21;

/// The version in a response from `/version`. A server that was built without a tag has a placeholder as its
/// `gitVersion`, and then its `minor` counts.
pub(super) fn of_server(response: &Value) -> Option<String> {
    let git_version = response["gitVersion"].as_str()?;
    let [major, minor] = ["major", "minor"].map(|field| response[field].as_str().unwrap_or_default());
    Some(match (minor_version(git_version), minor_version(&format!("v{major}.{minor}"))) {
        (None, Some(minor)) => format!("v1.{minor}.0"),
        _ => git_version.into(),
    })
}

/// The warning for a hub of this version, if it is too old.
pub(crate) fn check_hub(version: &str) -> Option<String> {
    let consequence = "it does not enforce the validation rules of Davit's CRDs, so it accepts changes that \
                       are unsafe, such as to an Addon's clusterName";
    check(version, "hub", OLDEST_HUB, consequence)
}

/// The warning for a target of this version, if it is too old.
pub(crate) fn check_target(version: &str) -> Option<String> {
    check(version, "target", OLDEST_TARGET, "its Addons are reconciled, but may fail or miss drift")
}

fn check(version: &str, role: &str, oldest: u32, consequence: &str) -> Option<String> {
    (minor_version(version)? < oldest).then(|| {
        format!(
            "Kubernetes {version} is not supported as a {role}: {consequence}; upgrade it to 1.{oldest} or later"
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_version_is_judged_by_its_minor_number_whatever_its_vendor_appends() {
        for (version, is_old_hub, is_old_target) in [
            ("v1.29.3-eks-adc7111", false, false),
            ("v1.28.5+k3s1", false, false),
            ("v1.100.0", false, false),
            ("v1.25.0-gke.100", false, false),
            ("v1.24.17+rke2r1", true, false),
            ("v1.21.0-alpha.1", true, false),
            ("v1.20.6-tke.27", true, true),
            ("v1.20+", true, true),
            ("v1.9.11", true, true),
            ("v2.0.0", false, false),
            ("unknown", false, false),
        ] {
            let judged = (check_hub(version).is_some(), check_target(version).is_some());
            assert_eq!(judged, (is_old_hub, is_old_target), "{version}");
        }
    }

    #[test]
    fn the_minor_field_counts_only_if_the_git_version_is_a_placeholder() {
        let read = |git, minor| of_server(&json!({"gitVersion": git, "major": "1", "minor": minor})).unwrap();
        assert_eq!(read("v1.28.5-eks-5e0fdde", "28+"), "v1.28.5-eks-5e0fdde");
        assert_eq!(read("v0.0.0-master+$Format:%H$", "28+"), "v1.28.0");
        assert_eq!(read("v0.0.0-master", ""), "v0.0.0-master");
        assert_eq!(of_server(&json!({"minor": "28"})), None);
    }

    #[test]
    fn the_manual_states_the_oldest_versions() {
        let manual = include_str!("../../../../docs/install.md");
        for row in [format!("| Hub | 1.{OLDEST_HUB} |"), format!("| Target | 1.{OLDEST_TARGET} |")] {
            assert!(manual.contains(&row), "{row}");
        }
    }
}
