//! A `console` block: commands that start with `$ `, each followed by what it prints.
//!
//! The line `…` stands for the rest of the output. A command that does not exit with 0 ends with a line such as
//! `(exit status 1)`.

use std::fmt;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex_lite::Regex;

const REST: &str = "…";

/// What differs from one run to the next.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"\d{4}-\d\d-\d\dT[\d:.]+Z";
    // Kubernetes makes the ends of pods' names from these characters. A table may cut such a name short.
    let pod = "-[b-df-hj-np-tv-xz24-9]{6,10}-[b-df-hj-np-tv-xz24-9]{0,5}";
    let digest = r"\b[0-9a-f]{8,}\b";
    Regex::new(&[time, pod, digest, r"Kubernetes v\S+"].join("|")).expect("a valid pattern")
});

/// What a command printed, on both streams, and how it ended.
#[derive(Default)]
pub(super) struct Outcome {
    lines: Vec<String>,
    pub(super) status: i32,
}

impl Outcome {
    pub(super) fn new(printed: &str, status: i32) -> Self {
        Self { lines: printed.trim_end().lines().map(|line| line.trim_end().into()).collect(), status }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|line| writeln!(f, "{line}"))?;
        if self.status == 0 { Ok(()) } else { writeln!(f, "(exit status {})", self.status) }
    }
}

/// One command, and the outcome that the page shows.
pub(super) struct Step {
    pub(super) command: String,
    pub(super) shown: Outcome,
}

impl Step {
    pub(super) fn only_reads(&self) -> bool {
        let words: Vec<_> = self.command.split(' ').collect();
        matches!(words[..], ["davit", "status" | "history", ..] | ["kubectl", "-n", _, "get", ..])
    }

    pub(super) fn matches(&self, outcome: &Outcome) -> bool {
        let comparable = |lines: &[String]| -> Vec<String> {
            // A column is as wide as its longest cell, which may be one that varies.
            let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
            lines.iter().map(|line| words(&VARYING.replace_all(line, "*"))).collect()
        };
        outcome.status == self.shown.status
            && comparable(&self.abridged(&outcome.lines)) == comparable(&self.shown.lines)
    }

    pub(super) fn update(&mut self, outcome: Outcome) {
        self.shown = Outcome { lines: self.abridged(&outcome.lines), status: outcome.status };
    }

    /// Cuts the lines where the page does.
    fn abridged(&self, lines: &[String]) -> Vec<String> {
        match self.shown.lines.iter().position(|line| line == REST) {
            Some(kept) if lines.len() > kept => [&lines[..kept], &[REST.to_owned()]].concat(),
            _ => lines.to_vec(),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "$ {}\n{}", self.command, self.shown)
    }
}

pub(super) fn parse(block: &str) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for line in block.lines() {
        if let Some(command) = line.strip_prefix("$ ") {
            steps.push(Step { command: command.into(), shown: Outcome::default() });
            continue;
        }
        let shown = &mut steps.last_mut().context("a console block must start with a command")?.shown;
        match line.strip_prefix("(exit status ").and_then(|rest| rest.strip_suffix(')')) {
            Some(status) => shown.status = status.parse()?,
            None => shown.lines.push(line.into()),
        }
    }
    Ok(steps)
}

#[test]
fn only_times_digests_and_the_names_of_pods_may_differ() -> Result<()> {
    let step = parse("$ a\n2026-03-02T09:14:07Z  3f9a1c07be  web-7d9f8b6c54-x2x4z  1.0.0\n")?.remove(0);
    let printed = "2027-01-01T00:00:00Z 81d2e6a4c0 web-5b8c9d7f6-qq7lm 1.0.0\n";
    assert!(step.matches(&Outcome::new(printed, 0)));
    assert!(!step.matches(&Outcome::new(printed, 1)));
    for other in [printed.replace("1.0.0", "1.1.0"), printed.replace("web", "db"), format!("{printed}more")] {
        assert!(!step.matches(&Outcome::new(&other, 0)), "{other}");
    }
    Ok(())
}

#[test]
fn an_update_cuts_the_output_where_the_page_did() -> Result<()> {
    let mut step = parse("$ a\nold\n…\n(exit status 1)\n")?.remove(0);
    assert!(step.matches(&Outcome::new("old\nsecond\nthird\n", 1)));
    step.update(Outcome::new("new\nsecond\nthird\n", 1));
    assert_eq!(step.to_string(), "$ a\nnew\n…\n(exit status 1)\n");
    Ok(())
}
