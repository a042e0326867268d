//! The grid, the filter, and a set's batches.

use super::*;

#[test]
fn problems_come_first_and_the_filter_narrows_rows_and_columns() {
    let mut labelled = object(Kind::TargetCluster, "a", json!({}), json!({}));
    labelled.set(&["metadata", "labels", "env"], "prod");
    let store = store([
        labelled,
        set("cni", json!({}), status("")),
        set("dns", json!({}), status("ClustersFailed: b")),
        member("cni", "a", ""),
        member("cni", "ab", ""),
        member("dns", "a", ""),
        member("dns", "b", "TimedOut: slow"),
        addon("fine", ""),
        addon("stuck", "HookFailed: job"),
    ]);
    let phrases = [
        "2 failed 4 ready",
        "davit retry addonset/ns/dns",
        "Cluster dns cni b Failed v1 a Ready v1 Ready v1 ab Ready v1 Single Addons",
        "stuck ns Failed",
        "davit retry ns/stuck",
        "fine ns Ready",
    ];
    assert_reads(&render(&store, "/"), &phrases);
    assert_reads(&render(&store, "/?problems=1"), &["Cluster dns b Failed v1 Single Addons"]);
    assert_reads(&render(&store, "/?q=env%3Dprod+CNI"), &["Cluster cni a Ready v1 This page"]);
    assert_reads(&render(&store, "/?q=ns/a"), &["Cluster cni dns a Ready v1 Ready v1 This page"]);
    assert_reads(&render(&store, "/?q=absent"), &["Nothing matches the filter"]);
}

#[test]
fn twenty_thousand_cells_make_a_small_page_quickly() {
    let sets = (0..20).map(|index| set(&format!("s{index}"), json!({}), status("")));
    let addons =
        (0..20_000).map(|index| member(&format!("s{}", index % 20), &format!("c{}", index / 20), ""));
    let mut store = store(sets.chain(addons));
    store.apply(Update::Applied(Kind::Addon, member("s7", "c999", "TimedOut: slow")));

    let started = Instant::now();
    let page = render(&store, "/");
    // An unoptimised build on a busy machine stays far below this.
    assert!(started.elapsed() < Duration::from_secs(5), "{:?}", started.elapsed());
    assert_reads(&page, &["1 failed 19999 ready", "Cluster s7 s0", "c999 Failed", "1 to 100 of 1000"]);
    assert_eq!(page.matches("class=\"cell ").count(), 2000);
    assert!(page.len() < 300_000, "{} bytes", page.len());
    assert_reads(&render(&store, "/?page=99"), &["901 to 1000 of 1000"]);
}

#[test]
fn a_set_shows_its_batches_the_end_of_its_soak_and_closed_windows() {
    let progress = json!({"batch": 1, "batches": 3, "passed": ["a"], "moving": [{"name": "b"}, {"name": "c"}], "healthySince": NOW});
    let soaking = json!({
        "reason": "Soaking: it has to stay healthy until 2026-01-01T00:30:00Z",
        "clusters": 4, "outdated": ["d"], "rollout": progress,
    });
    let plan = json!({"batches": [{"clusters": 1}, {"clusters": 2}], "soak": "10m"});
    let window = json!({"windows": [{"kind": "Allow", "schedule": "0 2 * * *", "duration": "1h"}]});
    let others = [set("dns", plan, soaking), object(Kind::TargetCluster, "d", window, json!({}))];
    let store =
        store(["a", "b", "c", "d"].map(|cluster| member("dns", cluster, "")).into_iter().chain(others));
    let phrases = [
        "batch 2 of 3",
        "The soak ends 2026-01-01T00:30:00Z",
        "Batch 1 Passed a 1 cluster · soak 10m",
        "Batch 2 Soaking b c 2 clusters",
        "Batch 3 Planned d 1 cluster",
        "Closed opens 2026-01-01T02:00:00Z d",
    ];
    assert_reads(&render(&store, "/sets/ns/dns"), &phrases);
}

#[test]
fn a_halted_set_quotes_its_failed_cluster_and_a_long_plan_is_cut_around_the_current_batch() {
    let names: Vec<_> = (0..100).map(|index| format!("c{index}")).collect();
    let mut halted = status("ClustersFailed: it failed on c50");
    halted["rollout"] =
        json!({"batch": 50, "batches": 100, "passed": names[..50], "moving": [{"name": "c50"}]});
    (halted["clusters"], halted["outdated"]) = (json!(100), json!(names[51..]));
    let plan = json!({"batches": [{"clusters": 1}]});
    let store = store([set("dns", plan, halted), member("dns", "c50", "RolledBack: no such image")]);
    let phrases = [
        "Why it halted",
        "c50 : RolledBack: no such image",
        "44 earlier Batch 45",
        "Batch 51 Halted c50",
        "44 more",
    ];
    assert_reads(&render(&store, "/sets/ns/dns"), &phrases);
}
