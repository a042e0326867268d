//! Simulates users, who change, delete and create Addons, and edit or delete the addons' objects.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, ensure};
use davit_testbed::{Audit, eventually};
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::client::{AdminClient, AdminWrite};
use crate::model::{self, ADDONS, Model, NAMESPACE, name_of};

const PAUSE: Duration = Duration::from_millis(300);

pub(crate) struct Editor {
    pub(crate) client: AdminClient,
    pub(crate) model: Model,
    pub(crate) edits: u32,
    /// The host's requests that are yet to be checked.
    audit: Audit,
    /// A write that the model already reflects, but that may not have reached the API server.
    pending: Option<AdminWrite>,
    random: StdRng,
}

impl Editor {
    pub(crate) async fn start(client: AdminClient, audit: Audit, random: StdRng) -> Result<Self> {
        let model = Model::default();
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
        client.write(&AdminWrite::Apply(format!("/api/v1/namespaces/{NAMESPACE}"), namespace)).await?;
        let config_maps =
            model::bystanders().into_iter().chain([model.lookup_source()]).map(apply_config_map);
        for write in config_maps.chain(model.slots.iter().map(|slot| apply_addon(slot.addon()))) {
            client.write(&write).await?;
        }
        Ok(Self { client, model, edits: 0, audit, pending: None, random })
    }

    /// Makes edits for ever. The future may be dropped at any point, if [`Self::finish`] is called next.
    pub(crate) async fn run(&mut self) -> Result<Infallible> {
        loop {
            sleep(PAUSE).await;
            self.require_no_wrong_deletion()?;
            self.pending = self.choose().await?;
            self.finish().await?;
        }
    }

    pub(crate) async fn finish(&mut self) -> Result<()> {
        if let Some(write) = &self.pending {
            self.client.write(write).await?;
            self.edits += 1;
        }
        self.pending = None;
        Ok(())
    }

    /// Changes the model, and gives the write that makes the cluster follow.
    async fn choose(&mut self) -> Result<Option<AdminWrite>> {
        let (index, choice) =
            (self.random.random_range(0..self.model.slots.len()), self.random.random_range(0..20));
        let slot = &mut self.model.slots[index];
        let addon = format!("{ADDONS}/{}", slot.name());
        if slot.is_deleted {
            if eventually(&addon, async || self.client.find(&addon).await).await?.is_some() {
                return Ok(None);
            }
            (slot.incarnation, slot.is_deleted) = (slot.incarnation + 1, false);
            return Ok(Some(apply_addon(slot.addon())));
        }
        let settings = format!("/api/v1/namespaces/{NAMESPACE}/configmaps/{}", slot.named("settings"));
        Ok(Some(match choice {
            0..10 => {
                slot.edition += 1;
                apply_addon(slot.addon())
            }
            10..12 => {
                slot.is_deleted = true;
                AdminWrite::Delete(addon)
            }
            12..15 => AdminWrite::Merge(settings, json!({"data": {"edition": "meddled with"}})),
            15..17 => AdminWrite::Delete(settings),
            17 => AdminWrite::Delete(format!(
                "/api/v1/namespaces/{NAMESPACE}/secrets/{}",
                slot.named("password")
            )),
            18 => AdminWrite::Merge(settings, json!({"metadata": {"labels": null}})),
            _ => {
                self.model.lookup_value += 1;
                apply_config_map(self.model.lookup_source())
            }
        }))
    }

    pub(crate) fn require_no_wrong_deletion(&mut self) -> Result<()> {
        let objects = self.model.objects("");
        let wanted: BTreeSet<_> = objects.iter().map(name_of).collect();
        for request in self.audit.take_requests()? {
            let is_wrong = request.verb == "delete" && wanted.contains(request.name.as_str());
            ensure!(!is_wrong, "the host deleted an object that is wanted: {request:?}");
        }
        Ok(())
    }
}

fn apply_addon(addon: Value) -> AdminWrite {
    AdminWrite::Apply(format!("{ADDONS}/{}", name_of(&addon)), addon)
}

fn apply_config_map(object: Value) -> AdminWrite {
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    AdminWrite::Apply(format!("/api/v1/namespaces/{namespace}/configmaps/{}", name_of(&object)), object)
}
