//! Child processes and folders that never outlive this process.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{Usage, eventually};

/// A shell, in a process group of its own, that cleans up if this process ends without dropping it.
///
/// It waits on a pipe that the kernel closes even after SIGKILL. The parent-death signal would not do:
/// it fires when the spawning *thread* ends, and a test's thread ends before a shared testbed should.
struct Watchdog(Child);

impl Watchdog {
    fn start(clean_up: &str, argument: &Path) -> Result<Self> {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read _; {clean_up}"), "davit-watchdog"]).arg(argument);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Ok(Self(shell.spawn().context("cannot start sh")?))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        end(&mut self.0);
    }
}

fn end(child: &mut Child) {
    // Either fails only if the child is already gone.
    let _ = child.kill();
    let _ = child.wait();
}

/// A temporary folder that only this user can enter.
pub(crate) struct Scratch {
    folder: TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    pub(crate) fn new() -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("davit-testbed-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .context("cannot make a temporary folder; set TMPDIR to a writable one")?;
        // The pause lets the processes that write there end first.
        let watchdog = Watchdog::start(r#"sleep 1; rm -rf -- "$1""#, folder.path())?;
        Ok(Self { folder, _watchdog: watchdog })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A running program, killed on drop.
pub(crate) struct Process {
    child: Mutex<Child>,
    name: String,
    log: PathBuf,
    _watchdog: Watchdog,
}

impl Process {
    /// Starts the command, and appends all that it prints to `log`.
    pub(crate) fn start(command: &mut Command, log: PathBuf) -> Result<Self> {
        let program = PathBuf::from(command.get_program());
        let name = program.display().to_string();
        // `kill 0` ends the watchdog's own group, which holds only itself and the program.
        let watchdog = Watchdog::start("kill -KILL 0", &program)?;
        let output = File::options().create(true).append(true).open(&log)?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        command.process_group(watchdog.0.id().cast_signed());
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        Ok(Self { child: Mutex::new(child), name, log, _watchdog: watchdog })
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        // The id of a child that has been waited for may be another process's by now.
        self.check()?;
        Ok(kill_process(Pid::from_child(&self.child.lock()), signal)?)
    }

    pub(crate) fn usage(&self) -> Result<Usage> {
        self.check()?;
        Usage::of(self.child.lock().id())
    }

    pub(crate) fn exit_status(&self) -> Result<Option<ExitStatus>> {
        Ok(self.child.lock().try_wait()?)
    }

    /// Fails, with the end of the program's log, if it has ended.
    pub(crate) fn check(&self) -> Result<()> {
        match self.exit_status()? {
            Some(status) => bail!("{} ended with {status}:\n{}", self.name, tail(&self.log, 15)),
            None => Ok(()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        end(self.child.get_mut());
    }
}

/// [`eventually`], but it gives up as soon as one of the processes ends.
pub(crate) async fn while_running<T>(
    processes: &[&Process],
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    eventually(what, async || match processes.iter().try_for_each(|process| process.check()) {
        Ok(()) => attempt().await.map(Ok),
        Err(ended) => Ok(Err(ended)),
    })
    .await?
}

/// The last lines of a log.
pub(crate) fn tail(log: &Path, count: usize) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
