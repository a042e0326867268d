//! The TargetClusters, with what keeps the host from reaching or changing each.

use askama::Template;
use askama::filters::HtmlSafe;
use davit_api::{Condition, ConditionStatus, TargetCluster};
use davit_engine::batch::{Closed, closed};
use jiff::Timestamp;

use super::Context;
use super::notices::Notice;
use crate::ui::advice::{Advice, Commands};
use crate::ui::location::filtered;
use crate::ui::parts::{Badge, Filter, Pager, Time, Tone};
use crate::ui::store::Kind;
use crate::view::ClusterView;

#[derive(Template)]
#[template(path = "ui/clusters.html")]
struct ClustersPage<'a> {
    filter: Filter<'a>,
    rows: Vec<Row<'a>>,
    pager: Pager,
}

struct Row<'a> {
    cluster: &'a ClusterView,
    badge: Badge<'a>,
    window: Option<Window>,
    last_contact: Option<Time>,
    problems: Vec<&'a Condition>,
    advice: Option<Advice>,
}

/// A maintenance window that is closed.
#[derive(PartialEq, Eq, PartialOrd, Ord, Template)]
#[template(
    ext = "html",
    source = r#"<span class="badge idle">Closed</span> {% if let Some(time) = opens %}opens {{ Time(**time) }}{% else %}with no time to open{% endif %}"#
)]
pub(super) struct Window {
    opens: Option<Timestamp>,
}

impl HtmlSafe for Window {}

impl Window {
    pub(super) fn closed(cluster: &ClusterView, now: Timestamp) -> Option<Self> {
        closed(&cluster.windows, now).map(|closed| match closed {
            Closed::Until(time) => Self { opens: Some(time) },
            Closed::Beyond(_) | Closed::Invalid(_) => Self { opens: None },
        })
    }
}

pub(super) fn render<'a>(context: &Context<'a>) -> askama::Result<String> {
    let Context { snapshot, location, commands, now } = context;
    if snapshot.clusters.is_empty() {
        let add = ["davit", "cluster", "add", "NAME", "--target-context", "CONTEXT"];
        let text =
            "Addons without a clusterName install on the hub itself. To reach another cluster, enrol it.";
        let advice = vec![commands.line("Enrol a cluster of your kubeconfig", &add)];
        let empty = Notice::new(Tone::Idle, "There are no TargetClusters yet", text, advice);
        return if snapshot.has_all(Kind::TargetCluster) { empty.render() } else { Ok(String::new()) };
    }
    let filter = Filter::new(location, "Filter by name, label, version or state");
    let mut clusters: Vec<_> = snapshot.clusters.iter().map(|it| (badge(it), it.as_ref())).collect();
    clusters.retain(|(badge, it)| {
        let name = format!("{}/{}", it.namespace, it.name);
        filter.admits(badge.tone, &[&name, &it.labels.join(" "), &it.status.kubernetes_version, badge.word])
    });
    clusters.sort_by_key(|(badge, _)| badge.tone);
    let pager = Pager::cut(&mut clusters, location, "page");
    let row = |(badge, cluster): (Badge<'a>, &'a ClusterView)| Row {
        cluster,
        badge,
        window: Window::closed(cluster, *now),
        last_contact: cluster.status.last_contact.as_ref().map(|time| Time(time.0)),
        problems: problems(cluster).collect(),
        advice: advice(commands, cluster),
    };
    ClustersPage { filter, rows: clusters.into_iter().map(row).collect(), pager }.render()
}

/// Workloads that are rolling out are no problem of the cluster.
fn problems(cluster: &ClusterView) -> impl Iterator<Item = &Condition> {
    let conditions = cluster.status.conditions.iter();
    conditions
        .filter(|it| it.status == ConditionStatus::False && it.kind != TargetCluster::RESOURCES_UP_TO_DATE)
}

fn badge(cluster: &ClusterView) -> Badge<'_> {
    match (cluster.status.condition(TargetCluster::REACHABLE).map(|it| it.status), problems(cluster).next()) {
        (Some(ConditionStatus::False), _) => Badge::new(Tone::Bad, "Unreachable"),
        (_, Some(problem)) => Badge::new(Tone::Warn, &problem.reason),
        _ if cluster.paused => Badge::new(Tone::Warn, "Paused"),
        (Some(ConditionStatus::True), _) => Badge::new(Tone::Good, "Reachable"),
        _ => Badge::new(Tone::Busy, "Connecting"),
    }
}

fn advice(commands: &Commands, cluster: &ClusterView) -> Option<Advice> {
    let ClusterView { namespace, name, .. } = cluster;
    let Some(problem) = problems(cluster).next() else {
        return cluster.paused.then(|| commands.resume_cluster(namespace, name));
    };
    Some(match problem.reason.as_str() {
        "KubeconfigMissing" | "InvalidKubeconfig" | "Unauthorized" => commands.line(
            "Enrol it again, with new credentials",
            &["davit", "cluster", "add", name, "-n", namespace, "--target-context", "CONTEXT"],
        ),
        word if word == "InvalidSpec" || problem.kind == TargetCluster::WINDOWS_VALID => {
            commands.kubectl("Correct its spec", &["edit", "targetcluster", name, "-n", namespace])
        }
        _ => commands.kubectl("See its events", &["describe", "targetcluster", name, "-n", namespace]),
    })
}
