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
