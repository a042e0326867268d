//! Runs a plan: interleaves its disturbances with the host's requests, and shows each to the invariants.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use davit_api::keys;
use davit_engine::k8s::Object;
use davit_engine::ports::Write;
use davit_harness::{Destination, Fault, Interceptor, MemoryWorld, Occurrence, Request};
use parking_lot::Mutex;

use crate::convergence;
use crate::invariants::fleet::SetReconcile;
use crate::invariants::{Checker, loading, ready, secrets, suspension};
use crate::ledger::{Ledger, Reconcile};
use crate::logs;
use crate::plan::{Action, Disturbance, Feature, Plan, Trigger};
use crate::scene::{self, Scene, UserResult};
use crate::violation::Invariant::Convergence;
use crate::violation::{Verdict, Violation};

/// How long a disturbance waits for the request before which it is to happen.
const TRIGGER_PATIENCE: [Duration; 3] = [Duration::ZERO, Duration::from_secs(10), Duration::from_secs(65)];
/// After this long without a disturbance, a host that reaches the hub has brought every status up to date.
const STATUS_DELAY: Duration = Duration::from_mins(2);
/// Longer than every backoff and timeout, and than the pause before a failed install is tried again.
const CONVERGENCE_TIME: Duration = Duration::from_mins(45);
/// Each remedy may uncover another cause.
const MAX_REMEDIES: usize = 10;

/// How much of a run its timeline shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Disturbances, writes, events and pods.
    Writes,
    /// Those, and the core's log with the reason for each action.
    Log,
}

/// Runs the plan, and returns the first promise that is broken.
pub fn check(plan: &Plan) -> Result<(), Violation> {
    run(plan, None).0
}

/// Like [`check`], and also returns the timeline up to that point.
pub fn replay(plan: &Plan, detail: Detail) -> (Result<(), Violation>, Vec<String>) {
    run(plan, Some(detail))
}

fn run(plan: &Plan, detail: Option<Detail>) -> (Verdict, Vec<String>) {
    logs::capture();
    let world = MemoryWorld::new(scene::cluster_options());
    if plan.features.contains(&Feature::StatusDelay) {
        world.delay_status(Duration::from_secs(1));
    }
    let scene = match Scene::set_up(&world, &plan.features) {
        Ok(scene) => scene,
        Err(error) => return (by_user(Err(error)), Vec::new()),
    };
    let driver = Arc::new(Driver(Mutex::new(RunState {
        scene,
        ledger: Ledger::default(),
        pending: plan.disturbances.iter().copied().collect(),
        reconcile_number: 0,
        reconcile: None,
        set_reconcile: None,
        writes: 0,
        violation: None,
        detail,
        timeline: Vec::new(),
    })));
    world.intercept(driver.clone());
    let outcome =
        catch_unwind(AssertUnwindSafe(|| driver.disturb(&world).and_then(|()| driver.converge(&world))));
    let verdict = outcome.unwrap_or_else(|_| Convergence.broken("the host panics", "its message is above"));
    let mut state = driver.0.lock();
    let last = state.read_output(&world);
    (verdict.and(last), std::mem::take(&mut state.timeline))
}

fn by_user(result: UserResult) -> Verdict {
    result.or_else(|error| Convergence.broken("a request of the simulator itself fails", error))
}

struct Driver(Mutex<RunState>);

struct RunState {
    scene: Scene,
    ledger: Ledger,
    pending: VecDeque<Disturbance>,
    reconcile_number: u64,
    /// None unless the reconcile under way is of an Addon.
    reconcile: Option<Reconcile>,
    /// None unless it is of the set.
    set_reconcile: Option<SetReconcile>,
    /// How many writes the host has sent.
    writes: u64,
    /// The first that was found in the middle of a reconcile.
    violation: Option<Violation>,
    /// None if no timeline is kept.
    detail: Option<Detail>,
    timeline: Vec<String>,
}

impl Driver {
    fn wait(&self, world: &MemoryWorld, duration: Duration) -> Verdict {
        let outcome = world.wait(duration);
        let mut state = self.0.lock();
        state.violation.take().map_or(Ok(()), Err)?;
        state.read_output(world)?;
        state.reconcile = None;
        outcome.or_else(|error| Convergence.broken("the host is in a hot loop", error))
    }

    fn disturb(&self, world: &MemoryWorld) -> Verdict {
        let next = || {
            let pending = &self.0.lock().pending;
            pending.front().map(|next| (next.trigger, pending.len()))
        };
        while let Some((trigger, left)) = next() {
            let is_pending = || self.0.lock().pending.len() == left;
            match trigger {
                Trigger::Immediately => {}
                Trigger::AfterSeconds(seconds) => self.rest(world, Duration::from_secs(seconds))?,
                Trigger::AfterWrites(_) | Trigger::AfterRequests(_) => {
                    for patience in TRIGGER_PATIENCE {
                        if is_pending() {
                            self.wait(world, patience)?;
                        }
                    }
                }
            }
            if is_pending() {
                self.0.lock().fire(world)?;
            }
        }
        self.wait(world, Duration::ZERO)
    }

