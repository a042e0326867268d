//! The conditions that a TargetCluster has only while something is wrong with a cluster that answers.

use davit_api::{Condition, Reason, TargetCluster, TargetClusterStatus};
use davit_engine::ports::Event;
use davit_engine::text::printable;
use jiff::Timestamp;

use crate::client::version;

const MAX_MESSAGE_LENGTH: usize = 1000;

/// Sets or removes `VersionSupported` and `WithinMemoryLimit`. Returns an event for each that is new.
pub(super) fn update(
    status: &mut TargetClusterStatus,
    memory_excess: Option<String>,
    now: Timestamp,
) -> Vec<Event> {
    let too_old = version::check_target(&status.kubernetes_version);
    let mut events = Vec::new();
    for (kind, reason, message) in [
        (TargetCluster::VERSION_SUPPORTED, Reason::UnsupportedVersion, too_old),
        (TargetCluster::WITHIN_MEMORY_LIMIT, Reason::MemoryLimitExceeded, memory_excess),
    ] {
        let Some(message) = message.map(|message| printable(&message, MAX_MESSAGE_LENGTH)) else {
            status.conditions.retain(|condition| condition.kind != kind);
            continue;
        };
        if status.condition(kind).is_none() {
            events.push(Event::warning(reason, &message));
        }
        let condition = Condition::new(kind, false, reason, message, now);
        status.set_condition(condition.with_generation(status.observed_generation));
    }
    events
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_is_announced_once_and_goes_with_its_cause() {
        let mut status = TargetClusterStatus::default();
        let mut after = |version: &str, excess: Option<&str>, second| {
            status.kubernetes_version = version.into();
            let events = update(&mut status, excess.map(String::from), Timestamp::new(second, 0).unwrap());
            (Vec::from_iter(events.iter().map(|event| event.reason)), status.conditions.clone())
        };
        let (events, conditions) = after("v1.20.6-tke.27", Some("too much"), 1);
        assert_eq!(events, [Reason::UnsupportedVersion, Reason::MemoryLimitExceeded]);
        assert!(conditions[0].message.contains("v1.20.6-tke.27") && conditions[0].message.contains("1.21"));
        assert!(conditions.len() == 2 && !conditions.iter().any(Condition::is_true));
        assert_eq!(after("v1.20.6-tke.27", Some("too much"), 2), (Vec::new(), conditions));
        assert_eq!(after("v1.21.0", None, 3), (Vec::new(), Vec::new()));
    }
}
