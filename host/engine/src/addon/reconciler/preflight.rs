//! Reads what the cluster already holds of a revision's objects.

use davit_api::{Problem, Reason};

use super::context::{AddonReconciler, ObjectRead};
use super::target::watch_on_hub;
use crate::addon::apply::adoption;
use crate::addon::apply::desired::DesiredObject;
use crate::addon::apply::preflight::{Existing, Preflight, RemainingCheck};
use crate::addon::error::{ReconcileError, Result, unless_fatal};
use crate::addon::machine::Candidate;
use crate::addon::observed::{Marks, PlainMark};
use crate::addon::revision::Revision;
use crate::k8s::{Object, ObjectRef};
use crate::ports::CachedRead;
use crate::workload_rollout::named_workloads;

impl AddonReconciler<'_> {
    pub(super) async fn read_marks(&mut self, revision: &Revision) -> Result<Marks> {
        let (mut marks, all) = (Marks::default(), 0..revision.render.manifest.objects.len());
        for ObjectRead { position, read, .. } in
            self.read_objects(revision, all, |it| it.mark.is_some()).await?
        {
            let known = &mut self.machine.cache.known;
            match read {
                CachedRead::Unchanged => {
                    let mark = known.get(position).and_then(|known| known.mark);
                    mark.into_iter().for_each(|mark| marks.add_plain(position, mark, revision));
                }
                CachedRead::Read(read) => {
                    if let Ok(Some(live)) = &read {
                        known.record(position, live, |it| {
                            it.mark = PlainMark::on(live, revision, &self.config.owner)
                        });
                    }
                    marks.add(position, read, revision, &self.config.owner)?;
                }
            }
        }
        Ok(marks)
    }

    pub(super) async fn preflight(&mut self, candidate: &Candidate) -> Result<Existing> {
        let (config, revision) = (self.config.clone(), &candidate.revision);
        let (newest, inventory) = self.machine.replaced_by(candidate);
        let mut preflight = Preflight::new(&config, revision, newest, &inventory);
        preflight.keeps_failing = self.machine.cache.failing_since.is_some();
        for (index, rendered) in preflight.objects().enumerate() {
            // The cache still answers for a cluster that has just begun to hang. If a revision were stored for
            // it, its set could not tell that the change has not reached it.
            let read = match index == 0 && config.target_cluster().is_some() {
                true => self.target.read(&rendered.reference()).await,
                false => self.read_for(&preflight, &rendered.reference()).await,
            };
            if let Some(live) = preflight.live(rendered.reference(), read)? {
                self.check_existing(&mut preflight, revision, rendered, &live).await?;
            }
            self.check_named_workloads(&preflight, revision, rendered).await?;
        }
        for target in preflight.newly_named() {
            preflight.existing.foreign.extend(self.target.read(&target).await?.map(|_| target));
        }
        for hook in &revision.earlier_hooks {
            if let Ok(None) = unless_fatal(self.read_any_version(&hook.target).await)? {
                preflight.existing.gone_hooks.push(hook.target.clone());
            }
        }
        self.absent = std::mem::take(&mut preflight.existing.absent);
        Ok(preflight.existing)
    }

    async fn read_for(&self, preflight: &Preflight<'_>, target: &ObjectRef) -> Result<Option<Object>> {
        if preflight.may_be_cached(target)
            && let Ok(Some(cached)) = unless_fatal(self.target.cached(target).await)?
            && preflight.trusts(&cached)
        {
            return Ok(Some(cached));
        }
        self.target.read(target).await
    }

    async fn check_existing(
        &mut self,
        preflight: &mut Preflight<'_>,
        revision: &Revision,
        rendered: &Object,
        live: &Object,
    ) -> Result<()> {
        let (config, target) = (self.config.clone(), rendered.reference());
        let owner_is_gone = match preflight.other_owner(live) {
            Some(owner) => watch_on_hub(self.world, &owner).await?.is_none(),
            None => false,
        };
        let checked = match preflight.check(rendered, live, owner_is_gone) {
            Ok(RemainingCheck::PodTemplate) => {
                let dry_run =
                    DesiredObject::new(rendered, revision, &config.owner, &config.spec).dry_run_create();
                let fresh = self.target.must_write(Reason::ApplyFailed, "try out", &target, dry_run).await?;
                let version = &revision.render.context.version;
                fresh.map_or(Ok(()), |fresh| adoption::check_pod_template(live, &fresh, version))
            }
            checked => checked.map(drop),
        };
        self.stall_unless(checked, live).await
    }

    /// If `rendered` is a WorkloadRollout, checks the workloads that it would take.
    async fn check_named_workloads(
        &mut self,
        preflight: &Preflight<'_>,
        revision: &Revision,
        rendered: &Object,
    ) -> Result<()> {
        for target in named_workloads(rendered, |address| revision.render.manifest.find(address)) {
            let live = match self.target.read(&target).await {
                // The Addon needs no rights on the workload. The rollout checks it too, with the host's.
                Err(ReconcileError::Refused(_)) => None,
                read => read?,
            };
            if let Some(live) = live {
                self.stall_unless(preflight.check_named_workload(rendered, &live), &live).await?;
            }
        }
        Ok(())
    }

    /// If the check of `live` has failed, stalls until that object changes.
    async fn stall_unless(&mut self, checked: Result<(), Problem>, live: &Object) -> Result<()> {
        let Err(problem) = checked else { return Ok(()) };
        // The watch starts only now, and so may have missed a change.
        let now = self.target.watch_one(&live.reference()).await?;
        let has_changed = now.is_none_or(|now| now.resource_version() != live.resource_version());
        self.machine.requeue(has_changed.then(|| self.world.now()));
        Err(ReconcileError::Terminal(problem))
    }
}
