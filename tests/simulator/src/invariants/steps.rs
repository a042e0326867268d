//! A version is never Ready unless every step and hook on the way to it has finished. On one cluster no
//! finished step runs twice within an upgrade, nor a hook within an attempt. The Job of a `run-job` step runs no
//! more often than its retries allow. An adoption counts as an upgrade from version 0.

use davit_api::keys;
use davit_engine::k8s::Object;
use davit_engine::ports::Write;

use super::Checker;
use crate::ledger::{Installation, migration_version, revision_of};
use crate::plan::Feature;
use crate::plugin;
use crate::scene::Scene;
use crate::violation::Invariant::Steps;
use crate::violation::Verdict;

impl Checker<'_> {
    pub(super) fn job_created(&mut self, job: &Object) -> Verdict {
        let addon = self.world.hub().get(&self.reconcile.subject.addon);
        if let Some(addon) = addon.as_ref().filter(|_| self.scene.has(Feature::RunJob)) {
            self.count_run(job, addon)?;
        }
        let attempt = addon.and_then(|it| it.at("/status/progress/attempt").as_i64()).unwrap_or(0);
        let (role, has_gone_back) = (plugin::split_name(job.name()).1, self.ledger.has_gone_back);
        let config = plugin::reference("ConfigMap", self.reconcile.subject.instance, "config");
        let config = self.reconcile.cluster.get(&config);
        let installation = self.installation();
        installation.running.push(job.clone());
        if let Some(version) = migration_version(role) {
            let destination = job.annotation(plugin::FOR_VERSION).unwrap_or_default();
            let key = format!("{}{version}", plugin::PATCH_KEY);
            let patched_for = config.as_ref().and_then(|it| it.at("/data")[&key].as_str());
            if patched_for.is_some_and(|it| it != destination) && !installation.is_reset {
                return Steps.broken("a Job meets the patch of an abandoned upgrade", job.reference());
            }
            let step = (version, format!("Job for {destination}"));
            if installation.finished_steps.contains(&step) && !installation.is_reset {
                return Steps.broken("a finished step runs again", job.reference());
            }
            // A Job is the same step only for as long as the version to reach stays the same.
            installation.finished_steps.retain(|(other, what)| *other != version || !what.starts_with("Job"));
            return Ok(());
        }
        if role.ends_with("-install") && installation.ready_version.is_some() && !installation.is_reset {
            return Steps.broken("an install hook runs where the addon is installed", job.reference());
        }
        let revision = job.annotation(keys::REVISION).unwrap_or_default();
        if !installation.hook_runs.insert((job.name().into(), revision.into(), attempt)) && !has_gone_back {
            return Steps.broken(
                "a hook runs twice in one attempt",
                format!("{}, revision {revision}, attempt {attempt}", job.reference()),
            );
        }
        Ok(())
    }

    fn count_run(&mut self, job: &Object, addon: &Object) -> Verdict {
        if migration_version(plugin::split_name(job.name()).1).is_none() {
            return Ok(());
        }
        let revision = job.annotation(keys::REVISION).unwrap_or_default();
        let round = [job.name(), revision, addon.uid(), addon.text("/status/handled/retry")];
        let installation = self.installation();
        // A Job that an edit has left running and unchanged is the first run of the new revision.
        let inherited = installation.inherited_jobs.remove(job.name());
        let has_inherited =
            inherited.is_some_and(|(heir, earlier)| heir == revision_of(job) && is_same_job(&earlier, job));
        let runs = installation.job_runs.entry(round.map(String::from)).or_default();
        *runs += 1 + u32::from(has_inherited);
        if *runs > 1 + plugin::JOB_RETRIES {
            return Steps.broken("a Job runs more often than its retries allow", job.reference());
        }
        Ok(())
    }

    pub(super) fn patched(&mut self, write: &Write, before: &Object, after: &Object) -> Verdict {
        let (Write::MergePatch(_, patch) | Write::JsonPatch(_, patch)) = write else { return Ok(()) };
        let installation = self.installation();
        for version in 1..=3 {
            let key = format!("{}{version}", plugin::PATCH_KEY);
            let is_step = patch["data"].get(&key).is_some()
                || (before.at("/data").get(&key).is_none() && after.at("/data").get(&key).is_some());
            if !is_step {
                continue;
            }
            installation.patched.insert(version);
            let step = format!("patch of {} for {}", after.uid(), after.at("/data")[&key]);
            // The patches for another version may have been overwritten, so a return to it needs them again.
            installation.finished_steps.retain(|(_, what)| !what.starts_with("patch") || *what == step);
            if !installation.finished_steps.insert((version, step)) && !installation.is_reset {
                return Steps.broken("a finished step runs again", format!("the patch for v{version}"));
            }
        }
        Ok(())
    }

    /// An edit may keep a version from ever being Ready, although all steps to it have finished.
    pub(super) fn became_healthy(&mut self, version: u8) {
        let scene = self.scene;
        let installation = self.installation();
        let reached = installation.highest_ready_version;
        if version > reached && check_way_to(version, reached, installation, scene).is_ok() {
            installation.highest_ready_version = version;
        }
    }

    pub(super) fn became_ready(&mut self, version: u8) -> Verdict {
        let (scene, number, has_gone_back) = (self.scene, self.reconcile.number, self.ledger.has_gone_back);
        let may_skip = self.record().may_skip_steps;
        if self.reconcile.addon.text("/spec/managementState") != "Removed" {
            self.record().removal_requested = None;
            self.installation().removal_requested = None;
        }
        let has_rolled_back =
            self.reconcile.addon.annotation(keys::ROLLBACK).is_some() || scene.has(Feature::Fleet);
        let installation = self.installation();
        // A rollback runs no steps. It may lead to a later version, if the steps to that one have run before.
        let reached = if has_rolled_back { installation.highest_ready_version } else { 0 };
        installation.highest_ready_version = version.max(installation.highest_ready_version);
        let is_unknown = installation.is_reset || (has_gone_back && installation.ready_version.is_none());
        if !may_skip && !is_unknown {
            check_way_to(version, reached, installation, scene)?;
        }
        if std::mem::take(&mut installation.is_reset) {
            installation.return_to(0);
            installation.ready_since = None;
        }
        installation.ready_since.get_or_insert(number);
        if installation.ready_version.replace(version) != Some(version) {
            installation.succeeded.clear();
            installation.patched.clear();
        }
        Ok(())
    }
}

