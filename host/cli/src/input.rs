//! Files named on the command line.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use davit_engine::k8s::Object;

/// `-` is standard input. Reads at most one byte more than the YAML reader's limit, so that the reader can
/// report an input that is too large.
pub(crate) fn read(file: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if file == "-" { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(davit_yaml::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a YAML file. An error names it.
pub(crate) fn parse<T>(file: &Path, parse: impl Fn(&[u8]) -> Result<T, davit_yaml::Error>) -> Result<T> {
    let parsed = read(file).map_err(anyhow::Error::from).and_then(|bytes| Ok(parse(&bytes)?));
    parsed.with_context(|| file.display().to_string())
}

/// The objects in YAML files.
pub(crate) fn objects(files: &[PathBuf]) -> Result<Vec<Object>> {
    let mut objects = Vec::new();
    for file in files {
        for (line, manifest) in parse(file, davit_yaml::manifests_with_lines)? {
            objects.push(
                Object::try_from(manifest).with_context(|| format!("{}: line {line}", file.display()))?,
            );
        }
    }
    Ok(objects)
}

pub(crate) fn ensure_one_stdin<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let piped = files.into_iter().filter(|file| *file == Path::new("-"));
    ensure!(piped.count() <= 1, "standard input can be read only once; put the rest in files");
    Ok(())
}
