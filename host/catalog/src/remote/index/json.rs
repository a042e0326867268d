//! Streams an index that `helm repo index --json` wrote.

use std::fmt;
use std::io::{self, BufReader, Read};

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{Index, RawEntry, check_value_length};

pub(super) fn read(text: impl Read, index: &mut Index) -> Result<(), String> {
    let text = ShortValues { text, length: 0, is_quoted: false, is_escaped: false };
    let mut json = serde_json::Deserializer::from_reader(BufReader::with_capacity(64 << 10, text));
    let read = Node { index, place: Place::Root }.deserialize(&mut json);
    read.and_then(|()| json.end()).map_err(|error| error.to_string())
}

/// Fails at a value that is too long, before the parser has buffered it.
struct ShortValues<R> {
    text: R,
    /// The bytes since the last comma or colon outside of a string.
    length: usize,
    is_quoted: bool,
    is_escaped: bool,
}

impl<R: Read> Read for ShortValues<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        for byte in buffer.iter().take(count) {
            self.length += 1;
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = true,
                b'"' => self.is_quoted = !self.is_quoted,
                b',' | b':' if !self.is_quoted => self.length = 0,
                _ => {}
            }
        }
        check_value_length(self.length).map(|()| count)
    }
}

/// The first item of a list. The others are skipped.
pub(super) fn first_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    deserializer.deserialize_any(FirstText)
}

struct FirstText;

impl<'de> Visitor<'de> for FirstText {
    type Value = Option<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let Some(first) = list.next_element()? else { return Ok(None) };
        IgnoredAny.visit_seq(list).map(|_| first)
    }
}

/// Reads one value of the file into `index`.
struct Node<'a> {
    index: &'a mut Index,
    place: Place,
}

enum Place {
    Root,
    Entries,
    Chart(String),
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map or a list")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.index.has_api_version |= matches!(self.place, Place::Root) && key == "apiVersion";
            let place = match self.place {
                Place::Root if key == "entries" => Place::Entries,
                Place::Entries if self.index.selects(&key) => Place::Chart(key),
                _ => {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            map.next_value_seed(Node { index: self.index, place })?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let Place::Chart(chart) = self.place else { return IgnoredAny.visit_seq(list).map(drop) };
        while let Some(entry) = list.next_element::<Option<RawEntry>>()? {
            self.index.add(&chart, entry.unwrap_or_default());
        }
        Ok(())
    }
}
