//! An administrator's requests, which do not go through the proxy.

use anyhow::{Context, Result};
use davit_testbed::eventually;
use serde_json::{Value, json};

#[derive(Clone)]
pub(crate) struct AdminClient(pub(crate) kube::Client);

/// A write that is safe to repeat, since its answer may be lost with the API server.
#[derive(Debug)]
pub(crate) enum AdminWrite {
    Apply(String, Value),
    /// Does nothing to an object that is absent.
    Merge(String, Value),
    Delete(String),
}

impl AdminClient {
    pub(crate) async fn find(&self, path: &str) -> Result<Option<Value>> {
        self.send("GET", path, "application/json", Vec::new()).await
    }

    pub(crate) async fn list(&self, path: &str) -> Result<Vec<Value>> {
        let mut list = self.find(path).await?.with_context(|| format!("{path} is not served"))?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    /// Retries until it succeeds, so it survives a restart of the API server.
    pub(crate) async fn write(&self, write: &AdminWrite) -> Result<()> {
        let (method, path, content_type, body) = match write {
            AdminWrite::Apply(path, object) => {
                let path = format!("{path}?fieldManager=soak&force=true");
                ("PATCH", path, "application/apply-patch+yaml", object)
            }
            AdminWrite::Merge(path, patch) => ("PATCH", path.clone(), "application/merge-patch+json", patch),
            AdminWrite::Delete(path) => {
                ("DELETE", path.clone(), "application/json", &json!({"propagationPolicy": "Background"}))
            }
        };
        eventually(&format!("{method} {path}"), async || {
            let answer = self.send(method, &path, content_type, serde_json::to_vec(body)?).await?;
            anyhow::ensure!(answer.is_some() || !matches!(write, AdminWrite::Apply(..)), "it is not served");
            Ok(())
        })
        .await
    }

    async fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<Option<Value>> {
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        match self.0.request(request.body(body)?).await {
            Err(kube::Error::Api(refusal)) if refusal.code == 404 && refusal.reason == "NotFound" => Ok(None),
            answer => answer.map(Some).with_context(|| format!("{method} {path}")),
        }
    }
}
