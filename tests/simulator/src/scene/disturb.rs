//! What each disturbance does to the world.

use std::sync::atomic::Ordering;
use std::time::Duration;

use davit_api::{API_VERSION, keys};
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::plugin::Fetch;
use davit_harness::{MemoryWorld, PodRule};
use serde_json::json;

use super::{
    HUB_NAMESPACE, LEFT, Scene, Subject, UserResult, annotate, api_definition, api_service, create_foreign,
    edit, node, resource,
};
use crate::plan::{Action, Feature, Patch, Switch};
use crate::plugin::{self, AGGREGATED_GROUP};

impl Scene {
    pub(crate) fn disturb(&mut self, world: &MemoryWorld, subject: &Subject, action: Action) -> UserResult {
        let (hub, cluster) = (world.hub(), self.cluster_of(subject).clone());
        let object = |kind, role| plugin::reference(kind, subject.instance, role);
        let target_cluster = resource("TargetCluster", subject.cluster_name);
        match action {
            Action::SetVersion(version) => {
                subject.edit_spec(world, json!({"version": format!("v{version}")}))?
            }
            Action::SetSize(size) => subject.edit_spec(world, json!({"values": {"size": size}}))?,
            Action::SetExtra(switch) => {
                subject.edit_spec(world, json!({"values": {"extra": switch == Switch::On}}))?
            }
            Action::SetHealthCheck(current) => {
                let check =
                    |current| [json!({"apiVersion": "apps/v1", "kind": "Deployment", "current": current})];
                subject.edit_spec(world, json!({"healthChecks": current.map(check)}))?
            }
            Action::SetPatch(patch) => {
                let patches = |Patch { kind, pool }| {
                    let change = json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": pool}}}}});
                    [json!({"target": {"kind": kind}, "patch": change.to_string()})]
                };
                subject.edit_spec(world, json!({"patches": patch.map(patches)}))?
            }
            Action::SetManagement(state) => subject.edit_spec(world, json!({"managementState": state}))?,
            // A set decides that for its Addons.
            Action::OrphanPolicy(_) if self.has(Feature::Fleet) => {}
            Action::OrphanPolicy(switch) => {
                subject.edit_spec(
                    world,
                    json!({"deletionPolicy": (switch == Switch::On).then_some("Orphan")}),
                )?;
            }
            Action::Hold(switch) => {
                annotate(world, &subject.addon, keys::HOLD, (switch == Switch::On).then_some("true"))?
            }
            Action::Pause(switch) => {
                edit(hub, &target_cluster, json!({"spec": {"pause": switch == Switch::On}}))?
            }
            Action::Retry => annotate(world, &subject.addon, keys::RETRY, self.next_serial().to_string())?,
            Action::RollBack(back) => self.roll_back(world, subject, back, "")?,
            Action::ForceRollBack(back) => self.roll_back(world, subject, back, keys::ROLLBACK_BY_FORCE)?,
            Action::DeleteAddon => hub.delete(&subject.addon)?,
            Action::DeleteWithCascadeOrphan => hub.delete_orphaning(&subject.addon)?,
            Action::DeleteSet => hub.delete(&subject.source)?,
            Action::Create => self.create_missing(world)?,
            Action::SkipWindow => {
                annotate(world, &subject.source, keys::SKIP_WINDOW, self.next_serial().to_string())?
            }

            Action::MoveSite
            | Action::Override
            | Action::Leave(_)
            | Action::PauseSet(_)
            | Action::Partition(_)
                if !self.has(Feature::Fleet) => {}
            Action::MoveSite => {
                let site = format!("{}-{}", subject.cluster_name, self.next_serial());
                edit(hub, &target_cluster, json!({"spec": {"values": {"site": site}}}))?
            }
            Action::Override => {
                let mut overrides = hub.get(&subject.source).map(|it| it.items("/spec/overrides").to_vec());
                let selector = json!({"matchLabels": {"name": subject.cluster_name}});
                let entry = json!({"clusterSelector": selector, "values": {"note": self.next_serial()}});
                overrides.get_or_insert_default().push(entry);
                edit(hub, &subject.source, json!({"spec": {"overrides": overrides}}))?
            }
            Action::Leave(switch) => {
                let labels = json!({LEFT: (switch == Switch::On).then_some("true")});
                edit(hub, &target_cluster, json!({"metadata": {"labels": labels}}))?
            }
            Action::PauseSet(switch) => {
                edit(hub, &subject.source, json!({"spec": {"rollout": {"paused": switch == Switch::On}}}))?
            }
            Action::Partition(switch) => {
                let rollout = json!({"batchPartition": (switch == Switch::On).then_some(0)});
                edit(hub, &subject.source, json!({"spec": {"rollout": rollout}}))?
            }

            Action::LoadPlugins(releases) => self.load(world, releases),
            Action::ColdStart(switch) => {
                self.set_loading(world, switch == Switch::On);
                if self.is_loading && !self.is_host_down {
                    world.start_host();
                }
            }
            Action::SlowFetch(Switch::On) => {
                self.set_fetches(world, Fetch::Pending("it is being fetched".into()))
            }
            Action::FailFetch(Switch::On) => {
                self.set_fetches(world, Fetch::Failed("the repository is down".into()))
            }
            Action::SlowFetch(Switch::Off) | Action::FailFetch(Switch::Off) => {
                self.set_fetches(world, Fetch::Done)
            }
            Action::SlowPlugin => self.plugin.is_slow.store(true, Ordering::Relaxed),
            Action::RotateSecret => self.rotate_secret(world, subject)?,
            Action::DeleteSecret => hub.delete(&self.values_secret(subject).1)?,

            Action::EditConfigMap => {
                edit(&cluster, &object("ConfigMap", "config"), json!({"data": {"size": "9"}}))?
            }
            Action::EditDeployment => {
                let pod = json!({"containers": [{"name": "main", "image": "debug"}]});
                edit(
                    &cluster,
                    &object("Deployment", "server"),
                    json!({"spec": {"template": {"spec": pod}}}),
                )?;
            }
            Action::DeleteConfigMap => cluster.delete(&object("ConfigMap", "config"))?,
            Action::DeleteDeployment => cluster.delete(&object("Deployment", "server"))?,
            Action::DeleteNamespace => {
                cluster.delete(&ObjectRef::new("v1", "Namespace", "", plugin::NAMESPACE))?;
                cluster.run_controllers()?;
            }
            Action::KeepExtra => {
                edit(
                    &cluster,
                    &object("ConfigMap", "extra"),
                    json!({"metadata": {"annotations": {keys::PRUNE: "false"}}}),
                )?;
            }
            // The spec allows taking it over.
            Action::CreateForeignExtra if self.has(Feature::Adoption) => {}
            Action::CreateForeignExtra => create_foreign(&cluster, &object("ConfigMap", "extra"))?,
            Action::Heartbeat | Action::MoveNode if !self.has(Feature::NodeLookup) => {}
            Action::Heartbeat => {
                let ready =
                    json!({"type": "Ready", "status": "True", "message": self.next_serial().to_string()});
                cluster.set_status(&node(), json!({"conditions": [ready]}))?
            }
            Action::MoveNode => {
                let labels = json!({plugin::ZONE: format!("zone-{}", self.next_serial())});
                edit(&cluster, &node(), json!({"metadata": {"labels": labels}}))?
            }
            Action::SetPods(image, state) => {
                cluster.set_pods(PodRule { image: Some(image.into()), ..state.into() })
            }

            Action::FailRequests(fault) => self.faults.set(Some(fault)),
            Action::EndRequestFaults => self.faults.set(None),
            Action::FailApi(Switch::On) => cluster.fail_group(AGGREGATED_GROUP),
            Action::FailApi(Switch::Off) => cluster.restore_group(AGGREGATED_GROUP),
            Action::RemoveApi(Switch::On) => {
                cluster.delete(&api_definition())?;
                cluster.delete(&api_service())?;
                cluster.run_controllers()?;
            }
            Action::RemoveApi(Switch::Off) => self.install_api(&cluster)?,
            Action::RestartApiServer(delay) => {
                cluster.delay_group(AGGREGATED_GROUP, Duration::from_secs(delay))
            }
            Action::HubOutage(switch) => hub.set_reachable(switch == Switch::Off),
            Action::TargetOutage(switch) => cluster.set_reachable(switch == Switch::Off),
            Action::WrongKubeconfig(switch) => self.swap_kubeconfig(world, switch)?,

            Action::Backup => self.backup = back_up(world),
            Action::Restore => self.restore(world)?,
            Action::KillHost if self.is_host_down => {}
            Action::KillHost => world.start_host(),
            Action::HostDown(Switch::On) => {
                self.is_host_down = true;
                world.stop_host();
            }
            Action::HostDown(Switch::Off) => self.ensure_host(world),
        }
        Ok(())
    }

