//! Verifies a spec against the cluster, and starts an attempt.

use davit_api::{
    Problem, Reason, RollingState, RolloutAttempt, RolloutBatch, RolloutGoal, RolloutMethod, RolloutPlan,
    WebhookType, WorkloadKind, WorkloadRolloutStatus as Status,
};

use super::observed::ObservedObjects;
use super::resource::ParsedRollout;
use super::template::WorkloadTemplate;
use super::{batches, ownership, scaling};
use crate::k8s::Object;

/// Refuses a plan that is invalid whatever the size of the workload.
pub(super) fn check(plan: &RolloutPlan) -> Result<(), Problem> {
    let refuse = |cause: String| Err(Reason::InvalidPlan.because(format!("rolloutPlan: {cause}")));
    let batches = &plan.rollout_batches;
    let unimplemented = |batch: &RolloutBatch| {
        [&batch.pod_list, &batch.instance_interval, &batch.canary_metric].into_iter().any(Option::is_some)
    };
    if plan.canary_metric.is_some() || batches.iter().any(unimplemented) {
        return refuse("canaryMetric, podList and instanceInterval are not implemented; remove them".into());
    }
    match plan.num_batches {
        Some(number) if !(1..=RolloutPlan::MAX_BATCHES).contains(&number) => {
            return refuse(format!("numBatches must be from 1 to {}", RolloutPlan::MAX_BATCHES));
        }
        Some(number) if !batches.is_empty() && number as usize != batches.len() => {
            return refuse(format!("numBatches is {number}, but {} are listed; remove it", batches.len()));
        }
        _ => {}
    }
    if let Some(index) =
        batches.iter().position(|it| it.replicas.is_none()).filter(|it| it + 1 < batches.len())
    {
        return refuse(format!(
            "rolloutBatches[{index}] has no size; only the last may leave it out, to take the rest"
        ));
    }
    let mut hooks = batches.iter().flat_map(|batch| &batch.batch_rollout_webhooks);
    match hooks
        .find(|hook| matches!(hook.kind, WebhookType::InitializeRollout | WebhookType::FinalizeRollout))
    {
        Some(hook) => refuse(format!("move the {} webhook {:?} to rolloutWebhooks", hook.kind, hook.name)),
        None => Ok(()),
    }
}

/// Refuses workloads of another kind, and those that belong to something else.
pub(super) fn check_claims(
    rollout: &ParsedRollout,
    status: &Status,
    template: &WorkloadTemplate,
    observed: &ObservedObjects,
) -> Result<(), Problem> {
    observed.workloads.iter().try_for_each(|workload| {
        if workload.kind() != template.kind.to_string() {
            let (name, kind) = (workload.reference(), template.kind);
            let advice = "create a WorkloadRollout with another componentName";
            return Err(Reason::InvalidObject.because(format!("{name} cannot become a {kind}; {advice}")));
        }
        ownership::conflict(rollout, status, workload)
            .map_or(Ok(()), |message| Err(Reason::Conflict.because(message)))
    })
}

/// The status that a new attempt starts with. `dry_run` is the target as the server would store it.
pub(super) fn start(
    rollout: &ParsedRollout,
    before: &Status,
    template: &WorkloadTemplate,
    dry_run: &Object,
    observed: &ObservedObjects,
) -> Result<Status, Problem> {
    let (spec, plan) = (&rollout.spec, &rollout.spec.rollout_plan);
    let (target, old): (_, Vec<_>) =
        (observed.workload(&template.address()), observed.others(&template.address()).collect());
    let original =
        scaling::sum(&old, |it| it.replicas).saturating_add(target.as_ref().map_or(0, |it| it.replicas));
    let inline_replicas = if spec.workload.is_empty() { None } else { template.replicas };
    let total = (plan.target_size)
        .or(inline_replicas)
        .or(before.unfinished_size)
        .or((!observed.workloads.is_empty()).then_some(original))
        .or(template.replicas)
        .unwrap_or(1);

    // An update that also grows the workload may have replaced every old pod long before its last batch.
    let is_still_growing = !before.last_source_revision.is_empty() && original < total;
    let replaced_in_place = target.as_ref().filter(|live| {
        let is_changed = live.object.at("/spec/template") != dry_run.at("/spec/template");
        template.kind != WorkloadKind::Deployment
            && (is_changed || is_still_growing || live.partition > 0 || live.outdated > 0)
    });
    let named_source = Some(spec.source_revision_name.as_str()).filter(|name| !name.is_empty());
    let (method, source) = match (old.iter().max_by_key(|it| it.replicas), replaced_in_place) {
        (Some(largest), _) => (RolloutMethod::Pair, largest.object.name()),
        (None, Some(live)) => {
            (RolloutMethod::InPlace, live.revision().or(named_source).unwrap_or(live.object.name()))
        }
        (None, None) => (RolloutMethod::Scale, ""),
    };

    let is_scaling = method == RolloutMethod::Scale;
    let default_batch =
        !batches::are_given(plan) || (is_scaling && !batches::apply_to_scaling(plan, original, total));
    let from = if is_scaling && !default_batch { original } else { 0 };
    // Batches are checked when they are written, even if only the next upgrade will use them. After that they
    // are fitted to any size, so that scaling never blocks an upgrade.
    let is_done =
        is_scaling && original == total && target.as_ref().is_some_and(|it| rollout.has_claimed(it.object));
    if before.last_route != rollout.batches_hash() && !is_done {
        batches::check_sum(plan, from, total)?;
    }
    let mut batches = if default_batch {
        vec![RolloutGoal { replicas: total, max_unavailable: 0 }]
    } else {
        batches::goals(plan, from, total)
    };
    if replaced_in_place.is_some_and(|live| live.is_down) {
        // A StatefulSet with no ready pod would wait for its first pod before it replaced its last, so a
        // partial batch could never finish. It has no availability to lose: replace all its pods at once.
        batches.iter_mut().for_each(|goal| goal.replicas = goal.replicas.max(original.min(total)));
    }

    Ok(Status {
        rolling_state: RollingState::Initializing,
        rollout_original_size: original,
        rollout_target_size: total.into(),
        last_target_revision: template.revision.clone(),
        last_source_revision: source.into(),
        target_generation: template.hash.clone(),
        workload_kind: Some(template.kind),
        unfinished_size: Some(total),
        adopting: before.adopting
            || observed.workloads.iter().any(|workload| ownership::is_adoption(rollout, before, workload)),
        attempt: Some(RolloutAttempt {
            destination: rollout.target_hash(),
            route: rollout.batches_hash(),
            method,
            batches,
            default_batch,
            approved: false,
            last_progress: None,
            most_ready: 0,
            failure: None,
            failed_at: String::new(),
        }),
        ..Status::default()
    })
}
