//! Reads the live objects and has them judged, by the built-in rules and then by the plugin.

use super::context::AddonReconciler;
use crate::addon::apply::adoption;
use crate::addon::error::{Result, unless_fatal};
use crate::addon::observed::ObservedHealth;
use crate::addon::revision::Revision;
use crate::health::{self, HealthStatus, Verdict};
use crate::k8s::{Object, Query};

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
        let target_namespace = &revision.render.context.target_namespace;
        if let Some(plugin) = self.machine.health_plugin(revision) {
            let report = self.ask_health(plugin.as_ref(), revision, &observed.objects).await;
            observed.add_report(unless_fatal(report)?, target_namespace);
        }
        observed.list_related(target_namespace, &*self.target.discover().await?);
        Ok(observed)
    }

    /// The live object if it is the Addon's, or one that it may share.
    async fn read_rendered(&self, rendered: &Object) -> Result<Option<Object>> {
        let target = rendered.reference();
        let live = self.target.cached(&target).await?.filter(|live| self.config.owner.is_named_by(live));
        if live.is_some() || !rendered.is("", "Namespace") {
            return Ok(live);
        }
        Ok(self.target.watch_one(&target).await?.filter(|live| adoption::is_shared(rendered, live)))
    }

    /// The built-in verdict, and whether related objects such as pods show it to be stuck.
    pub(super) async fn judge(&self, live: Option<&Object>) -> Result<(Verdict, bool)> {
        let Some(live) = live else { return Ok((Verdict::progressing("it does not exist"), false)) };
        let plain = health::judge(live, &[]);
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
