//! Brings live objects to their rendered state: for the first time, and again when they drift.

use davit_api::Reason;

use super::context::{AddonReconciler, ObjectRead};
use crate::addon::apply::attempt::{Attempt, MAX_TRIES, Recovery, WaveErrors, check_scope};
use crate::addon::apply::desired::{ApplyAction, DesiredObject};
use crate::addon::error::{ReconcileError, Result, unless_fatal};
use crate::addon::revision::Revision;
use crate::k8s::managed_fields::transfer;
use crate::k8s::{Object, ObjectRef};
use crate::ports::{CachedRead, ClusterError, Write};

/// The live object, or its absence, where that is not as desired.
struct OutOfDate(Option<Object>);

impl AddonReconciler<'_> {
    /// Applies all that can be applied, so that one blocked object cannot keep out what would unblock it.
    pub(super) async fn apply(&mut self, revision: &Revision, objects: &[Object]) -> Result<()> {
        let mut errors = WaveErrors::default();
        for rendered in objects {
            if !errors.lacks_backend(rendered) || self.target.read(&rendered.reference()).await?.is_some() {
                errors.record(rendered, self.apply_one(revision, rendered, None).await)?;
            }
        }
        errors.into_result()
    }

    /// Applies one object unless it is already as rendered. `marker` names the step or hook that it is for.
    pub(super) async fn apply_one(
        &mut self,
        revision: &Revision,
        rendered: &Object,
        marker: Option<&str>,
    ) -> Result<()> {
        let config = self.config.clone();
        let desired = self.machine.desired(rendered, revision, &config);
        let desired = marker.into_iter().fold(desired, DesiredObject::for_step);
        let cached = self.target.cached(&desired.target()).await?;
        if let Some(cached) = &cached
            && (desired.is_up_to_date(cached) || self.upgrade_cached(&desired, cached).await?)
        {
            return Ok(());
        }
        match self.confirm(&desired, cached.is_some()).await? {
            Some(OutOfDate(live)) => self.enforce(revision, &desired, live).await,
            None => Ok(()),
        }
    }

    /// Ends with the first fatal error, if there is one.
    pub(super) async fn repair(&mut self, revision: &Revision) -> Result<Vec<Result<String>>> {
        let (mut repairs, positions) = (Vec::new(), self.machine.repairable(revision).into_iter());
        for ObjectRead { position, read, .. } in
            self.read_objects(revision, positions, |it| it.is_up_to_date).await?
        {
            let repair = match read {
                CachedRead::Unchanged => continue,
                CachedRead::Read(Ok(cached)) => self.repair_one(revision, position, cached).await,
                CachedRead::Read(Err(error)) => Err(error),
            };
            repairs.extend(repair.transpose());
            if matches!(repairs.last(), Some(Err(error)) if error.is_fatal()) {
                break;
            }
        }
        Ok(repairs)
    }

    /// Says what had happened to the object at `position` in the manifest, if it had drifted.
    async fn repair_one(
        &mut self,
        revision: &Revision,
        position: usize,
        cached: Option<Object>,
    ) -> Result<Option<String>> {
        let config = self.config.clone();
        let Some(rendered) = revision.render.manifest.objects.get(position) else { return Ok(None) };
        let desired = self.machine.desired(rendered, revision, &config);
        if let Some(cached) = cached.as_ref().filter(|cached| desired.is_up_to_date(cached)) {
            self.machine.cache.known.record(position, cached, |known| known.is_up_to_date = true);
            return Ok(None);
        }
        let Some(OutOfDate(live)) = self.confirm(&desired, cached.is_some()).await? else { return Ok(None) };
        let (drift, limiter) = self.machine.allow_repair(&desired, live.as_ref())?;
        self.enforce(revision, &desired, live).await?;
        self.machine.cache.drift_limiters.insert(desired.target(), limiter);
        Ok(Some(format!("{} ({drift})", desired.target())))
    }

    /// Applies over `cached` with no read from the server, if one conditional apply will do. Returns whether it has.
    async fn upgrade_cached(&mut self, desired: &DesiredObject<'_>, cached: &Object) -> Result<bool> {
        let Some(write) = desired.apply_unless_changed(cached) else { return Ok(false) };
        match self.target.write(write).await? {
            Ok(Some(result)) => self.applied(desired, &result, Some(cached)).await.map(|()| true),
            Ok(None) => Ok(false),
            // The entry of `managedFields` that is at fault may be one that the cache leaves out.
            Err(error) if transfer::stale_version(&error.to_string()).is_some() => Ok(false),
            Err(error) => match Attempt::default().recover(desired, Some(cached.clone()), error) {
                Recovery::Fail(error) => Err(apply_failed(&desired.target(), error)),
                // These take the whole object, as it is now.
                Recovery::ReadAgain | Recovery::Recreate(_) | Recovery::FixOwnership(_) => Ok(false),
            },
        }
    }

    /// Asks the server about an object that the cache lacks, or shows as out of date.
    async fn confirm(&mut self, desired: &DesiredObject<'_>, is_cached: bool) -> Result<Option<OutOfDate>> {
        let target = desired.target();
        // If it has appeared since the preflight check, creating it fails, and it is read then.
        let was_absent = self.absent.remove(&target) && !self.machine.has_run(desired);
        // The cache of managed objects lacks one that another installer has applied.
        if desired.is_shared()
            && !was_absent
            && !is_cached
            && self.target.watch_one(&target).await?.is_some_and(|live| desired.leaves_alone(&live))
        {
            return Ok(None);
        }
        let live = if was_absent { None } else { self.target.read(&target).await? };
        Ok(self.machine.needs_apply(desired, live.as_ref()).then_some(OutOfDate(live)))
    }

    async fn enforce(
        &mut self,
        revision: &Revision,
        desired: &DesiredObject<'_>,
        mut live: Option<Object>,
    ) -> Result<()> {
        let target = desired.target();
        let mut attempt = Attempt::default();
        for _ in 0..MAX_TRIES {
            let answer = match desired.next_action(live.as_ref()) {
                ApplyAction::Prepare(write) => self.target.write(write).await?.map(|_| None),
                ApplyAction::Finish(write) if live.is_some() => self.target.write(write).await?,
                ApplyAction::Finish(_) if self.machine.has_run(desired) => return Ok(()),
                ApplyAction::Finish(create) => {
                    self.prepare_creation(revision, &target).await?;
                    self.target.write(create).await?
                }
                blocked => blocked.check_gone(self.target.watch_one(&target).await?).map(|()| Ok(None))?,
            };
            match answer {
                Ok(Some(result)) => return self.applied(desired, &result, live.as_ref()).await,
                Ok(None) => {}
                Err(error) => {
                    let recovery = attempt.recover(desired, live, error);
                    self.recover(revision, desired, recovery, &mut attempt).await?;
                }
            }
            live = self.target.read(&target).await?;
            // Another Addon may have created it first.
            if live.as_ref().is_some_and(|live| desired.leaves_alone(live)) {
                return Ok(());
            }
        }
        Err(apply_failed(&target, ClusterError::Conflict("it keeps changing".into())))
    }

    async fn recover(
        &self,
        revision: &Revision,
        desired: &DesiredObject<'_>,
        recovery: Recovery,
        attempt: &mut Attempt,
    ) -> Result<()> {
        let fixed = match recovery {
            Recovery::ReadAgain => return Ok(()),
            Recovery::Recreate(old) => return self.delete_for_replacement(revision, desired, &old).await,
            Recovery::FixOwnership(write) => attempt.ownership_fixed(self.target.write(write).await?),
            Recovery::Fail(error) => Err(error),
        };
        fixed.map_err(|error| apply_failed(&desired.target(), error))
    }

    async fn applied(
        &mut self,
        desired: &DesiredObject<'_>,
        result: &Object,
        before: Option<&Object>,
    ) -> Result<()> {
        if self.machine.record_applied(desired, result, before) {
            // Only the status records the Job, so it is saved even if the revision's Secret cannot be written.
            drop(unless_fatal(self.record_on_revisions().await)?);
            self.save_progress().await?;
        }
        Ok(())
    }

    /// Makes sure that `target` is of the scope that was checked, and that its namespace exists.
    async fn prepare_creation(&mut self, revision: &Revision, target: &ObjectRef) -> Result<()> {
        // The changed APIs bring a new render, which is checked against the permissions again.
        let discovery = self.target.discover().await?;
        check_scope(target, &discovery).inspect_err(|_| self.machine.requeue(self.machine.next_try()))?;
        let Some(namespace) = self.machine.namespace_to_create(revision, target) else { return Ok(()) };
        if self.namespaces.contains(&namespace.name) {
            return Ok(());
        }
        if let Some(rendered) = revision.render.manifest.find(&namespace) {
            Box::pin(self.apply_one(revision, rendered, None)).await?;
        // A tenant may be unable to read namespaces, and still able to write in its own.
        } else if self.target.read(&namespace).await.is_ok_and(|found| found.is_none()) {
            // It gets no marks: other things will live in it, so it is never Davit's to delete.
            match self.target.write(Write::Create(Object::named(&namespace))).await? {
                Ok(_) | Err(ClusterError::Conflict(_)) => {}
                Err(error) => {
                    return Err(ReconcileError::from_target(Reason::ApplyFailed, "create", namespace, error));
                }
            }
        }
        self.namespaces.insert(namespace.name);
        Ok(())
    }
}

fn apply_failed(target: &ObjectRef, error: ClusterError) -> ReconcileError {
    ReconcileError::from_target(Reason::ApplyFailed, "apply", target, error)
}
