//! The API server's own record of who asked for what.

use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

/// Records everyone but the cluster's own components.
pub(crate) fn policy(unrecorded: &[&str]) -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": unrecorded},
            // A watch is recorded when it starts.
            {"level": "Metadata", "verbs": ["watch"], "omitStages": ["ResponseComplete"]},
            {"level": "Metadata"},
        ],
    })
}

/// One user's requests, or everyone's, from some moment on.
///
/// The server records a request just after answering it, so the very latest may be missing.
#[derive(Debug, Clone)]
pub struct Audit {
    log: PathBuf,
    user: Option<String>,
    offset: u64,
    ignored: Vec<&'static str>,
}

impl Audit {
    pub(crate) fn from_now(log: PathBuf, user: Option<&str>) -> Self {
        let offset = fs::metadata(&log).map_or(0, |file| file.len());
        Self { log, user: user.map(String::from), offset, ignored: Vec::new() }
    }

    /// Leaves out the requests for a resource, such as `leases`. Discovery and `/version` have an empty one.
    pub fn ignoring(mut self, resource: &'static str) -> Self {
        self.ignored.push(resource);
        self
    }

    /// Every request, oldest first. One made while impersonating counts for both users.
    pub fn requests(&self) -> Result<Vec<Request>> {
        self.clone().take_requests()
    }

    /// [`Self::requests`], which are then left out of later answers.
    pub fn take_requests(&mut self) -> Result<Vec<Request>> {
        let mut file = File::open(&self.log)?;
        file.seek(SeekFrom::Start(self.offset))?;
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        self.offset += text.rfind('\n').map_or(0, |end| end as u64 + 1);
        Ok(text
            .lines()
            // Only a line that is still being written fails to parse.
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|event| self.user.as_deref().is_none_or(|user| made_by(event, user)))
            .map(|event| Request::from_event(&event))
            .filter(|request| !self.ignored.contains(&request.resource.as_str()))
            .collect())
    }

    /// The requests that tried to change something, whether or not they did.
    pub fn writes(&self) -> Result<Vec<Request>> {
        Ok(self.requests()?.into_iter().filter(Request::is_write).collect())
    }
}

fn made_by(event: &Value, user: &str) -> bool {
    event["user"]["username"] == user || event["impersonatedUser"]["username"] == user
}

/// One request. A part that does not apply is empty.
#[derive(Clone, PartialEq, Eq)]
pub struct Request {
    /// get, list, watch, create, update, patch, delete or deletecollection.
    pub verb: String,
    /// The path and the query.
    pub uri: String,
    /// The plural name, such as deployments.
    pub resource: String,
    /// Such as status.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The answer's HTTP status.
    pub code: u64,
}

impl Request {
    fn from_event(event: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let object = &event["objectRef"];
        Self {
            verb: text(&event["verb"]),
            uri: text(&event["requestURI"]),
            resource: text(&object["resource"]),
            subresource: text(&object["subresource"]),
            namespace: text(&object["namespace"]),
            name: text(&object["name"]),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
        }
    }

    /// Whether it tried to change something. A dry run does not.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && !self.uri.contains("dryRun=")
    }
}

/// One line, so that a failed assertion lists requests legibly.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} -> {}", self.verb, self.uri, self.code)
    }
}
