//! Agreement with the verdicts in the tests of Argo CD and kstatus.

use std::fs;
use std::io::Write;
use std::path::Path;

use crate::health::HealthStatus::{Degraded, Healthy, Progressing, Suspended};
use crate::health::{HealthStatus, judge};

/// The cases where Argo CD and kstatus disagree, and Davit does not take the verdict in the corpus.
/// docs/health.md gives the reasons.
const CHOICES: [(&str, HealthStatus); 5] = [
    ("kstatus-podCompletedFailed.yaml", Degraded),
    ("kstatus-podUnschedulable.yaml", Progressing),
    ("kstatus-jobInProgress.yaml", Progressing),
    ("kstatus-serviceLBok.yaml", Progressing),
    ("kstatus-SuspendedJobConditions.yaml", Suspended),
];

#[test]
fn verdicts_agree_with_argo_cd_and_kstatus_but_for_the_documented_choices() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus/health");
    let Ok(table) = fs::read_to_string(corpus.join("expected.tsv")) else {
        // Unlike `eprintln!`, this is not captured.
        return writeln!(std::io::stderr(), "SKIPPED: no health corpus in {}", corpus.display()).unwrap();
    };
    let rows: Vec<Vec<_>> = table.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    assert!(!rows.is_empty());
    let disagreements = rows.iter().filter_map(|row| {
        let (file, upstream) = (row[0], row[3]);
        let expected = match (CHOICES.iter().find(|(name, _)| *name == file), upstream) {
            (Some((_, choice)), _) => *choice,
            // Argo CD has no rule for a custom kind, and kstatus then finds nothing wrong.
            (_, "Healthy" | "Current" | "nil") => Healthy,
            (_, "Progressing" | "InProgress" | "Terminating") => Progressing,
            (_, "Degraded" | "Failed") => Degraded,
            (_, "Suspended") => Suspended,
            _ => panic!("{file} has the unknown verdict {upstream}"),
        };
        let mut json = davit_yaml::value(&fs::read(corpus.join(file)).unwrap()).unwrap();
        json["metadata"]["name"] = "some-have-none".into();
        let verdict = judge(&json.try_into().unwrap(), &[]);
        (verdict.status != expected).then(|| format!("{file}: expected {expected:?}, got {verdict:?}"))
    });
    assert_eq!(disagreements.collect::<Vec<_>>(), [""; 0]);
}
