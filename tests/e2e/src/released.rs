//! What was written against a release, or stored by one, still works. tests/released has a folder for each.
//!
//! These tests also leave this build's own formats in target/release-formats, for `make freeze`.

mod stored;
mod surface;
mod takeover;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use davit_testbed::paths;

use crate::support::programs::{davit, succeeds};
use crate::support::*;

fn releases() -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(paths::checkout().join("tests/released"))? {
        folders.extend(Some(entry?.path()).filter(|path| path.is_dir()));
    }
    ensure!(!folders.is_empty(), "tests/released holds no release");
    Ok(folders)
}

fn offer_for_freezing(file: &str, content: &str) -> Result<()> {
    let folder = paths::checkout().join("target/release-formats");
    fs::create_dir_all(&folder)?;
    Ok(fs::write(folder.join(file), content)?)
}

async fn passes(plugin: &Path, scenarios: &Path) -> Result<()> {
    let mut test = davit()?;
    test.args(["plugin", "test", "--no-checks", "--plugins"]).arg(paths::checkout().join("target/plugins"));
    succeeds(test.arg(plugin).arg(scenarios)).await.map(drop)
}

fn assert_unedited(frozen: &Path, current: &Path) -> Result<()> {
    if frozen.is_dir() {
        return fs::read_dir(frozen)?.try_for_each(|entry| {
            let name = entry?.file_name();
            assert_unedited(&frozen.join(&name), &current.join(&name))
        });
    }
    assert!(
        fs::read(current)? == fs::read(frozen)?,
        "{} is released; undo the edit, and add a new version beside it",
        current.display()
    );
    Ok(())
}

#[test]
fn a_released_contract_is_never_edited() -> Result<()> {
    releases()?
        .iter()
        .try_for_each(|release| assert_unedited(&release.join("wit"), &paths::checkout().join("wit")))
}

#[tokio::test]
async fn released_plugins_and_bundles_pass_their_scenarios() -> Result<()> {
    for release in releases()? {
        passes(&release.join("plugins/scripted.wasm"), &release.join("scenarios")).await?;
        passes(&release.join("plugins/motd"), &release.join("plugins/motd/scenarios")).await?;
    }
    Ok(())
}

#[tokio::test]
async fn source_that_was_written_against_a_released_sdk_works_with_this_one() -> Result<()> {
    for release in releases()? {
        let version = release.file_name().unwrap_or_default().to_string_lossy().replace('.', "-");
        passes(&paths::guest(&format!("released-{version}"))?, &release.join("scenarios")).await?;
    }
    Ok(())
}
