//! After any disruptions an Addon converges, and it never changes an object that it does not own.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_api::{Condition, keys};
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::ports::{ClusterError, Write};
use davit_harness::{PodState, Simulation, SimulationError, WriteFault};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::json;

use crate::sample::{IMAGE, SamplePlugin, config_map, deployment};

const EXTRAS: [&str; 3] = ["a", "b", "c"];

#[derive(Debug, Clone)]
enum Disruption {
    /// Creates the Addon, or edits it.
    SetSpec(&'static str, Vec<&'static str>),
    Uninstall,
    EditImage,
    Delete(ObjectRef),
    StripLabel(ObjectRef),
    /// Someone puts an object of their own in place of whatever has this name.
    ReplaceWithForeign(&'static str),
    Pods(PodState),
    Fail(WriteFault),
    CrashAfter(usize),
    Restart,
    Reachable(bool),
    PluginLoaded(bool),
    Wait(u64),
}

fn disruption() -> impl Strategy<Value = Disruption> {
    let object = || select([deployment()].into_iter().chain(EXTRAS.map(config_map)).collect::<Vec<_>>());
    let errors = [ClusterError::Refused, ClusterError::Unreachable, ClusterError::Conflict]
        .map(|kind| kind("injected".into()));
    let fault = (any::<bool>(), 1..9u64, select(errors.to_vec()))
        .prop_map(|(hub, times, error)| WriteFault { object: None, hub, times, error });
    prop_oneof![
        6 => (select(&["v1", "v2", "v3", "unknown"][..]), subsequence(&EXTRAS[..], 0..=3))
            .prop_map(|(version, extras)| Disruption::SetSpec(version, extras)),
        1 => Just(Disruption::Uninstall),
        1 => Just(Disruption::EditImage),
        2 => object().prop_map(Disruption::Delete),
        1 => object().prop_map(Disruption::StripLabel),
        2 => select(&EXTRAS[..]).prop_map(Disruption::ReplaceWithForeign),
        2 => select(&[PodState::Ready, PodState::Stuck, PodState::Crashing][..]).prop_map(Disruption::Pods),
        2 => fault.prop_map(Disruption::Fail),
        3 => (1..12usize).prop_map(Disruption::CrashAfter),
        1 => Just(Disruption::Restart),
        1 => any::<bool>().prop_map(Disruption::Reachable),
        1 => any::<bool>().prop_map(Disruption::PluginLoaded),
        3 => select(&[5, 60, 400, 1000][..]).prop_map(Disruption::Wait),
    ]
}

struct ConvergenceTest {
    simulation: Simulation,
    /// The objects that someone else created, as they were then, by name.
    foreign_objects: BTreeMap<&'static str, Object>,
}

type PropertyResult = Result<(), Box<dyn std::error::Error>>;

impl ConvergenceTest {
    async fn apply(&mut self, disruption: Disruption) -> Result<(), SimulationError> {
        let simulation = &mut self.simulation;
        simulation.note(format!("{disruption:?}"));
        match disruption {
            Disruption::SetSpec(version, extras) => {
                let spec = json!({"plugin": "web", "version": version, "values": {"extras": extras}});
                match simulation.status("web").await? {
                    Some(_) => simulation.change("web", spec).await?,
                    None => simulation.install("web", spec).await?,
                }
            }
            Disruption::Uninstall => simulation.delete(&simulation.addon("web")).await?,
            Disruption::EditImage if simulation.get(&deployment()).await?.is_some() => {
                let patch = json!([{"op": "replace", "path": IMAGE, "value": "other"}]);
                simulation.write(Write::JsonPatch(deployment(), patch)).await?;
            }
            Disruption::StripLabel(target)
                if simulation.get(&target).await?.is_some_and(|live| live.label(keys::MANAGED).is_some()) =>
            {
                simulation
                    .write(Write::MergePatch(target, json!({"metadata": {"labels": {keys::MANAGED: null}}})))
                    .await?;
            }
            Disruption::EditImage | Disruption::StripLabel(_) => {}
            Disruption::Delete(target) => {
                self.foreign_objects.remove(target.name.as_str());
                simulation.delete(&target).await?;
            }
            Disruption::ReplaceWithForeign(name) => {
                simulation.delete(&config_map(name)).await?;
                simulation.create(Object::named(&config_map(name))).await?;
                self.foreign_objects
                    .extend(simulation.get(&config_map(name)).await?.map(|object| (name, object)));
            }
            Disruption::Pods(state) => simulation.set_pods(state),
            Disruption::Fail(fault) => simulation.inject(fault),
            Disruption::CrashAfter(writes) => simulation.crash_after(writes),
            Disruption::Restart => simulation.start_host(),
            Disruption::Reachable(reachable) => simulation.set_reachable(reachable),
            Disruption::PluginLoaded(loaded) => {
                simulation.set_plugins(loaded.then(|| SamplePlugin::default().loaded()))
            }
            Disruption::Wait(seconds) => simulation.wait(Duration::from_secs(seconds)).await?,
        }
        Ok(())
    }