    /// Ends every fault. What users have asked for stays as it is, and so does a wrong kubeconfig.
    pub(crate) fn end_faults(&mut self, world: &MemoryWorld) {
        self.faults.set(None);
        self.plugin.is_slow.store(false, Ordering::Relaxed);
        self.set_fetches(world, Fetch::Done);
        if self.is_loading {
            self.set_loading(world, false);
        }
        world.hub().set_reachable(true);
        for cluster in &self.clusters {
            cluster.set_reachable(true);
            cluster.restore_group(AGGREGATED_GROUP);
            self.mend_pods(cluster);
        }
        self.ensure_host(world);
    }

    /// Whether the aggregated API is installed, whatever discovery says.
    pub(crate) fn has_api(&self, subject: &Subject) -> bool {
        self.cluster_of(subject).get(&api_definition()).is_some()
    }

    /// Whether a restore would go back to an earlier state.
    pub(crate) fn has_backup(&self) -> bool {
        self.backup.is_some()
    }

    fn ensure_host(&mut self, world: &MemoryWorld) {
        if std::mem::take(&mut self.is_host_down) {
            world.start_host();
        }
    }

    fn roll_back(&mut self, world: &MemoryWorld, subject: &Subject, back: i64, suffix: &str) -> UserResult {
        let applied =
            world.hub().get(&subject.addon).and_then(|it| it.at("/status/revisions/applied").as_i64());
        let request = format!("{}{suffix}@{}", (applied.unwrap_or(1) - back).max(1), self.next_serial());
        annotate(world, &subject.addon, keys::ROLLBACK, request)
    }

