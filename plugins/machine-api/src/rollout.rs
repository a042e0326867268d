//! When the controllers count as rolled out, and at which versions.

use davit_sdk::prelude::*;

/// The verdict on the Deployment, its conditions and, once it has rolled out, its versions.
pub(crate) fn report(deployment: &Observation, version: &str) -> Report {
    let judged = Observation { verdict: judge(deployment), ..deployment.clone() };
    let mut report = Report::new().deployment("Controllers", &judged);
    if judged.is_healthy()
        && let Some(live) = &judged.live
    {
        report = report.version("operator", version);
        for container in live.items("/spec/template/spec/containers") {
            let text = |field: &str| container[field].as_str().unwrap_or_default();
            report = report.version(text("name"), tag(text("image")));
        }
    }
    report.verdict(judged.target, judged.verdict)
}

/// Can make the built-in verdict worse, but never better. An unhealthy one is passed on, since its message
/// names the cause of a stuck rollout.
fn judge(deployment: &Observation) -> Verdict {
    let Some(live) = &deployment.live else { return deployment.verdict.clone() };
    if !live.text("/metadata/deletionTimestamp").is_empty() {
        return Health::Degraded.because("it is being deleted");
    }
    // A Deployment that is scaled to zero runs no controller, so it does not count as rolled out.
    let wanted = live.count("/spec/replicas").max(1);
    let [all, updated, unavailable] = ["replicas", "updatedReplicas", "unavailableReplicas"]
        .map(|count| live.count(&format!("/status/{count}")));
    let is_observed = live.count("/status/observedGeneration") >= live.count("/metadata/generation");
    let is_rolled_out = is_observed && updated == wanted && all == wanted && unavailable == 0;
    if deployment.is_healthy() && !is_rolled_out {
        let counts =
            format!("{wanted} pods wanted: {all} exist, {updated} updated, {unavailable} unavailable");
        return Health::Progressing.because(counts);
    }
    deployment.verdict.clone()
}

/// What pins an image: its digest, else its tag.
fn tag(image: &str) -> &str {
    // A registry's port also follows a colon, but never in the last part of the path.
    let name = image.rsplit('/').next().unwrap_or(image);
    name.split_once('@').or_else(|| name.split_once(':')).map_or("latest", |(_, pin)| pin)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn observed(built_in: Health, edit: impl FnOnce(&mut Object)) -> Observation {
        let mut live = object!({
            "metadata": {"generation": 2},
            "spec": {"replicas": 1, "template": {"spec": {"containers": [{"name": "a", "image": "a:1.0"}]}}},
            "status": {"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1},
        });
        edit(&mut live);
        Observation { target: live.reference(), live: Some(live), verdict: built_in.because("built in") }
    }

    #[test]
    fn a_finished_rollout_reports_every_version() {
        let report = report(&observed(Health::Healthy, |_| {}), "v4.0.0");
        assert_eq!(report.overrides[0].1.status, Health::Healthy);
        assert_eq!(report.versions, [("operator".into(), "v4.0.0".into()), ("a".into(), "1.0".into())]);
    }

    #[test]
    fn each_sign_of_an_unfinished_rollout_overrules_a_healthy_verdict() {
        let signs =
            [("observedGeneration", 1), ("replicas", 2), ("updatedReplicas", 0), ("unavailableReplicas", 1)];
        for (field, count) in signs {
            let report =
                report(&observed(Health::Healthy, |live| live["status"][field] = count.into()), "v4.0.0");
            assert_eq!(report.overrides[0].1.status, Health::Progressing, "{field}");
            assert_eq!(report.versions, [], "{field}");
        }
    }

    #[test]
    fn none_of_no_pods_is_not_a_finished_rollout() {
        let scaled_down = observed(Health::Healthy, |live| {
            live["spec"]["replicas"] = 0.into();
            live["status"] = json!({"observedGeneration": 2});
        });
        assert_eq!(judge(&scaled_down).status, Health::Progressing);
    }

    #[test]
    fn a_deployment_being_deleted_is_degraded_and_a_built_in_fault_stands() {
        let deleted = observed(Health::Healthy, |live| live["metadata"]["deletionTimestamp"] = "now".into());
        assert_eq!(judge(&deleted).status, Health::Degraded);
        assert_eq!(judge(&observed(Health::Degraded, |_| {})), Health::Degraded.because("built in"));
    }

    #[test]
    fn an_images_version_is_its_digest_else_its_tag() {
        assert_eq!(tag("registry:5000/a/b:v1"), "v1");
        assert_eq!(tag("registry:5000/a/b:v1@sha256:abc"), "sha256:abc");
        assert_eq!(tag("registry:5000/b"), "latest");
    }
}