    async fn require_foreign_objects_unchanged(&self) -> PropertyResult {
        for foreign in self.foreign_objects.values() {
            let live = self.simulation.get(&foreign.reference()).await?;
            require(live.as_ref() == Some(foreign), &format!("{foreign:?} was changed or deleted"))?;
        }
        Ok(())
    }

    /// The flag beside each disruption says whether the host gets to run before the next one.
    async fn run_and_converge(
        &mut self,
        disruptions: Vec<(Disruption, bool)>,
        extras: Vec<&'static str>,
    ) -> PropertyResult {
        self.apply(Disruption::PluginLoaded(true)).await?;
        for (disruption, noticed) in disruptions {
            self.apply(disruption).await?;
            if noticed {
                self.simulation.settle().await?;
            }
            self.require_foreign_objects_unchanged().await?;
        }

        self.simulation.clear_faults();
        let recovery = [
            Disruption::Pods(PodState::Ready),
            Disruption::Reachable(true),
            Disruption::PluginLoaded(true),
            Disruption::Wait(3600),
        ];
        for step in recovery {
            self.apply(step).await?;
        }
        // An upgrade that failed is not tried again until the input changes, so end on a new input.
        let mut extras: Vec<_> =
            extras.into_iter().filter(|name| !self.foreign_objects.contains_key(name)).collect();
        extras.push("last");
        self.apply(Disruption::SetSpec("v2", extras.clone())).await?;
        self.apply(Disruption::Wait(3600)).await?;
        self.require_installed(&extras).await?;

        let writes = self.simulation.writes();
        self.apply(Disruption::Restart).await?;
        self.apply(Disruption::Wait(3600)).await?;
        require(self.simulation.writes() == writes, "it wrote at rest")?;

        self.apply(Disruption::Uninstall).await?;
        self.apply(Disruption::Wait(60)).await?;
        self.require_foreign_objects_unchanged().await?;
        let mut left = self.simulation.objects().await?;
        left.retain(|object| {
            object.kind() != "Namespace" && !self.foreign_objects.contains_key(object.name())
        });
        require(left.is_empty(), &format!("the uninstall left {left:?}"))
    }

    async fn require_installed(&self, extras: &[&str]) -> PropertyResult {
        let status = self.simulation.status("web").await?.unwrap_or_default();
        let is_ready = status.condition(Condition::READY).is_some_and(Condition::is_true);
        require(is_ready && status.version == "v2", &format!("it is not Ready at v2: {}", status.reason))?;
        let live = self.simulation.get(&deployment()).await?;
        require(live.is_some_and(|live| live.text(IMAGE) == "web:v2"), "the image is not the rendered one")?;
        for name in EXTRAS.into_iter().filter(|name| !self.foreign_objects.contains_key(name)) {
            let exists = self.simulation.get(&config_map(name)).await?.is_some();
            require(
                exists == extras.contains(&name),
                &format!("the ConfigMap {name} is missing or left over"),
            )?;
        }
        Ok(())
    }
}

fn require(holds: bool, complaint: &str) -> PropertyResult {
    if holds { Ok(()) } else { Err(complaint.into()) }
}

#[tokio::test]
async fn a_delete_that_conflicts_is_not_taken_for_done() {
    let conflict =
        WriteFault { error: ClusterError::Conflict("a webhook objects".into()), ..WriteFault::default() };
    let disruptions =
        [Disruption::SetSpec("v1", Vec::new()), Disruption::Fail(conflict), Disruption::Uninstall];
    let mut run = ConvergenceTest { simulation: Simulation::default(), foreign_objects: BTreeMap::new() };
    run.run_and_converge(disruptions.map(|disruption| (disruption, true)).into(), Vec::new()).await.unwrap();
}

proptest! {
    // Set PROPTEST_CASES for more cases. A failure prints its smallest input; turn that into a test like the
    // one above.
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn random_edits_faults_and_restarts_converge_and_leave_foreign_objects_alone(
        disruptions in proptest::collection::vec((disruption(), proptest::bool::weighted(0.8)), 1..25),
        extras in subsequence(&EXTRAS[..], 0..=3),
    ) {
        let mut run = ConvergenceTest { simulation: Simulation::default(), foreign_objects: BTreeMap::new() };
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        if let Err(complaint) = runtime.block_on(run.run_and_converge(disruptions, extras)) {
            let timeline: Vec<_> = run.simulation.timeline().iter().map(ToString::to_string).collect();
            prop_assert!(false, "{complaint}\n{}", timeline.join("\n"));
        }
    }
}
