//! Runs seeds on all cores. `make simulate` starts it.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use clap::Parser;
use davit_simulator::{Detail, Invariant, Plan, Violation, check, explain, replay, shrink};
use jiff::SignedDuration;
use parking_lot::Mutex;

/// Runs Davit's reconcilers under random disturbances, and checks the manual's promises.
#[derive(Parser)]
struct Arguments {
    /// How many seeds to run [default: 10000, or as many as --length allows]
    #[arg(long)]
    seeds: Option<u64>,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Stop after this long, such as 10m
    #[arg(long)]
    length: Option<SignedDuration>,
    /// Run only this seed, and print its timeline
    #[arg(long, conflicts_with_all = ["seeds", "from", "length"])]
    seed: Option<u64>,
    /// Go on after a failure, and tally the failures by the rule that they break
    #[arg(long)]
    keep_going: bool,
    /// With --keep-going: how many shrunk plans to print for each rule
    #[arg(long, default_value_t = 1)]
    examples: usize,
    /// Show the core's log in timelines
    #[arg(long)]
    log: bool,
    /// How many seeds run at once [default: one for each core]
    #[arg(long)]
    jobs: Option<usize>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let detail = if arguments.log { Detail::Log } else { Detail::Writes };
    let failures = match arguments.seed {
        Some(seed) => show(seed, detail),
        None => search(&arguments),
    };
    let Some((seed, violation)) = failures.first_key_value() else { return ExitCode::SUCCESS };
    if arguments.keep_going {
        tally(&failures, arguments.examples);
    } else {
        print!("{}", explain(*seed, violation, detail));
    }
    ExitCode::FAILURE
}

/// Prints the timeline of a seed that passes.
fn show(seed: u64, detail: Detail) -> BTreeMap<u64, Violation> {
    let plan = Plan::draw(seed);
    match replay(&plan, detail) {
        (Ok(()), timeline) => {
            println!("{plan}\n{}\n\nseed {seed} passes", timeline.join("\n"));
            BTreeMap::new()
        }
        (Err(violation), _) => [(seed, violation)].into(),
    }
}

fn search(arguments: &Arguments) -> BTreeMap<u64, Violation> {
    let count = arguments.seeds.unwrap_or(if arguments.length.is_some() { u64::MAX } else { 10_000 });
    let jobs = arguments.jobs.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
    let (start, taken, is_stopped) = (Instant::now(), AtomicU64::new(0), AtomicBool::new(false));
    let failures = Mutex::new(BTreeMap::new());
    let next_seed = || {
        let is_late = arguments.length.is_some_and(|length| start.elapsed() >= length.unsigned_abs());
        if is_late || is_stopped.load(Ordering::Relaxed) {
            return None;
        }
        let index = taken.fetch_add(1, Ordering::Relaxed);
        (index < count).then(|| arguments.from.wrapping_add(index))
    };
    std::thread::scope(|scope| {
        for _ in 0..jobs.max(1) {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    if let Err(violation) = check(&Plan::draw(seed)) {
                        // A long search can be cut short without losing what it has found.
                        println!("seed {seed} fails: {}", violation.rule);
                        failures.lock().insert(seed, violation);
                        is_stopped.fetch_or(!arguments.keep_going, Ordering::Relaxed);
                    }
                }
            });
        }
    });
    let (ran, failures) = (taken.into_inner().min(count), failures.into_inner());
    println!("{ran} seeds from {} in {:.1?}: {} failed", arguments.from, start.elapsed(), failures.len());
    failures
}

fn tally(failures: &BTreeMap<u64, Violation>, examples: usize) {
    let mut by_rule: BTreeMap<(Invariant, &str), Vec<_>> = BTreeMap::new();
    for (seed, violation) in failures {
        by_rule.entry((violation.invariant, violation.rule)).or_default().push((*seed, violation));
    }
    for ((invariant, rule), failures) in by_rule {
        println!("\n{:>6}  {invariant:?}: {rule}", failures.len());
        for (seed, violation) in failures.into_iter().take(examples) {
            let plan = shrink(Plan::draw(seed), violation);
            let violation = check(&plan).err().unwrap_or_else(|| violation.clone());
            print!("seed {seed}: {}\n{plan}", violation.detail);
        }
    }
}
