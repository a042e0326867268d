//! The real `davit run`, as a child process.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::process::{Process, Scratch, tail, while_running};
use crate::{Testbed, Usage, User, control_plane, eventually, paths};

/// A host with a plugin directory of its own. It can be killed and started again; its log carries on.
pub struct Host {
    process: Option<Process>,
    user: User,
    /// The program to run, if it is not [`paths::davit`].
    program: Option<PathBuf>,
    compile_cache: PathBuf,
    /// Where [`Self::start_with_endpoints`] has it listen.
    address: String,
    variables: Vec<(String, String)>,
    scratch: Scratch,
}

impl Host {
    /// The host's own namespace.
    pub const NAMESPACE: &str = "davit-system";

    /// A host that will act as `user`. It has no plugins, and is not yet running.
    pub fn new(user: User) -> Result<Self> {
        let address = format!("127.0.0.1:{}", control_plane::free_port()?);
        let host = Self {
            process: None,
            user,
            program: None,
            compile_cache: paths::compile_cache(),
            address,
            variables: Vec::new(),
            scratch: Scratch::new()?,
        };
        fs::create_dir(host.plugins())?;
        Ok(host)
    }

    /// Gives the cluster what a host needs: Davit's CRDs, as the binary prints them, and its namespace.
    pub async fn prepare(testbed: &Testbed) -> Result<()> {
        let printed =
            tokio::process::Command::new(paths::davit()?).args(["manifests", "--crds"]).output().await?;
        ensure!(printed.status.success(), "davit manifests: {}", String::from_utf8_lossy(&printed.stderr));
        let crds = testbed.folder().join("crds.yaml");
        fs::write(&crds, printed.stdout)?;
        let (admin, file) = (testbed.admin(), format!("--filename={}", crds.display()));
        admin.kubectl(&["create", "namespace", Self::NAMESPACE]).await?;
        admin.kubectl(&["create", "--validate=false", &file]).await?;
        eventually("the CRDs to be established", async || {
            admin.kubectl(&["wait", "--for=condition=Established", &file]).await
        })
        .await?;
        Ok(())
    }

    /// The user that the host acts as.
    pub fn user(&self) -> &User {
        &self.user
    }

    /// The plugin directory.
    pub fn plugins(&self) -> PathBuf {
        self.scratch.path().join("plugins")
    }

    /// Copies a file into the plugin directory, and returns the copy's path.
    pub fn add_plugin(&self, file: &Path) -> Result<PathBuf> {
        let copy = self.plugins().join(file.file_name().context("a plugin needs a file name")?);
        fs::copy(file, &copy).with_context(|| format!("cannot copy {}", file.display()))?;
        Ok(copy)
    }

    /// From the next start on, runs this `davit`, such as an earlier release.
    pub fn set_program(&mut self, program: PathBuf) {
        self.program = Some(program);
    }

    /// From the next start on, it has this environment variable.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
    }

    /// From the next start on, uses a compile cache of its own, which is empty at first.
    pub fn use_empty_cache(&mut self) {
        self.compile_cache = self.scratch.path().join("cache");
    }

    /// Starts it, after killing it if it runs. Does not wait for it to be ready.
    pub fn start(&mut self) -> Result<()> {
        self.start_with(&[])
    }

    /// [`Self::start`], with further arguments for `davit run`.
    pub fn start_with(&mut self, arguments: &[&str]) -> Result<()> {
        self.kill();
        let mut command = Command::new(self.program.clone().map_or_else(paths::davit, Ok)?);
        command.arg("run").arg("--plugins").arg(self.plugins()).args(arguments);
        command.env_clear().env("KUBECONFIG", self.user.kubeconfig_path()).env("HOME", self.scratch.path());
        command.env("DAVIT_CACHE_DIR", &self.compile_cache).envs(self.variables.clone());
        command.envs(std::env::vars_os().filter(|(name, _)| name == "DAVIT_LOG" || name == "RUST_BACKTRACE"));
        self.process = Some(Process::start(&mut command, self.log_path())?);
        Ok(())
    }

    /// Like [`Self::start_with`], but also serves the HTTP endpoints that [`Self::get`] and [`Self::metric`]
    /// read.
    pub fn start_with_endpoints(&mut self, arguments: &[&str]) -> Result<()> {
        let listen = format!("--listen={}", self.address);
        self.start_with(&[arguments, &[&listen]].concat())
    }

    /// The whole HTTP response of one of its endpoints.
    pub async fn get(&self, path: &str) -> Result<String> {
        let (mut stream, mut response) = (TcpStream::connect(&self.address).await?, String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        stream.read_to_string(&mut response).await?;
        Ok(response)
    }

    /// The sum of the series that start with `prefix`, of which there must be one.
    pub async fn metric(&self, prefix: &str) -> Result<f64> {
        let response = self.get("/metrics").await?;
        let series = response.lines().filter(|line| line.starts_with(prefix));
        let values = series.filter_map(|line| line.rsplit_once(' ')?.1.parse::<f64>().ok());
        values.reduce(|sum, value| sum + value).with_context(|| format!("no metric starts with {prefix}"))
    }

    /// What it has used since it last started.
    pub fn usage(&self) -> Result<Usage> {
        self.process.as_ref().context("the host is not running")?.usage()
    }

    /// Ends it with SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Suspends it with SIGSTOP.
    pub fn freeze(&self) -> Result<()> {
        self.process.as_ref().context("the host is not running")?.signal(Signal::STOP)
    }

    /// Undoes [`Self::freeze`].
    pub fn thaw(&self) -> Result<()> {
        self.process.as_ref().context("the host is not running")?.signal(Signal::CONT)
    }

    /// Asks it to end with SIGTERM, and waits until it has.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        let process = self.process.take().context("the host is not running")?;
        process.signal(Signal::TERM)?;
        eventually("the host to end", async || process.exit_status()?.context("it still runs")).await
    }

    /// [`eventually`], but it gives up as soon as the host ends by itself.
    pub async fn eventually<T>(&self, what: &str, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        while_running(self.process.as_ref().as_slice(), what, attempt).await
    }

    /// Returns only if the host ends by itself, with the end of its log.
    pub async fn ended(&self) -> anyhow::Error {
        loop {
            if let Some(Err(ended)) = self.process.as_ref().map(Process::check) {
                return ended;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// The file that holds all that it has printed.
    pub fn log_path(&self) -> PathBuf {
        self.scratch.path().join("davit.log")
    }

    /// At most this many of the last lines of its log.
    pub fn log(&self, lines: usize) -> String {
        tail(&self.log_path(), lines)
    }
}
