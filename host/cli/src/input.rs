//! Files named on the command line.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// `-` is standard input. Reads at most one byte more than the YAML reader's limit, so that the reader can
/// report an input that is too large.
pub(crate) fn read(file: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if file == "-" { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(davit_yaml::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
