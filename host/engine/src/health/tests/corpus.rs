//! Agreement with the verdicts in the tests of Argo CD and kstatus.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::health::HealthStatus::{Degraded, Healthy, Progressing, Suspended};
use crate::health::{HealthStatus, judge, misspelling};
use crate::k8s::Object;

/// The cases where Argo CD and kstatus disagree, and Davit does not take the verdict in the corpus.
/// docs/health.md gives the reasons.
const CHOICES: [(&str, HealthStatus); 5] = [
    ("kstatus-podCompletedFailed.yaml", Degraded),
    ("kstatus-podUnschedulable.yaml", Progressing),
    ("kstatus-jobInProgress.yaml", Progressing),
    ("kstatus-serviceLBok.yaml", Progressing),
    ("kstatus-SuspendedJobConditions.yaml", Suspended),
];

/// The API groups of the projects that have rules, or parts of their names.
const PROJECTS: &str = "gateway.networking.k8s.io coreos.com cert-manager.io certmanager.k8s.io cluster.x-k8s.io rook.io \
    external-secrets.io keda.sh cnpg.io kruise.io strimzi.io elastic.co projectcontour.io rabbitmq.com";

fn corpus() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus")
}

fn read(file: &str) -> Option<String> {
    let path = corpus().join(file);
    // Unlike `eprintln!`, this is not captured.
    let skip =
        |error| writeln!(std::io::stderr(), "SKIPPED: cannot read {}: {error}", path.display()).unwrap();
    fs::read_to_string(&path).map_err(skip).ok()
}

#[test]
fn few_custom_resources_that_argo_cd_calls_degraded_are_healthy_and_few_healthy_ones_are_not() {
    #[derive(Deserialize)]
    struct Case {
        source: String,
        verdict: String,
        object: Object,
    }
    let Some(lines) = read("custom-health.jsonl") else { return };
    let cases: Vec<Case> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.iter().find_map(|it| misspelling(it.object.api_version(), it.object.kind())), None);

    // The share of the cases with a verdict for which Davit is or is not Healthy, and those cases.
    let share = |verdict: &str, is_healthy: bool| {
        let all: Vec<_> = cases.iter().filter(|case| case.verdict == verdict).collect();
        let judged = all.iter().map(|case| (*case, judge(&case.object, &[])));
        let wrong: Vec<_> = judged.filter(|(_, verdict)| (verdict.status == Healthy) == is_healthy).collect();
        println!("{} of {} {verdict} cases differ", wrong.len(), all.len());
        wrong.iter().for_each(|(case, verdict)| println!("  {}: {verdict:?}", case.source));
        (wrong.len() as f64 / all.len() as f64, wrong)
    };
    let ((missed, missed_cases), (false_alarms, _)) = (share("Degraded", true), share("Healthy", false));
    assert!(missed <= 0.30 && false_alarms <= 0.05);
    let has_rules =
        |object: &Object| PROJECTS.split_whitespace().any(|group| object.group().ends_with(group));
    assert!(!missed_cases.iter().any(|(case, _)| has_rules(&case.object)));
}

#[test]
fn verdicts_agree_with_argo_cd_and_kstatus_but_for_the_documented_choices() {
    let Some(table) = read("health/expected.tsv") else { return };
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
        let mut json = davit_yaml::value(&fs::read(corpus().join("health").join(file)).unwrap()).unwrap();
        json["metadata"]["name"] = "some-have-none".into();
        let verdict = judge(&json.try_into().unwrap(), &[]);
        (verdict.status != expected).then(|| format!("{file}: expected {expected:?}, got {verdict:?}"))
    });
    assert_eq!(disagreements.collect::<Vec<_>>(), [""; 0]);
}
