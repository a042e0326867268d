//! Feeds mutations of real samples to a reader, from within an ordinary test whose name starts with `fuzz_`.
//!
//! A run is short and always the same, unless `DAVIT_FUZZ_SECONDS` asks for a longer one with a new seed.
//! `DAVIT_FUZZ_SEED` repeats a run. While an input is being read it lies in `target/fuzz/TEST`, so it is
//! left there by a panic, a stack overflow or a hang alike.

mod json;
mod text;

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

/// An input that takes longer counts as a hang.
const MAX_CASE_TIME: Duration = Duration::from_secs(120);
/// Accepted inputs are mutated further, so that a run gets ever farther from the samples.
const MAX_DESCENDANTS: usize = 200;
const MAX_DESCENDANT_BYTES: usize = 32 << 10;

/// Mutates bytes, favouring the syntax of YAML, JSON and templates.
///
/// `read` says whether it accepted the input, and panics if anything is amiss. A short run has `cases` inputs.
pub fn bytes(cases: u32, samples: Vec<Vec<u8>>, mut read: impl FnMut(&[u8]) -> bool) -> Result<()> {
    run(
        cases,
        samples,
        |input, other, random| text::mutate(input, other, random),
        Vec::clone,
        |input| read(input),
    )
}

/// Like [`bytes`], but every input is well-formed JSON.
pub fn json(cases: u32, samples: Vec<Value>, read: impl FnMut(&Value) -> bool) -> Result<()> {
    run(cases, samples, json::mutate, |input| input.to_string().into_bytes(), read)
}

/// The `.yaml` files right inside folders of the checkout.
pub fn yaml_files(folders: &[&str]) -> Result<Vec<Vec<u8>>> {
    let mut paths = Vec::new();
    for folder in folders {
        for entry in fs::read_dir(checkout().join(folder)).with_context(|| format!("cannot list {folder}"))? {
            paths.push(entry?.path());
        }
    }
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    paths.sort();
    paths.iter().map(|path| Ok(fs::read(path)?)).collect()
}

/// The YAML examples of a page in `docs`.
pub fn examples(page: &str) -> Result<Vec<Vec<u8>>> {
    let text = fs::read_to_string(checkout().join("docs").join(page))?;
    Ok(text.split("```").filter_map(|block| Some(block.strip_prefix("yaml\n")?.into())).collect())
}

fn run<T: Clone>(
    cases: u32,
    mut pool: Vec<T>,
    mutate: impl Fn(&mut T, &T, &mut StdRng),
    serialise: impl Fn(&T) -> Vec<u8>,
    mut read: impl FnMut(&T) -> bool,
) -> Result<()> {
    let length = setting("DAVIT_FUZZ_SECONDS")?.map(Duration::from_secs);
    let seed = setting("DAVIT_FUZZ_SEED")?.unwrap_or_else(|| length.map_or(0, |_| rand::random()));
    let test =
        thread::current().name().and_then(|name| name.rsplit("::").next()).unwrap_or("fuzz").to_owned();
    let file = checkout().join("target/fuzz").join(&test);
    fs::create_dir_all(checkout().join("target/fuzz"))?;
    println!("{test}: seed {seed}; a failure leaves its input in {}", file.display());

    let (samples, mut random, watchdog) = (pool.len(), StdRng::seed_from_u64(seed), watchdog(file.clone()));
    ensure!(samples > 0, "there are no samples");
    let (start, mut tried, mut accepted) = (Instant::now(), 0, 0);
    while tried < cases || length.is_some_and(|length| start.elapsed() < length) {
        let among = if random.random() { samples } else { pool.len() };
        let mut input = pool[random.random_range(0..among)].clone();
        for _ in 0..[1, 1, 2, 4][random.random_range(0..4)] {
            mutate(&mut input, &pool[random.random_range(0..pool.len())], &mut random);
        }
        let stored = serialise(&input);
        fs::write(&file, &stored)?;
        watchdog.send(())?;
        tried += 1;
        if read(&input) {
            accepted += 1;
            if stored.len() <= MAX_DESCENDANT_BYTES {
                pool.push(input);
            }
            if pool.len() > samples + MAX_DESCENDANTS {
                pool.swap_remove(random.random_range(samples..pool.len()));
            }
        }
    }
    fs::remove_file(&file)?;
    println!("{test}: {accepted} of {tried} inputs were accepted");
    ensure!(accepted > 0 && accepted < tried, "the reader should accept some inputs and refuse others");
    Ok(())
}

/// Ends the process if nothing is sent for too long: a thread that hangs cannot be stopped.
fn watchdog(input: PathBuf) -> mpsc::Sender<()> {
    let (sender, heartbeats) = mpsc::channel();
    thread::spawn(move || {
        loop {
            match heartbeats.recv_timeout(MAX_CASE_TIME) {
                Ok(()) => {}
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    // Not `eprintln`, whose output the test runner holds back.
                    let message = format!("reading {} took over {MAX_CASE_TIME:?}\n", input.display());
                    let _ = std::io::Write::write_all(&mut std::io::stderr(), message.as_bytes());
                    process::exit(1);
                }
            }
        }
    });
    sender
}

fn setting(name: &str) -> Result<Option<u64>> {
    let text = env::var(name).ok().filter(|text| !text.is_empty());
    text.map(|text| text.parse().with_context(|| format!("{name} must be a whole number"))).transpose()
}

fn checkout() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).unwrap_or(package)
}
