//! What holds whatever users edit, others change, and the API server fails at in the middle of a rollout.

use std::collections::BTreeMap;

use davit_api::{RollingState, WorkloadKind};
use davit_engine::ports::ClusterError;
use davit_harness::Fault;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::controllers::BROKEN;
use super::model::{RolloutModel, batches, inline, set_image};
use crate::objects::ObjectExt;
use crate::rig::assert_mentions;

const IMAGES: [&str; 4] = ["v1", "v2", "v3", BROKEN];
/// Each plan, and how many pods it has moved after its first and its second batch.
const PLANS: [(&str, [u32; 2]); 2] = [("1 2 rest", [1, 3]), ("2 2 rest", [2, 4])];

#[derive(Debug, Clone)]
enum Disturbance {
    Controllers(usize),
    /// The host and the controllers run until they are at rest.
    Settle,
    /// A reconcile, in which the host dies after this many writes.
    Death(usize),
    /// A reconcile, in which this many requests succeed before one fails.
    Failure(usize, Fault),
    Edit(Spec),
    Retry(u8),
    Hour,
    /// A patch of one of the workloads by someone else, or with null, its deletion.
    Meddle(usize, Value),
}

#[derive(Debug, Clone, Copy)]
struct Spec {
    image: &'static str,
    size: u32,
    plan: usize,
    paused: bool,
    partition: Option<usize>,
}

impl Spec {
    fn json(self, kind: WorkloadKind) -> Value {
        let plan = json!({"rolloutBatches": batches(PLANS[self.plan].0), "paused": self.paused, "batchPartition": self.partition});
        let mut spec = inline(kind, self.image, self.size);
        spec["rolloutPlan"] = plan;
        spec
    }

    /// How many pods its gates let the revision have.
    fn allowed(self) -> u32 {
        let goal = self.partition.map_or(self.size, |last| PLANS[self.plan].1[last].min(self.size));
        if self.paused { 0 } else { goal }
    }
}

fn spec() -> impl Strategy<Value = Spec> {
    let partition = select(vec![Some(0), Some(0), Some(1), None]);
    (select(&IMAGES[..]), 0..8u32, 0..PLANS.len(), prop::bool::weighted(0.2), partition)
        .prop_map(|(image, size, plan, paused, partition)| Spec { image, size, plan, paused, partition })
}

fn without_meddling() -> impl Strategy<Value = Disturbance> {
    let faults = vec![
        Fault::Fail(ClusterError::Transient("500".into())),
        Fault::Fail(ClusterError::Refused("403".into())),
        Fault::LoseAnswer(ClusterError::Timeout("no answer".into())),
    ];
    prop_oneof![
        10 => (0..6usize).prop_map(Disturbance::Controllers),
        2 => Just(Disturbance::Settle),
        5 => (1..10usize).prop_map(Disturbance::Death),
        5 => (0..40usize, select(faults)).prop_map(|(after, fault)| Disturbance::Failure(after, fault)),
        3 => spec().prop_map(Disturbance::Edit),
        1 => any::<u8>().prop_map(Disturbance::Retry),
        1 => Just(Disturbance::Hour),
    ]
}

fn with_meddling() -> impl Strategy<Value = Disturbance> {
    let scale = |replicas: u32| json!({"spec": {"replicas": replicas}});
    let patches = select(vec![set_image("other"), set_image(BROKEN), scale(0), scale(9), Value::Null]);
    prop_oneof![10 => without_meddling(), 1 => (0..3usize, patches).prop_map(|(which, patch)| Disturbance::Meddle(which, patch))]
}

fn start() -> impl Strategy<Value = (WorkloadKind, u32, &'static str)> {
    (select(&WorkloadKind::ALL[..]), 1..5u32, select(vec!["IncreaseFirst", "DecreaseFirst"]))
}

fn disturb(model: &RolloutModel, kind: WorkloadKind, disturbance: &Disturbance) {
    match disturbance.clone() {
        Disturbance::Controllers(choice) => drop(model.state().tick(choice)),
        Disturbance::Settle => model.settle(),
        Disturbance::Death(writes) => model.state().writes_to_live = Some(writes),
        Disturbance::Failure(after, fault) => model.state().fault = Some((after, fault)),
        Disturbance::Edit(spec) => model.change(spec.json(kind)),
        Disturbance::Retry(key) => {
            model.edit(json!({"metadata": {"annotations": {"davit.dev/retry": key.to_string()}}}))
        }
        Disturbance::Hour => model.pass_time(3600),
        Disturbance::Meddle(which, patch) => match model.workload_names().iter().cycle().nth(which) {
            Some(name) if patch.is_null() => model.delete_workload(name),
            Some(name) => model.edit_workload(name, patch),
            None => {}
        },
    }
    if let Disturbance::Death(_) | Disturbance::Failure(..) = disturbance {
        let outcome = model.reconcile();
        let mut state = model.state();
        let has_died = state.writes_to_live.take() == Some(0);
        let has_failed = matches!(disturbance, Disturbance::Failure(..)) && state.fault.take().is_none();
        assert!(outcome.is_ok() || has_died || has_failed, "{outcome:?}");
    }
}

