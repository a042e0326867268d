//! The specs of the kinds that make pods from a template.

use super::field::Field;
use super::format::Format;
use super::{metadata, pod, storage};

/// What Deployments, DaemonSets, StatefulSets and ReplicaSets have in common.
pub(super) fn replicated(spec: &Field, claims: &[&str]) {
    for key in ["replicas", "minReadySeconds"] {
        spec.get(key).at_least(0);
    }
    let (selector, labels) = (spec.get("selector"), spec.get("template.metadata.labels"));
    metadata::selector(&selector);
    let is_empty = selector.get("matchLabels").entries().is_empty() && !selector.has("matchExpressions");
    selector.required().fail_if(is_empty && selector.is_set(), "must select some label");
    labels
        .fail_if(!metadata::selects(&selector, labels.value), "`selector` does not match template `labels`");
    template(spec, claims);
    spec.get("template.spec.restartPolicy").one_of(&["Always"]);
    spec.get("template.spec.activeDeadlineSeconds")
        .forbidden_if(true, "in a pod that is meant to keep running");
}

fn template(spec: &Field, claims: &[&str]) {
    metadata::labels_and_annotations(&spec.get("template.metadata"));
    pod::validate(&spec.get("template.spec"), claims);
}

pub(super) fn deployment(spec: &Field) {
    replicated(spec, &[]);
    spec.get("revisionHistoryLimit").at_least(0);
    let deadline = spec.get("progressDeadlineSeconds");
    let is_too_short =
        deadline.integer().unwrap_or(600) <= spec.get("minReadySeconds").integer().unwrap_or(0);
    deadline.fail_if(is_too_short, "must be more than minReadySeconds");

    let recreates = spec.get("strategy.type").one_of(&["RollingUpdate", "Recreate"]).text() == "Recreate";
    let rolling = spec.get("strategy.rollingUpdate");
    rolling.forbidden_if(recreates, "when the type is Recreate");
    let (surge, unavailable) = (rolling.get("maxSurge"), rolling.get("maxUnavailable"));
    surge.at_least(0).is(Format::Percentage);
    unavailable.count_or_percentage().fail_if(unavailable.is_zero() && surge.is_zero(), BOTH_ZERO);
}

const BOTH_ZERO: &str = "must not be 0 when maxSurge is 0";

pub(super) fn daemon_set(spec: &Field) {
    replicated(spec, &[]);
    spec.get("revisionHistoryLimit").at_least(0);
    if spec.get("updateStrategy.type").one_of(&["RollingUpdate", "OnDelete"]).text() == "OnDelete" {
        return;
    }
    let rolling = spec.get("updateStrategy.rollingUpdate");
    let (surge, unavailable) = (rolling.get("maxSurge"), rolling.get("maxUnavailable"));
    let surges = surge.count_or_percentage().is_set() && !surge.is_zero();
    unavailable.count_or_percentage().fail_if(!surges && unavailable.is_zero(), BOTH_ZERO);
    unavailable.fail_if(surges && !unavailable.is_zero(), "must be 0 when maxSurge is not");
}

pub(super) fn stateful_set(spec: &Field) {
    let claims = spec.each("volumeClaimTemplates");
    replicated(spec, &claims.iter().map(|claim| claim.get("metadata.name").text()).collect::<Vec<_>>());
    claims.iter().for_each(|claim| storage::claim(&claim.get("spec")));
    if spec.minor >= 33 {
        spec.get("serviceName").is(Format::DnsLabel);
    }
    spec.get("podManagementPolicy").one_of(&["OrderedReady", "Parallel"]);
    let strategy = spec.get("updateStrategy");
    let is_manual = strategy.get("type").one_of(&["RollingUpdate", "OnDelete"]).text() == "OnDelete";
    strategy.get("rollingUpdate").forbidden_if(is_manual, "when the type is OnDelete");
    strategy.get("rollingUpdate.partition").at_least(0);
    for (_, policy) in spec.get("persistentVolumeClaimRetentionPolicy").entries() {
        policy.one_of(&["Retain", "Delete"]);
    }
}

pub(super) fn job(spec: &Field) {
    for key in
        ["parallelism", "completions", "backoffLimit", "activeDeadlineSeconds", "ttlSecondsAfterFinished"]
    {
        spec.get(key).at_least(0);
    }
    spec.get("completionMode").one_of(&["NonIndexed", "Indexed"]);
    template(spec, &[]);
    let restarts = spec.get("template.spec.restartPolicy");
    restarts
        .fail_if(!["Never", "OnFailure"].contains(&restarts.text()), "must be Never or OnFailure in a Job");
}

pub(super) fn cron_job(spec: &Field) {
    let schedule = spec.get("schedule");
    let times = match schedule.text().split_once(' ') {
        Some((zone, times)) if (22..29).contains(&spec.minor) && zone.contains("TZ=") => times,
        _ => schedule.text(),
    };
    schedule.fail_if(!is_schedule(times), "must be five fields such as `0 2 * * 6`, or like @daily");
    spec.get("concurrencyPolicy").one_of(&["Allow", "Forbid", "Replace"]);
    for key in ["startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"] {
        spec.get(key).at_least(0);
    }
    job(&spec.get("jobTemplate.spec"));
}

/// The names of months and days are not checked.
fn is_schedule(text: &str) -> bool {
    const NAMED: [&str; 7] =
        ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];
    let fields: Vec<_> = text.split_whitespace().collect();
    let is_within = |(field, range): (&&str, std::ops::RangeInclusive<u32>)| {
        let mut ends = field.split(',').flat_map(|part| part.split('/').take(1)).flat_map(|it| it.split('-'));
        ends.all(|end| end.parse().ok().is_none_or(|number| range.contains(&number)))
    };
    NAMED.contains(&text)
        || text.starts_with("@every ")
        || (fields.len() == 5 && fields.iter().zip([0..=59, 0..=23, 1..=31, 1..=12, 0..=6]).all(is_within))
}