    /// Lets time pass with no disturbance. After enough of it, Ready must be true of the cluster as it is.
    fn rest(&self, world: &MemoryWorld, duration: Duration) -> Verdict {
        let is_blocked = self.0.lock().scene.faults.affects_status();
        self.wait(world, duration)?;
        let RunState { scene, ledger, .. } = &*self.0.lock();
        let is_unobserved = scene.is_host_down || scene.is_starting() || !world.hub().is_reachable();
        if duration < STATUS_DELAY || is_blocked || is_unobserved {
            return Ok(());
        }
        scene.subjects.iter().try_for_each(|subject| match world.hub().get(&subject.addon) {
            Some(addon) => ready::check(world, scene, ledger, subject, &addon),
            None => Ok(()),
        })
    }

    fn converge(&self, world: &MemoryWorld) -> Verdict {
        world.note("all faults end");
        {
            let RunState { scene, ledger, .. } = &mut *self.0.lock();
            scene.end_faults(world);
            ledger.after(world, scene, None);
        }
        for remedies in 0.. {
            self.wait(world, CONVERGENCE_TIME)?;
            let RunState { scene, ledger, .. } = &mut *self.0.lock();
            convergence::check_clusters(world, scene, ledger)?;
            let unconverged = convergence::unconverged(world, scene);
            let Some(first) = unconverged.first() else { break };
            if remedies == MAX_REMEDIES {
                return Convergence
                    .broken("the documented remedy does not help", convergence::describe(&first.live));
            }
            ledger.fleet.forget_failures();
            for resource in &unconverged {
                by_user(convergence::apply_remedy(world, scene, resource)?)?;
            }
        }
        let writes = self.0.lock().writes;
        self.wait(world, CONVERGENCE_TIME)?;
        self.check_heartbeat(world)?;
        world.note("the host is restarted at rest");
        world.start_host();
        self.wait(world, CONVERGENCE_TIME)?;
        match self.0.lock().writes - writes {
            0 => Ok(()),
            more => Convergence.broken("the host writes at rest", format!("{more} times")),
        }
    }

    fn check_heartbeat(&self, world: &MemoryWorld) -> Verdict {
        let before = {
            let RunState { scene, reconcile_number, .. } = &mut *self.0.lock();
            by_user(scene.disturb(world, &scene.subjects[0].clone(), Action::Heartbeat))?;
            *reconcile_number
        };
        self.wait(world, Duration::ZERO)?;
        if self.0.lock().reconcile_number != before {
            return Convergence.broken("a lookup of metadata is woken by a status", scene::node());
        }
        Ok(())
    }
}

impl RunState {
    /// Carries out the next disturbance, and those that follow it immediately.
    fn fire(&mut self, world: &MemoryWorld) -> Verdict {
        let mut next = self.pending.pop_front();
        while let Some(Disturbance { addon, action, .. }) = next {
            let subject = self.scene.subjects[addon % self.scene.subjects.len()].clone();
            if self.detail.is_some() {
                self.read_output(world)?;
                world.note(format!("{action:?} [{}]", subject.addon.name));
            }
            self.ledger.before(world, &self.scene, &subject, action);
            by_user(self.scene.disturb(world, &subject, action))?;
            self.ledger.after(world, &self.scene, Some(action));
            next = self.pending.pop_front_if(|next| next.trigger == Trigger::Immediately);
        }
        if let Some(reconcile) = &mut self.reconcile {
            (reconcile.is_disturbed, reconcile.recent_writes) = (true, 0);
        }
        self.set_reconcile.iter_mut().for_each(|reconcile| reconcile.is_disturbed = true);
        Ok(())
    }

    /// Counts the request toward the next disturbance, and returns whether that is due.
    fn is_triggered_by(&mut self, request: &Request<'_>) -> bool {
        let left = match self.pending.front_mut().map(|next| &mut next.trigger) {
            Some(Trigger::AfterRequests(left)) => left,
            Some(Trigger::AfterWrites(left)) if request.write().is_some() => left,
            _ => return false,
        };
        std::mem::replace(left, left.saturating_sub(1)) == 0
    }

    fn checker<'a>(&'a mut self, world: &'a MemoryWorld) -> Option<Checker<'a>> {
        Some(Checker {
            world,
            scene: &self.scene,
            ledger: &mut self.ledger,
            reconcile: self.reconcile.as_ref()?,
        })
    }

