//! The seeds that every test run checks. `make simulate` runs more.

#![cfg(test)]

use std::ops::Range;

use davit_simulator::{Detail, Plan, check, explain, replay};

fn assert_pass(seeds: Range<u64>) {
    for seed in seeds {
        if let Err(violation) = check(&Plan::draw(seed)) {
            panic!("{}", explain(seed, &violation, Detail::Writes));
        }
    }
}

#[test]
fn the_first_seeds_pass() {
    assert_pass(0..40);
}

#[test]
fn the_next_seeds_pass() {
    assert_pass(40..80);
}

/// Each needs a rare order of events. A change to how seeds are drawn gives them other meanings.
#[test]
fn the_seeds_that_have_found_faults_pass() {
    for seed in [2058, 10507, 10710, 11369, 12466, 27446, 28697, 31059, 32354, 32982] {
        assert_pass(seed..seed + 1);
    }
}

#[test]
fn a_seed_gives_the_same_timeline_every_time() {
    for seed in 0..5 {
        let (_, timeline) = replay(&Plan::draw(seed), Detail::Log);
        assert!(
            timeline.iter().any(|line| line.contains("create  Deployment")),
            "seed {seed} installs nothing"
        );
        assert_eq!(replay(&Plan::draw(seed), Detail::Log).1, timeline, "seed {seed}");
    }
}
