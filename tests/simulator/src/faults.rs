//! Requests that fail. Like a real server's, the message of a failed write quotes what was written.

use std::time::Duration;

use davit_engine::ports::{ClusterError, Write};
use davit_harness::{Destination, Fault, Request, Verb};
use serde_json::Value;

use crate::plan::{Failure, RequestFault, Requests};

/// The Secret that `valuesFrom` names. For a cluster's own, its name follows.
pub(crate) const VALUES_SECRET: &str = "credentials";
/// In the message of every server error.
pub(crate) const SERVER_ERROR: &str = "internal server error";

#[derive(Default)]
pub(crate) struct RequestFaults {
    active: Option<RequestFault>,
    /// How many requests have failed.
    pub(crate) injected: u32,
}

impl RequestFaults {
    pub(crate) fn set(&mut self, fault: Option<RequestFault>) {
        self.active = fault;
    }

    /// Whether the host may be unable to read an Addon or to write its status.
    pub(crate) fn affects_status(&self) -> bool {
        self.active.is_some_and(|fault| match fault.requests {
            Requests::HubReads | Requests::HubWrites => true,
            Requests::ValuesReads => fault.failure == Failure::Unreachable,
            Requests::TargetReads | Requests::TargetWrites => false,
        })
    }

    pub(crate) fn fault_for(&mut self, request: &Request<'_>) -> Option<Fault> {
        let fault = self.active.as_mut().filter(|fault| selects(fault.requests, request))?;
        let failure = fault.failure;
        fault.times -= 1;
        self.active.take_if(|fault| fault.times == 0);
        self.injected += 1;
        let quote = quote(request, self.injected);
        Some(match failure {
            Failure::Refused => Fault::Fail(ClusterError::Refused(format!("a policy denies it{quote}"))),
            Failure::ServerError => Fault::Fail(ClusterError::Transient(format!("{SERVER_ERROR}{quote}"))),
            Failure::Hang => Fault::Hang(Duration::from_secs(30)),
            Failure::LostAnswer => Fault::LoseAnswer(ClusterError::Transient(SERVER_ERROR.into())),
            Failure::Unreachable => Fault::Fail(ClusterError::Unreachable("connection reset".into())),
        })
    }
}

fn selects(requests: Requests, request: &Request<'_>) -> bool {
    match (requests, request.destination, request.verb) {
        (Requests::HubWrites, Destination::Hub, Verb::Write(_))
        | (Requests::TargetWrites, Destination::Target, Verb::Write(_)) => true,
        (_, _, Verb::Write(_)) => false,
        (Requests::HubReads, Destination::Hub, _) | (Requests::TargetReads, Destination::Target, _) => true,
        (Requests::ValuesReads, _, Verb::Read(query) | Verb::Watch(query)) => {
            query.name.as_deref().is_some_and(|name| name.starts_with(VALUES_SECRET))
        }
        _ => false,
    }
}

/// The part of an applied object that has the password, in one of the escapings that servers use.
fn quote(request: &Request<'_>, choice: u32) -> String {
    let (Destination::Target, Verb::Write(Write::Create(sent) | Write::Apply(sent) | Write::DryRun(sent))) =
        (request.destination, request.verb)
    else {
        return String::new();
    };
    let fields = ["/spec/template/spec/containers/0/args/1", "/stringData/password", "/data/password"];
    let Some(text) = fields.iter().find_map(|field| sent.at(field).as_str()) else { return String::new() };
    let json = Value::from(text).to_string();
    // The choice changes slowly, so that a run of failures mostly has one message, as a real one does.
    match (text.len() as u32 + choice / 8) % 4 {
        0 => format!(": {}", json.replace('&', "\\u0026").replace('<', "\\u003c")),
        1 => format!(": {json}"),
        2 => format!(": '{}'", text.replace('\'', "''")),
        _ => format!(": {text}"),
    }
}
