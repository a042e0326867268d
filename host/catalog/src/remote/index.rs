//! Reads the part of a Helm repository's `index.yaml` that is needed. The rest is skipped as it streams by.

mod json;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Read};

use davit_engine::plugin::is_same_chart_version;
use davit_sandbox::{Size, printable};
use flate2::bufread::MultiGzDecoder;
use serde::Deserialize;

/// How much is kept of versions that nobody has asked for yet. While they fit, a new version costs only a
/// conditional request.
const MAX_SPARE: Size = Size::mib(2);
/// The longest version, URL or digest that is kept. A signed URL can be a few thousand bytes long.
const MAX_TEXT_LENGTH: usize = 8192;
/// The most that a parser may read for one value, since it holds that whole. It leaves room for an inline icon.
const MAX_VALUE: Size = Size::mib(2);
/// How many versions a message offers in place of one that is missing.
const MAX_OFFERED: usize = 5;

/// The versions that are wanted, by chart.
pub(super) type Selection = BTreeMap<String, BTreeSet<String>>;

/// The entries of the selected charts.
#[derive(Default)]
pub(super) struct Index {
    selection: Selection,
    chart_to_entries: BTreeMap<String, Vec<IndexEntry>>,
    /// The size of all the entries that were not selected, whether they were kept or not.
    spare_size: usize,
    has_api_version: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct IndexEntry {
    version: String,
    /// Helm tries only the first of an entry's URLs.
    pub(super) url: Option<String>,
    /// `sha256:HEX`. Some repositories give none.
    pub(super) digest: Option<String>,
    /// Kept only in place of a digest.
    created: Option<String>,
}

impl IndexEntry {
    /// Changes when the version is published again.
    pub(super) fn revision(&self) -> String {
        self.digest.clone().unwrap_or_else(|| format!("{:?}", (&self.url, &self.created)))
    }
}

/// An entry as the file has it.
#[derive(Default, Deserialize)]
struct RawEntry {
    version: Option<String>,
    #[serde(default, rename = "urls", deserialize_with = "json::first_text")]
    url: Option<String>,
    digest: Option<String>,
    created: Option<String>,
}

impl Index {
    /// Reads YAML or JSON, either of which may be compressed with gzip. It blocks.
    pub(super) fn read(body: impl Read, selection: Selection, limit: Size) -> Result<Self, String> {
        let mut index = Self { selection, ..Self::default() };
        let mut text = decompress(body).map_err(|error| error.to_string())?.take(limit.0 as u64 + 1);
        let result = index.parse(&mut text);
        if text.limit() == 0 {
            return Err(format!("index.yaml holds more than {limit}; if that is right, raise maxSizeMiB"));
        }
        match result {
            Ok(()) if index.has_api_version => Ok(index),
            Ok(()) => {
                Err("index.yaml has no apiVersion, so it is not a Helm repository's; check the URL".into())
            }
            Err(why) => Err(format!(
                "index.yaml is not that of a Helm repository: {}; check the URL",
                printable(&why, 300)
            )),
        }
    }

    fn parse(&mut self, mut text: impl Read) -> Result<(), String> {
        let start = read_start(&mut text).map_err(|error| error.to_string())?;
        let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start);
        let whole = start.chain(text);
        // The YAML parser would hold all the tokens of a document that is one flow map.
        if start.trim_ascii_start().starts_with(b"{") {
            json::read(whole, self)
        } else {
            yaml::read(BufReader::with_capacity(64 << 10, whole), self)
        }
    }

    /// Whether [`Self::find`] can tell if the repository has this version.
    pub(super) fn covers(&self, chart: &str, version: &str) -> bool {
        self.selection.get(chart).is_some_and(|it| self.spare_size <= MAX_SPARE.0 || it.contains(version))
    }

    /// The error names some versions that there are.
    pub(super) fn find(&self, chart: &str, version: &str) -> Result<&IndexEntry, String> {
        let entries = self.chart_to_entries.get(chart);
        let entries = entries.ok_or_else(|| format!("the index has no chart {chart}; check its name"))?;
        let as_spelled = entries.iter().find(|entry| entry.version == version);
        let found =
            as_spelled.or_else(|| entries.iter().find(|it| is_same_chart_version(&it.version, version)));
        found.ok_or_else(|| {
            let mut versions: Vec<_> = entries.iter().map(|entry| entry.version.as_str()).collect();
            versions
                .sort_by_key(|it| !it.trim_start_matches('v').starts_with(version.trim_start_matches('v')));
            let more = if versions.len() > MAX_OFFERED { " and more" } else { "" };
            versions.truncate(MAX_OFFERED);
            format!("the index has no such version, but has {}{more}", printable(&versions.join(", "), 300))
        })
    }

    fn selects(&self, chart: &str) -> bool {
        self.selection.contains_key(chart)
    }

    /// Like Helm, it passes over an entry that is not valid. Of two for one version, the first counts.
    fn add(&mut self, chart: &str, raw: RawEntry) {
        let text = |field: Option<String>| field.filter(|text| !text.is_empty());
        let Some(version) = text(raw.version) else { return };
        let digest =
            text(raw.digest).map(|it| format!("sha256:{}", it.trim_start_matches("sha256:").to_lowercase()));
        let url = text(raw.url);
        let created = text(raw.created).filter(|_| digest.is_none());
        let texts = [&url, &digest, &created].into_iter().flatten().chain([&version]);
        if texts.clone().any(|text| text.len() > MAX_TEXT_LENGTH) {
            return;
        }
        // Doubled, because a list has up to twice the room that it uses.
        let size = 2 * size_of::<IndexEntry>() + texts.map(String::capacity).sum::<usize>();
        let mut wanted = self.selection.get(chart).into_iter().flatten();
        let entries = self.chart_to_entries.entry(chart.into()).or_default();
        let is_kept = if wanted.any(|wanted| is_same_chart_version(wanted, &version)) {
            entries.iter().all(|entry| entry.version != version)
        } else {
            self.spare_size += size;
            self.spare_size <= MAX_SPARE.0
        };
        if is_kept {
            entries.push(IndexEntry { version, url, digest, created });
        }
    }
}

/// Fails if `length` bytes are too many for one value.
fn check_value_length(length: usize) -> io::Result<()> {
    if length > MAX_VALUE.0 {
        return Err(io::Error::other(format!("it has a value of more than {MAX_VALUE}")));
    }
    Ok(())
}

fn read_start(text: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    text.take(1024).read_to_end(&mut start)?;
    Ok(start)
}

fn decompress<'a>(mut body: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut whole = BufReader::new(io::Cursor::new(read_start(&mut body)?).chain(body));
    Ok(match whole.fill_buf()?.starts_with(crate::content::GZIP) {
        true => Box::new(MultiGzDecoder::new(whole)),
        false => Box::new(whole),
    })
}
