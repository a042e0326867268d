//! Reads the live objects and has them judged, by the built-in rules, the user's checks and the plugin.

use super::context::AddonReconciler;
use crate::addon::apply::adoption;
use crate::addon::error::{Result, unless_fatal};
use crate::addon::observed::ObservedHealth;
use crate::addon::revision::Revision;
use crate::addon::task;
use crate::health::{self, HealthStatus, Verdict};
use crate::k8s::{Object, ObjectRef, Query};
use crate::render::manifest::options;

impl AddonReconciler<'_> {
    pub(super) async fn observe_health(&mut self, revision: &Revision) -> Result<ObservedHealth> {
        let mut observed = ObservedHealth::default();
        for rendered in &revision.render.manifest.objects {
            match unless_fatal(self.read_rendered(rendered).await)? {
                Ok(live) => {
                    let (verdict, is_stuck) = self.judge(live.as_ref()).await?;
                    let verdict =
                        self.machine.record_seen(revision, rendered, live.as_ref()).unwrap_or(verdict);
                    observed.has_fault |= is_stuck;
                    observed.add(rendered.reference(), live, verdict);
                }
                Err(error) => observed.add_unreadable(rendered.reference(), error),
            }
        }
        // The plugin sees the checks' verdicts, so that the conditions which it derives agree with them.
        observed.apply_checks(&self.config.health_checks);
        let target_namespace = &revision.render.context.target_namespace;
        if let Some(plugin) = self.machine.health_plugin(revision) {
            let report = self.ask_health(plugin.as_ref(), revision, &observed.objects).await;
            observed.add_report(unless_fatal(report)?, target_namespace, &self.config.health_checks);
        }
        observed.list_related(target_namespace, &*self.target.discover().await?);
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
    async fn read_rendered(&self, rendered: &Object) -> Result<Option<Object>> {
        let target = rendered.reference();
        let live = self.target.cached(&target).await?;
        if options::is_shared(rendered) {
            return if live.is_some() { Ok(live) } else { self.target.watch_one(&target).await };
        }
        let live = live.filter(|live| self.config.owner.is_named_by(live));
        if live.is_some() || !rendered.is("", "Namespace") {
            return Ok(live);
        }
        Ok(self.target.watch_one(&target).await?.filter(|live| adoption::is_shared(rendered, live)))
    }

    /// The built-in verdict, and whether related objects such as pods show it to be stuck.
    pub(super) async fn judge(&self, live: Option<&Object>) -> Result<(Verdict, bool)> {
        let Some(live) = live else { return Ok((Verdict::progressing("it does not exist"), false)) };
        let plain = if self.world.runs_operators() {
            health::judge(live, &[])
        } else {
            health::judge_without_operators(live)
        };
        if plain.status == HealthStatus::Healthy {
            return Ok((plain, false));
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
