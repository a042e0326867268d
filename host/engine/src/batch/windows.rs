//! A TargetCluster's maintenance windows: whether a new revision may start now, and if not, when.

use chrono::DateTime;
use chrono_tz::Tz;
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use davit_api::{MaintenanceWindow, Problem, Reason, WindowKind, keys};
use jiff::Timestamp;

/// How many openings and closings are followed in the search for a time that is allowed.
const MAX_STEPS: usize = 400;

/// Why no new revision may start.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Closed {
    /// One may start at this time.
    Until(Timestamp),
    /// The search ended at this time, and the windows may never allow anything.
    Beyond(Timestamp),
    /// A window that cannot be read may be a Deny.
    Invalid(String),
}

impl Closed {
    /// When to look again.
    pub(crate) fn requeue_at(&self) -> Option<Timestamp> {
        match self {
            Self::Until(time) | Self::Beyond(time) => Some(*time),
            Self::Invalid(_) => None,
        }
    }

    /// `kind` is that of the resource that waits.
    pub(crate) fn problem(&self, cluster: &str, kind: &str) -> Problem {
        let state = match self {
            Self::Until(time) => format!("is closed until {time}"),
            Self::Beyond(_) => "is closed, and no time was found at which it opens".into(),
            Self::Invalid(cause) => format!("counts as closed, as {cause}"),
        };
        Reason::WindowClosed.because(format!(
            "the maintenance window of {cluster} {state}; to go on now, annotate the {kind} with a new value of {}",
            keys::SKIP_WINDOW
        ))
    }
}

/// None if a new revision may start at `now`.
pub fn closed(windows: &[MaintenanceWindow], now: Timestamp) -> Option<Closed> {
    let windows = match parse(windows, now) {
        Ok(windows) => windows,
        Err(cause) => return Some(Closed::Invalid(cause)),
    };
    let of_kind = |kind| windows.iter().filter(move |window| window.kind == kind);
    let timestamp = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
    let mut time = now.as_second();
    for _ in 0..MAX_STEPS {
        let denied_until = of_kind(WindowKind::Deny).filter_map(|window| window.end_if_open(time)).max();
        let allowed_from = of_kind(WindowKind::Allow).map(|window| window.open_from(time)).min();
        match denied_until.max(allowed_from) {
            Some(later) if later > time => time = later,
            _ => return (time > now.as_second()).then(|| Closed::Until(timestamp(time))),
        }
    }
    Some(Closed::Beyond(timestamp(time)))
}

/// Says what is wrong with the first window that cannot be used.
pub(crate) fn check(windows: &[MaintenanceWindow], now: Timestamp) -> Result<(), String> {
    parse(windows, now).map(drop)
}

fn parse(windows: &[MaintenanceWindow], now: Timestamp) -> Result<Vec<Window>, String> {
    let parsed = windows.iter().map(|window| Window::parse(window, now));
    parsed
        .enumerate()
        .map(|(index, it)| it.map_err(|cause| format!("spec.windows[{index}] {cause}")))
        .collect()
}

/// Its times are seconds since the epoch.
struct Window {
    kind: WindowKind,
    schedule: Cron,
    zone: Tz,
    duration: i64,
}

