//! `davit plugin test`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use davit_harness::{DisposableServer, ResultPrinter, Scenario, Surroundings, TestResult, TestSuite, junit};
use futures::{Stream, StreamExt, stream};
use kube::config::Kubeconfig;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinError;

use super::source::PluginArgs;
use super::values::ValuesArgs;
use super::wrapped::WrappedArgs;
use crate::input;
use crate::table::sanitize;

const DEFAULT_FOLDER: &str = "scenarios";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: PluginArgs,
    #[command(flatten)]
    wrapped: WrappedArgs,
    /// Scenario files, or folders of them [default: ./scenarios, if it exists]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    values: ValuesArgs,
    /// The target namespace [default: the plugin's, else davit-system]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// A YAML file of objects that exist beforehand, such as someone else's CRDs; may repeat
    #[arg(long, value_name = "FILE")]
    objects: Vec<PathBuf>,
    /// Write snapshots in place of comparing them
    #[arg(long)]
    update: bool,
    /// Rerun each scenario with the host killed after each write in turn
    #[arg(long, conflicts_with = "kubeconfig")]
    crash_everywhere: bool,
    /// Play the scenarios on this real, empty, disposable cluster, and clean up afterwards
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Leave out the checks that every plugin gets
    #[arg(long)]
    no_checks: bool,
    /// Print whole timelines, of passing scenarios too
    #[arg(short, long)]
    verbose: bool,
}

/// Prints each result as it comes.
struct ResultLog {
    printer: ResultPrinter,
    results: Vec<TestResult>,
}

impl ResultLog {
    fn add(&mut self, result: TestResult) {
        print!("{}", self.printer.result(&result));
        self.results.push(result);
    }
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let start = Instant::now();
    let scenarios = read_scenarios(&args.scenarios)?;
    let needs_scenarios = args.no_checks || args.update || args.crash_everywhere || args.kubeconfig.is_some();
    ensure!(
        !(needs_scenarios && scenarios.is_empty()),
        "there is no scenario to play; name a file or a folder, or put some in ./{DEFAULT_FOLDER}"
    );
    if scenarios.is_empty() {
        eprintln!("No scenario was named or found in ./{DEFAULT_FOLDER}, so only the automatic checks run.");
    }
    let suite = Arc::new(load(&args, &scenarios).await?);
    let colour = io::stdout().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut log = ResultLog { printer: ResultPrinter { colour, verbose: args.verbose }, results: Vec::new() };

    let checks = async { if args.no_checks { Vec::new() } else { suite.check().await } };
    if let Some(kubeconfig) = &args.kubeconfig {
        checks.await.into_iter().for_each(|result| log.add(result));
        run_on_cluster(kubeconfig, &suite, &scenarios, &mut log).await?;
    } else {
        let mut runs = pin!(run_offline(&suite, scenarios).peekable());
        // Peeking starts the scenarios, so that they run concurrently with the checks.
        let (checked, _) = tokio::join!(checks, runs.as_mut().peek());
        checked.into_iter().for_each(|result| log.add(result));
        while let Some(result) = runs.next().await {
            log.add(result?);
        }
    }

    print!("{}", log.printer.summary(&log.results, start.elapsed()));
    if let Some(file) = &args.junit {
        let report = junit(&suite.plugin.description().name, &log.results);
        fs::write(file, report).with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(if log.results.iter().any(TestResult::failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

pub(crate) fn print_schema() -> Result<ExitCode> {
    println!("{:#}", Scenario::json_schema());
    Ok(ExitCode::SUCCESS)
}

fn read_scenarios(paths: &[PathBuf]) -> Result<Vec<Scenario>> {
    let default = Some(Path::new(DEFAULT_FOLDER)).filter(|folder| paths.is_empty() && folder.is_dir());
    let mut scenarios = Vec::new();
    for path in paths.iter().map(PathBuf::as_path).chain(default) {
        scenarios.extend(Scenario::read_all(path)?);
    }
    Ok(scenarios)
}

async fn load(args: &Args, scenarios: &[Scenario]) -> Result<TestSuite> {
    args.source.check_version_is_fetched()?;
    args.values.ensure_one_stdin(&args.source, &args.objects)?;
    let mut suite = TestSuite::new(args.wrapped.load_wrapper(&args.source).await?);
    suite.surroundings = Surroundings {
        values: args.values.read(&*suite.plugin)?,
        namespace: args.namespace.clone().filter(|name| !name.is_empty()),
        objects: input::objects(&args.objects)?,
    };
    (suite.update_snapshots, suite.crash_everywhere) = (args.update, args.crash_everywhere);
    for file in scenarios.iter().flat_map(Scenario::plugin_files) {
        let other =
            args.source.load_file(&file).await.context("a scenario's `plugin` step names a bad file")?;
        suite.others.insert(file, other);
    }
    let every_version = suite.others.values().chain([&suite.plugin]).flat_map(|plugin| {
        plugin.description().versions.iter().map(|offered| (&**plugin, offered.version.as_str()))
    });
    let found = args.wrapped.load(&args.source, every_version).await?;
    // The checks install every version. A scenario needs only those that it names.
    suite.wrapped = if args.no_checks {
        found.missing.iter().for_each(|message| eprintln!("warning: {}", sanitize(message)));
        found.loaded
    } else {
        found.all()?
    };
    Ok(suite)
}

/// Runs the scenarios in parallel, and yields the results in order.
fn run_offline(
    suite: &Arc<TestSuite>,
    scenarios: Vec<Scenario>,
) -> impl Stream<Item = Result<TestResult, JoinError>> {
    // With --update, run one at a time: two scenarios may write the same snapshot.
    let at_once = if suite.update_snapshots { 1 } else { scenarios.len().max(1) };
    let start = |scenario| {
        let suite = Arc::clone(suite);
        tokio::spawn(async move { suite.run(&scenario).await })
    };
    stream::iter(scenarios).map(start).buffered(at_once)
}

async fn run_on_cluster(
    file: &Path,
    suite: &TestSuite,
    scenarios: &[Scenario],
    log: &mut ResultLog,
) -> Result<()> {
    let unusable = || format!("cannot use the kubeconfig {}", file.display());
    // Drop the parser's own message, which may quote a credential.
    let kubeconfig = Kubeconfig::read_from(file)
        .ok()
        .with_context(|| format!("{}: it is missing or malformed", unusable()))?;
    let config = davit_controller::current_config(kubeconfig).with_context(unusable)?;
    let server = DisposableServer::claim(|manager| davit_controller::connect(config.clone(), manager)).await;
    let server = Arc::new(server.with_context(|| format!("cannot test on {}", config.cluster_url))?);

    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let run_all = async {
        server.set_up().await.context("cannot install Davit's CRDs")?;
        for scenario in scenarios {
            log.add(suite.run_on(&server, scenario).await?);
        }
        anyhow::Ok(())
    };
    let finished = tokio::select! {
        outcome = run_all => Some(outcome),
        _ = interrupt.recv() => None,
        _ = terminate.recv() => None,
    };
    tokio::select! {
        outcome = server.clean_up() => outcome.context("cannot clean up the cluster")?,
        _ = interrupt.recv() => bail!("interrupted while cleaning up; delete the cluster"),
    }
    finished.context("interrupted; the cluster is cleaned up")?
}
