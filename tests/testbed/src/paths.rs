//! Where the Makefile leaves what tests need. Each error names the target that makes it.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// The top of the checkout.
pub fn checkout() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).unwrap_or(package)
}

/// A first-party plugin.
pub fn plugin(name: &str) -> Result<PathBuf> {
    built(checkout().join(format!("target/plugins/{name}.wasm")), "make plugins helm coredns")
}

/// A guest from tests/guests.
pub fn guest(name: &str) -> Result<PathBuf> {
    built(checkout().join(format!("target/guests/{name}.wasm")), "make guests")
}

/// For `DAVIT_CACHE_DIR`. Tests share compiled plugins with one another, but not with the user's own host.
pub fn compile_cache() -> PathBuf {
    checkout().join("target/compiled")
}

/// The `davit` binary of the same build as the running program, unless `DAVIT_BINARY` names another.
pub fn davit() -> Result<PathBuf> {
    if let Some(binary) = setting("DAVIT_BINARY") {
        return built(binary, "unset DAVIT_BINARY");
    }
    let mut folder = env::current_exe().context("cannot tell where this program is")?;
    folder.pop();
    if folder.ends_with("deps") {
        folder.pop();
    }
    built(folder.join("davit"), "cargo build --workspace")
}

/// etcd or a Kubernetes program: from `KUBEBUILDER_ASSETS`, the cache that set-up fills, or `PATH`.
///
/// Set-up fetches only when the other two places lack something. The cache then comes before `PATH`, so
/// that the versions match.
pub fn kubernetes(program: &str) -> Result<PathBuf> {
    find(program, [setting("KUBEBUILDER_ASSETS"), cache("kubernetes/bin")])
        .with_context(|| format!("{program} is missing; run `make kubernetes`"))
}

/// A server of an old Kubernetes, such as `1.21`. It comes only from the cache, so that it is of that version.
pub(crate) fn old_kubernetes(version: &str, program: &str) -> Result<PathBuf> {
    let folder = cache(&format!("kubernetes-{version}/bin")).context("there is no home folder")?;
    built(std::path::absolute(folder.join(program))?, "make test-oldest")
}

/// helm, oras, cosign, openssl, promtool, a proxy or the OCI registry: from the cache that set-up fills, or `PATH`.
pub fn tool(program: &str) -> Result<PathBuf> {
    let folders = [
        "clients/bin",
        "signing/bin",
        "docker-registry/usr/bin",
        "prometheus/usr/bin",
        "tinyproxy-bin/usr/bin",
        "microsocks/usr/bin",
    ];
    find(program, folders.map(cache)).with_context(|| format!("{program} is missing; run `make tools`"))
}

/// The first of these [`tool`]s that exists. Set-up can fetch them only with apt, so on a machine without apt
/// this prints that the test is skipped, and returns `None`.
pub fn tool_or_skip(names: &[&str]) -> Result<Option<PathBuf>> {
    let found = names.iter().find_map(|name| tool(name).ok());
    if found.is_none() {
        let missing = names.join(" or ");
        ensure!(tool("apt-get").is_err(), "{missing} is missing; run `make tools`");
        // Not `eprintln!`, whose output the test runner captures.
        writeln!(std::io::stderr(), "SKIPPED: a test did NOT run, for want of {missing}")?;
    }
    Ok(found)
}

fn find<const N: usize>(program: &str, before_path: [Option<PathBuf>; N]) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = before_path.into_iter().flatten().chain(env::split_paths(&path));
    std::path::absolute(folders.map(|folder| folder.join(program)).find(|file| file.is_file())?).ok()
}

fn cache(folder: &str) -> Option<PathBuf> {
    let cache = setting("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(cache.join("davit").join(folder))
}

fn setting(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn built(file: PathBuf, command: &str) -> Result<PathBuf> {
    ensure!(file.is_file(), "{} is missing; run `{command}`", file.display());
    Ok(file)
}
