//! A real cluster, accessed with URL paths and JSON.

use std::ops::Deref;

use anyhow::{Context, Result, anyhow, ensure};
use davit_testbed::{Audit, Testbed, User, eventually};
use kube::core::{ApiResource, GroupVersionKind, TypeMeta};
use serde_json::Value;

use super::pool::Reservation;

/// A cluster that one test has to itself. It has Davit's CRDs and namespace, and nothing else.
pub(crate) struct Cluster {
    client: AdminClient,
    reservation: Reservation,
}

impl Cluster {
    pub(crate) async fn acquire() -> Result<Self> {
        let [cluster] = Self::acquire_several().await?;
        Ok(cluster)
    }

    /// The only way for one test to have more than one.
    pub(crate) async fn acquire_several<const N: usize>() -> Result<[Self; N]> {
        let mut clusters = Vec::new();
        for reservation in Reservation::take(N.try_into()?).await? {
            clusters
                .push(Self { client: AdminClient(reservation.plane().testbed.client().await?), reservation });
        }
        clusters.try_into().map_err(|_| anyhow!("the pool gave too few clusters"))
    }

    /// A new cluster of Kubernetes 1.`minor`.
    pub(crate) async fn old(minor: u32) -> Result<Self> {
        let reservation = Reservation::of(Testbed::start_old(minor).await?).await?;
        let client = AdminClient(reservation.plane().testbed.client().await?);
        let version = client.get("/version").await?;
        ensure!(version["minor"].as_str() == Some(&minor.to_string()), "the server is {version}");
        Ok(Self { client, reservation })
    }

    pub(crate) fn testbed(&self) -> &Testbed {
        &self.reservation.plane().testbed
    }

    /// For a test that stops the server, or changes what it did not create. The cluster is not used again.
    pub(crate) fn mark_dirty(&mut self) -> &mut Testbed {
        self.reservation.reusable = false;
        &mut self.reservation.plane_mut().testbed
    }

    /// The user that hosts act as on this cluster.
    pub(crate) fn davit(&self) -> &User {
        &self.reservation.plane().davit
    }

    /// What hosts ask of this cluster from now on, apart from renewing their Lease and probing the server.
    pub(crate) fn audit(&self) -> Audit {
        self.testbed().audit(self.davit()).ignoring("leases").ignoring("")
    }

    /// Runs kubectl, with arguments that hold no spaces.
    pub(crate) async fn kubectl(&self, line: &str) -> Result<String> {
        self.testbed().admin().kubectl(&line.split(' ').collect::<Vec<_>>()).await
    }
}

impl Deref for Cluster {
    type Target = AdminClient;

    fn deref(&self) -> &AdminClient {
        &self.client
    }
}

/// Makes requests as an administrator.
pub(crate) struct AdminClient(pub(crate) kube::Client);

impl AdminClient {
    pub(crate) async fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value> {
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        self.0.request(request.body(body)?).await.with_context(|| format!("{method} {path}"))
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        self.send("GET", path, "application/json", &Value::Null).await
    }

    /// A whole answer that is not one JSON value, such as a watch's.
    pub(crate) async fn text(&self, path: &str) -> Result<String> {
        Ok(self.0.request_text(http::Request::get(path).body(Vec::new())?).await?)
    }

    pub(crate) async fn find(&self, path: &str) -> Result<Option<Value>> {
        let found = self.get(path).await;
        if code(&found) == Some(404) { Ok(None) } else { found.map(Some) }
    }

    pub(crate) async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(path).await?["items"].take())?)
    }

    pub(crate) async fn apply(&self, object: &Value) -> Result<Value> {
        self.apply_as("someone", object).await
    }

    /// A forced server-side apply, which refuses unknown fields.
    pub(crate) async fn apply_as(&self, manager: &str, object: &Value) -> Result<Value> {
        let path = format!("{}?fieldManager={manager}&force=true&fieldValidation=Strict", path_of(object));
        self.send("PATCH", &path, "application/apply-patch+yaml", object).await
    }

    pub(crate) async fn merge(&self, path: &str, patch: Value) -> Result<Value> {
        self.send("PATCH", path, "application/merge-patch+json", &patch).await
    }

    pub(crate) async fn json_patch(&self, path: &str, patch: Value) -> Result<Value> {
        self.send("PATCH", path, "application/json-patch+json", &patch).await
    }

    /// Does not wait for finalizers.
    pub(crate) async fn delete(&self, path: &str) -> Result<Value> {
        let options = serde_json::json!({"propagationPolicy": "Background"});
        self.send("DELETE", path, "application/json", &options).await
    }

    /// Those of the paths that exist.
    pub(crate) async fn existing<'a>(&self, paths: &[&'a str]) -> Result<Vec<&'a str>> {
        let mut existing = Vec::new();
        for path in paths {
            existing.extend(self.find(path).await?.map(|_| *path));
        }
        Ok(existing)
    }

    /// The object, or list, once it exists and `holds`.
    pub(crate) async fn wait_for(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        eventually(path, async || {
            let object = self.get(path).await?;
            ensure!(holds(&object), "it is {object}");
            Ok(object)
        })
        .await
    }
}

/// How the API server's admission answers a request.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Admission {
    Allowed,
    Denied,
}

/// The HTTP status with which the API server refused a request.
pub(crate) fn code<T>(outcome: &Result<T>) -> Option<u16> {
    match outcome.as_ref().err()?.downcast_ref() {
        Some(kube::Error::Api(refusal)) => Some(refusal.code),
        _ => None,
    }
}

/// Where an object lives. It must name its namespace if it has one.
pub(crate) fn path_of(object: &Value) -> String {
    let types: TypeMeta = serde_json::from_value(object.clone()).expect("an apiVersion and a kind");
    let resource = ApiResource::from_gvk(&GroupVersionKind::try_from(types).expect("a valid apiVersion"));
    let root = if resource.group.is_empty() { "api" } else { "apis" };
    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
    let name = object["metadata"]["name"].as_str().expect("a name");
    format!("/{root}/{}{}/{}/{name}", resource.api_version, scope.unwrap_or_default(), resource.plural)
}
