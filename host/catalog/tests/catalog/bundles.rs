//! Folders and archives, and the engines that render them.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use davit_catalog::Snapshot;
use davit_engine::plugin::Context;

use crate::{Directory, built, options, refusals};

const SETTINGS: &[u8] = b"name: motd\nengine: manifests\n";
const MANIFEST: &[u8] = b"{apiVersion: v1, kind: ConfigMap, metadata: {name: first}}";

fn bundle() -> Directory {
    Directory::with(&[("motd/plugin.yaml", SETTINGS), ("motd/v1/a.yaml", MANIFEST)])
}

fn digest(snapshot: &Snapshot) -> Option<String> {
    Some(snapshot.releases("motd").first()?.digest().to_owned())
}

async fn rendered(snapshot: &Snapshot) -> String {
    let context = Context { version: "v1".into(), ..Context::default() };
    snapshot.releases("motd")[0].render(&context).await.unwrap().objects[0].name().to_owned()
}

#[tokio::test]
async fn a_bundle_waits_for_its_engine_and_is_reloaded_when_its_files_change() {
    let directory = bundle();
    let mut watched = directory.open().await;
    assert!(refusals(&watched.now(), "motd").contains("put manifests.wasm in a directory"));
    directory.write("engine.wasm", built("plugins", "manifests"));
    let first = watched.until(|snapshot| digest(snapshot).is_some()).await;

    for (broken, cause) in [("", "v1/a.yaml: it is empty"), ("a: [", "v1/a.yaml:1:")] {
        directory.write("motd/v1/a.yaml", broken);
        let snapshot = watched.until(|snapshot| refusals(snapshot, "motd").contains(cause)).await;
        assert_eq!(rendered(&snapshot).await, "first");
    }
    directory.write("motd/v1/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: second}}");
    let second = watched.until(|snapshot| digest(snapshot) != digest(&first)).await;
    assert_eq!([rendered(&first).await, rendered(&second).await], ["first", "second"]);
}

#[tokio::test]
async fn an_engine_is_loaded_only_while_a_bundle_names_it() {
    let directory = Directory::with(&[("manifests.wasm", &built("plugins", "manifests"))]);
    let mut watched = directory.open().await;
    assert!(watched.now().statuses().is_empty());

    fs::rename(bundle().path("motd"), directory.path("motd")).unwrap();
    let loaded = |snapshot: &Snapshot| {
        assert_eq!(refusals(snapshot, "motd"), "");
        digest(snapshot).is_some()
    };
    assert_eq!(watched.until(loaded).await.statuses().into_keys().collect::<Vec<_>>(), ["manifests", "motd"]);
    fs::rename(directory.path("motd"), directory.path(".motd")).unwrap();
    watched.until(|snapshot| snapshot.statuses().is_empty()).await;
}

#[tokio::test]
async fn a_new_engine_gives_its_bundles_a_new_digest() {
    let (directory, engine) = (bundle(), built("plugins", "manifests"));
    directory.write("manifests.wasm", &engine);
    let mut watched = directory.open().await;
    let first = digest(&watched.now());
    assert!(first.is_some());
    directory.write("manifests.wasm", [engine.as_slice(), b"\0\x02\x01a"].concat());
    assert_eq!(rendered(&*watched.until(|snapshot| digest(snapshot) != first).await).await, "first");
}

#[tokio::test]
async fn a_folder_and_its_archive_have_one_digest() {
    let directory = bundle();
    directory.write("manifests.wasm", built("plugins", "manifests"));
    assert!(
        Command::new("tar")
            .args(["czf", "motd.tgz", "motd"])
            .current_dir(directory.path(""))
            .status()
            .unwrap()
            .success()
    );
    directory.write("motd/v1/.a.yaml.swp", "an editor's");
    let load = async |name| {
        davit_catalog::load(&directory.path(name), &[directory.path("")], options()).await.unwrap()
    };
    assert_eq!(load("motd").await.digest(), load("motd.tgz").await.digest());
}

#[tokio::test]
async fn links_are_followed_only_within_a_bundle() {
    let directory = bundle();
    directory.write("manifests.wasm", built("plugins", "manifests"));
    directory.write("secret.yaml", MANIFEST);
    for (target, expected) in
        [("v1", "v1 v2"), ("../secret.yaml", "outside the bundle"), (".", "a folder that holds it")]
    {
        symlink(target, directory.path("motd/v2")).unwrap();
        let outcome =
            match davit_catalog::load(&directory.path("motd"), &[directory.path("")], options()).await {
                Ok(plugin) => plugin
                    .description()
                    .versions
                    .iter()
                    .map(|offered| offered.version.as_str())
                    .collect::<Vec<_>>()
                    .join(" "),
                Err(error) => error.to_string(),
            };
        assert!(outcome.contains(expected), "{outcome}");
        fs::remove_file(directory.path("motd/v2")).unwrap();
    }
}

#[tokio::test]
async fn a_chart_asks_for_the_helm_engine() {
    let directory = Directory::with(&[("nginx/Chart.yaml", b"name: nginx")]);
    assert!(refusals(&directory.open().await.now(), "nginx").contains("it needs the engine `helm`"));
}
