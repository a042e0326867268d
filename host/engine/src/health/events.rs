//! Operand versions, and the events that report changes in an Addon's health.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::{AddonStatus, Condition, ConditionType, OperandVersion, Reason};

use crate::ports::Event;
use crate::text;

/// The API's limit on an event's note.
const MAX_NOTE: usize = 1024;
/// The limit on each quoted message, so that one long message leaves room in the note for other changes.
const MAX_QUOTE: usize = 200;
const MAX_OPERANDS: usize = 64;
/// Room for an image reference with its digest.
const MAX_VERSION: usize = 256;

/// Prepares a plugin's operand versions for the status: sorts them, limits their number and length, and keeps
/// the last one of each name.
pub(crate) fn operand_versions(reported: &[OperandVersion]) -> Vec<OperandVersion> {
    let by_name: BTreeMap<_, _> = reported
        .iter()
        .map(|operand| (text::line(&operand.name, text::MAX_NAME), &operand.version))
        .collect();
    by_name
        .into_iter()
        .filter(|(name, _)| !name.is_empty())
        .take(MAX_OPERANDS)
        .map(|(name, version)| OperandVersion { name, version: text::line(version, MAX_VERSION) })
        .collect()
}

/// The events to send after the status has changed from `old` to `new`. A change of timestamps alone gives
/// none.
pub(crate) fn status_events(old: &AddonStatus, new: &AddonStatus) -> Vec<Event> {
    let versions = version_changes(&old.versions, &new.versions);
    let mut changes: Vec<_> = ConditionType::ALL
        .map(|kind| kind.to_string())
        .iter()
        .filter_map(|kind| condition_change(kind, old.condition(kind), new.condition(kind)))
        .collect();
    changes.extend(related_change(old, new));
    changes.extend(versions.iter().cloned());

    let event = |reason, note: &str| Event::normal(reason, text::line(note, MAX_NOTE));
    let status = (!changes.is_empty()).then(|| event(Reason::OperatorStatusChanged, &changes.join(",")));
    status
        .into_iter()
        .chain(versions.iter().map(|note| event(Reason::OperatorVersionChanged, note)))
        .collect()
}

fn condition_change(kind: &str, old: Option<&Condition>, new: Option<&Condition>) -> Option<String> {
    let quote = |condition: &Condition| format!("{:?}", text::lines(&condition.message, MAX_QUOTE));
    Some(match (old, new) {
        (None, Some(new)) => format!("{kind} set to {} ({})", new.status, quote(new)),
        (Some(_), None) => format!("{kind} was removed"),
        (Some(old), Some(new)) if old.status != new.status => {
            format!("{kind} changed from {} to {} ({})", old.status, new.status, quote(new))
        }
        (Some(old), Some(new)) if old.message != new.message => {
            format!("{kind} message changed from {} to {}", quote(old), quote(new))
        }
        (Some(old), Some(new)) if old.reason != new.reason => {
            format!("{kind} reason changed from {} to {}", old.reason, new.reason)
        }
        _ => return None,
    })
}

fn related_change(old: &AddonStatus, new: &AddonStatus) -> Option<String> {
    let [old, new] = [old, new].map(|status| status.related_objects.iter().collect::<BTreeSet<_>>());
    let parts: Vec<_> = [("gained", new.difference(&old)), ("lost", old.difference(&new))]
        .into_iter()
        .map(|(verb, objects)| {
            (verb, text::listing(objects.map(|it| format!("{}/{}", it.resource, it.name)), " "))
        })
        .filter(|(_, names)| !names.is_empty())
        .map(|(verb, names)| format!("{verb} [{names}]"))
        .collect();
    (!parts.is_empty()).then(|| format!("relatedObjects {}", parts.join(" and ")))
}

fn version_changes(old: &[OperandVersion], new: &[OperandVersion]) -> Vec<String> {
    let [old, new] =
        [old, new].map(|list| list.iter().map(|it| (&it.name, &it.version)).collect::<BTreeMap<_, _>>());
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let change = |name| match (old.get(name), new.get(name)) {
        (None, Some(new)) => Some(format!("version {name:?} set to {new:?}")),
        (Some(old), Some(new)) if old != new => {
            Some(format!("version {name:?} changed from {old:?} to {new:?}"))
        }
        (Some(_), None) => Some(format!("version {name:?} was removed")),
        _ => None,
    };
    names.into_iter().filter_map(change).collect()
}
