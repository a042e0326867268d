//! Reduces a plan that fails to one that fails in the same way, and from which nothing can be left out.

use crate::plan::{Disturbance, Plan, Trigger};
use crate::run::{Detail, check, replay};
use crate::violation::Violation;

/// The smallest plan found that breaks the same rule as `violation`.
pub fn shrink(mut plan: Plan, violation: &Violation) -> Plan {
    let fails = |plan: &Plan| check(plan).is_err_and(|other| other.rule == violation.rule);
    while let Some(simpler) = simplifications(&plan).into_iter().find(fails) {
        plan = simpler;
    }
    plan
}

/// The plans that are one step simpler.
fn simplifications(plan: &Plan) -> Vec<Plan> {
    let mut plans = Vec::new();
    let mut add = |change: &dyn Fn(&mut Plan)| {
        let mut simpler = plan.clone();
        change(&mut simpler);
        plans.push(simpler);
    };
    for index in (0..plan.disturbances.len()).rev() {
        add(&|plan| plan.disturbances.drain(index..=index).for_each(drop));
    }
    for feature in &plan.features {
        add(&|plan| plan.features.retain(|other| other != feature));
    }
    for (index, Disturbance { trigger, addon, .. }) in plan.disturbances.iter().enumerate() {
        if *trigger != Trigger::AfterSeconds(1) {
            add(&|plan| plan.disturbances[index].trigger = Trigger::AfterSeconds(1));
        }
        if *addon != 0 {
            add(&|plan| plan.disturbances[index].addon = 0);
        }
    }
    plans
}

/// The report on a seed that has failed: its shrunk plan, that plan's timeline, and what was violated.
pub fn explain(seed: u64, violation: &Violation, detail: Detail) -> String {
    let plan = shrink(Plan::draw(seed), violation);
    let (verdict, timeline) = replay(&plan, detail);
    let violation = verdict.as_ref().err().unwrap_or(violation);
    format!(
        "seed {seed} fails, and shrinks to\n{plan}\n{}\n\nseed {seed}: {violation}\n",
        timeline.join("\n")
    )
}
