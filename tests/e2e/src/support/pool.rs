//! Control planes take seconds to start, so tests take turns on a few.
//!
//! Addons have fixed and cluster-scoped names, so a namespace per test would not keep tests apart. Each
//! has a whole cluster to itself instead, from which all that the test before it created is removed.

use anyhow::{Result, ensure};
use davit_testbed::{Audit, Host, Request, Testbed, User, eventually};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::cluster::{AdminClient, code};

/// Each control plane holds about 600 MB. There are more than the Makefile runs tests at once on a small
/// machine, since a test that waits for several clusters holds up all that come after it.
static PERMITS: Semaphore = Semaphore::const_new(8);
/// Never dropped: the testbed's watchdogs end these when the tests do.
static IDLE: Mutex<Vec<ControlPlane>> = Mutex::new(Vec::new());

/// A testbed with Davit's CRDs and namespace.
pub(super) struct ControlPlane {
    pub(super) testbed: Testbed,
    /// The user that hosts act as.
    pub(super) davit: User,
    since_clean: Audit,
}

impl ControlPlane {
    async fn start() -> Result<Self> {
        Self::on(Testbed::start().await?).await
    }

    async fn on(testbed: Testbed) -> Result<Self> {
        Host::prepare(&testbed).await?;
        let davit = testbed.add_admin("davit").await?;
        Ok(Self { since_clean: testbed.audit_everyone(), testbed, davit })
    }

    /// The audit log tells what was created, whatever its kind and whoever made it.
    async fn clean(mut self) -> Result<Self> {
        let client = AdminClient(self.testbed.client().await?);
        for created in self.since_clean.writes()?.iter().rev().filter_map(created_path) {
            force_delete(&client, &created).await?;
        }
        eventually("the garbage collector", async || {
            for dependents in ["/apis/apps/v1/replicasets", "/api/v1/pods"] {
                ensure!(client.list(dependents).await?.is_empty(), "some of {dependents} are left");
            }
            Ok(())
        })
        .await?;
        self.testbed.fix_images();
        self.since_clean = self.testbed.audit_everyone();
        Ok(self)
    }
}

fn created_path(write: &Request) -> Option<String> {
    let path = write.uri.split('?').next()?;
    let created = write.code == 201 && write.subresource.is_empty() && !write.name.is_empty();
    created.then(|| if write.verb == "create" { format!("{path}/{}", write.name) } else { path.into() })
}

/// Deletes an object, and removes its finalizers so that the deletion waits for no controller.
async fn force_delete(client: &AdminClient, path: &str) -> Result<()> {
    eventually(&format!("{path} to go"), async || {
        let deleted = client.delete(path).await;
        if code(&deleted) == Some(404) || deleted.as_ref().is_ok_and(|answer| answer["status"] == "Success") {
            return Ok(());
        }
        let Some(mut left) = client.find(path).await? else { return Ok(()) };
        if left["kind"] == "Namespace" {
            left["spec"] = json!({});
            client.send("PUT", &format!("{path}/finalize"), "application/json", &left).await?;
        } else if left["kind"] != "CustomResourceDefinition" {
            client.merge(path, json!({"metadata": {"finalizers": null}})).await?;
        }
        ensure!(client.find(path).await?.is_none(), "it is still there: {deleted:?}");
        Ok(())
    })
    .await
}

/// Sole use of a clean control plane.
pub(super) struct Reservation {
    /// None once it is given back.
    plane: Option<ControlPlane>,
    pub(super) reusable: bool,
    _permit: SemaphorePermit<'static>,
}

impl Reservation {
    /// Reserves all `count` at once. Tests that each held one and waited for another could deadlock.
    pub(super) async fn take(count: u32) -> Result<Vec<Self>> {
        let mut permits = PERMITS.acquire_many(count).await?;
        let mut reservations = Vec::new();
        while let Some(permit) = permits.split(1) {
            let idle = IDLE.lock().pop();
            let plane = match idle {
                Some(plane) => plane.clean().await?,
                None => ControlPlane::start().await?,
            };
            reservations.push(Self { plane: Some(plane), reusable: true, _permit: permit });
        }
        Ok(reservations)
    }

    /// For a control plane of the test's own, which never joins the pool.
    pub(super) async fn of(testbed: Testbed) -> Result<Self> {
        let plane = Some(ControlPlane::on(testbed).await?);
        Ok(Self { plane, reusable: false, _permit: PERMITS.acquire().await? })
    }

    pub(super) fn plane(&self) -> &ControlPlane {
        self.plane.as_ref().expect("only drop gives it back")
    }

    pub(super) fn plane_mut(&mut self) -> &mut ControlPlane {
        self.plane.as_mut().expect("only drop gives it back")
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.reusable {
            IDLE.lock().extend(self.plane.take());
        }
    }
}