    /// Checks the events and the log since the last call, and adds them to the timeline.
    fn read_output(&mut self, world: &MemoryWorld) -> Verdict {
        let (entries, log) = (world.take_timeline(), logs::take());
        if self.detail.is_some() {
            self.timeline.extend(entries.iter().map(ToString::to_string));
        }
        if self.detail == Some(Detail::Log) {
            self.timeline.extend(log.lines().map(|line| format!("           log     {line}")));
        }
        for entry in &entries {
            match &entry.what {
                Occurrence::Event(event) => {
                    secrets::check("a password is in an event", &event.note)?;
                    self.checker(world).map_or(Ok(()), |checker| checker.check_event(event))?;
                }
                Occurrence::Host(error) => secrets::check("a password is in the log", error)?,
                _ => {}
            }
        }
        secrets::check("a password is in the log", &log)
    }

    fn before_request(&mut self, world: &MemoryWorld, request: &Request<'_>) -> Verdict {
        let is_first = std::mem::replace(&mut self.reconcile_number, request.reconcile) != request.reconcile;
        if is_first || self.detail == Some(Detail::Log) {
            self.read_output(world)?;
        }
        if is_first {
            self.reconcile = None;
            let set = world.hub().get(request.resource).filter(|it| it.kind() == "AddonSet");
            self.set_reconcile = set.map(|set| SetReconcile { set, is_disturbed: false, overwritten: None });
        }
        if self.is_triggered_by(request) {
            self.read_output(world)?;
            self.fire(world)?;
        }
        if is_first {
            self.start_reconcile(world, request);
        }
        self.writes += u64::from(request.write().is_some());
        if let (Some(reconcile), Some(write)) = (&mut self.set_reconcile, request.write()) {
            reconcile.overwritten = world.hub().get(&write.target());
        }
        let (Some(reconcile), Destination::Target) = (&mut self.reconcile, request.destination) else {
            return Ok(());
        };
        if reconcile.cluster != *request.cluster {
            reconcile.cluster = request.cluster.clone();
            self.ledger.start(reconcile);
        }
        if let Some(write) = request.write() {
            suspension::check(world, reconcile, write)?;
            reconcile.recent_writes += 1;
            reconcile.overwritten = request.cluster.get(&write.target());
        }
        Ok(())
    }

    fn start_reconcile(&mut self, world: &MemoryWorld, request: &Request<'_>) {
        let Some(subject) = self.scene.subjects.iter().find(|it| it.addon == *request.resource) else {
            return;
        };
        let Some(addon) = world.hub().get(&subject.addon) else { return };
        self.ledger.start(self.reconcile.insert(Reconcile {
            number: request.reconcile,
            subject: subject.clone(),
            started_at: world.now(),
            addon,
            cluster: self.scene.cluster_of(subject).clone(),
            is_disturbed: false,
            recent_writes: 0,
            overwritten: None,
        }));
    }

    fn after_write(
        &mut self,
        world: &MemoryWorld,
        request: &Request<'_>,
        result: Option<&Object>,
    ) -> Verdict {
        let Some(write) = request.write() else { return Ok(()) };
        if self.scene.is_loading {
            loading::check(world, request, write, self.reconcile.as_ref())?;
        }
        if let Write::Status { status, .. } = write {
            secrets::check("a password is in a status", &status.to_string())?;
        }
        if let (Some(reconcile), Some(result)) = (&self.set_reconcile, result) {
            let (fleet, scene) = (&mut self.ledger.fleet, &self.scene);
            return match write {
                Write::Status { .. } => fleet.set_reported(world, scene, reconcile, result),
                Write::Create(_) | Write::JsonPatch(..) if result.kind() == "Addon" => {
                    fleet.addon_written(world, scene, reconcile, result)
                }
                _ => Ok(()),
            };
        }
        let Some(mut checker) = self.checker(world) else { return Ok(()) };
        match (request.destination, write, result) {
            (Destination::Target, ..) => checker.target_written(write, result),
            (Destination::Hub, Write::Status { .. }, Some(addon)) => checker.status_written(addon),
            (Destination::Hub, Write::Create(secret), _)
                if secret.text("/type") == keys::REVISION_SECRET_TYPE =>
            {
                checker.revision_stored()
            }
            _ => Ok(()),
        }
    }

    /// Keeps the first violation, and stops the host so that the timeline ends with it.
    fn stop_on(&mut self, world: &MemoryWorld, verdict: Verdict) {
        if let Err(violation) = verdict {
            self.violation.get_or_insert(violation);
            world.stop_host();
        }
    }
}

impl Interceptor for Driver {
    fn before_request(&self, world: &MemoryWorld, request: &Request<'_>) -> Option<Fault> {
        let mut state = self.0.lock();
        let verdict = state.before_request(world, request);
        state.stop_on(world, verdict);
        state.scene.faults.fault_for(request)
    }

    fn after_write(&self, world: &MemoryWorld, request: &Request<'_>, result: Option<&Object>) {
        let mut state = self.0.lock();
        let verdict = state.after_write(world, request, result);
        state.stop_on(world, verdict);
    }
}
