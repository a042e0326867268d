//! Follows the pages of docs/guides on real API servers. `make test-guides` runs this.
//!
//! A `yaml` block is saved as a file, and each command of a `console` block must print what the page shows.
//! An `sh` block needs something that only the reader has, and is not run.

mod transcript;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use davit_testbed::{WAIT_TIMEOUT, manual, paths};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

use self::transcript::{Outcome, Step};
use crate::manifests::pipe;
use crate::support::*;

/// In the order in which they are followed. Each starts with what those before it have left.
const GUIDES: [&str; 5] = [
    "install-a-chart.md",
    "debug-and-roll-back.md",
    "roll-out-to-a-fleet.md",
    "move-from-helm-or-flux.md",
    "upgrade-davit.md",
];
/// With this variable set, the real output is written into the pages. An exit status must still match.
const UPDATE: &str = "DAVIT_UPDATE_GUIDES";
/// How long the clusters get to come to rest before a command's output replaces the page's.
const REST_BEFORE_UPDATE: Duration = Duration::from_secs(8);
/// Longer than any `--timeout` in the guides.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(360);

/// A reader's shell: an empty folder, the three programs, and a kubeconfig with a context for each cluster.
struct Terminal {
    home: TempDir,
    plugins: PathBuf,
    updates_pages: bool,
}

impl Terminal {
    /// The first context is the current one.
    fn new(plugins: PathBuf, clusters: &[(&str, &Cluster)]) -> Result<Self> {
        let home = tempfile::tempdir()?;
        for folder in ["bin", "work"] {
            fs::create_dir(home.path().join(folder))?;
        }
        symlink(std::path::absolute(paths::davit()?)?, home.path().join("bin/davit"))?;
        symlink(paths::kubernetes("kubectl")?, home.path().join("bin/kubectl"))?;
        symlink(paths::tool("helm")?, home.path().join("bin/helm"))?;

        let (mut servers, mut users, mut contexts) = (Vec::new(), Vec::new(), Vec::new());
        for (name, cluster) in clusters {
            let own: Value = serde_json::from_str(cluster.testbed().admin().kubeconfig())?;
            servers.push(json!({"name": name, "cluster": own["clusters"][0]["cluster"]}));
            users.push(json!({"name": name, "user": own["users"][0]["user"]}));
            contexts.push(json!({"name": name, "context": {"cluster": name, "user": name}}));
        }
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": clusters[0].0,
            "clusters": servers,
            "users": users,
            "contexts": contexts,
        });
        fs::write(home.path().join("kubeconfig"), kubeconfig.to_string())?;
        let updates_pages = std::env::var_os(UPDATE).is_some_and(|value| !value.is_empty());
        Ok(Self { home, plugins, updates_pages })
    }

    async fn run(&self, command: &str) -> Result<Outcome> {
        let (home, kubeconfig) = (self.home.path(), self.home.path().join("kubeconfig"));
        ensure!(kubeconfig.is_file(), "kubectl and helm would fall back to a default address");
        let mut shell = Command::new("bash");
        shell.args(["-o", "pipefail", "-c", &format!("exec 2>&1\n{command}")]).current_dir(home.join("work"));
        shell.env_clear().env("PATH", format!("{}:/usr/bin:/bin", home.join("bin").display()));
        shell.env("HOME", home).env("KUBECONFIG", kubeconfig).env("PLUGINS", &self.plugins);
        shell.env("DAVIT_CACHE_DIR", paths::compile_cache()).stdin(Stdio::null()).kill_on_drop(true);
        let output = timeout(COMMAND_TIMEOUT, shell.output()).await.context("it did not end")??;
        let status = output.status.code().context("a signal ended it")?;
        Ok(Outcome::new(&String::from_utf8_lossy(&output.stdout), status))
    }

    /// A command that only reads is repeated until it matches, since pods and statuses take a moment to follow.
    async fn outcome_of(&self, step: &Step) -> Result<Outcome> {
        let patience = if self.updates_pages { REST_BEFORE_UPDATE } else { WAIT_TIMEOUT };
        let deadline = Instant::now() + patience;
        loop {
            let outcome = self.run(&step.command).await?;
            if step.matches(&outcome) || !step.only_reads() || Instant::now() >= deadline {
                return Ok(outcome);
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// Runs a `console` block, and returns it with the output brought up to date.
    async fn play(&self, block: &str) -> Result<String> {
        let mut played = String::new();
        for mut step in transcript::parse(block)? {
            println!("$ {}", step.command);
            let outcome = self.outcome_of(&step).await.with_context(|| step.command.clone())?;
            if !step.matches(&outcome) {
                ensure!(
                    self.updates_pages && outcome.status == step.shown.status,
                    "the page shows:\n{step}\nbut the command gave:\n{outcome}\n\
                     If only the text has changed, `{UPDATE}=1 make test-guides` writes it into the page"
                );
                step.update(outcome);
            }
            played += &step.to_string();
        }
        Ok(played)
    }

    async fn follow(&self, page: &str) -> Result<()> {
        let text = manual::read(page)?;
        let mut transcripts = Vec::new();
        for block in manual::blocks(&text) {
            match block.language.as_str() {
                "console" => transcripts.push((self.play(&block.body).await?, block.range)),
                "yaml" => block.save(&self.home.path().join("work"))?,
                "sh" => {}
                other => bail!("nothing checks a block of {other}"),
            }
        }
        ensure!(!transcripts.is_empty(), "it has no commands");
        if self.updates_pages {
            let mut updated = text;
            for (transcript, range) in transcripts.into_iter().rev() {
                updated.replace_range(range, &transcript);
            }
            fs::write(paths::checkout().join(page), updated)?;
        }
        Ok(())
    }
}

#[tokio::test]
#[ignore = "takes minutes; run make test-guides"]
async fn the_guides_work_as_written() -> Result<()> {
    let [mut hub, mut first, mut second] = Cluster::acquire_several().await?;
    first.mark_dirty();
    second.mark_dirty();
    // The guide to upgrading replaces this image. Its Pods are simulated, and the rig's host does their work.
    pipe(hub.mark_dirty(), &["--image=registry.example.com/davit:earlier"], &["apply"]).await?;
    let rig = Rig::on(hub)?;
    rig.host.add_plugin(&paths::plugin("helm")?)?;

    // The hub doubles as the third target, which spares a control plane.
    let contexts = [("hub", &rig.hub), ("edge-1", &first), ("edge-2", &second), ("edge-3", &rig.hub)];
    let terminal = Terminal::new(rig.host.plugins(), &contexts)?;
    for guide in GUIDES {
        let page = format!("docs/guides/{guide}");
        terminal.follow(&page).await.with_context(|| format!("in {page}"))?;
    }
    Ok(())
}

#[test]
fn no_guide_is_left_out() -> Result<()> {
    for entry in fs::read_dir(paths::checkout().join("docs/guides"))? {
        let name = entry?.file_name();
        assert!(GUIDES.iter().any(|guide| name == *guide), "add {name:?} to GUIDES");
    }
    Ok(())
}
