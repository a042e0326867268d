//! One field of an object, and the checks that most rules are made of.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use serde_json::Value;

use super::format::Format;
use crate::schema::suggestion;

/// A field that is absent, or has the wrong type, passes every check but [`Self::required`]. The schema finds
/// wrong types.
#[derive(Clone)]
pub(super) struct Field<'a> {
    pub(super) value: &'a Value,
    /// The minor version of the server.
    pub(super) minor: u32,
    path: String,
    found: &'a RefCell<Vec<String>>,
}

impl<'a> Field<'a> {
    pub(super) fn root(value: &'a Value, minor: u32, found: &'a RefCell<Vec<String>>) -> Self {
        Self { value, minor, path: String::new(), found }
    }

    /// The field at a path such as `template.spec`.
    pub(super) fn get(&self, path: &str) -> Self {
        let value = path.split('.').fold(self.value, |parent, key| &parent[key]);
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { value, path: [&self.path, dot, path].concat(), ..*self }
    }

    /// The field at `path`, unless it is absent.
    pub(super) fn find(&self, path: &str) -> Option<Self> {
        let is_absent = path.split('.').fold(self.value, |parent, key| &parent[key]).is_null();
        (!is_absent).then(|| self.get(path))
    }

    /// The items of the list at `path`.
    pub(super) fn each(&self, path: &str) -> Vec<Self> {
        self.find(path).map(|list| list.items()).unwrap_or_default()
    }

    pub(super) fn items(&self) -> Vec<Self> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(|(index, value)| self.child(index, value)).collect()
    }

    pub(super) fn entries(&self) -> Vec<(&'a str, Self)> {
        let entries = self.value.as_object().into_iter().flatten();
        entries.map(|(key, value)| (key.as_str(), self.child(key, value))).collect()
    }

    fn child(&self, key: impl Display, value: &'a Value) -> Self {
        Self { value, path: format!("{}[{key}]", self.path), ..*self }
    }

    pub(super) fn text(&self) -> &'a str {
        self.value.as_str().unwrap_or_default()
    }

    /// The text of a direct child.
    pub(super) fn text_of(&self, key: &str) -> &'a str {
        self.value[key].as_str().unwrap_or_default()
    }

    pub(super) fn integer(&self) -> Option<i64> {
        self.value.as_i64()
    }

    /// The server does not tell an empty text or list from an absent one.
    pub(super) fn is_set(&self) -> bool {
        is_set(self.value)
    }

    pub(super) fn is_empty_list(&self) -> bool {
        self.value.as_array().is_some_and(Vec::is_empty)
    }

    pub(super) fn has(&self, key: &str) -> bool {
        is_set(&self.value[key])
    }

    pub(super) fn fail_if(&self, is_wrong: bool, message: impl Display) -> &Self {
        if is_wrong {
            let (line, mut found) = (format!("{}: {message}", self.path), self.found.borrow_mut());
            if !found.contains(&line) {
                found.push(line);
            }
        }
        self
    }

    pub(super) fn required(&self) -> &Self {
        self.fail_if(!self.is_set(), "required")
    }

    /// `when` completes "must not be set".
    pub(super) fn forbidden_if(&self, applies: bool, when: &str) -> &Self {
        self.fail_if(applies && self.is_set(), format_args!("must not be set {when}"))
    }

    pub(super) fn is(&self, format: Format) -> &Self {
        let text = self.text();
        self.fail_if(!text.is_empty() && !format.accepts(text), format_args!("must be {format}"))
    }

    pub(super) fn one_of(&self, choices: &[&str]) -> &Self {
        let text = self.text();
        if text.is_empty() || choices.contains(&text) {
            return self;
        }
        let hint = match choices.iter().find(|choice| choice.eq_ignore_ascii_case(text)) {
            Some(meant) => format!(" (did you mean `{meant}`?)"),
            None => suggestion(text, choices),
        };
        self.fail_if(true, format_args!("must be one of {}{hint}", choices.join(", ")))
    }

    pub(super) fn at_least(&self, least: i64) -> &Self {
        self.fail_if(self.integer().is_some_and(|it| it < least), format_args!("must be at least {least}"))
    }

    pub(super) fn within(&self, range: RangeInclusive<i64>) -> &Self {
        let is_outside = self.integer().is_some_and(|it| !range.contains(&it));
        self.fail_if(is_outside, format_args!("must be between {} and {}", range.start(), range.end()))
    }

    /// A port's number or name.
    pub(super) fn port(&self) -> &Self {
        self.within(1..=65535).is(Format::PortName)
    }

    pub(super) fn protocol(&self) -> &Self {
        self.one_of(&["TCP", "UDP", "SCTP"])
    }

    /// A count of pods, or a percentage of at most 100.
    pub(super) fn count_or_percentage(&self) -> &Self {
        let is_over = self.percentage().is_some_and(|percent| percent > 100);
        self.at_least(0).is(Format::Percentage).fail_if(is_over, "must be at most 100%")
    }

    pub(super) fn is_zero(&self) -> bool {
        self.integer().or_else(|| self.percentage()) == Some(0)
    }

    fn percentage(&self) -> Option<i64> {
        self.text().strip_suffix('%')?.parse().ok()
    }

    pub(super) fn exactly_one_of(&self, keys: &[&str]) -> &Self {
        let count = keys.iter().filter(|key| self.has(key)).count();
        self.fail_if(count != 1, format_args!("must have exactly one of {}", keys.join(", ")))
    }
}

fn is_set(value: &Value) -> bool {
    !(value.is_null() || value.as_str() == Some("") || value.as_array().is_some_and(Vec::is_empty))
}

/// Refuses each of `items` whose `key` repeats that of an earlier one.
pub(super) fn unique(items: &[Field], key: &str) {
    let mut seen = BTreeSet::new();
    for item in items.iter().filter(|item| item.has(key)) {
        item.get(key).fail_if(!seen.insert(item.value[key].to_string()), "must be unique");
    }
}

/// Like [`unique`], for the number at `key` together with the protocol.
pub(super) fn unique_ports(ports: &[Field], key: &str) {
    let mut seen = BTreeSet::new();
    for port in ports {
        let Some(number) = port.value[key].as_i64().filter(|number| *number != 0) else { continue };
        let protocol = if port.has("protocol") { port.text_of("protocol") } else { "TCP" };
        port.get(key).fail_if(!seen.insert((number, protocol)), "must be unique for its protocol");
    }
}