    fn swap_kubeconfig(&mut self, world: &MemoryWorld, switch: Switch) -> UserResult {
        let name = self.subjects[0].cluster_name;
        if name.is_empty() {
            return Ok(());
        }
        let spare = self.routes.len();
        if self.clusters.len() == spare {
            self.prepare(&world.add_cluster())?;
        }
        self.point(world, name, self.clusters[if switch == Switch::On { spare } else { 0 }].clone())
    }

    /// Replaces the hub's resources by those of the backup, with new UIDs and no status, under a new host.
    fn restore(&mut self, world: &MemoryWorld) -> UserResult {
        let Some(backup) = self.backup.take().or_else(|| back_up(world)) else { return Ok(()) };
        world.stop_host();
        for object in backed_up_objects(world) {
            world.hub().erase(&object.reference())?;
        }
        for mut object in backup {
            object.remove(&["status"]);
            for field in ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"] {
                object.remove(&["metadata", field]);
            }
            world.hub().create(object)?;
        }
        if !self.is_host_down {
            world.start_host();
        }
        Ok(())
    }
}

fn backed_up_objects(world: &MemoryWorld) -> Vec<Object> {
    let kinds = [("v1", "Secret"), (API_VERSION, "Addon"), (API_VERSION, "AddonSet")];
    kinds
        .iter()
        .flat_map(|(api_version, kind)| world.hub().list(&Query::all(api_version, kind, HUB_NAMESPACE)))
        .collect()
}

/// None while something is being deleted, which no restore can bring back as it was.
fn back_up(world: &MemoryWorld) -> Option<Vec<Object>> {
    Some(backed_up_objects(world)).filter(|objects| !objects.iter().any(Object::is_terminating))
}