impl Window {
    fn parse(window: &MaintenanceWindow, now: Timestamp) -> Result<Self, String> {
        let MaintenanceWindow { kind, schedule, duration, time_zone } = window;
        // As in Vixie cron, a time of day that the clocks skip comes just after, and one that they repeat, once.
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard);
        let bad_schedule = |cause: &dyn std::fmt::Display| {
            format!("has the schedule {schedule:?} ({cause}); write five fields, such as \"0 2 * * 6\"")
        };
        let zone = if time_zone.is_empty() { Ok(Tz::UTC) } else { time_zone.parse() };
        let parsed = Self {
            kind: *kind,
            schedule: parser.build().parse(schedule).map_err(|error| bad_schedule(&error))?,
            zone: zone
                .map_err(|_| format!("has the timeZone {time_zone:?}; name one such as Europe/Berlin"))?,
            duration: duration.0.as_secs().try_into().unwrap_or(i64::MAX),
        };
        if parsed.duration == 0 {
            return Err("has a duration under 1s, and so is never open".into());
        }
        parsed
            .opening_after(now.as_second())
            .map(|_| parsed)
            .ok_or_else(|| bad_schedule(&"no date matches it"))
    }

    fn local(&self, time: i64) -> Option<DateTime<Tz>> {
        Some(DateTime::from_timestamp(time, 0)?.with_timezone(&self.zone))
    }

    fn opening_after(&self, time: i64) -> Option<i64> {
        Some(self.schedule.find_next_occurrence(&self.local(time)?, false).ok()?.timestamp())
    }

    fn end_if_open(&self, time: i64) -> Option<i64> {
        let opened = self.schedule.find_previous_occurrence(&self.local(time)?, true).ok()?;
        Some(opened.timestamp().saturating_add(self.duration)).filter(|end| time < *end)
    }

    /// The first moment from `time` on at which it is open.
    fn open_from(&self, time: i64) -> i64 {
        if self.end_if_open(time).is_some() { time } else { self.opening_after(time).unwrap_or(i64::MAX) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn window(kind: &str, schedule: &str, duration: &str, zone: &str) -> MaintenanceWindow {
        serde_json::from_value(
            json!({"kind": kind, "schedule": schedule, "duration": duration, "timeZone": zone}),
        )
        .unwrap()
    }

    /// Times are in UTC, to the minute.
    fn state(windows: &[MaintenanceWindow], now: &str) -> String {
        match closed(windows, format!("{now}:00Z").parse().unwrap()) {
            None => "open".into(),
            Some(Closed::Until(time)) => time.strftime("%FT%R").to_string(),
            Some(Closed::Beyond(_)) => "never".into(),
            Some(Closed::Invalid(cause)) => cause,
        }
    }

    #[test]
    fn a_window_includes_its_start_and_not_its_end() {
        let saturday = [window("Allow", "0 2 * * 6", "4h", "")];
        assert_eq!(state(&[], "2027-01-02T01:59"), "open");
        assert_eq!(state(&saturday, "2027-01-02T01:59"), "2027-01-02T02:00");
        assert_eq!(state(&saturday, "2027-01-02T02:00"), "open");
        assert_eq!(state(&saturday, "2027-01-02T05:59"), "open");
        assert_eq!(state(&saturday, "2027-01-02T06:00"), "2027-01-09T02:00");
    }

    #[test]
    fn a_deny_wins_and_any_one_allow_is_enough() {
        let freeze = window("Deny", "0 0 20 12 *", "339h", "");
        let windows =
            [window("Allow", "0 2 * * *", "2h", ""), window("Allow", "0 14 * * *", "1h", ""), freeze];
        assert_eq!(state(&windows, "2026-12-19T14:30"), "open");
        assert_eq!(state(&windows, "2026-12-19T15:00"), "2027-01-03T03:00");
        assert_eq!(state(&windows[2..], "2026-12-19T15:00"), "open");
        assert_eq!(state(&[window("Deny", "* * * * *", "1h", "")], "2027-01-01T00:00"), "never");
    }

    #[test]
    fn a_window_follows_the_local_clock_and_keeps_its_length_when_that_changes() {
        let nightly = [window("Allow", "30 2 * * *", "1h", "Europe/Berlin")];
        assert_eq!(state(&nightly, "2027-03-27T00:00"), "2027-03-27T01:30");
        // That night has no 02:30, so it opens at 03:00.
        assert_eq!(state(&nightly, "2027-03-28T00:00"), "2027-03-28T01:00");
        assert_eq!(state(&nightly, "2027-03-28T01:00"), "open");
        assert_eq!(state(&nightly, "2027-03-28T01:59"), "open");
        assert_eq!(state(&nightly, "2027-03-28T02:00"), "2027-03-29T00:30");
        // That night has two, and it opens at the first.
        assert_eq!(state(&nightly, "2027-10-31T00:00"), "2027-10-31T00:30");
        assert_eq!(state(&nightly, "2027-10-31T01:15"), "open");
        assert_eq!(state(&nightly, "2027-10-31T01:30"), "2027-11-01T01:30");
        assert_eq!(state(&nightly, "2027-10-31T01:45"), "2027-11-01T01:30");
    }

    #[test]
    fn a_window_that_cannot_be_used_is_named_and_allows_nothing() {
        for (bad, word) in [
            (window("Deny", "0 25 * * *", "1h", ""), "five fields"),
            (window("Deny", "0 0 2 * * *", "1h", ""), "five fields"),
            (window("Allow", "0 0 30 2 *", "1h", ""), "no date"),
            (window("Deny", "0 2 * * *", "1h", "Berlin"), "Europe/Berlin"),
            (window("Allow", "0 2 * * *", "0s", ""), "never open"),
        ] {
            let cause = state(&[window("Allow", "* * * * *", "1h", ""), bad], "2027-01-01T00:00");
            assert!(cause.starts_with("spec.windows[1]") && cause.contains(word), "{cause}");
        }
    }
}
