//! library-go's worked examples, and the places where Davit departs from it.

use std::time::Duration;

use davit_api::ConditionStatus::{self, False, True, Unknown};
use davit_api::ConditionType::{self, Available, Degraded, Progressing};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{at, reported};
use crate::health::component::{Severity, TimedCondition, sanitise};
use crate::health::union::union;
use crate::plugin::ReportedCondition;

const RECENT: i64 = 2;
const OLD: i64 = 180;

/// A condition and its age in seconds.
type AgedCondition = (ReportedCondition, i64);

fn input(
    letter: char,
    kind: ConditionType,
    status: ConditionStatus,
    age: i64,
    message: &str,
) -> AgedCondition {
    (reported(&format!("Type{letter}"), kind, status, message), age)
}

#[track_caller]
fn check(kind: ConditionType, inputs: &[AgedCondition], expected: (ConditionStatus, &str, &str)) {
    let components: Vec<_> = inputs
        .iter()
        .map(|(condition, age)| {
            let condition = sanitise(std::slice::from_ref(condition)).remove(0);
            let timed = |previous: &[_]| {
                TimedCondition::new(condition.clone(), previous, Duration::from_mins(2), at(0))
            };
            let mut stored = timed(&[]).condition;
            stored.last_transition_time = Time(at(-age));
            timed(&[stored])
        })
        .collect();
    let union = union(kind, &components, Severity::Good);
    assert_eq!((union.status, union.reason.as_str(), union.message.as_str()), expected);
}

fn four(c: ConditionStatus, c_age: i64, d_age: i64) -> [AgedCondition; 4] {
    [
        input('A', Degraded, False, RECENT, ""),
        input('B', Degraded, True, RECENT, "b1\nb2"),
        input('C', Degraded, c, c_age, "c"),
        input('D', Degraded, True, d_age, "d"),
    ]
}

fn four_with_own_inertia(d_age: i64) -> [AgedCondition; 4] {
    let mut inputs = four(True, OLD, d_age);
    inputs[2].0.hold_for = Some(Duration::from_mins(5));
    inputs[3].0.hold_for = Some(Duration::from_mins(1));
    inputs
}

const B_C_D: &str = "TypeBDegraded: b1\nTypeBDegraded: b2\nTypeCDegraded: c\nTypeDDegraded: d";

#[test]
fn no_matching_condition_is_no_data() {
    check(Degraded, &[], (Unknown, "NoData", ""));
    check(Degraded, &[input('A', Available, True, OLD, "a")], (Unknown, "NoData", ""));
}

#[test]
fn a_good_condition_contributes_its_message() {
    check(Degraded, &[input('A', Degraded, False, RECENT, "a")], (False, "AsExpected", "TypeADegraded: a"));
}

#[test]
fn a_recent_fault_is_not_degraded() {
    check(Degraded, &[input('A', Degraded, True, RECENT, "a")], (False, "AsExpected", "TypeADegraded: a"));
}

#[test]
fn an_old_fault_is_degraded() {
    check(Degraded, &[input('A', Degraded, True, OLD, "a")], (True, "TypeA", "TypeADegraded: a"));
}

#[test]
fn several_recent_faults_show_every_message() {
    check(Degraded, &four(False, RECENT, RECENT), (False, "AsExpected", B_C_D));
}

#[test]
fn once_one_fault_is_old_the_recent_ones_are_listed_too() {
    let message = "TypeBDegraded: b1\nTypeBDegraded: b2\nTypeDDegraded: d";
    check(Degraded, &four(False, RECENT, OLD), (True, "TypeB::TypeD", message));
}

#[test]
fn a_longer_inertia_of_its_own_keeps_an_old_fault_from_counting() {
    check(Degraded, &four_with_own_inertia(RECENT), (False, "AsExpected", B_C_D));
}

#[test]
fn one_fault_past_its_own_inertia_names_all_faults() {
    check(Degraded, &four_with_own_inertia(OLD), (True, "TypeB::TypeC::TypeD", B_C_D));
    check(Degraded, &four_with_own_inertia(61), (True, "TypeB::TypeC::TypeD", B_C_D));
}

#[test]
fn progressing_has_no_inertia() {
    check(Progressing, &[input('A', Progressing, True, RECENT, "a")], (True, "TypeA", "TypeAProgressing: a"));
}

#[test]
fn available_has_no_inertia() {
    check(Available, &[input('A', Available, False, RECENT, "a")], (False, "TypeA", "TypeAAvailable: a"));
}

#[test]
fn an_unknown_input_makes_the_union_unknown() {
    let inputs = [input('A', Available, True, RECENT, "a"), input('B', Available, Unknown, RECENT, "b")];
    check(Available, &inputs, (Unknown, "TypeB", "TypeBAvailable: b"));
}

#[test]
fn a_bad_input_outweighs_an_unknown_one_and_gives_its_reason() {
    let mut inputs = [input('A', Available, False, RECENT, "a"), input('B', Available, Unknown, RECENT, "b")];
    inputs[0].0.reason = "Something".into();
    check(Available, &inputs, (False, "TypeA_Something::TypeB", "TypeAAvailable: a\nTypeBAvailable: b"));
}

/// library-go gives `_X`, which the API refuses as a reason.
#[test]
fn a_condition_without_a_component_still_gives_a_valid_reason() {
    let bare = ReportedCondition { reason: "X".into(), ..reported("", Progressing, True, "x") };
    check(Progressing, &[(bare, RECENT)], (True, "Plugin_X", "PluginProgressing: x"));
}

#[test]
fn no_message_at_all_is_all_is_well() {
    check(Degraded, &[input('A', Degraded, False, RECENT, "")], (False, "AsExpected", "All is well"));
}

#[test]
fn a_line_is_repeated_across_conditions_but_not_within_one() {
    let inputs = [input('A', Degraded, False, OLD, "x\ny\nx"), input('B', Degraded, False, OLD, "x")];
    check(Degraded, &inputs, (False, "AsExpected", "TypeADegraded: x\nTypeADegraded: y\nTypeBDegraded: x"));
}
