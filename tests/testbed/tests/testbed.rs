//! The testbed's own promises. The end-to-end tests cover the rest by relying on it.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use davit_testbed::{Testbed, eventually};

/// The servers run in the testbed's folder.
fn servers_in(folder: &Path) -> Result<usize> {
    let folders =
        fs::read_dir("/proc")?.filter_map(|entry| fs::read_link(entry.ok()?.path().join("cwd")).ok());
    // The link of a removed folder ends in " (deleted)".
    Ok(folders.filter(|cwd| cwd.to_string_lossy().starts_with(&*folder.to_string_lossy())).count())
}

#[tokio::test]
async fn workloads_run_requests_are_audited_and_data_survives_a_restart() -> Result<()> {
    let mut testbed = Testbed::start().await?;
    let user = testbed.add_admin("ada").await?;
    let kubectl = async |line: &str| user.kubectl(&line.split(' ').collect::<Vec<_>>()).await;
    let shows = async |line: &str, wanted: &str| {
        eventually(line, async || {
            let shown = kubectl(line).await?;
            ensure!(shown.contains(wanted), "no {wanted:?} in {shown}");
            Ok(())
        })
        .await
    };

    let audit = testbed.audit(&user);
    testbed.break_image("web:2");
    kubectl("create deployment web --image=web:2").await?;
    kubectl("create job once --image=job:1").await?;
    kubectl("create job rehearsal --image=job:1 --dry-run=server").await?;
    testbed
        .admin()
        .kubectl(&["run", "bound", "--image=web:1", r#"--overrides={"spec":{"nodeName":"testbed"}}"#])
        .await?;
    shows("get pods --selector=app=web", "ImagePullBackOff").await?;
    shows("get job once", "Complete").await?;
    let written: Vec<_> = audit.writes()?.into_iter().map(|write| (write.resource, write.code)).collect();
    assert_eq!(written, [("deployments".into(), 201), ("jobs".into(), 201)]);
    kubectl("delete pod bound --timeout=120s").await?;

    testbed.stop_api_server();
    assert!(kubectl("get deployment web").await.is_err());
    testbed.restart_api_server().await?;
    testbed.fix_images();
    shows("get deployment web", "1/1").await?;

    let stranger = testbed.service_account("default", "stranger").await?;
    assert!(stranger.kubectl(&["get", "pods"]).await.unwrap_err().to_string().contains("Forbidden"));

    let folder = testbed.folder().canonicalize()?;
    assert_eq!(servers_in(&folder)?, 3);
    drop(testbed);
    assert_eq!((servers_in(&folder)?, folder.exists()), (0, false));
    Ok(())
}

/// Runs itself in a child process, which starts a testbed and is then killed.
#[tokio::test]
async fn nothing_is_left_when_the_owner_is_killed() -> Result<()> {
    const OWNER: &str = "DAVIT_TESTBED_OWNER";
    if env::var_os(OWNER).is_some() {
        let testbed = Testbed::start().await?;
        println!("\n{OWNER}={}", testbed.folder().canonicalize()?.display());
        std::io::stdin().read_to_end(&mut Vec::new())?;
        return Ok(());
    }

    let mut owner = Command::new(env::current_exe()?)
        .args(["--exact", "nothing_is_left_when_the_owner_is_killed", "--nocapture"])
        .env(OWNER, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let folder = BufReader::new(owner.stdout.take().unwrap())
        .lines()
        .find_map(|line| Some(PathBuf::from(line.ok()?.strip_prefix(OWNER)?.strip_prefix('=')?)))
        .context("the owner started no testbed")?;
    assert_eq!(servers_in(&folder)?, 3);

    owner.kill()?;
    owner.wait()?;
    eventually("the servers and their folder to go", async || {
        ensure!(servers_in(&folder)? == 0 && !folder.exists(), "they are still there");
        Ok(())
    })
    .await
}
