//! Plugin files that are added, changed and removed.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use davit_catalog::{Catalog, Observer, Options};
use davit_engine::plugin::Context;

use crate::{Directory, Watched, built, minimal, options, refusals, releases};

#[tokio::test]
async fn releases_are_known_by_content_and_listed_highest_first() {
    let (old, new) = (minimal("1.0.0"), minimal("1.2.0"));
    let directory = Directory::with(&[
        ("a", &old),
        ("b.wasm", &new),
        ("copy.wasm", &new),
        ("c.wasm.tmp", &minimal("9.0.0")),
    ]);
    let snapshot = directory.open().await.now();
    assert_eq!(releases(&snapshot, "minimal"), ["1.2.0", "1.0.0"]);
    let listed = &snapshot.statuses()["minimal"].releases[0];
    assert_eq!(
        (listed.source.as_str(), listed.default_version.as_str()),
        (directory.path("b.wasm").to_str().unwrap(), "v1")
    );
}

#[tokio::test]
async fn of_equal_versions_that_of_the_later_directory_wins() {
    let with_custom_section = [minimal("1.0.0").as_slice(), b"\0\x02\x01a"].concat();
    let directory =
        Directory::with(&[("image/m.wasm", &minimal("1.0.0")), ("volume/m.wasm", &with_custom_section)]);
    let watched = Watched::open(vec![directory.path("image"), directory.path("volume")], options()).await;
    let sources: Vec<_> =
        watched.now().statuses()["minimal"].releases.iter().map(|release| release.source.clone()).collect();
    assert_eq!(
        sources,
        ["volume/m.wasm", "image/m.wasm"].map(|name| directory.path(name).display().to_string())
    );
}

#[tokio::test]
async fn bad_files_are_reported_by_name_and_harm_no_other() {
    let directory = Directory::with(&[
        ("good.wasm", &minimal("1.0.0")),
        ("My Garbage.wasm", b"garbage"),
        ("future.wasm", &built("guests", "future")),
        ("loose/a.yaml", b"a: b"),
        ("README.md", b"no plugin, and not meant as one"),
    ]);
    symlink("nowhere", directory.path("dangling.wasm")).unwrap();
    assert!(
        std::process::Command::new("mkfifo").arg(directory.path("pipe.wasm")).status().unwrap().success()
    );
    let snapshot = directory.open().await.now();
    let expected = [
        ("dangling", "cannot be read"),
        ("future", "davit:addon@2.0.0"),
        ("loose", "neither a plugin.yaml"),
        ("minimal", ""),
        ("my-garbage", "not a WebAssembly component"),
        ("pipe", "not a regular file"),
    ];
    assert_eq!(snapshot.statuses().into_keys().collect::<Vec<_>>(), expected.map(|(name, _)| name));
    for (name, cause) in expected {
        assert!(refusals(&snapshot, name).contains(cause), "{name}: {}", refusals(&snapshot, name));
    }
    assert_eq!(releases(&snapshot, "minimal"), ["1.0.0"]);
}

#[tokio::test]
async fn the_last_good_release_stays_through_a_slow_write() {
    let (directory, next) = (Directory::with(&[("m.wasm", &minimal("1.0.0"))]), minimal("1.2.0"));
    let mut watched = directory.open().await;
    let first = watched.now().releases("minimal").remove(0);
    for (length, cause) in [(0, "it is empty"), (next.len() / 2, "cut short")] {
        fs::write(directory.path("m.wasm"), &next[..length]).unwrap();
        let snapshot = watched.until(|snapshot| refusals(snapshot, "minimal").contains(cause)).await;
        assert!(Arc::ptr_eq(&snapshot.releases("minimal")[0], &first));
    }
    fs::write(directory.path("m.wasm"), next).unwrap();
    let snapshot = watched.until(|snapshot| releases(snapshot, "minimal") == ["1.2.0"]).await;
    assert_eq!(refusals(&snapshot, "minimal"), "");
}

#[tokio::test]
async fn a_directory_may_appear_and_a_file_be_renamed_and_removed() {
    let directory = Directory::with(&[]);
    let mut watched = Watched::open(vec![directory.path("later")], options()).await;
    directory.write("later/a.wasm", minimal("1.0.0"));
    watched.until(|snapshot| !snapshot.releases("minimal").is_empty()).await;

    fs::rename(directory.path("later/a.wasm"), directory.path("later/b.wasm")).unwrap();
    // Indexing panics on a snapshot without the release.
    watched.until(|snapshot| snapshot.statuses()["minimal"].releases[0].source.ends_with("b.wasm")).await;
    fs::remove_dir_all(directory.path("later")).unwrap();
    watched.until(|snapshot| snapshot.statuses().is_empty()).await;
}

#[tokio::test]
async fn config_map_updates_are_loaded_with_no_gap_and_no_refusal() {
    let directory = Directory::with(&[("..0/m.wasm", &minimal("1.0.0"))]);
    symlink("..0", directory.path("..data")).unwrap();
    symlink("..data/m.wasm", directory.path("m.wasm")).unwrap();
    let mut watched = directory.open().await;
    for (number, release) in (1..).zip(["1.2.0", "9.0.0", "1.0.0"]) {
        directory.write(&format!("..{number}/m.wasm"), minimal(release));
        symlink(format!("..{number}"), directory.path("..data_tmp")).unwrap();
        fs::rename(directory.path("..data_tmp"), directory.path("..data")).unwrap();
        fs::remove_dir_all(directory.path(&format!("..{}", number - 1))).unwrap();
        let arrived = |snapshot: &davit_catalog::Snapshot| {
            assert_eq!((snapshot.statuses().len(), refusals(snapshot, "minimal").as_str()), (1, ""));
            releases(snapshot, "minimal") == [release]
        };
        let snapshot = watched.until(arrived).await;
        assert_eq!(
            snapshot.statuses()["minimal"].releases[0].source,
            directory.path("m.wasm").display().to_string()
        );
    }
}

#[tokio::test]
async fn a_file_given_as_a_directory_fails_to_open() {
    let directory = Directory::with(&[("m.wasm", b"")]);
    let error = Catalog::open(vec![directory.path("m.wasm")], options()).await.err().unwrap();
    assert!(
        error.to_string().ends_with("m.wasm: it cannot be listed as a plugin directory: not a directory"),
        "{error}"
    );
}

#[derive(Default)]
struct RecordingObserver(Mutex<Vec<String>>);

impl Observer for RecordingObserver {
    fn called(&self, plugin: &str, export: &'static str, outcome: &'static str, _: Duration) {
        self.0.lock().unwrap().push(format!("{plugin} {export} {outcome}"));
    }

    fn loaded(&self, outcome: &'static str) {
        self.0.lock().unwrap().push(format!("load {outcome}"));
    }
}

#[tokio::test]
async fn loads_and_calls_are_observed_and_an_idle_catalog_does_nothing() {
    let (directory, observer) = (
        Directory::with(&[("m.wasm", &minimal("1.0.0")), ("bad.wasm", b"bad")]),
        Arc::new(RecordingObserver::default()),
    );
    let watched =
        Watched::open(vec![directory.path("")], Options { observer: Some(observer.clone()), ..options() })
            .await;
    watched.now().releases("minimal")[0].render(&Context::default()).await.unwrap();
    tokio::time::sleep(Duration::from_millis(1500)).await;
    let mut seen = observer.0.lock().unwrap().clone();
    seen.sort();
    assert_eq!(seen, ["load ok", "load refused", "minimal render ok"]);
    assert!(!watched.0.has_changed().unwrap());
}