fn is_same_job(one: &Object, other: &Object) -> bool {
    one.annotation(plugin::FOR_VERSION) == other.annotation(plugin::FOR_VERSION)
        && one.at("/spec/template/spec") == other.at("/spec/template/spec")
}

/// The steps up to the version `reached` need not have run again.
fn check_way_to(version: u8, reached: u8, installation: &Installation, scene: &Scene) -> Verdict {
    let has_run = |role: &str| installation.succeeded.iter().any(|(ran, _)| ran == role);
    let check_steps_from = |from: u8| {
        for step in from.max(reached) + 1..=version {
            let lacks_job = scene.has(Feature::Migrations) && !has_run(&format!("migrate-v{step}"));
            let lacks_patch = scene.has(Feature::Patches)
                && !installation.has_lost_config
                && !installation.patched.contains(&step);
            if lacks_job || lacks_patch {
                return Steps.broken(
                    "Ready although a step has not finished",
                    format!("v{step}, between v{from} and v{version}"),
                );
            }
        }
        Ok(())
    };
    let Some(from) = installation.ready_version else {
        if installation.is_adoption && !installation.has_lost_config {
            check_steps_from(0)?;
        }
        let needs_hooks = scene.has(Feature::InstallHooks) && !installation.has_predecessor;
        return match ["pre-install", "post-install"].into_iter().find(|role| needs_hooks && !has_run(role)) {
            Some(role) => Steps.broken("Ready although a hook has not finished", role),
            None => Ok(()),
        };
    };
    check_steps_from(from)?;
    for role in ["pre-upgrade", "post-upgrade"] {
        if from != version
            && scene.has(Feature::UpgradeHooks)
            && !installation.succeeded.contains(&(role.into(), version))
        {
            return Steps.broken(
                "Ready although a hook has not finished",
                format!("{role}, between v{from} and v{version}"),
            );
        }
    }
    Ok(())
}
