//! Verifies a spec against the cluster, and turns it into numbers of pods.

use davit_api::{
    Amount, Problem, Reason, RollingState, RolloutAttempt, RolloutBatch, RolloutGoal, RolloutMethod,
    RolloutPlan, WebhookType, WorkloadKind, WorkloadRolloutStatus as Status,
};

use super::observed::ObservedObjects;
use super::resource::ParsedRollout;
use super::scaling;
use super::template::WorkloadTemplate;
use super::workload::conflicting_owner;
use crate::batch::{self, BatchSizeError};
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
    template: &WorkloadTemplate,
    observed: &ObservedObjects,
) -> Result<(), Problem> {
    observed.workloads.iter().try_for_each(|workload| {
        if workload.kind() != template.kind.to_string() {
            let (name, kind) = (workload.reference(), template.kind);
            let advice = "create a WorkloadRollout with another componentName";
            return Err(Reason::InvalidObject.because(format!("{name} cannot become a {kind}; {advice}")));
        }
        conflicting_owner(rollout, workload).map_or(Ok(()), |message| Err(Reason::Conflict.because(message)))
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

    let replaced_in_place = target.as_ref().filter(|live| {
        let is_changed = live.object.at("/spec/template") != dry_run.at("/spec/template");
        template.kind != WorkloadKind::Deployment && (is_changed || live.partition > 0 || live.outdated > 0)
    });
    let (method, source) = match (old.iter().max_by_key(|it| it.replicas), replaced_in_place) {
        (Some(largest), _) => (RolloutMethod::Pair, largest.object.name()),
        (None, Some(live)) => (RolloutMethod::InPlace, live.revision().unwrap_or(&spec.source_revision_name)),
        (None, None) => (RolloutMethod::Scale, ""),
    };

    let from = if method == RolloutMethod::Scale { original } else { 0 };
    let listed = goals(plan, from, total);
    // Batches written for upgrades seldom fit a change of size, so scaling uses them only if `targetSize` is
    // set.
    let default_batch = method == RolloutMethod::Scale
        && (plan.target_size.is_none()
            || listed == Err(BatchSizeError::NoBatches)
            || (listed.is_err() && from == total));
    let listed =
        if default_batch { Ok(vec![RolloutGoal { replicas: total, max_unavailable: 0 }]) } else { listed };
    let mut batches = listed.map_err(|error| {
        let scaling = format!(", to scale from {from} to {total}");
        let purpose = if method == RolloutMethod::Scale { &scaling } else { "" };
        Reason::InvalidPlan.because(format!("rolloutPlan.rolloutBatches{purpose}: {error}"))
    })?;
    if replaced_in_place.is_some_and(|live| live.is_down) {
        // A StatefulSet with no ready pod would wait for its first pod before it replaced its last, so a
        // partial batch could never finish. It has no availability to lose: replace all pods at once.
        batches.iter_mut().for_each(|goal| goal.replicas = total);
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

/// The plan's batches, for a target revision that goes `from` one number of pods `to` another.
fn goals(plan: &RolloutPlan, from: u32, to: u32) -> Result<Vec<RolloutGoal>, BatchSizeError> {
    let distance = from.abs_diff(to);
    let sizes: Vec<_> = match (plan.rollout_batches.as_slice(), plan.num_batches) {
        ([], Some(number)) => {
            batch::even_sizes(distance, number).into_iter().map(|size| Some(Amount::Count(size))).collect()
        }
        (listed, _) => listed.iter().map(|batch| batch.replicas).collect(),
    };
    let goal = |(index, moved): (usize, u32)| {
        let unavailable = plan.rollout_batches.get(index).and_then(|batch| batch.max_unavailable);
        RolloutGoal {
            replicas: if to < from { from - moved } else { from + moved },
            max_unavailable: unavailable.map_or(0, |unavailable| unavailable.of(distance).min(to)),
        }
    };
    Ok(batch::exact_goals(&sizes, distance)?.into_iter().enumerate().map(goal).collect())
}