proptest! {
    // Each run draws other cases. Set PROPTEST_CASES for more.
    #![proptest_config(ProptestConfig { failure_persistence: None, ..config() })]

    #[test]
    fn a_revision_that_has_not_passed_its_gates_has_no_more_pods_than_they_allow(
        (kind, size, strategy) in start(),
        disturbances in prop::collection::vec(without_meddling(), 0..80),
    ) {
        let plan = json!({"rolloutBatches": batches(PLANS[0].0), "rolloutStrategy": strategy});
        let model = RolloutModel::running_inline(kind, size, plan);
        let (mut allowed, mut current) = (BTreeMap::from([("v1", u32::MAX)]), None);
        let mut image_of_revision = BTreeMap::new();
        for disturbance in &disturbances {
            if let Disturbance::Edit(spec) = disturbance {
                current = Some(*spec);
            }
            let is_down = kind == WorkloadKind::StatefulSet && !model.state().pods().any(|pod| pod.is_ready);
            let most_pods = model.largest_workload();
            disturb(&model, kind, disturbance);
            let Some(spec) = current else { continue };

            let status = model.status();
            if model.is_current() {
                image_of_revision.insert(status.last_target_revision.clone(), spec.image);
            }
            let has_passed = matches!(status.rolling_state, RollingState::Finalising | RollingState::RolloutSucceed);
            if has_passed && let Some(image) = image_of_revision.get(&status.last_target_revision) {
                allowed.insert(*image, u32::MAX);
            }
            // A StatefulSet that is down has all its pods replaced at once.
            let now = if is_down { spec.allowed().max(most_pods) } else { spec.allowed() };
            allowed.entry(spec.image).and_modify(|before| *before = now.max(*before)).or_insert(now);
            // Once a revision has replaced every pod, Kubernetes creates each pod below the partition at that one.
            for image in IMAGES.into_iter().filter(|image| *image != spec.image && model.is_current_revision(image)) {
                let below = most_pods.max(model.largest_workload());
                allowed.entry(image).and_modify(|before| *before = below.max(*before));
            }
            for image in IMAGES {
                let (pods, limit) = (model.pods_of(image), allowed.get(image).copied().unwrap_or(0));
                prop_assert!(pods <= limit as usize, "{image} has {pods} of {limit}: {}", model.summary());
            }
        }
    }

    #[test]
    fn once_the_disturbances_end_a_good_revision_runs_alone_and_nothing_more_is_written(
        (kind, size, strategy) in start(),
        disturbances in prop::collection::vec(with_meddling(), 0..80),
        last in spec().prop_filter("it is good", |spec| spec.image != BROKEN),
    ) {
        let model = RolloutModel::running_inline(kind, size, json!({"rolloutStrategy": strategy}));
        disturbances.iter().for_each(|disturbance| disturb(&model, kind, disturbance));
        model.change(Spec { paused: false, partition: None, ..last }.json(kind));
        model.wait(3600);
        // An hour may have passed while its pods were starting.
        model.edit(json!({}).annotated("davit.dev/retry", "last"));
        model.settle();
        // A partial batch may not replace a broken pod below the partition while other pods serve.
        if model.pods_of(BROKEN) > 0 && model.summary().contains(ONE_BATCH) {
            roll_out_in_one_batch(&model);
        }
        model.assert_runs(last.size as usize, last.image);
        model.state().writes.clear();
        prop_assert_eq!(model.reconcile(), Ok(None));
        prop_assert_eq!(&model.state().writes, &[]);
    }
}

const ONE_BATCH: &str = "roll out in one batch";

fn roll_out_in_one_batch(model: &RolloutModel) {
    model.change(json!({"rolloutPlan": {"rolloutBatches": batches("rest")}}));
    model.settle();
}

#[test]
fn a_broken_pod_that_blocks_a_batch_of_a_stateful_set_is_named_with_the_way_out() {
    use Disturbance::{Controllers, Death, Edit, Meddle};
    let kind = WorkloadKind::StatefulSet;
    let model = RolloutModel::running_inline(kind, 1, json!({"rolloutStrategy": "IncreaseFirst"}));
    let spec = Spec { image: BROKEN, size: 3, plan: 0, paused: false, partition: Some(0) };
    // The StatefulSet is created again with the broken image, which so becomes its `currentRevision`.
    let recreate = [Edit(spec), Meddle(0, Value::Null), Death(6), Controllers(0)];
    let start_one_pod = [Meddle(0, set_image("other")), Controllers(0), Controllers(0), Controllers(0)];
    recreate.iter().chain(&start_one_pod).for_each(|disturbance| disturb(&model, kind, disturbance));

    model.change(Spec { image: "v1", partition: None, ..spec }.json(kind));
    model.settle();
    assert_mentions(&model.summary(), &["Pod shop/web-1", ONE_BATCH]);
    roll_out_in_one_batch(&model);
    model.assert_runs(3, "v1");
}

fn config() -> ProptestConfig {
    let given = ProptestConfig::default();
    if std::env::var_os("PROPTEST_CASES").is_some() { given } else { ProptestConfig { cases: 32, ..given } }
}
