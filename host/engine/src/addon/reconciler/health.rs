//! Reads the live objects and has them judged, by the built-in rules, the user's checks and the plugin.

use super::context::{AddonReconciler, ObjectRead};
use crate::addon::apply::adoption;
use crate::addon::error::{Result, unless_fatal};
use crate::addon::known::KnownObject;
use crate::addon::observed::ObservedHealth;
use crate::addon::revision::Revision;
use crate::addon::task;
use crate::health::{self, HealthStatus, Verdict};
use crate::k8s::{Object, ObjectRef, Query};
use crate::plugin::{HealthReport, Plugin};
use crate::ports::CachedRead;
use crate::render::manifest::options;

impl AddonReconciler<'_> {
    pub(super) async fn observe_health(&mut self, revision: &Revision) -> Result<ObservedHealth> {
        let mut observed = self.observe_objects(revision, |known| known.health.is_some()).await?;
        let target_namespace = &revision.render.context.target_namespace;
        if let Some(plugin) = self.machine.health_plugin(revision) {
            let report = self.report_of(plugin.as_ref(), revision, &mut observed).await;
            observed.add_report(unless_fatal(report)?, target_namespace, &self.config.health_checks);
        }
        observed.list_related(target_namespace, &*self.target.discover().await?);
        Ok(observed)
    }

    /// Decodes every live object after all, if the plugin is to see them or finds fault with one.
    async fn report_of(
        &mut self,
        plugin: &dyn Plugin,
        revision: &Revision,
        observed: &mut ObservedHealth,
    ) -> Result<HealthReport> {
        if !plugin.judges_health() {
            return Ok(HealthReport::default());
        }
        if observed.is_abridged {
            let finds_fault = |report: &HealthReport| {
                report.overrides.iter().any(|(_, verdict)| verdict.status != HealthStatus::Healthy)
            };
            match self.cached_health(plugin, revision, observed).await? {
                Some(report) if !report.as_ref().is_ok_and(finds_fault) => return report,
                _ => *observed = self.observe_objects(revision, |_| false).await?,
            }
        }
        self.ask_health(plugin, revision, observed).await
    }

    /// Judges each object, unless it is unchanged and the findings about it `suffice`.
    async fn observe_objects(
        &mut self,
        revision: &Revision,
        suffice: impl Fn(&KnownObject) -> bool,
    ) -> Result<ObservedHealth> {
        let (mut observed, objects) = (ObservedHealth::default(), &revision.render.manifest.objects);
        let reads = self.read_objects(revision, 0..objects.len(), suffice).await?;
        for (ObjectRead { position, target, read }, rendered) in reads.into_iter().zip(objects) {
            let CachedRead::Read(cached) = read else {
                if let Some(settled) =
                    self.machine.cache.known.get(position).and_then(|it| it.health.as_ref())
                {
                    observed.add_settled(target, settled);
                }
                continue;
            };
            let is_cached = matches!(cached, Ok(Some(_)));
            let live = match unless_fatal(self.own_or_shared(rendered, cached).await)? {
                Ok(live) => live,
                Err(error) => {
                    observed.add_unreadable(target, error);
                    continue;
                }
            };
            let by_itself = live.as_ref().and_then(|live| self.healthy_by_itself(live));
            let may_settle = is_cached
                && by_itself.is_some()
                && live.as_ref().is_some_and(|live| self.machine.may_settle(&target, live));
            let (verdict, is_stuck) = match by_itself {
                Some(healthy) => (healthy, false),
                None => self.judge(live.as_ref()).await?,
            };
            let verdict = self.machine.record_seen(revision, rendered, live.as_ref()).unwrap_or(verdict);
            if is_stuck {
                observed.add_stuck(target.clone());
            }
            if let Some(settled) = observed.add(revision, target, live, verdict).filter(|_| may_settle)
                && let Some(live) = observed.objects.last().and_then(|it| it.live.as_ref())
            {
                self.machine.cache.known.record(position, live, |known| known.health = Some(settled));
            }
        }
        // The plugin sees the checks' verdicts, so that the conditions which it derives agree with them.
        observed.apply_checks(&self.config.health_checks);
        Ok(observed)
    }

    /// Runs a `wait-until-healthy` step.
    pub(super) async fn await_object(&self, target: &ObjectRef) -> Result<()> {
        let live = self.target.watch_one(target).await?;
        let verdict = match self.config.health_checks.judge(&live).pop().flatten() {
            Some(verdict) => verdict,
            None => self.judge(live.as_ref()).await?.0,
        };
        if health::only_lacks_metrics(target, &verdict) {
            Ok(())
        } else {
            task::check_healthy(target, &verdict)
        }
    }

    /// The live object if it is the Addon's, or one that it may share.
    async fn own_or_shared(
        &self,
        rendered: &Object,
        cached: Result<Option<Object>>,
    ) -> Result<Option<Object>> {
        let (target, live) = (rendered.reference(), cached?);
        if options::is_shared(rendered) {
            return if live.is_some() { Ok(live) } else { self.target.watch_one(&target).await };
        }
        let live = live.filter(|live| self.config.owner.is_named_by(live));
        if live.is_some() || !rendered.is("", "Namespace") {
            return Ok(live);
        }
        Ok(self.target.watch_one(&target).await?.filter(|live| adoption::is_shared(rendered, live)))
    }

    /// The built-in verdict, if that is Healthy with no look at other objects.
    fn healthy_by_itself(&self, live: &Object) -> Option<Verdict> {
        let verdict = if self.world.runs_operators() {
            health::judge(live, &[])
        } else {
            health::judge_without_operators(live)
        };
        (verdict.status == HealthStatus::Healthy).then_some(verdict)
    }

    /// The built-in verdict, and whether related objects such as pods show it to be stuck.
    pub(super) async fn judge(&self, live: Option<&Object>) -> Result<(Verdict, bool)> {
        let Some(live) = live else { return Ok((Verdict::progressing("it does not exist"), false)) };
        if let Some(healthy) = self.healthy_by_itself(live) {
            return Ok((healthy, false));
        }
        let mut evidence = Vec::new();
        for query in health::evidence(live) {
            // Without the right to read pods, the verdict merely lacks its cause.
            evidence.extend(unless_fatal(self.target.watch(&query).await)?.unwrap_or_default());
        }
        Ok((health::judge(live, &evidence), health::is_stuck(live, &evidence)))
    }

    /// Those of the Helm releases that objects were adopted from which Helm still has.
    pub(super) async fn read_helm_releases(&self, revision: &Revision) -> Vec<(String, String)> {
        let mut remaining = Vec::new();
        for release @ (namespace, name) in &revision.helm_releases {
            let query =
                Query::all("v1", "Secret", namespace).labelled("owner", "helm").labelled("name", name);
            let exists = self.target.watch(&query).await.is_ok_and(|records| !records.is_empty());
            remaining.extend(exists.then(|| release.clone()));
        }
        remaining
    }
}
